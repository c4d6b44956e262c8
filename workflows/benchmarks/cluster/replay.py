"""Records the time and result of every task of a small match, and gives them to the tasks of a large one."""

import functools
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import tilestereo
from benchmarks import jobs
from tilestereo.grid import Box, Shape
from tilestereo.mrf.tiled.objects import TileReport, TileRequest
from tilestereo.runtime import executor
from tilestereo.stereo.ingest import border, sample
from tilestereo.stereo.ingest.decoded import Decoded
from tilestereo.stereo.ingest.task import CopyRequest, PartStats
from tilestereo.stereo.plan import chunk_grid
from tilestereo.stereo.survey import range_task
from tilestereo.stereo.survey.task import SearchRequest, Seen
from tilestereo.storage.store.layers import CHUNK

Function = Callable[[Any], Any]

SMALL_SIDE = 4096  # px: an even number of tiles, since they take turns as on a chessboard
_WARM_UP_MEGAPIXELS = 1.5


class Recorded(NamedTuple):
    """One real task."""

    request: Any
    result: Any
    seconds: float  # of CPU time
    part: Box | None = None  # if such tasks cover more pixels in a larger scene


Recording = dict[str, list[Recorded]]  # by `kind_of` the tasks' function


def _innermost(function: Any) -> Any:
    """Returns the function that does a task's work, without the runtime's wrappers."""
    if isinstance(function, functools.partial):
        is_wrapper = function.func.__module__.startswith("tilestereo.runtime") and callable(function.args[0])
        return _innermost(function.args[0] if is_wrapper else function.func)
    return _innermost(function.compute) if hasattr(function, "compute") else function


def kind_of(function: Function) -> str:
    """Returns a name for the tasks of a function, such as "solve-left" or "refine.task.vote"."""
    inner = _innermost(function)
    module = inner.__module__.split(".", 2)[-1]
    return getattr(inner, "stage", None) or f"{module}.{getattr(inner, '__name__', type(inner).__name__)}"


def _bound(function: Any) -> Any:
    """Returns the first thing that is bound to the function which does a task's work."""
    inner = _innermost(function)
    while getattr(function, "func", inner) is not inner:
        function = function.args[0]
    return (
        function.args[0] if isinstance(function, functools.partial) else getattr(function, "__self__", None)
    )


def _part_of(function: Function, request: Any) -> Box | None:
    """Returns the pixels of a task of ingest or the survey, whose size depends on the scene's."""
    if isinstance(request, CopyRequest | range_task.Request):
        return request.part
    if isinstance(request, SearchRequest):
        return range_task.searched_parts(_bound(function).plan).core(request.part)
    if _innermost(function).__module__ == Decoded.__module__:  # the removal of a row
        height, width = _bound(function).shape
        return Box(0, 0, height if request is None else CHUNK, width)
    return request if isinstance(request, Box) else None


def record(folder: Path) -> Recording:
    """Matches a mosaic of `SMALL_SIDE` px into a store, in this thread, and returns its tasks."""
    recording: Recording = defaultdict(list)
    run_batch = executor.run_batch

    def run_and_record(function: Function, requests: Sequence[Any]) -> executor.Outcome:
        started = time.process_time()
        outcome = run_batch(function, requests)
        seconds = time.process_time() - started
        (request,) = requests
        recorded = Recorded(request, outcome.results[0], seconds, _part_of(function, request))
        recording[kind_of(function)].append(recorded)
        return outcome

    with mock.patch.object(executor, "run_batch", run_and_record):
        for megapixels in _WARM_UP_MEGAPIXELS, SMALL_SIDE**2 / 1e6:
            recording.clear()
            pair = jobs.mosaic(folder, megapixels)
            tilestereo.match(*pair, pair.store)
    return dict(recording)


class Replay:
    """Answers the requests of a large match. Its scene is the small one, repeated."""

    def __init__(self, recording: Recording) -> None:
        self._in_turn = {kind: itertools.cycle(tasks) for kind, tasks in recording.items()}
        self._solves: dict[tuple[str, int], dict[int, Recorded]] = defaultdict(dict)
        for kind, tasks in recording.items():
            for task in tasks:
                if isinstance(task.request, TileRequest):
                    self._solves[kind, task.request.tile][task.request.turn] = task

    def answer(self, kind: str, function: Function, request: Any) -> Recorded:
        """Returns the result and time for a request: by default, those of the next real task of its kind."""
        if isinstance(request, TileRequest):
            return self._solve(kind, _innermost(function), request)
        task = next(self._in_turn[kind])
        part = task.part and _part_of(function, request)
        if not (part and task.part):
            return task
        others = itertools.islice(self._in_turn[kind], max(0, part.area // task.part.area - 1))
        real = [task, *others]  # as many as have the part's pixels
        a_pixel = sum(each.seconds for each in real) / sum(each.part.area for each in real if each.part)
        task = task._replace(seconds=a_pixel * part.area)
        if isinstance(task.result, PartStats):
            return task._replace(result=self._scan(task.result, part, _bound(function).image.shape))
        if isinstance(task.result, Seen):
            chunks = chunk_grid(_bound(function).plan).touching(part)
            spans = dict(zip(chunks, itertools.cycle(task.result.spans.values())))
            return task._replace(result=Seen(spans, request.geometry is not None))
        return task

    def _solve(self, kind: str, solve: Any, request: TileRequest) -> Recorded:
        """Returns the solve of the tile that has the same place in the small scene."""
        grid = solve.tiling.grid
        period = -(-SMALL_SIDE // grid.tile_shape[0])
        row, column = grid.place(request.tile)
        turns = self._solves[kind, row % period * period + column % period]

        def moved(tiles: Sequence[int]) -> tuple[int, ...]:
            top = row - row % period
            left = column - column % period
            places = [(top + tile // period, left + tile % period) for tile in tiles]
            return tuple(y * grid.columns + x for y, x in places if y < grid.rows and x < grid.columns)

        task = turns.get(request.turn)
        if task is None:  # woken by a neighbour that the small scene's border lacks
            report = TileReport(live=(request.turn, *request.live), pending=(), work=0)
            return turns[max(turns)]._replace(result=report)
        report = task.result._replace(
            pending=moved(task.result.pending), told_of_bare_ground=moved(task.result.told_of_bare_ground)
        )
        return task._replace(result=report)

    def _scan(self, real: PartStats, part: Box, shape: Shape) -> PartStats:
        """Returns statistics with the sides and the number of points of a part of an image of this shape."""
        count = max(1, part.area // sample.spacing(math.prod(shape)) ** 2)
        chosen = np.linspace(0, len(real.points.values) - 1, count, dtype=int)
        *columns, extremes = real.points
        points = sample.Sample(*(column[chosen] for column in columns), extremes)  # type: ignore[call-arg]
        outline = border.Outline(part.shape)
        for side in outline.sides:
            side.depth[:] = 0
            side.end[:] = 1
        return real._replace(points=points, runs=outline.worth_telling(part, shape))
