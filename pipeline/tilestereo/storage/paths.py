"""Files and folders, on a file system or on a server, and writes that appear whole or not at all."""

import contextlib
import functools
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

from tilestereo import cancellation
from tilestereo.errors import DeniedError, InputError
from tilestereo.signed_urls import in_full
from tilestereo.storage.nfs import revealed
from tilestereo.storage.remote import urls
from tilestereo.storage.remote.path import RemotePath

Location: TypeAlias = Path | RemotePath

_PARTIAL_FILE = re.compile(r"\w*\.[0-9a-f]{32}\.partial")
_MOST_FOLDERS_FOR_ONE_THREAD = 16  # when a tree is removed
_REMOVING_THREADS = 4


def local_path(name: str | os.PathLike[str]) -> Path:
    """Returns a name as a path on a file system, or raises InputError if it is a URL or empty."""
    if urls.is_url(str(name)):  # Path would quietly make a local folder of it
        raise InputError("a URL or /vsi path is not supported here: give a path on a file system")
    if not os.fspath(name):
        raise InputError("a path is empty")
    return Path(name)


def location(name: str | os.PathLike[str] | Location) -> Location:
    """Returns a name as a path on a file system or, for a URL, on a server.

    Raises:
        InputError: If the name is empty, or a URL that is malformed or of an unknown kind.
    """
    if isinstance(name, RemotePath):
        return name
    text = in_full(str(name))
    return urls.parse(text) if urls.is_url(text) else local_path(name)


def check_writable_kind(folder: Location) -> None:
    """Raises InputError if a folder to write in is a web address."""
    if isinstance(folder, RemotePath) and folder.is_on_the_web:
        raise InputError(f"{folder} can only be read: write to a folder, or to s3://, gs:// or az://")


def seems_file(path: Location) -> bool:
    """Returns whether a file that may well be missing is there. If a server denies access, it is not."""
    with contextlib.suppress(DeniedError):
        return path.is_file()
    return False


def entries(folder: Location, prefix: str = "") -> list[tuple[str, bool]]:
    """Returns each name in a folder that starts with `prefix`, with whether it is a folder's."""
    if isinstance(folder, Path):
        paths = revealed(folder).iterdir()
        return [(path.name, path.is_dir()) for path in paths if path.name.startswith(prefix)]
    return list(folder.entries(prefix))


def subfolders(folder: Location) -> list[Location]:
    """Returns the folders in a folder, or nothing if it is missing."""
    with contextlib.suppress(FileNotFoundError):
        return [folder / name for name, is_folder in entries(folder) if is_folder]
    return []


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which atomically replaces `path` if the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def remove_partial_files(folder: Location, recursive: bool = False) -> None:
    """Removes what killed writes, ours and Zarr's, have left in a folder that no other run writes in."""
    if isinstance(folder, Path):
        for file in (folder.rglob if recursive else folder.glob)("*.partial"):
            if _PARTIAL_FILE.fullmatch(file.name):
                file.unlink(missing_ok=True)


def write_whole(file: Location, parts: Iterable[bytes | memoryview]) -> None:
    """Writes the parts as one file, which appears whole or not at all. Makes any missing folders."""
    cancellation.checkpoint()
    if isinstance(file, Path):
        if not file.parent.is_dir():
            revealed(file.parent).mkdir(parents=True, exist_ok=True)
        with replacing(file) as partial, partial.open("wb") as stream:
            stream.writelines(parts)
    else:
        file.write_bytes(b"".join(parts))


def remove_folder(folder: Location) -> None:
    """Removes a folder with all that is in it, if it exists."""
    if not isinstance(folder, Path):
        folder.remove_tree()
        return
    if not os.path.lexists(revealed(folder)):
        return
    if not folder.is_symlink():
        leaves = [path for path, below, _ in os.walk(folder) if not below]
        # A large run's scratch data has many, and all workers wait while it is removed.
        if len(leaves) > _MOST_FOLDERS_FOR_ONE_THREAD:
            with ThreadPoolExecutor(_REMOVING_THREADS) as threads:
                list(threads.map(functools.partial(shutil.rmtree, ignore_errors=True), leaves))
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
