"""Input images in PFM, grey or in colour, which GDAL does not read."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.settings import Input
from tilestereo.storage import probes
from tilestereo.storage.images.array import BandImage, BandReader
from tilestereo.storage.images.raster import Reader, full_width_unit
from tilestereo.storage.images.rows import RowFile
from tilestereo.storage.paths import Location


class _PfmArray:
    """An open PFM file as a float32 array of (y, x, band), which is read only where it is indexed."""

    dtype = np.dtype(np.float32)

    def __init__(self, rows: RowFile, band_count: int) -> None:
        self._rows = rows
        height, values_per_row = rows.shape
        self.shape = (height, values_per_row // band_count, band_count)

    def __getitem__(self, window: Slices) -> Array:
        rows, columns = window
        band_count = self.shape[2]
        values = self._rows.read(rows, slice(band_count * columns.start, band_count * columns.stop))
        return values.reshape(len(values), -1, band_count)


@contextlib.contextmanager
def _open_pfm(path: Location) -> Iterator[_PfmArray]:
    """Yields a PFM file as an array."""
    with path.open("rb") as file:
        band_count = 3 if file.read(2) == b"PF" else 1
        file.seek(0)
        yield _PfmArray(RowFile.open_pfm(file, path, band_count), band_count)


class ImagePfm(BandImage):
    """An `Image` in a PFM file."""

    location: Location
    portable = True

    def __init__(self, path: Location, options: Input, colour: bool = False) -> None:
        self.location = path.absolute()
        with _open_pfm(path) as array:
            height, width, band_count = array.shape
        self.unit = full_width_unit(width)
        super().__init__(str(path), (band_count, height, width), array.dtype, True, options, colour, None)

    def probes(self) -> list[probes.VisibilityProbe]:
        """Returns a probe of the file."""
        return [probes.of_file(self.location)]

    @contextlib.contextmanager
    def _open_bands(self) -> Iterator[BandReader]:
        """Yields a function that reads all bands of a window."""
        with _open_pfm(self.location) as array:
            yield lambda rows, columns: array[rows, columns].transpose(2, 0, 1)

    @contextlib.contextmanager
    def open_first_band(self) -> Iterator[Reader]:
        """Yields a function that reads a window of the first band as it is stored, infinities included."""
        with _open_pfm(self.location) as array:
            yield lambda rows, columns: array[rows, columns][..., 0]
