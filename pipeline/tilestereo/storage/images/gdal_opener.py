"""Serving GDAL what it cannot read itself: names that are not UTF-8, and URLs as we access them."""

import io
import os
import posixpath
import re
from collections.abc import Callable
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote

from rasterio.abc import FileContainer

from tilestereo.errors import RemoteError
from tilestereo.storage.images import side_files
from tilestereo.storage.paths import Location

T = TypeVar("T")

_TEXT_SUFFIX = re.compile(r"(?i)\.((?!raw)..+w|wld|prj|tab|hdr|txt)")  # first those of world files


class Opener(FileContainer):  # type: ignore[misc]
    """A rasterio opener. GDAL reads through it with the same credentials as everything else.

    GDAL knows each file by an alias, which is a slash and its path below the root or the bucket,
    percent-encoded. The `path` of every method is such an alias. However often GDAL looks at the image
    while it opens it, that takes one request.

    Attributes:
        alias: The image's alias.
        error: The last error from a server, for the caller to raise once GDAL has returned.
        filler: A byte with which every file seems to go on past its end, or none.
    """

    def __init__(self, file: Location) -> None:
        self._image = file
        self._image_stream: IO[bytes] | None = None
        self._is_in_use = False  # whether GDAL has asked for the image
        self._root = file.parents[-1] if file.parents else file
        self.alias = "/" + quote("/".join(file.parts[1:]) or "image", errors="surrogateescape")
        self.error: RemoteError | None = None
        self.filler = b""

    def close(self) -> None:
        """Closes the image, once GDAL is done with it."""
        if self._image_stream:
            self._image_stream.close()

    def defer_errors(self, action: Callable[[], T], fallback: T) -> T:
        """Returns `action()`, or `fallback` if a server fails. The error is kept: none can pass GDAL."""
        try:
            return action()
        except RemoteError as error:
            self.error = error
            return fallback

    def _file(self, alias: str) -> Location:
        """Returns the file that an alias stands for, or raises FileNotFoundError if there is none."""
        below_root = posixpath.normpath(alias).lstrip("/")
        if f"/{below_root}" == self.alias:
            self._is_in_use = True
            return self._image
        if not self._is_in_use:  # rasterio first tries an opener out, with a name that no server should hear
            raise FileNotFoundError(alias)
        file = self._root / unquote(below_root, errors="surrogateescape")
        if side_files.is_missing_side_file(self._image, file):
            raise FileNotFoundError(alias)
        return file

    def _open(self, alias: str) -> "_Stream":
        """Opens a file. All the image's streams share one."""
        file = self._file(alias)
        if file is not self._image:
            kind = _TextStream if _TEXT_SUFFIX.fullmatch(file.suffix) else _Stream
            return kind(file.open("rb"), self, is_shared=False)
        self._image_stream = self._image_stream or file.open("rb")
        return _Stream(self._image_stream, self, is_shared=True)

    def open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        """Opens a file for reading, whatever the `mode`."""
        return self.defer_errors(lambda: self._open(path), _Stream(io.BytesIO(), self, is_shared=False))

    def _size(self, alias: str) -> int:
        """Returns a file's size in bytes."""
        file = self._file(alias)
        return self._open(alias).seek(0, os.SEEK_END) if file is self._image else file.stat().st_size

    def size(self, path: str) -> int:
        """Returns the file's size in bytes."""
        return self.defer_errors(lambda: self._size(path), 0)

    def _is_file(self, alias: str) -> bool:
        """Returns whether a file exists."""
        try:
            file = self._file(alias)
        except FileNotFoundError:
            return False
        return file is self._image or file.is_file()

    def isfile(self, path: str) -> bool:
        """Returns whether the file exists."""
        return self.defer_errors(lambda: self._is_file(path), False)

    def isdir(self, path: str) -> bool:
        """Returns False: only files are served."""
        return False

    def ls(self, path: str) -> list[str]:
        """Lists the image and its side files, whatever the `path`. GDAL would else ask for each."""
        names: list[str] = self.defer_errors(lambda: side_files.names_beside(self._image), [])
        return [quote(name, errors="surrogateescape") for name in names]

    def mtime(self, path: str) -> int:
        """Returns 0 in place of the time of the last change."""
        return 0

    def rm(self, path: str) -> None:
        """Refuses to remove a file."""
        raise PermissionError(path)


class _Stream(io.RawIOBase):
    """A file that GDAL reads, with a position of its own. A server's errors are left with the opener."""

    def __init__(self, stream: IO[bytes], opener: Opener, is_shared: bool) -> None:
        self._stream = stream
        self._opener = opener
        self._is_shared = is_shared
        self._position = 0

    def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes, or none if a server fails."""
        self._stream.seek(self._position)
        content = self._opener.defer_errors(lambda: self._stream.read(size), b"")
        if self._opener.filler:
            content = content.ljust(size, self._opener.filler)
        self._position += len(content)
        return content

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves to a position in the file, and returns it."""
        if whence == os.SEEK_END:
            self._position = self._stream.seek(offset, whence)
        else:
            self._position = offset + (self._position if whence == os.SEEK_CUR else 0)
        return self._position

    def close(self) -> None:
        """Closes the file, unless others read it too."""
        if not self._is_shared:
            self._stream.close()


class _TextStream(_Stream):
    """A side file that GDAL reads line by line, and never byte by byte.

    rasterio tells GDAL that a file has ended if it can read one more byte, which is the wrong way round:
    every world file would be empty. So that one question gets the opposite answer.
    """

    def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes. For a size of 1, it returns a byte only at the end of the file."""
        content = super().read(size)
        if size != 1:
            return content
        self._position += -1 if content else 1  # rasterio steps back if it has got a byte
        return b"" if content else b" "
