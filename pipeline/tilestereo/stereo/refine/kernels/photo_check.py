"""Computes the sums over blocks from which `stereo.refine.photo_check` tells whether the views match.

Every second row is sampled, and each pixel of it has a gradient across and one down.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.matching.kernels.census import clipped_rise
from tilestereo.stereo.refine.halo import BLOCK, FRAME
from tilestereo.stereo.refine.tuning import PHOTO_LOST_FACTOR, PHOTO_NOISE
from tilestereo.stereo.units import GREY_LEVEL

ROW_STEP = 2
STEEPEST = 10 * GREY_LEVEL  # a gradient is clipped here, so that no one edge decides

# The sums over a block's gradients. In the first two, each weighs as much as in the view where it is weaker.
WEIGHT = 0  # of all of them
OPPOSED = 1  # of those that rise in one view and fall in the other
LOST = 2  # of how far LEFT's exceed a multiple of RIGHT's, and the noise; it is negative on good ground
SUMS = 3

# The work array has a row of terms for each sum, and then these.
_RIGHT = SUMS  # RIGHT's gradients across, and in the next row down
_WARPED = SUMS + 2  # the same, at the counterpart of each column of LEFT
_IS_MATCHED = SUMS + 4  # 1 or 0, for each column of LEFT
WORK_ROWS = SUMS + 5

_MISMATCH = Flag.MISMATCH.value
_UNMATCHED = (HOLE | Flag.NO_DATA).value


@inline
def _gradient(grey: Array, at: int, step: int) -> v.Vector:
    """Returns the clipped central differences from a flat index on, or zero next to missing data."""
    return clipped_rise(v.load(grey, at - step), v.load(grey, at + step), STEEPEST)


@inline
def _sum_pairs(first: v.Vector, second: v.Vector) -> v.Vector:
    """Returns the sums of neighbouring lanes of two vectors, in their order."""
    return v.evens(first, second) + v.odds(first, second)


@kernel("void(u2[:,::1], u2[:,::1], i4[:,::1], u1[:,::1], i8, i4[::1], i2[:,::1], i2[:,:,::1])")
def sum_blocks(
    left: Array,
    right: Array,
    disparity: Array,
    flags: Array,
    offset: int,
    counterparts: Array,
    work: Array,
    sums: Array,
) -> None:
    """Fills `sums` from the pixels that are no holes. The outermost blocks are incomplete.

    Args:
        left: uint16 (height, width), of whole blocks.
        right: uint16 (height, any width), with a column to spare beyond those that are matched.
        disparity: int32 (height, width), in SUBPIXEL steps.
        flags: uint8 (height, width).
        offset: Column x of `left` is column x + offset of `right`.
        counterparts: int32 (width), overwritten.
        work: int16 (WORK_ROWS, the width of the wider image + BLOCK * LANES), zero at first.
        sums: int16 (SUMS, height / BLOCK, width / BLOCK + LANES), zero at first.
    """
    height, width = left.shape
    right_width = right.shape[1]
    stride = work.shape[1]
    zero = v.splat(0)
    for y in range(BLOCK, height - BLOCK, ROW_STEP):
        for start in range(1, right_width - 1, LANES):
            x = min(start, right_width - 1 - LANES)
            v.store(work, _RIGHT * stride + x, _gradient(right, y * right_width + x, 1))
            v.store(work, (_RIGHT + 1) * stride + x, _gradient(right, y * right_width + x, right_width))

        # A hole reads column 0, whose gradients stay zero.
        for x in range(width):
            column = x + offset - (v.peek(disparity, y * width + x) + SUBPIXEL // 2) // SUBPIXEL
            is_matched = v.peek(flags, y * width + x) & _UNMATCHED == 0
            v.poke(counterparts, x, min(np.uint32(column if is_matched else 0), np.uint32(right_width - 1)))
            v.poke(work, _IS_MATCHED * stride + x, is_matched)
        for x in range(width):  # a loop of its own, so that the one before is vectorised
            counterpart = v.peek(counterparts, x)
            v.poke(work, _WARPED * stride + x, v.peek(work, _RIGHT * stride + counterpart))
            v.poke(work, (_WARPED + 1) * stride + x, v.peek(work, (_RIGHT + 1) * stride + counterpart))

        for start in range(1, width - 1, LANES):
            x = min(start, width - 1 - LANES)
            weights = zero
            opposed = zero
            lost = zero
            for axis in range(2):
                own = _gradient(left, y * width + x, width if axis else 1)
                other = v.load(work, (_WARPED + axis) * stride + x)
                weight = v.minimum(v.absolute(own), v.absolute(other))
                weights = weights + weight
                opposed = v.where_positive(own * other, opposed, opposed + weight)
                shown = v.minimum(v.absolute(other) * v.splat(PHOTO_LOST_FACTOR), v.splat(STEEPEST))
                lost = lost + v.absolute(own) - shown - v.splat(PHOTO_NOISE)
            v.store(work, LOST * stride + x, lost * v.load(work, _IS_MATCHED * stride + x))
            v.store(work, WEIGHT * stride + x, weights)
            v.store(work, OPPOSED * stride + x, opposed)

        # Sums of pairs of pairs of columns. The last vector runs into the spare blocks.
        for kind in range(SUMS):
            blocks = sums[kind, y // BLOCK]
            for x in range(0, width, BLOCK * LANES):
                at = kind * stride + x
                first = _sum_pairs(v.load(work, at), v.load(work, at + LANES))
                second = _sum_pairs(v.load(work, at + 2 * LANES), v.load(work, at + 3 * LANES))
                v.store(blocks, x // BLOCK, v.load(blocks, x // BLOCK) + _sum_pairs(first, second))


@kernel("void(b1[:,::1], f4, u1[:,::1], f4[:,:])")
def flag_blocks(blocks: Array, cap: float, flags: Array, confidence: Array) -> None:
    """Flags the matches in some blocks as MISMATCH, and lowers all their confidence to `cap`, in place.

    Args:
        blocks: bool, over the frame without its outer FRAME px.
        cap: A probability.
        flags: uint8, over the whole frame.
        confidence: float32, over the same pixels as `blocks`.
    """
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            if not blocks[row, column]:
                continue
            for y in range(row * BLOCK, (row + 1) * BLOCK):
                for x in range(column * BLOCK, (column + 1) * BLOCK):
                    at = (y + FRAME) * flags.shape[1] + x + FRAME
                    before = v.peek(flags, at)
                    v.poke(flags, at, before if before & _UNMATCHED else before | _MISMATCH)
                    confidence[y, x] = min(confidence[y, x], cap)
