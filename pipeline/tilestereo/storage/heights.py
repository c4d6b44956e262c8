"""Rasters of heights, such as a geoid's grid, an elevation model or lidar, sampled on another map grid."""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import xxhash
from rasterio import Affine
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError
from rasterio.windows import Window

from tilestereo.arrays import Array
from tilestereo.errors import InputError, remote_as_input
from tilestereo.grid import Box, Grid
from tilestereo.storage import probes, projection
from tilestereo.storage.images.gdal import check_is_file, open_dataset
from tilestereo.storage.images.raster import printable
from tilestereo.storage.lattice import LATTICE_STEP, through_lattice
from tilestereo.storage.paths import Location, location, seems_file
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.georeference import Georeference, applied

Method = Literal["bilinear", "nearest"]

WORKING_BYTES = 32 * 2**20  # at most, for `on_grid`, besides its result and GDAL's cache

_PIECE = (256, 256)  # cells that are sampled at once
_SMOOTH_PIECE = (512, 1024)
_SMOOTH_FROM = 8 * LATTICE_STEP  # cells to a pixel of the file
_HEIGHT_TOLERANCE = 2e-4  # metres
_LARGEST_WINDOW = 2**19  # pixels of the file that are read at once
_ON_THE_LINE = 1e-6  # of a pixel: so near to its centre or its edge, only rounding is between them
_USUAL_NO_DATA = (-9999, -32767, -32768)  # files often hold these without saying so
_LAND_HEIGHTS = (-900, 9500)  # metres, with room for any datum: what lies beyond, such as -999, is no data
_US_FOOT = 1200 / 3937
_METRES_BY_UNIT = {
    **dict.fromkeys(["ft", "foot", "feet", "international foot"], 0.3048),
    **dict.fromkeys(["us survey foot", "us survey feet", "us-ft", "ftus", "foot_us"], _US_FOOT),
    **dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0),
    **dict.fromkeys(["cm", "centimetre", "centimetres", "centimeter", "centimeters"], 0.01),
    **dict.fromkeys(["mm", "millimetre", "millimetres", "millimeter", "millimeters"], 0.001),
}
_SAMPLES = 64  # of a large file's bytes, for its identity
_SAMPLE_BYTES = 2**17


def _us3d_transform(file: Location, rows: int) -> Affine | None:
    """Returns the transform in a text file beside a raster that has west, south, size and cell, as US3D's."""
    beside = file.with_suffix(".txt")
    if not seems_file(beside):
        return None
    try:
        west, south, size, cell = map(float, beside.read_bytes().split())
    except ValueError:
        return None
    return Affine(cell, 0, west, 0, -cell, south + size * cell) if size == rows and cell > 0 else None


def _samples(file: Location, most: int) -> Iterator[bytes]:
    """Yields a file's size, and up to `most` evenly spread parts of it, which cover all of a small one."""
    size = file.stat().st_size
    yield str(size).encode()
    count = min(most, math.ceil(size / _SAMPLE_BYTES))
    with file.open("rb") as stream:
        for start in np.linspace(0, max(0, size - _SAMPLE_BYTES), count).round().astype(int).tolist():
            stream.seek(start)
            yield stream.read(_SAMPLE_BYTES)


def _cell_metres(transform: Affine, crs: str | None) -> float:
    """Returns the rough length of a cell's side along a column, in metres or, without a CRS, in its units."""
    return math.hypot(transform.b, transform.e) * (projection.metres_per_unit(crs) if crs else 1)


