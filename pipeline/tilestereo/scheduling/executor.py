"""What the driver needs of a place to run tasks, and the simplest such place: the calling thread."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from tilestereo.errors import RunError, TilestereoError

Request = TypeVar("Request")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Work(Generic[Request, Result]):
    """Numbered tasks. Only `function` and the requests travel, and a request is made when it is due."""

    function: Callable[[Request], Result]
    request: Callable[[int], Request]
    describe: Callable[[int], str]


class Executor(Protocol):
    def threads(self) -> int:
        """How many tasks can run at once."""

    def run(self, work: Work[Any, Result], ready: deque[int]) -> Iterator[tuple[int, Result]]:
        """Yields results as they come. The caller may add to `ready` meanwhile."""


def run_batch(function: Callable[[Request], Result], batch: Sequence[tuple[str, Request]]) -> list[Result]:
    results = []
    for name, request in batch:
        try:
            results.append(function(request))
        except TilestereoError:
            raise
        except OSError as error:
            raise RunError(f"{name} failed: {error}") from error
        except Exception as error:
            raise RunError(f"{name} failed: {error!r}") from error
    return results


class InThread:
    def threads(self) -> int:
        return 1

    def run(self, work: Work[Any, Result], ready: deque[int]) -> Iterator[tuple[int, Result]]:
        while ready:
            task = ready.popleft()
            yield task, run_batch(work.function, [(work.describe(task), work.request(task))])[0]
