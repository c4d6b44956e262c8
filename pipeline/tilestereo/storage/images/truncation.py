"""Telling that a file is cut short, in the formats whose missing pixels GDAL makes up without complaint."""

import contextlib
import gzip
import os
import zlib
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError
from rasterio.windows import Window

from tilestereo.errors import InputError
from tilestereo.storage.images.gdal_opener import Opener
from tilestereo.storage.paths import Location

_PADDING_DRIVERS = {"ENVI", "PCIDSK"}  # PCRaster pads too, but cannot be read through an opener
_USUAL_SUFFIXES = {".tif", ".tiff", ".jp2", ".png", ".jpg"}  # a mosaic's thousands are not worth opening


class TruncatedError(InputError):
    """A file of a format that is read lacks some of its pixels."""


def _is_padded(dataset: Any) -> bool:
    """Returns whether GDAL makes up the pixels that a rasterio dataset's files lack."""
    if dataset.driver == "VRT":
        return "VRTRawRasterBand" in str(dataset.tags(ns="xml:VRT"))
    return dataset.driver in _PADDING_DRIVERS


def _is_cut_gzip(file: Location) -> bool:
    """Returns whether a gzipped file ends before its stream does."""
    with file.open("rb") as packed, gzip.open(packed) as unpacked:
        try:
            unpacked.seek(0, os.SEEK_END)
        except (EOFError, gzip.BadGzipFile, zlib.error):
            return True
    return False


def _outer_rows(file: Location, filler: bytes) -> list[bytes]:
    """Returns each band's first and last row, as they are if the files go on with a filler byte for ever."""
    with contextlib.closing(Opener(file)) as opener, rasterio.open(opener.alias, opener=opener) as dataset:
        opener.filler = filler  # only now, since a header may be read to its end
        windows = [Window(0, row, dataset.width, 1) for row in (0, dataset.height - 1)]
        rows = [dataset.read(band, window=each).tobytes() for band in dataset.indexes for each in windows]
    if opener.error:
        raise opener.error
    return rows


def _is_cut(dataset: Any, file: Location) -> bool:
    """Returns whether a dataset has pixels that GDAL would make up."""
    # GDAL keeps a gzipped file open beyond its dataset, and so would crash once an opener has gone.
    if dataset.tags(ns="ENVI").get("file_compression", "0") != "0":
        return _is_cut_gzip(file)
    return _is_padded(dataset) and _outer_rows(file, b"\x01") != _outer_rows(file, b"\x00")


def require_whole(dataset: Any, file: Location, name: str) -> None:
    """Raises TruncatedError if pixels of a dataset, or of a VRT's local sources, lie past a file's end.

    Such pixels change with what is put there, whatever the format's header and layout are.
    """
    with contextlib.suppress(RasterioError):  # reading the image will report it
        if _is_cut(dataset, file):
            raise TruncatedError(f"{name} is truncated or damaged: it has fewer pixels than its header says")
    if dataset.driver != "VRT" or not isinstance(file, Path):
        return
    for source in map(Path, dataset.files[1:]):
        if source.suffix.lower() not in _USUAL_SUFFIXES and source.is_file():
            with contextlib.suppress(RasterioError), rasterio.open(source) as part:
                if part.driver != "VRT":  # which might lead back to this one
                    require_whole(part, source, f"{source}, a source of {name},")
