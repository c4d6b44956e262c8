"""An input image in RGB, for display: in a report, or as the colours of a point cloud."""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.settings import Input
from tilestereo.storage.images.nodata import sentinel_of
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.raster import AS_IT_IS, Raster, Reader
from tilestereo.storage.images.rows import RowFile
from tilestereo.storage.paths import Location

_WINDOW_PIXELS = 2**20  # the most in one window that is read
_SAMPLE_PIXELS = 2**20  # in the sample that sets the contrast stretch
_STRETCH_PERCENTILES = (0.5, 99.5)  # of the values that become black and white
_RGB = ("red", "green", "blue")


class Levels(NamedTuple):
    """The values, in the image's own units, that are shown as black and as white."""

    black: float
    white: float


_BYTE_LEVELS = Levels(0, 255)


def _colour_bands(image: Raster, options: Input) -> Sequence[int]:
    """Returns the numbers, from 1, of the bands to show as red, green and blue; none for a grey file.

    They are those that the file calls so, else the three that were matched on, else the first three.
    """
    meanings = image.band_meanings
    if set(_RGB) <= set(meanings):
        return [meanings.index(colour) + 1 for colour in _RGB]
    if len(meanings) < 3 and "palette" not in meanings:
        return []
    if options.bands and len(options.bands) == 3:
        return options.bands
    return (1, 2, 3)


class RgbImage:
    """An image's red, green and blue.

    Each is read as an `Image` of one band, so that every form of input has its colours. The grey tells
    where data is missing.
    """

    def __init__(self, file: Location, options: Input = AS_IT_IS, view: int | None = None) -> None:
        """Takes the arguments of `as_image`."""
        self._grey = as_image(file, "left", options, view=view)
        self.shape = self._grey.shape
        self._is_bytes = self._grey.dtype == np.uint8
        self._colours = [
            as_image(file, "left", Input(bands=(band,), nodata="none", split=options.split), view=view)
            for band in _colour_bands(self._grey, options)
        ]

    def _windows(self) -> Iterator[Slices]:
        """Yields windows that cover the image, in the order that is cheap to read."""
        height, width = self.shape
        unit_height, window_width = self._grey.unit
        window_height = min(unit_height, max(1, _WINDOW_PIXELS // window_width))
        for top, left in itertools.product(range(0, height, window_height), range(0, width, window_width)):
            yield slice(top, min(top + window_height, height)), slice(left, min(left + window_width, width))

    def pieces(self) -> Iterator[tuple[Slices, Array]]:
        """Yields each window with its colours: (y, x, 3) floats in the file's units, NaN for no data."""
        with contextlib.ExitStack() as files:
            read_grey = files.enter_context(self._grey.open())
            colour_readers = [files.enter_context(image.open()) for image in self._colours]
            for window in self._windows():
                grey = read_grey(*window)
                bands = [read(*window) for read in colour_readers]
                colours = np.dstack(bands or [grey] * 3)
                colours[np.isnan(grey)] = np.nan
                yield window, colours

    def levels(self, sample: Array) -> Levels:
        """Returns the contrast stretch for a sample, of any shape, of the colours from `pieces`.

        A file of 8 bits is not stretched. For any other image, zeros and a sentinel are left out.
        """
        known = sample[np.isfinite(sample) & (sample != 0)]
        if self._is_bytes or not known.size:
            return _BYTE_LEVELS
        distinct = np.unique(known)
        sentinel = sentinel_of(distinct, distinct)
        black, white = np.percentile(known[known != sentinel], _STRETCH_PERCENTILES)
        if black < white:
            return Levels(black, white)
        return Levels(black - abs(black), white + abs(white))  # a flat image becomes mid-grey

    @staticmethod
    def as_bytes(colours: Array, levels: Levels) -> Array:
        """Returns (y, x, 3) colours, stretched, as (y, x, 4) uint8 RGBA that is transparent for no data."""
        black, white = levels
        stretched = (colours.clip(black, white) - black) / (white - black) * 255
        rgba = np.empty((*colours.shape[:2], 4), np.uint8)
        rgba[..., :3] = np.nan_to_num(stretched).round()
        rgba[..., 3] = np.where(np.isnan(colours[..., 0]), 0, 255)
        return rgba

    def _levels_of_whole_image(self) -> Levels:
        """Returns the contrast stretch for a sample from all over the image, which takes a pass over it."""
        if self._is_bytes:
            return _BYTE_LEVELS
        step = math.ceil(math.prod(self.shape) / _SAMPLE_PIXELS)
        # Copies, since a view would keep its whole window in memory.
        samples = [colours.reshape(-1, 3)[::step].copy() for _, colours in self.pieces()]
        return self.levels(np.vstack(samples))

    @contextlib.contextmanager
    def by_window(self, folder: Path) -> Iterator[Reader]:
        """Yields a function that reads any window cheaply, as (y, x, 3) uint8.

        It reads from a temporary copy in `folder`, which takes 4 bytes a pixel.
        """
        levels = self._levels_of_whole_image()
        with tempfile.TemporaryFile(dir=folder) as file:
            copy = RowFile(file, self.shape, dtype="=u4")  # one value is a pixel's RGBA
            for window, colours in self.pieces():
                packed = self.as_bytes(colours, levels).view(np.uint32)[..., 0]
                copy.write(*window, packed)

            def read(rows: slice, columns: slice) -> Array:
                rgba = copy.read(rows, columns)[..., None].view(np.uint8)
                return rgba[..., :3]

            yield read
