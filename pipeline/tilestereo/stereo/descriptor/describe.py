"""Computes the learned descriptor of each pixel."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.descriptor.kernels.inputs import SUM_ROWS, write_inputs
from tilestereo.stereo.units import INPUT_REACH


def input_planes(grey: Array) -> Array:
    """Returns the planes (1, height, width) that the descriptor takes, of uint16 grey with a halo of 8 px.

    The channels are grey less its 5 x 5 mean, grey less its 17 x 17 mean, and the central differences along x
    and y, each squashed to a byte. The means leave out pixels without data. A difference that needs such a
    pixel is zero, and so are all four channels of that pixel.
    """
    height, width = _without_halo(grey, INPUT_REACH)
    planes = np.empty((1, height, width), np.uint32)
    sums = np.empty((SUM_ROWS, grey.shape[1]), np.uint32)
    write_inputs(np.ascontiguousarray(grey), 0, width, sums, planes[0])
    return planes


def _without_halo(grey: Array, halo: int) -> tuple[int, int]:
    """Returns the height and width of `grey` without its halo."""
    height, width = grey.shape
    if min(height, width) <= 2 * halo:
        raise ValueError(f"grey of the shape {grey.shape} has no pixel within its halo of {halo} px")
    return height - 2 * halo, width - 2 * halo
