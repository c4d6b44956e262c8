"""Reading any window of any image cheaply, also of a file that is decoded in whole rows."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.storage.images.raster import SQUARE_UNIT, Image, Reader, as_floats
from tilestereo.storage.images.rows import RowFile

_KEPT_ROWS = 2048  # the tallest windows, or a row of windows of a raw image that is turned a little


def is_in_rows(image: Image) -> bool:
    """Returns whether an image is decoded in whole rows, and is wider than one window."""
    return image.unit[1] >= image.shape[1] > SQUARE_UNIT[1]


class _RowCache:
    """A reader that decodes each strip of rows once, into a file that keeps the last `_KEPT_ROWS` or so."""

    def __init__(self, image: Image, read: Reader, file: IO[bytes]) -> None:
        self._strips = Grid(image.shape, image.unit)
        self._read = read
        self._file = file
        self._slots = math.ceil(_KEPT_ROWS / image.unit[0]) + 1
        self._held: dict[int, tuple[int, RowFile]] = {}  # by slot: a strip's number, and where it lies

    def __call__(self, rows: slice, columns: slice) -> Array:
        window = Box.of_slices((rows, columns))
        parts = []
        for strip in self._strips.touching(window):
            core = self._strips.core(strip)
            parts.append(self._stored(strip).read(*core.clipped(window).within(core)))
        return np.vstack(parts)

    def _stored(self, strip: int) -> RowFile:
        """Returns a strip in the file, where it may first take an older one's place."""
        slot = strip % self._slots
        if slot not in self._held or self._held[slot][0] != strip:
            core = self._strips.core(strip)
            values = self._read(*core.slices)
            start = slot * self._strips.core(0).area * values.itemsize
            stored = RowFile(self._file, core.shape, start, values.dtype.str)
            stored.write(*core.within(core), values)
            self._held[slot] = strip, stored
        return self._held[slot][1]


@contextlib.contextmanager
def by_window(image: Image, read: Reader) -> Iterator[Reader]:
    """Yields a reader of floats from one plane of an open image, for which windows in raster order are cheap.

    An image in whole rows needs a temporary file, which has no name, for some thousand rows.
    """
    read = as_floats(read)
    if not is_in_rows(image):
        yield read
        return
    with tempfile.TemporaryFile() as file:
        yield _RowCache(image, read, file)


@contextlib.contextmanager
def open_by_window(image: Image) -> Iterator[Reader]:
    """Opens an image without chroma, and yields the reader of `by_window`."""
    with image.open() as read, by_window(image, read) as read_window:
        yield read_window
