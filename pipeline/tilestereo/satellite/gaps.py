"""Bridges narrow gaps in an image, such as dead lines and the specks of a mask.

A tie needs a whole patch with data, so one missing pixel in a hundred would leave hardly any.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite import tuning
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
