"""Tiled, deflated GeoTIFF, laid out as a Cloud Optimized GeoTIFF: the directories first, then the tiles.

GDAL writes a file from one process only. So it just supplies the tags that say what the pixels mean.
"""

import io
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import deflate
import numpy as np
import rasterio

from tilestereo.arrays import Array
from tilestereo.grid import Grid, Shape
from tilestereo.storage.images.gdal import gdal_session

TILE = 512  # px a side

_DEFLATE_LEVEL = 1  # with no predictor, for which tifffile would need a further package
_LEADER_BYTES = 4  # before each tile: its size. As many follow it: its last bytes again
_CLASSIC_LIMIT = 2**32  # bytes; a longer file is a BigTIFF
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_LAYOUT_NOTE = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_LAYOUT), _LAYOUT)

# The numbers of TIFF's tags.
_SUBFILE_TYPE = 254
_WIDTH = 256
_HEIGHT = 257
_TILE_OFFSETS = 324
_TILE_SIZES = 325
_IS_OVERVIEW = 1  # a value of _SUBFILE_TYPE
_OF_FULL_SIZE_ONLY = (33550, 33922, 34264, 34735, 34736, 34737, 42112)  # the georeference, and GDAL's text
_FIELD_TYPES = {"|u1": 2, "<u2": 3, "<u4": 4, "<f8": 12, "<u8": 16}  # bytes stand for text

Tags = dict[int, Array]


