"""The median of 3 x 3 pixels, which removes the stray choices of single pixels."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import NO_DATA


@inline
def _middle(a: np.int32, b: np.int32, c: np.int32) -> np.int32:
    """Returns the median of three values."""
    return max(min(a, b), min(max(a, b), c))


@inline
def _sorted(values: Array, grey: Array, x: int, own: np.int32) -> tuple[np.int32, np.int32, np.int32]:
    """Returns three pixels of a row from `x` on, in order. `own` stands in for one without data."""
    a, b, c = values[x], values[x + 1], values[x + 2]
    a = own if grey[x] == NO_DATA else a
    b = own if grey[x + 1] == NO_DATA else b
    c = own if grey[x + 2] == NO_DATA else c
    return min(a, b, c), _middle(a, b, c), max(a, b, c)


@kernel("void(i4[:,::1], u2[:,::1], UniTuple(i8, 4), i4[:,::1])")
def median(disparity: Array, grey: Array, box: tuple[int, int, int, int], result: Array) -> None:
    """Writes the median at each pixel of a box that has data. All arrays extend at least 1 px beyond it."""
    top, left, bottom, right = box
    before = left - 1
    for y in range(top, bottom):
        above, level, below = disparity[y - 1, before:], disparity[y, before:], disparity[y + 1, before:]
        grey_above, own_grey, grey_below = grey[y - 1, before:], grey[y, before:], grey[y + 1, before:]
        row = result[y, left:]
        for x in range(right - left):
            own = level[x + 1]
            low0, middle0, high0 = _sorted(above, grey_above, x, own)
            low1, middle1, high1 = _sorted(level, own_grey, x, own)
            low2, middle2, high2 = _sorted(below, grey_below, x, own)
            middle = _middle(
                max(low0, low1, low2), _middle(middle0, middle1, middle2), min(high0, high1, high2)
            )
            row[x] = own if own_grey[x + 1] == NO_DATA else middle
