"""A sign test of whether two views share their fine detail at given disparities."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.survey.kernels.correlation import square_sum
from tilestereo.stereo.survey.tuning import AGREEMENT_RADIUS
from tilestereo.stereo.units import ABSENT, IMAGE_REACH, NO_DATA

# A table's entry holds three sums. From its low bits up: the comparisons; those in which LEFT has the sign
# of the pixel before; and agreements less disagreements.
_COUNT_BITS = 21


@inline
def _second_differences(grey: Array, at: int) -> tuple[int, int]:
    """Returns the second differences down and across at a flat index, or zeros next to missing data."""
    above = v.peek(grey, at - grey.shape[1])
    below = v.peek(grey, at + grey.shape[1])
    before = v.peek(grey, at - 1)
    after = v.peek(grey, at + 1)
    twice_centre = 2 * v.peek(grey, at)
    has_data = min(min(above, below), min(min(before, after), twice_centre)) != NO_DATA
    down = above + below - twice_centre
    across = before + after - twice_centre
    return (down, across) if has_data else (0, 0)


@kernel("void(u2[:,::1], u2[:,::1], i4[:,::1], i8, i8[:,::1], f4[:,::1])")
def agreement(left: Array, right: Array, disparity: Array, offset: int, table: Array, scores: Array) -> None:
    """Fills `scores` with how much more often than not the views' second differences have the same sign.

    A score is in standard deviations of chance, over the matches within AGREEMENT_RADIUS. In a smooth
    image, such as cloud, a sign lasts for several pixels, and chance goes further by as much.

    Args:
        left: uint16 (height, width), plus a halo of IMAGE_REACH.
        right: uint16, the same rows with that halo, over all the columns that the matches meet.
        disparity: int32 (height, width), in SUBPIXEL steps, or ABSENT.
        offset: At a disparity of zero, column x of `left` is column x + offset of `right`.
        table: int64, 2 * AGREEMENT_RADIUS + 1 larger than `disparity`; zero at first and overwritten.
        scores: float32 (height, width).
    """
    height, width = disparity.shape
    table_width = table.shape[1]
    for y in range(height + AGREEMENT_RADIUS):
        running = 0
        for x in range(width + AGREEMENT_RADIUS):
            if y < height and x < width and v.peek(disparity, y * width + x) != ABSENT:
                position = (x + offset) * SUBPIXEL - v.peek(disparity, y * width + x)
                there = (y + IMAGE_REACH) * right.shape[1] + IMAGE_REACH + position // SUBPIXEL
                fraction = position % SUBPIXEL
                here = (y + IMAGE_REACH) * left.shape[1] + IMAGE_REACH + x
                own = _second_differences(left, here)
                earlier = (
                    _second_differences(left, here - left.shape[1])[0],
                    _second_differences(left, here - 1)[1],
                )
                before = _second_differences(right, there)
                after = _second_differences(right, there + 1)
                for axis in range(2):
                    other = before[axis] * (SUBPIXEL - fraction) + after[axis] * fraction
                    sign = min(max(own[axis] * other, -1), 1)
                    lasting = abs(sign) if own[axis] * earlier[axis] > 0 else 0
                    running += (sign << 2 * _COUNT_BITS) + (lasting << _COUNT_BITS) + abs(sign)
            at = (y + AGREEMENT_RADIUS + 1) * table_width + x + AGREEMENT_RADIUS + 1
            v.poke(table, at, v.peek(table, at - table_width) + running)
    for y in range(height):
        for x in range(width):
            packed = square_sum(table, y * table_width + x, 2 * AGREEMENT_RADIUS + 1)
            lead = packed >> 2 * _COUNT_BITS
            comparisons = max(packed % (1 << _COUNT_BITS), 1)
            changing = comparisons - (packed >> _COUNT_BITS) % (1 << _COUNT_BITS)
            discount = np.float32(min(2 * changing, comparisons)) / np.float32(comparisons)
            scores[y, x] = discount * np.float32(lead) / np.sqrt(np.float32(comparisons))
