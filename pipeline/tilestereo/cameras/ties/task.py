"""Finds the tie points between a window of each raw image, with SIFT (Lowe, 2004)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.ties import tuning
from tilestereo.grid import Box
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

_READ_AT_ONCE = 1024  # px a side
_STRETCH_PERCENTILES = 0.5, 99.5
_EDGE = np.ones((9, 9), np.uint8)  # no feature is taken so near to a pixel without data


class Window(NamedTuple):
    """A part of a raw image, and the factor by which it is reduced for the search."""

    box: Box
    factor: int

    @classmethod
    def overview(cls, copy: ImageCopy) -> "Window":
        """Returns a whole image. A large one's factor is a multiple of that of its small copy."""
        factor = math.ceil(math.sqrt(copy.units.image.area / tuning.OVERVIEW_PIXELS))
        small = max(copy.factors)
        return cls(copy.units.image, factor + -factor % small if factor > small else factor)

    @property
    def reduced(self) -> Box:
        """The box in the reduced image."""
        return self.box.reduced((self.factor, self.factor))


def _read(scratch: Scratch, copy: ImageCopy, window: Window) -> Array:
    """Returns a window's reduced grey as uint16, which is read part by part."""
    from tilestereo.stereo.ingest.resample import reduced  # a kernel, which the driver can do without

    is_small_enough = not any(window.factor % factor for factor in copy.factors)
    read, done = (copy.read_small, copy.factors) if is_small_enough else (copy.read, (1, 1))
    rest = window.factor // done[0], window.factor // done[1]
    grey = np.empty(window.reduced.shape, np.uint16)
    side = max(1, _READ_AT_ONCE // max(rest))
    for part in window.reduced.cut((side, side)):
        source = read(scratch, part.enlarged(window.factor).reduced(done))
        grey[part.within(window.reduced)] = reduced(source, rest)
    return grey


def _features(scratch: Scratch, copy: ImageCopy, window: Window) -> tuple[Array, Array | None]:
    """Returns (2, n) x and y in the whole image, and (n, 128) descriptors if there are any."""
    cv2 = opencv()
    grey = _read(scratch, copy, window)
    has_data = grey != NO_DATA
    if not has_data.any():
        return np.empty((2, 0)), None
    black, white = np.percentile(grey[has_data], _STRETCH_PERCENTILES)
    stretched = ((grey.astype(np.float32) - black) * (255 / max(white - black, 1))).clip(0, 255)
    sift = cv2.SIFT_create(
        tuning.FEATURES if window.box == copy.units.image else tuning.WINDOW_FEATURES,
        contrastThreshold=tuning.LEAST_CONTRAST,
        enable_precise_upscale=True,
    )
    points, descriptors = sift.detectAndCompute(
        stretched.round().astype(np.uint8), cv2.erode(has_data.view(np.uint8), _EDGE)
    )
    places = np.reshape([point.pt for point in points], (-1, 2)) + window.reduced[1::-1]
    return (places.T + 0.5) * window.factor - 0.5, descriptors


def tie_points(scratch: Scratch, copies: Sequence[ImageCopy], windows: Sequence[Window]) -> Array:
    """Returns (4, n): x and y in LEFT and then in RIGHT. Some are false."""
    (left, left_descriptors), (right, right_descriptors) = (
        _features(scratch, copy, window) for copy, window in zip(copies, windows, strict=True)
    )
    if left.shape[1] < 1 or right.shape[1] < 2:
        return np.empty((4, 0))
    nearest = opencv().BFMatcher().knnMatch(left_descriptors, right_descriptors, k=2)
    clear = [best for best, next_best in nearest if best.distance < tuning.RATIO * next_best.distance]
    # Each place in RIGHT keeps its best match: many that share one would pass for an epipole.
    clear.sort(key=lambda match: -match.distance)
    unique = {tuple(right[:, match.trainIdx]): match.queryIdx for match in clear}
    ties = [(*left[:, index], *place) for place, index in unique.items()]
    return np.reshape(sorted(ties), (-1, 4)).T
