"""Scratch objects in a bucket, where every request and every byte counts.

Objects are compressed. A process caches what it writes and reads, and fetches only the ranges that it lacks.
"""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tilestereo.arrays import Array
from tilestereo.errors import ScratchError
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.scratch import cache
from tilestereo.storage.scratch.cache import LONGEST_REQUEST, CachedFile
from tilestereo.storage.scratch.encoding import StoredArrays, encoded
from tilestereo.storage.scratch.folder import FolderScratch, missing_as_scratch_error
from tilestereo.storage.scratch.interface import Arrays

# The bytes that a process may take for its cache, and for the answers that are on their way into it.
LEAST_ROOM = 2**25
MOST_ROOM = 2**29
_CACHED_SHARE = 0.75


@dataclass(frozen=True)
class BucketScratch(FolderScratch):
    """A `Scratch` in a folder of a bucket.

    Attributes:
        room: returns the bytes that the calling process may take, from LEAST_ROOM to MOST_ROOM.
        attempt: keeps apart in the cache what two runs, or two starts of one, have under the same key.
    """

    root: RemotePath
    room: Callable[[], int] = lambda: LEAST_ROOM
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex)

    def write(self, key: str, arrays: Arrays) -> None:
        """Writes an object in one request, and caches it."""
        content = b"".join(encoded(arrays, compress=True))
        file = self._file(key)
        self.before_change()
        file.place.write_bytes(content)
        file.keep(content)

    @contextlib.contextmanager
    def open(self, key: str) -> Iterator[Arrays]:
        """Opens an object. One that has not been expected is fetched whole, unless it is very large."""
        file = self._opened(key, LONGEST_REQUEST)
        with missing_as_scratch_error(file.place):
            yield StoredArrays(file.read, file.place)

    def select(self, key: str, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Array]]:
        """Yields some arrays of an object, of which neighbours in the file are fetched together."""
        file = self._opened(key, LONGEST_REQUEST)
        with missing_as_scratch_error(file.place):
            arrays = StoredArrays(file.read, file.place)
            names = list(filter(is_wanted, arrays))
            file.load(map(arrays.span, names))
            for name in names:
                yield name, arrays[name]

    def expect(self, sizes: Mapping[str, int]) -> None:
        """Fetches what the cache lacks of the start of each object, several at once."""

        def fetch(key: str) -> None:
            length = min(sizes[key], LONGEST_REQUEST)
            file = self._opened(key, length)
            with missing_as_scratch_error(file.place):
                file.load([(0, length)])

        with ThreadPoolExecutor(self.room() // LEAST_ROOM) as threads:
            list(threads.map(fetch, sizes))

    def exists(self, key: str) -> bool:
        """Returns whether an object is there, by fetching its start: a small one is then read for nothing."""
        with contextlib.suppress(ScratchError):
            return bool(self._opened(key, 1))
        return False

    def remove(self, key: str) -> None:
        """Deletes an object."""
        super().remove(key)
        self._file(key).forget()

    def _file(self, key: str) -> CachedFile:
        """Returns an object's file, once the cache has this run's size."""
        cache.limit(int(_CACHED_SHARE * self.room()))
        return CachedFile(self.root / key, self.attempt)

    def _opened(self, key: str, length: int) -> CachedFile:
        """Returns an object's file. If it is new to the cache, its first `length` bytes are fetched."""
        file = self._file(key)
        with missing_as_scratch_error(file.place):
            file.open(length)
        return file
