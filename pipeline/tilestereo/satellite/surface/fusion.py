"""Fuses the heights that several pairs have measured. Importing this loads Numba.

Matching spreads a roof over the ground beside it far more often than the other way round. So a cell takes a
low weighted quantile of its heights, and then the mean of those that agree with that, which is unbiased.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.kernels.fusion import ERRORS, fuse_cells


class Measurements(NamedTuple):
    """What the pairs have measured, over whole blocks."""

    heights: Array  # float32 (pair, rows, columns), as `drawing.Drawn` has them
    confidence: Array  # uint8, the same
    metres_per_pixel: Array  # float32 (pair,): the height of a pixel of disparity
    weights: Array  # float32 (pair,)


class Fused(NamedTuple):
    """Layers of (rows, columns). The floats are in metres, and NaN where too few pairs agree."""

    heights: Array
    sigma: Array
    spread: Array  # the RMS of all pairs' heights about the fused one
    agreeing: Array  # uint8: how many pairs


def fuse(measured: Measurements, covers: Array, cell: float) -> Fused:
    """Returns the heights on which enough of the pairs agree.

    Args:
        measured: The pairs.
        covers: (pair, blocks down, blocks across): where each has a say, as it has not under its own cloud.
        cell: The metres along a cell's side.
    """
    heights, confidence, scales, weights = measured
    if len(heights) == 1:
        (own,) = heights
        return Fused(own, (ERRORS * scales).take(confidence[0]), own - own, (own == own).view(np.uint8))
    tolerances = np.maximum(np.float32(tuning.LEAST_AGREEMENT * cell), np.float32(tuning.AGREEMENT) * scales)
    quorum = tuning.QUORUM * (weights[:, None, None] * covers).sum(axis=0, dtype=np.float64)
    fused = np.full((3, *heights.shape[1:]), np.nan, np.float32)
    agreeing = np.zeros(heights.shape[1:], np.uint8)
    fuse_cells(*measured, tolerances, quorum, np.empty(len(heights), np.float32), fused, agreeing)
    return Fused(fused[0], fused[1], fused[2], agreeing)
