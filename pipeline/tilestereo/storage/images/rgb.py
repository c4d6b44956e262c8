"""An input image in RGB, for display: in a report, or as the colours of a point cloud."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage.images.nodata import sentinel_of
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.raster import AS_IT_IS, Raster, Reader
from tilestereo.storage.images.windows import open_by_window
from tilestereo.storage.paths import Location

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

    Attributes:
        grey: The image as it is matched.
        shape: Its height and width in pixels.
        is_bytes: Whether it has 8 bits, and so needs no contrast stretch.
        channels: 3, or 1 if red, green and blue are known to be the same.
    """

    channels = 3

    def __init__(self, file: Location, options: Input = AS_IT_IS, view: int | None = None) -> None:
        """Takes the arguments of `as_image`."""
        self.grey = as_image(file, "left", options, view=view)
        self.shape = self.grey.shape
        self._corner = 0, 0  # in the file
        self.is_bytes = self.grey.dtype == np.uint8
        self._colours = [
            as_image(file, "left", Input(bands=(band,), nodata="none", split=options.split), view=view)
            for band in _colour_bands(self.grey, options)
        ]
        self.channels = len(self._colours) or 1

    def cropped(self, window: Box) -> Self:
        """Returns a part of the image."""
        part = copy.copy(self)
        part.shape = window.shape
        part._corner = window.top, window.left
        return part

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads any window as (y, x, 3) floats in the file's units, or NaN."""
        with contextlib.ExitStack() as files:
            read_grey = files.enter_context(open_by_window(self.grey))
            colour_readers = [files.enter_context(open_by_window(image)) for image in self._colours]

            def read(rows: slice, columns: slice) -> Array:
                in_file = Box.of_slices((rows, columns)).moved(*self._corner).slices
                grey = read_grey(*in_file)
                bands = [read_band(*in_file) for read_band in colour_readers]
                colours = np.dstack(bands or [grey] * 3)
                colours[np.isnan(grey)] = np.nan
                return colours

            yield read

    def levels(self, sample: Array) -> Levels:
        """Returns the contrast stretch for a sample, of any shape, of the colours that `open` gives.

        A file of 8 bits is not stretched. For any other image, zeros and sentinels are left out.
        """
        known = sample[np.isfinite(sample) & (sample != 0)]
        if self.is_bytes or not known.size:
            return _BYTE_LEVELS
        distinct = np.unique(known)
        while sentinel := sentinel_of(distinct, distinct):
            distinct = distinct[~sentinel.covers(distinct)]
            known = known[~sentinel.covers(known)]
        black, white = np.percentile(known, _STRETCH_PERCENTILES)
        if black < white:
            return Levels(black, white)
        return Levels(black - abs(black), white + abs(white))  # a flat image becomes mid-grey

    @staticmethod
    def as_bytes(colours: Array, levels: Levels) -> Array:
        """Returns (y, x, 3) colours, stretched, as (y, x, 4) uint8 RGBA that is transparent for no data."""
        black, white = levels
        stretched = np.fmax(colours, black)  # which is also what NaN becomes
        stretched.clip(None, white, out=stretched)
        stretched -= black
        stretched /= white - black
        stretched *= 255
        rgba = np.empty((*colours.shape[:2], 4), np.uint8)
        rgba[..., :3] = stretched.round(out=stretched)
        rgba[..., 3] = ~np.isnan(colours[..., 0]) * np.uint8(255)
        return rgba
