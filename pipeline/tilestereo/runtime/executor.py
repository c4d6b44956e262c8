"""What the scheduler needs of a place to run tasks, and the simplest such place: the calling thread."""

import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tilestereo import cancellation
from tilestereo.errors import RunError, TilestereoError
from tilestereo.runtime import workspace
from tilestereo.runtime.resources import Budget
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Work(Generic[Request, Result]):
    """Numbered tasks that call one function. Only the function and the requests travel to workers."""

    function: Callable[[Request], Result]  # must be safe to call twice with one request
    request: Callable[[int], Request]  # is called when a task is due
    describe: Callable[[int], str]  # names a task in messages
    largest_batch: int = 256  # tasks that travel together, however short they are
    # The result of a task that fails for good or keeps killing workers. Without it, that ends the run.
    on_failure: Callable[[int, TilestereoError], Result] | None = None


class UnexpectedError(RunError):
    """A task raised an error that is none of ours. The driver adds the task's name to the message."""


class Task(NamedTuple):
    """One call of a work's function."""

    work: Work[Any, Any]
    number: int

    @property
    def name(self) -> str:
        """What messages call it."""
        return self.work.describe(self.number)

    def failed(self, error: TilestereoError) -> Any:
        """Raises the error of a task that has failed for good, or returns its work's result for that."""
        if self.work.on_failure:
            return self.work.on_failure(self.number, error)
        if isinstance(error, UnexpectedError):
            error.args = (f"{self.name} failed: {error}",)
        raise error


class Outcome(NamedTuple):
    """What has become of some tasks of one work."""

    results: list[Any]  # of the first so many
    seconds: float  # that those took
    error: TilestereoError | None = None  # of the one after them


class Waits(NamedTuple):
    """How patient a run is with a cluster, in seconds."""

    worker: float = 1800  # while no worker can work
    stall: float = 30  # while a worker makes no progress with a task


class Executor(ABC):
    """Runs tasks. Only the workers of someone else's cluster need checks, so by default there are none."""

    seconds: float = 0  # that its finished tasks have taken

    @abstractmethod
    def threads(self) -> int:
        """Returns how many tasks can run at once."""

    @abstractmethod
    def run(self, ready: deque[Task]) -> Generator[tuple[Task, Any]]:
        """Yields each task's result until none is left. The caller may add to `ready` meanwhile."""

    def map(self, work: Work[Any, Result], numbers: Iterable[int]) -> Iterator[tuple[int, Result]]:
        """Runs independent tasks, and yields each one's number and result as it comes."""
        for task, result in self.run(deque(Task(work, number) for number in numbers)):
            yield task.number, result

    def requiring(
        self, inputs: Sequence[VisibilityProbe], folders: Sequence[Location], label: str = ""
    ) -> contextlib.AbstractContextManager[None]:
        """Meanwhile gives tasks only to workers that see these inputs and can write these folders."""
        return contextlib.nullcontext()

    def budget(self, limit: Budget) -> Budget:
        """Waits for a worker, and returns the budget of the best one, within `limit`."""
        return limit

    def require_memory(self, needed: Callable[[int], int]) -> None:  # noqa: B027
        """Until `requiring` ends, gives tasks only to workers that have `needed(their threads)` bytes."""


def _call(function: Callable[[Request], Result], request: Request) -> Result:
    """Calls the function, and raises an UnexpectedError for any error that is none of ours."""
    try:
        return function(request)
    except TilestereoError:
        raise
    except Exception as error:
        raise UnexpectedError(str(error) if isinstance(error, OSError) else repr(error)) from error


def run_batch(function: Callable[[Any], Any], requests: Sequence[Any], seconds: float = math.inf) -> Outcome:
    """Calls the function with one request after another, until one fails or `seconds` have passed."""
    started = time.perf_counter()
    results = []
    elapsed = 0.0
    for request in requests:
        cancellation.checkpoint()
        try:
            results.append(_call(function, request))
        except TilestereoError as error:
            return Outcome(results, elapsed, error)
        elapsed = time.perf_counter() - started
        if elapsed > seconds:
            break
    return Outcome(results, elapsed)


class SerialExecutor(Executor):
    """Runs one task after another in the calling thread."""

    def __init__(self) -> None:
        workspace.keep_freed_arrays()

    def threads(self) -> int:
        """Returns 1."""
        return 1

    def run(self, ready: deque[Task]) -> Generator[tuple[Task, Any]]:
        """Runs the tasks in the order of the queue."""
        while ready:
            task = ready.popleft()
            outcome = run_batch(task.work.function, [task.work.request(task.number)])
            self.seconds += outcome.seconds
            yield task, task.failed(outcome.error) if outcome.error else outcome.results[0]
