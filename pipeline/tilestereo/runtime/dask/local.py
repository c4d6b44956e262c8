"""A Dask cluster of worker processes on this machine."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import dask
import distributed
import psutil
from distributed.core import Status

from tilestereo.errors import ClusterError, RunError
from tilestereo.runtime.dask import roster, tls
from tilestereo.runtime.dask.batches import Batch
from tilestereo.runtime.dask.executor import DaskExecutor
from tilestereo.runtime.dask.setup import CONFIG, orderly
from tilestereo.runtime.dask.worker import Worker
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress
from tilestereo.signals import signals_deferred
from tilestereo.storage.working_folder import temporary_folder

_RESTART_SECONDS = 15
_LONGEST_LACK_SECONDS = 120
_MOST_STARTS = 3  # of a worker that has never joined


class _Nanny(distributed.Nanny):
    """Starts our own kind of worker, and looks after it until it joins. From then on the executor does."""

    def __init__(self, *args: Any, progress: Progress, stall: float, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "worker_class": Worker})
        self._progress = progress
        self._stall = stall
        self._was_killed = False

    async def instantiate(self) -> Status:
        """Starts the worker's process, and another if that is killed or stuck before it has joined."""
        for _ in range(_MOST_STARTS):
            self._was_killed = False
            starting = asyncio.ensure_future(super().instantiate())
            await self._kill_if_stuck(starting)
            status = await starting
            is_first_start = self.status in (Status.init, Status.starting)  # Dask repeats any later one
            if not (self._was_killed and is_first_start):
                return status
            self._progress.say("a worker was killed or stuck while it started")
        raise ClusterError(f"a worker was killed or stuck while it started, {_MOST_STARTS} times over")

    async def _kill_if_stuck(self, starting: asyncio.Future[Status]) -> None:
        """Waits for a start. A process that stops computing is killed, and the next gets twice as long."""
        last_times = None
        while not (await asyncio.wait([starting], timeout=self._stall))[0]:
            if self.pid:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process = psutil.Process(self.pid)
                    if process.cpu_times() == last_times:
                        self._stall *= 2
                        process.kill()
                    last_times = process.cpu_times()

    def _on_worker_exit_sync(self, exitcode: int) -> None:
        """Notes whether a signal has ended the process. One that failed by itself would only fail again."""
        self._was_killed = exitcode < 0
        super()._on_worker_exit_sync(exitcode)  # type: ignore[no-untyped-call]


class _Cluster(distributed.LocalCluster):
    """A local cluster that never gives a worker up."""

    def _update_worker_status(self, *_: Any) -> None:
        """Does nothing. Dask's own drops a worker that is restarting 15 s after an earlier death."""


class _LocalExecutor(DaskExecutor):
    """Runs tasks on workers of our own, which are all fit, and are restarted when they die or get stuck."""

    status_of_newcomers = roster.Status.ADMITTED

    def __init__(self, client: Any, progress: Progress, waits: Waits) -> None:
        super().__init__(client, progress, waits)
        self._nannies: list[_Nanny] = list(client.cluster.workers.values())

    def threads(self) -> int:
        """Returns the threads that the cluster started with."""
        return len(self._nannies)

    def left(self, worker: roster.Worker) -> None:
        """Tells the user of a worker that has died."""
        if not worker.stuck_threads:
            self._progress.say("a worker was lost, perhaps for lack of memory; its tasks are done again")

    def stuck(self, worker: roster.Worker, batch: Batch | None) -> None:
        """Names a stuck worker, and kills it, so that its nanny starts another."""
        super().stuck(worker, batch)
        for nanny in self._nannies:
            if nanny.worker_address == worker.address and nanny.pid:
                with contextlib.suppress(psutil.NoSuchProcess):
                    psutil.Process(nanny.pid).kill()

    def unable(self, worker: roster.Worker, problem: str) -> None:
        """Raises ClusterError: any other worker would fare no better."""
        raise ClusterError(f"{worker} cannot work, since {problem}")

    def _bear_lack(self, seconds: float) -> None:
        """Raises ClusterError once a restart is overdue."""
        if seconds > _LONGEST_LACK_SECONDS:
            raise ClusterError("all workers have died, and none could be started again")


def _start(
    workers: int, memory: int, progress: Progress, waits: Waits, preload: Sequence[str]
) -> distributed.LocalCluster:
    """Starts the scheduler and the workers, on loopback."""
    security = tls.for_local_cluster()
    try:
        return _Cluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            worker_class=_Nanny,
            progress=progress,
            stall=waits.stall,
            modules=tuple(preload),
            host="127.0.0.1",
            security=security,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        if isinstance(error.__cause__, ClusterError):
            raise error.__cause__ from None
        hint = 'a Python script must start workers under `if __name__ == "__main__":`'
        raise RunError(f"the worker processes did not start ({error}); {hint}") from error


def _await_restarts(client: distributed.Client, workers: int) -> None:
    """Waits for the workers that are restarting: one that is closed meanwhile prints a traceback."""
    with contextlib.suppress(OSError):
        client.wait_for_workers(workers, timeout=_RESTART_SECONDS)


@contextlib.contextmanager
def local_cluster(
    workers: int, memory: int, progress: Progress, waits: Waits, preload: Sequence[str] = ()
) -> Iterator[DaskExecutor]:
    """Yields an executor on worker processes of one thread each. Nothing listens beyond loopback.

    Args:
        workers: how many processes.
        memory: the bytes past which a worker is restarted.
        progress: is told when a worker is lost or stuck.
        waits: for a worker's progress.
        preload: modules that a worker imports, and whose cached kernels it loads, while it starts.
    """
    with orderly() as parts:
        with signals_deferred():
            folder = str(parts.enter_context(temporary_folder()))
            parts.enter_context(dask.config.set(CONFIG, temporary_directory=folder))
            cluster = parts.enter_context(_start(workers, memory, progress, waits, preload))
            client = distributed.Client(cluster, set_as_default=False)
            parts.callback(client.close)
            parts.callback(_await_restarts, client, workers)
        yield parts.enter_context(contextlib.closing(_LocalExecutor(client, progress, waits)))
