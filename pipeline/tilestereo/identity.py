"""Which code this is: its version, and a digest of all that can change a result."""

import functools
import os
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import xxhash

VERSION = metadata.version("tilestereo")


@functools.cache
def method_digest() -> str:
    """Returns 16 hex digits that change with any file of the package, code and weights alike.

    The digest is part of a run's identity, of the check of a cluster's workers, and of the key of the kernel
    cache. It covers every file, so that nobody has to say which of them can change a bit.
    """
    package = Path(__file__).parent
    digest = xxhash.xxh3_64()
    for name, path in sorted(_files_below(str(package))):
        digest.update(name.encode())
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            digest.update(xxhash.xxh3_64_digest(file.read()))
    return digest.hexdigest()


def _files_below(folder: str, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields each file's name within a folder, and its path. With pathlib, that took 30 ms of every start."""
    for entry in os.scandir(folder):
        # Bytecode and the hidden files of editors and file managers differ between equal installations.
        if entry.name.startswith((".", "__pycache__")):
            continue
        if entry.is_dir():
            yield from _files_below(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            yield prefix + entry.name, entry.path
