"""Cuts the queue of tasks into batches, by the time that each work's tasks have been seen to take."""

import itertools
import math
import pickle
import time
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import cloudpickle
from distributed.protocol.pickle import dumps  # is cloudpickle only where it must be, and so far faster

from tilestereo.runtime.dask import serving
from tilestereo.runtime.dask.pace import BATCH_SECONDS
from tilestereo.runtime.executor import Outcome, Task, Work

AnyWork = Work[Any, Any]

_OVERHEAD_SHARE = 0.5  # of the pace, that batches may take while the queue is long
_USUAL_SECONDS = 1.0  # of a batch while the queue is long, unless that share asks for more
_BATCHES_A_THREAD = 2  # into which a short queue is cut, so that all threads finish together
_OVERRUN = 2  # times its planned seconds, after which a worker hands the rest of a batch back
_TRIALS = 32  # tasks of unknown time that go out before the others wait for the first answer
_TRIAL_SECONDS = 0.1  # at most
_MEMORY = 0.9  # the weight that earlier batches keep in a work's mean time


@dataclass(eq=False)
class Batch:
    """Tasks that travel together."""

    numbers: dict[AnyWork, list[int]]  # by work, in the order of the queue
    seconds: float  # that they should take; infinite if that is unknown
    patience: float  # the seconds without progress after which they are given up
    is_suspect: bool = False  # whether it is one task, which has failed, or whose worker died or got stuck
    replaces_stuck: bool = False

    def tasks(self) -> list[Task]:
        """Returns the tasks, in the order in which they are run."""
        return [Task(work, number) for work, numbers in self.numbers.items() for number in numbers]


@dataclass
class _Known:
    """What the driver keeps of a work."""

    number: int
    function: bytes  # pickled
    patience: float
    task_seconds: float = math.inf  # the recent mean
    weight: float = 0  # of that mean, in tasks
    trials: int = 0  # tasks that have been taken while that was unknown
    first_trial: float = 0


class Batcher:
    """Makes batches, and learns from their outcomes."""

    def __init__(self, stall: float) -> None:
        self._stall = stall
        self._known: weakref.WeakKeyDictionary[AnyWork, _Known] = weakref.WeakKeyDictionary()
        self._numbers = itertools.count()

    def task_seconds(self, work: AnyWork) -> float:
        """Returns the time that a task is expected to take, which is infinite until one has ended."""
        return self._of(work).task_seconds

    def note(self, work: AnyWork, outcome: Outcome, batch: Batch) -> None:
        """Takes in the time of some tasks."""
        if not outcome.results:
            return
        known = self._of(work)
        earlier_seconds = _MEMORY * known.weight * known.task_seconds if known.weight else 0
        known.weight = _MEMORY * known.weight + len(outcome.results)
        known.task_seconds = (earlier_seconds + outcome.seconds) / known.weight
        if batch.replaces_stuck and outcome.seconds > known.patience:  # it was slow, and not its worker
            known.patience = batch.patience

    def single(self, task: Task) -> Batch:
        """Returns a batch of one task."""
        known = self._of(task.work)
        return Batch({task.work: [task.number]}, known.task_seconds, known.patience)

    def suspect(self, task: Task, stalls: int) -> Batch:
        """Returns a suspect's batch, with twice the patience for each time that the task has stalled."""
        patience = max(self._of(task.work).patience, self._stall * 2**stalls)
        return Batch(
            {task.work: [task.number]}, math.inf, patience, is_suspect=True, replaces_stuck=stalls > 0
        )

    def awaits_time(self, work: AnyWork) -> bool:
        """Returns whether a work's next tasks should wait a moment, since they may prove very short."""
        known = self._of(work)
        is_recent = time.monotonic() - known.first_trial < _TRIAL_SECONDS
        return not known.weight and known.trials >= _TRIALS and is_recent

    def take(self, ready: deque[Task], threads: int) -> Batch:
        """Takes a batch from the left of the queue. A task whose time is unknown goes alone."""
        batch = self.single(ready.popleft())
        (work,) = batch.numbers
        known = self._of(work)
        if not known.weight:
            known.trials += 1
            known.first_trial = known.first_trial or time.monotonic()
        wanted = _batch_seconds(known.task_seconds * (len(ready) + 1), threads)
        numbers = batch.numbers[work]
        while ready:
            task = ready[0]
            if task.work is not work:
                work = task.work
                known = self._of(work)
                numbers = batch.numbers.get(work, [])
            if batch.seconds + known.task_seconds / 2 >= wanted or len(numbers) >= work.largest_batch:
                break
            if not numbers:
                batch.numbers[work] = numbers
                batch.patience = max(batch.patience, known.patience)
            numbers.append(ready.popleft().number)
            batch.seconds += known.task_seconds
        return batch

    def order(self, batch: Batch, functions: dict[int, None]) -> bytes:
        """Makes the tasks' requests, and returns the pickled order for a slot that has these functions."""
        parts = []
        for work, numbers in batch.numbers.items():
            known = self._of(work)
            is_kept = known.number in functions
            if not is_kept:
                serving.remember(functions, known.number, None)
            requests = dumps([work.request(number) for number in numbers])
            parts.append(serving.Part(known.number, None if is_kept else known.function, requests))
        seconds = max(_USUAL_SECONDS, _OVERRUN * batch.seconds)
        return pickle.dumps(serving.Order(parts, seconds, batch.replaces_stuck))

    def _of(self, work: AnyWork) -> _Known:
        """Returns what is known of a work. Its function is pickled only once."""
        known = self._known.get(work)
        if known is None:
            known = _Known(next(self._numbers), cloudpickle.dumps(work.function), self._stall)
            self._known[work] = known
        return known


def ending_seconds(threads: int) -> float:
    """Returns the length of queue below which a slot that held two batches would end after the others."""
    return threads**2 * BATCH_SECONDS / _OVERHEAD_SHARE


def _batch_seconds(queued: float, threads: int) -> float:
    """Returns how long a batch should be, when the queue holds so many seconds of tasks.

    Batches leave one by one, at the pace. Those of the shortest length shrink just as fast, and so all end
    together: shorter ones would end later, however many threads are idle.
    """
    longest = max(_USUAL_SECONDS, threads * BATCH_SECONDS / _OVERHEAD_SHARE)
    shortest = math.sqrt(2 * queued * BATCH_SECONDS)
    return min(longest, max(shortest, queued / (_BATCHES_A_THREAD * threads)))
