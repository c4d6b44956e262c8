"""A raster that lies uncompressed in an export's parts, between two steps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.outputs.export.parts import Span


@dataclass(frozen=True)
class Blocks:
    """A raster in blocks, each the bytes of a (y, x) array.

    Attributes:
        grid: The blocks.
        dtype: The values' type.
        spans: Where each block is, by its number.
    """

    grid: Grid
    dtype: str
    spans: Mapping[int, Span]

    def around(self, box: Box) -> "Blocks":
        """Returns only those blocks that a box needs."""
        return Blocks(self.grid, self.dtype, {block: self.spans[block] for block in self.grid.touching(box)})

    def read(self, box: Box) -> Array:
        """Returns a box as (y, x). Of each block it reads only the rows that it needs."""
        values = np.empty(box.shape, self.dtype)
        for block in self.grid.touching(box):
            core = self.grid.core(block)
            shared = core.clipped(box)
            rows, columns = shared.within(core)
            row_bytes = core.shape[1] * values.itemsize
            data = self.spans[block].read(rows.start * row_bytes, rows.stop * row_bytes)
            whole_rows = np.frombuffer(data, self.dtype).reshape(-1, core.shape[1])
            values[shared.within(box)] = whole_rows[:, columns]
        return values
