"""Where the windows of an export, a score or a report are worked on: in the calling thread, or on workers."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeAlias, TypeVar

from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.executor import Executor, SerialExecutor, Work
from tilestereo.runtime.machine import usable_cores
from tilestereo.runtime.progress import Meter, Progress
from tilestereo.runtime.resources import MIB, size_text
from tilestereo.storage.images.windows import is_in_rows
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.layers import CHUNK

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client

Request = TypeVar("Request")
Result = TypeVar("Result")

# Opens what it reads, and yields the function that is called for each window. It is pickled.
WindowJob: TypeAlias = Callable[[], contextlib.AbstractContextManager[Callable[[Box], Result]]]

TASK_MEMORY = 192 * MIB  # at most, for one window
_BASELINE = 256 * MIB  # a worker with its libraries loaded
_MOST_PIXELS_IN_THREAD = 2**25  # fewer are done before workers would have started
_LARGEST_BATCH = 8  # tasks that travel together, and whose results may be encoded windows


class Source(Protocol):
    """What tasks read: a store, an image or a surface."""

    @property
    def portable(self) -> bool:
        """Whether another process can read it."""

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns probes of what a worker must see."""


@dataclass(frozen=True)
class Placement:
    """Where the user wants the work done. By default it is the calling thread.

    Attributes:
        options: The workers, their memory, or a cluster.
        client: A running Dask cluster.
        progress: Is told how work on workers goes.
        starts_workers: Whether a large store gets local workers although the options name none.
    """

    options: RunOptions = field(default_factory=RunOptions)
    client: "Client | None" = None
    progress: Progress = field(default_factory=lambda: Progress(shown=False))
    starts_workers: bool = False

    def backend(self, pixels: int, preload: Sequence[str]) -> Backend | None:
        """Returns the workers for so many pixels, or None for the calling thread."""
        options = self.options
        if cluster := Backend.cluster(options, self.client):
            return cluster
        if options.workers is None:
            is_worth_it = self.starts_workers and pixels > _MOST_PIXELS_IN_THREAD and usable_cores() > 1
        else:
            is_worth_it = options.workers > 1
        has_limit = self.starts_workers and options.memory is not None  # which only a worker is held to
        if not (is_worth_it or has_limit):
            return None
        return Backend.local(options, _memory_needed(1), math.ceil(pixels / CHUNK**2), preload)


def _memory_needed(threads: int) -> int:
    """Returns the bytes that a worker needs for a window on each of its threads."""
    return _BASELINE + threads * TASK_MEMORY


