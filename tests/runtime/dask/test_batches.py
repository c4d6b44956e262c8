"""How the queue of tasks is cut into batches."""

import time
from collections import deque
from types import SimpleNamespace

import pytest

from support.clusters import numbered
from tilestereo.runtime.dask import batches, pace
from tilestereo.runtime.dask.batches import Batcher
from tilestereo.runtime.executor import Outcome, Task, run_batch


def batches_of(tasks, threads, seconds):
    """Returns all the batches of a queue, given the seconds of each work's tasks where they are known."""
    batcher = Batcher(stall=30)
    for work, each in seconds.items():
        batcher.note(work, Outcome([None], each), batcher.single(Task(work, 0)))
    ready = deque(tasks)
    cut = []
    while ready:
        cut.append(batcher.take(ready, threads))
    return cut


@pytest.mark.parametrize("threads", [2, 50, 1000, 100_000])
def test_short_tasks_make_few_batches_of_neighbours_however_many_threads_there_are(threads):
    work = numbered(abs)
    tasks = [Task(work, number) for number in range(5000)]
    cut = batches_of(tasks, threads, {work: 0.001})
    assert [task for batch in cut for task in batch.tasks()] == tasks
    assert len(cut) < 250


def test_long_tasks_and_those_of_unknown_time_go_alone():
    short, long, new = (numbered(abs) for _ in range(3))
    tasks = [Task(work, number) for work in (long, short, new) for number in range(20)]
    for batch in batches_of(tasks, 2, {short: 0.001, long: 3}):
        assert list(batch.numbers) == [short] or len(batch.tasks()) == 1


def test_interleaved_works_share_batches_which_shrink_towards_the_end():
    left, right = numbered(abs), numbered(abs)
    tasks = [Task(work, number) for number in range(500) for work in (left, right)]
    cut = batches_of(tasks, 4, {left: 0.07, right: 0.03})
    assert cut[0].numbers == {left: list(range(10)), right: list(range(10))}
    assert all(len(batch.tasks()) == 1 for batch in cut[-4:])


def test_a_batch_that_overruns_its_time_stops_short():
    assert len(run_batch(time.sleep, [0.02] * 50, seconds=0.01).results) == 1


def test_the_pace_allows_a_burst_and_then_only_what_the_clock_has_added(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(pace, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    budget = pace.Pace()
    for seconds, allowed in (0, 130), (0.05, 50), (3600, 130):
        clock[0] += seconds
        assert sum(budget.allows(pace.BATCH_SECONDS) for _ in range(1000)) == pytest.approx(allowed, abs=1)


def test_many_tasks_of_unknown_time_wait_for_the_first_answer(monkeypatch):
    monkeypatch.setattr(batches, "_TRIAL_SECONDS", 3600)
    work = numbered(abs)
    batcher = Batcher(stall=30)
    ready = deque(Task(work, number) for number in range(1000))
    while not batcher.awaits_time(work):
        batch = batcher.take(ready, threads=1000)
    assert len(ready) == 1000 - 32
    batcher.note(work, Outcome([None], 0.001), batch)
    assert not batcher.awaits_time(work)
