"""Heights on a map, from a store or a raster file, and reading them on another grid."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid
from tilestereo.outputs.reader import StoreReader, mosaic
from tilestereo.outputs.workers import Source
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.lattice import through_lattice
from tilestereo.storage.paths import Location
from tilestereo.storage.projection import convert, full_turn, is_same, to_geographic, utm_zone_at
from tilestereo.storage.store.georeference import Georeference, applied
from tilestereo.storage.store.store import Store

_FILE_CHUNK = 512  # cells on a side of the pieces in which a file is read
_CACHED_CHUNKS = 12  # four of each of three layers, which is what a window at a chunk's corner needs
_OUTLINE_POINTS = 65  # along each side of a grid, whose sides are curved in another CRS
_ROUNDING = 1e-6  # cells; a point on the line between two cells always falls into the later one


class _CachedChunks:
    """A function that reads a layer's chunk, and keeps the last few. It is pickled without them."""

    def __init__(self, read: Callable[[str, int], Array]) -> None:
        self._read = read
        self._cached = functools.lru_cache(_CACHED_CHUNKS)(read)

    def __call__(self, name: str, chunk: int) -> Array:
        return self._cached(name, chunk)

    def __reduce__(self) -> tuple[Any, ...]:
        return _CachedChunks, (self._read,)


def _file_chunk(file: HeightFile, grid: Grid, name: str, chunk: int) -> Array:
    """Returns one chunk of a file's only layer."""
    return file.on_grid(file.georeference, grid.core(chunk), method="nearest")


@dataclass(frozen=True)
class Surface:
    """A surface model or a reference. It is cheap to send to a worker.

    Attributes:
        name: Its name in messages.
        place: Where its cells lie.
        grid: Its cells, cut into the chunks in which they are read.
        layer_names: `height`, in metres with NaN for no value, and any further layers of a store.
        chunk: Returns one chunk of a layer.
        source: The file or the store.
        datum: What the heights are above, if that is known.
    """

    name: str
    place: Georeference
    grid: Grid
    layer_names: Sequence[str]
    chunk: Callable[[str, int], Array]
    source: Source
    datum: str | None = None

    @classmethod
    def open(cls, path: Location) -> "Surface":
        """Opens a surface model's store, or a raster of heights. Anything else raises InputError."""
        if Store(path).attributes() is not None:
            return cls.of_store(StoreReader(path))
        file = HeightFile(path)
        grid = Grid(file.shape, (_FILE_CHUNK, _FILE_CHUNK))
        read_chunk = _CachedChunks(functools.partial(_file_chunk, file, grid))
        return cls(str(path), file.georeference, grid, ["height"], read_chunk, file)

    @classmethod
    def of_store(cls, reader: StoreReader) -> "Surface":
        """Returns the surface in a store, or raises InputError if it is a match's."""
        if not reader.is_surface_model:
            raise InputError(f"{reader.path} holds the disparities of a match, not heights")
        place = reader.georeference()
        assert place is not None
        read_chunk = _CachedChunks(reader.chunk)
        datum = reader.attributes["vertical_datum"]
        return cls(str(reader.path), place, reader.grid, reader.layer_names, read_chunk, reader, datum)

    def heights(self, box: Box) -> Array:
        """Returns a new (y, x) float32 array of a box that meets the grid, with NaN beyond the grid."""
        heights = np.full(box.shape, np.nan, np.float32)
        inside = box.clipped(self.grid.image)
        heights[inside.within(box)] = mosaic(self.grid, functools.partial(self.chunk, "height"), inside)
        return heights

    @functools.cached_property
    def cell(self) -> tuple[float, float]:
        """The size of a cell at the grid's middle, down and across, in metres."""
        down, across = np.hypot(*cell_steps(self.place, self.grid.image).T).tolist()
        return down, across

    def at_centres(
        self, place: Georeference, box: Box, names: Sequence[str] = ("height",)
    ) -> dict[str, Array]:
        """Samples layers at the cells' centres of another grid, each from the cell that it falls in.

        Args:
            place: That grid.
            box: Its cells, which may lie anywhere.
            names: The layers.

        Returns:
            Each layer as (y, x) float32 with NaN outside this surface's grid, and the bool array `inside`.
        """
        rows, columns = np.floor(self._centres(place, box) + _ROUNDING)
        inside = (rows >= 0) & (rows < self.grid.shape[0]) & (columns >= 0) & (columns < self.grid.shape[1])
        layers = {name: np.full(box.shape, np.nan, np.float32) for name in names}
        cells = np.flatnonzero(inside)
        rows = rows[inside].astype(int)
        columns = columns[inside].astype(int)
        chunks = rows // self.grid.tile_shape[0] * self.grid.columns + columns // self.grid.tile_shape[1]
        order = np.argsort(chunks, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1) if order.size else []
        for group in groups:
            chunk = int(chunks[group[0]])
            core = self.grid.core(chunk)
            within = (rows[group] - core.top) * core.shape[1] + columns[group] - core.left
            for name, values in layers.items():
                values.put(cells[group], self.chunk(name, chunk).take(within))
        return {**layers, "inside": inside}

    def _centres(self, place: Georeference, box: Box) -> Array:
        """Returns the (2, y, x) `_positions` in this surface of the centres of another grid's cells."""

        def exactly(rows: Array, columns: Array) -> Array:
            return _positions(place, self, rows + 0.5, columns + 0.5)

        if _share_a_crs(place, self.place):
            return exactly(*np.ogrid[box.slices])
        return through_lattice(exactly, box)

    def extent_on(self, other: "Surface") -> Box:
        """Returns the box of another surface's cells around this one. It is empty if its CRS has none."""
        along = np.linspace(0, 1, _OUTLINE_POINTS)
        ends = np.repeat([0, 1], _OUTLINE_POINTS)
        rows = np.concatenate([along, along, ends]) * self.grid.shape[0]
        columns = np.concatenate([ends, along, along]) * self.grid.shape[1]
        outline = _positions(self.place, other, rows, columns)
        outline = outline[:, np.isfinite(outline).all(axis=0)]
        if not outline.size:
            return Box(0, 0, 0, 0)
        return Box(*map(int, np.floor(outline.min(axis=1))), *map(int, np.ceil(outline.max(axis=1))))


