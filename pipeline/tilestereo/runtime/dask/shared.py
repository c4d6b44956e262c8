"""A cluster whose workers come and go, and get tasks only once they have passed their checks."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence

import distributed

from tilestereo.errors import ClusterError
from tilestereo.runtime.dask.batches import Batch
from tilestereo.runtime.dask.executor import DaskExecutor
from tilestereo.runtime.dask.pace import RETRY_SECONDS
from tilestereo.runtime.dask.pool import Fate, Returned
from tilestereo.runtime.dask.roster import Status, Worker
from tilestereo.runtime.dask.worker_checks import Expectation, check_task
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import BASELINE, Budget, size_text
from tilestereo.storage import probes
from tilestereo.storage.paths import Location

_GRACE_SECONDS = 10  # for better workers to answer, or to turn up when all that are there have failed
_SECONDS_BETWEEN_LINES = 60


class SharedDaskExecutor(DaskExecutor):
    """Runs tasks on those workers of a cluster that can do the job, and waits for one if there is none."""

    status_of_newcomers = Status.UNCHECKED

    def __init__(
        self,
        client: distributed.Client,
        progress: Progress,
        waits: Waits,
        on_poll: Callable[[bool], None] = lambda has_workers: None,
        restarts: bool = False,
    ) -> None:
        """Makes the executor, which must be closed.

        Args:
            client: is left open.
            progress: is told of workers that are refused, get stuck or go.
            waits: for a worker, and for progress.
            on_poll: is called at each look at the cluster, with whether any worker is there.
            restarts: whether the workers are ours, so that one which is stuck in a task may be restarted.
        """
        super().__init__(client, progress, waits)
        self._on_poll = on_poll
        self._restarts = restarts
        self._check = check_task([])
        self._memory_needed: Callable[[int], int] = lambda threads: 0
        self._checks: set[Batch] = set()  # that are under way
        self._last_refusal = ""
        self._last_hope = 0.0
        self._next_line = 0.0

    @contextlib.contextmanager
    def requiring(
        self, inputs: Sequence[probes.VisibilityProbe], folders: Sequence[Location], label: str = ""
    ) -> Iterator[None]:
        """Meanwhile gives tasks only to workers that see these inputs and can write these folders."""
        check_before = self._check
        needed_before = self._memory_needed
        with contextlib.ExitStack() as files:
            of_folders = [files.enter_context(probes.of_folder(folder, label)) for folder in folders]
            self._check = check_task([Expectation(probe, probe.look()) for probe in (*inputs, *of_folders)])
            self._check_all_again()
            try:
                yield
            finally:
                self._check = check_before
                self._memory_needed = needed_before
                self._check_all_again()

    def require_memory(self, needed: Callable[[int], int]) -> None:
        """Until `requiring` ends, gives tasks only to workers that have `needed(their threads)` bytes."""
        self._memory_needed = functools.cache(needed)
        for worker in self._with(Status.ADMITTED):
            self._refuse_if_small(worker)

    def budget(self, limit: Budget) -> Budget:
        """Waits for the checks, and returns the budget of the worker with the most memory for a thread."""
        self._await(lambda: self._roster.has_worker and not self._awaits_better_worker())
        kinds = {(worker.memory, worker.threads) for worker in self._with(Status.ADMITTED)}
        budgets = [Budget(min(memory, limit.memory), threads) for memory, threads in sorted(kinds)]
        return max(budgets, key=lambda budget: (budget.memory - BASELINE) / budget.threads)

    def left(self, worker: Worker) -> None:
        """Tells the user of a worker that has gone."""
        if worker.status is Status.ADMITTED:
            self._progress.say(f"{worker} has gone; its tasks are done again")

    def stuck(self, worker: Worker, batch: Batch | None) -> None:
        """Names a stuck worker, and restarts it if it is ours."""
        super().stuck(worker, batch)
        if self._restarts and batch is not None:
            self._link.restart(worker.address)

    def unable(self, worker: Worker, problem: str) -> None:
        """Names a worker that cannot do the job, and frees its threads."""
        self._pool.set_status(worker, Status.REFUSED)
        self._pool.close(worker.slots)
        self._last_refusal = f"{worker} gets no work, since {problem}"
        self._progress.say(f"warning: {self._last_refusal}", always=True)

    def _with(self, *statuses: Status) -> list[Worker]:
        """Returns the workers that have one of these statuses."""
        return [worker for worker in self._pool.workers.values() if worker.status in statuses]

    def _check_all_again(self) -> None:
        """Takes back every verdict, and drops the answers that are on their way."""
        self._checks = set()
        for worker in self._pool.workers.values():
            self._pool.set_status(worker, Status.UNCHECKED)

    def _awaits_better_worker(self) -> bool:
        """Returns whether a worker that has just been asked has other limits than all the admitted ones."""
        known = {
            (each.threads, each.memory_limit) for each in self._with(Status.ADMITTED) if each.memory_limit
        }
        return any(
            (each.threads, each.memory_limit) not in known and self._link.now - each.since < _GRACE_SECONDS
            for each in self._with(Status.UNCHECKED, Status.CHECKING)
            if not each.stuck_threads
        )

    def _poll(self, seconds: float) -> list[Returned]:
        """Sends out checks and takes in their answers, besides the cluster's other news."""
        pool = self._pool
        while self._roster.to_check and pool.may_send():
            slot = next(iter(self._roster.to_check))
            batch = self._batcher.suspect(self._check, stalls=0)
            self._checks.add(batch)
            pool.send(slot, batch, self._batcher.order(batch, slot.functions))
            pool.set_status(slot.worker, Status.CHECKING)
        pool.open_for_checks()
        if self._roster.to_check or self._roster.to_reach:
            seconds = min(seconds, RETRY_SECONDS)
        returned = super()._poll(seconds)
        for each in returned:
            if each.batch in self._checks:
                self._checks.remove(each.batch)
                self._judge(each)
        self._on_poll(bool(pool.workers))
        return returned

    def _judge(self, answer: Returned) -> None:
        """Admits or refuses a worker whose check has come back, or has it asked again."""
        worker = answer.worker
        if worker.status is not Status.CHECKING:  # it has gone
            return
        if answer.fate is not Fate.DONE:
            self._pool.set_status(worker, Status.UNCHECKED)
            return
        (outcome,) = answer.outcomes()
        if outcome.error:  # other code may lack the very function that compares the digests
            self.unable(worker, f"it failed its check with {outcome.error}")
            return
        worker.memory, problem = outcome.results[0]
        if problem:
            self.unable(worker, problem)
        else:
            self._pool.set_status(worker, Status.ADMITTED)
            self._refuse_if_small(worker)

    def _refuse_if_small(self, worker: Worker) -> None:
        """Compares a worker's memory with the need."""
        needed = self._memory_needed(worker.threads)
        if worker.memory < needed:
            threads = "1 thread" if worker.threads == 1 else f"{worker.threads} threads"
            self.unable(
                worker,
                f"it can use {size_text(worker.memory)} of memory, and needs {size_text(needed)} "
                f"for a tile on each of its {threads}",
            )

    def _bear_lack(self, seconds: float) -> None:
        """Says now and then that the run is waiting.

        Raises:
            ClusterError: no worker has come in time, or all that are there have failed their checks.
        """
        present = len(self._pool.workers)
        limit = self._waits.worker
        now = time.monotonic()
        if not present or len(self._with(Status.REFUSED)) < present:
            self._last_hope = now
        elif min(seconds, now - self._last_hope) >= min(_GRACE_SECONDS, limit):
            raise ClusterError(f"no worker of the cluster can do this job: {self._last_refusal}")
        if seconds > limit + (_GRACE_SECONDS if present else 0):
            state = "answered" if present else "joined the cluster"
            raise ClusterError(f"no worker has {state} in {limit:g} s: --wait allows longer")
        if not seconds:
            self._next_line = now
        if now >= self._next_line and present == len(self._roster.ailing):
            self._progress.say(f"waiting for workers, for up to {limit - seconds:.0f} s more", always=True)
            self._next_line = now + _SECONDS_BETWEEN_LINES
