"""Bridges narrow gaps in an image, such as dead lines and the specks of a mask.

A tie point needs a whole patch with data, and an interpolated pixel needs 16, so each gap would spoil far
more than itself.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.hull import box_around
from tilestereo.stereo.rectify.task import CUBIC_REACH, sampled
from tilestereo.stereo.units import NO_DATA


def bridged(grey: Array) -> Array:
    """Returns a uint16 image whose narrow gaps are interpolated, down the columns and then along the rows."""
    grey = grey.copy()
    for lines in grey, grey.T:
        _bridge_columns(lines)
    return grey


def _bridge_columns(grey: Array) -> None:
    """Interpolates in place each short run of NO_DATA that has data above and below it."""
    has_data = grey != NO_DATA
    is_above_gap = has_data
    for length in range(1, tuning.WIDEST_GAP + 1):
        is_above_gap = is_above_gap[:-1] & ~has_data[length:]
        rows, columns = np.nonzero(is_above_gap[:-1] & has_data[length + 1 :])
        line = np.linspace(grey[rows, columns], grey[rows + length + 1, columns], length + 2)
        grey[rows + np.arange(length + 2)[:, None], columns] = np.rint(line)


def sampled_up_to_gaps(grey: Array, pixels: Array) -> Array:
    """Returns what `sampled` does, but beside a narrow gap a place has data if its nearest pixel has."""
    levels = sampled(grey, pixels)
    is_lost = levels == NO_DATA
    if not is_lost.any():
        return levels
    for coordinates, side in zip(pixels, grey.shape, strict=True):
        is_lost &= (coordinates >= 0) & (coordinates <= side - 1)
    rows, columns = np.rint(pixels[:, is_lost]).astype(np.int32)
    is_lost[is_lost] = grey[rows, columns] != NO_DATA
    if not is_lost.any():
        return levels
    places = pixels[:, is_lost]
    box = box_around(places, CUBIC_REACH + tuning.WIDEST_GAP).clipped(Box(0, 0, *grey.shape))
    places -= np.array([[box.top], [box.left]], np.float32)
    levels[is_lost] = sampled(bridged(grey[box.slices]), np.ascontiguousarray(places[:, None]))[0]
    return levels
