"""The stages that follow the solve: a vote on which side is nearer, and the refinement of each chunk."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.mrf.tiled.stage import SolveStage
from tilestereo.runtime.output import Chunk, OutputStage
from tilestereo.runtime.resources import MIB, Resources
from tilestereo.runtime.stage import Need, Stage, Storage
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.job import Job
from tilestereo.stereo.layers import layers_of
from tilestereo.stereo.plan import MatchPlan, chunk_grid
from tilestereo.stereo.refine import depth_order, halo, parts, task, tuning
from tilestereo.stereo.refine.learned.layout import CANDIDATE_REACH
from tilestereo.stereo.refine.task import Chunking, ChunkRequest
from tilestereo.storage.store.layers import CHUNK

_CONFIDENCE_KERNELS = "tilestereo.stereo.refine.confidence.kernels"
_STRIPS_BYTES = 8 * MIB  # the strips of rows in which confidence is computed
_NETWORK_BYTES = 12 * MIB  # those of the network
# The bytes that a task takes for each pixel of:
_WINDOW_BYTES = 14  # the chunk and its halo, in both views
_MET_BYTES = 6  # the further columns of RIGHT that these can meet
_SOLVED_TILE_BYTES = 8  # one solved tile, as its patches are read
_STEPS_BYTES = 64  # the chunk, in the census's filters and confidence
_CONTEXT_BYTES = 48  # a part's frame, in the filters and as the inputs of the network
_CONTEXT_MET_BYTES = 18  # the further columns of RIGHT that these can meet
_HELD_BYTES = 13  # a chunk in several parts: its grey, and the layers of the finished ones
_SIGMA_BYTES = 8  # the chunk, for its variance
_SURFACE_BYTES = 48  # the area of the surface step
_PLANES_BYTES = 140  # the frame, in the plane fit
_PLANES_MET_BYTES = 56  # the further columns of RIGHT that the frame can meet


class SolvedViews:
    """The solves of a match, and the chunks in which they are refined."""

    def __init__(
        self,
        plan: MatchPlan,
        left: SolveStage,
        right: SolveStage | None,
        grid: Grid | None = None,
        area: Box | None = None,
    ) -> None:
        """Takes the solves. The chunks cover an `area` of LEFT, by default all, unless `grid` gives them."""
        image = plan.grid.image
        area = area or image
        self.plan = plan
        self.stages = [left, right] if right else [left]
        self._left = left
        self._right = right
        self.chunking = Chunking(
            grid=grid or Grid(area.shape, (CHUNK, CHUNK)),
            corner=(area.top, area.left),
            image=image,
            halo=halo.of_refinement(plan.settings, plan.labels, plan.searched, plan.is_learned),
            left=left.problem,
            right_windows=right.problem.windows if right else None,
            right_width=plan.shapes["right"][1],
            in_turns=plan.settings.planes.enabled,
        )

    def request(self, chunk: int) -> ChunkRequest:
        """Returns where the decisions lie that can affect a chunk."""
        window = self.chunking.left_window(chunk)
        right = self._right.decisions(self.chunking.met_in_right(window)) if self._right else None
        return ChunkRequest(chunk, self._left.decisions(window), right)

    def reading_bytes(self, grid: Grid) -> int:
        """Returns the memory to read and check all that can affect a chunk or a part, as `grid` has them."""
        height, width = _grown_chunk(grid, *self.chunking.halo)
        low, high = self.plan.searched
        solved_tile = min(self.plan.tile**2, grid.image.area)
        window = height * (_WINDOW_BYTES * width + _MET_BYTES * (high - low + 1))
        return window + _SOLVED_TILE_BYTES * solved_tile


def _grown_chunk(grid: Grid, rows: int, columns: int) -> tuple[int, int]:
    """Returns the largest shape of a chunk with so many rows and columns around it, inside the image."""
    height = min(grid.shape[0], grid.tile_shape[0] + 2 * rows)
    width = min(grid.shape[1], grid.tile_shape[1] + 2 * columns)
    return height, width


class DepthOrderStage(Stage[ChunkRequest, Array]):
    """Has the occlusions of a few chunks vote on which side is nearer, unless the settings say."""

    kernels = ("tilestereo.stereo.refine.cross_check",)

    def __init__(self, views: SolvedViews) -> None:
        super().__init__("occlusions", views.chunking.grid, after=views.stages)
        self._views = views
        self._given = views.plan.settings.fill.nearer

    def tiles(self) -> Sequence[int]:
        """Returns the chunks that vote: an even sample of those that the survey matched well."""
        if self._given != "auto":
            return ()
        if self.only is not None:
            return super().tiles()
        plan = self._views.plan
        chunks = (plan.geometry.matched_chunks if plan.geometry else None) or [0]
        sampled = chunks[:: -(-len(chunks) // tuning.VOTE_CHUNKS)]
        cores = (chunk_grid(plan).core(chunk) for chunk in sampled)
        return sorted({tile for core in cores for tile in self.grid.touching(core)})

    def task(self, storage: Storage) -> Callable[[ChunkRequest], Array]:
        """Returns the vote of one chunk."""
        return functools.partial(task.vote, Job(self._views.plan, storage.scratch), self._views.chunking)

    def request(self, tile: int) -> ChunkRequest:
        """Returns where a chunk's decisions lie."""
        return self._views.request(tile)

    def resources(self) -> Resources:
        """Returns the memory to read and check a chunk."""
        return Resources(self._views.reading_bytes(self.grid))

    def nearer(self) -> depth_order.Nearer:
        """Returns whether larger or smaller disparities are nearer, once the stage has ended."""
        if self._given != "auto":
            return self._given
        return depth_order.decide(np.sum(list(self.results.values()), axis=0))


