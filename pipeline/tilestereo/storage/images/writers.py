"""Writers of files for other tools: PFM, TIFF, PNG and PLY.

Each takes its data window by window, so that memory is bounded. Some leave working files beside the result,
so the caller gives a path in a temporary folder.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from tilestereo.arrays import Array, Slices
from tilestereo.errors import InputError
from tilestereo.storage.images.gdal import gdal_session
from tilestereo.storage.images.rows import RowFile

# Windows that cover a raster, each with its values: (y, x), or also (band, y, x) for a TIFF.
Windows = Iterable[tuple[Slices, Array]]

VERTEX = np.dtype([("point", "<f4", 3)])
COLOURED_VERTEX = np.dtype([("point", "<f4", 3), ("colour", "u1", 3)])
MAP_VERTEX = np.dtype([("point", "<f8", 3), ("colour", "u1", 3)])  # float32 would round a northing to 0.25 m

_TIFF_TILE = 512  # px a side
_PLY_COUNT_DIGITS = 13  # the room in a PLY header for the number of vertices
_CUT_SHORT = "GDAL could not write all of it; is the disk full?"


@dataclass(frozen=True)
class Raster:
    """The header of a raster to be written. PFM uses only the shape, and PNG the shape and the type.

    Attributes:
        shape: The height and width in pixels.
        bands: Each band's name.
        dtype: The type to store.
        nodata: The value of the no-data tag, or None for no tag.
        crs: The coordinate reference system, in any form that rasterio takes.
        transform: The affine transform from pixels to that system.
        tags: Metadata for the whole file.
        units: The unit of the values.
        averaged: Whether an overview holds the mean of the pixels with data, and not one of the pixels.
    """

    shape: tuple[int, int]
    bands: tuple[str, ...]
    dtype: str = "float32"
    nodata: float | None = np.nan
    crs: str | None = None
    transform: Any = None
    tags: Mapping[str, str] = field(default_factory=dict)
    units: str | None = None
    averaged: bool = False


@contextlib.contextmanager
def _gdal_writing() -> Iterator[None]:
    """Starts a GDAL session whose failures are raised as OSError, or as InputError for a bad folder name."""
    try:
        with gdal_session():
            yield
    except UnicodeEncodeError:
        raise InputError("GDAL cannot write into a folder whose name is not UTF-8: choose another") from None
    except (RasterioError, CPLE_BaseError, SystemError) as error:
        raise OSError(_CUT_SHORT) from error


def _read_back(path: Path) -> None:
    """Reads every block of a new file, so that a missing one raises an error.

    GDAL writes its last blocks on closing, where a full disk raises nothing.
    """
    with rasterio.open(path) as image:
        for _, block in image.block_windows(1):
            image.read(window=block)


def write_pfm(path: Path, raster: Raster, windows: Windows) -> None:
    """Writes a one-band PFM file, in which NaN becomes infinity, Middlebury's "unknown"."""
    with path.open("wb") as file:
        pfm = RowFile.create_pfm(file, raster.shape)
        for window, values in windows:
            pfm.write(*window, np.where(np.isnan(values), np.inf, values))


def write_tiff(path: Path, raster: Raster, windows: Windows) -> None:
    """Writes a tiled and deflated GeoTIFF, without overviews."""
    with _gdal_writing():
        _write_tiled_tiff(path, raster, windows, compress="deflate", zlevel=1)
        _read_back(path)


def write_cog(path: Path, raster: Raster, windows: Windows) -> None:
    """Writes a Cloud Optimized GeoTIFF, by way of a tiled one that is left beside it."""
    tiled = path.with_name("tiles")
    with _gdal_writing():
        _write_tiled_tiff(tiled, raster, windows, compress="zstd", zstd_level=1)
        _read_back(tiled)
        layout = {"blocksize": _TIFF_TILE, "compress": "deflate", "level": 1, "bigtiff": "if_safer"}
        resampling = "average" if raster.averaged else "nearest"
        rasterio.shutil.copy(tiled, path, driver="COG", resampling=resampling, **layout)
        _read_back(path)


def _write_tiled_tiff(path: Path, raster: Raster, windows: Windows, **compression: Any) -> None:
    """Writes a tiled GeoTIFF, with GDAL's creation options for its `compression`."""
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        height=raster.shape[0],
        width=raster.shape[1],
        count=len(raster.bands),
        dtype=raster.dtype,
        nodata=raster.nodata,
        crs=raster.crs,
        transform=raster.transform,
        tiled=True,
        blockxsize=_TIFF_TILE,
        blockysize=_TIFF_TILE,
        bigtiff="if_safer",
        **compression,
    ) as tiff:
        tiff.descriptions = raster.bands
        if raster.units:
            tiff.units = [raster.units] * len(raster.bands)
        tiff.update_tags(**raster.tags)
        for window, values in windows:
            bands = values.reshape(-1, *values.shape[-2:])
            tiff.write(bands, window=Window.from_slices(*window))


def _has_closing_chunk(png: Path) -> bool:
    """Returns whether a PNG file ends with the IEND chunk, whose last 8 bytes are its name and its CRC."""
    with png.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        return file.read(4) == b"IEND"


def write_png(path: Path, raster: Raster, windows: Windows) -> None:
    """Writes a grey PNG file of uint8 or uint16.

    A PNG takes whole rows in order, so the windows first go into a PGM file, which is left beside it.
    """
    pgm_path = path.with_name("rows.pgm")
    with pgm_path.open("wb") as file:
        pgm = RowFile.create_pgm(file, raster.shape, raster.dtype)
        for window, values in windows:
            pgm.write(*window, values)
    with _gdal_writing():
        rasterio.shutil.copy(pgm_path, path, driver="PNG", zlevel=3)
        _read_back(path)
    if not _has_closing_chunk(path):  # reading back stops before it
        raise OSError(_CUT_SHORT)


def _ply_header(vertex: np.dtype[Any], count: int, comment: str) -> bytes:
    """Returns the header for `count` vertices. Its comment is padded, so that its length never changes."""
    padding = " " * (_PLY_COUNT_DIGITS - len(str(count)))
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment tilestereo: {' '.join(comment.split())}{padding}",
        f"element vertex {count}",
    ]
    number = "double" if vertex == MAP_VERTEX else "float"
    lines += [f"property {number} {axis}" for axis in "xyz"]
    if vertex != VERTEX:
        lines += [f"property uchar {name}" for name in ("red", "green", "blue")]
    lines.append("end_header\n")
    return "\n".join(lines).encode("ascii", errors="backslashreplace")


def write_ply(path: Path, vertex: np.dtype[Any], batches: Iterable[Array], comment: str) -> None:
    """Writes a point cloud as a binary PLY file.

    Args:
        path: The file to write.
        vertex: `VERTEX`, `COLOURED_VERTEX` or `MAP_VERTEX`.
        batches: Arrays of that type, of any length.
        comment: What the axes are.
    """
    with path.open("wb") as file:
        file.write(_ply_header(vertex, 0, comment))  # written again once the count is known
        size = 0
        for batch in batches:
            size += file.write(batch.tobytes())
        file.seek(0)
        file.write(_ply_header(vertex, size // vertex.itemsize, comment))
