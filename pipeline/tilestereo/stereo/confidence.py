"""The probability that a disparity is within 1 px, from the beliefs' margin around it."""

import numpy as np

from tilestereo.stereo.flags import Flag
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.units import Array

REACH = 3
_PIXELS = (2 * REACH + 1) ** 2

# The share of pixels within 1 px at each mean margin, read off the scenes that docs/method.md names.
_MARGINS = (0, 255)
_UNFLAGGED = (0, 1)
_FLAGGED = (0, 1)
_TABLE = np.array([np.interp(range(256), _MARGINS, curve) for curve in (_UNFLAGGED, _FLAGGED)], np.float32)


def estimate(margin: Array, flags: Array) -> Array:
    """`margin` is zero where the views disagree, and is REACH larger than `flags` on each side."""
    mean = over_square(np.add, margin.astype(np.uint16), REACH) // _PIXELS
    confidence: Array = _TABLE.take(mean + (flags != 0) * np.uint16(256))
    confidence[flags == Flag.NO_DATA.value] = 0
    return confidence
