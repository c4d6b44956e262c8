"""The driver and Dask's scheduler alone: the real stages over 100,000 tiles, with tasks that do nothing.

The stages run in a process of their own, `python -m benchmarks.driver`, so that its memory can be measured.
"""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks import jobs
from benchmarks.report import paragraphs, prose, table
from tilestereo.api.stages import match_stages
from tilestereo.mrf.tiled.links import nearby
from tilestereo.mrf.tiled.objects import TileReport, TileRequest
from tilestereo.mrf.tiled.stage import SolveStage, record_of
from tilestereo.mrf.tiled.task import SolveTask
from tilestereo.runtime.dask.local import local_cluster
from tilestereo.runtime.output import Outputs, _ChunkWriter, _Written
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.settings import resolve
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.plan import VIEWS, MatchPlan
from tilestereo.storage.scratch import FolderScratch
from tilestereo.storage.store.store import Store

_TILE = 1024  # px: the default side of a tile, and that of a chunk
_TILES_A_SIDE = 317
_REAL_TILES_A_SIDE = 6  # in the run that times real tasks
_WORKERS = 1000  # the executor sizes and counts its batches as if it had this many


class _EmptyRun(NamedTuple):
    """A run of the stages with tasks that do nothing."""

    tiles: int
    tasks: int  # that solve a tile or refine a chunk
    seconds: float


class _NoSolve(SolveTask):
    """Travels to the workers as the real task does, and solves nothing."""

    def __call__(self, request: TileRequest) -> TileReport:
        """Reports as a tile of a hard scene does: all its neighbours are pending after its first solve."""
        pending = [] if request.live else nearby(self.tiling.grid, self.tiling.overlap, request.tile)
        return TileReport(live=(request.turn, *request.live), pending=tuple(pending), work=0)


class _NoChunk(_ChunkWriter):
    """Travels to the workers as the real task does, and computes and writes nothing."""

    def __call__(self, numbered_request: object) -> _Written:
        """Reports a checksum for each layer, and as many counts as the refinement does."""
        counts = len(Flag) + 2  # and those of all pixels, and of the unflagged ones
        return _Written(checksums=[0] * len(self.layers), counts=[0] * counts)


def _run_empty() -> _EmptyRun:
    """Runs the stages of a match on two local workers, with those two tasks in place of the real ones."""
    side = _TILES_A_SIDE * _TILE
    plan = MatchPlan.draft(
        settings=resolve({"range": jobs.TIMING_RANGE, "fill.nearer": "larger", "cost.kind": "census"}),
        shapes=dict.fromkeys(VIEWS, (side, side)),
        units=dict.fromkeys(VIEWS, (_TILE, _TILE)),
    )
    stages = match_stages(plan)
    with (
        tempfile.TemporaryDirectory() as folder,
        local_cluster(workers=2, memory=2**30, say=lambda line: print(line, file=sys.stderr)) as executor,
        mock.patch.object(executor, "threads", lambda: _WORKERS),
        mock.patch("tilestereo.mrf.tiled.task.SolveTask", _NoSolve),
        mock.patch("tilestereo.runtime.output._ChunkWriter", _NoChunk),
    ):
        storage = Storage(FolderScratch(Path(folder)), Store(Path(folder)))
        started = time.perf_counter()
        Scheduler(executor, Progress(shown=False)).run(stages, storage)
        seconds = time.perf_counter() - started
    solves = record_of([stage for stage in stages if isinstance(stage, SolveStage)])["tile_solves"]
    chunks = len(Outputs(stages).grid)
    return _EmptyRun(tiles=len(plan.grid), tasks=solves + chunks, seconds=seconds)


def _real_task_seconds() -> float:
    """Returns the time of a real run on one worker, divided by its solves and refinements."""
    chunks = _REAL_TILES_A_SIDE**2
    with tempfile.TemporaryDirectory() as folder:
        jobs.match(jobs.mosaic(Path(folder), 0.1), "--workers", 1)  # compiles the kernels
        pair = jobs.mosaic(Path(folder), chunks * _TILE**2 / 1e6)
        jobs.match(pair, "--workers", 1)
        record = jobs.run_record(pair.store)
    return float(record["seconds"] / (record["tile_solves"] + chunks))


def driver() -> str:
    """Measures the section "Driver"."""
    measured = jobs.measure([sys.executable, "-m", __name__], cwd=Path(__file__).parents[1])
    run = _EmptyRun(**json.loads(measured.stdout))
    tasks_a_second = run.tasks / run.seconds
    task_seconds = _real_task_seconds()
    rows = [
        ("tile tasks (two rounds of each view, and the refinement)", f"{run.tasks:,}"),
        ("the driver's peak memory, MB", measured.driver_memory / 1e6),
        ("tile tasks a second", f"{tasks_a_second:,.0f}"),
        ("seconds for a real tile task, mean over the rounds and the refinement", task_seconds),
        (
            "workers that one scheduler can feed (the product of the two)",
            f"{tasks_a_second * task_seconds:,.0f}",
        ),
    ]
    return paragraphs(
        prose(f"""
            `make bench-scale`. The solve and refinement stages run over {run.tiles:,} tiles, with the tasks'
            work replaced by nothing. The driver's process holds Dask's scheduler too, and shares the cores
            with two workers. Batches, and the number in flight, are those for {_WORKERS:,} workers. The last
            row is a projection: no cluster of that size was run.
        """),
        table(["what", "measured"], rows),
    )


if __name__ == "__main__":
    print(json.dumps(_run_empty()._asdict()))
