"""Applies a `SmoothMap` to every pixel of a box. Importing this loads Numba."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite.geometry.kernels.warp import NODE_STEP, between_nodes
from tilestereo.satellite.geometry.smooth_map import SmoothMap


def node_lines(box: Box) -> tuple[Array, Array]:
    """Returns the rows and the columns of the nodes that span a box, from its first pixel."""
    rows = np.arange(box.top, box.bottom + NODE_STEP, NODE_STEP)
    return rows, np.arange(box.left, box.right + NODE_STEP, NODE_STEP)


def at_pixels(nodes: Array, smooth_map: SmoothMap, third: Array) -> Array:
    """Returns float32 (outputs, height, width): a map's values.

    Args:
        nodes: Its `on_lattice` at a box's `node_lines`, less any large offset, which float32 would round.
        smooth_map: The map.
        third: (height, width): its third coordinate over that box.
    """
    scaled = (third - np.float32(smooth_map.centre[2])) * np.float32(1 / smooth_map.scale[2])
    values = np.empty((nodes.shape[1], *third.shape), np.float32)
    between_nodes(np.ascontiguousarray(nodes, np.float32), np.ascontiguousarray(scaled, np.float32), values)
    return values
