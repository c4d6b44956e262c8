"""Input images that are arrays in a file: NumPy's, NetCDF's and HDF5's, or a stack of a TIFF's pages."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError, RemoteError
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage import probes
from tilestereo.storage.images.array import BandImage, BandReader, has_bands_first
from tilestereo.storage.images.bands import clipped_area
from tilestereo.storage.images.raster import SQUARE_UNIT, full_width_unit, printable
from tilestereo.storage.images.raw_array import RawArray
from tilestereo.storage.images.views import mirrored
from tilestereo.storage.paths import Location
from tilestereo.storage.store.georeference import Georeference

# Given the open file, yields something that returns an array for a tuple of slices. It is pickled.
ArrayOpener = Callable[[IO[bytes]], contextlib.AbstractContextManager[Any]]

_Y_NAMES = ("y", "lat", "latitude", "row", "rows", "line", "height", "northing", "rlat")
_X_NAMES = ("x", "lon", "longitude", "col", "cols", "column", "columns", "width", "easting", "rlon")
# Parts of the names of a third axis that holds bands, and of those that libraries make up for any axis.
_BAND_NAME = re.compile(r"band|chan|rgb|bgr|colou?r|wave|spectr|sample|component|variable|dim_?\d|^.?$")
_STACK_LETTERS = ("t", "n")  # which are not, unlike other single letters
_VIEW_NAMES = ("left", "right")
_STORES_IMAGE = "disparity"  # the layer that is most likely meant by a match's store


class Packing(NamedTuple):
    """How stored numbers become values, as in the CF conventions."""

    scale: float
    offset: float

    def unpacked(self, stored: Array) -> Array:
        """Returns the values as floats."""
        values = stored.astype(np.result_type(stored.dtype, np.float32))
        values *= self.scale
        values += self.offset
        return values


class Validity(NamedTuple):
    """Which stored numbers are data, as in the CF conventions."""

    lowest: float = -math.inf
    highest: float = math.inf
    missing: frozenset[float] = frozenset()  # beside the fill

    def excludes(self, stored: Array) -> Array:
        """Returns where the numbers are no data."""
        excluded: Array = (stored < self.lowest) | (stored > self.highest)
        for number in self.missing:
            excluded |= stored == number
        return excluded


@dataclass(frozen=True)
class StoredArray:
    """What a file's header says of one array in it.

    Attributes:
        open: Opens the array.
        shape: The length of each axis.
        dtype: The type of the stored numbers, in any byte order.
        dimensions: The axes' names, if they have any.
        chunks: The shape of the pieces that are decoded whole, if it is not stored plainly.
        fortran_order: Whether `open` yields the array with its axes reversed.
        sequential: Whether it is cheap to read only from start to end.
        decoding_bytes: The memory that decoding takes, beside the window.
        fill: The stored number that marks missing data.
        validity: Which other stored numbers are data, unless all are.
        packing: How stored numbers become values, unless they are the values.
        south_first: Whether the rows are stored from the bottom of the image up.
        georeference: That of the image as it is shown.
    """

    open: ArrayOpener
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    dimensions: tuple[str, ...] = ()
    chunks: tuple[int, ...] | None = None
    fortran_order: bool = False
    sequential: bool = False
    decoding_bytes: int = 0
    fill: float | None = None
    validity: Validity | None = None
    packing: Packing | None = None
    south_first: bool = False
    georeference: Georeference | None = None


@dataclass(frozen=True)
class Plain:
    """The `ArrayOpener` of an uncompressed array. Its fields are those of `RawArray`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int
    record_bytes: int | None = None

    def __call__(self, file: IO[bytes]) -> contextlib.AbstractContextManager[RawArray]:
        """Returns a context that yields the array."""
        return contextlib.nullcontext(RawArray(file, self.shape, self.dtype, self.start, self.record_bytes))