class HeightFile:
    """A raster's first band as heights in metres. It holds no open file, and can be pickled.

    Attributes:
        name: What messages call the file.
        location: Its absolute path or URL.
        shape: Its height and width in pixels.
        georeference: Where it lies. Without a CRS it is taken to be in that of the grid that it is put on.
    """

    portable = True

    def __init__(self, path: str | Location) -> None:
        """Reads the header. Raises InputError if the file is missing, no raster, or not georeferenced."""
        file = location(path)
        self.name = printable(file)
        self.location = file.absolute()
        with remote_as_input():
            check_is_file(self.location, self.name)
            with open_dataset(self.location, self.name) as dataset:
                self._read_header(dataset)

    def _read_header(self, dataset: Any) -> None:
        """Takes the shape, the georeference and the units from a rasterio dataset."""
        if not dataset.count or dataset.dtypes[0].startswith("complex"):
            raise InputError(f"{self.name} holds no raster of heights")
        if dataset.colorinterp[0] in (ColorInterp.red, ColorInterp.palette):
            raise InputError(f"{self.name} is a colour picture, not a raster of heights")
        self.shape: tuple[int, int] = dataset.shape
        transform = dataset.transform
        if transform.is_identity or transform.is_degenerate:
            transform = _us3d_transform(self.location, dataset.height)
        if transform is None:
            raise InputError(
                f"{self.name} is not georeferenced: it has no transform, and no world file is beside it, nor "
                f"a {self.location.stem}.txt with its west, south, size in cells and cell size"
            )
        crs = dataset.crs.to_wkt() if dataset.crs else None
        self.georeference = Georeference(crs and projection.horizontal_part(crs), transform)

        unit = self._metres_per_unit(crs, dataset.units[0] or "")
        self._scale: float = dataset.scales[0] * unit
        self._offset: float = dataset.offsets[0] * unit
        is_local_mosaic = dataset.driver == "VRT" and isinstance(self.location, Path)
        self._sources = [Path(name) for name in dataset.files[1:]] if is_local_mosaic else []

    def _metres_per_unit(self, crs: str | None, unit_of_band: str) -> float:
        """Returns the length of the heights' unit, or raises InputError if it may be feet or metres."""
        of_crs = projection.metres_per_vertical_unit(crs) if crs else None
        if stated := of_crs or _METRES_BY_UNIT.get(unit_of_band.strip().lower()):
            return stated
        if crs and projection.metres_per_unit(crs) < 1:
            raise InputError(
                f"{self.name} is on a map in feet, and does not say whether its heights are in feet too: "
                "run `gdal_edit -units ft` or `gdal_edit -units m` on it"
            )
        return 1.0

    @functools.cached_property
    def identity(self) -> str:
        """16 hex digits of the content and the georeference. Of a file over 8 MiB they cover even samples."""
        digest = xxhash.xxh3_64(repr((self.georeference, self._scale, self._offset)).encode())
        files = [self.location, *filter(Path.is_file, self._sources)]
        with remote_as_input():
            for file in files:
                for sample in _samples(file, math.ceil(_SAMPLES / len(files))):
                    digest.update(sample)
        return digest.hexdigest()

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns a probe of the file."""
        return [probes.of_file(self.location)]

    def on_grid(self, place: Georeference, box: Box, method: Method = "bilinear") -> Array:
        """Returns float32 (y, x): the heights in metres at the centres of a grid's cells, or NaN.

        A cell has a height if the file's pixel under its centre has one. It does not depend on the box.

        Args:
            place: Where the grid lies. Without a CRS it is taken to be in the file's.
            box: The cells of the grid, which may lie anywhere.
            method: Whether to take that pixel, or to interpolate between those of the four around that have
                a height.

        Raises:
            InputError: If the file is damaged.
        """
        crs = self.georeference.crs or place.crs
        is_same_crs = not crs or not place.crs or projection.is_same(crs, place.crs)
        turn = self._columns_around_the_earth(crs)
        pixel = _cell_metres(self.georeference.transform, crs)
        # Between the pixels of a far coarser file, such as a geoid's, the heights themselves are smooth.
        is_coarse = pixel >= _SMOOTH_FROM * _cell_metres(place.transform, place.crs or crs)
        is_smooth = is_coarse and method == "bilinear"

        def pixels_at(rows: Array, columns: Array) -> Array:
            x, y = applied(place.transform, columns + 0.5, rows + 0.5)
            if not is_same_crs:
                x, y = projection.convert(str(place.crs), str(crs), x, y)
            return np.stack(applied(~self.georeference.transform, x, y)[::-1])

        def heights_at(rows: Array, columns: Array) -> Array:
            return self._sample(dataset, pixels_at(rows, columns), turn, method)[None]

        def heights_in(cells: Box) -> Array:
            if is_smooth:
                return np.asarray(through_lattice(heights_at, cells, _HEIGHT_TOLERANCE)[0])
            if is_same_crs:
                return np.asarray(heights_at(*np.ogrid[cells.slices])[0])
            return self._sample(dataset, through_lattice(pixels_at, cells), turn, method)

        heights = np.full(box.shape, np.nan, np.float32)
        pieces = Grid(box.shape, _SMOOTH_PIECE if is_smooth else _PIECE)
        with open_dataset(self.location, self.name) as dataset:
            for piece in map(pieces.core, range(len(pieces))):
                heights[piece.slices] = heights_in(_moved(piece, box.top, box.left))
        return heights

    def _columns_around_the_earth(self, crs: str | None) -> float | None:
        """Returns after how many columns the longitudes repeat, or None if the columns are no meridians."""
        transform = self.georeference.transform
        turn = projection.full_turn(crs) if crs and transform.b == transform.d == 0 else None
        return turn and turn / abs(transform.a)

    def _sample(self, dataset: Any, places: Array, turn: float | None, method: Method) -> Array:
        """Returns the heights at (2, ...) rows and columns of the file, whose first pixel's corner is 0."""
        height, width = self.shape
        rows, columns = places + _ON_THE_LINE
        if turn:
            columns = columns - turn * np.floor(columns / turn)
        is_global = turn is not None and width > turn - 0.01
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (is_global | (columns < width))
        heights = np.full(rows.shape, np.nan, np.float32)
        if not is_inside.any():
            return heights
        rows = rows[is_inside]
        columns = columns[is_inside]
        if method == "nearest":
            under = np.minimum(columns.astype(np.intp), width - 1)
            heights[is_inside] = self._gather(dataset, rows.astype(np.intp)[None], under[None])[0, 0]
            return heights

        two_rows, down = _neighbours(rows)
        two_columns, across = _neighbours(columns)
        if is_global and turn:
            two_columns[0, two_columns[0] < 0] += round(turn)
            two_columns[1, two_columns[1] >= width] -= round(turn)
        corners = self._gather(dataset, two_rows.clip(0, height - 1), two_columns.clip(0, width - 1))
        heights[is_inside] = _bilinear(corners, down, across)
        return heights

    def _gather(self, dataset: Any, rows: Array, columns: Array) -> Array:
        """Returns (k, k, n): the heights in each point's k rows and k columns, which are both (k, n)."""
        window = Box(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)
        if window.area > _LARGEST_WINDOW:
            along = max(rows[0], columns[0], key=np.ptp)
            is_before = along <= (along.min() + along.max()) // 2
            if not is_before.all():
                heights = np.empty((len(rows), *rows.shape), np.float32)
                for half in is_before, ~is_before:
                    heights[..., half] = self._gather(dataset, rows[:, half], columns[:, half])
                return heights
        starts = (rows - window.top) * window.shape[1] - window.left
        return np.asarray(self._read(dataset, window).take(starts[:, None] + columns))

    def _read(self, dataset: Any, window: Box) -> Array:
        """Returns a window of the file as float32 metres, with NaN for no value."""
        try:
            stored = dataset.read(1, window=Window.from_slices(*window.slices), masked=True)
        except RasterioError:
            raise InputError(f"{self.name} is truncated or damaged: {window} cannot be read") from None
        with np.errstate(over="ignore", invalid="ignore"):
            metres: Array = (stored.data * np.float64(self._scale) + self._offset).astype(np.float32)
        lowest, highest = _LAND_HEIGHTS
        is_missing = np.ma.getmaskarray(stored) | (metres < lowest) | (metres > highest)
        if dataset.nodata is None:
            is_missing |= np.isin(stored.data, _USUAL_NO_DATA)
        metres[is_missing] = np.nan
        return metres


