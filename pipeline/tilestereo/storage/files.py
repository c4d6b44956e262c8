"""Local paths, and files that appear whole or not at all."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from tilestereo.errors import InputError


def local_path(name: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(name):  # Path would quietly make a local folder of it
        raise InputError("URLs are not supported: give a path on a file system")
    if not os.fspath(name):
        raise InputError("a path is empty")
    return Path(name)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which becomes `path` if the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
