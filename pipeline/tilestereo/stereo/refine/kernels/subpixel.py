"""Warps RIGHT onto LEFT, and takes one Lucas-Kanade step along the rows. `refine.subpixel` has the method.

Disparities are int32 in SUBPIXEL steps, and grey is uint16. The step is in float32, in a fixed order. Each
loop does one simple thing to one row, so that it is vectorised.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.halo import FIT_COLUMNS, FIT_PAIRS
from tilestereo.stereo.units import NO_DATA

_FRACTION_BITS = SUBPIXEL.bit_length() - 1
_GREY_BITS = 16
_GREY_MASK = 2**_GREY_BITS - 1

# The terms of a sample, which are summed over the window.
_PULL = 0  # gradient x residual
_SIGNAL = 1  # gradient²
_NOISE = 2  # residual²
TERMS = 3

_LAG = 2  # columns that a sample reads to each side
_WINDOW_PAIRS = 2 * FIT_PAIRS + 1
_WINDOW_COLUMNS = 2 * FIT_COLUMNS + 1
TERM_ROWS = _WINDOW_PAIRS + 1  # the window's pairs of rows take turns, and the last row holds their sums

_FAINT = np.float32(tuning.SUBPIXEL_FAINT)
_PRIOR = np.float32(tuning.SUBPIXEL_PRIOR * _WINDOW_PAIRS * _WINDOW_COLUMNS)
_DOUBT = np.float32(tuning.SUBPIXEL_DOUBT)


@inline
def _mean_of_rows(upper: Array, lower: Array, result: Array) -> None:
    """Fills `result` with the mean of two rows of grey, and NO_DATA where either has none."""
    for x in range(result.size):
        mean = np.uint16((np.uint32(upper[x]) + np.uint32(lower[x]) + 1) >> 1)
        result[x] = np.uint16(NO_DATA) if min(upper[x], lower[x]) == NO_DATA else mean


@kernel("void(u2[:,::1], u2[:,::1], i4[:,::1], i8, i4[:,::1], u2[:,::1], u2[:,::1])")
def warp_pairs(
    left: Array, right: Array, disparity: Array, offset: int, work: Array, own: Array, warped: Array
) -> None:
    """Fills `own` with the mean of each pair of LEFT's rows, and `warped` with RIGHT's at its counterparts.

    RIGHT is interpolated linearly, at the mean disparity of the two rows.

    Args:
        left: (height, width), with an even height.
        right: (height, any width).
        disparity: (height, width).
        offset: Column x of `left` is column x + offset of `right`.
        work: int32 (3, the width of the wider image).
        own: (height / 2, width).
        warped: (height / 2, width). It is NO_DATA where either view has none.
    """
    width = left.shape[1]
    last = right.shape[1] - 1
    packed = work[0]  # each column of RIGHT with the next, so that one look-up finds both
    positions = work[1]
    found = work[2]
    for pair in range(len(own)):
        y = 2 * pair
        _mean_of_rows(left[y], left[y + 1], own[pair])
        _mean_of_rows(right[y], right[y + 1], found[: last + 1])
        following = found[1:]
        for x in range(last):
            packed[x] = found[x] | (following[x] << _GREY_BITS)
        packed[last] = NO_DATA  # for positions outside RIGHT, to which ABSENT also leads

        upper = disparity[y]
        lower = disparity[y + 1]
        for x in range(width):
            positions[x] = (x + offset) * SUBPIXEL - (np.int32(upper[x] + lower[x]) >> 1)
            found[x] = min(np.uint32(positions[x] >> _FRACTION_BITS), np.uint32(last))
        for x in range(width):
            v.poke(found, x, v.peek(packed, v.peek(found, x)))

        result = warped[pair]
        for x in range(width):
            before = np.int32(found[x] & _GREY_MASK)
            after = np.int32((found[x] >> _GREY_BITS) & _GREY_MASK)
            fraction = np.int32(positions[x] & (SUBPIXEL - 1))
            rise = np.int32(np.int32(after - before) * fraction + SUBPIXEL // 2) >> _FRACTION_BITS
            result[x] = NO_DATA if min(before, after) == NO_DATA else before + rise


@inline
def _sample_row(own: Array, warped: Array, terms: Array) -> None:
    """Fills `terms` (TERMS, width) for one pair of rows. Entry x is that of column x + _LAG."""
    pulls = terms[_PULL]
    signals = terms[_SIGNAL]
    noises = terms[_NOISE]
    for x in range(own.size - 2 * _LAG):
        least = min(min(own[x], own[x + 1], own[x + 2]), own[x + 3], own[x + 4])
        least = min(min(least, warped[x], warped[x + 1]), warped[x + 2], warped[x + 3], warped[x + 4])
        # The images are compared by their central differences, whose own gradient is a second difference.
        before = np.int32(own[x] + warped[x])
        centre = np.int32(own[x + 2] + warped[x + 2])
        after = np.int32(own[x + 4] + warped[x + 4])
        gradient = np.float32(np.int32(before + after - 2 * centre)) * np.float32(0.25)
        own_rise = np.int32(own[x + 3]) - np.int32(own[x + 1])
        warped_rise = np.int32(warped[x + 3]) - np.int32(warped[x + 1])
        residual = np.float32(np.int32(warped_rise - own_rise))
        size = _FAINT + abs(gradient) + abs(residual)
        weight = np.float32(0 if least == NO_DATA else 1) / (size * size)
        pulls[x] = weight * gradient * residual
        signals[x] = weight * gradient * gradient
        noises[x] = weight * residual * residual


@inline
def _move_row(disparity: Array, own: Array, steps: Array, lowest: int, highest: int) -> None:
    """Adds `steps` to one row of disparities where LEFT has data, and keeps them within the range."""
    for x in range(disparity.size):
        moved = min(max(np.int32(disparity[x] + steps[x]), np.int32(lowest)), np.int32(highest))
        disparity[x] = disparity[x] if own[x] == NO_DATA else moved


@kernel("void(u2[:,::1], u2[:,::1], i8, i8, f4[:,:,::1], i4[::1], i4[:,::1])")
def step(
    own: Array, warped: Array, lowest: int, highest: int, terms: Array, steps: Array, disparity: Array
) -> None:
    """Moves each disparity by the least-squares shift of its window, in place, except near the edges.

    Args:
        own: (height / 2, width), from `warp_pairs`.
        warped: (height / 2, width), from `warp_pairs`.
        lowest: The lowest disparity that may be written.
        highest: The highest disparity that may be written.
        terms: float32 (TERM_ROWS, TERMS, width), all zero.
        steps: int32 (width,), for work.
        disparity: (height, width): that by which RIGHT was warped.
    """
    pairs, width = own.shape
    edge = _LAG + FIT_COLUMNS
    for newest in range(pairs):
        _sample_row(own[newest], warped[newest], terms[newest % _WINDOW_PAIRS])
        pair = newest - FIT_PAIRS
        if pair < FIT_PAIRS:
            continue
        # The rows are added from the top down, so that a sum does not depend on where the frame starts.
        for term in range(TERMS):
            for x in range(width):
                total = np.float32(0)
                for row in range(_WINDOW_PAIRS):
                    total += terms[np.uint64(pair - FIT_PAIRS + row) % np.uint64(_WINDOW_PAIRS), term, x]
                terms[_WINDOW_PAIRS, term, x] = total

        pulls = terms[_WINDOW_PAIRS, _PULL]
        signals = terms[_WINDOW_PAIRS, _SIGNAL]
        noises = terms[_WINDOW_PAIRS, _NOISE]
        for x in range(width - 2 * edge):
            pull = np.float32(0)
            signal = np.float32(0)
            noise = np.float32(0)
            for column in range(_WINDOW_COLUMNS):
                pull += pulls[x + column]
                signal += signals[x + column]
                noise += noises[x + column]
            doubt = _DOUBT * noise + _PRIOR
            shift = pull * signal / (signal * signal + doubt * doubt)
            steps[x] = np.int32(np.rint(np.float32(SUBPIXEL) * shift))
        for y in range(2 * pair, 2 * pair + 2):
            _move_row(disparity[y, edge : width - edge], own[pair, edge:], steps, lowest, highest)
