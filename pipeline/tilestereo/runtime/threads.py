"""Threads of the calling process as workers. Kernels release the GIL, so they run side by side."""

import contextvars
import dataclasses
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent import futures
from typing import Any, TypeVar

from tilestereo import cancellation
from tilestereo.runtime.executor import SerialExecutor, Task

T = TypeVar("T")
R = TypeVar("R")

_LAST_WRITE_SECONDS = 2  # for which a run that has failed waits for its other tasks

_running: contextvars.ContextVar["ThreadExecutor | None"] = contextvars.ContextVar("running", default=None)


class ThreadExecutor(SerialExecutor):
    """Runs tasks on a pool of threads, which ends with it. A task may share its work by `side_by_side`."""

    def __init__(self, threads: int, memory: int = sys.maxsize) -> None:
        """Takes the size of the pool, and the bytes that its threads share."""
        super().__init__()
        self._most_threads = threads
        self._threads = threads
        self._memory = memory
        self.pool = futures.ThreadPoolExecutor(threads, "tilestereo")
        self.busy = 0  # tasks that are running

    def threads(self) -> int:
        """Returns how many of the pool's threads are used."""
        return self._threads

    def require_memory(self, needed: Callable[[int], int]) -> None:
        """Uses only as many threads as there is memory for. So their number never shrinks a tile."""
        fitting = (threads for threads in range(self._most_threads, 1, -1) if needed(threads) <= self._memory)
        self._threads = next(fitting, 1)

    def run(self, ready: deque[Task]) -> Generator[tuple[Task, Any]]:
        """Starts the tasks in the order of the queue. One that has no other beside it runs in this thread."""
        running: dict[futures.Future[Any], Task] = {}
        ended = threading.Event()
        try:
            while ready or running:
                if len(ready) == 1 and not running:
                    self.busy = 1
                    task = ready.popleft()
                    yield task, self._bound(task, ended)()
                    continue
                while ready and len(running) < self._threads:
                    task = ready.popleft()
                    self.busy = len(running) + 1
                    running[self.pool.submit(self._bound(task, ended))] = task
                for finished in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                    self.busy = len(running) - 1
                    yield running.pop(finished), finished.result()
        finally:
            ended.set()  # so that nothing still writes once the run has failed
            cancellation.abandoned.update(futures.wait(running, _LAST_WRITE_SECONDS).not_done)

    def _bound(self, task: Task, ended: threading.Event) -> Callable[[], Any]:
        """Returns a call that runs a task. Its request is made now, as only this thread may ask a stage."""
        request = task.work.request(task.number)
        alone = Task(dataclasses.replace(task.work, request=lambda _: request), task.number)

        def checkpoint() -> None:
            if ended.is_set():
                raise cancellation.Cancelled

        def call() -> Any:
            with cancellation.attempting(cancellation.Attempt(checkpoint)):
                return next(SerialExecutor.run(self, deque([alone])))[1]

        context = contextvars.copy_context()
        context.run(_running.set, self)
        return lambda: context.run(call)


def spare_threads() -> int:
    """Returns how many threads are idle beside the calling task: none, unless a `ThreadExecutor` runs it."""
    executor = _running.get()
    return executor.threads() - executor.busy if executor else 0


def side_by_side(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Returns the function's result for each item. This thread and any spare ones take the items in turn."""
    executor = _running.get()
    helpers = min(spare_threads(), len(items) - 1)
    if executor is None or helpers < 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    numbers = iter(range(len(items)))

    def take_items() -> None:
        for number in numbers:
            results[number] = function(items[number])

    asked = [executor.pool.submit(take_items) for _ in range(helpers)]
    try:
        take_items()
    finally:
        started = [future for future in asked if not future.cancel()]
        futures.wait(started)
    for future in started:
        future.result()  # raises what a helper has raised
    return [results[number] for number in range(len(items))]
