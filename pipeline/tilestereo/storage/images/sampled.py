"""A small stand-in for a large image, made of bands of it, on which a run's time is measured."""

import contextlib
import time
from collections.abc import Iterator, Sequence

import numpy as np

from tilestereo.grid import Box, Grid, Shape
from tilestereo.storage.images.raster import PIECE, SQUARE_UNIT, Image, Reader
from tilestereo.storage.images.views import View

_BAND_ROWS = 128
# Where the bands lie, as shares of the rows and columns that they leave free: no two in one row or column.
_PLACES = ((1 / 8, 3 / 8), (3 / 8, 7 / 8), (5 / 8, 1 / 8), (7 / 8, 5 / 8))
_DECODED_SHARE = 1 / 20  # of the rows of a file that can be read only from its start


def bands_of(shape: Shape, columns: int, sequential: bool) -> list[Box]:
    """Returns boxes of at most so many columns that are spread over an image, from the top down."""
    height, width = shape
    rows = min(_BAND_ROWS, height // len(_PLACES)) or height
    places = _PLACES if rows < height else _PLACES[:1]
    if sequential:
        height = max(int(height * _DECODED_SHARE), len(places) * rows)
    columns = min(columns, width)
    corners = [
        (max(0, int(down * height) - rows // 2), int(across * (width - columns))) for down, across in places
    ]
    return [Box(0, 0, rows, columns).moved(*corner) for corner in corners]


class Sampled(View[Image]):
    """Boxes of an image, one below the other. They are read at once.

    Attributes:
        reading_seconds: How long it would take to read the whole image, going by one unit of it.
    """

    def __init__(self, image: Image, boxes: Sequence[Box]) -> None:
        super().__init__(image)
        units = Grid(image.shape, image.unit)
        unit = units.core(0 if image.sequential else units.sample(1)[0])
        with image.open() as read:
            self._pixels = np.concatenate([read(*box.slices) for box in boxes], axis=-2)
        with image.open() as read:
            started = time.perf_counter()
            read(*unit.slices)
            self.reading_seconds = (time.perf_counter() - started) * units.image.area / unit.area
        self.shape = self._pixels.shape[-2], self._pixels.shape[-1]
        self.unit = SQUARE_UNIT
        self.block = Box(0, 0, *PIECE)
        self.sequential = False
        self.georeference = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window of the boxes."""
        yield lambda rows, columns: self._pixels[..., rows, columns]
