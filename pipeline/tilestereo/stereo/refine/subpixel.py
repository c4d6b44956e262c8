"""Takes the fraction of each disparity from the images, by one Lucas-Kanade step along the rows.

The solver's beliefs lean to whole pixels, since the penalties flatten them. So RIGHT is warped onto LEFT by
the smoothed disparity, which takes out any slant, and each pixel moves by the shift that remains around it:

    shift = Σ w · gradient · residual / signal,  where signal = Σ w · gradient²

- The images are compared by their differences along the row, which ignore an offset. A gain cancels over
  the window.
- The weight w = 1 / (faint + |gradient| + |residual|)² gives each sample about the same say, so that a strong
  edge does not move the ground beside it.
- The shift is multiplied by signal² / (signal² + doubt²), where the doubt grows with Σ w · residual². So
  ground that is bare, or that differs between the views, is not made noisy.

See Lucas and Kanade, "An iterative image registration technique with an application to stereo vision",
IJCAI 1981.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine.kernels import subpixel as kernels


class WarpedPair(NamedTuple):
    """The two views over a frame, as uint16 (height / 2, width). Each row is the mean of two."""

    left: Array
    right: Array  # at the counterparts of LEFT's pixels


def warp(left: Array, right: Array, disparity: Array, offset: int) -> WarpedPair:
    """Warps RIGHT onto LEFT.

    Args:
        left: uint16 (height, width), with an even height.
        right: uint16: the right image over the same rows, and every column that these can match.
        disparity: int32 (height, width), in SUBPIXEL steps.
        offset: Column x of `left` is column x + offset of `right`.
    """
    height, width = left.shape
    pair = WarpedPair(*np.empty((2, height // 2, width), np.uint16))
    work = np.empty((3, max(width, right.shape[1])), np.int32)
    kernels.warp_pairs(left, right, disparity, offset, work, pair.left, pair.right)
    return pair


def correct(disparity: Array, pair: WarpedPair, searched: tuple[int, int]) -> None:
    """Moves the `disparity` by which `pair` was warped, in place, within the range `searched` in px."""
    width = disparity.shape[1]
    lowest, highest = searched
    terms = np.zeros((kernels.TERM_ROWS, kernels.TERMS, width), np.float32)
    steps = np.empty(width, np.int32)
    kernels.step(pair.left, pair.right, lowest * SUBPIXEL, highest * SUBPIXEL, terms, steps, disparity)
