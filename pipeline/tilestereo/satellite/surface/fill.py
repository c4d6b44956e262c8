"""Fills the small holes of a surface. Importing this loads Numba."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface.kernels.fill import cast_rays

_FAR = 1e9


def filled(heights: Array, reach: int) -> Array:
    """Returns float32 heights whose holes have the second lowest of the heights in eight directions.

    A cell is filled only if its hole is at most `reach` cells wide there, in one of four directions.
    """
    lowest, second, width = np.full((3, *heights.shape), _FAR, np.float32)
    _cast(heights, (-1, 0, 1), reach, lowest, second, width)
    turned = [np.ascontiguousarray(each.T) for each in (heights, lowest, second, width)]
    _cast(turned[0], (0,), reach, *turned[1:])
    return np.where(np.isnan(heights), np.where(turned[3] <= reach, turned[2], np.float32(np.nan)).T, heights)


def _cast(heights: Array, slants: tuple[int, ...], reach: int, *found: Array) -> None:
    work = np.full((2, *np.add(heights.shape, 2)), _FAR, np.float32)
    for slant in slants:
        cast_rays(heights, slant, np.float32(reach), work, *found)
