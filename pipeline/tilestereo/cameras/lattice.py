"""A smooth map over an image, held as its values at a lattice of nodes.

So a task needs no lens model, and its arithmetic is the same on every processor.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Shape

_MOST_CELLS = 64  # along the longer side
_TAPS = 4  # nodes along each axis from which a value is interpolated
_OUTLINE_POINTS = 33  # along each side of a block, at which its place in the raw image is taken


@dataclass(frozen=True, eq=False)
class Lattice:
    """Node (i, j) lies at row (i - 1) * step and column (j - 1) * step.

    Between nodes the map is the cubic through the nearest four, along each axis. It is NaN if one of them is.
    """

    step: int  # in pixels
    nodes: Array  # float64 (outputs, rows, columns)

    @classmethod
    def of(cls, function: Callable[[Array], Array], shape: Shape) -> Self:
        """Samples a function from (2, n) pixels, as x and y, to (outputs, n), over an image of this shape."""
        step = -(-max(shape) // _MOST_CELLS)
        ys, xs = np.meshgrid(*(step * np.arange(-1, side // step + 3) for side in shape), indexing="ij")
        values = function(np.stack([xs.ravel(), ys.ravel()]).astype(float))
        return cls(step, values.reshape(-1, *ys.shape))

    def at_crossings(self, rows: Array, columns: Array, less: Array | float = 0) -> Array:
        """Returns float32 (outputs, rows, columns): the values, less an offset that float32 would round."""
        row_cells, row_weights = self._taps(rows)
        column_cells, column_weights = self._taps(columns)
        first = row_cells.min()
        nodes = self.nodes[:, first : row_cells.max() + _TAPS] - np.reshape(less, (-1, 1, 1))
        lines = sum(nodes[:, :, column_cells + tap] * column_weights[tap] for tap in range(_TAPS))
        lines = np.ascontiguousarray(lines, np.float32)
        values = np.zeros((len(lines), len(rows), len(columns)), np.float32)
        for tap, weights in enumerate(row_weights.astype(np.float32)):
            term = lines.take(row_cells - first + tap, axis=1)
            term *= weights[:, None]
            values += term
        return values

    def at(self, rows: Array, columns: Array) -> Array:
        """Returns float64 (outputs, n): the values at (n,) places in the image."""
        row_cells, row_weights = self._taps(rows)
        column_cells, column_weights = self._taps(columns)
        values = np.zeros((len(self.nodes), len(rows)))
        for down, across in np.ndindex(_TAPS, _TAPS):
            weights = row_weights[down] * column_weights[across]
            values += weights * self.nodes[:, row_cells + down, column_cells + across]
        return values

    def _taps(self, places: Array) -> tuple[Array, Array]:
        """Returns the first node for each of (n,) places along an axis, and Lagrange's (4, n) weights."""
        cells = np.maximum(places // self.step, 0).astype(int)
        t = places / self.step - cells
        outer = t * (t - 1) / 6
        inner = (t + 1) * (t - 2) / 2
        return cells, np.stack([outer * (2 - t), inner * (t - 1), -inner * t, outer * (t + 1)])


@dataclass(frozen=True, eq=False)
class RawMap:
    """The `SourceMap` of a rectified view."""

    lattice: Lattice  # of x and y in the raw image
    raw_shape: Shape
    _source_boxes: dict[Box, Box | None] = field(default_factory=dict)  # the next frame has the same

    @functools.cached_property
    def scale(self) -> float:
        """The most raw pixels along the side of a rectified one, anywhere in the raw image."""
        nodes = self.lattice.nodes
        corner = nodes[:, :-1, :-1]
        sides = [np.hypot(*neighbour - corner) for neighbour in (nodes[:, 1:, :-1], nodes[:, :-1, 1:])]
        x, y = corner
        height, width = self.raw_shape
        is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return float(np.nanmax(np.fmax(*sides)[is_inside], initial=self.lattice.step)) / self.lattice.step

    def source_box(self, block: Box) -> Box | None:
        """Returns the raw pixels between which a block's lie, or None if it shows none."""
        if block not in self._source_boxes:
            self._source_boxes[block] = self._source_box(block)
        return self._source_boxes[block]

    def _source_box(self, block: Box) -> Box | None:
        """Finds it from a lattice of the block's pixels."""
        rows, columns = (np.linspace(*block.extent(axis), _OUTLINE_POINTS) for axis in (0, 1))
        x, y = self.lattice.at_crossings(rows, columns).reshape(2, -1)
        is_known = ~np.isnan(x)
        if not is_known.any():
            return None
        x = x[is_known]
        y = y[is_known]
        box = Box(int(y.min()) - 1, int(x.min()) - 1, int(y.max()) + 2, int(x.max()) + 2)
        return box if box.meets(Box(0, 0, *self.raw_shape)) else None

    def pixels(self, block: Box, parts: int, window: Box) -> Array:
        """Returns the rows and columns in a window of the raw image."""
        fine = block.enlarged(parts)
        rows, columns = ((np.arange(*fine.extent(axis)) + 0.5) / parts - 0.5 for axis in (0, 1))
        rows_first = Lattice(self.lattice.step, self.lattice.nodes[::-1])
        return rows_first.at_crossings(rows, columns, np.array(window[:2]))
