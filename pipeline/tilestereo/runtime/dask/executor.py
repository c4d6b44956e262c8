"""Tasks on Dask, in batches that go to a slot on each thread of each worker."""

import contextlib
import math
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Generator
from typing import Any

import distributed

from tilestereo.errors import ClusterError, TilestereoError
from tilestereo.runtime.dask.batches import Batch, Batcher
from tilestereo.runtime.dask.dispatch import Dispatcher
from tilestereo.runtime.dask.link import POLL_SECONDS, Link
from tilestereo.runtime.dask.pool import Pool, Returned
from tilestereo.runtime.dask.roster import Status, Worker
from tilestereo.runtime.executor import Executor, Task, Waits
from tilestereo.runtime.progress import Progress

Client = distributed.Client

_STALLS_OF_A_SCHEDULER = 2  # it may be busy with others' graphs, and its loss ends the run
_DRAIN_SECONDS = 5


class DaskExecutor(Executor):
    """Runs tasks on a cluster. A subclass says which workers are admitted, and how long to wait for one."""

    status_of_newcomers: Status

    def __init__(self, client: distributed.Client, progress: Progress, waits: Waits) -> None:
        """Makes the executor, which must be closed. The client is left open."""
        self.client = client
        self._progress = progress
        self._waits = waits
        self._batcher = Batcher(waits.stall)
        self._link = Link(client, _STALLS_OF_A_SCHEDULER * waits.stall)
        self._pool = Pool(self._link, waits.stall, self)
        self._roster = self._pool.roster
        self._lacking_since: float | None = None

    def close(self) -> None:
        """Frees the workers' threads."""
        self._pool.release()
        self._link.close()

    def threads(self) -> int:
        """Waits for a worker, and returns the threads of all that have not been refused."""
        self._await(lambda: self._roster.has_worker)
        return self._roster.threads

    def run(self, ready: deque[Task]) -> Generator[tuple[Task, Any]]:
        """Sends the tasks out in batches, and yields their results as they come."""
        dispatcher = Dispatcher(self._pool, self._batcher, ready, self._waits.worker)
        seconds_before = self.seconds
        try:
            while not dispatcher.has_ended:
                pause = dispatcher.feed()
                self._want(dispatcher.wanted_threads())
                for returned in self._poll(pause):
                    yield from dispatcher.results(returned)
                self.seconds = seconds_before + dispatcher.seconds
        except TilestereoError:
            self._drain()
            raise
        finally:
            if not dispatcher.has_ended:
                self._pool.close(self._roster.busy)
                with contextlib.suppress(ClusterError):
                    self._link.flush()

    def stuck(self, worker: Worker, batch: Batch | None) -> None:
        """Names a stuck worker."""
        if batch is None:
            what = f"has not answered for {self._waits.stall:g} s, and gets no work until it does"
        else:
            first, *others = batch.tasks()
            tasks = first.name + (f", or on one of {len(others)} more tasks" if others else "")
            what = f"has been stuck for {batch.patience:g} s on {tasks}; its tasks are done again"
        self._progress.say(f"warning: {worker} {what}", always=True)

    @abstractmethod
    def left(self, worker: Worker) -> None:
        """Tells the user of a worker that has gone."""

    @abstractmethod
    def unable(self, worker: Worker, problem: str) -> None:
        """Deals with a worker that cannot run a slot."""

    @abstractmethod
    def _bear_lack(self, seconds: float) -> None:
        """Is called again and again while no worker can work, and raises ClusterError to end the wait."""

    def _poll(self, seconds: float) -> list[Returned]:
        """Waits up to `seconds` for the cluster's news, and returns the batches that have come back."""
        returned = self._pool.poll(seconds)
        if self._roster.has_worker:
            self._lacking_since = None
        elif self._link.now:  # by the first answer, the scheduler has named its workers
            now = time.monotonic()
            self._lacking_since = self._lacking_since or now
            self._bear_lack(now - self._lacking_since)
        return returned

    def _await(self, condition: Callable[[], bool]) -> None:
        """Follows the cluster until a condition holds."""
        self._poll(0)
        while not (self._link.now and condition()):
            self._want(1)
            self._poll(POLL_SECONDS)

    def _want(self, threads: int) -> None:
        """Has an adaptive cluster provide so many threads that are not stuck."""
        threads_each = next((worker.threads for worker in self._pool.workers.values()), 1)
        self._link.wanted_workers = math.ceil(threads / threads_each) + len(self._roster.ailing)

    def _drain(self) -> None:
        """Cancels the batches that run, and waits a moment, so that none writes behind the caller's back.

        One that takes longer stops before its next write.
        """
        busy = list(self._roster.busy)
        self._pool.close(busy)
        deadline = time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(ClusterError):
            while time.monotonic() < deadline and not all(map(self._pool.has_ended, busy)):
                self._pool.poll(POLL_SECONDS)
