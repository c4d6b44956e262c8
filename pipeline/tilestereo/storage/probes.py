"""Proof that another process sees the same files as this one."""

import contextlib
import functools
import os
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilestereo.errors import RemoteError
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, entries

_PROBE = ".tilestereo.probe"


class VisibilityProbe(NamedTuple):
    """A look at a file or folder, which a worker repeats."""

    what: str  # names the thing in messages
    look: Callable[[], object]  # gives one value wherever the thing is seen, and else another or an error


def _size_and_start(file: Location) -> tuple[int, bytes]:
    """Returns the size of a file and its first bytes."""
    with revealed(file).open("rb") as stream:
        start = stream.read(256)
        return stream.seek(0, os.SEEK_END), start


def of_file(file: Location) -> VisibilityProbe:
    """Returns a probe that a file is there, with the same size and start."""
    return VisibilityProbe(f"file {file}", functools.partial(_size_and_start, file.absolute()))


def _write_beside(probe: Location) -> None:
    """Raises OSError unless a file is there, and another can be written beside it."""
    revealed(probe).stat()
    own = probe.with_name(f"{probe.name}-{uuid.uuid4().hex}")
    own.write_bytes(b"")
    own.unlink(missing_ok=True)


@contextlib.contextmanager
def of_folder(folder: Location, label: str = "") -> Iterator[VisibilityProbe]:
    """Yields a probe that a folder is this very one, and writable: a node's own disk may have the same path.

    Meanwhile the folder holds an empty file, with `label` in its name.
    """
    probe = folder.absolute() / f"{_PROBE}-{label}-{uuid.uuid4().hex}"
    probe.write_bytes(b"")
    try:
        yield VisibilityProbe(f"folder {folder}", functools.partial(_write_beside, probe))
    finally:
        with contextlib.suppress(RemoteError):
            probe.unlink(missing_ok=True)


def remove_probes(folder: Location, label: str) -> None:
    """Removes the files that killed runs have left for their probes with this label."""
    with contextlib.suppress(FileNotFoundError):
        for name, _ in entries(folder, f"{_PROBE}-{label}-"):
            (folder / name).unlink(missing_ok=True)
