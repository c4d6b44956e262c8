"""A process's cache of files on a server that never change. It holds blocks of them, and drops the oldest."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.scratch.encoding import Span

if TYPE_CHECKING:
    import zict

LONGEST_REQUEST = 9 * 2**19  # bytes: enough for a chunk of four bytes a pixel. One array may need more

_BLOCK = 2**16  # bytes
_ENTRY_BYTES = 600  # that a block takes besides its content
_LONGEST_GAP = 2**20  # bytes that are fetched in vain, since that is quicker than a further request


class _Block(NamedTuple):
    """A part of a file."""

    content: bytes
    file_size: int


@functools.cache
def _blocks() -> "zict.LRU[tuple[str, int], _Block]":
    """Returns the cache. It is made when it is first needed, since its library is slow to import."""
    import zict

    return zict.LRU(0, {}, weight=lambda _, block: len(block.content) + _ENTRY_BYTES)


def limit(size: int) -> None:
    """Lets the cache hold so many bytes from now on. Zero empties it."""
    if size or _blocks.cache_info().currsize:
        _blocks().n = size
        _blocks().evict_until_below_target()


def _numbers(start: int, stop: int) -> range:
    """Returns the numbers of the blocks that a span touches."""
    return range(start // _BLOCK, -(-stop // _BLOCK))


class CachedFile:
    """A file that is read through the cache. Any of its blocks may be dropped at any time."""

    def __init__(self, place: RemotePath, owner: str) -> None:
        """Names the file. Only users with the same `owner` share what has been fetched of it."""
        self.place = place
        self._name = f"{owner} {place}"
        self._size = 0

    def open(self, length: int) -> None:
        """Fetches the first `length` bytes, unless the start is cached. It comes before any other read."""
        first = _blocks().get((self._name, 0)) or self._fetch(_numbers(0, max(length, 1)))[0]
        self._size = first.file_size

    def load(self, spans: Iterable[Span]) -> None:
        """Fetches what the cache lacks of some spans, in few requests. Very long ones are left to `read`."""
        numbers: set[int] = set()
        for start, stop in spans:
            if stop - start <= LONGEST_REQUEST:
                numbers.update(_numbers(start, min(stop, self._size)))
        requests: list[range] = []
        for number in sorted(number for number in numbers if (self._name, number) not in _blocks()):
            last = requests[-1] if requests else range(0)
            is_near = (number - last.stop) * _BLOCK <= _LONGEST_GAP
            if last and is_near and (number - last.start) * _BLOCK < LONGEST_REQUEST:
                requests[-1] = range(last.start, number + 1)
            else:
                requests.append(range(number, number + 1))
        for request in requests:
            self._fetch(request)

    def read(self, start: int, stop: int) -> Array:
        """Returns a span as new uint8, as far as the file goes."""
        numbers = _numbers(start, min(stop, self._size))
        blocks = {number: block for number in numbers if (block := _blocks().get((self._name, number)))}
        if missing := [number for number in numbers if number not in blocks]:
            if stop - start > LONGEST_REQUEST:  # it would push much else out of the cache
                return np.frombuffer(bytearray(self.place.read_range(start, stop)), np.uint8)
            blocks |= self._fetch(range(missing[0], missing[-1] + 1))
        joined = bytearray().join(blocks[number].content for number in sorted(blocks))
        return np.frombuffer(joined, np.uint8)[start % _BLOCK :][: stop - start]

    def keep(self, content: bytes) -> None:
        """Caches the whole file, which this process has just written, unless it would push most else out."""
        if 2 * len(content) <= _blocks().n:
            self._cached(_numbers(0, len(content)), content, len(content))

    def forget(self) -> None:
        """Has `open` ask the server again."""
        _blocks().discard((self._name, 0))

    def _fetch(self, numbers: range) -> dict[int, _Block]:
        """Fetches successive blocks in one request, as far as the file goes."""
        content, file_size = self.place.read_part(numbers.start * _BLOCK, numbers.stop * _BLOCK)
        return self._cached(numbers[: -(-len(content) // _BLOCK) or 1], content, file_size)

    def _cached(self, numbers: range, content: bytes, file_size: int) -> dict[int, _Block]:
        """Cuts some content into these blocks, caches them, and returns them."""
        blocks = {}
        for index, number in enumerate(numbers):
            blocks[number] = _Block(content[index * _BLOCK : (index + 1) * _BLOCK], file_size)
            _blocks()[self._name, number] = blocks[number]
        return blocks
