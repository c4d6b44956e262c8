"""Tasks on Dask: a bounded window of futures, each with a batch of tasks that can be repeated."""

import contextlib
import logging
import queue
import signal
import tempfile
from collections import deque
from collections.abc import Iterator
from typing import Any

import dask
import distributed

from tilestereo.errors import RunError
from tilestereo.plan.sizing import Budget
from tilestereo.scheduling.executor import Result, Work, run_batch
from tilestereo.scheduling.machine import usable_memory
from tilestereo.tasks import workspace

Client = distributed.Client

_LARGEST_BATCH = 16
_FUTURES_A_THREAD = 2
_RETRIES = 2
_LOCAL_CONFIG = {
    # Workers hold no results to spill, and one that paused with its workspace would never go on.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": 1.0,
    # Monitors that nobody reads would take some percent of a core from the tiles.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Dask's own value returns every freed array to the system, and fresh pages are slow.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 * 2**20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 16 * 2**20,
}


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
        return run_batch(*self._arguments)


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


class _QuietWorker(distributed.Worker):
    """Leaves Ctrl-C, which reaches the whole process group, to the driver."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().__init__(*args, **kwargs)


class _Nanny(distributed.Nanny):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "worker_class": _QuietWorker})


@contextlib.contextmanager
def local_cluster(workers: int, memory: int) -> Iterator[OnDask]:
    """Worker processes of one thread each. Nothing listens beyond loopback."""
    with (
        dask.config.set(_LOCAL_CONFIG),
        tempfile.TemporaryDirectory(prefix="tilestereo-", ignore_cleanup_errors=True) as folder,
        dask.config.set(temporary_directory=folder),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            worker_class=_Nanny,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield OnDask(client)
