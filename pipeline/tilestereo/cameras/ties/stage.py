"""The search for tie points: in an overview of each image, and then in windows at full size."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.ties import tuning
from tilestereo.cameras.ties.task import Window, tie_points
from tilestereo.grid import Box, Grid
from tilestereo.runtime.resources import MIB, Resources
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.stereo.ingest.image_copy import ImageCopy

_OTHER_BYTES = 64 * MIB  # OpenCV's own code, the descriptors, and a part of an image as it is read


class TieStage(Stage[Sequence[Window], Array]):
    """Each task searches one window of each view. By default there is one, for the overviews."""

    kernels = ("tilestereo.stereo.ingest.kernels",)
    unit = "windows"

    def __init__(self, copies: Sequence[ImageCopy], windows: Sequence[Sequence[Window]] = ()) -> None:
        self.windows = windows or [[Window.overview(copy) for copy in copies]]
        super().__init__("tie points", Grid((1, len(self.windows)), (1, 1)))
        self._copies = copies

    def task(self, storage: Storage) -> Callable[[Sequence[Window]], Array]:
        """Returns the search of one pair of windows."""
        return functools.partial(tie_points, storage.scratch, self._copies)

    def request(self, tile: int) -> Sequence[Window]:
        """Returns the windows."""
        return self.windows[tile]

    def describe(self, tile: int) -> str:
        """Names the window of LEFT."""
        return f"{self.title} in {self.windows[tile][0].box}"

    def resources(self) -> Resources:
        """Returns the memory of SIFT for the largest window."""
        pixels = max(window.reduced.area for pair in self.windows for window in pair)
        return Resources(tuning.SIFT_BYTES * pixels + _OTHER_BYTES)

    def ties(self) -> Array:
        """Returns (4, n): those of all the windows, once the stage has ended."""
        return np.hstack([self.results[tile] for tile in self.tiles()])


def windows_around(ties: Array, copies: Sequence[ImageCopy], scale: float) -> list[list[Window]]:
    """Returns pairs of windows around tie points that are spread over LEFT.

    Args:
        ties: (4, n), all true.
        copies: Of both views.
        scale: RIGHT's pixels along the side of one of LEFT's. The finer view is reduced to about the other.
    """
    left = ties[:2]
    cells = (left - left.min(axis=1, keepdims=True)) / (np.ptp(left, axis=1, keepdims=True) + 1)
    cells *= tuning.WINDOWS_A_SIDE
    central_first = np.argsort(np.hypot(*cells % 1 - 0.5))
    _, chosen = np.unique(cells.astype(int)[:, central_first], axis=1, return_index=True)
    factors = max(round(1 / scale), 1), max(round(scale), 1)
    # Larger windows would overlap, and search the same pixels several times.
    largest = math.sqrt(copies[0].units.image.area) / tuning.WINDOWS_A_SIDE
    sides = min(tuning.WINDOW * factors[0], largest) * np.array([1, scale])
    pairs = []
    for tie in ties[:, central_first[chosen]].T.astype(int).reshape(-1, 2, 2).tolist():
        pair = []
        for (x, y), side, factor, copy in zip(tie, sides.astype(int).tolist(), factors, copies, strict=True):
            box = Box(y, x, y, x).grown(side // 2, side // 2).clipped(copy.units.image)
            pair.append(Window(box, factor))
        pairs.append(pair)
    return pairs
