"""Draws a lattice of points on the map as triangles, which leave neither pinholes nor moiré."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel

_ON_EDGE = np.float32(1e-3)  # of a cell or a triangle: neighbours overlap so much, lest rounding part them
_NAN = np.float32(np.nan)
_ZERO = np.float32(0)
_ONE = np.float32(1)

# What is worked out for each triangle of a row: the box of cells around it; how many centres it holds, where
# 2 or more means that each must be looked at; and for just one, its place in the box and its height.
_TOP, _LEFT, _MORE_ROWS, _MORE_COLUMNS, _HEIGHT, _CELL, _HITS = range(7)
WORK_ROWS = 7

_Triangle = tuple[np.float32, ...]  # row, column and height: of a corner, and then along its two sides


@inline
def _triangle(points: Array, y: int, x: int, side: int) -> _Triangle:
    """Returns the triangle between a pixel and its next neighbours (`side` 1) or its previous ones (-1)."""
    row = points[0, y, np.uint64(x)]
    column = points[1, y, np.uint64(x)]
    height = points[2, y, np.uint64(x)]
    return (
        row,
        column,
        height,
        points[0, y + side, np.uint64(x)] - row,
        points[1, y + side, np.uint64(x)] - column,
        points[2, y + side, np.uint64(x)] - height,
        points[0, y, np.uint64(x + side)] - row,
        points[1, y, np.uint64(x + side)] - column,
        points[2, y, np.uint64(x + side)] - height,
    )


@inline
def _height_at(triangle: _Triangle, cell_row: np.float32, cell_column: np.float32) -> np.float32:
    """Returns a triangle's height at a cell's centre, or NaN if that lies outside it."""
    row, column, height, row_down, column_down, rise_down, row_across, column_across, rise_across = triangle
    per_area = _ONE / (row_down * column_across - row_across * column_down)
    rows = cell_row - row
    columns = cell_column - column
    down = (rows * column_across - columns * row_across) * per_area
    across = (columns * row_down - rows * column_down) * per_area
    is_inside = (down >= -_ON_EDGE) & (across >= -_ON_EDGE) & (down + across <= _ONE + _ON_EDGE)
    return height + down * rise_down + across * rise_across if is_inside else _NAN


@inline
def _span(start: np.float32, first: np.float32, second: np.float32) -> tuple[np.float32, np.float32]:
    """Returns the first cell along one axis of a triangle with two such sides, and how many more follow."""
    low = first if first < second else second
    high = second if first < second else first
    first_cell = np.ceil(start + (low if low < _ZERO else _ZERO) - _ON_EDGE)
    return first_cell, np.floor(start + (high if high > _ZERO else _ZERO) + _ON_EDGE) - first_cell


@inline
def _look_at_row(points: Array, y: int, first: int, side: int, step: np.float32, work: Array) -> None:
    """Fills `work` for the triangles of one kind in one row, whose corners start at column `first`."""
    for at in range(points.shape[2] - 1):
        triangle = _triangle(points, y, at + first, side)
        top, more_rows = _span(triangle[0], triangle[3], triangle[6])
        left, more_columns = _span(triangle[1], triangle[4], triangle[7])
        is_surface = (abs(triangle[5]) <= step) & (abs(triangle[8]) <= step)  # no wall, and no corner missing
        hits = np.float32(0 if (more_rows < 2) & (more_columns < 2) else 2)
        height = _NAN
        cell = _ZERO
        for corner in range(4):
            here = _height_at(triangle, top + np.float32(corner // 2), left + np.float32(corner % 2))
            hits += np.float32(here == here)
            cell = np.float32(corner) if here == here else cell
            height = here if here == here else height
        work[_TOP, at] = top
        work[_LEFT, at] = left
        work[_MORE_ROWS, at] = more_rows
        work[_MORE_COLUMNS, at] = more_columns
        work[_HEIGHT, at] = height
        work[_CELL, at] = cell
        work[_HITS, at] = hits if is_surface else _ZERO


@inline
def _put(row: int, column: int, height: np.float32, value: int, heights: Array, drawn: Array) -> None:
    """Gives a cell a height, unless it has a surer one. Of two, one is mostly a false match."""
    if 0 <= row < heights.shape[0] and 0 <= column < heights.shape[1]:
        cell = np.uint64(row), np.uint64(column)
        if value > drawn[cell] or (value == drawn[cell] and not heights[cell] >= height):
            heights[cell] = height
            drawn[cell] = value


@kernel("void(f4[:,:,::1], u1[:,::1], f4, f4[:,::1], i8[::1], f4[:,::1], u1[:,::1])")
def draw_triangles(
    points: Array, values: Array, step: np.float32, work: Array, order: Array, heights: Array, drawn: Array
) -> None:
    """Gives each cell the height of the triangle over its centre that has the highest value.

    Most triangles hold one centre or none. That is found for a whole row at once, without a branch.

    Args:
        points: float32 (3, y, x): each pixel's row and column among the cells, and its height; or NaN.
        values: uint8 (y, x), which go with the heights.
        step: The most by which the heights of neighbouring pixels differ on one surface.
        work: float32 (WORK_ROWS, x).
        order: int64 (x,), for work.
        heights: float32 (rows, columns), with NaN where nothing has been drawn yet.
        drawn: uint8 (rows, columns): takes the value at the corner of the triangle that gives the height.
    """
    for half_row in range(2 * (len(values) - 1)):
        first = half_row % 2
        y = half_row // 2 + first
        side = 1 - 2 * first
        _look_at_row(points, y, first, side, step, work)
        count = 0
        for at in range(values.shape[1] - 1):
            order[np.uint64(count)] = at
            count += work[_HITS, at] > 0
        for at in order[:count]:
            top = int(work[_TOP, at])
            left = int(work[_LEFT, at])
            value = values[y, at + first]
            if work[_HITS, at] == 1:
                corner = int(work[_CELL, at])
                _put(top + (corner >> 1), left + (corner & 1), work[_HEIGHT, at], value, heights, drawn)
                continue
            triangle = _triangle(points, y, at + first, side)
            for row in range(max(top, 0), min(top + int(work[_MORE_ROWS, at]) + 1, heights.shape[0])):
                for column in range(
                    max(left, 0), min(left + int(work[_MORE_COLUMNS, at]) + 1, heights.shape[1])
                ):
                    height = _height_at(triangle, np.float32(row), np.float32(column))
                    if height == height:
                        _put(row, column, height, value, heights, drawn)
