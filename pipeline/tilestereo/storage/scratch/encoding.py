"""The file of a scratch object: a header, a JSON index, and the arrays one after another.

A run reads hundreds of small arrays a megapixel; as zip files they took a fifth of its time.
"""

import functools
import json
import math
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numcodecs
import numpy as np
import xxhash

from tilestereo.arrays import Array
from tilestereo.errors import ScratchError
from tilestereo.storage.paths import Location
from tilestereo.storage.scratch.interface import Arrays

Span = tuple[int, int]  # the first byte in a file, and the one after the last

_HEADER = struct.Struct("<QQ")  # the index's length and checksum
_LONGEST_INDEX = 2**26  # bytes: a damaged header may claim any length
_COMPRESSED_SIZES = range(2**10, 2**30)  # bytes: less is not worth a call, and Blosc cannot take far more
_BLOSC = numcodecs.Blosc("lz4", clevel=5, shuffle=numcodecs.Blosc.SHUFFLE)

numcodecs.blosc.use_threads = False  # so that two writers of one object give the same file

_parsed = functools.lru_cache(maxsize=256)(json.loads)  # a task opens many objects that the last one did


def _stored(array: Array, compress: bool) -> bytes | memoryview:
    """Returns an array's bytes in its file. Readers know compressed ones by their being fewer."""
    array = np.ascontiguousarray(array)
    if compress and array.nbytes in _COMPRESSED_SIZES:
        compressed: bytes = _BLOSC.encode(array)
        if len(compressed) < array.nbytes:
            return compressed
    return array.reshape(-1).view(np.uint8).data


def encoded(arrays: Arrays, compress: bool) -> list[bytes | memoryview]:
    """Returns the parts of an object's file."""
    contents = [_stored(array, compress) for array in arrays.values()]
    entries = {}
    start = 0
    for (name, array), content in zip(arrays.items(), contents, strict=True):
        stop = start + len(content)
        entries[name] = start, stop, array.dtype.str, array.shape, xxhash.xxh3_64_intdigest(content)
        start = stop
    index = json.dumps(entries).encode()
    return [_HEADER.pack(len(index), xxhash.xxh3_64_intdigest(index)), index, *contents]


class StoredArrays(Arrays):
    """The arrays in a file. Each is read, and checked, only when it is asked for."""

    def __init__(self, read: Callable[[int, int], Array], place: Location) -> None:
        """Reads the index. `read` returns a span as new uint8, which is shorter if the file ends in it."""
        self._read = read
        self._place = place
        length, checksum = _HEADER.unpack(read(0, _HEADER.size).tobytes().ljust(_HEADER.size, b"\0"))
        self._first = _HEADER.size + min(length, _LONGEST_INDEX)  # the byte at which the arrays start
        self._index: dict[str, Any] = _parsed(self._checked(_HEADER.size, self._first, checksum).tobytes())

    def _checked(self, start: int, stop: int, checksum: int) -> Array:
        """Returns a span of the file, or raises ScratchError unless it has this checksum."""
        content = self._read(start, stop)
        if len(content) < stop - start or xxhash.xxh3_64_intdigest(content.data) != checksum:
            raise ScratchError(f"the scratch object {self._place} is damaged")
        return content

    def span(self, name: str) -> Span:
        """Returns where an array lies in the file."""
        start, stop, *_ = self._index[name]
        return self._first + start, self._first + stop

    def __getitem__(self, name: str) -> Array:
        start, stop, dtype, shape, checksum = self._index[name]
        content = self._checked(self._first + start, self._first + stop, checksum)
        if len(content) == math.prod(shape) * np.dtype(dtype).itemsize:
            return np.ndarray(shape, dtype, content)
        array = np.empty(shape, dtype)
        _BLOSC.decode(content, array)
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)
