"""Errors against ground truth beside OpenCV's, and what tiling does to them."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import scenes
import tilestereo
from benchmarks import peer
from benchmarks.report import bars, prose, table
from scenes import Scene
from tilestereo.metrics import Tally
from tilestereo.stereo.units import Array

SEAM_TILE = 256


def run(scene: Scene, settings: dict[str, Any] | None = None) -> tilestereo.Result:
    return tilestereo.match(scene.left, scene.right, disparity_range=scene.range, settings=settings)


def mean_bad(group: Sequence[Scene], results: Sequence[Array], threshold: float, visible_only: bool) -> float:
    pairs = zip(group, results, strict=True)
    tallies = [
        Tally().add(result, scene.truth, scene.visible if visible_only else None) for scene, result in pairs
    ]
    return float(np.mean([tally.bad(threshold) for tally in tallies]))


def calibration_error(group: Sequence[Scene], results: Sequence[tilestereo.Result]) -> float:
    """Over ten bins of confidence, the mean gap to the share of pixels that are within 1 px."""
    gaps, pixels = np.zeros(10), 0
    for scene, result in zip(group, results, strict=True):
        known = np.isfinite(scene.truth)
        confidence, right = result.confidence[known], np.abs(result.disparity - scene.truth)[known] <= 1
        gaps += np.bincount(np.minimum(confidence * 10, 9).astype(int), confidence - right, 10)
        pixels += right.size
    return float(np.abs(gaps).sum() / pixels)


def accuracy() -> str:
    groups: dict[str, tuple[list[Scene], list[tuple[float, bool]]]] = {
        "Middlebury 2014, 15 scenes": (scenes.middlebury(), [(0.5, True), (1, True), (2, True), (2, False)]),
        "Middlebury 2001-2003, 4 scenes": (scenes.middlebury_classic(), [(1, True)]),
        "KITTI 2015, 4 pairs": (scenes.kitti(), [(3, False)]),
        "US3D, 1 pair": (scenes.us3d(), [(3, False)]),
    }
    rows: list[tuple[Any, ...]] = []
    calibration = []
    for name, (group, scores) in groups.items():
        ours = [run(scene) for scene in group]
        results = [[result.disparity for result in ours]]
        results += [[peer.dense_disparity(scene, mode) for scene in group] for mode in peer.MODES]
        for threshold, visible_only in scores:
            score = f"bad-{threshold}, {'not occluded' if visible_only else 'all pixels'}"
            rows.append((name, score, *(mean_bad(group, maps, threshold, visible_only) for maps in results)))
        calibration.append(f"{calibration_error(group, ours):.3f} on {name.partition(',')[0]}")
    _, _, kitti, *kitti_peers = rows[-2]
    return "\n\n".join([
        prose("""
            `make bench`. Default settings, with the range given. bad-T is the percentage of scored
            pixels that are wrong by more than T px, as a plain mean over scenes. Middlebury 2014 is at
            quarter size. OpenCV's SGBM runs in colour with block size 3 and penalties of 72 and 288 a
            channel, padded so that it loses no margin, and with its holes filled from the background.
        """),
        table(["data", "score", "tilestereo", *(f"OpenCV {mode}" for mode in peer.MODES)], rows),
        bars([
            ("Middlebury 2014: bad-0.5, not occluded", rows[0][2], 22.5),
            ("Middlebury 2014: bad-2, all pixels", rows[3][2], 14.8),
            ("KITTI: bad-3 / that of OpenCV's better mode", kitti / min(kitti_peers), 0.75),
        ]),
        prose(f"The expected calibration error of `confidence` (ten bins) is {', '.join(calibration)}."),
    ])  # fmt: skip


def seam_figures(scene: Scene, whole: Array, tiled: Array) -> tuple[float, float]:
    """The percentage of pixels over 1 px apart, and the extra bad-1 within 2 px of a seam."""
    seams = np.zeros(whole.shape, bool)
    for view in seams, seams.T:
        for border in range(SEAM_TILE, len(view), SEAM_TILE):
            view[border - 2 : border + 2] = True
    if scene.visible is not None:
        seams &= scene.visible
    before, after = (Tally().add(result, scene.truth, seams).bad(1) for result in (whole, tiled))
    return Tally().add(tiled, whole).bad(1), after - before


def seams() -> str:
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    ways: dict[str, dict[str, Any]] = {
        "default rounds": {},
        "no messages": {"rounds": 1},
        "exact": {"rounds": "exact"},
    }
    rows = []
    for name, group in (
        ("Middlebury 2014", scenes.middlebury()),
        ("KITTI", scenes.kitti()),
        ("US3D", scenes.us3d()),
    ):
        wholes = [run(scene).disparity for scene in group]
        for way, settings in ways.items():
            tiled = [run(scene, {"tile": SEAM_TILE, **settings}).disparity for scene in group]
            apart, extra = np.array(list(map(seam_figures, group, wholes, tiled))).T
            rows.append((name, way, apart.mean(), apart.max(), extra.mean()))
    square = scenes.blank_square(128)
    with_messages, without = (
        Tally()
        .add(run(square, {"tile": 128, "fill.enabled": False, **ways[way]}).disparity, square.truth)
        .bad(1)
        for way in ("default rounds", "no messages")
    )
    return "\n\n".join([
        prose(f"""
            `make bench`. `--tile {SEAM_TILE}` against one tile, in percent of pixels and as means over
            scenes. "At seams" is within 2 px of one. "No messages" is
            `--rounds 1`, which leaves only the overlap. The blank square is six 128 px tiles wide,
            inside a textured plane, with the fill off; without messages {without:.0f} % of it is wrong.
        """),
        table(["data", "rounds", "over 1 px apart", "in the worst scene", "extra bad-1 at seams"], rows),
        bars([
            ("Middlebury 2014: pixels over 1 px apart", rows[0][2], 0.5),
            ("Middlebury 2014: extra bad-1 at seams", rows[0][4], 0.3),
            ("blank square: wrong pixels", with_messages, 1),
        ]),
    ])  # fmt: skip