class Workers(contextlib.ExitStack):
    """Runs independent tasks. Workers start with the first task, so an earlier refusal costs nothing.

    Args:
        placement: Where to run. By default it is the calling thread.
        pixels: How large the job is.
        preload: The modules of the tasks, which a local worker imports while it starts.
    """

    def __init__(
        self, placement: Placement | None = None, pixels: int = 0, preload: Sequence[str] = ()
    ) -> None:
        super().__init__()
        placement = placement or Placement()
        self._backend = placement.backend(pixels, preload)
        self._progress = (
            placement.progress if self._backend or pixels > _MOST_PIXELS_IN_THREAD else Progress(shown=False)
        )
        self.enter_context(self._progress)
        self._requirements = contextlib.ExitStack()
        self._sources: list[Source] = []
        self._folders: list[Location] = []
        self._are_checked = False
        memory = placement.options.capped(self._backend.budget.memory if self._backend else _memory_needed(1))
        if memory < _memory_needed(1):
            raise InputError(
                f"a worker needs {size_text(_memory_needed(1))}, but has {size_text(memory)}: "
                "give more --memory, or fewer --workers"
            )

    def __enter__(self) -> Self:
        return self

    @property
    def are_used(self) -> bool:
        """Whether tasks run on workers, and not in the calling thread."""
        return self._backend is not None

    @property
    def are_elsewhere(self) -> bool:
        """Whether they may be on other machines, which need not see this one's files."""
        return self._backend is not None and not self._backend.processes

    @functools.cached_property
    def _executor(self) -> Executor:
        """Starts the workers."""
        if self._backend is None:
            return SerialExecutor()
        executor = self.enter_context(self._backend.open(self._progress))
        self.push(self._requirements)
        return executor

    def require(self, sources: Sequence[Source] = (), folders: Sequence[Location] = ()) -> None:
        """From now on gives tasks only to workers that see these sources and can write these folders."""
        if self._backend and not all(source.portable for source in sources):
            raise InputError(
                "workers cannot read what is only in memory: give stores and files, or no workers"
            )
        new = [source for source in sources if not any(source is known for known in self._sources)]
        if new or folders:
            self._sources += new
            self._folders += folders
            self._are_checked = False

    def forget_requirements(self) -> None:
        """Undoes every `require`, as must be done before one of its folders is removed."""
        self._requirements.close()
        self._sources = []
        self._folders = []
        self._are_checked = False

    def _checked_executor(self) -> Executor:
        """Returns the executor, which knows all that is required of a worker."""
        executor = self._executor
        if not self._are_checked:
            self._requirements.close()
            probes = [probe for source in self._sources if self.are_elsewhere for probe in source.probes()]
            self._requirements.enter_context(executor.requiring(probes, self._folders))
            executor.require_memory(_memory_needed)
            self._are_checked = True
        return executor

    def each(
        self, title: str, function: Callable[[Request], Result], requests: Sequence[Request]
    ) -> Iterator[tuple[int, Result]]:
        """Calls a function with each request, and yields the request's index and the result as they come."""
        total = len(requests)
        work = Work(
            function,
            requests.__getitem__,
            lambda index: f"{title}, part {index + 1} of {total}",
            _LARGEST_BATCH,
        )
        return self._counted(title, self._checked_executor().map(work, range(total)), total)

    def _counted(self, title: str, results: Iterator[Result], total: int) -> Iterator[Result]:
        """Yields the results, and counts them on a meter."""
        with contextlib.closing(Meter(self._progress, total, title, "parts", minor=True)) as meter:
            for result in results:
                meter.advance()
                yield result

    def map(
        self, title: str, function: Callable[[Request], Result], requests: Sequence[Request]
    ) -> list[Result]:
        """Returns the results of `each`, which must be small, in the order of the requests."""
        results = dict(self.each(title, function, requests))
        return [results[index] for index in range(len(requests))]

    def each_window(
        self,
        title: str,
        job: WindowJob[Result],
        windows: Sequence[Box],
        sources: Sequence[Source],
        most: int | None = None,
    ) -> Iterator[tuple[Box, Result]]:
        """Runs a job on each window, and yields the windows with their results as they come.

        Args:
            title: Names the job in messages.
            job: The work.
            windows: In raster order.
            sources: What the job reads. An image that is stored in whole rows is decoded once for all the
                windows in those rows, which are therefore one task.
            most: The windows that one task may have, if the results are large.
        """
        self.require(sources)
        if self._backend is None:
            with job() as on_window:
                results = ((window, on_window(window)) for window in windows)
                yield from self._counted(title, results, len(windows))
            return
        runs = self._runs(windows, [source for source in sources if hasattr(source, "sequential")])
        if most:
            runs = [run[start : start + most] for run in runs for start in range(0, len(run), most)]
        for index, of_run in self.each(title, functools.partial(_on_windows, job), runs):
            yield from zip(runs[index], of_run, strict=True)

    def map_windows(
        self, title: str, job: WindowJob[Result], windows: Sequence[Box], sources: Sequence[Source]
    ) -> list[Result]:
        """Returns the results of `each_window`, which must be small, in the order of the windows."""
        results = dict(self.each_window(title, job, windows, sources))
        return [results[window] for window in windows]

    def _runs(self, windows: Sequence[Box], images: Sequence[Any]) -> list[list[Box]]:
        """Groups the windows into tasks. An image that is decoded from its top gives each thread one task."""
        if not any(image.sequential or is_in_rows(image) for image in images):
            return [[window] for window in windows]
        rows = [list(row) for _, row in itertools.groupby(windows, key=lambda window: window.top)]
        if not any(image.sequential for image in images):
            return rows
        step = max(1, math.ceil(len(rows) / self._checked_executor().threads()))
        return [list(itertools.chain(*rows[start : start + step])) for start in range(0, len(rows), step)]


def _on_windows(job: WindowJob[Result], windows: Sequence[Box]) -> list[Result]:
    """Is one task: opens a job, and calls it for some windows."""
    with job() as on_window:
        return [on_window(window) for window in windows]


def plain_job(on_window: Callable[[Box], Result]) -> WindowJob[Result]:
    """Returns a function as a job that has nothing to open."""
    return lambda: contextlib.nullcontext(on_window)
