"""Fills small holes from their low side, since what one view cannot see is mostly ground beside a wall."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel

_FAR = np.float32(1e9)  # the distance, and the height, where a ray has met nothing


@inline
def _carry(heights: Array, last: Array, far: Array, length: np.float32, met: Array, distance: Array) -> None:
    """Takes rays one step on: into a row of `heights`, from where they had met `last`, `far` away."""
    for x in range(heights.size):
        is_known = heights[x] == heights[x]
        met[x] = heights[x] if is_known else last[x]
        distance[x] = np.float32(0) if is_known else far[x] + length


@inline
def _note(met: Array, distance: Array, reach: np.float32, lowest: Array, second: Array) -> None:
    """Keeps the two lowest heights that the rays of a row's cells have met."""
    for x in range(met.size):
        height = met[x] if distance[x] <= reach else _FAR
        second[x] = min(second[x], max(lowest[x], height))
        lowest[x] = min(lowest[x], height)


@kernel("void(f4[:,::1], i8, f4, f4[:,:,::1], f4[:,::1], f4[:,::1], f4[:,::1])")
def cast_rays(
    heights: Array, slant: int, reach: np.float32, work: Array, lowest: Array, second: Array, width: Array
) -> None:
    """Casts a ray up and one down from each cell, to the first cells with a height.

    Args:
        heights: float32 (rows, columns), with NaN in holes.
        slant: Columns by which a ray moves to the right for each row down: -1, 0 or 1.
        reach: The longest ray that counts, in cells.
        work: float32 (2, rows + 2, columns + 2), with 1e9 on its rim.
        lowest: Like `heights`: the lowest height that a cell's rays have met so far.
        second: The second lowest.
        width: The least length of two opposite rays together.
    """
    rows, columns = heights.shape
    length = np.float32(np.sqrt(1 + slant * slant))
    met = work[0]
    distance = work[1]
    own = slice(1, columns + 1)
    above = slice(1 - slant, columns + 1 - slant)
    for y in range(rows):
        _carry(heights[y], met[y, above], distance[y, above], length, met[y + 1, own], distance[y + 1, own])
        _note(met[y + 1, own], distance[y + 1, own], reach, lowest[y], second[y])
    below = slice(1 + slant, columns + 1 + slant)
    for y in range(rows - 1, -1, -1):
        upwards = distance[y + 1, own]
        downwards = distance[y + 2, below]
        narrowest = width[y]
        for x in range(columns):
            narrowest[x] = min(narrowest[x], upwards[x] + downwards[x] + length)
        _carry(heights[y], met[y + 2, below], downwards, length, met[y + 1, own], upwards)
        _note(met[y + 1, own], upwards, reach, lowest[y], second[y])
