"""The north-up grid of a surface model."""

import math
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.grid import Box, Shape
from tilestereo.storage.projection import metres_per_unit
from tilestereo.storage.store.georeference import Georeference, north_up, regridded

_ROUND_RESOLUTIONS = (1, 1.5, 2, 2.5, 5, 10)  # times a power of ten
_LEAST_CELL = 0.8  # ground samples
_SNAP = 1e-6  # of a cell, by which a bound may miss a cell's edge and still count as on it


class MapGrid(BaseModel):
    """Square cells whose edges lie at whole multiples of their side, so that all models' cells line up."""

    model_config = ConfigDict(frozen=True)

    crs: str
    cell: float  # in the CRS's units
    corner: tuple[int, int]  # the top and the left edge, in cells north and east of the CRS's origin
    shape: Shape

    @classmethod
    def around(cls, crs: str, resolution: float, bounds: tuple[float, float, float, float]) -> Self:
        """Returns the smallest grid with cells of `resolution` metres that holds west, south, east, north."""
        cell = resolution / metres_per_unit(crs)
        west, south = (math.floor(edge / cell + _SNAP) for edge in bounds[:2])
        east, north = (math.ceil(edge / cell - _SNAP) for edge in bounds[2:])
        return cls(
            crs=crs, cell=cell, corner=(north, west), shape=(max(north - south, 1), max(east - west, 1))
        )

    @property
    def georeference(self) -> Georeference:
        """The CRS and the transform."""
        north, west = self.corner
        return north_up(self.crs, west * self.cell, north * self.cell, self.cell)

    def divided(self, parts: int) -> Self:
        """Returns the grid in which each cell is cut into `parts` x `parts`."""
        north, west = self.corner
        height, width = self.shape
        finer = {"corner": (north * parts, west * parts), "shape": (height * parts, width * parts)}
        return self.model_copy(update={"cell": self.cell / parts, **finer})

    def coarsened(self, factor: int) -> Self:
        """Returns the smallest grid that holds this one, and in which each cell is `factor` x `factor`."""
        north, west = self.corner
        height, width = self.shape
        top, left = -(-north // factor), west // factor
        shape = top - (north - height) // factor, -(-(west + width) // factor) - left
        return self.model_copy(update={"cell": self.cell * factor, "corner": (top, left), "shape": shape})

    def lattice(self, box: Box, side: int) -> tuple[Georeference, Box]:
        """Returns `side` x `side` cells whose centres run from corner to corner of a box of these."""
        rows, columns = ((length - 1) / (side - 1) or 1 / side for length in box.shape)
        corner = box.top + (1 - rows) / 2, box.left + (1 - columns) / 2
        return regridded(self.georeference, corner, (rows, columns)), Box(0, 0, side, side)

    def centres(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Returns the y of some rows' centres, and the x of some columns'."""
        north, west = self.corner
        return (north - rows - 0.5) * self.cell, (west + columns + 0.5) * self.cell

    def cells_at(self, y: Array, x: Array) -> Array:
        """Returns (2, ...): the rows and columns of points, with the first cell's centre at (0, 0)."""
        north, west = self.corner
        return np.stack([north - 0.5 - y / self.cell, x / self.cell - west - 0.5])


def default_resolution(ground_sample: float) -> float:
    """Returns the finest round number of metres, such as 0.5 or 2.5, that is not far below a pixel."""
    least = _LEAST_CELL * ground_sample
    power = 10.0 ** math.floor(math.log10(least))
    return next(round(step * power, 9) for step in _ROUND_RESOLUTIONS if step * power >= least)
