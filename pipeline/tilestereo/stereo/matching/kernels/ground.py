"""Tells matched ground from bare ground and from noise, in the squares of a solved block.

On noise, the solver picks small patches that happen to look alike. So each pixel is compared with the other
view at the disparity of a pixel half a square away, which lies outside such a patch.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.ground import BARE, EVIDENCE, NOISE, SQUARE
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import IMAGE_REACH, NO_DATA

_ROW_STEP = 4  # between the rows that are sampled
_HALF = SQUARE // 2
# With evidence, the gradients' signs agree more often than not by this share of the samples. Noise and waves
# give up to 0.25, and the median square of a real pair gives 0.5.
_LEAST_LEAD = 0.35
# On bare ground, this share of the disparities lie so close to those half a square away.
_LEAST_SMOOTH = 0.6
_SMOOTH_STEP = 2 * SUBPIXEL


@inline
def _rise(grey: Array, at: int) -> int:
    """Returns the sign of the x-gradient at a flat index, or 0 next to missing data."""
    before = v.peek(grey, at - IMAGE_REACH)
    after = v.peek(grey, at + IMAGE_REACH)
    sign = max(-1, min(after - before, 1))
    return 0 if min(before, after) == NO_DATA else sign


@kernel("void(u2[:,::1], u2[:,::1], i4[:,::1], i8, i8, u1[:,::1])", optional=True)
def _classify(own: Array, other: Array, position: Array, start: int, sign: int, kinds: Array) -> None:
    """Fills `kinds`. Label 0 of the block's column 0 meets the column `start` of `other`."""
    height, width = position.shape
    rows, columns = kinds.shape
    for row in range(rows):
        bottom = height if row == rows - 1 else (row + 1) * SQUARE
        for column in range(columns):
            right = width if column == columns - 1 else (column + 1) * SQUARE
            lead = 0
            smooth = 0
            samples = 0
            for y in range(row * SQUARE, bottom, _ROW_STEP):
                own_row = (y + IMAGE_REACH) * own.shape[1] + IMAGE_REACH
                other_row = (y + IMAGE_REACH) * other.shape[1] + start
                for x in range(column * SQUARE, right, 2):
                    aside = v.peek(position, y * width + min(x ^ _HALF, width - 1))
                    label = (aside + SUBPIXEL // 2) // SUBPIXEL
                    lead += _rise(own, own_row + x) * _rise(other, other_row + x + sign * label)
                    smooth += 1 if abs(aside - v.peek(position, y * width + x)) <= _SMOOTH_STEP else 0
                    samples += 1
            without_evidence = BARE if smooth > _LEAST_SMOOTH * samples else NOISE
            kinds[row, column] = EVIDENCE if lead > _LEAST_LEAD * samples else without_evidence


def kinds_of_ground(own: Array, other: Array, position: Array, sign: int) -> Array:
    """Returns the kind of each of a block's squares, as `TileFields.ground` does.

    Args:
        own: The block's grey, with a halo of IMAGE_REACH on each side.
        other: The other view's grey in the same rows and in `columns_met`, with the same halo.
        position: int32 (height, width): the solved labels, from 0 and in SUBPIXEL steps.
        sign: -1 or 1, as in x + sign * d.
    """
    height, width = position.shape
    kinds = np.empty((max(height // SQUARE, 1), max(width // SQUARE, 1)), np.uint8)
    start = IMAGE_REACH if sign > 0 else IMAGE_REACH + other.shape[1] - own.shape[1]
    _classify(np.ascontiguousarray(own), np.ascontiguousarray(other), position, start, sign, kinds)
    return kinds
