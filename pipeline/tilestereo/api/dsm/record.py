"""What a surface model's store says about itself, and what its user should be told."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilestereo.api.record import match_record
from tilestereo.arrays import Array
from tilestereo.mrf.tiled.stage import unsettled_warning
from tilestereo.runtime.pipeline import Record
from tilestereo.runtime.stage import AnyStage
from tilestereo.satellite.alignment.stage import AlignmentStage
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.layers import KIND
from tilestereo.satellite.pairs import days_apart
from tilestereo.satellite.plan import DsmPlan, Pair, PairPlan
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface.stage import SurfaceStage
from tilestereo.storage.projection import metres_per_unit

_MOST_RESIDUAL = 1  # pixels
_LEAST_UNFLAGGED = 25  # percent of a pair's pixels


def attributes(site: Site, plan: DsmPlan) -> dict[str, Any]:
    """Returns the attributes that a surface model adds to those of every store."""
    inputs = [
        {
            "name": image.camera.name,
            "location": str(image.pixels.location),
            "shape": list(image.window.shape),
            "origin": list(image.window[:2]),
            "digest": own.stats and own.stats.digest,
            "date": own.date,
            "off_nadir": round(image.look.off_nadir, 2),
            "azimuth": round(image.look.azimuth, 2),
            "ground_sample": own.ground_sample,
        }
        for image, own in zip(site.images, plan.images, strict=True)
    ]
    return {
        "kind": KIND,
        "vertical_datum": site.datum,
        "resolution": plan.resolution,
        "settings": plan.settings.model_dump(mode="json"),
        "inputs": inputs,
    }


def _numbers(images: Pair) -> list[int]:
    """Returns a pair's images as users count them."""
    return [image + 1 for image in images]


def _geometry(site: Site, pair: PairPlan) -> dict[str, Any]:
    """Returns what the cameras and the tie points say of a pair."""
    assert pair.frame and pair.pointing
    left, right = (site.images[image] for image in pair.images)
    days = days_apart(left, right)
    return {
        "images": _numbers(pair.images),
        "angle": round(left.look.angle_to(right.look), 2),
        "days_apart": None if days is None else round(days, 2),
        "metres_per_pixel": round(pair.frame.metres_per_pixel, 3),
        "pointing_shift": list(pair.pointing.shift),
        "pointing_residual": pair.pointing.residual,
        "tie_points": pair.pointing.ties,
        "tie_heights": list(pair.pointing.heights),
        "row_error": round(pair.frame.row_error, 3),
    }


def pair_lines(site: Site, plan: DsmPlan) -> list[str]:
    """Returns the lines of progress that say which pairs are matched."""
    lines = []
    for pair in plan.pairs:
        found = _geometry(site, pair)
        days = "" if found["days_apart"] is None else f" and {found['days_apart']:.0f} days"
        lines.append(
            f"pair {pair.name}: {found['angle']:.1f} degrees{days} apart, "
            f"{found['metres_per_pixel']:.2f} m a pixel; "
            "pointing moved by {:.1f}, {:.1f} px, ".format(*found["pointing_shift"])
            + f"to within {found['pointing_residual']:.2f} px at {found['tie_points']} tie points"
        )
    return lines


def dsm_record(site: Site, plan: DsmPlan, stages: Sequence[AnyStage]) -> Record:
    """Returns the record of a surface model whose stages have ended."""
    (alignment,) = (stage for stage in stages if isinstance(stage, AlignmentStage))
    (surface,) = (stage for stage in stages if isinstance(stage, SurfaceStage))
    unit = metres_per_unit(plan.crs)

    def in_metres(shift: Array) -> list[float]:
        north, east, up = shift.tolist()
        return [round(metres, 3) + 0.0 for metres in (east * unit, north * unit, up)]

    pairs = []
    for number, kept in enumerate(stage for stage in stages if isinstance(stage, DisparityStage)):
        own_stages = [stage for stage in stages if stage.folder == kept.folder]
        shift = None if number in alignment.unaligned else in_metres(alignment.between_pairs[number])
        match = match_record(kept.pair.match, [*own_stages, kept.refine])
        pairs.append({**_geometry(site, kept.pair), "alignment": shift, "match": match})
    used = {image for pair in plan.pairs for image in pair.images}
    return {
        "vertical_datum": site.datum,
        "crs": plan.crs,
        "transform": list(plan.cells.georeference.transform[:6]),
        "pairs": pairs,
        "left_out": [{"images": _numbers(pair.images), "reason": pair.reason} for pair in plan.left_out],
        "unused_images": [image + 1 for image in range(len(plan.images)) if image not in used],
        "offset_to_reference": in_metres(alignment.to_reference) if site.reference else None,
        "cells": surface.cell_counts(),
    }


def summary(record: Mapping[str, Any]) -> str:
    """Says how much of a finished model is measured, and what its heights are above."""
    cells = record["cells"]
    measured, filled = (100 * cells[kind] / cells["all"] for kind in ("measured", "filled"))
    moved = ""
    if offset := record["offset_to_reference"]:
        moved = ", after a move of {:.2f} m east, {:.2f} m north and {:.2f} m up".format(*offset)
    return (
        f"{measured:.1f} % of the cells are measured and {filled:.1f} % filled; "
        f"heights are in metres above {record['vertical_datum']}{moved}"
    )


def warnings_of(record: Mapping[str, Any]) -> list[str]:
    """Returns the warnings that a finished model deserves."""
    messages = [
        "pair {}-{} is left out: ".format(*pair["images"]) + pair["reason"] for pair in record["left_out"]
    ]
    messages += [f"image {number} is in no pair, and so was not used" for number in record["unused_images"]]
    for pair in record["pairs"]:
        messages += ["pair {}-{}: ".format(*pair["images"]) + fault for fault in _faults(pair) if fault]
    return messages


def _faults(pair: Mapping[str, Any]) -> list[str | None]:
    """Returns what is amiss with one pair."""
    match = pair["match"]
    faults = [unsettled_warning(match)]
    if pair["alignment"] is None:
        faults.append(
            "it shares too little ground with the other pairs to be aligned, so it may lie metres off"
        )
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
