"""Feeds the slots from one queue of tasks, and runs again what fails, kills its worker or gets stuck."""

import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import Any

import dask

from tilestereo.errors import RunError, TilestereoError
from tilestereo.runtime.dask.batches import Batch, Batcher, ending_seconds
from tilestereo.runtime.dask.link import POLL_SECONDS
from tilestereo.runtime.dask.pace import RETRY_SECONDS
from tilestereo.runtime.dask.pool import Fate, Pool, Returned
from tilestereo.runtime.dask.roster import Slot, Worker
from tilestereo.runtime.executor import Outcome, Task

_RETRIES = 2  # of a task that raises an error
_LEAST_STALLS = 3  # before a task is blamed for them
_BATCHES_AT_ONCE = 32  # before they are sent, and results are looked at again
_BACKLOG_SECONDS = 5  # of waiting tasks, for each thread that an adaptive cluster is asked for


class Dispatcher:
    """The tasks of one call of `Executor.run`.

    Attributes:
        seconds: that its finished tasks have taken.
    """

    def __init__(self, pool: Pool, batcher: Batcher, ready: deque[Task], wait: float) -> None:
        """Makes the dispatcher, which gives a task up once it has been stuck for `wait` seconds in all."""
        self.seconds = 0.0
        self._pool = pool
        self._roster = pool.roster
        self._batcher = batcher
        self._ready = ready
        self._wait = wait
        self._again: deque[Task] = deque()  # these go first
        self._suspects: deque[Task] = deque()  # each goes alone, to show whether it is to blame
        self._running: set[Batch] = set()
        self._errors: Counter[Task] = Counter()
        self._failed_on: dict[Task, Worker] = {}  # where each raised its last error
        self._deaths: Counter[Task] = Counter()
        self._stalls: Counter[Task] = Counter()
        self._first_stall: dict[Task, float] = {}

    @property
    def waiting(self) -> int:
        """How many tasks no slot has yet."""
        return len(self._ready) + len(self._again) + len(self._suspects)

    @property
    def has_ended(self) -> bool:
        """Whether no task waits or runs."""
        return not (self._running or self.waiting)

    def wanted_threads(self) -> int:
        """Returns how many threads it could use: twice the busy ones while tasks wait, or more for many."""
        busy = len(self._roster.busy)
        return busy + min(self.waiting, max(1, busy, math.ceil(self._backlog() / _BACKLOG_SECONDS)))

    def feed(self) -> float:
        """Gives batches to some slots that have room, and returns the seconds until it may have more."""
        self._place_suspects()
        for _ in range(_BATCHES_AT_ONCE):
            tasks = self._again or self._ready
            slot = self._next_slot() if tasks else None
            if slot is None:
                self._pool.open_for(self.waiting)
                return RETRY_SECONDS if tasks and self._roster.with_room else POLL_SECONDS
            if self._batcher.awaits_time(tasks[0].work) or not self._pool.may_send():
                return RETRY_SECONDS
            self._send(slot, self._batcher.take(tasks, self._roster.threads))
        return 0

    def results(self, returned: Returned) -> Iterator[tuple[Task, Any]]:
        """Yields the tasks of a batch that have a result, each with it, and queues the others again."""
        batch = returned.batch
        if batch not in self._running:  # an earlier call has left it
            return
        self._running.remove(batch)
        if returned.fate is Fate.DONE:
            yield from self._done(returned)
        elif returned.fate is Fate.NOT_BEGUN:
            (self._suspects if batch.is_suspect else self._again).extend(batch.tasks())
        else:
            for task in batch.tasks():
                error = self._died(task, batch) if returned.fate is Fate.DIED else self._stalled(task)
                if error:
                    yield task, task.failed(error)
                else:
                    self._suspects.append(task)

    def _backlog(self) -> float:
        """Returns the seconds of the waiting tasks if all are like the next, or 0 if its time is unknown."""
        task_seconds = self._batcher.task_seconds(self._ready[0].work) if self._ready else math.inf
        return 0 if math.isinf(task_seconds) else task_seconds * self.waiting

    def _next_slot(self) -> Slot | None:
        """Returns the slot for the next batch: an idle one, or else one that then need not wait for it."""
        roster = self._roster
        if roster.idle:
            return next(reversed(roster.idle))  # it has the warmest caches, and lets the others expire
        is_ending = self.waiting < roster.threads or self._backlog() < ending_seconds(roster.threads)
        if is_ending or roster.with_room or roster.to_reach or self._suspects:  # these need an idle slot
            return None
        return next(iter(roster.nearly_idle), None)

    def _send(self, slot: Slot, batch: Batch) -> None:
        """Gives a slot a batch."""
        self._pool.send(slot, batch, self._batcher.order(batch, slot.functions))
        self._running.add(batch)

    def _place_suspects(self) -> None:
        """Gives suspects to idle slots, but never two to one worker, whose death would be blamed on both."""
        for slot in list(self._roster.idle) if self._suspects else ():
            worker = slot.worker
            if any(batch.is_suspect for each in worker.slots for batch in each.batches):
                continue
            task = next((each for each in self._suspects if self._is_fair_trial(each, worker)), None)
            if task:
                self._suspects.remove(task)
                self._send(slot, self._batcher.suspect(task, self._stalls[task]))

    def _is_fair_trial(self, task: Task, worker: Worker) -> bool:
        """Returns whether a worker may run a suspect: where it has just failed, only for lack of another."""
        return self._failed_on.get(task) is not worker or not self._roster.has_other_than(worker)

    def _done(self, returned: Returned) -> Iterator[tuple[Task, Any]]:
        """Yields a batch's results. It may have stopped short, at an error or because it took too long."""
        batch = returned.batch
        outcomes = returned.outcomes()
        outcomes += [Outcome([], 0)] * (len(batch.numbers) - len(outcomes))
        for (work, numbers), outcome in zip(batch.numbers.items(), outcomes, strict=True):
            self._batcher.note(work, outcome, batch)
            self.seconds += outcome.seconds
            for number, result in zip(numbers, outcome.results, strict=False):
                yield Task(work, number), result
            left_over = deque(Task(work, number) for number in numbers[len(outcome.results) :])
            if outcome.error:
                task = left_over.popleft()
                self._errors[task] += 1
                self._failed_on[task] = returned.worker
                if self._errors[task] > _RETRIES:
                    yield task, task.failed(outcome.error)
                else:
                    self._suspects.append(task)
            self._again.extend(left_over)

    def _died(self, task: Task, batch: Batch) -> TilestereoError | None:
        """Counts a worker's death against a task that it ran, and returns an error if that was the last."""
        self._deaths[task] += batch.is_suspect
        if self._deaths[task] <= dask.config.get("distributed.scheduler.allowed-failures"):
            return None
        return RunError(f"workers died again and again, perhaps for lack of memory, on {task.name}")

    def _stalled(self, task: Task) -> TilestereoError | None:
        """Counts a stall against a task, and returns an error if that was the last."""
        self._stalls[task] += 1
        seconds = time.monotonic() - self._first_stall.setdefault(task, time.monotonic())
        if self._stalls[task] < _LEAST_STALLS or seconds < self._wait:
            return None
        return RunError(f"workers got stuck again and again, perhaps in a read, on {task.name}")
