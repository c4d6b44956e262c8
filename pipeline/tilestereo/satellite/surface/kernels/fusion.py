"""Fuses several pairs' heights, cell by cell. `surface.fusion` has the method."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.tuning import BLOCK
from tilestereo.simd.jit import inline, kernel

# A measurement's standard deviation in pixels of disparity, by the confidence that is drawn with it.
ERRORS = np.linspace(tuning.UNSURE_ERROR, tuning.SURE_ERROR, 256, dtype=np.float32)


@inline
def _low_quantile(heights: Array, weights: Array) -> float:
    """Returns the lowest of a cell's heights at or below which lies LOW_QUANTILE of their weight, or NaN."""
    total = 0.0
    for pair in range(len(heights)):
        total += weights[pair] if heights[pair] == heights[pair] else 0
    chosen = np.nan
    for height in heights:
        if height != height or height >= chosen:
            continue
        below = 0.0
        for pair in range(len(heights)):
            below += weights[pair] if heights[pair] <= height else 0
        if below >= tuning.LOW_QUANTILE * total:
            chosen = height
    return chosen


@kernel(
    "void(f4[:,:,::1], u1[:,:,::1], f4[::1], f4[::1], f4[::1], f8[:,::1], f4[::1], f4[:,:,::1], u1[:,::1])"
)
def fuse_cells(
    heights: Array,
    confidence: Array,
    scales: Array,
    weights: Array,
    tolerances: Array,
    quorum: Array,
    own: Array,
    fused: Array,
    count: Array,
) -> None:
    """Fills `fused` and `count` in every cell on whose height enough pairs agree.

    Args:
        heights, confidence, scales, weights: As `fusion.Measurements` has them.
        tolerances: float32 (pair,): the metres within which each agrees with a height.
        quorum: For each block, the least weight that must agree.
        own: float32 (pair,), for work.
        fused: float32 (3, rows, columns): the height, its standard deviation, and the pairs' RMS about it.
        count: uint8 (rows, columns): how many pairs agree.
    """
    pairs, rows, columns = heights.shape
    for y in range(rows):
        for x in range(columns):
            for pair in range(pairs):
                own[pair] = heights[pair, y, x]
            chosen = _low_quantile(own, weights)
            agreeing = 0
            support = 0.0
            precision = 0.0
            offset = 0.0
            errors = 0.0
            for pair in range(pairs):
                if abs(own[pair] - chosen) <= tolerances[pair]:
                    agreeing += 1
                    support += weights[pair]
                    precision += weights[pair] / scales[pair]
                    offset += weights[pair] / scales[pair] * (own[pair] - chosen)
                    errors += weights[pair] * ERRORS[confidence[pair, y, x]]
            if not agreeing or support < quorum[y // BLOCK, x // BLOCK]:
                continue
            height = chosen + offset / precision
            measured = 0
            squares = 0.0
            for pair in range(pairs):
                if own[pair] == own[pair]:
                    measured += 1
                    squares += (own[pair] - height) ** 2
            fused[0, y, x] = height
            # Pairs share images and err at the same edges, so their errors fall more slowly than by chance.
            fused[1, y, x] = errors / precision / np.sqrt(np.sqrt(agreeing))
            fused[2, y, x] = np.sqrt(squares / measured)
            count[y, x] = agreeing
