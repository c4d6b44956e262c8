"""Tasks on Dask: a bounded window of futures, each with a batch of tasks that can be repeated."""

import contextlib
import queue
import traceback
from collections import deque
from collections.abc import Iterator
from typing import Any

import distributed

from tilestereo.errors import RunError, TilestereoError
from tilestereo.plan.sizing import Budget
from tilestereo.scheduling.executor import Result, Work, run_batch
from tilestereo.scheduling.machine import usable_memory
from tilestereo.tasks import workspace

Client = distributed.Client

_LARGEST_BATCH = 16
_FUTURES_A_THREAD = 2
_RETRIES = 2


class OnDask:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client

    def run(self, work: Work[Any, Result], ready: deque[int]) -> Iterator[tuple[int, Result]]:
        threads = max(1, sum(self._client.nthreads().values()))
        running: dict[distributed.Future[list[Result]], list[int]] = {}
        done: queue.SimpleQueue[distributed.Future[list[Result]]] = queue.SimpleQueue()
        try:
            while ready or running:
                while ready and len(running) < _FUTURES_A_THREAD * threads:
                    # Batches shrink towards the end, so that workers finish together.
                    size = max(1, min(_LARGEST_BATCH, len(ready) // (2 * _FUTURES_A_THREAD * threads)))
                    tasks = [ready.popleft() for _ in range(size)]
                    future = self._submit(work, tasks)
                    running[future] = tasks
                    future.add_done_callback(done.put)
                future = done.get()
                tasks = running.pop(future)
                yield from zip(tasks, _results(future, work, tasks), strict=True)
        except TilestereoError:
            for _ in running:  # so that nothing is written behind the caller's back
                done.get()
            raise
        finally:
            for future in running:
                future.release()

    def _submit(self, work: Work[Any, Result], tasks: list[int]) -> "distributed.Future[list[Result]]":
        batch = _Batch(work.function, [(work.describe(task), work.request(task)) for task in tasks])
        future: distributed.Future[list[Result]] = self._client.submit(batch, pure=False, retries=_RETRIES)
        return future


class _Batch:
    """Opaque to Dask, which would otherwise search the requests for keys and rebuild them."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __call__(self) -> list[Any]:
        try:
            return run_batch(*self._arguments)
        except TilestereoError as error:
            # Dask would lose the error's type if its cause, such as one of GDAL's, cannot be pickled.
            bare = type(error)(*error.args)
            bare.add_note("".join(traceback.format_exception(error)))
        raise bare


def _results(
    future: "distributed.Future[list[Result]]", work: Work[Any, Result], tasks: list[int]
) -> list[Result]:
    names = "; ".join(map(work.describe, tasks)) if future.status != "finished" else ""
    try:
        return future.result()
    except distributed.KilledWorker:
        raise RunError(f"workers died again and again, perhaps for lack of memory, on {names}") from None
    except distributed.CancelledError:
        raise RunError(f"the cluster cancelled the run or was lost, during {names}") from None
    finally:
        future.release()


def budget_of(client: distributed.Client) -> Budget:
    """That of the worker with the least memory for each of its threads."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    budgets = [Budget(worker["memory_limit"] or usable_memory(), worker["nthreads"]) for worker in workers]
    return min(budgets, key=lambda budget: budget.memory / budget.threads, default=Budget(usable_memory()))


@contextlib.contextmanager
def borrowed(client: distributed.Client) -> Iterator[OnDask]:
    try:
        yield OnDask(client)
    finally:
        if client.status == "running":
            client.run(workspace.release, on_error="ignore")
