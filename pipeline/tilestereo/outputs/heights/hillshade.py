"""Shaded relief, as GIS programs draw it by default."""

import math

import numpy as np

from tilestereo.arrays import Array

_AZIMUTH = math.radians(315)  # of the light, clockwise from the top of the grid
_ELEVATION = math.radians(45)

DESCRIPTION = "lit from the north-west, 45 degrees above the horizon"


def hillshade(heights: Array, cell: tuple[float, float]) -> Array:
    """Returns (y, x) uint8: the brightness of each cell from 1 to 255, or 0 where it has no height.

    The slope is Horn's ("Hill shading and the reflectance map", 1981). A neighbour without a height counts
    as level with the cell, so holes do not grow.

    Args:
        heights: (y + 2, x + 2) in metres, with NaN for no value. North is up.
        cell: A cell's size down and across, in metres.
    """
    centre = heights[1:-1, 1:-1]
    height, width = centre.shape

    def rise(down: int, across: int) -> Array:
        neighbours = heights[1 + down :, 1 + across :][:height, :width]
        return np.asarray(np.nan_to_num(neighbours - centre))

    weights = {-1: 1, 0: 2, 1: 1}
    east = sum(weight * (rise(side, 1) - rise(side, -1)) for side, weight in weights.items()) / (8 * cell[1])
    north = sum(weight * (rise(-1, side) - rise(1, side)) for side, weight in weights.items()) / (8 * cell[0])
    towards_light = east * math.sin(_AZIMUTH) + north * math.cos(_AZIMUTH)
    cosine = (math.sin(_ELEVATION) - math.cos(_ELEVATION) * towards_light) / np.sqrt(1 + east**2 + north**2)
    return np.where(np.isnan(centre), 0, np.rint(1 + 254 * np.maximum(cosine, 0))).astype(np.uint8)
