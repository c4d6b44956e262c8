"""The orthoimage: each cell's grey, from where its height puts it in a raw image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite.geometry.hull import box_around
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.satellite.surface.drawing import Shift
from tilestereo.stereo.ingest import radiometry
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.rectify.task import CUBIC_REACH, sampled
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

_BLOCK = 512, 512
_LARGEST_WINDOW = 2**22  # pixels that are read at once


class OrthoView(NamedTuple):
    """An image, as one of its pairs places it."""

    copy: ImageCopy
    knots: Sequence[float]  # of the tone curve that takes the copy back to the images' units
    from_ground: SmoothMap
    shift: Shift  # which was added to the pair's points


def orthoimage(
    scratch: Scratch, views: Sequence[OrthoView], cells: MapGrid, box: Box, heights: Array
) -> Array:
    """Returns float32 grey for a box of cells with these heights, from the first view that has any."""
    grey = np.full(box.shape, np.nan, np.float32)
    for block in box.cut(_BLOCK):
        own = block.within(box)
        for view in views:
            is_wanted = np.isnan(grey[own]) & ~np.isnan(heights[own])
            if not is_wanted.any():
                break
            levels = _levels(scratch, view, cells, block, heights[own])
            np.copyto(grey[own], radiometry.in_input_units(levels, view.knots), where=is_wanted)
    return grey


def views_with_data(
    scratch: Scratch, views: Sequence[OrthoView], cells: MapGrid, box: Box, heights: Array
) -> Array:
    """Returns uint8: how many views have data at each cell of a box, given its height."""
    counts = np.zeros(box.shape, np.uint8)
    for block in box.cut(_BLOCK):
        own = block.within(box)
        if not np.isnan(heights[own]).all():
            for view in views:
                counts[own] += _levels(scratch, view, cells, block, heights[own]) != NO_DATA
    return counts


def _levels(scratch: Scratch, view: OrthoView, cells: MapGrid, block: Box, heights: Array) -> Array:
    """Returns the uint16 grey of a view's copy at each cell of a block, some of which have a height."""
    from tilestereo.satellite.geometry import warp  # a kernel, which the driver can do without

    north, east, up = view.shift
    ys, xs = cells.centres(*warp.node_lines(block))
    nodes = view.from_ground.on_lattice(ys - north, xs - east)
    origin = np.floor(nodes[0, :, :1, :1])
    nodes[0] -= origin
    pixels = warp.at_pixels(nodes, view.from_ground, heights - np.float32(up))
    ends = np.stack([np.fmin.reduce(pixels, (1, 2)), np.fmax.reduce(pixels, (1, 2))], axis=1)
    window = box_around(origin[:, 0] + np.nan_to_num(ends), CUBIC_REACH).clipped(view.copy.units.image)
    if window.area > _LARGEST_WINDOW and block.area > 1:
        levels = np.empty(block.shape, np.uint16)
        for part in block.cut((-(-block.shape[0] // 2), -(-block.shape[1] // 2))):
            levels[part.within(block)] = _levels(scratch, view, cells, part, heights[part.within(block)])
        return levels
    pixels += (origin - np.reshape(window[:2], (2, 1, 1))).astype(np.float32)
    return sampled(view.copy.read(scratch, window), pixels)
