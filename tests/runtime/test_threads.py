"""Tasks, and parts of a task, on the threads of this process."""

import threading

import pytest

from tilestereo.errors import RunError
from tilestereo.runtime import threads as threads_module
from tilestereo.runtime.executor import Work
from tilestereo.runtime.threads import ThreadExecutor, side_by_side
from tilestereo.storage.paths import write_whole


def results_of(function, tasks, threads):
    return dict(ThreadExecutor(threads).map(Work(function, int, "task {}".format), range(tasks)))


def test_tasks_run_at_once():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(results_of(lambda _: meeting.wait(), 3, threads=3).values()) == [0, 1, 2]


@pytest.mark.parametrize(("task_memory", "threads"), [(20, 4), (40, 2), (200, 1)])
def test_no_more_threads_work_than_there_is_memory_for(task_memory, threads):
    executor = ThreadExecutor(4, memory=100)
    executor.require_memory(lambda count: count * task_memory)
    meeting = threading.Barrier(threads, timeout=60)

    def task(_):
        meeting.wait()
        return executor.busy

    at_once = dict(executor.map(Work(task, int, "task {}".format), range(2 * threads)))
    assert max(at_once.values()) == threads


def test_a_lone_task_shares_its_work_with_no_more_threads_than_there_are():
    meeting = threading.Barrier(2, timeout=60)

    def part(number):
        meeting.wait()
        return number, threading.get_ident()

    numbers, threads = zip(*results_of(lambda _: side_by_side(part, range(6)), 1, threads=2)[0], strict=True)
    assert numbers == tuple(range(6))
    assert len(set(threads)) == 2


def test_a_helpers_error_fails_the_task():
    meeting = threading.Barrier(2, timeout=60)
    caller = threading.get_ident()

    def part(_):
        meeting.wait()
        return 1 / (threading.get_ident() == caller)

    with pytest.raises(RunError, match="task 0 failed: ZeroDivisionError"):
        results_of(lambda _: side_by_side(part, range(2)), 1, threads=2)


def test_a_failed_run_does_not_wait_for_a_blocked_task_which_then_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(threads_module, "_LAST_WRITE_SECONDS", 0)
    meeting = threading.Barrier(2, timeout=60)
    woken = threading.Event()

    def task(number):
        meeting.wait()
        if number == 0:
            raise RunError("the disk is full")
        woken.wait(5)
        write_whole(tmp_path / "late", [b""])

    executor = ThreadExecutor(2)
    with pytest.raises(RunError, match="full"):
        dict(executor.map(Work(task, int, str), range(2)))
    woken.set()
    executor.pool.shutdown()
    assert not list(tmp_path.iterdir())
