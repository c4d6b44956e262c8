"""A layer of a store that is sliced like an array, and whose chunks are checked as they are read."""

import bisect
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.reader import StoreReader


def _between(lines: range, start: int, stop: int) -> tuple[slice, slice]:
    """Returns which of some rising rows or columns lie in a span, and where they lie within it."""
    which = slice(bisect.bisect_left(lines, start), bisect.bisect_left(lines, stop))
    inside = lines[which]
    return which, slice(inside.start - start, inside.stop - start, inside.step)


class CheckedArray:
    """One layer, (y, x). A lost or damaged chunk raises InputError, where Zarr would read it as no data."""

    ndim = 2

    def __init__(self, reader: StoreReader, name: str) -> None:
        self._reader = reader
        self._name = name
        self.dtype = np.dtype(reader.layer(name).dtype)
        self.shape = reader.grid.shape
        self.size = reader.grid.image.area

    def __getitem__(self, key: Any) -> Any:
        """Returns what NumPy would for `...`, or for whole numbers and rising slices."""
        parts = () if key is Ellipsis else key if isinstance(key, tuple) else (key,)
        if len(parts) > self.ndim:
            raise IndexError(f"a layer has 2 axes, not {len(parts)}")
        parts += (slice(None),) * (self.ndim - len(parts))
        chosen = [range(length)[part] for length, part in zip(self.shape, parts, strict=True)]
        rows, columns = (lines if isinstance(lines, range) else range(lines, lines + 1) for lines in chosen)
        kept_axes = tuple(slice(None) if isinstance(lines, range) else 0 for lines in chosen)
        return self._read(rows, columns)[kept_axes]

    def _read(self, rows: range, columns: range) -> Array:
        """Returns the values at these rows and columns, from only the chunks that hold any."""
        grid = self._reader.grid
        values = np.empty((len(rows), len(columns)), self.dtype)
        for chunk in grid.touching(Box(rows.start, columns.start, rows.stop, columns.stop)):
            core = grid.core(chunk)
            which_rows, chunk_rows = _between(rows, core.top, core.bottom)
            which_columns, chunk_columns = _between(columns, core.left, core.right)
            if values[which_rows, which_columns].size:
                whole = self._reader.chunk(self._name, chunk)
                values[which_rows, which_columns] = whole[chunk_rows, chunk_columns]
        return values
