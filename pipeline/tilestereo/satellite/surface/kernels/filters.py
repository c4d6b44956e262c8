"""Filters on heights, along rows or columns. `surface.filters` has the methods.

Arrays are float32 and flat, with NaN for no height. `step` is the distance between a filter's taps: a number
of columns, or of rows times the width. What a filter cannot reach at both ends stays as it was.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.simd.jit import inline, kernel

RUN = 512  # values that stay in the first cache
MEDIAN_TAPS = 2 * tuning.MEDIAN_RADIUS + 1


@kernel("void(f4[::1], i8, f4[:,::1], f4[::1])")
def median(values: Array, step: int, work: Array, result: Array) -> None:
    """Takes the median of the taps, in which the middle one stands in for any without a height.

    `work` is float32 (MEDIAN_TAPS, RUN).
    """
    reach = tuning.MEDIAN_RADIUS * step
    for start in range(reach, values.size - reach, RUN):
        count = min(RUN, values.size - reach - start)
        own = values[start:]
        for tap in range(MEDIAN_TAPS):
            other = values[start - reach + tap * step :]
            row = work[tap]
            for at in range(count):
                row[at] = other[at] if other[at] == other[at] else own[at]
        # A selection sort, as far as the middle.
        for rank in range(tuning.MEDIAN_RADIUS + 1):
            least = work[rank]
            for tap in range(rank + 1, MEDIAN_TAPS):
                row = work[tap]
                for at in range(count):
                    first = least[at]
                    second = row[at]
                    least[at] = first if first < second else second
                    row[at] = second if first < second else first
        middle = work[tuning.MEDIAN_RADIUS]
        out = result[start:]
        for at in range(count):
            out[at] = middle[at] if own[at] == own[at] else own[at]


@kernel("void(f4[::1], i8, f4[::1], f4[::1], f4[::1])")
def total_sigma(values: Array, width: int, own_sigma: Array, doubt: Array, result: Array) -> None:
    """Adds in quadrature `own_sigma`, and shares of `doubt` and of the larger second difference."""
    reach = tuning.EDGE_DISTANCE * width
    own = values[reach:]
    below = values[2 * reach :]
    left = values[reach - tuning.EDGE_DISTANCE :]
    right = values[reach + tuning.EDGE_DISTANCE :]
    own_sigma = own_sigma[reach:]
    doubt = doubt[reach:]
    result = result[reach:]
    for at in range(below.size):
        bend = _larger(np.float32(0), (values[at] - own[at]) + (below[at] - own[at]))
        bend = _larger(bend, (left[at] - own[at]) + (right[at] - own[at]))
        of_edge = np.float32(tuning.EDGE_SHARE) * bend
        of_fill = np.float32(tuning.DOUBT_SHARE) * doubt[at]
        total = np.sqrt(own_sigma[at] * own_sigma[at] + of_edge * of_edge + of_fill * of_fill)
        result[at] = total if own[at] == own[at] else own[at]


@inline
def _larger(size: np.float32, difference: np.float32) -> np.float32:
    """Returns the larger of a size and of a difference's, which may be NaN."""
    return abs(difference) if abs(difference) > size else size
