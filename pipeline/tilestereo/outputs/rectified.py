"""Goes between the raw images of a store and its rectified views."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.lattice import Lattice
from tilestereo.cameras.record import stored_rectification
from tilestereo.cameras.rectification import RawView, raw_map
from tilestereo.grid import Box
from tilestereo.outputs.reader import StoreReader
from tilestereo.stereo.plan import View
from tilestereo.storage.images.raster import Reader
from tilestereo.storage.images.rgb import RgbImage


def raw_views(reader: StoreReader) -> dict[View, RawView]:
    """Returns how each view was resampled, or nothing if the images were matched as they are."""
    rectification = stored_rectification(reader.attributes)
    return rectification.views if rectification else {}


class Nearest(NamedTuple):
    """For each pixel of a box, the nearest pixel of another image."""

    source: Box  # of the other image; it holds them all, and at least one pixel
    rows: Array  # (y, x), in that box
    columns: Array
    is_inside: Array  # (y, x): whether there is one

    @classmethod
    def of(cls, x: Array, y: Array, image: Box) -> "Nearest":
        """Rounds (y, x) places, which may be NaN, to the pixels of an image."""
        columns = np.rint(x)
        rows = np.rint(y)
        is_inside = (
            (rows >= image.top) & (rows < image.bottom) & (columns >= image.left) & (columns < image.right)
        )
        ends = [(image.top, image.top), (image.left, image.left)]
        if is_inside.any():
            ends = [(int(each[is_inside].min()), int(each[is_inside].max())) for each in (rows, columns)]
        (top, bottom), (left, right) = ends
        return cls(
            Box(top, left, bottom + 1, right + 1),
            np.where(is_inside, rows - top, 0).astype(np.int32),
            np.where(is_inside, columns - left, 0).astype(np.int32),
            is_inside,
        )

    def take(self, values: Array, outside: float) -> Array:
        """Returns (y, x, ...) from the values of `source`."""
        taken: Array = values[self.rows, self.columns]
        taken[~self.is_inside] = outside
        return taken


def at_pixels(lattice: Lattice, box: Box) -> Array:
    """Returns float32 (outputs, y, x): a map at every pixel of a box."""
    return lattice.at_crossings(*(np.arange(*box.extent(axis)) for axis in (0, 1)))


class RectifiedImage(RgbImage):
    """A raw image's colours on the grid of its rectified view. A pixel takes the nearest raw one."""

    def __init__(self, raw: RgbImage, view: RawView) -> None:
        vars(self).update(vars(raw))
        self.shape = view.shape
        self._raw = raw
        self._to_raw = raw_map(view).lattice

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads any window as (y, x, 3) floats in the file's units, or NaN."""
        with self._raw.open() as read_raw:

            def read(rows: slice, columns: slice) -> Array:
                x, y = at_pixels(self._to_raw, Box.of_slices((rows, columns)).moved(*self._corner))
                nearest = Nearest.of(x, y, Box(0, 0, *self._raw.shape))
                return nearest.take(read_raw(*nearest.source.slices), np.nan)

            yield read
