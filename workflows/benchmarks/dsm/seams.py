"""Measures seams in the hillshade of a rendered scene's model, at the borders of chunks and of tiles."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rendered import Site
from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.satellite.plan import DsmPlan, PairPlan
from tilestereo.storage.paths import location

_WINDOWS = 24  # at most, each around a corner of four chunks
_INNER = 0.4  # of the scene's width: how far from its centre those corners may lie
_AT_BORDER = 3  # lines of cells on each side of a border, of which the worst counts
_REACH = 24  # lines on each side, whose median is the usual error


class Seams(NamedTuple):
    """The hillshade's mean error on the worst line at the borders, over that nearby. 1 is no seam."""

    chunks: float  # of the store
    tiles: float  # of the matcher, which lie turned on the map, and bent by the relief


class Profile:
    """The mean of an error on each line that runs beside the borders of a grid."""

    def __init__(self, period: tuple[int, int]) -> None:
        self._period = period
        self._sums = np.zeros((2, 2 * _REACH))
        self._counts = np.zeros((2, 2 * _REACH))

    def add(self, positions: Array, error: Array) -> None:
        """Adds (n,) errors at (2, n) rows and columns of the grid's pixels."""
        for axis, period in enumerate(self._period):
            line = (np.rint(positions[axis]).astype(int) + _REACH) % period
            is_near = line < 2 * _REACH
            self._sums[axis] += np.bincount(line[is_near], error[is_near], 2 * _REACH)
            self._counts[axis] += np.bincount(line[is_near], minlength=2 * _REACH)

    def seam(self) -> float:
        """Returns the worse of the rows' and the columns' ratio, as `Seams` defines it."""
        means = self._sums / self._counts
        worst = means[:, _REACH - _AT_BORDER : _REACH + _AT_BORDER].max(axis=1)
        return float((worst / np.median(means, axis=1)).max())


def _into_frame(pair: PairPlan) -> Callable[[Array, Array, Array], Array]:
    """Returns a function from (n,) x, y and heights to the (2, n) pixels of a pair's rectified left image."""
    frame = pair.frame
    assert frame is not None
    pixels = frame.used.inner_points()
    from_image = SmoothMap.fit(frame.to_images[0](*pixels), pixels, 0.01)
    return lambda x, y, height: from_image(*frame.from_ground[0](y, x, height))


def seams(site: Site, store: Path) -> Seams:
    """Measures the model of a pair, which must be in the site's CRS and have several chunks and tiles."""
    reader = StoreReader(location(store))
    model = Surface.of_store(reader)
    (pair,) = DsmPlan.model_validate(reader.attributes["plan"]).pairs
    into_frame = _into_frame(pair)
    cell, _, west, _, _, north = model.place.transform[:6]
    chunks = Profile(model.grid.tile_shape)
    tiles = Profile(pair.match.grid.tile_shape)

    corners = np.array([model.grid.core(chunk)[:2] for chunk in range(len(model.grid))])
    from_centre = np.abs((west, north) + corners[:, ::-1] * (cell, -cell) - site.centre).max(axis=1)
    inner = np.random.default_rng(0).permutation(corners[from_centre < _INNER * site.scene.width])
    half = model.grid.tile_shape[0] // 2
    for row, column in inner[:_WINDOWS].tolist():
        box = Box(row, column, row, column).grown(half + 1, half + 1)
        rows, columns = np.mgrid[box.slices]
        x, y = west + cell * (columns + 0.5), north - cell * (rows + 0.5)
        truth = site.height(x, y)
        heights = model.at_centres(model.place, box)["height"]
        error = np.abs(hillshade(heights, (cell, cell)).astype(int) - hillshade(truth, (cell, cell))).ravel()
        rows, columns, x, y, truth = (values[1:-1, 1:-1].ravel() for values in (rows, columns, x, y, truth))
        chunks.add(np.array([rows, columns]), error)
        tiles.add(into_frame(x, y, truth), error)
    return Seams(chunks.seam(), tiles.seam())
