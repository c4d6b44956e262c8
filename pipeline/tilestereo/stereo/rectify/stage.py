"""The stage that writes one rectified view where the matcher expects its copy."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence

from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.plan import MatchPlan, View
from tilestereo.stereo.rectify.task import Rectifier

SAMPLING_KERNELS = "tilestereo.stereo.rectify.kernels"
_SOURCE_BYTES = 6  # for each pixel of a unit: a turned square of uint16, and the patches that it is read from
_UNIT_BYTES = 12  # for its layers, and their reduction


class RectifyStage(Stage[int, None]):
    """Resamples a raw image's copy, unit by unit.

    Args:
        plan: Of the rectified pair's match.
        view: The view to write.
        scale: The raw pixels along the side of a rectified one.
    """

    kernels: Sequence[str] = (SAMPLING_KERNELS, "tilestereo.stereo.ingest.kernels")

    def __init__(self, plan: MatchPlan, view: View, scale: float) -> None:
        self.target = copy_of(plan, view)
        super().__init__("rectify", self.target.units)
        self.scale = scale
        self._reads_colour = plan.settings.reads_colour

    @abstractmethod
    def rectifier(self) -> Rectifier:
        """Returns the task. It is asked for only once the pair's geometry is known."""

    def task(self, storage: Storage) -> Callable[[int], None]:
        """Returns the resampling of one unit."""
        return functools.partial(self.rectifier(), storage.scratch)

    def resources(self) -> Resources:
        """Returns the memory for a unit and what it shows of the raw image, and the size of the copy."""
        a_pixel = _SOURCE_BYTES * self.scale**2 + _UNIT_BYTES
        return self.target.resources(int(a_pixel * self.grid.core(0).area), self._reads_colour)
