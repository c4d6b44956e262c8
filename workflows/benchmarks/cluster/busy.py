"""How busy a whole match keeps hundreds of workers, whose tasks sleep for their measured time.

`python -m benchmarks.cluster.busy SIDE WORKERS` makes one run, and shows when each kind of task ran.
"""

import argparse
import contextlib
import json
import pickle
import subprocess
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import distributed
import psutil
import rasterio

import tilestereo
from benchmarks.cluster import replay, servers, sleepers
from benchmarks.cluster.sleepers import Nap
from benchmarks.report import paragraphs, prose, table
from tilestereo.storage.images.gdal import gdal_session

# In px, by the number of workers.
_SIDES = {50: [40_000], 200: [40_000, 100_000], 750: [200_000], 1000: [40_000, 200_000]}
_WORKERS_A_PROCESS = 125
_START_SECONDS = 600
_SETTLING_SECONDS = 2  # in which the workers end their start, or the slots of the run before


class Replayed(NamedTuple):
    """One match on sleeping workers."""

    side: int  # px
    workers: int
    start: float  # by `time.time`
    seconds: float  # of the whole call, from connecting to the complete store
    naps: list[Nap]
    cpu_seconds: list[float]  # of the driver, of the scheduler, and of all the workers

    @property
    def percent_busy(self) -> float:
        """The tasks' time, as a share of the wall time of all the workers."""
        return 100 * sum(nap.seconds for nap in self.naps) / (self.workers * self.seconds)


def _blank_image(path: Path, side: int) -> Path:
    """Writes a tiled TIFF that stores none of its tiles, and returns its path."""
    layout = {"tiled": True, "compress": "deflate", "sparse_ok": True, "bigtiff": "yes"}
    with gdal_session(), rasterio.open(path, "w", "GTiff", side, side, 1, dtype="uint8", **layout):
        return path


def _cpu_seconds(*groups: Sequence[psutil.Process]) -> list[float]:
    """Returns the CPU time so far of each group of processes."""
    return [sum(sum(process.cpu_times()[:2]) for process in group) for group in groups]


def replayed(recording: Path, sides: Sequence[int], workers: int, slowness: float = 1) -> list[Replayed]:
    """Starts a cluster of sleeping workers, and matches pairs of these many px a side on it in turn."""
    runs = []
    with contextlib.ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory()))
        scheduler, address = parts.enter_context(servers.scheduler(folder))
        hosts = []
        for first in range(0, workers, _WORKERS_A_PROCESS):
            words = sleepers.__name__, address, min(_WORKERS_A_PROCESS, workers - first), recording, slowness
            host = servers.process(
                *words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=sleepers.ENVIRONMENT
            )
            hosts.append(parts.enter_context(host))
        client = parts.enter_context(distributed.Client(address, set_as_default=False))
        client.wait_for_workers(workers, _START_SECONDS)

        groups = [psutil.Process()], [scheduler], hosts
        for side in sides:
            pair = [_blank_image(folder / f"{view}-{side}.tif", side) for view in ("left", "right")]
            time.sleep(_SETTLING_SECONDS)
            cpu_before = _cpu_seconds(*groups)
            start = time.time()
            tilestereo.match(*pair, folder / f"{side}.zarr", settings={"scheduler": address})
            seconds = time.time() - start
            cpu = [after - before for before, after in zip(cpu_before, _cpu_seconds(*groups), strict=True)]
            runs.append(Replayed(side, workers, start, seconds, [], cpu))
        naps = [Nap(*nap) for host in hosts for nap in json.loads(host.communicate()[0])]
    return [
        run._replace(naps=[nap for nap in naps if 0 <= nap.start - run.start <= run.seconds]) for run in runs
    ]


def _record(file: Path) -> None:
    """Writes the recording of a small real match."""
    with tempfile.TemporaryDirectory() as folder:
        file.write_bytes(pickle.dumps(replay.record(Path(folder))))


def _summary(runs: list[Replayed]) -> str:
    """Returns the table of some runs."""
    header = ["px a side", "workers", "tasks", "their seconds", "seconds", "busy, %"]
    header += ["CPU seconds: driver", "scheduler", "workers"]
    rows = [
        [
            f"{run.side:,}",
            f"{run.workers:,}",
            f"{sum(nap.tasks for nap in run.naps):,}",
            f"{sum(nap.seconds for nap in run.naps):,.0f}",
            *(f"{figure:.1f}" for figure in (run.seconds, run.percent_busy, *run.cpu_seconds)),
        ]
        for run in sorted(runs)
    ]
    return table(header, rows)


def _timeline(run: Replayed) -> str:
    """Returns a table of when each kind of task ran, and of how long it would take on all the workers."""
    by_kind = defaultdict(list)
    for nap in sorted(run.naps, key=lambda nap: nap.start):
        by_kind[nap.kind].append(nap)
    rows = [
        [
            kind,
            sum(nap.tasks for nap in naps),
            len(naps),
            naps[0].start - run.start,
            max(nap.start + nap.seconds for nap in naps) - run.start,
            sum(nap.seconds for nap in naps) / run.workers,
        ]
        for kind, naps in by_kind.items()
    ]
    return table(["kind", "tasks", "batches", "from, s", "to, s", "seconds a worker"], rows)


def cluster() -> str:
    """Measures the section "Cluster"."""
    with tempfile.TemporaryDirectory() as folder:
        recording = Path(folder) / "recording"
        _record(recording)
        runs = [run for workers, sides in _SIDES.items() for run in replayed(recording, sides, workers)]
    return paragraphs(
        prose(f"""
            `make bench-scale`. A whole default match, from connecting to the complete store, runs on a real
            `dask scheduler` and real Dask workers, {_WORKERS_A_PROCESS} to a process. Each task gets its real
            request, sleeps for the CPU time that such a task took in a real match of {replay.SMALL_SIDE:,} px
            a side, and returns that task's result. So storage is free, and the scene is the small one
            repeated. The driver, the scheduler and all the workers share this machine's cores, so the
            workers' own monitors are off, and each process is checked only once. "Busy" is the tasks' time as
            a share of the wall time of all the workers. In `workflows`, `python -m benchmarks.cluster.busy
            SIDE WORKERS --recording FILE` makes one run, and shows when each stage ran.
        """),
        _summary(runs),
    )


def main() -> None:
    """Makes the one run that the command line describes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", type=int)
    parser.add_argument("workers", type=int)
    parser.add_argument("--recording", type=Path, required=True, help="is made if it is missing")
    parser.add_argument("--slowness", type=float, default=1, help="multiplies the time of every task")
    given = parser.parse_args()
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    if not given.recording.exists():
        _record(given.recording)
    (run,) = replayed(given.recording.resolve(), [given.side], given.workers, given.slowness)
    print(paragraphs(_timeline(run), _summary([run])))


if __name__ == "__main__":
    main()
