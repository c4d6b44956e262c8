"""A Dask cluster of worker processes on this machine."""

import contextlib
import logging
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any

import dask
import distributed

from tilestereo.errors import RunError
from tilestereo.scheduling.cluster import OnDask

_CONFIG = {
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


class _QuietWorker(distributed.Worker):
    """Leaves Ctrl-C, which reaches the whole process group, to the driver."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        super().__init__(*args, **kwargs)


class _Nanny(distributed.Nanny):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "worker_class": _QuietWorker})


class _LossReporter(distributed.SchedulerPlugin):
    name = "tilestereo-losses"

    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say

    def remove_worker(self, *_: Any, **__: Any) -> None:
        self._say("a worker was lost, perhaps for lack of memory; its tasks are done again")


@contextlib.contextmanager
def _without_dask_logs() -> Iterator[None]:
    """Dask's own silencing ends before its last connections have closed."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """A cluster that is interrupted while it starts or closes hangs until it times out."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, lambda number, _: caught.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _start(workers: int, memory: int) -> distributed.LocalCluster:
    try:
        return distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory,
            worker_class=_Nanny,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        hint = 'a Python script must call match under `if __name__ == "__main__":`'
        raise RunError(f"the worker processes did not start ({error}); {hint}") from error


@contextlib.contextmanager
def local_cluster(workers: int, memory: int, say: Callable[[str], None]) -> Iterator[OnDask]:
    """Worker processes of one thread each. Nothing listens beyond loopback."""
    parts = contextlib.ExitStack()
    try:
        with _signals_deferred():
            folder = parts.enter_context(
                tempfile.TemporaryDirectory(prefix="tilestereo-", ignore_cleanup_errors=True)
            )
            parts.enter_context(dask.config.set(_CONFIG, temporary_directory=folder))
            parts.enter_context(_without_dask_logs())
            cluster = parts.enter_context(_start(workers, memory))
            client = distributed.Client(cluster, set_as_default=False)
            parts.callback(client.close)
            cluster.scheduler.add_plugin(_LossReporter(say))
            parts.callback(cluster.scheduler.remove_plugin, _LossReporter.name)
        yield OnDask(client)
    finally:
        with _signals_deferred():
            parts.close()
