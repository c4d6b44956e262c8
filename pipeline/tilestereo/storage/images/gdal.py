"""Opening files with GDAL: strictly, in fixed memory, on a file system or on S3."""

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar
from urllib.parse import quote, unquote

import rasterio
from rasterio.abc import FileContainer
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from tilestereo.errors import InputError, RemoteError
from tilestereo.storage.paths import Location
from tilestereo.storage.quiet import ignoring

T = TypeVar("T")

GDAL_CACHE_BYTES = 32 * 2**20


@contextlib.contextmanager
def gdal_session(strict: bool = True) -> Iterator[None]:
    """Sets GDAL up to use one thread and a small cache, and to fail on a truncated file.

    Unless `strict`, it passes over libjpeg's warnings, and so may not notice that a JPEG is truncated.
    """
    # With its shortcuts on, GDAL returns a truncated PNG, PGM or JPEG without complaint.
    checks = {
        "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
        "GDAL_ONE_BIG_READ": "NO",
        "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES" if strict else "NO",
    }
    # A worker has one core.
    environment = rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, GDAL_NUM_THREADS="1", **checks)
    with environment, ignoring(NotGeoreferencedWarning):
        yield


class _Opener(FileContainer):  # type: ignore[misc]
    """A rasterio opener for what GDAL cannot read itself: names that are not UTF-8, and S3 as we access it.

    S3 is then read with the same credentials as the store. GDAL knows each file by an alias, which is its
    path below the root or the bucket, percent-encoded. The `path` of every method is such an alias.

    Attributes:
        alias: The image's alias.
        error: The last error from S3, for the caller to raise once GDAL has returned.
    """

    def __init__(self, file: Location) -> None:
        self._image = file
        self._root = file.parents[-1]
        self.alias = "/" + quote("/".join(file.parts[1:]), errors="surrogateescape")
        self.error: RemoteError | None = None

    def defer_errors(self, action: Callable[[], T], fallback: T) -> T:
        """Returns `action()`, or `fallback` if S3 fails. The error is kept, as none can pass through GDAL."""
        try:
            return action()
        except RemoteError as error:
            self.error = error
            return fallback

    def _file(self, alias: str) -> Location:
        """Returns the file that an alias stands for."""
        below_root = os.path.normpath(alias).lstrip("/")
        return self._root / unquote(below_root, errors="surrogateescape")

    def open(self, path: str, mode: str = "rb", **_: Any) -> IO[bytes]:
        """Opens a file for reading, whatever the `mode`."""
        stream: IO[bytes] = self.defer_errors(lambda: self._file(path).open("rb"), io.BytesIO())
        return _Stream(stream, self)  # type: ignore[return-value]

    def isfile(self, path: str) -> bool:
        """Returns whether the file exists."""
        return self.defer_errors(self._file(path).is_file, False)

    def size(self, path: str) -> int:
        """Returns the file's size in bytes."""
        return self.defer_errors(lambda: self._file(path).stat().st_size, 0)

    def isdir(self, path: str) -> bool:
        """Returns False: only files are served."""
        return False

    def ls(self, path: str) -> list[str]:
        """Lists the files beside the image that start with its stem, whatever the `path`.

        These include its side files, such as a world file, for which GDAL would else ask one by one. Those of
        a DIMAP product's IMG_* have names of their own.
        """
        image = self._image
        starts = (image.stem, "DIM_", "RPC_") if image.name.startswith("IMG_") else (image.stem,)
        if isinstance(image, Path):
            names = [entry.name for entry in image.parent.iterdir() if entry.name.startswith(starts)]
        else:
            names = self.defer_errors(lambda: [n for start in starts for n in image.sibling_names(start)], [])
        return [quote(name, errors="surrogateescape") for name in names]

    def mtime(self, path: str) -> int:
        """Returns 0 in place of the time of the last change."""
        return 0

    def rm(self, path: str) -> None:
        """Refuses to remove a file."""
        raise PermissionError(path)


class _Stream(io.RawIOBase):
    """A file that GDAL reads, whose errors from S3 are left with the opener instead of being raised."""

    def __init__(self, stream: IO[bytes], opener: _Opener) -> None:
        self._stream = stream
        self._opener = opener

    def read(self, size: int = -1) -> bytes:
        """Returns up to `size` bytes, or none if S3 fails."""
        return self._opener.defer_errors(lambda: self._stream.read(size), b"")

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Moves to a position in the file, and returns it."""
        return self._stream.seek(offset, whence)

    def close(self) -> None:
        """Closes the file."""
        self._stream.close()


def _gdal_reads_directly(file: Location) -> bool:
    """Returns whether the file is local and its name is UTF-8."""
    return isinstance(file, Path) and str(file).encode(errors="ignore") == bytes(file)


def _refusal(name: str, error: RasterioError) -> InputError:
    """Returns the error for a file that GDAL cannot open."""
    if codec := re.search(r"missing codec (?:of code )?(\w+)", str(error)):
        return InputError(f"{name} is compressed with a codec that GDAL lacks: {codec[1]}")
    if "not recognized as" in str(error):
        return InputError(f"{name} is not an image in a known format")
    return InputError(f"{name} is of a kind that GDAL cannot read, or its header is damaged")


def check_is_file(file: Location, name: str) -> None:
    """Raises InputError unless a file exists and may be read. Messages call it `name`."""
    if not file.is_file():
        raise InputError(f"{name} is a folder, not a file" if file.is_dir() else f"{name} does not exist")
    if isinstance(file, Path) and not os.access(file, os.R_OK):
        raise InputError(f"{name} cannot be read: permission denied")


@contextlib.contextmanager
def open_dataset(file: Location, name: str, part: str | None = None, strict: bool = True) -> Iterator[Any]:
    """Yields a file as a rasterio dataset, inside a `gdal_session`.

    Args:
        file: An absolute path, or a file on S3.
        name: What messages call the file.
        part: GDAL's name for a part of the file, such as "GTIFF_DIR:2:{}", where {} stands for the file.
        strict: Whether a warning from libjpeg is an error.

    Raises:
        InputError: If GDAL cannot open the file.
        RemoteError: If S3 failed at any time while the file was open. It replaces any other error.
    """
    opener = None if _gdal_reads_directly(file) else _Opener(file)
    with gdal_session(strict), contextlib.ExitStack() as datasets:
        try:
            try:
                dataset = rasterio.open(opener.alias if opener else file, opener=opener)
                datasets.enter_context(dataset)
                if part:  # the opener serves the file only while the first data set is open
                    dataset = datasets.enter_context(rasterio.open(part.replace("{}", dataset.files[0], 1)))
            except RasterioError as error:
                raise _refusal(name, error) from None
            yield dataset
        finally:
            if opener and opener.error:
                raise opener.error from None
