"""Time on one core: in memory beside OpenCV, and the whole command beside that."""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2

import tilestereo
from benchmarks import jobs, peer
from benchmarks.report import bars, prose, table

_TURNS, _REPEATS, _MEGAPIXELS = 3, 5, 50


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


def speed() -> str:
    left, right = jobs.timing_pair()
    cv2.setNumThreads(1)
    in_memory: dict[str, Callable[[], object]] = {
        "`tilestereo.match`": lambda: tilestereo.match(left, right, disparity_range=(0, 127)),
        "OpenCV HH": lambda: peer.matcher("HH", 0, 128, 1).compute(left, right),
        "OpenCV 3WAY": lambda: peer.matcher("3WAY", 0, 128, 1).compute(left, right),
    }
    times: dict[str, list[float]] = {name: [] for name in in_memory}
    commands = []
    with tempfile.TemporaryDirectory() as folder, _one_core():
        pair = jobs.mosaic(Path(folder), _MEGAPIXELS)
        for _ in range(_TURNS):
            for name, job in in_memory.items():
                job()
                times[name] += [_seconds(job) for _ in range(_REPEATS)]
            commands.append(jobs.match(pair, "--workers", 1).seconds)
            shutil.rmtree(jobs.store_of(pair))
    rows = [
        (name, statistics.median(seconds), statistics.median(seconds) / left.size * 1e6)
        for name, seconds in times.items()
    ]
    command = statistics.median(commands)
    rows.append((f"the command, {_MEGAPIXELS} MP", command, command / _MEGAPIXELS))
    return "\n\n".join([
        prose(f"""
            `make bench`. Everything is pinned to one core, with the kernels compiled. The pair is
            Motorcycle in grey, enlarged twice (1482 x 1000), with 128 labels; OpenCV runs without
            padding or fill. The command, with its start, driver, rounds and I/O, runs on a tiled,
            deflated TIFF mosaic of that pair. The jobs take turns; times are medians of {_TURNS *
            _REPEATS} runs in memory and {_TURNS} of the command.
        """),
        table(["job", "seconds", "seconds a megapixel"], rows),
        bars([
            ("`tilestereo.match` / OpenCV HH", rows[0][1] / rows[1][1], 1.0),
            ("the command / `tilestereo.match`, a megapixel", rows[3][2] / rows[0][2], 1.8),
        ]),
    ])  # fmt: skip
