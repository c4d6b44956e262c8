"""JPEG 2000 files: GDAL does not label CMYK, and goes through all of a tile for each window."""

import contextlib
import math
import re
import struct
from collections.abc import Iterator
from typing import IO, Any

import rasterio

from tilestereo.storage.paths import Location

_BOX = struct.Struct(">I4sQ")  # a box's length, its type, and its true length if the first is 1
_CODESTREAM = b"\xff\x4f\xff\x51"  # the markers SOC and SIZ, with which it starts
_SIZES = struct.Struct(">8x2I8x4I")  # the image's far corner, a tile's size, the first tile's corner
_CMYK = re.compile(rb"colr\x01..\0\0\0\x0c", re.DOTALL)  # the box that names colour space 12

_FILE_COPIES = 2  # ours, and OpenJPEG's
_INDEX_BYTES = 1  # for each value of the image: what OpenJPEG knows of every code block
_WINDOW_BYTES = 24  # for each value of a window: its wavelet transform, and the result


def _seek_codestream(stream: IO[bytes]) -> None:
    """Moves past the boxes of a JP2 file to its codestream. A bare codestream has none."""
    start = 0
    while not (header := stream.read(_BOX.size)).startswith(_CODESTREAM):
        length, kind, long_length = _BOX.unpack(header)
        is_long = length == 1
        if kind == b"jp2c":
            length = _BOX.size if is_long else _BOX.size // 2
        elif is_long:
            length = long_length
        start = stream.seek(start + max(length, _BOX.size // 2))
    stream.seek(start)


def is_cmyk(dataset: Any, file: Location) -> bool:
    """Returns whether a rasterio dataset is a JPEG 2000 whose first four bands are inks."""
    if dataset.driver != "JP2OpenJPEG" or dataset.count < 4:
        return False
    with file.open("rb") as stream:
        _seek_codestream(stream)
        header_bytes = stream.tell()
        stream.seek(0)
        return bool(_CMYK.search(stream.read(header_bytes)))


def is_one_tile(dataset: Any, file: Location) -> bool:
    """Returns whether a rasterio dataset is a JPEG 2000 of one tile that GDAL shows as several blocks."""
    if dataset.driver != "JP2OpenJPEG" or dataset.block_shapes[0] == dataset.shape:
        return False
    with file.open("rb") as stream:
        _seek_codestream(stream)
        width, height, tile_width, tile_height, left, top = _SIZES.unpack(stream.read(_SIZES.size))
    return bool(left + tile_width >= width and top + tile_height >= height)


def decoding_bytes(dataset: Any, file: Location) -> int:
    """Returns the memory that decoding a window of such a file takes."""
    a_band = _INDEX_BYTES * math.prod(dataset.shape) + _WINDOW_BYTES * math.prod(dataset.block_shapes[0])
    return int(_FILE_COPIES * file.stat().st_size + dataset.count * a_band)


@contextlib.contextmanager
def in_memory(file: Location) -> Iterator[Any]:
    """Reads the file's bytes once, and yields a rasterio dataset that decodes from them."""
    with rasterio.MemoryFile(file.read_bytes(), ext=".jp2") as held, held.open() as dataset:
        yield dataset
