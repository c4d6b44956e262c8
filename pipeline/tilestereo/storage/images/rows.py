"""Uncompressed rasters that lie row after row in a file, such as PFM, read and written by window."""

import re
from dataclasses import dataclass
from typing import IO, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location

_PFM_HEADER = re.compile(
    rb"P[fF]\s+(?P<width>\d+)\s+(?P<height>\d+)\s+(?P<scale_sign>[-+]?)[\d.][-+\d.eE]*(?:\r\n|\s)"
)
_LONGEST_PFM_HEADER = 256  # bytes


@dataclass(frozen=True)
class RowFile:
    """A two-dimensional array in an open file.

    It seeks rather than maps, since mapped pages count towards a process's memory. The slices of a window
    must have a start and a stop, both within the array.

    Attributes:
        file: Open in binary mode. The caller closes it.
        shape: The number of rows, and of values in a row.
        start: The offset in bytes of the first stored row.
        dtype: The stored type, with its byte order.
        bottom_up: Whether the last row is stored first.
    """

    file: IO[bytes]
    shape: tuple[int, int]
    start: int = 0
    dtype: str = "<f4"
    bottom_up: bool = False

    @classmethod
    def open_pfm(cls, file: IO[bytes], path: Location, bands: int = 1) -> Self:
        """Reads a PFM file's header, and returns its array.

        The sign of the header's scale gives the byte order. Its size is ignored, as in Middlebury's tools.

        Args:
            file: The open file, at its start.
            path: Where the file is.
            bands: 1, or 3 for a colour file, in which a pixel then takes three columns.

        Raises:
            InputError: If it is not a PFM file with that many bands, or is truncated.
        """
        is_colour = bands == 3
        header = _PFM_HEADER.match(file.read(_LONGEST_PFM_HEADER))
        if not header or header[0].startswith(b"PF") != is_colour:
            raise InputError(f"{path} is not a {'colour' if is_colour else 'one-band'} PFM file")
        height = int(header["height"])
        width = int(header["width"])
        dtype = "<f4" if header["scale_sign"] == b"-" else ">f4"
        pixel_bytes = height * width * bands * np.dtype(dtype).itemsize
        if path.stat().st_size < header.end() + pixel_bytes:
            raise InputError(f"{path} is truncated: it is too short for {width} x {height} px")
        return cls(file, (height, width * bands), header.end(), dtype, bottom_up=True)

    def _seek(self, row: int, column: int) -> None:
        """Moves the file's position to one value, whose `row` counts from the top."""
        stored_row = self.shape[0] - 1 - row if self.bottom_up else row
        index = stored_row * self.shape[1] + column
        self.file.seek(self.start + index * np.dtype(self.dtype).itemsize)

    def read(self, rows: slice, columns: slice) -> Array:
        """Returns a window as a new array, in the stored type and this machine's byte order."""
        native = np.dtype(self.dtype).newbyteorder("=")
        window = np.empty((rows.stop - rows.start, columns.stop - columns.start), native)
        row_numbers = range(rows.start, rows.stop)
        # In the stored order: on S3, each step back in the file would take a request.
        for row in reversed(row_numbers) if self.bottom_up else row_numbers:
            values = window[row - rows.start]
            self._seek(row, columns.start)
            values[:] = np.frombuffer(self.file.read(values.nbytes), self.dtype)
        return window

    def write(self, rows: slice, columns: slice, window: Array) -> None:
        """Writes a window, converted to the stored type."""
        for row, values in enumerate(window.astype(self.dtype), rows.start):
            self._seek(row, columns.start)
            self.file.write(values.tobytes())
