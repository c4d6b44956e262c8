"""A Dask cluster of worker processes on this machine."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import distributed

from tilestereo.errors import RunError
from tilestereo.runtime.dask.executor import DaskExecutor
from tilestereo.runtime.dask.setup import CONFIG, orderly
from tilestereo.runtime.dask.worker import Worker
from tilestereo.signals import signals_deferred
from tilestereo.storage.working_folder import temporary_folder

_RESTART_SECONDS = 15


class _Nanny(distributed.Nanny):
    """Starts our own kind of worker."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "worker_class": Worker})


class _Cluster(distributed.LocalCluster):
    """A local cluster that never gives a worker up."""

    def _update_worker_status(self, *_: Any) -> None:
        """Does nothing. Dask's own drops a worker that is restarting 15 s after an earlier death."""


class _LossReporter(distributed.SchedulerPlugin):
    """Tells the user of each worker that dies."""

    name = "tilestereo-losses"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def remove_worker(self, *_: Any, **__: Any) -> None:
        """Is called by Dask's scheduler."""
        self._say("a worker was lost, perhaps for lack of memory; its tasks are done again")


def _start(workers: int, memory: int, preload: Sequence[str]) -> distributed.LocalCluster:
    """Starts the scheduler and the workers, on loopback."""
    try:
        return _Cluster(  # type: ignore[no-untyped-call]
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            worker_class=_Nanny,
            modules=tuple(preload),
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        hint = 'a Python script must start workers under `if __name__ == "__main__":`'
        raise RunError(f"the worker processes did not start ({error}); {hint}") from error


def _await_restarts(client: distributed.Client, workers: int) -> None:
    """Waits for the workers that are restarting: one that is closed meanwhile prints a traceback."""
    with contextlib.suppress(OSError):
        client.wait_for_workers(workers, timeout=_RESTART_SECONDS)


@contextlib.contextmanager
def local_cluster(
    workers: int, memory: int, say: Callable[[str], None], preload: Sequence[str] = ()
) -> Iterator[DaskExecutor]:
    """Yields an executor on worker processes of one thread each. Nothing listens beyond loopback.

    Args:
        workers: how many processes.
        memory: the bytes past which a worker is restarted.
        say: is told when a worker is lost.
        preload: modules that a worker imports, and whose cached kernels it loads, while it starts.
    """
    with orderly() as parts:
        with signals_deferred():
            folder = str(parts.enter_context(temporary_folder()))
            parts.enter_context(dask.config.set(CONFIG, temporary_directory=folder))
            cluster = parts.enter_context(_start(workers, memory, preload))
            client = distributed.Client(cluster, set_as_default=False)
            parts.callback(client.close)
            parts.callback(_await_restarts, client, workers)
            cluster.scheduler.add_plugin(_LossReporter(say))
            parts.callback(cluster.scheduler.remove_plugin, _LossReporter.name)
        yield DaskExecutor(client)
