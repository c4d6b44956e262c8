"""The stage that writes one rectified view where the matcher expects its copy."""

import functools
from collections.abc import Callable

from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.satellite.plan import DsmPlan, PairPlan
from tilestereo.satellite.rectify.task import Rectifier
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.plan import VIEWS, View

_SOURCE_BYTES = 6  # for each pixel of a unit: a turned square of uint16, and the patches that it is read from
_UNIT_BYTES = 12  # for its layers, and their reduction


class RectifyStage(Stage[int, None]):
    """Resamples a raw image's copy, unit by unit."""

    kernels = ("tilestereo.satellite.geometry.warp", "tilestereo.stereo.ingest.kernels")

    def __init__(self, plan: DsmPlan, pair: PairPlan, view: View) -> None:
        self._copy = copy_of(pair.match, view)
        super().__init__("rectify", self._copy.units)
        self._plan = plan
        self._pair = pair
        self._side = VIEWS.index(view)
        self._scale = plan.frame_sample(pair.images) / plan.images[pair.images[self._side]].ground_sample

    def task(self, storage: Storage) -> Callable[[int], None]:
        """Returns the resampling of one unit."""
        assert self._pair.frame
        return functools.partial(
            Rectifier(
                source=self._plan.copy_of(self._pair.images[self._side]),
                target=self._copy,
                folder=self._pair.folder,
                to_source=self._pair.frame.to_images[self._side],
                scale=self._scale,
                used=self._pair.frame.used,
            ),
            storage.scratch,
        )

    def resources(self) -> Resources:
        """Returns the memory for a unit and what it shows of the raw image, and the size of the copy."""
        a_pixel = _SOURCE_BYTES * self._scale**2 + _UNIT_BYTES
        return self._copy.resources(int(a_pixel * self.grid.core(0).area), self._plan.settings.reads_colour)
