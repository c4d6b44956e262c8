"""Flat shapes before a wall, all covered in random dots, as under a speckle projector or in a stereogram.

No edge shows in one view alone, so only the matches can tell where a shape ends.
"""

import numpy as np
from scipy import ndimage

from tilestereo.arrays import Array
from tilestereo.training.scenes.chance import log_uniform

SHAPE = (256, 384)
_MOST_SHAPES = 9
_MOST_DISPARITY = 90  # px: of a shape, above the wall's


def _pattern(rng: np.random.Generator) -> Array:
    """Returns the cubic spline coefficients of dots from one pixel to a few wide, with a mean of 0.2."""
    noise = rng.uniform(-1, 1, (2 * SHAPE[0], 2 * SHAPE[1])).astype(np.float32)
    if rng.random() < 0.7:
        noise = ndimage.gaussian_filter(noise, log_uniform(rng, 0.5, 2))
    light = 0.2 + noise * (log_uniform(rng, 0.02, 0.12) / noise.std())
    return np.asarray(ndimage.spline_filter(light.clip(0.005), output=np.float32, mode="mirror"))


def _plane(rng: np.random.Generator, level: float) -> tuple[float, float, float]:
    """Returns a disparity at the image's centre, and its slopes across and down."""
    if rng.random() < 0.5:
        return round(level) if rng.random() < 0.6 else level, 0, 0
    return level, rng.normal(0, 0.02), rng.normal(0, 0.04)


def dots(rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    """Returns float32 (height, width): the left and right views, then the disparities of each."""
    pattern = _pattern(rng)
    y, x = np.indices(SHAPE, np.float32) - np.array(SHAPE, np.float32)[:, None, None] // 2
    views = np.zeros((2, *SHAPE), np.float32)
    disparities = np.full((2, *SHAPE), -np.inf, np.float32)
    wall = rng.uniform(0, 60)
    span = log_uniform(rng, 4, _MOST_DISPARITY)
    for number in range(1 + rng.integers(_MOST_SHAPES + 1)):
        level, across, down = _plane(rng, wall + rng.uniform(0.1, 1) * span if number else wall)
        centre_y, centre_x = (rng.uniform(-0.5, 0.5, 2) * SHAPE).round() + 0.5
        half_height, half_width = np.exp(rng.uniform(0.7, 4.8, 2)).round()
        power = rng.choice([2, np.inf])
        start_y, start_x = rng.integers(SHAPE[0], size=2) + np.array(SHAPE) // 2
        in_left = x, (x + level + down * y) / (1 - across)  # the left column that each view's pixel shows
        for view, disparity, columns in zip(views, disparities, in_left, strict=True):
            own = level + across * columns + down * y
            is_seen = own > disparity
            if number:
                apart = [(y - centre_y) / half_height, (columns - centre_x) / half_width]
                is_seen &= np.linalg.norm(apart, float(power), axis=0) < 1
            places = [y[is_seen] + start_y, columns[is_seen] + start_x]
            view[is_seen] = ndimage.map_coordinates(pattern, places, mode="mirror", prefilter=False)
            disparity[is_seen] = own[is_seen]
    return views[0], views[1], disparities[0], disparities[1]
