"""Opening files with GDAL: strictly, in fixed memory, on a file system or on a server."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from tilestereo.errors import InputError
from tilestereo.storage.images.gdal_opener import Opener
from tilestereo.storage.paths import Location
from tilestereo.storage.quiet import ignoring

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
        file: An absolute path, or a URL.
        name: What messages call the file.
        part: GDAL's name for a part of the file, such as "GTIFF_DIR:2:{}", where {} stands for the file.
        strict: Whether a warning from libjpeg is an error.

    Raises:
        InputError: If GDAL cannot open the file.
        RemoteError: If a server failed at any time while the file was open. It replaces any other error.
    """
    opener = None if _gdal_reads_directly(file) else Opener(file)
    with gdal_session(strict), contextlib.ExitStack() as datasets:
        if opener:
            datasets.callback(opener.close)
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
