"""Times a call in this process."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator


def least_seconds(call: Callable[[], object], repeats: int, clock: Callable[[], float]) -> float:
    """Returns the shortest time of so many calls, by a clock such as `time.process_time`."""
    seconds = []
    for _ in range(repeats):
        started = clock()
        call()
        seconds.append(clock() - started)
    return min(seconds)


@contextlib.contextmanager
def pinned(count: int) -> Iterator[None]:
    """Pins this process, and any that it starts meanwhile, to so many cores."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def wall_seconds(job: Callable[[], object]) -> float:
    """Returns the wall time of one run."""
    started = time.perf_counter()
    job()
    return time.perf_counter() - started
