"""Compares two surfaces in one window of cells."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite import tuning
from tilestereo.satellite.alignment import registration
from tilestereo.satellite.geometry.hull import box_around, outline
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.surface.drawing import PairSource, draw
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.projection import convert, full_turn
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.georeference import applied


class Reference(NamedTuple):
    """A surface to which a model is moved. With a geoid, its heights are taken to be above that."""

    surface: HeightFile
    geoid: HeightFile | None

    def heights(self, cells: MapGrid, box: Box) -> Array:
        """Returns its float32 heights in a box of cells, as the pairs' are counted."""
        heights = self.surface.on_grid(cells.georeference, box)
        return heights + self.geoid.on_grid(cells.georeference, box) if self.geoid else heights

    def box_on(self, cells: MapGrid) -> Box:
        """Returns the cells that it may cover: all, if it is far larger than their CRS can hold."""
        whole = Box(0, 0, *cells.shape)
        crs, transform = self.surface.georeference
        turn = full_turn(crs or cells.crs)
        if turn and (self.surface.shape[1] + 1) * abs(transform.a) >= turn:  # its seam may cross the site
            return whole
        rows, columns = outline(whole, 8)
        x, y = applied(cells.georeference.transform, columns, rows)
        x, y = applied(~transform, *convert(cells.crs, crs or cells.crs, x, y))
        if not np.isfinite([x, y]).all():
            return whole
        part = box_around(np.stack([y, x])).clipped(Box(0, 0, *self.surface.shape))
        if not part.area:  # as in a grid whose longitudes run to 360
            return whole
        rows, columns = outline(part, 8)
        x, y = convert(crs or cells.crs, cells.crs, *applied(transform, columns, rows))
        return box_around(cells.cells_at(y, x)).clipped(whole)


class Comparison(NamedTuple):
    """The request."""

    window: Box
    moving: Sequence[PairSource]  # in each cell, the first that has a height counts
    fixed: PairSource | Reference


def compare(scratch: Scratch, cells: MapGrid, comparison: Comparison) -> registration.Evidence:
    """Returns what a window says of the shift from the moving surface to the fixed one."""
    window, moving, fixed = comparison
    drawn = (draw(scratch, source, cells, window).heights for source in moving)
    heights = functools.reduce(lambda first, later: np.where(np.isnan(first), later, first), drawn)
    if isinstance(fixed, Reference):
        wanted = fixed.heights(cells, window)
    else:
        wanted = draw(scratch, fixed, cells, window).heights
    return registration.evidence(heights, wanted, tuning.ALIGNMENT_REACH)
