"""Reading any window of any image cheaply, also of a file that is decoded in whole rows."""

import contextlib
import tempfile
from collections.abc import Iterator
from typing import IO

from tilestereo.arrays import Array
from tilestereo.storage.images.raster import SQUARE_UNIT, Image, Reader, as_floats
from tilestereo.storage.images.rows import RowFile


def is_in_rows(image: Image) -> bool:
    """Returns whether an image is decoded in whole rows, and is wider than one window."""
    return image.unit[1] >= image.shape[1] > SQUARE_UNIT[1]


class _RowCache:
    """A reader that decodes the rows of a window once, into a file, for all the windows beside it."""

    def __init__(self, image: Image, read: Reader, file: IO[bytes]) -> None:
        self._image = image
        self._read = read
        self._file = file
        self._rows = slice(0, 0)
        self._copy = RowFile(file, (0, 0))

    def __call__(self, rows: slice, columns: slice) -> Array:
        if rows != self._rows:
            self._decode(rows)
        return self._copy.read(slice(0, rows.stop - rows.start), columns)

    def _decode(self, rows: slice) -> None:
        """Copies these rows, as many at a time as are cheap to read."""
        width = self._image.shape[1]
        columns = slice(0, width)
        for top in range(rows.start, rows.stop, self._image.unit[0]):
            bottom = min(top + self._image.unit[0], rows.stop)
            values = self._read(slice(top, bottom), columns)
            self._copy = RowFile(self._file, (rows.stop - rows.start, width), dtype=values.dtype.str)
            self._copy.write(slice(top - rows.start, bottom - rows.start), columns, values)
        self._rows = rows


@contextlib.contextmanager
def by_window(image: Image, read: Reader) -> Iterator[Reader]:
    """Yields a reader of floats from one plane of an open image, for which windows in raster order are cheap.

    An image in whole rows needs a temporary file, which has no name, for one row of windows.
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
