"""Images that show another one differently: cropped, turned upright, or cut in half."""

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.storage.images.bands import clipped_area
from tilestereo.storage.images.raster import SQUARE_UNIT, Image, Raster, Reader, as_floats
from tilestereo.storage.images.raw_array import RawArray
from tilestereo.storage.probes import VisibilityProbe

Source = TypeVar("Source", bound=Image)


class View(Generic[Source]):
    """The base of an `Image` that wraps another. It starts with all that one's properties."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.name = source.name
        self.shape = source.shape
        self.unit = source.unit
        self.block = source.block
        self.dtype = source.dtype
        self.sequential = source.sequential
        self.portable = source.portable
        self.colour = source.colour
        self.reading_bytes = source.reading_bytes
        self.location = source.location
        self.georeference = source.georeference
        self.alphas = source.alphas
        self.mask_name = source.mask_name

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns the wrapped image's probes."""
        return self._source.probes()


class Cropped(View[Image]):
    """A window of an image."""

    def __init__(self, source: Image, window: Box) -> None:
        super().__init__(source)
        self.source = source
        self.window = window
        self.shape = window.shape
        self.block = Box.of_slices(source.block.within(window))
        self.georeference = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window of the window."""
        top, left = self.window[:2]
        with self._source.open() as read:
            yield lambda rows, columns: read(
                slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
            )


class _RasterView(View[Raster]):
    """The base of a view that only moves pixels, and so is a `Raster` itself."""

    def __init__(self, source: Raster) -> None:
        super().__init__(source)
        self.band_meanings = source.band_meanings
        self.tag = source.tag


class Inverted(_RasterView):
    """A grey whose zero is white, as viewers show it."""

    def __init__(self, source: Raster, black: float) -> None:
        super().__init__(source)
        self.source = source
        self._black = black
        self.tag = None if source.tag is None else black - source.tag

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window, in which zero is black."""
        with self._source.open() as read:
            yield lambda rows, columns: self._black - as_floats(read)(rows, columns)


class _Turn(NamedTuple):
    """What is done to the stored pixels, in this order, to show them."""

    reverse_rows: bool
    reverse_columns: bool
    transpose: bool


# By the value of the tag Orientation, which EXIF has from TIFF.
_TURNS = {
    2: _Turn(False, True, False),
    3: _Turn(True, True, False),
    4: _Turn(True, False, False),
    5: _Turn(False, False, True),
    6: _Turn(True, False, True),
    7: _Turn(True, True, True),
    8: _Turn(False, True, True),
}


def mirrored(span: slice, length: int) -> slice:
    """Returns where a span of an axis lies once the axis is reversed."""
    return slice(length - span.stop, length - span.start)


def _copied(image: Image, read: Reader, file: IO[bytes]) -> Reader:
    """Copies an image that is stored in whole rows into a file, and returns a reader of the copy."""
    height, width = image.shape
    for top in range(0, height, image.unit[0]):
        strip = read(slice(top, min(top + image.unit[0], height)), slice(0, width))
        dtype = strip.dtype
        file.writelines(row.tobytes() for row in np.moveaxis(strip, -2, 0))
        del strip  # frees it before the next is read
    if not image.colour:
        grey = RawArray(file, image.shape, dtype)
        return lambda rows, columns: grey[rows, columns]
    planes = RawArray(file, (height, 3, width), dtype)
    return lambda rows, columns: planes[rows, :, columns].swapaxes(0, 1)


class _Turned(_RasterView):
    """An image as its orientation says to show it."""

    def __init__(self, source: Raster, turn: _Turn) -> None:
        super().__init__(source)
        self._turn = turn
        # Reading such a file against its order would decode it again for each window.
        is_striped = source.unit[1] >= source.shape[1]
        self._copies = is_striped and (turn.transpose or (turn.reverse_rows and source.sequential))
        self.sequential = source.sequential or self._copies
        rows, columns = source.block.slices
        rows = mirrored(rows, source.shape[0]) if turn.reverse_rows else rows
        columns = mirrored(columns, source.shape[1]) if turn.reverse_columns else columns
        self.block = Box.of_slices((columns, rows) if turn.transpose else (rows, columns))
        if turn.transpose:
            self.shape = source.shape[1], source.shape[0]
            self.unit = SQUARE_UNIT
        planes = 3 if self.colour else 1
        float_bytes = np.result_type(self.dtype, np.float32).itemsize
        self.reading_bytes += 2 * planes * float_bytes * clipped_area(self.shape, self.unit)

    @contextlib.contextmanager
    def _open_stored(self) -> Iterator[Reader]:
        """Yields a reader of the stored pixels for which any window is cheap."""
        with self._source.open() as read:
            if not self._copies:
                yield read
                return
            with tempfile.TemporaryFile() as file:
                # Made at the first read, since a resumed run may need none.
                copy = functools.cache(lambda: _copied(self._source, as_floats(read), file))
                yield lambda rows, columns: copy()(rows, columns)

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window of the upright image."""
        turn = self._turn
        height, width = self._source.shape
        with self._open_stored() as read_stored:

            def read(rows: slice, columns: slice) -> Array:
                if turn.transpose:
                    rows, columns = columns, rows
                window = read_stored(
                    mirrored(rows, height) if turn.reverse_rows else rows,
                    mirrored(columns, width) if turn.reverse_columns else columns,
                )
                window = window[..., :: -1 if turn.reverse_rows else 1, :: -1 if turn.reverse_columns else 1]
                return np.ascontiguousarray(window.swapaxes(-2, -1) if turn.transpose else window)

            yield read


def upright(image: Raster, orientation: int) -> Raster:
    """Returns an image as viewers show it, given its EXIF orientation.

    A georeferenced image stays as it is stored, since its transform refers to that, and GIS show it so.
    """
    if orientation not in _TURNS or image.georeference:
        return image
    return _Turned(image, _TURNS[orientation])


class Half(_RasterView):
    """One of the two views in a frame. A middle row or column that is left over belongs to neither."""

    def __init__(self, frame: Raster, split: str, view: int) -> None:
        """Takes the frame, "side-by-side" or "top-bottom", and 0 for the left or top half or else 1."""
        super().__init__(frame)
        height, width = frame.shape
        self.shape = (height, width // 2) if split == "side-by-side" else (height // 2, width)
        if not math.prod(self.shape):
            raise InputError(f"{frame.name} is too small to split")
        self.frame = frame
        top = view * (height - self.shape[0])
        left = view * (width - self.shape[1])
        self.window = Box(top, left, top + self.shape[0], left + self.shape[1])
        self._pixels = Cropped(frame, self.window)
        self.block = self._pixels.block
        if view:
            self.georeference = None

    def open(self) -> contextlib.AbstractContextManager[Reader]:
        """Returns a context that yields a function that reads a window of the half."""
        return self._pixels.open()
