"""Input images that are arrays: NumPy, Dask or Zarr."""

import abc
import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage import arrays
from tilestereo.storage.images.alpha import Alpha, as_alpha
from tilestereo.storage.images.bands import (
    chosen_bands,
    masking_bands,
    may_keep_its_type,
    no_data_value,
    reading_bytes,
    to_grey,
)
from tilestereo.storage.images.computed import ComputedOnce
from tilestereo.storage.images.raster import AS_IT_IS, SQUARE_UNIT, Reader
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.georeference import Georeference

# Reads all bands of a window, given its rows and columns: (band, y, x), with any NumPy mask.
BandReader = Callable[[slice, slice], Array]

_BLOCK_COPIES = 3  # in memory while a large block is decoded: packed, unpacked, and as it is held
_RGBA_BANDS = 4
_BAND_COUNTS_WITH_ALPHA = (2, _RGBA_BANDS)  # in an array of (y, x, band), whose last band may then be alpha


def has_bands_first(shape: Sequence[int]) -> bool:
    """Returns whether an array is (band, y, x): its last axis is longer than both its first axis and 4."""
    return len(shape) == 3 and shape[2] > max(shape[0], _RGBA_BANDS)


class BandImage(abc.ABC):
    """The base of an `Image` whose bands have no labels. A subclass says how to read them."""

    unit = SQUARE_UNIT
    block = Box(0, 0, 1, 1)
    sequential = False
    location: Location | None = None
    georeference: Georeference | None = None
    mask_name = None

    def __init__(
        self,
        name: str,
        shape: tuple[int, int, int],
        dtype: np.dtype[Any],
        bands_last: bool,
        options: Input,
        colour: bool,
        tag: float | None,
    ) -> None:
        """Chooses the bands. It reads no pixels, but for a sample of a band that may be alpha.

        Args:
            name: What messages call the image.
            shape: The number of bands, the height and the width.
            dtype: The type of the bands.
            bands_last: Whether they are the array's last axis.
            options: The bands to use, and what counts as no data.
            colour: Whether to read chroma too, if there are three bands or more.
            tag: The no-data value that the array's metadata declares.
        """
        self.name = name
        self.dtype = dtype
        self.band_count = shape[0]
        self.band_meanings: Sequence[str] = ["undefined"] * self.band_count
        self.shape = shape[1:]

        alpha = [self.band_count - 1] if bands_last and self.band_count in _BAND_COUNTS_WITH_ALPHA else []
        self._bands = chosen_bands(name, self.band_count, alpha, options)
        masking = masking_bands(alpha, self._bands, options)
        self.alphas: Sequence[Alpha] = [found for band in masking if (found := self._as_alpha(band))]
        self.colour = colour and len(self._bands) >= 3
        self.tag = tag
        self._no_data = no_data_value(tag, options)
        self.reading_bytes = reading_bytes(self.shape, self.unit, self.band_count, self.dtype, self.colour)
        if self._has_large_blocks:
            self.reading_bytes += _BLOCK_COPIES * self.block.area * self.band_count * self.dtype.itemsize

    @property
    def _has_large_blocks(self) -> bool:
        """Whether a block takes several windows to read."""
        blocks = zip(self.block.shape, self.unit, self.shape, strict=True)
        return any(min(block, length) > unit for block, unit, length in blocks)

    @abc.abstractmethod
    def _open_bands(self) -> contextlib.AbstractContextManager[BandReader]:
        """Returns a context that yields a function that reads all bands of a window."""

    def _as_alpha(self, band: int) -> Alpha | None:
        """Returns a band as alpha, if it holds opacity, and nothing that was measured."""
        with self._open_by_block() as read:
            return as_alpha(lambda rows, columns: np.asarray(read(rows, columns))[band], self.shape, band)

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window."""
        with self._open_by_block() as read:
            yield lambda rows, columns: self._as_grey(read(rows, columns))

    @contextlib.contextmanager
    def _open_by_block(self) -> Iterator[BandReader]:
        """Yields a function that reads all bands of a window, and holds on to the last large block."""
        held: dict[Box, Array] = {}

        def read_through_block(rows: slice, columns: slice) -> Array:
            window = Box.of_slices((rows, columns))
            height, width = self.block.shape
            top = window.top - (window.top - self.block.top) % height
            left = window.left - (window.left - self.block.left) % width
            block = Box(top, left, top + height, left + width).clipped(Box(0, 0, *self.shape))
            if window.clipped(block) != window:
                held.clear()
                return read(rows, columns)
            if block not in held:
                held.clear()
                held[block] = read(*block.slices)
            return held[block][:, *window.within(block)].copy()

        with self._open_bands() as read:
            yield read_through_block if self._has_large_blocks else read

    def _as_grey(self, maybe_masked: Array) -> Array:
        """Returns a window's bands in the form that `Reader` describes."""
        bands = np.asarray(maybe_masked)
        missing: list[Any] = [bands[alpha.band] == 0 for alpha in self.alphas]
        if np.ma.is_masked(maybe_masked):
            missing.append(np.ma.getmaskarray(maybe_masked)[self._bands].all(axis=0))
        chosen = [bands[band] for band in self._bands]
        if may_keep_its_type(chosen, missing, self._no_data):
            return np.asarray(chosen[0])
        return to_grey(chosen, missing, self._no_data, self.colour)


