"""Keeps a refined chunk in scratch, in blocks whose places on the map are known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.runtime.output import Chunk
from tilestereo.satellite.disparity import selection
from tilestereo.satellite.geometry.epipolar import EpipolarFrame
from tilestereo.satellite.geometry.hull import outline
from tilestereo.stereo.refine.task import ChunkRequest
from tilestereo.storage.patches import patch_name, read_patches, tile_key
from tilestereo.storage.scratch import Scratch

_FOLDER = "refine"
_BLOCK = 256, 256
_LAYERS = {"disparity": (np.float32, np.nan), "confidence": (np.uint8, 0)}


class Kept(NamedTuple):
    """What the driver learns of a chunk."""

    extent: list[float]  # the lowest y and x of its points on the map, and the highest; NaN without any
    counts: list[int]  # as `RefineStage` sums them


def keep(
    refine: Callable[[ChunkRequest], Chunk],
    scratch: Scratch,
    grid: Grid,
    frame: EpipolarFrame,
    strength: float,
    request: ChunkRequest,
) -> Kept:
    """Refines a chunk and writes it, unless it is there."""
    key = tile_key(_FOLDER, grid, request.chunk)
    if not scratch.is_left_over(key):
        scratch.write(key, _as_object(refine(request), grid.core(request.chunk), frame, strength))
    with scratch.open(key) as kept:
        extents = kept["extents"]
        lowest = np.fmin.reduce(extents[:, :2])
        return Kept([*lowest, *np.fmax.reduce(extents[:, 2:])], kept["counts"].tolist())


def _as_object(chunk: Chunk, core: Box, frame: EpipolarFrame, strength: float) -> dict[str, Array]:
    """Returns a chunk's patches, and the extent of each block. A disparity that is not to be drawn is NaN."""
    arrays = {"counts": np.array(chunk.counts)}
    drawn = selection.to_draw(chunk.layers["flags"], chunk.layers["confidence"])
    confidence = selection.drawn_confidence(chunk.layers["flags"], chunk.layers["confidence"], strength)
    blocks = core.cut(_BLOCK)
    spans = np.full((len(blocks), 2), np.nan)
    for number, block in enumerate(blocks):
        is_drawn = drawn[block.within(core)]
        if not is_drawn.any():
            arrays |= {
                patch_name(name, block): np.full((1, 1), fill, kind) for name, (kind, fill) in _LAYERS.items()
            }
            continue
        disparity = np.where(is_drawn, chunk.layers["disparity"][block.within(core)], np.float32(np.nan))
        spans[number] = np.fmin.reduce(disparity, None), np.fmax.reduce(disparity, None)
        arrays[patch_name("disparity", block)] = disparity
        arrays[patch_name("confidence", block)] = confidence[block.within(core)]
    return {**arrays, "extents": _extents(blocks, spans, frame)}


def _extents(blocks: list[Box], spans: Array, frame: EpipolarFrame) -> Array:
    """Returns (block, 4): where on the map blocks lie, given their lowest and highest disparities."""
    # A block's triangles reach its neighbours' first pixels.
    rows, columns = np.hstack([np.tile(outline(block.grown(2, 2)), 2) for block in blocks])
    points = frame.to_ground(rows, columns, np.repeat(spans, 4))[:2].reshape(2, len(blocks), -1)
    return np.vstack([points.min(axis=2), points.max(axis=2)]).T.copy()


def meeting(extents: Array, extent: Array) -> Array:
    """Returns the indices of those extents, (n, 4), that overlap one other."""
    return np.flatnonzero(
        (extents[:, :2] <= extent[2:]).all(axis=1) & (extents[:, 2:] >= extent[:2]).all(axis=1)
    )


def blocks_in(scratch: Scratch, grid: Grid, chunk: int, extent: Array) -> list[Box]:
    """Returns those blocks of a chunk that may have points in an extent on the map."""
    blocks = grid.core(chunk).cut(_BLOCK)
    with scratch.open(tile_key(_FOLDER, grid, chunk)) as kept:
        return [blocks[number] for number in meeting(kept["extents"], extent)]


def read(scratch: Scratch, grid: Grid, layer: str, box: Box) -> Array:
    """Returns a window of one of the kept layers."""
    keys = [tile_key(_FOLDER, grid, chunk) for chunk in grid.touching(box)]
    kind, fill = _LAYERS[layer]
    return read_patches(scratch, keys, layer, box, grid.image, kind, fill)
