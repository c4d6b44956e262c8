"""Bridges narrow gaps in an image's data, such as stripes, dead pixels and the specks of a mask.

Tie points, the coarse match and resampling need whole windows, so a gap would spoil far more than itself.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest.tuning import WIDEST_BRIDGE
from tilestereo.stereo.units import NO_DATA


def has_gaps(grey: Array) -> bool:
    """Returns whether any pixel of a uint16 image has no data."""
    return bool(grey.size and grey.min() == NO_DATA)


def bridged(grey: Array) -> Array:
    """Returns a uint16 image, or a copy in which gaps of up to WIDEST_BRIDGE pixels are interpolated."""
    from tilestereo.stereo.ingest.kernels.bridging import bridge  # the driver can do without kernels

    if not has_gaps(grey):
        return np.ascontiguousarray(grey)
    grey = grey.copy()
    bridge(grey, WIDEST_BRIDGE)
    return grey
