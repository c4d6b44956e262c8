"""Running the independent tasks of an export, a score or a report, in this process or on workers."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from tilestereo import cancellation
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.outputs.placement import MOST_PIXELS_WITHOUT_WORKERS, Placement, memory_needed
from tilestereo.runtime.executor import Executor, SerialExecutor, Work
from tilestereo.runtime.progress import Meter, Progress
from tilestereo.runtime.resources import size_text
from tilestereo.storage.images.windows import is_in_rows
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe

Request = TypeVar("Request")
Result = TypeVar("Result")

# Opens what it reads, and yields the function that is called for each window. It is pickled.
WindowJob: TypeAlias = Callable[[], contextlib.AbstractContextManager[Callable[[Box], Result]]]

_LARGEST_BATCH = 16  # tasks that travel together
# Where results are large, these bound the memory of a worker and of the driver.
_WINDOWS_A_LARGE_RESULT = 2
_LARGE_RESULTS_AT_ONCE = 16


class Source(Protocol):
    """What tasks read: a store, an image or a surface."""

    @property
    def portable(self) -> bool:
        """Whether another process can read it."""

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns probes of what a worker must see."""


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
        self._are_processes = self._backend is not None and not self._backend.shares_memory
        is_long = self._are_processes or pixels > MOST_PIXELS_WITHOUT_WORKERS
        self._progress = placement.progress if is_long else Progress(shown=False)
        self.enter_context(self._progress)
        self._requirements = contextlib.ExitStack()
        self._sources: list[Source] = []
        self._folders: list[Location] = []
        self._are_checked = False
        memory = placement.options.capped(self._backend.budget.memory if self._backend else memory_needed(1))
        if memory < memory_needed(1):
            raise InputError(
                f"a worker needs {size_text(memory_needed(1))}, but has {size_text(memory)}: "
                "give more --memory, or fewer --workers"
            )

    def __enter__(self) -> Self:
        return self

    @property
    def are_used(self) -> bool:
        """Whether tasks run on workers or threads, and not in the calling thread."""
        return self._backend is not None

    @property
    def are_elsewhere(self) -> bool:
        """Whether they may be on other machines, which need not see this one's files."""
        return self._backend is not None and not (self._backend.processes or self._backend.shares_memory)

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
        if self._are_processes and not all(source.portable for source in sources):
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
            executor.require_memory(memory_needed)
            self._are_checked = True
        return executor

    def each(
        self,
        title: str,
        function: Callable[[Request], Result],
        requests: Sequence[Request],
        large: bool = False,
    ) -> Iterator[tuple[int, Result]]:
        """Calls a function with each request, and yields the request's index and the result as they come.

        If the results are `large`, only a few are under way at once.
        """
        total = len(requests)
        work = Work(
            function,
            requests.__getitem__,
            lambda index: f"{title}, part {index + 1} of {total}",
            largest_batch=1 if large else _LARGEST_BATCH,
        )
        executor = self._checked_executor()
        groups = _cut(range(total), _LARGE_RESULTS_AT_ONCE if large else total)
        return self._counted(title, (each for group in groups for each in executor.map(work, group)), total)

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
        large: bool = False,
    ) -> Iterator[tuple[Box, Result]]:
        """Runs a job on each window, and yields the windows with their results as they come.

        Args:
            title: Names the job in messages.
            job: The work.
            windows: In raster order.
            sources: What the job reads. An image that is stored in whole rows is decoded once for all the
                windows in those rows, which are therefore one task.
            large: Whether a result has megabytes.
        """
        self.require(sources)
        if self._backend is None:
            with job() as on_window:
                results = ((window, on_window(window)) for window in windows)
                yield from self._counted(title, results, len(windows))
            return
        runs = self._runs(windows, [source for source in sources if hasattr(source, "sequential")])
        if large:
            runs = [part for run in runs for part in _cut(run, _WINDOWS_A_LARGE_RESULT)]
        for index, of_run in self.each(title, functools.partial(_on_windows, job), runs, large):
            yield from zip(runs[index], of_run, strict=True)

    def map_windows(
        self, title: str, job: WindowJob[Result], windows: Sequence[Box], sources: Sequence[Source]
    ) -> list[Result]:
        """Returns the results of `each_window`, which must be small, in the order of the windows."""
        results = dict(self.each_window(title, job, windows, sources))
        return [results[window] for window in windows]

    def _runs(self, windows: Sequence[Box], images: Sequence[Any]) -> Sequence[Sequence[Box]]:
        """Groups the windows into tasks. An image that is decoded from its top gives each thread one task."""
        if not any(image.sequential or is_in_rows(image) for image in images):
            return [[window] for window in windows]
        rows = [list(row) for _, row in itertools.groupby(windows, key=lambda window: window.top)]
        if not any(image.sequential for image in images):
            return rows
        bands = _cut(rows, math.ceil(len(rows) / self._checked_executor().threads()))
        return [list(itertools.chain(*band)) for band in bands]


def _cut(items: Sequence[Request], most: int) -> list[Sequence[Request]]:
    """Cuts a sequence into parts of at most so many items."""
    return [items[start : start + most] for start in range(0, len(items), max(most, 1))]


def _on_windows(job: WindowJob[Result], windows: Sequence[Box]) -> list[Result]:
    """Is one task: opens a job, and calls it for some windows."""
    results = []
    with job() as on_window:
        for window in windows:
            cancellation.checkpoint()  # a long run of windows makes progress
            results.append(on_window(window))
    return results


def plain_job(on_window: Callable[[Box], Result]) -> WindowJob[Result]:
    """Returns a function as a job that has nothing to open."""
    return lambda: contextlib.nullcontext(on_window)
