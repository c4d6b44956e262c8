"""Cuts a chunk into the parts that are refined one at a time.

They leave out empty ground, which so costs next to nothing, and are low where memory is short.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Settings
from tilestereo.stereo.layers import layers_of
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.refine import halo
from tilestereo.stereo.units import NO_DATA

_COLUMN_STEP = 64  # px: parts start and end at multiples of this
_BAND_ROWS = 128  # and of this
_FEWEST_BANDS = 2  # of a part that is cut to save memory: a lower one would be mostly halo


def _band_with_data(grey: Array, core: Box, top: int) -> Box | None:
    """Returns the box around any data in the band that starts `top` rows into a chunk."""
    columns = np.flatnonzero(grey[top : top + _BAND_ROWS].max(axis=0) != NO_DATA)
    if columns.size == 0:
        return None
    left = core.left + int(columns[0]) // _COLUMN_STEP * _COLUMN_STEP
    right = core.left + (int(columns[-1]) // _COLUMN_STEP + 1) * _COLUMN_STEP
    return Box(core.top + top, left, core.top + top + _BAND_ROWS, right).clipped(core)


def with_data(grey: Array, core: Box, settings: Settings, is_learned: bool = False) -> list[Box]:
    """Returns boxes that do not overlap, and hold all the data of a chunk.

    That is one box, unless bands of rows are less work, halos included, as for a diagonal strip. The planes
    always get one, since they would leave seams between bands.

    Args:
        grey: uint16: LEFT over the chunk.
        core: The chunk.
        settings: The run's settings.
        is_learned: Whether the network refines the chunk.
    """
    bands = [band for top in range(0, len(grey), _BAND_ROWS) if (band := _band_with_data(grey, core, top))]
    if not bands:
        return []
    whole = Box.around(bands)
    around = halo.of_frame(settings, is_learned)
    in_bands = sum(band.grown(around, around).area for band in bands)
    is_one = settings.planes.enabled or whole.grown(around, around).area <= in_bands
    return [whole] if is_one else bands


def most_rows(plan: MatchPlan, chunk_rows: int, threads: int = 1) -> int:
    """Returns how many rows of a chunk are refined at once. That changes no bit.

    A whole chunk with the network takes more memory than a small tile's solve. So its parts shrink with the
    tile, which is how a run meets a memory limit. Several threads each get a part.
    """
    if plan.settings.planes.enabled:
        return chunk_rows
    rows = min(max(-(-chunk_rows // threads), _BAND_ROWS), chunk_rows)
    if not plan.is_learned:
        return rows
    bands = max(2 * plan.tile // _BAND_ROWS, _FEWEST_BANDS)
    return min(bands * _BAND_ROWS, rows)


def cut(boxes: list[Box], rows: int) -> list[Box]:
    """Returns the boxes, cut into bands of at most so many rows."""
    return [
        box._replace(top=top, bottom=min(top + rows, box.bottom))
        for box in boxes
        for top in range(box.top, box.bottom, rows)
    ]


def joined(by_part: dict[Box, dict[str, Array]], core: Box, settings: Settings) -> dict[str, Array]:
    """Returns the layers of a whole chunk from those of its parts. Between them it has no data."""
    if core in by_part:
        return by_part[core]
    fills = {layer.name: np.array(layer.fill, layer.dtype) for layer in layers_of(settings)}
    if not by_part:  # a store need not encode these again for every chunk
        return {name: np.broadcast_to(fill, core.shape) for name, fill in fills.items()}
    whole = {name: np.full(core.shape, fill) for name, fill in fills.items()}
    for part, layers in by_part.items():
        for name, values in layers.items():
            whole[name][part.within(core)] = values
    return whole