class RefineStage(OutputStage[ChunkRequest]):
    """Checks, fills and filters each chunk, and writes the public layers."""

    def __init__(self, views: SolvedViews, order: DepthOrderStage) -> None:
        super().__init__("refine", views.chunking.grid, after=[order])
        settings = views.plan.settings
        self.order = order
        self._views = views
        self._largest = Grid(
            views.chunking.image.shape, self.grid.core(0).shape
        )  # halos pass a window's edge
        self.layers = layers_of(settings)
        self.kernels = ["tilestereo.stereo.refine.steps"]
        if views.plan.is_learned:
            self.kernels.append("tilestereo.stereo.refine.learned.step")
        else:
            self.kernels += [f"{_CONFIDENCE_KERNELS}.{name}" for name in ("features", "mlp", "regions")]
        if not settings.solver.right_passes:
            self.kernels.append("tilestereo.stereo.matching.kernels.cross_check")
        if settings.planes.enabled:
            self.kernels.append("tilestereo.stereo.refine.planes.step")
        if settings.surface.enabled:
            self.kernels.append("tilestereo.stereo.refine.surface")

    def task(self, storage: Storage) -> Callable[[ChunkRequest], Chunk]:
        """Returns the refinement of one chunk."""
        job = Job(self._views.plan, storage.scratch)
        return functools.partial(task.refine, job, self._views.chunking, self.order.nearer())

    def needs(self, tile: int) -> list[Need]:
        """Returns the neighbours whose planes the chunk takes over."""
        return [Need(self, self._views.chunking.earlier_neighbours(tile))]

    def request(self, tile: int) -> ChunkRequest:
        """Returns where a chunk's decisions lie."""
        return self._views.request(tile)

    def task_memory(self) -> int:
        """Returns the memory for a chunk's window, and for each of the steps that are on."""
        plan = self._views.plan
        settings = plan.settings
        memory = self._network_bytes() if plan.is_learned else self._filters_bytes()
        if settings.has_sigma:
            memory += _SIGMA_BYTES * self.grid.core(0).area
        if settings.surface.enabled:
            reach = settings.surface.reach
            memory += _SURFACE_BYTES * math.prod(_grown_chunk(self._largest, reach, reach))
        if settings.planes.enabled:
            around = halo.of_frame(settings, is_learned=False)
            height, width = _grown_chunk(self._largest, around, around)
            met_columns = plan.searched[1] - plan.searched[0] + 2 * halo.DRIFT
            memory += height * (_PLANES_BYTES * width + _PLANES_MET_BYTES * met_columns)
        return memory

    def _filters_bytes(self) -> int:
        """Returns the memory to read a chunk, filter it and estimate its confidence without the network."""
        return (
            self._views.reading_bytes(self._largest) + _STRIPS_BYTES + _STEPS_BYTES * self.grid.core(0).area
        )

    def _network_bytes(self) -> int:
        """Returns the memory to read a chunk, filter it and run the network, a part at a time."""
        plan = self._views.plan
        chunk = self.grid.core(0)
        rows = parts.most_rows(plan, chunk.shape[0])
        of_parts = Grid(self._largest.shape, (rows, chunk.shape[1]))
        around = halo.of_frame(plan.settings, is_learned=True)
        height, width = (side + 2 * CANDIDATE_REACH for side in _grown_chunk(of_parts, around, around))
        met_columns = plan.searched[1] - plan.searched[0] + 2 * (halo.DRIFT + halo.LAG)
        context = height * (_CONTEXT_BYTES * width + _CONTEXT_MET_BYTES * met_columns)
        held = _HELD_BYTES * chunk.area if rows < chunk.shape[0] else 0
        return self._views.reading_bytes(of_parts) + _NETWORK_BYTES + context + held

    def resources(self) -> Resources:
        """Returns the needs of any output stage, and the size of the planes that chunks hand on."""
        resources = super().resources()
        if not self._views.chunking.in_turns:
            return resources
        files = resources.scratch_files + len(self.grid)
        return dataclasses.replace(resources, scratch_bytes=self.grid.image.area // 2, scratch_files=files)

    def pixel_counts(self) -> dict[str, int]:
        """Returns how many pixels there are in all, without a flag, and with each flag."""
        names = ["all", "unflagged", *(name.lower() for name in Flag.__members__)]
        return dict(zip(names, self.counts, strict=True))
