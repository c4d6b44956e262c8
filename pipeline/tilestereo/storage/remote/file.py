"""Reading a file on a server as if it were local, in few requests and with few idle bytes."""

import io
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from tilestereo.storage.remote.service import Part

# In bytes.
_LEAST_REQUEST = 2**18
_MOST_READ_AHEAD = 4 * 2**20
_MOST_REQUEST = 16 * 2**20
_MOST_KEPT = 6 * 2**20

_RUN_MARGIN = 1.25  # compressed tiles differ in size


class _Block(NamedTuple):
    """Bytes that have been downloaded."""

    start: int
    content: bytes


class RemoteFile(io.RawIOBase):
    """A file that is downloaded in blocks, the last few of which are kept.

    A run is a series of reads with hardly a gap between them. Within a run, each block is as long as the run
    is so far. After a jump it is as long as the last run, since a window's rows of tiles are all alike.
    """

    def __init__(self, read_part: Callable[[int, int], Part]) -> None:
        """Downloads the start of the file. `read_part` returns the bytes between two offsets."""
        self._read_part = read_part
        first = read_part(0, _LEAST_REQUEST)
        self.size = first.file_size
        self._header = _Block(0, first.content)
        self._blocks: list[_Block] = []
        self._position = 0
        self._run = range(0)
        self._last_run_length = 0

    def readable(self) -> bool:
        """Returns True."""
        return True

    def seekable(self) -> bool:
        """Returns True."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves to a position in the file, and returns it."""
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            raise OSError("a position before the start of a file")
        self._position = origin + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Fills as much of a buffer as one block can, and returns how many bytes that was."""
        target = memoryview(buffer).cast("B")
        start = self._position
        if start >= self.size or not target:
            return 0
        if not self._run.start <= start < self._run.stop + _LEAST_REQUEST // 4:
            self._last_run_length = len(self._run)
            self._run = range(start, start)
        block = self._kept_block(start) or self._download(start, len(target))
        content = memoryview(block.content)[start - block.start :][: len(target)]
        target[: len(content)] = content
        self._position += len(content)
        self._run = range(self._run.start, max(self._run.stop, self._position))
        return len(content)

    def _kept_block(self, position: int) -> _Block | None:
        """Returns the block with the byte at a position, if that has been kept."""
        blocks = self._header, *self._blocks
        return next((block for block in blocks if 0 <= position - block.start < len(block.content)), None)

    def _download(self, start: int, wanted: int) -> _Block:
        """Downloads the bytes that are wanted, and those that are likely to be wanted next."""
        rest_of_run = int(_RUN_MARGIN * self._last_run_length) - len(self._run)
        read_ahead = min(rest_of_run if rest_of_run > 0 else len(self._run), _MOST_READ_AHEAD)
        # A buffered reader asks for the last part of a long read by itself.
        length = min(max(wanted + io.DEFAULT_BUFFER_SIZE, read_ahead, _LEAST_REQUEST), _MOST_REQUEST)
        while self._blocks and length + sum(len(block.content) for block in self._blocks) > _MOST_KEPT:
            del self._blocks[0]
        self._blocks.append(_Block(start, self._read_part(start, min(start + length, self.size)).content))
        return self._blocks[-1]
