"""Strips of the reduced images, and their contrast."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.units import IMAGE_REACH, NO_DATA

_MID_GREY = 2**15
_BRIGHTEST = 2**16 - 1


class Strip(NamedTuple):
    """Some columns of an image, with a halo of IMAGE_REACH rows above and below."""

    grey: Array  # uint16 (rows + 2 * IMAGE_REACH, columns)
    start: int  # the image's column at which it starts

    @property
    def stop(self) -> int:
        """The image's column after the strip's last."""
        return int(self.start + self.grey.shape[1])

    def cut(self, start: int, stop: int) -> Array:
        """Returns these columns of the image with a halo of IMAGE_REACH, and no data beyond the strip."""
        left = start - IMAGE_REACH
        right = stop + IMAGE_REACH
        result = np.full((len(self.grey), right - left), NO_DATA, np.uint16)
        first = max(left, self.start)
        last = min(right, self.stop)
        if first < last:
            result[:, first - left : last - left] = self.grey[:, first - self.start : last - self.start]
        return result

    def part(self, box: Box) -> "Strip":
        """Returns a box of the strip, with the rows of its halo. The box counts from the strip's top left."""
        return Strip(
            self.grey[box.top : box.bottom + 2 * IMAGE_REACH, box.left : box.right], self.start + box.left
        )


def absolute_steps(grey: Array, axis: int) -> Array:
    """Returns as int32 how much each pixel differs from the one before it, or zero if either has no data."""
    lines = grey.swapaxes(0, axis)
    darker = np.minimum(lines[1:], lines[:-1])
    differences = np.maximum(lines[1:], lines[:-1]) - darker
    differences[darker == NO_DATA] = 0
    steps = np.zeros(grey.shape, np.int32)
    steps.swapaxes(0, axis)[1:] = differences
    return steps


def _amplified(strip: Strip, gain: int) -> Strip:
    """Returns a strip whose differences from its mean are multiplied by `gain`, around mid-grey."""
    mean = int(strip.grey.sum()) // max(1, int(np.count_nonzero(strip.grey != NO_DATA)))
    amplified = (strip.grey.astype(np.int32) - mean) * gain + _MID_GREY
    grey = np.minimum(np.maximum(amplified, NO_DATA + 1), _BRIGHTEST).astype(np.uint16)
    grey[strip.grey == NO_DATA] = NO_DATA
    return Strip(grey, strip.start)


def raise_contrast(left: Strip, right: Strip) -> tuple[Strip, Strip]:
    """Returns both strips, amplified alike if reduction has left little contrast between LEFT's pixels."""
    steps = absolute_steps(left.grey, axis=1)
    wanted_gain = tuning.TARGET_CONTRAST * int(np.count_nonzero(steps)) // max(1, int(steps.sum()))
    gain = min(tuning.MAX_CONTRAST_GAIN, wanted_gain)
    if gain <= 1:
        return left, right
    return _amplified(left, gain), _amplified(right, gain)