def _share_a_crs(one: Georeference, other: Georeference) -> bool:
    """Returns whether two grids have the same CRS. One that names none is taken to have the other's."""
    return not one.crs or not other.crs or is_same(one.crs, other.crs)


def _positions(source: Georeference, target: Surface, rows: Array, columns: Array) -> Array:
    """Returns (2, ...) rows and columns in a surface, or NaN, for those in another grid. A corner is at 0."""
    place = target.place
    x, y = applied(source.transform, columns, rows)
    if not _share_a_crs(source, place):
        x, y = convert(str(source.crs), str(place.crs), x, y)
    if turn := place.crs and full_turn(place.crs):  # its longitudes may run on beyond 180 degrees
        height, width = target.grid.shape
        middle, _ = applied(place.transform, width / 2, height / 2)
        x = x - turn * np.rint((x - middle) / turn)
    return np.stack(applied(~place.transform, x, y)[::-1])


def cell_steps(place: Georeference, box: Box) -> Array:
    """Returns (2, 2) metres east and north, of a step of one row and of one column, at a box's middle.

    They are measured in the UTM zone there, so that they hold for degrees, feet and Mercator's metres alike.
    """
    rows = (box.top + box.bottom) / 2 + np.array([0, 1, 0])
    columns = (box.left + box.right) / 2 + np.array([0, 0, 1])
    x, y = applied(place.transform, columns, rows)
    if place.crs:
        x, y = convert(place.crs, utm_zone_at(*to_geographic(place.crs, x[0], y[0])), x, y)
    points = np.column_stack([x, y])
    steps: Array = np.round(points[1:] - points[0], 6)
    return steps
