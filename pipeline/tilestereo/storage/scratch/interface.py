"""What tasks may ask of scratch, wherever it lies."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

from tilestereo.arrays import Array

Arrays = Mapping[str, Array]


class Scratch(ABC):
    """Where tasks hand data on. A key is a relative path, and has only one possible content."""

    reads_whole_arrays = True  # whether a part of an array costs as much as all of it

    @abstractmethod
    def write(self, key: str, arrays: Arrays) -> None:
        """Stores an object, whole or not at all. Its first arrays are the cheapest to read alone."""

    @abstractmethod
    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        """Opens an object, whose arrays must not be changed. A missing or damaged one is a ScratchError."""

    @abstractmethod
    def exists(self, key: str) -> bool:
        """Returns whether an object has been written."""

    @abstractmethod
    def remove(self, key: str) -> None:
        """Removes an object, if it is there."""

    @abstractmethod
    def remove_folder(self, prefix: str) -> None:
        """Removes every object whose key starts with `prefix` and a slash."""

    @abstractmethod
    def within(self, folder: str) -> "Scratch":
        """Returns the part whose keys start with `folder` and a slash, under keys without them."""

    def is_left_over(self, key: str) -> bool:
        """Returns whether an earlier attempt has left an object. A run that is not resumed does not look."""
        return self.exists(key)

    def select(self, key: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Array]]:
        """Yields those arrays of an object whose names are wanted, each with its name."""
        with self.open(key) as arrays:
            for name in filter(is_wanted, arrays):
                yield name, arrays[name]

    def expect(self, sizes: Mapping[str, int]) -> None:  # noqa: B027
        """Tells that about the first so many bytes of each of these objects will now be read."""
