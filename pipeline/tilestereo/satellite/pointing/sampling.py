"""Reads windows of an image as they look in a frame. Importing this loads Numba."""

import math
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Shape
from tilestereo.satellite.pointing import tuning
from tilestereo.satellite.pointing.frame import Placement
from tilestereo.satellite.pointing.kernels.warp import warp
from tilestereo.satellite.views import RawView
from tilestereo.stereo.ingest.narrow_gaps import bridged
from tilestereo.stereo.ingest.resample import reduced
from tilestereo.storage.scratch import Scratch

_TAP_REACH = 3  # pixels around a place that its interpolation may read
_SLIGHT_ENLARGING = 0.25  # samples may lie closer than the pixels that are read, by this share of one


@dataclass(frozen=True)
class FramedView:
    """One image, seen in a frame."""

    view: RawView
    scratch: Scratch
    placement: Placement
    is_cubic: bool = False  # linear interpolation is enough for a search to a whole pixel

    def read(self, step: int, box: Box) -> Array:
        """Returns as uint16 a box of the frame reduced by `step`."""
        window: Array = self.windows(step * np.array([[box.top], [box.left]]), box.shape, step)[0]
        return window

    def windows(self, starts: Array, shape: Shape, step: int = 1) -> Array:
        """Returns uint16 (count, *shape): the windows that start at points of the frame, (2, count).

        Their pixels lie `step` apart. Windows that are near to each other share one read.
        """
        windows = np.empty((starts.shape[1], *shape), np.uint16)
        pixels = self.placement.to_image(starts)
        rows, columns = (pixels - pixels.min(axis=1, keepdims=True, initial=np.inf)) // tuning.READ_SIDE
        cells = rows + 1j * columns
        for cell in set(cells.tolist()):
            windows[cells == cell] = self._near_windows(pixels[:, cells == cell], shape, step)
        return windows

    def _near_windows(self, pixels: Array, shape: Shape, step: int) -> Array:
        """Returns the windows that start at these pixels of the image, from a single read."""
        spacing = step * self.placement.scale
        is_small = spacing / max(self.view.factors) + _SLIGHT_ENLARGING >= 1
        stored = self.view.factors if is_small else (1, 1)
        further = max(1, math.floor(spacing / max(stored) + _SLIGHT_ENLARGING))
        factors = further * np.reshape(stored, (2, 1))
        starts = (pixels + 0.5) / factors - 0.5
        steps = step * self.placement.steps / factors

        sides = steps * shape
        first = np.floor(starts.min(axis=1) + sides.clip(max=0).sum(axis=1)) - _TAP_REACH
        last = np.ceil(starts.max(axis=1) + sides.clip(min=0).sum(axis=1)) + _TAP_REACH
        box = Box(*(further * int(edge) for edge in (*first, *last)))
        grey = (self.view.read_small if is_small else self.view.read)(self.scratch, box)
        grey = bridged(reduced(grey, (further, further)) if further > 1 else grey)

        windows = np.empty((pixels.shape[1], *shape), np.uint16)
        warp(grey, np.ascontiguousarray(starts - first[:, None]), steps, self.is_cubic, windows)
        return windows
