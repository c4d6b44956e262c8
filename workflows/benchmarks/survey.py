"""A run with no options beside one with the range given, and what the survey's checks and search cost."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import scenes
import tilestereo
from benchmarks import accuracy, jobs
from benchmarks.accuracy import INDOOR, SATELLITE, STREET
from benchmarks.report import paragraphs, prose, table
from scenes import Scene
from tilestereo.api import pipeline
from tilestereo.arrays import Array
from tilestereo.metrics import Tally
from tilestereo.stereo.refine import task as refine_task

_SLOPE_SHAPE = 4000, 6000  # px
_RELIEFS = 40, 800  # px: the rise of each slope's disparity
_TURNS = 3  # runs of whatever is timed
_MOSAIC_MEGAPIXELS = 20
# The steps that count as "checks and search": each one's module, and its name there.
_TIMED_STEPS = (pipeline, "survey"), (refine_task, "vote")


def _bad_3(scene: Scene, disparity: Array) -> float:
    """Returns the percentage of all pixels with truth that are wrong by over 3 px."""
    return Tally().add(disparity, scene.truth).bad(3)


def _range_row(data: str, group: Sequence[Scene]) -> list[object]:
    """Returns a data set's bad-3 with the range found, with it given, and with both views mirrored."""
    found = []
    given = []
    mirrored = []
    for scene in group:
        found.append(_bad_3(scene, tilestereo.match(scene.left, scene.right).disparity))
        given.append(_bad_3(scene, accuracy.cached_result(scene).disparity))
        in_mirror = tilestereo.match(scene.left[:, ::-1], scene.right[:, ::-1]).disparity
        mirrored.append(_bad_3(scene, -in_mirror[:, ::-1]))
    return [data, np.mean(found), np.mean(given), np.subtract(found, given).max(), np.mean(mirrored)]


def _span(results: Sequence[tilestereo.Result], key: str) -> str:
    """Returns the least and the greatest of a value in the survey's records, where it was measured."""
    values = [result.record["survey"][key] for result in results]
    measured = [value for value in values if value is not None]
    if not measured:
        return ""
    low = min(measured)
    high = max(measured)
    return f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"


def _strength_row(data: str, group: Sequence[Scene]) -> list[object]:
    """Returns what the survey measured and chose, and the mean bad-3 with that strength and with 1."""
    results = [accuracy.cached_result(scene) for scene in group]
    as_chosen = []
    at_one = []
    for scene, result in zip(group, results, strict=True):
        as_chosen.append(_bad_3(scene, result.disparity))
        if result.record["survey"]["strength"] == 1:
            at_one.append(as_chosen[-1])
        else:
            at_one.append(_bad_3(scene, accuracy.run(scene, {"smoothness.strength": 1}).disparity))
    spans = [_span(results, key) for key in ("mismatch", "tilt", "strength")]
    return [data, *spans, np.mean(as_chosen), np.mean(at_one)]


@contextlib.contextmanager
def timing_steps() -> Iterator[list[float]]:
    """Yields a list, to which the seconds of each call of one of _TIMED_STEPS are appended."""
    seconds = []

    def timed(step: Callable[..., Any]) -> Callable[..., Any]:
        """Returns a stand-in that calls the step and notes its time."""

        def call(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = step(*arguments)
            seconds.append(time.perf_counter() - started)
            return result

        return call

    with contextlib.ExitStack() as patches:
        for module, name in _TIMED_STEPS:
            patches.enter_context(mock.patch.object(module, name, timed(getattr(module, name))))
        yield seconds


def _percent_in_steps(pairs: Sequence[Sequence[Any]], store: Path | None = None) -> float:
    """Matches pairs of arrays or of files with no options, and returns _TIMED_STEPS' share of the time."""
    with timing_steps() as step_seconds:
        started = time.perf_counter()
        for left, right in pairs:
            tilestereo.match(left, right, store, overwrite=True)
        return 100 * sum(step_seconds) / (time.perf_counter() - started)


def _slope_rows(store: Path) -> list[list[object]]:
    """Matches the slopes in turns, and returns each one's median time, its labels and its bad-1."""
    slopes = {relief: scenes.slope(_SLOPE_SHAPE, relief) for relief in _RELIEFS}
    times: dict[int, list[float]] = {relief: [] for relief in slopes}
    rows: dict[int, list[object]] = {}
    for _ in range(_TURNS):
        for relief, scene in slopes.items():
            started = time.perf_counter()
            result = tilestereo.match(scene.left, scene.right, store, overwrite=True)
            times[relief].append(time.perf_counter() - started)
            low, high = result.record["range"]
            rows[relief] = [
                f"{relief} px",
                statistics.median(times[relief]),
                f"{low}..{high}",
                result.record["survey"]["labels"],
                Tally().add(result.disparity[:], scene.truth, scene.visible).bad(1),
            ]
    return list(rows.values())


def survey() -> str:
    """Measures the section "Survey"."""
    range_rows = []
    strength_rows = []
    time_rows = []
    for data in INDOOR, STREET, SATELLITE:
        group = accuracy.groups()[data]
        range_rows.append(_range_row(data, group))
        strength_rows.append(_strength_row(data, group))
        pairs = [(scene.left, scene.right) for scene in group]
        time_rows.append((data, _percent_in_steps(pairs * _TURNS)))
    with tempfile.TemporaryDirectory() as folder:
        mosaic = jobs.mosaic(Path(folder), _MOSAIC_MEGAPIXELS)
        time_rows.append((f"the {_MOSAIC_MEGAPIXELS} MP mosaic", _percent_in_steps([mosaic], mosaic.store)))
        slope_rows = _slope_rows(Path(folder, "slope.zarr"))
    return paragraphs(
        prose("""
            `make bench`. `tilestereo.match` runs in one thread with no options, beside the same with the
            range given. bad-3 is over all pixels, as a mean over scenes; "mirrored" has both views flipped
            and the range found.
        """),
        table(
            ["bad-3", "range found", "range given", "found less given, in the worst scene", "mirrored"],
            range_rows,
        ),
        table(["range given", "mismatch", "tilt", "strength", "bad-3", "at strength 1"], strength_rows),
        prose(f"""
            The slopes are 24 MP planes of fine texture that rise from corner to corner, matched into a store.
            Times are medians of {_TURNS}, and "wrong" is by over 1 px where RIGHT sees the pixel.
        """),
        table(["slope", "seconds", "range found", "widest window", "wrong, %"], slope_rows),
        prose("""
            "Checks and search" are the geometry, the strength, the range and the vote on the nearer side. The
            mosaic is made as under [Speed](#speed), and is matched into a store.
        """),
        table(["data", "checks and search, % of a run"], time_rows),
    )
