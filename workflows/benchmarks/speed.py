"""Time on one core: the presets and the peers in memory, and the whole command beside that."""

import contextlib
import functools
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

import tilestereo
from benchmarks import jobs, pandora_sgm, peer
from benchmarks.accuracy import MATCHERS
from benchmarks.report import bars, prose, table

TURNS, REPEATS, _MEGAPIXELS = 3, 5, 50


@contextlib.contextmanager
def _one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _seconds(job: Callable[[], object]) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def _job(matcher: str, rows: slice = slice(None)) -> Callable[[], object]:
    left, right = (view[rows] for view in jobs.timing_pair())
    if matcher == "Pandora":
        return functools.partial(pandora_sgm.disparity, left, right, 0, 127)
    if matcher.startswith("OpenCV"):
        return lambda: peer.matcher(matcher.split()[1], 0, 128, 1).compute(left, right)
    return functools.partial(tilestereo.match, left, right, disparity_range=(0, 127), preset=matcher)


def in_memory() -> dict[str, float]:
    """Each matcher's median seconds on the timing pair. The slow ones run less often."""
    cv2.setNumThreads(1)
    runs = {matcher: [REPEATS] * TURNS for matcher in MATCHERS}
    runs |= {"accurate": [1] * TURNS, "Pandora": [1] + [0] * (TURNS - 1)}
    times: dict[str, list[float]] = {matcher: [] for matcher in MATCHERS}
    with _one_core():
        for matcher in MATCHERS:
            _job(matcher, slice(450, 550))()  # imports and compiles
        for turn in range(TURNS):
            for matcher in MATCHERS:
                job = _job(matcher)
                times[matcher] += [_seconds(job) for _ in range(runs[matcher][turn])]
    return {matcher: statistics.median(seconds) for matcher, seconds in times.items()}


def speed() -> str:
    job, times, commands = _job("balanced"), [], []
    with tempfile.TemporaryDirectory() as folder, _one_core():
        pair = jobs.mosaic(Path(folder), _MEGAPIXELS)
        for _ in range(TURNS):
            job()
            times += [_seconds(job) for _ in range(REPEATS)]
            commands.append(jobs.match(pair, "--workers", 1).seconds)
            shutil.rmtree(jobs.store_of(pair))
    command = statistics.median(commands)
    ratio = command / _MEGAPIXELS / (statistics.median(times) / jobs.timing_pair()[0].size * 1e6)
    return "\n\n".join([
        prose(f"""
            `make bench`. The command with `balanced`, and with its start, driver, rounds and I/O, on a tiled,
            deflated TIFF mosaic of the [timing pair](#presets). All its processes are pinned to one core. It
            takes turns with `tilestereo.match` on the pair itself; times are medians of {TURNS} and of
            {TURNS * REPEATS} runs.
        """),
        table(
            ["job", "seconds", "seconds a megapixel"],
            [(f"the command, {_MEGAPIXELS} MP", command, command / _MEGAPIXELS)],
        ),
        bars([("the command / `tilestereo.match`, a megapixel", ratio, 1.8)]),
    ])  # fmt: skip
