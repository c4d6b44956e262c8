"""A file that several processes write at once, each its own segment, and that appears whole or not at all."""

import contextlib
import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from tilestereo import cancellation
from tilestereo.errors import DeniedError
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, replacing
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import Uploads, ask

_MIB = 2**20
# Segments are whole MiB, so no two writers share a page of a network file system.
_LEAST_SEGMENT = 8 * _MIB
_MOST_SEGMENTS = 10_000  # S3's limit on the parts of an upload
_UPLOAD_NOTE = "upload.json"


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
        with revealed(self.draft).open("r+b") as stream:
            stream.seek(start)
            stream.write(data)
        return ""

    def finish(self, receipts: list[str]) -> None:
        self.draft.replace(self.file)


@dataclass(frozen=True)
class _Upload:
    """A multipart upload to S3."""

    file: RemotePath
    name: str  # S3's for it
    note: Location  # by which `abandon` finds it

    def write(self, number: int, start: int, data: bytes) -> str:
        return ask(self.file, lambda s3: cast(Uploads, s3).upload_part(self.file, self.name, number, data))

    def finish(self, receipts: list[str]) -> None:
        ask(self.file, lambda s3: cast(Uploads, s3).finish_upload(self.file, self.name, receipts))
        self.note.unlink()


def begin(file: Location, folder: Location) -> Assembly:
    """Begins a file on a file system or on S3, whose working data go into a folder beside it."""
    if isinstance(file, RemotePath):
        name = ask(file, lambda s3: cast(Uploads, s3).begin_upload(file))
        (folder / _UPLOAD_NOTE).write_bytes(json.dumps([file.name, name]).encode())
        return _Upload(file, name, folder / _UPLOAD_NOTE)
    draft = cast(Path, folder) / "draft"
    draft.touch()
    return _LocalAssembly(file, draft)


def abandon(folder: Location) -> None:
    """Ends any unfinished upload of a working folder. S3 would keep it for ever, and list it nowhere."""
    if isinstance(folder, RemotePath):
        with contextlib.suppress(FileNotFoundError, DeniedError):
            file_name, name = json.loads((folder / _UPLOAD_NOTE).read_bytes())
            file = folder.with_name(file_name)
            ask(file, lambda s3: cast(Uploads, s3).abort_upload(file, name))


def read_part(part: Location, start: int, stop: int) -> bytes:
    """Returns some bytes of a working file."""
    if isinstance(part, RemotePath):
        return part.read_range(start, stop)
    with revealed(part).open("rb") as stream:
        stream.seek(start)
        return stream.read(stop - start)


def write_part(part: Location, content: bytes) -> None:
    """Writes a working file whole or not at all. It makes no folder, so a late task leaves nothing behind."""
    cancellation.checkpoint()
    if isinstance(part, Path):
        with replacing(revealed(part.parent) / part.name) as partial:
            partial.write_bytes(content)
    else:
        part.write_bytes(content)
