"""Telling alpha from a measured band, such as infrared.

GDAL and tifffile label the last of four bands as alpha whatever it holds, and an array has no labels.
"""

from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.images.sampling import sample_strips

# Shares of the pixels that are not zero.
_MOST_AT_HIGHEST = 1 / 2  # in a measured band
_LEAST_ROUGH = 1 / 10
_FLOAT_LEVELS = 255  # into which the range of floats is divided, as they may once have been bytes


def is_alpha(read_band: Callable[[slice, slice], Array], shape: tuple[int, int]) -> bool:
    """Returns whether a band that may be alpha is: it is mostly opaque, or fades smoothly.

    Args:
        read_band: Reads a window of the band, (y, x), in its own type.
        shape: The image's height and width.
    """
    strips = sample_strips(read_band, shape)
    first = next(strips)
    is_whole = first.dtype.kind in "iu"
    opaque = np.iinfo(first.dtype).max if is_whole else 1
    if (first == opaque).all():  # the usual case, which then takes no more reading
        return True
    sample = np.nan_to_num(np.vstack([first, *strips]).astype(np.float64))
    shown = sample[:, 1:-1] != 0
    if not shown.any():
        return True
    highest = sample.max()
    level = 1 if is_whole else highest / _FLOAT_LEVELS
    rough = np.abs(np.diff(sample, 2)) > 1.5 * level  # rounding bends a ramp by one level
    at_highest = sample[:, 1:-1] == highest
    return bool(at_highest[shown].mean() > _MOST_AT_HIGHEST or rough[shown].mean() < _LEAST_ROUGH)
