"""A box of an image, reduced to cells: by a pixel of each, or by each one's mean."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box


class Cells(NamedTuple):
    """What one window gives to the cells that it touches."""

    box: Box  # of those cells
    values: Array  # (y, x) or (y, x, channel)


@dataclass
class SampledBox:
    """A box of the image, reduced to one pixel for each cell of `step` x `step`.

    Attributes:
        box: The part of the image that is sampled.
        step: The side of a cell, in pixels.
        layers: (y, x) or (y, x, channel) arrays by name. Besides the store's layers, there may be `truth`,
            `scored` (bool), `hillshade`, and `left` and `alignment` (uint8 RGBA).
    """

    box: Box
    step: int
    layers: dict[str, Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of cells, including any partial ones at the far edges."""
        height, width = self.box.shape
        return math.ceil(height / self.step), math.ceil(width / self.step)

    def _middles(self, axis: int, window: Box) -> tuple[int, Array]:
        """Returns the first cell along an axis whose middle is in a window, and all those middles in it."""
        start, stop = self.box.extent(axis)
        middles = np.minimum(np.arange(start, stop, self.step) + self.step // 2, stop - 1)
        first, last = np.searchsorted(middles, window.extent(axis)).tolist()
        return first, middles[first:last] - window[axis]

    def picked(self, window: Box, layers: Mapping[str, Array]) -> dict[str, Cells]:
        """Returns the middle pixel of each cell from `layers`, arrays that cover `window` of the image."""
        top, rows = self._middles(0, window)
        left, columns = self._middles(1, window)
        cells = Box(top, left, top + len(rows), left + len(columns))
        return {name: Cells(cells, values[np.ix_(rows, columns)]) for name, values in layers.items()}

    def put(self, picked: Mapping[str, Cells]) -> None:
        """Takes one window's result of `picked` into the layers."""
        for name, (cells, values) in picked.items():
            if name not in self.layers:
                self.layers[name] = np.zeros(self.shape + values.shape[2:], values.dtype)
            self.layers[name][cells.slices] = values

    def summed(self, window: Box, values: Array) -> Cells:
        """Returns for each cell the sum of each channel over a window's pixels with data, and their count.

        `values` is (y, x, channel) over a window within the box, with NaN for no data.
        """
        known = ~np.isnan(values[..., :1])
        sums = np.concatenate([np.where(known, values, 0), known], axis=2, dtype=np.float32)
        corner = []
        for axis in 0, 1:
            cells = (np.arange(*window.extent(axis)) - self.box[axis]) // self.step
            starts = np.flatnonzero(np.diff(cells, prepend=-1))
            sums = np.add.reduceat(sums, starts, axis=axis)
            corner.append(int(cells[0]))
        top, left = corner
        return Cells(Box(top, left, top + sums.shape[0], left + sums.shape[1]), sums)

    def means(self, sums: Iterable[Cells], channels: int = 1) -> Array:
        """Returns each cell's mean as (y, x, channel), NaN without data, from `summed` for every window."""
        totals = np.zeros((*self.shape, channels + 1))
        for cells, values in sums:
            totals[cells.slices] += values
        with np.errstate(invalid="ignore"):
            means: Array = totals[..., :-1] / totals[..., -1:]
        return means
