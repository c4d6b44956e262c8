"""Exporting PFM and PNG, which hold whole rows: the windows become blocks, from which strips are read."""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.grid import Box, Grid
from tilestereo.outputs.export.blocks import Blocks
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.parts import Encoded, Literal, PartedFile, Piece
from tilestereo.outputs.export.png import png_codes
from tilestereo.outputs.export.values import Values
from tilestereo.outputs.workers import plain_job
from tilestereo.storage.images.writers import pfm, png
from tilestereo.storage.store.layers import CHUNK

_STRIP_PIXELS = 2**22


def _encode_block(values: Values, dtype: str, box: Box) -> Encoded:
    """Returns a window as it is, or for uint16 as a PNG's codes."""
    window = values.window(box)
    if dtype == "uint16":
        window = png_codes(window, values.options.content)
    return Encoded([window.values.astype(dtype).tobytes()], window.counts)


def _blocks(file: PartedFile, values: Values, dtype: str) -> tuple[Blocks, Counts]:
    """Puts a raster into the file's parts."""
    grid = Grid(values.shape, (CHUNK, CHUNK))
    job = plain_job(functools.partial(_encode_block, values, dtype))
    parts = file.encode(job, grid.image.cut(grid.tile_shape), [values.reader])
    blocks = Blocks(grid, dtype, {block: part.spans[0] for block, part in enumerate(parts)})
    return blocks, sum((part.facts for part in parts), Counts())


class _PfmRows(NamedTuple):
    """A piece of a PFM file: the rows of one row of blocks, the last first."""

    blocks: Blocks
    box: Box

    @property
    def size(self) -> int:
        return self.box.area * np.dtype(pfm.DTYPE).itemsize

    def read(self, start: int, stop: int) -> bytes:
        row_bytes = self.size // self.box.shape[0]
        skipped, offset = divmod(start, row_bytes)
        rows = self.box._replace(top=self.box.bottom + -stop // row_bytes, bottom=self.box.bottom - skipped)
        return pfm.encode_strip(self.blocks.read(rows))[offset : offset + stop - start]


def pfm_pieces(file: PartedFile, values: Values) -> tuple[list[Piece], Counts]:
    """Encodes a raster as float32, and returns the pieces of its file."""
    blocks, counts = _blocks(file, values, pfm.DTYPE)
    strips = reversed(blocks.grid.image.cut((CHUNK, values.shape[1])))
    rows = [_PfmRows(blocks.around(strip), strip) for strip in strips]
    return [Literal(pfm.encode_header(values.shape)), *rows], counts


def _encode_png_strip(strip: Box, blocks: Blocks) -> Encoded:
    """Deflates some rows."""
    data, checksum = png.encode_strip(blocks.read(strip))
    return Encoded([data], checksum)


def png_pieces(file: PartedFile, values: Values) -> tuple[list[Piece], Counts]:
    """Encodes a layer of 8 bits as it is, or any other as 16-bit codes, and returns its file's pieces."""
    dtype = "uint8" if values.layer.dtype == "uint8" else "uint16"
    blocks, counts = _blocks(file, values, dtype)
    width = values.shape[1]
    strips = blocks.grid.image.cut((max(1, _STRIP_PIXELS // width), width))
    parts = file.derive(_encode_png_strip, {strip: blocks.around(strip) for strip in strips})
    header = png.encode_header(values.shape, dtype)
    end = png.encode_end(part.facts for part in parts)
    return [Literal(header), *(part.spans[0] for part in parts), Literal(end)], counts
