"""Makes large inputs, and measures the time and memory of the command on them."""

import contextlib
import json
import re
import resource
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import psutil
import rasterio
from rasterio.windows import Window

import scenes
from tilestereo.arrays import Array
from tilestereo.storage.images.gdal import gdal_session

COMMAND = [sys.executable, "-m", "tilestereo"]
MIB = 2**20
TIMING_LABELS = 128
TIMING_RANGE = 0, TIMING_LABELS - 1  # px

_TIMING_SIZE = 1482, 1000  # width and height, in px
_ROWS_AT_ONCE = 256  # of a mosaic that is being written
_POLL_SECONDS = 0.25


class Mosaic(NamedTuple):
    """The files of a large pair."""

    left: Path
    right: Path

    @property
    def store(self) -> Path:
        """Where `match` puts the pair's result."""
        return self.left.with_suffix(".zarr")


class Measured(NamedTuple):
    """One run of a command. Memory is the peak resident size, in bytes."""

    seconds: float  # of wall time
    cpu_seconds: float  # of all its processes, in user and system mode
    driver_memory: int  # of the command's own process
    worker_memory: int  # of the largest process that it started, or 0
    total_memory: int  # the sum of all the processes' peaks
    stdout: str
    stderr: str


def timing_pair() -> list[Array]:
    """Returns the left and right view of Motorcycle in grey, enlarged twice: uint8 (1000, 1482)."""
    scene = scenes.motorcycle()
    greys = [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (scene.left, scene.right)]
    return [cv2.resize(grey, _TIMING_SIZE, interpolation=cv2.INTER_CUBIC) for grey in greys]


def write_square(path: Path, view: Array, side: int, tiled: bool = True, nodata: int | None = None) -> None:
    """Writes a grey view over a square of `side` px, repeated if need be, as deflated TIFF."""
    profile = {
        "driver": "GTiff",
        "height": side,
        "width": side,
        "count": 1,
        "dtype": view.dtype,
        "nodata": nodata,
        "compress": "deflate",
        "tiled": tiled,
        "bigtiff": "if_safer",
    }
    with gdal_session(), rasterio.open(path, "w", **profile) as tiff:
        for top in range(0, side, _ROWS_AT_ONCE):
            rows = np.arange(top, min(top + _ROWS_AT_ONCE, side))
            strip = view.take(rows, axis=0, mode="wrap").take(np.arange(side), axis=1, mode="wrap")
            tiff.write(strip, 1, window=Window(0, top, side, len(rows)))


def mosaic(folder: Path, megapixels: float, tiled: bool = True) -> Mosaic:
    """Writes the timing pair, repeated over a square, as two TIFF files in tiles or in strips."""
    side = round((megapixels * 1e6) ** 0.5)
    layout = "tiled" if tiled else "striped"
    pair = Mosaic(folder / f"left-{side}-{layout}.tif", folder / f"right-{side}-{layout}.tif")
    for path, view in zip(pair, timing_pair(), strict=True):
        write_square(path, view, side, tiled)
    return pair


def _peak_memory(process: psutil.Process) -> int:
    """Returns Linux's high-water mark of a process's resident bytes, which sampling cannot miss."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _cpu_seconds_of_children() -> float:
    """Returns the CPU time of all the processes below this one that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: Sequence[object], cwd: Path | None = None) -> Measured:
    """Runs a command to its end, and raises RuntimeError if it fails."""
    words = [str(word) for word in command]
    peaks: dict[int, int] = {}  # by process id
    cpu_before = _cpu_seconds_of_children()
    started = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=cwd) as child:
        driver = psutil.Process(child.pid)
        while True:
            with contextlib.suppress(psutil.Error, OSError):  # a process may end while it is being read
                for process in driver, *driver.children(recursive=True):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), _peak_memory(process))
            with contextlib.suppress(subprocess.TimeoutExpired):
                stdout, stderr = child.communicate(timeout=_POLL_SECONDS)
                break
    seconds = time.perf_counter() - started
    if child.returncode:
        raise RuntimeError(stderr)
    worker_peaks = [peak for pid, peak in peaks.items() if pid != child.pid]
    return Measured(
        seconds=seconds,
        cpu_seconds=_cpu_seconds_of_children() - cpu_before,
        driver_memory=peaks[child.pid],
        worker_memory=max(worker_peaks, default=0),
        total_memory=sum(peaks.values()),
        stdout=stdout,
        stderr=stderr,
    )


def run_record(store: Path) -> dict[str, Any]:
    """Returns what `tilestereo info --json` says of a store."""
    record: dict[str, Any] = json.loads(measure([*COMMAND, "info", store, "--json"]).stdout)
    return record


def match(pair: Mosaic, *options: object) -> Measured:
    """Runs `tilestereo match` into the pair's store, and raises RuntimeError if any tile is left pending."""
    measured = measure(
        [*COMMAND, "match", *pair, pair.store, "--range", *TIMING_RANGE, "--overwrite", *options]
    )
    record = run_record(pair.store)
    if not record["complete"] or record["pending_tiles"]:
        raise RuntimeError(f"the run did not settle: {record}")
    return measured
