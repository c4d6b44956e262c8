"""The stage that writes a surface model's layers."""

from collections.abc import Callable, Sequence

from tilestereo.runtime.output import Chunk, OutputStage
from tilestereo.runtime.stage import Storage
from tilestereo.satellite.alignment.stage import AlignmentStage
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.satellite.layers import CellFlag, layers_of
from tilestereo.satellite.plan import DsmPlan
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.drawing import DRAWING_BYTES, Shift, source_of
from tilestereo.satellite.surface.ortho import OrthoView
from tilestereo.satellite.surface.task import SurfaceRequest, SurfaceTask, window_of
from tilestereo.stereo.rectify.stage import SAMPLING_KERNELS
from tilestereo.storage.heights import WORKING_BYTES

_PAIR_BYTES = 5  # for each cell of a chunk's window, for each pair
_WINDOW_BYTES = 56  # and for all steps together


class SurfaceStage(OutputStage[SurfaceRequest]):
    """Draws, fuses and fills each chunk."""

    kernels = (
        "tilestereo.satellite.geometry.kernels",
        "tilestereo.satellite.surface.kernels",
        SAMPLING_KERNELS,
    )

    def __init__(
        self, site: Site, plan: DsmPlan, pairs: Sequence[DisparityStage], alignment: AlignmentStage
    ) -> None:
        super().__init__("surface", plan.grid, after=[*pairs, alignment])
        self.layers = layers_of(len(plan.chosen), site.datum)  # the same if a pair has been left out
        self._site = site
        self._plan = plan
        self._pairs = pairs
        self._alignment = alignment

    def task(self, storage: Storage) -> Callable[[SurfaceRequest], Chunk]:
        """Returns the work on one chunk."""
        plan = self._plan
        has_masks = any(image.has_mask for image in self._site.images)
        fine_cell = plan.resolution / plan.parts
        return SurfaceTask(
            storage.scratch, self.layers, plan.cells, plan.parts, fine_cell, self._site.geoid, has_masks
        )

    def request(self, tile: int) -> SurfaceRequest:
        """Returns the pairs that reach a chunk, and their images, the nearest to the nadir first."""
        plan = self._plan
        fine = plan.cells.divided(plan.parts)
        core = self.grid.core(tile)
        window = window_of(core.enlarged(plan.parts))
        sources = []
        weights = []
        views: dict[int, tuple[SmoothMap, Shift]] = {}
        for stage, shift in zip(self._pairs, self._alignment.shifts, strict=True):
            source = source_of(stage, fine, window, shift)
            if source.chunks:
                sources.append(source)
                weights.append(stage.pair.weight)
                for image, from_ground in zip(stage.pair.images, source.frame.from_ground, strict=True):
                    views.setdefault(image, (from_ground, shift))
        # All copies share one scale of grey, so one image's units serve them all.
        stats = plan.images[min((pair.images[0] for pair in plan.pairs), key=self._off_nadir)].stats
        assert stats
        ortho = [
            OrthoView(plan.copy_of(image), stats.knots, *views[image])
            for image in sorted(views, key=self._off_nadir)
        ]
        return SurfaceRequest(core, sources, weights, ortho)

    def task_memory(self) -> int:
        """Returns the memory for every pair's heights around a chunk, and for the steps on them."""
        window = window_of(self.grid.core(0).enlarged(self._plan.parts)).grown(tuning.BLOCK, tuning.BLOCK)
        return (
            max(DRAWING_BYTES, WORKING_BYTES) + (_PAIR_BYTES * len(self._pairs) + _WINDOW_BYTES) * window.area
        )

    def cell_counts(self) -> dict[str, int]:
        """Returns how many cells there are in all, and with each flag."""
        by_flag = {flag.name.lower(): self.counts[flag] for flag in CellFlag}
        return {"all": self.grid.image.area, **by_flag}

    def _off_nadir(self, image: int) -> float:
        """Returns an image's angle from the nadir."""
        return round(self._site.images[image].look.off_nadir, 3)