class ImageArray(BandImage):
    """An `Image` whose pixels are in an array."""

    def __init__(
        self,
        array: Any,
        name: str,
        options: Input = AS_IT_IS,
        colour: bool = False,
        tag: float | None = None,
        bands_first: bool | None = None,
    ) -> None:
        """Checks the array's shape and type. The other arguments are those of `BandImage`.

        Args:
            array: Booleans, integers or floats, as (y, x), (y, x, band) or (band, y, x).
            bands_first: Whether it is the last of those. By default the lengths of its axes tell.

        Raises:
            InputError: If `array` is not an image.
        """
        if hasattr(type(array), "data_vars"):  # xarray's Dataset
            names = ", ".join(map(str, array.data_vars))
            raise InputError(f"{name} is a Dataset: give one of its variables ({names})")
        if not arrays.is_array(array):
            raise InputError(f"{name} must be a path or an array, not {type(array).__name__}")
        shape = array.shape
        if len(shape) not in (2, 3) or not all(side > 0 for side in shape) or array.dtype.kind not in "buif":
            raise InputError(f"{name} is not an image: it has shape {shape} and type {array.dtype}")
        self._array = ComputedOnce(array) if arrays.is_dask(array) else array
        self._bands_first = has_bands_first(shape) if bands_first is None else bands_first
        self.portable = arrays.is_portable(array)
        chunks = getattr(self._array, "chunks", None)  # of Zarr or h5py
        if isinstance(chunks, tuple):
            self.block = Box(0, 0, *(chunks[1:] if self._bands_first else chunks[:2]))
        if not self._bands_first:
            shape = (shape[2] if len(shape) == 3 else 1, *shape[:2])
        super().__init__(name, tuple(shape), array.dtype, not self._bands_first, options, colour, tag)

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns a probe for a Zarr array that workers read themselves, and none for any other array."""
        if not self.portable:
            return []
        return [VisibilityProbe(f"Zarr array {self.name}", self._has_metadata)]

    @contextlib.contextmanager
    def _open_bands(self) -> Iterator[BandReader]:
        """Yields a function that reads all bands of a window."""
        yield functools.partial(self._read_bands, self._open_array())

    def _open_array(self) -> Any:
        """Returns the array to read from in this process."""
        return self._array

    def _has_metadata(self) -> bool:
        """Returns whether this process sees the Zarr array."""
        return arrays.has_metadata(self._open_array())

    def _read_bands(self, array: Any, rows: slice, columns: slice) -> Array:
        """Returns all bands of a window as (band, y, x), in their own type and with any NumPy mask."""
        values = arrays.loaded(array[:, rows, columns] if self._bands_first else array[rows, columns])
        return values if self._bands_first else np.atleast_3d(values).transpose(2, 0, 1)
