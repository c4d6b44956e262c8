"""Drops stray heights, and fills small holes from their low side. Importing this loads Numba.

What one of two views cannot see is mostly the ground beside a wall, so a hole takes the lowest surface that
borders on it, with near borders weighing more. Heights are first carried along the slope of the ground, and
on a hillside, where walls are rare, all borders count. Large holes, such as water and cloud, are left whole.

Heights are float32 (rows, columns) in metres, with NaN in holes, and cover whole blocks.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.kernels import fill as kernels
from tilestereo.satellite.surface.tuning import BLOCK


def slopes_of(heights: Array) -> Array:
    """Returns float32 (3, blocks down, blocks across): medians over 3 x 3 blocks, in metres a cell.

    They are of the rise a row, of the rise a column, and of the steepness, which is the length of both.
    A median sees through walls, so that a town's slope is that of its streets.
    """
    step = tuning.SLOPE_SAMPLING
    samples = np.pad(heights[step // 2 :: step, step // 2 :: step], 1, constant_values=np.nan)
    rises = np.stack([samples[2:, 1:-1] - samples[:-2, 1:-1], samples[1:-1, 2:] - samples[1:-1, :-2]])
    rises = np.concatenate([rises, np.sqrt(rises[:1] ** 2 + rises[1:] ** 2)])
    side = BLOCK // step
    rises = np.pad(rises, ((0, 0), (side, side), (side, side)), constant_values=np.nan)
    around = sliding_window_view(rises, (3 * side, 3 * side), axis=(1, 2))[:, ::side, ::side]
    ordered = np.sort(around.reshape(*around.shape[:3], -1))  # with NaN last
    counts = np.count_nonzero(ordered == ordered, axis=-1, keepdims=True)
    medians = np.take_along_axis(ordered, counts // 2, axis=-1) / np.float32(2 * step)
    return np.where(counts >= tuning.LEAST_SLOPE_SAMPLES, medians, np.float32(0))[..., 0].copy()


def without_strays(heights: Array, slopes: Array, cell: float) -> Array:
    """Returns the heights less those on walls and in speckles, in cells of `cell` metres."""
    kept = np.full(heights.shape, np.nan, np.float32)
    kernels.drop_strays(
        heights,
        slopes,
        np.float32(tuning.STRAY_TOLERANCE * cell),
        np.empty((4, heights.shape[1]), np.float32),
        kept,
    )
    return kept


def voids_of(heights: Array) -> tuple[Array, Array]:
    """Returns which blocks lie deep in a large hole, and which lie in one or beside it."""
    rows, columns = heights.shape
    by_column = (heights == heights).reshape(-1, BLOCK, columns).sum(axis=1, dtype=np.uint8)
    density = by_column.reshape(rows // BLOCK, -1, BLOCK).sum(axis=2) / BLOCK**2
    is_deep = _mean_around(density) < tuning.VOID_DENSITY
    return is_deep, _mean_around(is_deep) > 0


def _mean_around(blocks: Array) -> Array:
    """Returns each block's mean with those within VOID_RADIUS."""
    side = 2 * tuning.VOID_RADIUS + 1
    around = sliding_window_view(np.pad(blocks, tuning.VOID_RADIUS, "edge"), (side, side))
    return np.asarray(around.mean(axis=(2, 3)))


def in_cells(blocks: Array) -> Array:
    """Returns each block's value in all its cells."""
    return blocks.repeat(BLOCK, axis=0).repeat(BLOCK, axis=1)


def filled(heights: Array, slopes: Array, is_void: Array, cell: float) -> tuple[Array, Array]:
    """Returns the heights with their holes filled, and how much the borders of each new one differ from it.

    Args:
        heights: See above.
        slopes: From `slopes_of`.
        is_void: The second result of `voids_of`.
        cell: The metres along its side.
    """
    result = heights.copy()
    doubt = np.zeros(heights.shape, np.float32)
    work = np.empty((8, 2), np.float32)
    kernels.fill_holes(
        heights,
        slopes,
        is_void,
        np.float32(tuning.FILL_TOLERANCE * cell),
        np.float32(cell),
        work,
        result,
        doubt,
    )
    return result, doubt
