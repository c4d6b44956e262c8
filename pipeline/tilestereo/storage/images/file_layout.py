"""How the pixels lie in a file that GDAL reads, and so which windows of it are cheap."""

import contextlib
import math
from typing import Any, NamedTuple

import rasterio
from rasterio.errors import RasterioError

from tilestereo.grid import Box
from tilestereo.storage.images.raster import PIECE, SQUARE_UNIT, full_width_unit

_REMOTE_BLOCK_PIXELS = 2**25  # of a file on a server: so many are read in a row, or its read-ahead is wasted


class FileLayout(NamedTuple):
    """How a file's pixels are stored."""

    striped: bool  # in whole rows, and not in tiles
    sequential: bool  # in rows that can be decoded only in order
    block: tuple[int, int] = (1, 1)  # the height and width of a tile or a strip


def layout_of(dataset: Any) -> FileLayout:
    """Returns a rasterio dataset's layout. A VRT has its first source's, if that is as wide as the VRT."""
    if dataset.driver == "VRT" and len(dataset.files) > 1:
        with contextlib.suppress(RasterioError), rasterio.open(dataset.files[1]) as source:
            if source.width >= dataset.width:
                return layout_of(source)
            return FileLayout(striped=False, sequential=False)
    block = dataset.block_shapes[0]
    striped = block[1] >= dataset.width
    # GDAL presents one compressed strip as single rows, as it does PNG, so ask for a second strip's offset.
    has_several_strips = dataset.driver == "GTiff" and dataset.get_tag_item(
        "BLOCK_OFFSET_0_1", "TIFF", bidx=1
    )
    return FileLayout(striped, striped and not has_several_strips, block)


def unit_and_block(layout: FileLayout, width: int, is_remote: bool) -> tuple[tuple[int, int], Box]:
    """Returns an image's `unit` and `block`. A file on a server is read in the order of its bytes."""
    unit = full_width_unit(width) if layout.striped else SQUARE_UNIT
    if not is_remote:
        return unit, Box(0, 0, *layout.block)
    if not layout.striped:
        height = min(-(-layout.block[0] // PIECE[0]) * PIECE[0], SQUARE_UNIT[0])
        unit = height, math.prod(SQUARE_UNIT) // height // SQUARE_UNIT[1] * SQUARE_UNIT[1]
    rows = math.lcm(layout.block[0], unit[0])
    return unit, Box(0, 0, rows * max(1, _REMOTE_BLOCK_PIXELS // (rows * width)), width)
