"""Draws a lattice of points on the map as triangles, which leave neither pinholes nor moiré."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel

_ON_EDGE = np.float32(1e-3)  # of a cell or a triangle: neighbours overlap so much, lest rounding part them


@inline
def _draw(
    points: Array,
    values: Array,
    y: int,
    x: int,
    down: int,
    across: int,
    step: np.float32,
    heights: Array,
    drawn: Array,
) -> None:
    """Draws the triangle between a pixel and its neighbours in the next or the last row and column."""
    height = points[2, y, x]
    rise_down = points[2, y + down, x] - height
    rise_across = points[2, y, x + across] - height
    if not (abs(rise_down) <= step and abs(rise_across) <= step):  # a wall, or a corner without a height
        return
    row = points[0, y, x]
    column = points[1, y, x]
    row_down = points[0, y + down, x] - row
    row_across = points[0, y, x + across] - row
    top = max(int(np.ceil(row + min(np.float32(0), row_down, row_across) - _ON_EDGE)), 0)
    bottom = int(np.floor(row + max(np.float32(0), row_down, row_across) + _ON_EDGE))
    column_down = points[1, y + down, x] - column
    column_across = points[1, y, x + across] - column
    left = max(int(np.ceil(column + min(np.float32(0), column_down, column_across) - _ON_EDGE)), 0)
    right = int(np.floor(column + max(np.float32(0), column_down, column_across) + _ON_EDGE))
    bottom = min(bottom, heights.shape[0] - 1)
    right = min(right, heights.shape[1] - 1)
    if (top > bottom) | (left > right):
        return
    per_area = np.float32(1) / (row_down * column_across - row_across * column_down)
    for cell_row in range(top, bottom + 1):
        for cell_column in range(left, right + 1):
            rows = np.float32(cell_row) - row
            columns = np.float32(cell_column) - column
            share_down = (rows * column_across - columns * row_across) * per_area
            share_across = (columns * row_down - rows * column_down) * per_area
            if min(share_down, share_across, np.float32(1) - share_down - share_across) >= -_ON_EDGE:
                here = height + share_down * rise_down + share_across * rise_across
                # Of two points in one cell one is mostly false, such as a match in a cloud.
                rival = drawn[cell_row, cell_column]
                if values[y, x] > rival or (
                    values[y, x] == rival and not heights[cell_row, cell_column] >= here
                ):
                    heights[cell_row, cell_column] = here
                    drawn[cell_row, cell_column] = values[y, x]


@kernel("void(f4[:,:,::1], u1[:,::1], f4, f4[:,::1], u1[:,::1])")
def draw_triangles(points: Array, values: Array, step: np.float32, heights: Array, drawn: Array) -> None:
    """Gives each cell the height of the triangle over its centre that has the highest value.

    Args:
        points: float32 (3, y, x): each pixel's row and column among the cells, and its height; or NaN.
        values: uint8 (y, x), which go with the heights.
        step: The most by which the heights of neighbouring pixels differ on one surface.
        heights: float32 (rows, columns), with NaN where nothing has been drawn yet.
        drawn: uint8 (rows, columns): takes the value at the corner of the triangle that gives the height.
    """
    for y in range(values.shape[0] - 1):
        for x in range(values.shape[1] - 1):
            _draw(points, values, y, x, 1, 1, step, heights, drawn)
            _draw(points, values, y + 1, x + 1, -1, -1, step, heights, drawn)
