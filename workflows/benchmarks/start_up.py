"""The command on one small pair, whose start takes longer than its match, and a machine's first run."""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

import scenes
from benchmarks import jobs, opencv_script, peer
from benchmarks.jobs import COMMAND, TIMING_LABELS, Measured
from benchmarks.report import paragraphs, prose, table
from benchmarks.timing import pinned

_TURNS = 9
_PAIR = [scenes.DATA / "kitti2015" / camera / "000001_10.png" for camera in ("image_2", "image_3")]


def _match(folder: Path, preset: str) -> Measured:
    """Runs the command into a new store."""
    measured = jobs.measure([*COMMAND, "match", *_PAIR, folder / "out.zarr", "--preset", preset])
    shutil.rmtree(folder / "out.zarr")
    return measured


def _first_run(folder: Path, preset: str) -> list[object]:
    """Returns the row of a run whose cache of kernels is empty."""
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / preset)):
        measured = _match(folder, preset)
    return [f"`{preset}`", f"{measured.seconds:.1f}", f"{measured.cpu_seconds:.1f}"]


def _later_runs(folder: Path) -> list[list[object]]:
    """Returns the rows of the command and of the script, which take turns."""
    parameters = json.dumps(peer.parameters("3WAY", 0, TIMING_LABELS, channels=1))
    script = [sys.executable, opencv_script.__file__, *_PAIR, folder / "out.tif", parameters]
    turns = [(_match(folder, "fast"), jobs.measure(script)) for _ in range(1 + _TURNS)]
    ours, peers = zip(*turns[1:], strict=True)  # the first may compile
    peers_seconds = statistics.median(run.seconds for run in peers)
    rows: list[list[object]] = []
    for name, runs in {"`fast`": ours, "OpenCV 3WAY": peers}.items():
        seconds = statistics.median(run.seconds for run in runs)
        rows.append(
            [name, seconds, statistics.median(run.cpu_seconds for run in runs), seconds / peers_seconds]
        )
    return rows


def start_up(first_runs: tuple[str, ...] = ("fast", "balanced")) -> str:
    """Measures the section "Start up"."""
    # An installation has its bytecode, which Python would else make afresh in every run.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with (
        tempfile.TemporaryDirectory() as folder,
        pinned(2),
        mock.patch.dict(os.environ, environment, clear=True),
    ):
        later = _later_runs(Path(folder))
        first = [_first_run(Path(folder), preset) for preset in first_runs]
    return paragraphs(
        prose(f"""
            `make bench`. On two cores, `tilestereo match` and `workflows/benchmarks/opencv_script.py` each
            start, read a KITTI pair of PNG files, match it and write the result. The command finds its range,
            and the script is given {TIMING_LABELS} labels. Each figure is the median of {_TURNS} turns.
        """),
        table(["program", "seconds", "CPU seconds", "against OpenCV"], later),
        "The first run on a machine also compiles the kernels:",
        table(["preset", "seconds", "CPU seconds"], first),
    )