def _moved(box: Box, rows: int, columns: int) -> Box:
    """Returns a box so many cells further down and to the right."""
    return Box(box.top + rows, box.left + columns, box.bottom + rows, box.right + columns)


def _neighbours(places: Array) -> tuple[Array, Array]:
    """Returns the pixels whose centres are before and after places, (2, n), and the weight of the second."""
    before = np.floor(places - 0.5)
    weight = (places - 0.5 - before).astype(np.float32)
    weight[weight < 2 * _ON_THE_LINE] = 0
    return before.astype(np.intp) + np.array([[0], [1]]), weight


def _bilinear(corners: Array, down: Array, across: Array) -> Array:
    """Interpolates between those of (2, 2, n) corners that are not NaN. NaN where the nearest one is."""

    def mix(values: Array) -> Array:
        upper, lower = values[:, 0] + across * (values[:, 1] - values[:, 0])
        mixed: Array = upper + down * (lower - upper)
        return mixed

    is_known = ~np.isnan(corners)
    if is_known.all():
        return mix(corners)
    has_nearest = is_known[(down >= 0.5).astype(int), (across >= 0.5).astype(int), np.arange(len(down))]
    weight = np.where(has_nearest, mix(is_known.astype(np.float32)), np.nan)
    heights: Array = mix(np.nan_to_num(corners)) / weight
    return heights