def chosen_member(container: Location, names: Sequence[str], named: str | None, view: int | None) -> str:
    """Returns which of the images in a file or folder is meant.

    Args:
        container: The file or folder.
        names: Those of its images.
        named: The name that the user gave, if any.
        view: 0 or 1 if the container was given as both views, which are then called left and right.

    Raises:
        InputError: If no image has the name, or there is no name and not exactly one image.
    """
    if named in names:
        return str(named)
    if named is not None:
        raise InputError(f"{container} has no image {named}; it has {', '.join(sorted(names)) or 'none'}")
    by_lower_case = {name.lower(): name for name in names}
    if view is not None and set(_VIEW_NAMES) <= set(by_lower_case):
        return by_lower_case[_VIEW_NAMES[view]]
    if len(names) != 1:
        examples = [_STORES_IMAGE] if _STORES_IMAGE in names else names
        advice = f": name one, such as {container / min(examples)}" if examples else ""
        raise InputError(f"{container} holds {len(names)} images{advice}")
    return names[0]


class Axes(NamedTuple):
    """What an array's axes are to the image. Any other axis is of length 1."""

    y: int
    x: int
    band: int | None
    view: int | None  # of length 2


def axes_of(name: str, shape: Sequence[int], dimensions: Sequence[str], has_both_views: bool) -> Axes:
    """Returns an array's axes, by their names or else by their lengths. Raises InputError for no image."""
    long = [axis for axis, length in enumerate(shape) if length > 1]
    if len(long) < 2:
        long = list(range(len(shape)))[:2]
    view = None
    if has_both_views and len(long) > 2:
        candidates = long if len(long) == 3 else long[:1]
        view = next((axis for axis in candidates if shape[axis] == 2), None)
        long = [axis for axis in long if axis != view]
    if len(long) not in (2, 3) or not all(shape):
        raise InputError(f"{name} is not an image: it has shape {tuple(shape)}")
    ys = [axis for axis in long if dimensions and dimensions[axis].lower() in _Y_NAMES]
    xs = [axis for axis in long if dimensions and dimensions[axis].lower() in _X_NAMES]
    if ys and xs:
        y, x = ys[0], xs[0]
    else:
        y, x = long[1:] if has_bands_first([shape[axis] for axis in long]) else long[:2]
    return Axes(y, x, next((axis for axis in long if axis not in (y, x)), None), view)


def refuse_stack(
    name: str, shape: Sequence[int], dimensions: Sequence[str], axes: Axes, options: Input
) -> None:
    """Raises InputError if a third axis has a name such as "time": its images would be averaged as bands."""
    if axes.band is None or not dimensions or options.bands:
        return
    axis = dimensions[axes.band]
    if axis.lower() in _STACK_LETTERS or not _BAND_NAME.search(axis.lower()):
        raise InputError(
            f"{name} is a stack of {shape[axes.band]} images along {axis!r}, not one image: select one, "
            f"as with isel({axis}=0) in xarray, or if they are the bands of one, list them with --bands"
        )


@contextlib.contextmanager
def damage_as_input(message: str) -> Iterator[None]:
    """Turns whatever a library raises for bytes that it cannot decode into an InputError."""
    try:
        yield
    except (InputError, RemoteError, ImportError, MemoryError):
        raise
    except Exception:
        raise InputError(message) from None


