"""What bad-T scores hide: grain, terraces, the reach of a cloud, needless flags and an invented range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import scenes
import terrain
import tilestereo
from benchmarks import accuracy
from benchmarks.accuracy import INDOOR, PRESETS, SATELLITE, STREET
from benchmarks.report import paragraphs, prose, table
from scenes import Scene
from tilestereo.arrays import Array
from tilestereo.metrics import Tally

_STEP = 4  # px along each axis, between the two pixels whose difference is the roughness
_LARGEST_DIFFERENCE = 2  # px: the cap on it, so that the edges of buildings do not decide
_GROUND_SHAPE = 400, 700  # px
_BORDER = 20  # px at each end of the ground's rows that are not scored
_RISE = 2  # px over the ramp
_HILL_HEIGHT = 0.2  # px
_HILL_WAVELENGTH = 100  # px
_CLOUD_SHARE = 0.02
_DISTURBANCES = "LEFT", "both views", "neither: the control"


def _unaided(scene: Scene, preset: str) -> tilestereo.Result:
    """Matches a scene with no option but the preset."""
    return tilestereo.match(scene.left, scene.right, preset=preset)


def _diagonal_ratio(disparity: Array) -> float:
    """Returns the roughness along the rising diagonal over that along the falling one."""
    above = disparity[:-_STEP]
    below = disparity[_STEP:]
    rising, falling = (
        np.nanmean(np.abs(difference).clip(max=_LARGEST_DIFFERENCE))
        for difference in (above[:, _STEP:] - below[:, :-_STEP], above[:, :-_STEP] - below[:, _STEP:])
    )
    return float(rising / falling)


def grain(scene: Scene, preset: str) -> list[float]:
    """Returns the percentage of pixels that move by over 1 px if a pair is turned, and the roughness ratio.

    The ratio is 1 or more, and 1 without grain.
    """
    upright = _unaided(scene, preset).disparity
    turned = _unaided(replace(scene, left=scene.left[::-1], right=scene.right[::-1]), preset).disparity
    # Turning swaps the scene's own diagonals but not the solver's, so only the solver's stay in the product.
    ratio = np.sqrt(_diagonal_ratio(upright) * _diagonal_ratio(turned))
    return [Tally().add(turned[::-1], upright).bad(1), max(ratio, 1 / ratio)]


def terraces(texture: Array, preset: str) -> list[float]:
    """Returns a ramp's percentage near whole numbers and worst column's bias, and the hills' height in %."""
    inner = np.s_[:, _BORDER:-_BORDER]
    ramp = terrain.ramp(_GROUND_SHAPE, _RISE)
    on_ramp = _unaided(terrain.draped(texture, ramp), preset).disparity
    near_whole = np.abs(on_ramp - on_ramp.round()) < 1 / 8
    column_bias = (on_ramp - ramp)[inner].mean(axis=0)

    hills = terrain.hills(_GROUND_SHAPE, _HILL_HEIGHT, _HILL_WAVELENGTH)
    on_hills = _unaided(terrain.draped(texture, hills), preset).disparity
    gain, _ = np.polyfit(hills[inner].ravel(), on_hills[inner].ravel(), 1)
    return [100 * near_whole.mean(), np.abs(column_bias).max(), 100 * gain]


def _on_clear_ground(result: tilestereo.Result, cloudy: Scene) -> Array:
    """Returns bad-3 in percent and the mean confidence, where a cloudy scene has truth."""
    confidence = result.confidence[np.isfinite(cloudy.truth)].mean()
    return np.array([Tally().add(result.disparity, cloudy.truth).bad(3), confidence])


def cloud_changes(scene: Scene) -> Array:
    """Returns what each of _DISTURBANCES adds to `_on_clear_ground`'s two figures, in a row of its own."""
    cloudless = terrain.in_16_bits(scene)
    before = _unaided(cloudless, "balanced")
    counts = np.random.default_rng(0).random(cloudless.left.shape) < _CLOUD_SHARE
    clouded = [terrain.clouded(cloudless, _CLOUD_SHARE, in_both) for in_both in (False, True)]
    changes = []
    for disturbed in *clouded, replace(cloudless, left=cloudless.left + counts):
        after = _unaided(disturbed, "balanced")
        changes.append(_on_clear_ground(after, disturbed) - _on_clear_ground(before, disturbed))
    return np.array(changes)


