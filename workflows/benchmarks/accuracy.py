"""The errors of every preset and every peer against ground truth, on fitting and held-out scenes."""

import functools
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import scenes
import tilestereo
from benchmarks import peer
from benchmarks.report import paragraphs, prose, table
from scenes import Scene
from tilestereo.arrays import Array
from tilestereo.metrics import Tally

PRESETS = "fast", "balanced", "accurate"
MATCHERS = *PRESETS, *(f"OpenCV {mode}" for mode in peer.MODES), "Pandora"
_CENSUS = "census"
_COMPARED = *PRESETS, _CENSUS, *MATCHERS[len(PRESETS) :]

INDOOR = "Middlebury 2014"
CLASSIC = "Middlebury 2001-2003"
STREET = "KITTI"
SATELLITE = "US3D"
GREY = "ETH3D"
MORE_STREETS = "KITTI, ten more"

SEAM_TILE = 256  # px: the tile with which seams are measured
SEAM_MARGIN = 2  # px on each side of a tile's border that count as its seam

Selection = Callable[[list[Scene]], list[Scene]]  # picks the scenes to score from a data set


class Score(NamedTuple):
    """A bad-T score on one data set."""

    data: str
    threshold: float  # T, in px
    visible_only: bool  # whether occluded pixels are left out

    def __str__(self) -> str:
        pixels = "not occluded" if self.visible_only else "all pixels"
        return f"{self.data}: bad-{self.threshold:g}, {pixels}"


FINE = Score(INDOOR, 0.5, visible_only=True)
GROSS = Score(INDOOR, 2, visible_only=False)
_SCORES = (
    FINE,
    Score(INDOOR, 1, visible_only=True),
    Score(INDOOR, 2, visible_only=True),
    GROSS,
    Score(CLASSIC, 1, visible_only=True),
    Score(STREET, 3, visible_only=False),
    Score(SATELLITE, 3, visible_only=False),
)
_CHECK_SCORES = Score(GREY, 1, visible_only=False), Score(MORE_STREETS, 3, visible_only=False)


class TimedResults(NamedTuple):
    """The matches of some scenes."""

    results: list[tilestereo.Result]
    seconds: float  # of processor time, for all of them


class SeamFigures(NamedTuple):
    """How a tiled result differs from that of one tile, in percent of pixels."""

    apart: float  # by over 1 px
    extra_at_seams: float  # the rise of bad-1 within SEAM_MARGIN of a tile's border


@functools.cache
def groups() -> dict[str, list[Scene]]:
    """Returns the scenes of each data set that has both fitting and held-out scenes."""
    return {
        INDOOR: scenes.middlebury(),
        CLASSIC: scenes.middlebury_classic(),
        STREET: scenes.kitti(),
        SATELLITE: scenes.us3d(),
    }


@functools.cache
def all_groups() -> dict[str, list[Scene]]:
    """Returns `groups`, and the data sets that are wholly held out."""
    return {**groups(), GREY: scenes.eth3d(), MORE_STREETS: scenes.kitti_more()}


def label(matcher: str) -> str:
    """Returns a matcher's name in Markdown."""
    return f"`{matcher}`" if matcher in PRESETS else matcher


def run(scene: Scene, settings: dict[str, Any] | None = None) -> tilestereo.Result:
    """Matches a scene in memory, with its range given."""
    return tilestereo.match(scene.left, scene.right, disparity_range=scene.range, settings=settings)


def run_timed(group: Sequence[Scene], settings: dict[str, Any]) -> TimedResults:
    """Matches each scene as `run` does, and measures the processor time."""
    started = time.process_time()
    results = [run(scene, settings) for scene in group]
    return TimedResults(results, time.process_time() - started)


_results: dict[tuple[str, int, str], tilestereo.Result] = {}


def cached_result(scene: Scene, preset: str = "balanced") -> tilestereo.Result:
    """Returns a preset's result, which is computed once for all the benchmarks of a process."""
    key = scene.name, hash(scene.left.tobytes()), preset
    if key not in _results:
        _results[key] = run(scene, {"preset": preset})
    return _results[key]


