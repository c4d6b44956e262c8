"""Buckets that are reached through fsspec's common methods alone."""

import contextlib
import functools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from tilestereo.storage.remote import service
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import Entry, Failure, Part


def _name(path: RemotePath) -> str:
    """Returns fsspec's name for a path."""
    return f"{path.host}/{path.key}".rstrip("/")


class FsspecBucket(ABC):
    """A `Service` on one of fsspec's file systems, which tries failed requests again by itself."""

    @abstractmethod
    def file_system(self, **options: Any) -> Any:
        """Returns a new file system with these options and the user's."""

    @abstractmethod
    def cause(self, error: Exception) -> str | None:
        """Returns an error of the library in plain words, unless it is a rare one."""

    @functools.cached_property
    def _files(self) -> Any:
        """The file system. It caches no listings, since other processes write too."""
        return self.file_system(skip_instance_cache=True, use_listings_cache=False)

    def failure(self, error: Exception) -> Failure:
        """Returns what an error of the library means."""
        if isinstance(error, FileNotFoundError):
            return Failure(service.MISSING)
        return Failure(self.cause(error) or type(error).__name__)

    def size(self, file: RemotePath) -> int:
        """Returns a file's size in bytes."""
        details = self._files.info(_name(file))
        if details["type"] != "file":
            raise Failure(service.MISSING)
        return int(details["size"])

    def read(self, file: RemotePath) -> bytes:
        """Returns a whole file."""
        return bytes(self._files.cat_file(_name(file)))

    def read_part(self, file: RemotePath, start: int, end: int) -> Part:
        """Returns a part of a file. Its size takes a request of its own, when the file is opened."""
        if not start or "size" not in file.notes:
            file.notes["size"] = self.size(file)
        size = file.notes["size"]
        if start >= size:
            return Part(b"", size)
        return Part(self._files.cat_file(_name(file), start=start, end=min(end, size)), size)

    def write(self, file: RemotePath, content: bytes) -> None:
        """Writes a file."""
        try:
            self._files.pipe_file(_name(file), content)
        except FileNotFoundError:
            raise Failure(service.NO_BUCKET) from None

    def remove(self, file: RemotePath) -> None:
        """Removes a file."""
        self._files.rm_file(_name(file))

    def _files_below(self, folder: RemotePath, prefix: str) -> list[str]:
        """Returns the relative paths of all files below a folder that start with `prefix`."""
        start = f"{_name(folder)}/"
        with contextlib.suppress(FileNotFoundError):
            found = self._files.find(_name(folder), prefix=prefix)
            return [name.removeprefix(start) for name in found if name.startswith(start + prefix)]
        return []

    def remove_tree(self, folder: RemotePath) -> None:
        """Removes every file below a folder. fsspec's own `rm` would take its name for a pattern."""
        service.side_by_side(RemotePath.unlink, [folder / name for name in self._files_below(folder, "")])

    def entries(self, folder: RemotePath, prefix: str) -> Iterator[Entry]:
        """Yields the names in a folder that start with `prefix`."""
        if prefix:  # only `find` has the server choose them
            splits = (name.partition("/") for name in self._files_below(folder, prefix))
            yield from dict.fromkeys(Entry(name, bool(slash)) for name, slash, _ in splits)
            return
        start = f"{_name(folder)}/"
        with contextlib.suppress(FileNotFoundError):
            for found in self._files.ls(_name(folder), detail=True):
                if found["name"].startswith(start):
                    yield Entry(found["name"].removeprefix(start).rstrip("/"), found["type"] == "directory")