def _cloud_rows(data: str, group: Sequence[Scene]) -> list[list[object]]:
    """Returns the median and the greatest changes over some scenes, for each of _DISTURBANCES."""
    changes = np.array([cloud_changes(scene) for scene in group])
    rows: list[list[object]] = []
    for views, of_scenes in zip(_DISTURBANCES, changes.swapaxes(0, 1), strict=True):
        bad, confidence = (max(figures, key=abs) for figures in of_scenes.T)
        worst = group[np.abs(of_scenes[:, 0]).argmax()].name
        median = np.median(of_scenes[:, 0])
        rows.append([data, views, f"{median:+.2f}", f"{bad:+.2f}", worst, f"{confidence:+.3f}"])
    return rows


def needlessly_flagged(scene: Scene, preset: str) -> float:
    """Returns the percentage of all pixels whose only flag is NO_TEXTURE, and that are within 2 px."""
    result = accuracy.cached_result(scene, preset)
    right = np.abs(result.disparity - scene.truth) <= 2
    return 100 * float(np.mean(right & (result.flags == tilestereo.Flag.NO_TEXTURE)))


def _flag_row(preset: str) -> list[object]:
    """Returns the needlessly flagged percentage of Middlebury 2014's scenes: the mean and the worst."""
    shares = {scene.name: needlessly_flagged(scene, preset) for scene in accuracy.groups()[INDOOR]}
    worst = max(shares, key=shares.__getitem__)
    return [accuracy.label(preset), np.mean(list(shares.values())), shares[worst], worst]


def real_scenes() -> str:
    """Measures the section "Real scenes"."""
    groups = accuracy.groups()
    (satellite,) = groups[SATELLITE]
    grain_rows = [[accuracy.label(preset), *grain(satellite, preset)] for preset in PRESETS]
    terrace_rows = [[accuracy.label(preset), *terraces(satellite.left, preset)] for preset in PRESETS]
    cloud_rows = [row for data in (INDOOR, STREET, SATELLITE) for row in _cloud_rows(data, groups[data])]
    flag_rows = [_flag_row(preset) for preset in ("fast", "balanced")]
    tops = [_unaided(frame, "balanced").record["range"][1] for frame in scenes.euroc()]
    return paragraphs(
        prose(f"""
            `make bench-real`. `tilestereo.match` runs with no option but the preset, unless the text says
            otherwise. Grain is measured on US3D's pair, which is matched upright and upside down. Roughness
            is the mean difference between pixels {_STEP} px apart along both axes, capped at
            {_LARGEST_DIFFERENCE} px. Its ratio between the two diagonals is a geometric mean of both runs, so
            that the scene's own direction cancels, and is 1 without grain.
        """),
        table(["preset", "moved over 1 px by turning, %", "roughness ratio"], grain_rows),
        prose(f"""
            Terraces are measured on US3D's left image, draped over a ramp that rises {_RISE} px in
            {_GROUND_SHAPE[1]}, with a noise of one grey value. A quarter of the ramp lies within 1/8 px of a
            whole number. The hills reach ±{_HILL_HEIGHT} px and repeat every {_HILL_WAVELENGTH} px, and their
            height is the slope of the result against the truth.
        """),
        table(
            ["preset", "near whole numbers, %", "the worst column's bias, px", "the hills' height, %"],
            terrace_rows,
        ),
        prose(f"""
            A bright cloud covers {100 * _CLOUD_SHARE:.0f} % of a 16-bit pair, which `balanced` matches with
            and without it. The figures are the changes on clear ground, over a set's scenes. The largest
            come from bare walls and a dark tunnel, whose matches are near ties. The control shows how far any
            disturbance moves those: it has no cloud, but one count more in as many scattered pixels of LEFT.
        """),
        table(["data", "cloud in", "bad-3, median", "largest", "in", "mean confidence, largest"], cloud_rows),
        prose("""
            A pixel is flagged needlessly if its only flag is `NO_TEXTURE` and it is within 2 px. The figures
            are percentages of all pixels of Middlebury 2014's scenes, with the range given.
        """),
        table(["preset", "flagged needlessly, mean", "in the worst scene", "which is"], flag_rows),
        prose(f"""
            EuRoC's {len(tops)} frames of a nearly still rig are rectified with OpenCV, and nothing in them is
            nearer than about 48 px. The top of the range that `balanced` finds is, frame by frame,
            {", ".join(map(str, tops))} px.
        """),
    )
