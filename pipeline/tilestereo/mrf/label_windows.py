"""Which labels are searched where. Label windows belong to the cells of a fixed grid, never to tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tilestereo.grid import Box

CELL = 64  # pixels on a side

Integers = NDArray[np.int32]


def cells_of(box: Box) -> Box:
    """Returns the cells that a box of pixels touches."""
    return Box(box.top // CELL, box.left // CELL, -(-box.bottom // CELL), -(-box.right // CELL))


@dataclass(frozen=True)
class LabelWindows:
    """A first label and a count for each cell. The outermost cells extend without end."""

    first: Integers  # (rows of cells, columns of cells)
    count: Integers
    origin: tuple[int, int] = (0, 0)  # the cell that the arrays start at

    @classmethod
    def uniform(cls, low: int, high: int) -> Self:
        """Returns one window for all cells, from `low` to `high` inclusive."""
        return cls(np.full((1, 1), low, np.int32), np.full((1, 1), high - low + 1, np.int32))

    def at(self, ys: Sequence[int] | Integers, xs: Sequence[int] | Integers) -> tuple[Integers, Integers]:
        """Returns the first label and the count at every crossing of these rows and columns of pixels."""
        rows = self._cells(ys, 0)
        columns = self._cells(xs, 1)
        return self.first[rows][:, columns], self.count[rows][:, columns]

    def by_pixel(self, box: Box) -> tuple[Integers, Integers]:
        """Returns the first label and the count, as arrays that broadcast to the shape of `box`."""
        ys = range(box.top, box.bottom) if self.first.shape[0] > 1 else [0]
        xs = range(box.left, box.right) if self.first.shape[1] > 1 else [0]
        return self.at(ys, xs)

    def span(self, box: Box) -> tuple[int, int]:
        """Returns the lowest and the highest label anywhere in `box`."""
        if self.first.size == 1:  # the driver asks twice for every chunk
            return self.first.item(), self.first.item() + self.count.item() - 1
        first, count = self._over(box)
        return int(first.min()), int((first + count).max()) - 1

    def widest(self, box: Box) -> int:
        """Returns the most labels that a pixel of `box` has."""
        _, count = self._over(box)
        return int(count.max())

    def changes(self, box: Box, axis: int) -> list[int]:
        """Returns the rows (axis 0) or columns in `box` at which some window differs from the one before."""
        if self.first.shape[axis] == 1:
            return []
        first, count = self._over(box)
        differs = (np.diff(first, axis=axis) != 0) | (np.diff(count, axis=axis) != 0)
        start = self.origin[axis] + self._cell_range(box, axis).start
        return [(start + 1 + int(index)) * CELL for index in np.flatnonzero(differs.any(axis=1 - axis))]

    def _cells(self, places: Sequence[int] | Integers, axis: int) -> Integers:
        """Returns the arrays' indices for these rows (axis 0) or columns of pixels."""
        return (np.array(places, np.int32) // CELL - self.origin[axis]).clip(0, self.first.shape[axis] - 1)

    def _cell_range(self, box: Box, axis: int) -> slice:
        """Returns the arrays' rows (axis 0) or columns that `box` touches."""
        start, stop = box.extent(axis)
        low, high = self._cells([start, stop - 1], axis).tolist()
        return slice(low, high + 1)

    def _over(self, box: Box) -> tuple[Integers, Integers]:
        """Returns the first label and the count of the cells that `box` touches."""
        cells = self._cell_range(box, 0), self._cell_range(box, 1)
        return self.first[cells], self.count[cells]
