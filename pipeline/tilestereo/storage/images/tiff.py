"""TIFF files with more than one picture: a thumbnail and an image, two views, or an array's many pages."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import tifffile
import zarr
from zarr.storage import WrapperStore

from tilestereo.errors import InputError
from tilestereo.storage.images.array_file import Plain, StoredArray
from tilestereo.storage.images.tags import ORIENTATION, UPRIGHT, directories

_MOST_PAGES = 32  # among which the image is looked for
_MOST_BANDS = 64  # in pages that are taken for an image's rows, though nothing says that they are an array
_CHUNKS_AT_ONCE = 20  # Zarr reads ten at a time, each of which is held packed and unpacked
_RAW_DATA = (tifffile.PHOTOMETRIC.CFA, tifffile.PHOTOMETRIC.LINEAR_RAW)
_PLAIN_CODECS = ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS")


class Page(NamedTuple):
    """One picture in a TIFF file."""

    offset: int | None  # of its directory, unless that is the first
    orientation: int
    photometric: int | None
    is_alone: bool  # whether the file has no other, thumbnails aside


class _WithByteRanges(WrapperStore[Any]):
    """tifffile's store, which gives only whole chunks, for versions of Zarr that ask for parts of them."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        """Returns a chunk's decoded bytes, or a range of them."""
        whole = await super().get(key, prototype)
        return whole if whole is None or byte_range is None else whole[byte_range.start : byte_range.end]


@contextlib.contextmanager
def _open_pages(file: IO[bytes]) -> Iterator[Any]:
    """Yields the array that a file's pages make up."""
    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff, tiff.series[0].aszarr(level=0, maxworkers=1) as store:
        yield zarr.open(_WithByteRanges(store), mode="r")


def _is_one_image(series: Any, has_both_views: bool) -> bool:
    """Returns whether a series of pages is an image's bands or rows, and no sequence of pictures."""
    sides = [side for side in series.shape if side > 1]
    if has_both_views and sides[:1] == [2]:
        sides = sides[1:]
    if len(sides) != 3 or math.prod(sides) <= series.keyframe.size:
        return False
    # tifffile calls the axes of an array Q, and those of bands C.
    is_array = "S" not in series.axes and bool({"Q", "C"} & set(series.axes))
    return is_array or (series.keyframe.ndim == 2 and sides[2] < min(*sides[:2], _MOST_BANDS))


def _as_array(name: str, tiff: tifffile.TiffFile) -> StoredArray:
    """Returns the array that a file's pages make up."""
    series = tiff.series[0]
    page = series.keyframe
    dtype = np.dtype(series.dtype)
    array = StoredArray(
        _open_pages, series.shape, dtype, fill=page.nodata if "GDAL_NODATA" in page.tags else None
    )
    if series.dataoffset is not None:
        stored = dtype.newbyteorder(tiff.byteorder)
        return dataclasses.replace(array, open=Plain(series.shape, stored, series.dataoffset))
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        codec = tifffile.COMPRESSION(page.compression).name
        raise InputError(f"{name} is an array of pages in {codec}, which needs the package imagecodecs")
    with series.aszarr(level=0) as store:
        chunks = zarr.open_array(store, mode="r").chunks
    decoding_bytes = min(_CHUNKS_AT_ONCE * math.prod(chunks) * dtype.itemsize, 2 * series.nbytes)
    return dataclasses.replace(array, chunks=chunks, decoding_bytes=decoding_bytes)


def _full_size_pages(tiff: tifffile.TiffFile) -> list[Any]:
    """Returns the first pages, and those below them, that are neither thumbnails nor masks."""
    pages: list[Any] = []
    for number in range(min(len(tiff.pages), _MOST_PAGES)):
        page = tiff.pages.get(number)
        pages += [page, *itertools.islice(page.pages or [], _MOST_PAGES)]
    pictures = [page for page in pages if not page.is_mask]
    pictures = [page for page in pictures if not page.is_reduced] or pictures
    tallest = max(page.imagelength for page in pictures)
    return [page for page in pictures if 2 * page.imagelength > tallest]  # not every thumbnail is marked


def image_in(name: str, file: IO[bytes], view: int | None) -> Page | StoredArray:
    """Returns the page of a TIFF file that is its image, or the array of pages that is.

    Args:
        name: What messages call the file.
        file: The open file.
        view: 0 or 1 if the file was given as both views. A file with one image gives that for both.

    Raises:
        InputError: If the image is compressed in a way that cannot be decoded, or pages are lost.
    """
    if not all(directories(file)):  # tifffile would go on with those that it finds
        raise InputError(f"{name} is truncated or damaged: some of its pages are missing")
    file.seek(0)
    with tifffile.TiffFile(file, name="image") as tiff:
        series = tiff.series[0]
        # tifffile marks an array of booleans as "zero is white", by which GDAL would invert it.
        is_booleans = series.kind == "shaped" and series.dtype == bool
        if is_booleans or _is_one_image(series, view is not None):
            return _as_array(name, tiff)
        pages = _full_size_pages(tiff)
        page = pages[1] if view and len(pages) > 1 else pages[0]
        if page.photometric in _RAW_DATA and getattr(page.compression, "name", None) not in _PLAIN_CODECS:
            raise InputError(
                f"{name} holds a camera's raw data, in a compression that cannot be decoded, and else only "
                "thumbnails: develop it into a TIFF"
            )
        # A raw file gives its orientation only with the thumbnail.
        orientation = page.tags.valueof(ORIENTATION) or tiff.pages.first.tags.valueof(ORIENTATION, UPRIGHT)
        offset = None if page.offset == tiff.pages.first.offset else page.offset
        return Page(offset, int(orientation), page.photometric, len(pages) == 1)
