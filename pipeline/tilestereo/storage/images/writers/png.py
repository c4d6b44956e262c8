"""Grey PNG of 8 or 16 bits. Each strip of rows is deflated by itself, and the strips form one stream."""

import struct
import zlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Shape

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_STREAM_START = b"\x78\x01"  # zlib's header
_LAST_BLOCK = b"\x03\x00"  # an empty one, which ends the stream
_DEFLATE_LEVEL = 2
_SUB_FILTER = 1  # each byte less that of the pixel to its left, which needs no other row
_ADLER_MODULUS = 65521


class StripSum(NamedTuple):
    """What the stream's checksum needs to know of a strip."""

    adler: int  # the Adler-32 of its bytes before they were deflated
    length: int  # their number


def _chunk(kind: bytes, data: bytes) -> bytes:
    """Returns one of the records that a PNG file is made of."""
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def encode_header(shape: Shape, dtype: str) -> bytes:
    """Returns all that comes before the first strip, for uint8 or uint16."""
    description = struct.pack(">IIB4x", shape[1], shape[0], 8 * np.dtype(dtype).itemsize)
    return _SIGNATURE + _chunk(b"IHDR", description) + _chunk(b"IDAT", _STREAM_START)


def encode_strip(values: Array) -> tuple[bytes, StripSum]:
    """Returns whole rows, (y, x), as the file holds them."""
    step = values.itemsize
    rows = values.astype(values.dtype.newbyteorder(">")).view(np.uint8)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = _SUB_FILTER
    filtered[:, 1:] = rows
    filtered[:, 1 + step :] -= rows[:, :-step]
    stream = zlib.compressobj(_DEFLATE_LEVEL, wbits=-zlib.MAX_WBITS)
    data = stream.compress(filtered.data) + stream.flush(zlib.Z_SYNC_FLUSH)
    return _chunk(b"IDAT", data), StripSum(zlib.adler32(filtered.data), filtered.size)


def encode_end(strips: Iterable[StripSum]) -> bytes:
    """Returns all that follows these strips. The checksum is combined as in zlib's `adler32_combine`."""
    low = 1
    high = 0
    for adler, length in strips:
        high = (high + (adler >> 16) + length * (low - 1)) % _ADLER_MODULUS
        low = (low + (adler & 0xFFFF) - 1) % _ADLER_MODULUS
    return _chunk(b"IDAT", _LAST_BLOCK + struct.pack(">HH", high, low)) + _chunk(b"IEND", b"")
