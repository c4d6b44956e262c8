"""The stage that refines a pair's disparities as a match does, but keeps them in scratch."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Need, Stage, Storage
from tilestereo.satellite.disparity import task
from tilestereo.satellite.disparity.task import Kept
from tilestereo.satellite.plan import PairPlan
from tilestereo.stereo.refine.stage import RefineStage
from tilestereo.stereo.refine.task import ChunkRequest

_KEPT_BYTES = 5  # a pixel


class DisparityStage(Stage[ChunkRequest, Kept]):
    """Stands in for a `RefineStage`, and learns where on the map each chunk's points lie.

    Attributes:
        extents: float64 (chunk, 4), as `task.Kept.extent`, once the stage has ended.
    """

    def __init__(self, pair: PairPlan, refine: RefineStage) -> None:
        super().__init__(refine.name, refine.grid, refine.after)
        self.pair = pair
        self.refine = refine
        self.kernels = refine.kernels
        self.extents: Array = np.empty((0, 4))

    def task(self, storage: Storage) -> Callable[[ChunkRequest], Kept]:
        """Returns the refinement of one chunk."""
        assert self.pair.frame
        self.extents = np.full((len(self.grid), 4), np.nan)
        self.refine.counts = []
        refine = self.refine.task(storage)
        strength = self.pair.match.measured_strength
        return functools.partial(task.keep, refine, storage.scratch, self.grid, self.pair.frame, strength)

    def needs(self, tile: int) -> list[Need]:
        """Returns the neighbours that refinement waits for."""
        return [Need(self, need.part) for need in self.refine.needs(tile)]

    def request(self, tile: int) -> ChunkRequest:
        """Returns where a chunk's decisions lie."""
        return self.refine.request(tile)

    def done(self, tile: int, result: Kept) -> None:
        """Keeps a chunk's extent, and adds its counts."""
        self.extents[tile] = result.extent
        self.refine.add_counts(result.counts)

    def resources(self) -> Resources:
        """Returns those of refinement, with the size of what is kept."""
        resources = self.refine.resources()
        kept = resources.scratch_bytes + _KEPT_BYTES * self.grid.image.area
        return dataclasses.replace(resources, scratch_bytes=kept)
