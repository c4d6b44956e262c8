"""Exporting a GeoTIFF with its overviews.

A window gives the tiles of two levels, and a block of the next. Sixteen such blocks are a window of the next
step, and so on, so that no task holds more than a window.
"""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid, Shape
from tilestereo.outputs.export.blocks import Blocks
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.parts import Encoded, Literal, PartedFile, Piece, Span, Stored
from tilestereo.outputs.export.values import Values
from tilestereo.outputs.workers import plain_job
from tilestereo.storage.images.writers.tiff import TILE, Raster, encode_header, encode_tile

_LEVELS_A_STEP = 2
_WINDOW = 2 * TILE  # px a side
_BLOCK = _WINDOW // 2**_LEVELS_A_STEP


def _windows(shape: Shape) -> list[Box]:
    """Cuts a level into windows."""
    return Box(0, 0, *shape).cut((_WINDOW, _WINDOW))


def _boxes(raster: Raster, level: int, window: Box) -> list[Box]:
    """Returns a window of a level, and what it becomes in the next two, as far as the file has them.

    A level drops an odd last row or column, so a box may be empty.
    """
    whole = Box(window.top, window.left, window.top + _WINDOW, window.left + _WINDOW)
    shapes = raster.levels[level : level + _LEVELS_A_STEP + 1]
    return [whole.reduced((2**down, 2**down)).clipped(Box(0, 0, *shape)) for down, shape in enumerate(shapes)]


def _halved(raster: Raster, values: Array, shape: Shape) -> Array:
    """Returns the overview of (y, x) values, which has this shape."""
    height, width = shape
    if raster.overviews == "nearest":
        return values[::2, ::2][:height, :width]
    total = np.zeros(shape)
    count = np.zeros(shape, np.uint8)
    for row, column in np.ndindex(2, 2):
        corner = values[row::2, column::2][:height, :width]
        known = ~np.isnan(corner) & (corner != raster.nodata)
        within = np.s_[: corner.shape[0], : corner.shape[1]]
        total[within] += np.where(known, corner, 0)
        count[within] += known
    mean = np.where(count, total / np.maximum(count, 1), raster.nodata or 0)
    return (mean if values.dtype.kind == "f" else np.rint(mean)).astype(values.dtype)


def _encode(raster: Raster, level: int, window: Box, values: Array) -> Iterator[bytes]:
    """Yields a window's tiles in its level and in the next, and then its block of the one after."""
    for down, box in enumerate(_boxes(raster, level, window)):
        if down:
            values = _halved(raster, values, box.shape)
        if down == _LEVELS_A_STEP:
            yield values.astype(raster.dtype).tobytes()
        else:
            yield from (encode_tile(raster, values[tile.within(box)]) for tile in box.cut((TILE, TILE)))


def _encode_from_store(raster: Raster, values: Values, box: Box) -> Encoded:
    """Is the first step, for one window."""
    window = values.window(box)
    return Encoded(list(_encode(raster, 0, box, window.values)), window.counts)


def _encode_from_blocks(raster: Raster, level: int, box: Box, blocks: Blocks) -> Encoded:
    """Is a later step, for one window."""
    return Encoded(list(_encode(raster, level, box, blocks.read(box))))


def _sorted_out(raster: Raster, level: int, parts: Sequence[Stored]) -> list[dict[Box, Span]]:
    """Returns a step's blobs by their boxes, for each level that `_encode` has yielded."""
    levels: list[dict[Box, Span]] = [{} for _ in raster.levels[level : level + _LEVELS_A_STEP + 1]]
    for window, part in zip(_windows(raster.levels[level]), parts, strict=True):
        spans = iter(part.spans)
        for found, box in zip(levels, _boxes(raster, level, window), strict=True):
            found |= {tile: next(spans) for tile in box.cut((TILE, TILE))}
    return levels


def _merged(spans: Sequence[Span]) -> Iterator[Span]:
    """Yields the spans, with those that follow each other in a part as one, which is one read."""
    last = spans[0]
    for span in spans[1:]:
        if span.name == last.name and span.start == last.start + last.size:
            last = last._replace(size=last.size + span.size)
        else:
            yield last
            last = span
    yield last


def geotiff_pieces(file: PartedFile, values: Values, raster: Raster) -> tuple[list[Piece], Counts]:
    """Encodes a raster, and returns the pieces of its file."""
    parts = file.encode(
        plain_job(functools.partial(_encode_from_store, raster, values)),
        _windows(raster.shape),
        [values.reader],
    )
    counts = sum((part.facts for part in parts), Counts())
    levels: list[list[Span]] = []  # the tiles of each, in raster order
    while True:
        found = _sorted_out(raster, len(levels), parts)
        in_order = [[spans[box] for box in sorted(spans)] for spans in found]
        levels += in_order[:_LEVELS_A_STEP]
        if len(levels) == len(raster.levels):
            break
        shape = raster.levels[len(levels)]
        blocks = Blocks(Grid(shape, (_BLOCK, _BLOCK)), raster.dtype, dict(enumerate(in_order[-1])))
        encode = functools.partial(_encode_from_blocks, raster, len(levels))
        parts = file.derive(encode, {window: blocks.around(window) for window in _windows(shape)})
    header = encode_header(raster, [[span.size for span in level] for level in levels])
    return [Literal(header), *(span for level in reversed(levels) for span in _merged(level))], counts
