"""The four input channels of the learned descriptor, which do not depend on brightness."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.nets.squash import SQUASHED_ZERO, squash
from tilestereo.simd.jit import kernel, routine
from tilestereo.stereo.units import GREY_LEVEL, INPUT_REACH, NO_DATA

NEAR_REACH = 2  # px: the radius of the smaller mean
SUM_ROWS = 3  # the tallies of columns for both means, and those of runs of columns

_RUN = 4  # columns that are summed first; the wide window is four such runs and one more column
_INVERSE_KNEE = np.float32(1 / GREY_LEVEL)
_ALL_ZERO = np.uint32(SQUASHED_ZERO * 0x01010101)

# A tally holds a sum of grey in its low bits, and above them the number of its pixels that have data.
_COUNT_SHIFT = np.uint32(24)
_SUM_MASK = np.uint32(2**24 - 1)


@routine
def _tally(grey: int) -> np.uint32:
    """Returns the tally of one pixel."""
    return np.uint32(np.uint32(grey) | (np.uint32(grey != NO_DATA) << _COUNT_SHIFT))


@routine
def _above_mean(grey: int, total: np.uint32, count: np.uint32) -> np.uint32:
    """Returns the byte for `grey` less the mean of `count` pixels whose sum is `total`."""
    excess = np.int32(np.int32(grey) * np.int32(count) - np.int32(total))
    return squash(np.float32(excess) / np.float32(np.int32(count)), _INVERSE_KNEE)


@routine
def _gradient(before: int, after: int) -> np.uint32:
    """Returns the byte for the central difference, which is zero if a neighbour has no data."""
    step = np.int32(np.int32(after) - np.int32(before)) if min(before, after) != NO_DATA else np.int32(0)
    return squash(np.float32(step), _INVERSE_KNEE / np.float32(2))


@routine
def _tally_columns(tallies: Array, grey: Array) -> None:
    """Writes the tally of each column of `grey`."""
    for x in range(len(tallies)):
        tallies[x] = 0
    for y in range(len(grey)):
        for x in range(len(tallies)):
            tallies[x] += _tally(grey[y, x])


@routine
def _move_down(tallies: Array, leaving: Array, entering: Array) -> None:
    """Moves the tallies of the columns down by a row."""
    for x in range(len(entering)):
        tallies[x] += _tally(entering[x]) - _tally(leaving[x])


@routine
def _write_row(above: Array, row: Array, below: Array, sums: Array, words: Array) -> None:
    """Writes the words of a row, from three rows of grey and the tallies of the columns around them."""
    near, wide, runs = sums[0], sums[1], sums[2]
    for x in range(len(row) - _RUN):
        runs[x] = wide[x] + wide[x + 1] + wide[x + 2] + wide[x + 3]
    for x in range(len(words)):
        at = x + INPUT_REACH
        grey = row[at]
        small = np.uint32(near[at - 2] + near[at - 1] + near[at] + near[at + 1] + near[at + 2])
        # One tally could not hold the whole window.
        left = np.uint32(runs[x] + runs[x + _RUN])
        right = np.uint32(runs[at] + runs[at + _RUN] + wide[at + INPUT_REACH])
        total = (left & _SUM_MASK) + (right & _SUM_MASK)
        count = (left >> _COUNT_SHIFT) + (right >> _COUNT_SHIFT)
        word = _above_mean(grey, small & _SUM_MASK, small >> _COUNT_SHIFT)
        word |= _above_mean(grey, total, count) << np.uint32(8)
        word |= _gradient(row[at - 1], row[at + 1]) << np.uint32(16)
        word |= _gradient(above[at], below[at]) << np.uint32(24)
        words[x] = np.uint32(word) if grey != NO_DATA else _ALL_ZERO


@kernel("void(Array(uint16, 2, 'C', readonly=True), int64, int64, uint32[:, ::1], uint32[:, ::1], int64)")
def write_inputs(grey: Array, top: int, bottom: int, sums: Array, plane: Array, left: int) -> None:
    """Writes the inputs of the rows from `top` to `bottom`. Calls must go through the rows in order, from 0.

    Args:
        grey: uint16, with a halo of INPUT_REACH, which `top` and `bottom` do not count.
        top: The first row.
        bottom: The row after the last.
        sums: uint32 (SUM_ROWS, the width of `grey`), which carries the tallies from call to call.
        plane: uint32. Its rows wrap around, as in a ring.
        left: The column of `plane` that gets the first pixel.
    """
    right = left + grey.shape[1] - 2 * INPUT_REACH
    near, wide = sums[0], sums[1]
    for y in range(top, bottom):
        at = y + INPUT_REACH
        if y == 0:
            _tally_columns(wide, grey[: 2 * INPUT_REACH + 1])
            _tally_columns(near, grey[at - NEAR_REACH : at + NEAR_REACH + 1])
        else:
            _move_down(wide, grey[at - INPUT_REACH - 1], grey[at + INPUT_REACH])
            _move_down(near, grey[at - NEAR_REACH - 1], grey[at + NEAR_REACH])
        _write_row(grey[at - 1], grey[at], grey[at + 1], sums, plane[y % len(plane), left:right])
