"""The stages that resample raw frames, and that keep the rectified left image in the store."""

import functools
from collections.abc import Callable

import numpy as np

from tilestereo.cameras.plan import RawPlan
from tilestereo.cameras.rectification import raw_map
from tilestereo.grid import Box, Grid
from tilestereo.runtime.output import Chunk, OutputStage
from tilestereo.runtime.stage import Storage
from tilestereo.stereo.ingest import radiometry
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.ingest.windows import read_copy
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View
from tilestereo.stereo.rectify.stage import RectifyStage
from tilestereo.stereo.rectify.task import Rectifier
from tilestereo.storage.store.layers import CHUNK, Layer

RECTIFIED = Layer("rectified", "float32", np.nan, {"long_name": "the rectified left image's grey"})
_IMAGE_BYTES = 20  # for each pixel of a chunk: its levels, their indices, and the result


class RawStage(RectifyStage):
    """Resamples one raw frame. Until its map is known, RIGHT is taken to show what LEFT does."""

    def __init__(self, plan: RawPlan, view: View) -> None:
        self._plan = plan
        self._view = view
        if plan.rectification and plan.rectification.views:
            scale = raw_map(plan.rectification.views[view]).scale
        else:
            scale = max(1, max(plan.raw_shapes[view]) / max(plan.raw_shapes["left"]))
        super().__init__(plan, view, scale)

    def rectifier(self) -> Rectifier:
        """Returns the resampling by the view's lattice."""
        plan = self._plan
        assert plan.rectification
        to_source = raw_map(plan.rectification.views[self._view])
        return Rectifier(copy_of(plan.as_taken(), self._view), self.target, plan.folder, to_source)


def _rectified_chunk(job: Job, grid: Grid, chunk: int) -> Chunk:
    """Returns a chunk of the rectified LEFT, in the raw image's units."""
    top, left, bottom, right = grid.core(chunk)
    down, across = job.plan.window[:2] if job.plan.window else (0, 0)
    levels = read_copy(job, "left", Box(top + down, left + across, bottom + down, right + across))
    return Chunk({RECTIFIED.name: radiometry.in_input_units(levels, job.plan.image_stats["left"].knots)})


class ImageStage(OutputStage[int]):
    """Writes the layer `rectified`."""

    layers = (RECTIFIED,)

    def __init__(self, plan: RawPlan) -> None:
        super().__init__("rectified image", Grid(plan.shape, (CHUNK, CHUNK)))
        self._plan = plan

    def task(self, storage: Storage) -> Callable[[int], Chunk]:
        """Returns the work on one chunk."""
        return functools.partial(_rectified_chunk, Job(self._plan, storage.scratch), self.grid)

    def task_memory(self) -> int:
        """Returns the memory for one chunk, and for the table of all levels."""
        return _IMAGE_BYTES * (self.grid.core(0).area + 2**17)
