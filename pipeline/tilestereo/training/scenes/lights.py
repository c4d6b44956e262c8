"""The lights of a scene, and their shadows."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tilestereo.arrays import Array
from tilestereo.training.scenes.cameras import ZBuffer
from tilestereo.training.scenes.materials import Layer
from tilestereo.training.scenes.scene import pointing

FILL_MAP_SIDE = 128
FILL_SOFTNESS = 2.0  # texels


class Lighting(NamedTuple):
    """The lights. The shading kernel reads the fields in this order."""

    ambient: float
    key: float  # a distant light with shadows: the sun or a window
    fill: float  # a broad light with very soft shadows: the sky or a ceiling
    lamp: float  # a near light without shadows
    lamp_reach: float  # metres at which it has fallen to half
    sky: float  # the radiance where there is no surface
    dapple: Layer  # uneven light, fixed in space
    surroundings: Layer  # what glossy surfaces mirror
    mirror_reach: float  # how many metres away that is
    key_direction: Array
    fill_direction: Array
    lamp_position: Array
    shadow_centre: Array  # of the ball in which shadows are cast
    shadow_radius: float
    shadow_side: int  # texels of the key light's map
    softness: float  # texels of its blur


def direction(azimuth: float, elevation: float) -> Array:
    """Returns a unit vector from angles in radians."""
    return np.array(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )


def _shadow_map(
    corners: Array, casts: Array, lighting: Lighting, towards: Array, side: int, blur: float
) -> tuple[Array, Array]:
    """Returns a variance shadow map, float32 (side, side, 2), and the matrix that projects into it."""
    rows = pointing(towards, np.array([0.3, 1, 0.01])).T * side / (2 * lighting.shadow_radius)
    offsets = np.array([side / 2, side / 2, 0]) - rows @ lighting.shadow_centre
    matrix = np.insert(np.column_stack([rows, offsets]), 2, [0, 0, 0, 1], axis=0)
    buffer = ZBuffer(corners, matrix, (side, side))
    buffer.draw(casts)
    nearness = np.clip(buffer.nearness, -side, side)
    moments = np.stack([nearness, nearness * nearness], axis=-1)
    return ndimage.gaussian_filter(moments, (blur, blur, 0), truncate=2) if blur else moments, matrix


def prepare(lighting: Lighting, corners: Array, casts: Array) -> tuple[Array, Array, Array, Array]:
    """Returns the lights as the shading kernel takes them. `casts` says which triangles cast shadows."""
    key = _shadow_map(
        corners, casts, lighting, lighting.key_direction, lighting.shadow_side, lighting.softness
    )
    fill = _shadow_map(corners, casts, lighting, lighting.fill_direction, FILL_MAP_SIDE, FILL_SOFTNESS)
    return np.hstack(lighting, dtype=np.float64), key[0], fill[0], np.array([key[1], fill[1]], order="C")
