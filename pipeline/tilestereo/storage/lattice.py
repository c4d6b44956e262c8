"""A smooth but costly map of cells, such as a change of CRS, interpolated from a lattice."""

from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box

LATTICE_STEP = 32  # cells
_TOLERANCE = 1e-3  # pixels, for a map to those of another raster
_SQUARES_AT_ONCE = 32  # of those that are computed cell by cell


def through_lattice(
    exactly: Callable[[Array, Array], Array], cells: Box, tolerance: float = _TOLERANCE
) -> Array:
    """Returns (k, y, x): a map's values at all cells of a box.

    The lattice is anchored at cell (0, 0), so a cell's value does not depend on the box. A square of the
    lattice is computed cell by cell if interpolation misses at the middle of it or of a side, as it does at
    the date line, around a pole, and where the map ends.

    Args:
        exactly: Takes rows and columns, which broadcast, to (k, ...) values, with NaN where there are none.
        cells: The box.
        tolerance: The miss from which a square is computed cell by cell.
    """
    step = LATTICE_STEP
    squares = Box(cells.top // step, cells.left // step, -(-cells.bottom // step), -(-cells.right // step))
    covered = Box(*(step * edge for edge in squares))
    half_steps = [np.arange(start, stop + 1, step // 2) for start, stop in map(covered.extent, (0, 1))]
    known = exactly(half_steps[0][:, None], half_steps[1])
    nodes = known[:, ::2, ::2]
    values = _enlarged(nodes, step)

    with np.errstate(invalid="ignore"):
        miss = np.abs(_enlarged(nodes, 2) - known[:, :-1, :-1]).max(axis=0)
    is_rough = ~(miss.reshape(squares.shape[0], 2, squares.shape[1], 2).max(axis=(1, 3)) < tolerance)
    is_rough &= _has_any(np.isfinite(known[0]))
    corners = step * np.argwhere(is_rough)
    for start in range(0, len(corners), _SQUARES_AT_ONCE):
        some = corners[start : start + _SQUARES_AT_ONCE]
        rows, columns = some.T[:, :, None, None] + np.indices((step, step))[:, None]
        values[:, rows, columns] = exactly(rows + covered.top, columns + covered.left)
    return values[:, *cells.within(covered)]


def _has_any(marks: Array) -> Array:
    """Returns for each square whether any of its 3 x 3 points at half steps is marked."""
    windows = np.lib.stride_tricks.sliding_window_view(marks, (3, 3))
    return np.asarray(windows[::2, ::2].any(axis=(2, 3)))


def _enlarged(nodes: Array, step: int) -> Array:
    """Interpolates (k, m + 1, n + 1) nodes bilinearly to (k, m * step, n * step)."""
    fractions = np.arange(step, dtype=nodes.dtype) / step
    wide = nodes[:, :, :-1, None] + np.diff(nodes, axis=2)[..., None] * fractions
    wide = wide.reshape(*nodes.shape[:2], -1)
    full: Array = wide[:, :-1, None] + np.diff(wide, axis=1)[:, :, None] * fractions[:, None]
    return full.reshape(len(nodes), -1, wide.shape[2])