class ImageArrayFile(BandImage):
    """An `Image` that is an array in a file. Each reader opens the file for itself."""

    location: Location  # of the file, followed by the array's name if it has one
    portable = True
    _harm = "truncated or damaged"  # what is said of it where it cannot be read

    def __init__(
        self,
        file: Location,
        member: str | None,
        array: StoredArray,
        options: Input,
        colour: bool = False,
        view: int | None = None,
    ) -> None:
        """Checks that the array is an image.

        Args:
            file: Where the file is.
            member: The array's name in the file, if it has one.
            array: How it is stored.
            options: The bands to use, and what counts as no data.
            colour: Whether to read chroma too, if there are three bands or more.
            view: 0 or 1 if the file was given as both views, which an axis of length 2 then holds.
        """
        path = file / member if member else file
        name = printable(path)
        if array.dtype.kind not in "buif":
            raise InputError(f"{name} is not an image: it has type {array.dtype}")
        self.location = path.absolute()
        self.georeference = array.georeference
        self.sequential = array.sequential
        self.applied_packing = array.packing
        self._file = file.absolute()
        self._array = array
        self._validity = None if options.nodata == "none" else array.validity
        if member and member.lower() in _VIEW_NAMES:  # it is one view, even if it has two bands
            view = None
        self._view = view or 0
        self._axes = axes = axes_of(name, array.shape, array.dimensions, view is not None)
        refuse_stack(name, array.shape, array.dimensions, axes, options)

        height, width = array.shape[axes.y], array.shape[axes.x]
        has_rows_outermost = (axes.y < axes.x) != array.fortran_order
        is_striped = has_rows_outermost and (array.chunks or array.shape)[axes.x] >= width
        self.unit = full_width_unit(width) if is_striped else SQUARE_UNIT
        if array.chunks:
            top = height if array.south_first else 0
            self.block = Box(top, 0, top + array.chunks[axes.y], array.chunks[axes.x])
        band_count = 1 if axes.band is None else array.shape[axes.band]
        dtype = self._values(np.zeros(0, array.dtype)).dtype
        fill = array.fill
        if fill is not None and array.packing:
            fill = array.packing.unpacked(np.array([fill]).astype(array.dtype)).item()
        bands_last = axes.band is not None and axes.band > max(axes.y, axes.x)
        super().__init__(name, (band_count, height, width), dtype, bands_last, options, colour, fill)
        stored_bytes = clipped_area(self.shape, self.unit) * band_count * array.dtype.itemsize
        self.reading_bytes += 2 * stored_bytes + array.decoding_bytes

    def probes(self) -> list[probes.VisibilityProbe]:
        """Returns a probe of the file."""
        return [probes.of_file(self._file)]

    def _values(self, stored: Array) -> Array:
        """Returns stored numbers as values, in this machine's byte order, with NaN for invalid ones."""
        # The view is for NetCDF's classic format, which stores unsigned numbers as signed ones.
        numbers = stored.astype(stored.dtype.newbyteorder("="), copy=False)
        numbers = numbers.view(self._array.dtype.newbyteorder("="))
        values = self._array.packing.unpacked(numbers) if self._array.packing else numbers
        if self._validity and (excluded := self._validity.excludes(numbers)).any():
            return np.where(excluded, np.float32(np.nan), values)
        return values

    def _read_bands(self, opened: Any, rows: slice, columns: slice) -> Array:
        """Returns a window of the opened array as (band, y, x)."""
        array = self._array
        axes = self._axes
        spans = {
            axes.y: mirrored(rows, self.shape[0]) if array.south_first else rows,
            axes.x: columns,
            axes.view: slice(self._view, self._view + 1),
        }
        window = tuple(spans.get(axis, slice(None)) for axis in range(len(array.shape)))
        with damage_as_input(
            f"{self.name} is {self._harm}: rows {rows.start}-{rows.stop - 1} cannot be read"
        ):
            stored = opened[window[::-1]].T if array.fortran_order else opened[window]
        bands = np.moveaxis(self._values(stored), (axes.y, axes.x), (-2, -1))
        bands = bands.reshape(math.prod(bands.shape[:-2]), *bands.shape[-2:])
        return bands[:, ::-1] if array.south_first else bands

    @contextlib.contextmanager
    def _open_bands(self) -> Iterator[BandReader]:
        """Yields a function that reads all bands of a window."""
        with self._file.open("rb") as file, self._array.open(file) as opened:
            yield lambda rows, columns: self._read_bands(opened, rows, columns)
