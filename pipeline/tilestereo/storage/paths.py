"""Files and folders, on a file system or on S3, and writes that appear whole or not at all."""

import contextlib
import functools
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from tilestereo.errors import InputError
from tilestereo.storage.nfs import revealed

if TYPE_CHECKING:
    from tilestereo.storage.s3 import S3Location

Location: TypeAlias = Union[Path, "S3Location"]

_S3_BUCKET_AND_KEY = re.compile(r"[\w.-]+(/[^?]*)?")
_MOST_FOLDERS_FOR_ONE_THREAD = 16  # when a tree is removed
_REMOVING_THREADS = 4


def local_path(name: str | os.PathLike[str]) -> Path:
    """Returns a name as a path on a file system, or raises InputError if it is a URL or empty."""
    if "://" in str(name):  # Path would quietly make a local folder of it
        raise InputError("a URL is not supported here: give a path on a file system")
    if not os.fspath(name):
        raise InputError("a path is empty")
    return Path(name)


def location(name: str | os.PathLike[str] | Location) -> Location:
    """Returns a name as a path on a file system or, for s3://BUCKET/KEY, on S3.

    Raises:
        InputError: If the name is empty or any other URL. The message never repeats a URL, which may hold
            a credential.
    """
    scheme, separator, rest = str(name).partition("://")
    if not separator:
        return local_path(name)  # type: ignore[arg-type]
    if scheme.lower() != "s3":
        raise InputError("of all URLs only s3://BUCKET/KEY is supported")
    if not _S3_BUCKET_AND_KEY.fullmatch(rest) or "::" in rest:
        raise InputError(
            "write an S3 URL as s3://BUCKET/KEY, with no ? or :: in it: "
            "credentials come from the environment or ~/.aws, never from a URL"
        )
    from tilestereo.storage.s3 import S3Location  # slow to import

    return S3Location("s3://" + rest.rstrip("/"))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, which atomically replaces `path` if the block succeeds."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(file: Location, parts: Iterable[bytes | memoryview]) -> None:
    """Writes the parts as one file, which appears whole or not at all. Makes any missing folders."""
    if isinstance(file, Path):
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
    if not revealed(folder).is_symlink():
        leaves = [path for path, subfolders, _ in os.walk(folder) if not subfolders]
        # A large run's scratch data has many, and all workers wait while it is removed.
        if len(leaves) > _MOST_FOLDERS_FOR_ONE_THREAD:
            with ThreadPoolExecutor(_REMOVING_THREADS) as threads:
                list(threads.map(functools.partial(shutil.rmtree, ignore_errors=True), leaves))
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)
