"""The header of NetCDF's classic formats: CDF-1, CDF-2 and CDF-5.

GDAL reads these only from a file system and takes the last two axes for y and x. SciPy reads them only whole
or mapped.
"""

import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from tilestereo.storage.images.array_file import Plain, StoredArray

T = TypeVar("T")

_TYPES = dict(enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1))
_ALIGNMENT = 4  # bytes


class Variable(NamedTuple):
    """An array in a NetCDF or HDF5 file, with its attributes."""

    array: StoredArray
    attributes: dict[str, Any]


class _Entry(NamedTuple):
    """A variable as the header lists it."""

    dimensions: list[int]  # their numbers
    attributes: dict[str, Any]
    dtype: np.dtype[Any]
    start: int


def _aligned(size: int) -> int:
    """Returns a size in bytes with the padding that follows it."""
    return size + -size % _ALIGNMENT


class _Header:
    """Reads the fields of a header in turn."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        version = file.read(4)[3]
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8

    def _bytes(self, size: int) -> bytes:
        """Reads a field and its padding."""
        field = self._file.read(_aligned(size))
        if len(field) < size:
            raise EOFError
        return field[:size]

    def _type(self) -> np.dtype[Any]:
        """Reads a type."""
        return np.dtype(_TYPES[int.from_bytes(self._bytes(4))])

    def count(self) -> int:
        """Reads a number of things."""
        return int.from_bytes(self._bytes(self._count_bytes))

    def named(self, read_item: Callable[[], T]) -> dict[str, T]:
        """Reads a list of named items."""
        self._bytes(4)  # which kind of list it is
        return {self._bytes(self.count()).decode(): read_item() for _ in range(self.count())}

    def attribute(self) -> Any:
        """Reads an attribute's value: bytes for text, and else an array."""
        dtype = self._type()
        value = self._bytes(self.count() * dtype.itemsize)
        return value if dtype.kind == "S" else np.frombuffer(value, dtype)

    def entry(self) -> _Entry:
        """Reads a variable."""
        dimensions = [self.count() for _ in range(self.count())]
        attributes = self.named(self.attribute)
        dtype = self._type()
        self.count()  # its size, which overflows in a large variable
        return _Entry(dimensions, attributes, dtype, int.from_bytes(self._bytes(self._offset_bytes)))


def read_header(file: IO[bytes]) -> tuple[dict[str, Variable], dict[str, Any]]:
    """Returns the variables of a file that is at its start, and its global attributes."""
    header = _Header(file)
    records = header.count()
    dimensions = header.named(header.count)
    attributes = header.named(header.attribute)
    entries = header.named(header.entry)
    names, lengths = list(dimensions), list(dimensions.values())

    # The variables along the unlimited dimension, whose length is given as 0, take turns record by record.
    sizes_in_a_record = {
        name: entry.dtype.itemsize * math.prod(lengths[number] for number in entry.dimensions[1:])
        for name, entry in entries.items()
        if entry.dimensions and not lengths[entry.dimensions[0]]
    }
    record_bytes = sum(map(_aligned, sizes_in_a_record.values())) if len(sizes_in_a_record) > 1 else None

    variables = {}
    for name, entry in entries.items():
        shape = tuple(lengths[number] or records for number in entry.dimensions)
        plain = Plain(shape, entry.dtype, entry.start, record_bytes if name in sizes_in_a_record else None)
        array = StoredArray(plain, shape, entry.dtype, tuple(names[number] for number in entry.dimensions))
        variables[name] = Variable(array, entry.attributes)
    return variables, attributes