def mean_bad(group: Sequence[Scene], results: Sequence[Array], threshold: float, visible_only: bool) -> float:
    """Returns the percentage of pixels that are wrong by over `threshold` px, as a mean over the scenes.

    Args:
        group: The scenes.
        results: A disparity map for each of them, in px.
        threshold: One of `metrics.THRESHOLDS`.
        visible_only: Whether to leave out occluded pixels, in the scenes that mark them.
    """
    percentages = []
    for scene, disparity in zip(group, results, strict=True):
        mask = scene.visible if visible_only else None
        percentages.append(Tally().add(disparity, scene.truth, mask).bad(threshold))
    return float(np.mean(percentages))


def seam_figures(scene: Scene, whole: Array, tiled: Array) -> SeamFigures:
    """Compares a scene's disparity from one tile with that from tiles of SEAM_TILE px."""
    at_seam = np.zeros(whole.shape, bool)
    for lines in at_seam, at_seam.T:
        for border in range(SEAM_TILE, len(lines), SEAM_TILE):
            lines[border - SEAM_MARGIN : border + SEAM_MARGIN] = True
    if scene.visible is not None:
        at_seam &= scene.visible
    bad_whole = Tally().add(whole, scene.truth, at_seam).bad(1)
    bad_tiled = Tally().add(tiled, scene.truth, at_seam).bad(1)
    return SeamFigures(apart=Tally().add(tiled, whole).bad(1), extra_at_seams=bad_tiled - bad_whole)


@functools.cache
def _disparities() -> dict[tuple[str, str], dict[str, Array]]:
    """Returns every disparity map, by matcher and data set, and then by scene."""
    maps = {}
    # Pandora is slow, so it gets one data set, and a process of its own.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        from_pandora = pool.map(peer.pandora_disparity, groups()[INDOOR])
        for data, group in all_groups().items():
            for preset in PRESETS:
                maps[preset, data] = {scene.name: cached_result(scene, preset).disparity for scene in group}
            maps[_CENSUS, data] = {
                scene.name: run(scene, {"cost.kind": "census"}).disparity for scene in group
            }
            for mode in peer.MODES:
                maps[f"OpenCV {mode}", data] = {
                    scene.name: peer.dense_disparity(scene, mode) for scene in group
                }
        maps["Pandora", INDOOR] = {scene.name: next(from_pandora) for scene in groups()[INDOOR]}
    return maps


def error(matcher: str, score: Score, select: Selection = list) -> float:
    """Returns a matcher's score in percent, on the selected scenes: by default, all of the data set's."""
    group = select(all_groups()[score.data])
    maps = _disparities()[matcher, score.data]
    return mean_bad(group, [maps[scene.name] for scene in group], score.threshold, score.visible_only)


def _row(score: Score, select: Selection) -> list[str]:
    """Returns a score's row. A matcher's cell is empty if it did not run."""
    ran = _disparities()
    cells = [f"{error(each, score, select):.2f}" if (each, score.data) in ran else "" for each in _COMPARED]
    return [str(score), *cells]


def _fitting_names(data: str) -> str:
    """Returns the fitting scenes of a data set, in words."""
    names = ", ".join(scene.name for scene in scenes.fitting(groups()[data]))
    return f"{names} of {data}"


def accuracy() -> str:
    """Measures the section "Accuracy"."""
    labels = [label(matcher) for matcher in _COMPARED]
    # The section "Presets" has these two scores for the held-out scenes.
    held_out_rows = [
        _row(score, scenes.held_out) for score in _SCORES + _CHECK_SCORES if score not in (FINE, GROSS)
    ]
    fitting_rows = [_row(score, scenes.fitting) for score in _SCORES]
    fitting = "; ".join(_fitting_names(data) for data in (INDOOR, CLASSIC, STREET))
    return paragraphs(
        prose("""
            `make bench`. The matchers and the scores are as under [Presets](#presets). "Census" is `balanced`
            with `cost.kind=census`. Nothing was trained or fitted on the scenes of the first table: the six
            of Middlebury 2014, Venus and Cones, two pairs of KITTI 2015 and ten more, the bottom half of
            US3D's pair, and ETH3D's 11 grey pairs with the range 0..63. They were scored during
            development, and vetoed some choices, so they are not wholly unseen.
        """),
        table(["held out", *labels], held_out_rows),
        prose(f"""
            The fitting scenes are {fitting}; and the top half of US3D's pair. The filters, the planes and the
            census's confidence were tuned on them. The [networks](../design/learned.md) learnt from those of
            Middlebury 2014, so their errors there are too low to go by.
        """),
        table(["fitting", *labels], fitting_rows),
    )
