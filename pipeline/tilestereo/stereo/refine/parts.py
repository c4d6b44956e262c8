"""Cuts a chunk down to the parts that have data, so that empty ground costs next to nothing."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Settings
from tilestereo.stereo.layers import layers_of
from tilestereo.stereo.refine import halo
from tilestereo.stereo.units import NO_DATA

_COLUMN_STEP = 64  # px: parts start and end at multiples of this
_BAND_ROWS = 128  # and of this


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
