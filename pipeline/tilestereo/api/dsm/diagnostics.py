"""What a user should be told about a surface model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tilestereo.mrf.tiled.stage import unsettled_warning
from tilestereo.satellite import tuning

_MOST_RESIDUAL = 1  # pixels
_LEAST_UNFLAGGED = 25  # percent of a pair's pixels
_CLEAR_SEPARATION = 10  # metres between the geoid and the ellipsoid, which good RPCs do not miss
_MOST_MISFIT_RATIO = 1.5  # to the model's spread: a level reference gives 1, and one in feet over 2
_HARMLESS_MISFIT = 3  # metres, as a coarse reference has on a plain


def summary(record: Mapping[str, Any]) -> str:
    """Says how much of a finished model is measured, and what its heights are above."""
    cells = record["cells"]
    measured, filled = (100 * cells[kind] / cells["all"] for kind in ("measured", "filled"))
    moved = ""
    if offset := record["offset_to_reference"]:
        moved = ", after a move of {:.2f} m east, {:.2f} m north and {:.2f} m up".format(*offset)
        moved += f", which leaves a median difference of {record['fit_to_reference']['misfit']:.2f} m"
    return (
        f"{measured:.1f} % of the cells are measured and {filled:.1f} % filled; "
        f"heights are in metres above {record['vertical_datum']}{moved}"
    )


def warnings_of(record: Mapping[str, Any]) -> list[str]:
    """Returns the warnings that a finished model deserves."""
    messages = [
        "pair {}-{} is left out: ".format(*pair["images"]) + pair["reason"] for pair in record["left_out"]
    ]
    for number in record["unused_images"]:
        messages.append(f"image {number} is in no pair, and so was not used: {record['images'][number - 1]}")
    for pair in record["pairs"]:
        messages += ["pair {}-{}: ".format(*pair["images"]) + fault for fault in _faults(pair) if fault]
    if not record["cells"]["measured"]:
        messages.append(
            "no cell is measured: the cells may be larger than the site, or nothing may have matched"
        )
    doubt = _doubt_of_alignment(record) if record["fit_to_reference"] else _doubt_of_position(record["pairs"])
    return [*messages, doubt] if doubt else messages


def _doubt_of_position(pairs: Sequence[Mapping[str, Any]]) -> str | None:
    """Returns the warning for a model whose best pairs have RPCs that disagree much."""
    best = min(pairs, key=lambda pair: math.hypot(*pair["pointing_shift"]))
    shift = math.hypot(*best["pointing_shift"])
    if shift <= tuning.LARGE_SHIFT:
        return _doubt_between_pairs(pairs)
    return (
        f"the RPCs disagree by {shift:.0f} px, so the whole model may lie some "
        f"{shift * best['metres_per_pixel']:.0f} m too high or low: --align-to mends that, "
        "unless an image is a crop whose RPC was not moved with it"
    )


def _doubt_between_pairs(pairs: Sequence[Mapping[str, Any]]) -> str | None:
    """Returns the warning for well-pointed pairs that lay at very different heights, with no majority."""
    credible = [
        pair
        for pair in pairs
        if pair["alignment"] and math.hypot(*pair["pointing_shift"]) <= tuning.LARGE_SHIFT
    ]
    far = [
        pair for pair in credible if abs(pair["alignment"][2]) > tuning.STRAY_SHIFT * pair["metres_per_pixel"]
    ]
    if not far or 2 * len(far) < len(credible):
        return None
    name = "{}-{}".format(*far[0]["images"])
    return (
        f"pair {name} lay {abs(far[0]['alignment'][2]):.0f} m in height from the others, and the images do "
        "not tell which is right, so the whole model may lie that much too high or low: an RPC is poor, or "
        "an image is a crop whose RPC was not moved with it"
    )


def _doubt_of_alignment(record: Mapping[str, Any]) -> str | None:
    """Returns the warning for a move on to a reference that may not be what was wanted."""
    fit = record["fit_to_reference"]
    up = record["offset_to_reference"][2]
    separation = fit["geoid_height"] or 0
    if abs(separation) > _CLEAR_SEPARATION and abs(up - separation) < abs(separation) / 3:
        return (
            f"the move of {up:.1f} m undoes the geoid, so the reference seems to be above the ellipsoid, "
            "and so is the model: with --geoid, the reference must be above that geoid"
        )
    if fit["misfit"] > max(_MOST_MISFIT_RATIO * fit["spread"], _HARMLESS_MISFIT):
        return (
            f"the reference still differs by {fit['misfit']:.0f} m, far more than the model's own relief, so "
            f"the move of {up:.1f} m may be wrong: its heights may be in feet, or hold a fill without a tag"
        )
    if not fit["sideways"]:
        return "the reference's relief does not place the model, which was therefore moved only in height"
    return None


def _faults(pair: Mapping[str, Any]) -> list[str | None]:
    """Returns what is amiss with one pair."""
    match = pair["match"]
    faults = [unsettled_warning(match)]
    if pair["alignment"] is None:
        faults.append("it shares too little ground with the other pairs to be aligned, so it may lie far off")
    if pair["pointing_residual"] > _MOST_RESIDUAL:
        faults.append(
            f"its tie points are still {pair['pointing_residual']:.1f} px from their epipolar curves"
        )
    pixels = match["pixels"]
    shared = pixels["all"] - pixels["no_data"] - pixels["no_counterpart"]
    if (percent := 100 * pixels["unflagged"] / max(shared, 1)) < _LEAST_UNFLAGGED:
        faults.append(
            f"only {percent:.0f} % of what both images show is matched: water, cloud or change hides the rest"
        )
    return faults