@dataclass(frozen=True)
class Raster:
    """The header of a GeoTIFF.

    Attributes:
        shape: The height and width in pixels.
        bands: Each band's name.
        dtype: The type to store.
        nodata: The value of the no-data tag, or None for no tag.
        crs: The coordinate reference system, in any form that rasterio takes.
        transform: The affine transform from pixels to that system.
        tags: Metadata for the whole file.
        units: The unit of the values.
        overviews: How an overview's pixel is made, "nearest" or "mean"; None for a file without overviews.
    """

    shape: Shape
    bands: tuple[str, ...]
    dtype: str = "float32"
    nodata: float | None = np.nan
    crs: str | None = None
    transform: Any = None
    tags: Mapping[str, str] = field(default_factory=dict)
    units: str | None = None
    overviews: str | None = None

    @property
    def levels(self) -> list[Shape]:
        """The full shape and that of each overview, which halve until one tile holds all."""
        shapes = [self.shape]
        while self.overviews and max(shapes[-1]) > TILE:
            height, width = shapes[-1]
            shapes.append((max(1, height // 2), max(1, width // 2)))
        return shapes


def encode_tile(raster: Raster, values: Array) -> bytes:
    """Returns a tile as the file holds it. `values` is (y, x) or (y, x, band), and smaller at an edge."""
    tile = np.zeros((TILE, TILE, *values.shape[2:]), np.dtype(raster.dtype).newbyteorder("<"))
    tile[: values.shape[0], : values.shape[1]] = values
    data = deflate.zlib_compress(tile.data.cast("B"), _DEFLATE_LEVEL)
    return b"".join([struct.pack("<I", len(data)), data, data[-_LEADER_BYTES:]])


def _gdal_tags(raster: Raster) -> Tags:
    """Returns the tags that GDAL writes for one pixel of this raster, in little-endian order."""
    profile = {
        "dtype": raster.dtype,
        "nodata": raster.nodata,
        "crs": raster.crs,
        "transform": raster.transform,
    }
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "compress": "deflate"}
    with gdal_session(), rasterio.MemoryFile() as memory:
        with memory.open("GTiff", 1, 1, len(raster.bands), endianness="little", **profile, **layout) as tiff:
            tiff.descriptions = raster.bands
            if raster.units:
                tiff.units = [raster.units] * len(raster.bands)
            tiff.update_tags(**raster.tags)
        return _tags_in(bytes(memory.getbuffer()))


def _tags_in(file: bytes) -> Tags:
    """Returns the tags of a classic little-endian TIFF's first directory."""
    dtypes = {number: np.dtype(name) for name, number in _FIELD_TYPES.items()}
    (start,) = struct.unpack_from("<I", file, 4)
    (entries,) = struct.unpack_from("<H", file, start)
    tags = {}
    for entry in range(start + 2, start + 2 + 12 * entries, 12):
        code, field_type, count, offset = struct.unpack_from("<HHII", file, entry)
        is_inline = count * dtypes[field_type].itemsize <= 4
        tags[code] = np.frombuffer(file, dtypes[field_type], count, entry + 8 if is_inline else offset)
    return tags


def _level_tags(shared: Tags, shape: Shape, is_overview: bool) -> Tags:
    """Returns the tags of one level, but for the places of its tiles."""
    tags = shared | {_HEIGHT: np.array([shape[0]], "<u4"), _WIDTH: np.array([shape[1]], "<u4")}
    if not is_overview:
        return tags
    tags[_SUBFILE_TYPE] = np.array([_IS_OVERVIEW], "<u4")
    return {code: values for code, values in tags.items() if code not in _OF_FULL_SIZE_ONLY}


def _directories(levels: Sequence[Tags], big: bool) -> bytes:
    """Returns the start of a file: its signature, each level's directory, and then their longer values."""
    offset = struct.Struct("<Q" if big else "<I")
    count = struct.Struct("<Q" if big else "<H")
    signature = b"II+\0\x08\0\0\0" if big else b"II*\0"
    start = len(signature) + offset.size + len(_LAYOUT_NOTE)
    padding = bytes(start % 2)  # whatever an offset points to starts on an even byte
    start += len(padding)
    entry_size = 4 + 2 * offset.size
    values_start = start + sum(count.size + entry_size * len(tags) + offset.size for tags in levels)
    head = io.BytesIO()
    longer = io.BytesIO()
    head.write(signature + offset.pack(start) + _LAYOUT_NOTE + padding)
    for tags in levels:
        head.write(count.pack(len(tags)))
        for code, values in sorted(tags.items()):
            head.write(struct.pack("<HH", code, _FIELD_TYPES[values.dtype.str]) + offset.pack(len(values)))
            if values.nbytes <= offset.size:
                head.write(values.tobytes().ljust(offset.size, b"\0"))
            else:
                head.write(offset.pack(values_start + longer.tell()))
                longer.write(values.tobytes() + bytes(values.nbytes % 2))
        head.write(offset.pack(0 if tags is levels[-1] else head.tell() + offset.size))
    return head.getvalue() + longer.getvalue()


def encode_header(raster: Raster, tile_bytes: Sequence[Sequence[int]]) -> bytes:
    """Returns all that comes before the tiles, which follow in raster order, the smallest level's first.

    Args:
        raster: What the file holds.
        tile_bytes: For each of `raster.levels`, the length of each result of `encode_tile`.
    """
    shared = _gdal_tags(raster)
    lengths = [np.array(level, np.int64) for level in tile_bytes]

    def header(first_tile: int, big: bool) -> bytes:
        levels = []
        for number, shape in enumerate(raster.levels):
            before = first_tile + sum(int(smaller.sum()) for smaller in lengths[number + 1 :])
            starts = before + lengths[number].cumsum() - lengths[number] + _LEADER_BYTES
            tags = _level_tags(shared, shape, is_overview=number > 0)
            tags[_TILE_OFFSETS] = starts.astype("<u8" if big else "<u4")
            tags[_TILE_SIZES] = (lengths[number] - 2 * _LEADER_BYTES).astype("<u4")
            levels.append(tags)
        return _directories(levels, big)

    big = len(header(0, big=False)) + sum(int(level.sum()) for level in lengths) >= _CLASSIC_LIMIT
    return header(len(header(0, big)), big)


def encode_tiff(values: Array, band: str) -> bytes:
    """Returns a whole file for (y, x) floats that are in memory."""
    raster = Raster((values.shape[0], values.shape[1]), (band,))
    grid = Grid(raster.shape, (TILE, TILE))
    tiles = [encode_tile(raster, values[grid.core(tile).slices]) for tile in range(len(grid))]
    return b"".join([encode_header(raster, [list(map(len, tiles))]), *tiles])
