"""Scratch objects as files in a folder. They are not compressed, and the system's cache keeps them."""

import contextlib
import dataclasses
import functools
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import ScratchError
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, remove_folder, write_whole
from tilestereo.storage.scratch.encoding import StoredArrays, encoded
from tilestereo.storage.scratch.interface import Arrays, Scratch


@contextlib.contextmanager
def missing_as_scratch_error(place: Location) -> Iterator[None]:
    """Turns FileNotFoundError into the error for a missing object."""
    try:
        yield
    except FileNotFoundError:
        raise ScratchError(f"the scratch object {place} is missing") from None


def _read(file: io.FileIO, start: int, stop: int) -> Array:
    """Returns a span of a file as uint8, as far as the file goes."""
    content = np.empty(stop - start, np.uint8)
    file.seek(start)
    filled = file.readinto(content.data) or 0
    while filled < len(content) and (more := file.readinto(content[filled:].data)):
        filled += more
    return content[:filled]


@dataclass(frozen=True)
class FolderScratch(Scratch):
    """A `Scratch` in a folder, with one file for each object."""

    root: Location
    before_change: Callable[[], None] = lambda: None  # raises once another run has taken over
    is_resumed: bool = True  # whether an earlier attempt may have left objects here

    def write(self, key: str, arrays: Arrays) -> None:
        """Writes an object's file under another name, and then renames it."""
        parts = encoded(arrays, compress=False)
        self.before_change()
        write_whole(self.root / key, parts)

    @contextlib.contextmanager
    def open(self, key: str) -> Iterator[Arrays]:
        """Opens an object's file, and reads its index."""
        place = self.root / key
        assert isinstance(place, Path)  # a bucket opens its objects in its own way
        with missing_as_scratch_error(place):
            file = io.FileIO(revealed(place))  # with no buffer, since each span is read once
        with file:
            yield StoredArrays(functools.partial(_read, file), place)

    def exists(self, key: str) -> bool:
        """Returns whether an object's file is there."""
        return revealed(self.root / key).is_file()

    def is_left_over(self, key: str) -> bool:
        """Returns whether the run is resumed, and an object's file is there."""
        return self.is_resumed and self.exists(key)

    def remove(self, key: str) -> None:
        """Deletes an object's file."""
        self.before_change()
        revealed(self.root / key).unlink(missing_ok=True)

    def remove_folder(self, prefix: str) -> None:
        """Deletes the folder of every object below `prefix`."""
        self.before_change()
        remove_folder(self.root / prefix)

    def within(self, folder: str) -> Self:
        """Returns the scratch data in a subfolder."""
        return dataclasses.replace(self, root=self.root / folder)
