"""Runs whose label windows and chunks a test chooses."""

import numpy as np
from hypothesis import strategies as st

import tilestereo
from support.pairs import plane
from tilestereo.api.pipeline import MatchPipeline
from tilestereo.api.record import match_record
from tilestereo.grid import Grid
from tilestereo.mrf.label_windows import CELL, LabelWindows
from tilestereo.runtime.executor import SerialExecutor
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.settings import resolve
from tilestereo.stereo.descriptor.stage import describing_stages
from tilestereo.stereo.job import Job
from tilestereo.stereo.matching.stage import matching_stage
from tilestereo.stereo.plan import VIEWS
from tilestereo.stereo.refine.stage import DepthOrderStage, RefineStage, SolvedViews
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.scratch import MemoryScratch
from tilestereo.storage.store.sink import MemoryStore

EVERY_CHANGE = {"exchange.threshold": 0, "exchange.share": 0}


def serial_scheduler():
    """Returns a scheduler that works in the calling thread and prints nothing."""
    return Scheduler(SerialExecutor(), Progress(False))


def surveyed(pair, given_settings, scratch=None):
    """Returns the job of a pair, once its images are in scratch and its plan is complete."""
    settings = resolve(given_settings)
    pipeline = MatchPipeline(open_pair(*pair, settings), settings)
    storage = Storage(scratch or MemoryScratch(), None)
    plan = pipeline.identify(pipeline.draft(), serial_scheduler(), storage.scratch)
    return Job(pipeline.prepare(plan, serial_scheduler(), storage), storage.scratch)


def run_stages(pair, given_settings, windows=None, chunk=None, scratch=None):
    """Matches a pair with the given label windows and side of a chunk, which no setting can choose."""
    job = surveyed(pair, given_settings, scratch)
    plan = job.plan
    windows = windows or dict.fromkeys(VIEWS)
    describing = describing_stages(plan)
    left = matching_stage(plan, "left", [], windows["left"], describing)
    right = None
    if plan.settings.solver.right_passes:
        right = matching_stage(plan, "right", [left], windows["right"], describing)
    views = SolvedViews(plan, left, right, chunk and Grid(plan.shape, (chunk, chunk)))
    order = DepthOrderStage(views)
    stages = [*describing, *views.stages, order, RefineStage(views, order)]
    result = MemoryStore(plan.shape)
    serial_scheduler().run(stages, Storage(job.scratch, result))
    return tilestereo.Result(**result.layers, record=match_record(plan, stages))


@st.composite
def jobs(draw):
    """Draws a pair with blank squares and gaps, its label windows or None, model settings, and a tiling."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    height = int(rng.integers(1, 150))
    widths = rng.integers(25, 200, 2)
    pair = [
        view[:, :width] / 1
        for view, width in zip(plane(height, 200, 4, rng.integers(99)), widths, strict=True)
    ]
    for view in pair:
        y, x = rng.integers(0, view.shape)
        view[y : y + 70, x : x + 70] = 100
        y, x = rng.integers(0, view.shape)
        view[y + 1 : y + 60, x : x + 60] = np.nan  # some blocks are then empty
        view[rng.random(view.shape) < 0.02] = np.nan
    cells = [(-(-height // CELL), -(-width // CELL)) for width in widths]
    windows = [
        LabelWindows(rng.integers(-8, 5, shape, np.int32), rng.integers(1, 45, shape, np.int32))
        for shape in cells
    ]
    model = {
        "range": (-8, 48),
        "solver.passes": int(rng.integers(1, 6)),
        "solver.right_passes": int(rng.integers(0, 4)),
    }
    tiling = {"tile": int(rng.integers(16, 130)), "overlap": int(rng.integers(0, 40))}
    return pair, dict(zip(VIEWS, windows, strict=True)) if draw(st.booleans()) else None, model, tiling
