"""The interface of a stage: one pass over a grid of tiles.

docs/design/architecture.md shows how to add one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, cast

from tilestereo.grid import Box, Grid
from tilestereo.runtime import workspace
from tilestereo.runtime.executor import Request, Result, Work
from tilestereo.runtime.resources import Resources
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.sink import Sink

_TASKS_A_THREAD = 4  # of a stage whose tiles are grouped, so that the threads still end together


def grouped(grid: Grid, threads: int, most: int) -> Grid:
    """Returns a grid whose tiles are rectangles of up to `most` of another's, as square as may be.

    A stage whose work on a tile is slight takes such a group in each task, to spare the driver.
    """
    count = max(1, min(most, len(grid) // (_TASKS_A_THREAD * max(1, threads))))
    height, width = grid.core(0).shape
    rows = min(max(1, math.isqrt(count * width // height)), count, grid.rows)
    columns = min(count // rows, grid.columns)
    return Grid(grid.shape, (count // columns * grid.tile_shape[0], columns * grid.tile_shape[1]))


class Storage(NamedTuple):
    """Where the tasks of a run read and write."""

    scratch: Scratch  # a stage keeps its objects under its own name
    sink: Sink

    def within(self, folder: str) -> "Storage":
        """Returns the storage whose scratch data lies in a subfolder, if one is named."""
        return self._replace(scratch=self.scratch.within(folder)) if folder else self


class Need(NamedTuple):
    """A dependency: some tiles of `stage` must be finished, given by number or as a box that they touch."""

    stage: "AnyStage"
    part: Box | list[int]

    def tiles(self) -> list[int]:
        """Returns the numbers of those tiles."""
        return self.stage.grid.touching(self.part) if isinstance(self.part, Box) else self.part


@dataclass(frozen=True)
class Phase:
    """Tasks of one stage that must all finish before its next phase begins."""

    work: Work[Any, Any]
    numbers: Sequence[int]  # of the work's tasks; those that others wait for are the stage's tiles
    title: str | None = None  # of its meter, which phases of one title share; without one it is not shown
    # Takes a task's result. It may return further numbers, whose tasks then join the phase.
    done: Callable[[int, Any], Sequence[int] | None] = lambda number, result: None
    needs: Callable[[int], Iterable[Need]] = lambda number: ()
    is_last: bool = False  # whether a finished tile is final, so that other stages may use it at once
    is_minor: bool = False  # whether its end is not worth a line of progress
    is_clean_up: bool = False  # whether the stage counts as ended when this, its last phase, begins


class Stage(ABC, Generic[Request, Result]):
    """One task for each tile of a grid.

    The stage itself stays in the driver, and sees only requests and results, which hold no pixels. A run
    builds its stages many times while it chooses a tile size, so a constructor must be cheap.

    Attributes:
        name: names the stage's folder in scratch.
        title: names the stage in messages.
        grid: its tiles.
        only: those of them that are run, if not all are. A need for any other counts as met.
        after: the stages that must have ended before this one starts.
        results: each finished tile's result, unless `done` is overridden.
        layers: the arrays of the store that it writes, as an `OutputStage`.
        kernels: the modules and packages whose kernels its tasks call, to be compiled before the run.
        in_driver: whether its tasks read something that only the driver's process has.
        unit: what its meter counts.
        folder: the subfolder of scratch that it is given, in a run that has the same stages several times.
        label: what tells it from those others in messages, such as "pair 1-2, ".
    """

    layers: Sequence[Layer] = ()
    kernels: Sequence[str] = ()
    only: frozenset[int] | None = None
    in_driver = False
    unit = "chunks"
    folder = ""
    label = ""

    def __init__(self, name: str, grid: Grid, after: Sequence["AnyStage"] = ()) -> None:
        self.name = name
        self.title = name
        self.grid = grid
        self.after = after
        self.results: dict[int, Result] = {}

    @abstractmethod
    def task(self, storage: Storage) -> Callable[[Request], Result]:
        """Returns the function that a worker calls for each tile, once the stages in `after` have ended.

        The function is pickled, so it must not hold the stage. It may be called twice for one tile, and a
        resumed run calls it again, so it should skip work whose scratch object is there.
        """

    @abstractmethod
    def resources(self) -> Resources:
        """Returns the memory of the largest task, and the scratch data that the stage writes."""

    def tiles(self) -> Sequence[int]:
        """Returns the tiles to run: by default all."""
        return range(len(self.grid)) if self.only is None else sorted(self.only)

    def needs(self, tile: int) -> Iterable[Need]:
        """Returns what must be finished before a tile may start, in other stages or in this one."""
        return ()

    def request(self, tile: int) -> Request:
        """Returns the argument of a tile's task, once its needs are met: by default the tile's number."""
        return cast(Request, tile)

    def done(self, tile: int, result: Result) -> None:
        """Takes the result of a tile's task."""
        self.results[tile] = result

    def describe(self, tile: int) -> str:
        """Names a tile's task in a message."""
        return f"{self.label}{self.title}, {self.grid.describe(tile)}"

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the stage's phases, each once the one before has finished.

        By default there is one. A stage that iterates yields one for each time that tiles are due again.
        """
        work = Work(workspace.releasing(self.task(storage)), self.request, self.describe)
        yield Phase(work, self.tiles(), self.title, self.done, self.needs, is_last=True)


AnyStage = Stage[Any, Any]
