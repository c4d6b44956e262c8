"""Tasks on Dask: a bounded window of futures, each with a batch of tasks that can be repeated."""

import contextlib
import pickle
import traceback
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import cloudpickle
import distributed

from tilestereo.errors import RunError, TilestereoError
from tilestereo.plan.sizing import Budget
from tilestereo.scheduling.executor import Result, Work, run_batch
from tilestereo.scheduling.machine import usable_memory
from tilestereo.tasks import workspace

Client = distributed.Client
Future: TypeAlias = "distributed.Future[bytes]"

_LARGEST_BATCH = 16
_FUTURES_A_THREAD = 2
_RETRIES = 2


class OnDask:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client

    def threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def run(self, work: Work[Any, Result], ready: deque[int]) -> Iterator[tuple[int, Result]]:
        if not ready:
            return
        window = _FUTURES_A_THREAD * self.threads()
        function = cloudpickle.dumps(work.function)  # once, rather than with every batch
        running: dict[Future, list[int]] = {}
        suspects: deque[int] = deque()
        done = distributed.as_completed(loop=self._client.loop)

        def submit(batches: list[list[int]]) -> None:
            requests = ([(work.describe(task), work.request(task)) for task in batch] for batch in batches)
            arguments = [function] * len(batches), list(map(cloudpickle.dumps, requests))
            futures = self._client.map(_run_pickled, *arguments, pure=False, retries=_RETRIES)
            running.update(zip(futures, batches, strict=True))
            done.update(futures)

        try:
            while ready or running or suspects:
                alone = bool(suspects) and not running
                if alone:
                    submit([[suspects.popleft()]])
                elif not suspects:
                    submit(list(_batches(ready, window - len(running), window)))
                ended = {future: running.pop(future) for future in done.next_batch()}
                for future in [future for future in ended if future.status != "finished"]:
                    _raise_if_certain(future, work.describe(ended[future][0]), alone)
                    suspects.extend(ended.pop(future))
                for tasks, results in zip(ended.values(), self._client.gather(list(ended)), strict=True):
                    yield from zip(tasks, pickle.loads(results), strict=True)
        except TilestereoError:
            list(done)  # so that nothing is written behind the caller's back
            raise
        finally:
            for future in running:
                future.release()


def _raise_if_certain(future: Future, name: str, alone: bool) -> None:
    """Dask blames all that a dead worker held, so those tasks are first tried again, each alone."""
    try:
        future.result()
    except distributed.KilledWorker:
        if alone:
            raise RunError(f"workers died again and again, perhaps for lack of memory, on {name}") from None
    except distributed.CancelledError:
        raise RunError(f"the cluster cancelled the run or was lost, during {name}") from None


def _batches(ready: deque[int], wanted: int, window: int) -> Iterator[list[int]]:
    """They shrink towards the end, so that workers finish together."""
    for _ in range(wanted):
        if ready:
            yield [ready.popleft() for _ in range(max(1, min(_LARGEST_BATCH, len(ready) // window)))]


def _run_pickled(function: bytes, batch: bytes) -> bytes:
    """Bytes in and out, since Dask would search anything else for keys, and measure it."""
    try:
        return pickle.dumps(run_batch(pickle.loads(function), pickle.loads(batch)))
    except TilestereoError as error:
        # Dask would lose the error's type if its cause, such as one of GDAL's, cannot be pickled.
        bare = type(error)(*error.args)
        bare.add_note("".join(traceback.format_exception(error)))
    raise bare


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
