"""Scratch objects: named arrays under a key, written once and atomically, in a folder or in memory."""

import contextlib
import functools
import json
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, Protocol

import numpy as np
import xxhash
from numpy.typing import NDArray

from tilestereo.errors import ScratchError
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, remove_folder, write_whole

Arrays = Mapping[str, NDArray[Any]]


class Scratch(Protocol):
    """Where tasks hand data on. A key is a relative path, and has only one possible content."""

    def write(self, key: str, arrays: Arrays) -> None:
        """Stores an object, whole or not at all."""

    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        """Opens an object, whose arrays must not be changed. A missing or damaged one is a ScratchError."""

    def exists(self, key: str) -> bool:
        """Returns whether an object has been written."""

    def remove(self, key: str) -> None:
        """Removes an object, if it is there."""

    def remove_folder(self, prefix: str) -> None:
        """Removes every object whose key starts with `prefix` and a slash."""

    def within(self, folder: str) -> "Scratch":
        """Returns the part whose keys start with `folder` and a slash, under keys without them."""


@dataclass(frozen=True)
class MemoryScratch:
    """A `Scratch` for a run in the calling thread."""

    objects: dict[str, Arrays] = field(default_factory=dict)
    root: str = ""  # with which all its keys start in `objects`

    def write(self, key: str, arrays: Arrays) -> None:
        """Keeps the arrays themselves, without a copy."""
        self.objects[self.root + key] = arrays

    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        """Returns the arrays that were written."""
        if not self.exists(key):
            raise ScratchError(f"the scratch object {key} is missing")
        return contextlib.nullcontext(self.objects[self.root + key])

    def exists(self, key: str) -> bool:
        """Returns whether an object has been written."""
        return self.root + key in self.objects

    def remove(self, key: str) -> None:
        """Forgets an object."""
        self.objects.pop(self.root + key, None)

    def remove_folder(self, prefix: str) -> None:
        """Forgets every object below `prefix`."""
        for key in [key for key in self.objects if key.startswith(f"{self.root}{prefix}/")]:
            del self.objects[key]

    def within(self, folder: str) -> "MemoryScratch":
        """Returns a view of the objects below `folder`."""
        return MemoryScratch(self.objects, f"{self.root}{folder}/")


_HEADER = struct.Struct("<QQ")  # the index's length and checksum


def _bytes_of(array: NDArray[Any]) -> memoryview:
    """Returns an array's bytes, without a copy if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


_parsed = functools.lru_cache(maxsize=64)(json.loads)  # a task opens many objects that the last one did


class _StoredArrays(Arrays):
    """The arrays in an open file. Each is read, and checked, only when it is asked for."""

    def __init__(self, file: IO[bytes], place: Location) -> None:
        self._file = file
        self._place = place
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        length, checksum = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        index = file.read(min(length, size))
        self._check(index, checksum)
        self._index: dict[str, Any] = _parsed(index)
        self._start = file.tell()

    def _check(self, content: bytes | memoryview, checksum: int) -> None:
        """Raises ScratchError unless the content has this checksum."""
        if xxhash.xxh3_64_intdigest(content) != checksum:
            raise ScratchError(f"the scratch object {self._place} is damaged")

    def __getitem__(self, name: str) -> NDArray[Any]:
        offset, dtype, shape, checksum = self._index[name]
        array = np.empty(shape, dtype)
        content = _bytes_of(array)
        self._file.seek(self._start + offset)
        length = self._file.readinto(content)  # type: ignore[attr-defined]
        self._check(content[:length], checksum)
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)


@dataclass(frozen=True)
class FolderScratch:
    """A `Scratch` in a folder. An object is one file: a header, a JSON index, and the raw arrays.

    A run reads over a thousand small arrays a megapixel; as zip files they took a fifth of its time.
    """

    root: Location
    before_change: Callable[[], None] = lambda: None  # raises once another run has taken over

    def write(self, key: str, arrays: Arrays) -> None:
        """Writes an object's file under another name, and then renames it."""
        contents = [_bytes_of(array) for array in arrays.values()]
        entries = {}
        offset = 0
        for (name, array), content in zip(arrays.items(), contents, strict=True):
            entries[name] = offset, array.dtype.str, array.shape, xxhash.xxh3_64_intdigest(content)
            offset += len(content)
        index = json.dumps(entries).encode()
        header = _HEADER.pack(len(index), xxhash.xxh3_64_intdigest(index))
        self.before_change()
        write_whole(self.root / key, [header, index, *contents])

    @contextlib.contextmanager
    def open(self, key: str) -> Iterator[Arrays]:
        """Opens an object's file, and reads its index."""
        place = self.root / key
        try:
            file = revealed(place).open("rb")
        except FileNotFoundError:
            raise ScratchError(f"the scratch object {place} is missing") from None
        with file:
            yield _StoredArrays(file, place)

    def exists(self, key: str) -> bool:
        """Returns whether an object's file is there."""
        return revealed(self.root / key).is_file()

    def remove(self, key: str) -> None:
        """Deletes an object's file."""
        self.before_change()
        revealed(self.root / key).unlink(missing_ok=True)

    def remove_folder(self, prefix: str) -> None:
        """Deletes the folder of every object below `prefix`."""
        self.before_change()
        remove_folder(self.root / prefix)

    def within(self, folder: str) -> "FolderScratch":
        """Returns the scratch data in a subfolder."""
        return FolderScratch(self.root / folder, self.before_change)
