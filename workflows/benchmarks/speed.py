"""The time of the presets and the peers in memory, and of the whole command beside that and beside OpenCV."""

import functools
import json
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2

import tilestereo
from benchmarks import jobs, opencv_script, pandora_sgm, peer
from benchmarks.accuracy import MATCHERS
from benchmarks.jobs import TIMING_LABELS, TIMING_RANGE
from benchmarks.report import paragraphs, prose, table
from benchmarks.timing import pinned, wall_seconds

# Whatever is compared takes turns, so that a drift in the machine's speed affects all alike.
TURNS = 3
REPEATS = 5  # runs of a quick matcher in each turn
_MEGAPIXELS = 50  # of the command's mosaic
_PROCESSES_MEGAPIXELS = 100  # of the mosaic on which it is compared with a script
_WARM_UP_ROWS = slice(450, 550)  # of the timing pair


def _job(matcher: str, rows: slice = slice(None)) -> Callable[[], object]:
    """Returns a function that runs one of MATCHERS on these rows of the timing pair."""
    left, right = (view[rows] for view in jobs.timing_pair())
    if matcher == "Pandora":
        return functools.partial(pandora_sgm.disparity, left, right, *TIMING_RANGE)
    if matcher.startswith("OpenCV"):
        mode = matcher.removeprefix("OpenCV ")
        return lambda: peer.matcher(mode, 0, TIMING_LABELS, channels=1).compute(left, right)
    return functools.partial(tilestereo.match, left, right, disparity_range=TIMING_RANGE, preset=matcher)


def _runs_in_turn(matcher: str, turn: int) -> int:
    """Returns how often a matcher runs in a turn, counted from 0. The slow ones run less often."""
    if matcher == "Pandora":
        return 1 if turn == 0 else 0
    return 1 if matcher == "accurate" else REPEATS


def in_memory() -> dict[str, float]:
    """Returns each matcher's median seconds on the timing pair."""
    cv2.setNumThreads(1)
    times: dict[str, list[float]] = {matcher: [] for matcher in MATCHERS}
    with pinned(1):
        for matcher in MATCHERS:
            warm_up = _job(matcher, _WARM_UP_ROWS)
            warm_up()  # imports and compiles
        for turn in range(TURNS):
            for matcher in MATCHERS:
                job = _job(matcher)
                times[matcher] += [wall_seconds(job) for _ in range(_runs_in_turn(matcher, turn))]
    return {matcher: statistics.median(seconds) for matcher, seconds in times.items()}


def speed() -> str:
    """Measures the section "Speed"."""
    call = _job("balanced")
    call_times = []
    command_times = []
    with tempfile.TemporaryDirectory() as folder, pinned(1):
        pair = jobs.mosaic(Path(folder), _MEGAPIXELS)
        for _ in range(TURNS):
            call()  # warms up
            call_times += [wall_seconds(call) for _ in range(REPEATS)]
            command_times.append(jobs.match(pair, "--workers", 1).seconds)
            shutil.rmtree(pair.store)
    command_seconds = statistics.median(command_times)
    command_a_megapixel = command_seconds / _MEGAPIXELS
    call_a_megapixel = statistics.median(call_times) / (jobs.timing_pair()[0].size / 1e6)
    row = [
        f"the command, {_MEGAPIXELS} MP",
        command_seconds,
        command_a_megapixel,
        command_a_megapixel / call_a_megapixel,
    ]
    return paragraphs(
        prose(f"""
            `make bench`. The command runs `balanced` on a tiled, deflated TIFF mosaic of the
            [timing pair](#presets), and its time includes the start, the driver, the rounds and I/O. All its
            processes are pinned to one core. It takes turns with `tilestereo.match` on the pair itself; times
            are medians of {TURNS} and of {TURNS * REPEATS} runs.
        """),
        table(["job", "seconds", "seconds a megapixel", "the same / `tilestereo.match`'s"], [row]),
    )


def whole_processes(megapixels: float = _PROCESSES_MEGAPIXELS) -> str:
    """Measures the section "Whole processes"."""
    ours = []
    peers = []
    parameters = json.dumps(peer.parameters("3WAY", 0, TIMING_LABELS, channels=1))
    with tempfile.TemporaryDirectory() as folder, pinned(2):
        _job("fast", _WARM_UP_ROWS)()  # compiles the kernels
        pair = jobs.mosaic(Path(folder), megapixels)
        out = Path(folder, "disparity.tif")
        for _ in range(TURNS):
            ours.append(jobs.match(pair, "--preset", "fast", "--workers", 2))
            shutil.rmtree(pair.store)
            peers.append(jobs.measure([sys.executable, opencv_script.__file__, *pair, out, parameters]))
            out.unlink()
    peers_seconds = statistics.median(run.seconds for run in peers)
    rows = []
    for name, runs in {"`fast`, two workers": ours, "OpenCV 3WAY, two threads": peers}.items():
        seconds = statistics.median(run.seconds for run in runs)
        cpu_seconds = statistics.median(run.cpu_seconds for run in runs)
        memory = max(run.total_memory for run in runs) // jobs.MIB
        rows.append([name, f"{seconds:.1f}", seconds / peers_seconds, f"{cpu_seconds:.1f}", memory])
    return paragraphs(
        prose(f"""
            `make bench`. The command and `workflows/benchmarks/opencv_script.py` each start, read a tiled,
            deflated TIFF mosaic of the [timing pair](#presets), of {megapixels:g} MP, match it with 128
            labels, and write the result: the command its three compressed layers, and the script one float32
            TIFF. They are pinned to two cores and take turns; times are medians of {TURNS} runs.
        """),
        table(["job", "seconds", "time / 3WAY's", "CPU seconds", "all processes, MiB"], rows),
    )
