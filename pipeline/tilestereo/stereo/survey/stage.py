"""The survey's passes over a lattice of chunks, for the geometry and the strength."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Grid
from tilestereo.runtime.executor import Request, Result
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import AnyStage, Phase, Stage, Storage
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import MatchPlan, chunk_grid
from tilestereo.stereo.survey import strength, task, tuning
from tilestereo.stereo.survey.chunk_match import checked_chunks
from tilestereo.stereo.survey.epipolar_check import ChunkEvidence
from tilestereo.stereo.survey.pair_geometry import geometry_from
from tilestereo.storage.store.layers import CHUNK

_SEARCH_BYTES = 32  # for each pixel of a chunk and of what it may meet in RIGHT


class SurveyStage(Stage[Request, Result]):
    """A pass over the chunks of one view, which leaves at most one small object for each in scratch."""

    kernels = (
        "tilestereo.stereo.survey.kernels",
        "tilestereo.stereo.matching.kernels",
        "tilestereo.stereo.survey.coarse",
    )

    def __init__(self, name: str, grid: Grid, after: Sequence[AnyStage] = ()) -> None:
        super().__init__(name, grid, after)
        self.chunks = Grid(grid.shape, (CHUNK, CHUNK))

    def resources(self) -> Resources:
        """Returns the memory to search one chunk."""
        height, width = self.chunks.core(0).shape
        return Resources(_SEARCH_BYTES * height * (width + CHUNK), scratch_files=len(self.chunks))


class GeometryStage(SurveyStage[int, ChunkEvidence]):
    """Matches a lattice of chunks coarsely, and measures tie points in them, unless the plan has a geometry.

    Attributes:
        plan: has the geometry, without the strength, once the stage has ended.
        refuses: whether that geometry rules the match out.
    """

    def __init__(self, plan: MatchPlan) -> None:
        super().__init__("geometry", chunk_grid(plan))
        self.plan = plan
        self.refuses = False

    def tiles(self) -> Sequence[int]:
        """Returns the chunks of the lattice."""
        return () if self.plan.geometry else sorted(checked_chunks(self.grid))

    def task(self, storage: Storage) -> Callable[[int], ChunkEvidence]:
        """Returns the check of one chunk."""
        return functools.partial(task.check, Job(self.plan, storage.scratch))

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the checks, and then draws the conclusion. It raises nothing, as other tasks may write."""
        yield from super().phases(storage)
        if self.plan.geometry is None:
            geometry = geometry_from(self.plan, dict(sorted(self.results.items())))
            self.plan = self.plan.with_geometry(geometry)
            self.refuses = bool(geometry.refusal) and self.plan.settings.geometry.refuse


class StrengthStage(SurveyStage[int, Array]):
    """Samples the matching costs at the right disparity in some chunks: sparsely, and if need be densely.

    Attributes:
        measured: the fields of `PairGeometry` that it has found.
    """

    def __init__(self, geometry: GeometryStage) -> None:
        super().__init__("strength", geometry.grid, after=[geometry])
        self._geometry = geometry
        settings = geometry.plan.settings
        sets_strength = settings.smoothness.strength == "auto" and settings.cost.kind != "birchfield-tomasi"
        self._is_wanted = geometry.plan.geometry is None and (sets_strength or geometry.plan.awaits_matcher)
        self._block_rows = 0
        self.measured: dict[str, float | None] = {}

    def tiles(self) -> Sequence[int]:
        """Returns the chunks to sample."""
        matched = sorted(chunk for chunk, evidence in self._geometry.results.items() if evidence.matched)
        return matched[:: -(-len(matched) // tuning.STRENGTH_CHUNKS) or 1]

    def task(self, storage: Storage) -> Callable[[int], Array]:
        """Returns the sampling of one chunk, which gives the mean cost of each matched block."""
        return functools.partial(task.costs, Job(self._geometry.plan, storage.scratch), self._block_rows)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields each try, until one shows that the pair is far from needing more than the least strength."""
        geometry = self._geometry.plan.geometry
        assert geometry
        if self._geometry.refuses or not (self._is_wanted and strength.may_rise(geometry.tilt)):
            return
        for self._block_rows in tuning.STRENGTH_BLOCK_ROWS:
            yield from super().phases(storage)
            mismatch = strength.mismatch_of(np.concatenate(list(self.results.values())))
            if mismatch is not None and strength.chosen(tuning.ROUGH_MISMATCH * mismatch, geometry.tilt) == 1:
                break
        self.measured = {"mismatch": mismatch, "strength": strength.chosen(mismatch, geometry.tilt)}
