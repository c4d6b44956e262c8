"""The interface of all input images."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage.images.alpha import Alpha
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.georeference import Georeference

# Reads a window, given its rows and columns. An `Image`'s reader returns grey as (y, x), or grey and chroma
# as (3, y, x): floats in the input's own units, with NaN for no data. One band of uint8 or uint16 with
# data in every pixel may keep its type. The caller must not change what it is given.
Reader = Callable[[slice, slice], Array]

PIECE = (64, 512)  # every `Image.unit` is made of whole pieces, however the file is laid out
SQUARE_UNIT = (1024, 1024)  # the unit of any image that is not stored in whole rows
AS_IT_IS = Input()  # the default options: all bands, and the image's own marks for missing data


class Image(Protocol):
    """A raster of any size and form, which is read window by window."""

    @property
    def name(self) -> str:
        """What messages call the image."""

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width in pixels."""

    @property
    def unit(self) -> tuple[int, int]:
        """The height and width of the windows that are cheap to read."""

    @property
    def block(self) -> Box:
        """One box of a lattice, such as a TIFF's tiles, each of which one reader should take whole."""

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type in which its values are stored."""

    @property
    def sequential(self) -> bool:
        """Whether a window costs all the rows above it, unless one reader takes the windows in order."""

    @property
    def portable(self) -> bool:
        """Whether another process can read the image without the pixels being sent there."""

    @property
    def colour(self) -> bool:
        """Whether a window has chroma too: only if that was asked for, and there are three bands or more."""

    @property
    def reading_bytes(self) -> int:
        """The memory that reading one unit takes."""

    @property
    def location(self) -> Location | None:
        """The absolute path or URL, or None for an array."""

    @property
    def georeference(self) -> Georeference | None:
        """The CRS and affine transform, if the image has either."""

    @property
    def alphas(self) -> Sequence[Alpha]:
        """The bands that hide pixels where they are zero."""

    @property
    def mask_name(self) -> str | None:
        """What messages call the mask that the user gave for it, if any."""

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns probes of what a worker must see in order to read the image."""

    def open(self) -> contextlib.AbstractContextManager[Reader]:
        """Returns a context that yields a function that reads a window."""


class Raster(Image, Protocol):
    """An image as a file or an array holds it, without a mask or a filter."""

    @property
    def band_meanings(self) -> Sequence[str]:
        """GDAL's name for each band's content, such as "red", "gray", "palette" or "undefined"."""

    @property
    def tag(self) -> float | None:
        """The value that it declares to be no data, whether or not the options let that count."""


def as_floats(read: Reader) -> Reader:
    """Turns an image's reader into one that never returns integers."""

    def read_floats(rows: slice, columns: slice) -> Array:
        window = read(rows, columns)
        return window.astype(np.result_type(window, np.float32), copy=False)

    return read_floats


def printable(path: Location) -> str:
    """Returns a path for messages, also if it is not UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()


def shape_text(shape: tuple[int, int]) -> str:
    """Returns a (height, width) as messages give it: "WIDTH x HEIGHT"."""
    return f"{shape[1]} x {shape[0]}"


def full_width_unit(width: int) -> tuple[int, int]:
    """Returns a unit of whole rows with about the area of `SQUARE_UNIT`, and at least one piece high."""
    piece_height = PIECE[0]
    pieces_high = max(1, math.prod(SQUARE_UNIT) // (piece_height * width))
    return pieces_high * piece_height, width
