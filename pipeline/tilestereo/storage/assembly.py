"""A file that several processes write at once, each its own segment, and that appears whole or not at all."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tilestereo.storage.paths import Location, replacing

_MIB = 2**20
# Segments are whole MiB, so no two writers share a page of a network file system.
_LEAST_SEGMENT = 8 * _MIB
_MOST_SEGMENTS = 10_000  # S3's limit on the parts of an upload


def segment_size(file_size: int) -> int:
    """Returns the bytes of every segment but the last."""
    return max(_LEAST_SEGMENT, _MIB * math.ceil(file_size / _MOST_SEGMENTS / _MIB))


class Assembly(Protocol):
    """A file that is being written. It is cheap to send to a worker."""

    def write(self, number: int, start: int, data: bytes) -> str:
        """Writes segment `number`, from 0, at byte `start`, and returns a receipt. It may be repeated."""

    def finish(self, receipts: list[str]) -> None:
        """Makes the file appear, given each segment's receipt."""


@dataclass(frozen=True)
class _LocalAssembly:
    """A draft on a file system, which is then renamed."""

    file: Path
    draft: Path

    def write(self, number: int, start: int, data: bytes) -> str:
        with self.draft.open("r+b") as stream:
            stream.seek(start)
            stream.write(data)
        return ""

    def finish(self, receipts: list[str]) -> None:
        self.draft.replace(self.file)


def begin(file: Location, folder: Location) -> Assembly:
    """Begins a file, whose working data go into a folder beside it."""
    assert isinstance(file, Path) and isinstance(folder, Path)
    draft = folder / "draft"
    draft.touch()
    return _LocalAssembly(file, draft)


def write_part(part: Location, content: bytes) -> None:
    """Writes a working file whole or not at all. It makes no folder, so a late task leaves nothing behind."""
    if isinstance(part, Path):
        with replacing(part) as partial:
            partial.write_bytes(content)
    else:
        part.write_bytes(content)
