"""A URL with those methods of `pathlib.Path` that the package uses."""

import contextlib
import dataclasses
import io
import posixpath
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, Self

from tilestereo.signed_urls import with_hidden_query
from tilestereo.storage.remote.file import RemoteFile
from tilestereo.storage.remote.service import Entry, Part, ask


class _Stat(NamedTuple):
    """What is known of a file."""

    st_size: int


@dataclass(frozen=True, repr=False)
class RemotePath:
    """A file or folder on a server. It never makes a bucket, or takes * or [ in a name for a pattern.

    Its text does not show the query, which may be a signature.

    Attributes:
        scheme: such as "s3" or "https".
        host: the bucket, or a web server's name and port.
        key: the path below that, without a slash in front.
        query: of a web address, with its question mark. Paths that are made from this one keep it.
        visit: is new whenever a URL is parsed. What is downloaded is kept only for one visit.
        notes: what has been found out about the files beside this one. It travels to workers with the path.
    """

    scheme: str
    host: str
    key: str
    query: str = ""
    visit: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)
    notes: dict[str, Any] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return with_hidden_query(f"{self.scheme}://{self.host}/{self.key}{self.query}")

    def __repr__(self) -> str:
        return f"RemotePath({str(self)!r})"

    def __truediv__(self, name: str) -> Self:
        return self.joinpath(name)

    def _with_key(self, key: str) -> Self:
        """Returns another path on the same server."""
        return dataclasses.replace(self, key=key, notes={})

    def joinpath(self, *names: str) -> Self:
        """Returns a path below this one."""
        return self._with_key("/".join(filter(None, [self.key.rstrip("/"), *names])))

    @property
    def is_on_the_web(self) -> bool:
        """Whether this is a web address, which can be neither written nor listed."""
        return self.scheme.startswith("http")

    @property
    def parts(self) -> tuple[str, ...]:
        """The bucket or server, and then each name."""
        return f"{self.host}/", *PurePosixPath(self.key).parts

    @property
    def name(self) -> str:
        """The last name."""
        return PurePosixPath(self.key).name

    @property
    def stem(self) -> str:
        """The last name without its suffix."""
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        """The last name's suffix, with its dot."""
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> Self:
        """The folder that holds this path. The root is its own."""
        return self._with_key(self.key.rstrip("/").rpartition("/")[0])

    @property
    def parents(self) -> list[Self]:
        """The folders above this path, from the nearest to the root."""
        return [self.parent, *self.parent.parents] if self.key else []

    def with_name(self, name: str) -> Self:
        """Returns another path in the same folder."""
        return self.parent / name

    def with_suffix(self, suffix: str) -> Self:
        """Returns the path with another suffix."""
        return self.with_name(self.stem + suffix)

    def absolute(self) -> Self:
        """Returns the path itself."""
        return self

    def resolve(self) -> Self:
        """Returns the path without "." and "..", which a bucket does not know."""
        if {".", ".."}.isdisjoint(self.key.split("/")):
            return self
        return self._with_key(posixpath.normpath(f"/{self.key}").lstrip("/"))

    def stat(self) -> _Stat:
        """Returns a file's size."""
        return _Stat(ask(self, lambda service: service.size(self)))

    def is_file(self) -> bool:
        """Returns whether there is such a file."""
        with contextlib.suppress(FileNotFoundError):
            return bool(self.key or self.is_on_the_web) and self.stat().st_size >= 0
        return False

    def is_dir(self) -> bool:
        """Returns whether this is a bucket, or a folder with something in it."""
        if self.is_on_the_web:
            return False
        return ask(self, lambda service: any(service.entries(self, ""))) or not self.key

    def exists(self) -> bool:
        """Returns whether there is such a file or folder."""
        return self.is_file() or self.is_dir()

    def entries(self, prefix: str = "") -> list[Entry]:
        """Returns the names in this folder that start with `prefix`, each with whether it is a folder's."""
        found = ask(self, lambda service: list(service.entries(self, prefix)))
        return [entry for entry in found if entry.name]  # some tools mark a folder with an empty object

    def iterdir(self) -> Iterator[Self]:
        """Yields the paths in this folder."""
        return (self / entry.name for entry in self.entries())

    def read_bytes(self) -> bytes:
        """Returns the whole file, in one request."""
        return ask(self, lambda service: service.read(self))

    def read_text(self, encoding: str = "utf-8") -> str:
        """Returns the whole file as text."""
        return self.read_bytes().decode(encoding)

    def read_part(self, start: int, end: int) -> Part:
        """Returns those of the bytes from `start` up to `end` that the file has, and with any its size."""
        return ask(self, lambda service: service.read_part(self, start, end))

    def read_range(self, start: int, end: int) -> bytes:
        """Returns those of the bytes from `start` up to `end` that the file has."""
        return self.read_part(start, end).content if start < end else b""

    def open(self, mode: str = "rb") -> IO[bytes]:
        """Opens the file for reading. That takes one request, which also brings its first bytes."""
        assert mode == "rb"
        return io.BufferedReader(RemoteFile(self.read_part))

    def write_bytes(self, content: bytes) -> None:
        """Writes the file, whole or not at all."""
        ask(self, lambda service: service.write(self, content))

    def mkdir(self, *_: Any, **__: Any) -> None:
        """Does nothing, since a bucket has no folders."""

    def unlink(self, missing_ok: bool = True) -> None:
        """Removes the file. A missing one is never an error."""
        with contextlib.suppress(FileNotFoundError):
            ask(self, lambda service: service.remove(self))

    def remove_tree(self) -> None:
        """Removes every file below this folder."""
        ask(self, lambda service: service.remove_tree(self))
