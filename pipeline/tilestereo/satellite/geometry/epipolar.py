"""The epipolar frame of a pair, and the maps from it to both raw images and to the ground.

The frame is the left image, turned and slightly bent so that its rows follow the epipolar curves (Oh, Lee,
Toth, Grejner-Brzezinska and Lee, "A piecewise approach to epipolar resampling of pushbroom satellite images
based on RPC", 2010). The right image is laid on it at one height, at which the disparity is therefore zero.
Columns run so that higher ground has the larger disparity.
"""

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.grid import Shape
from tilestereo.rpc import Rpc, transfer
from tilestereo.satellite.geometry.hull import Hull, box_around
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.storage.projection import metres_per_unit, to_map

_PIXEL_TOLERANCE = 0.003
_METRE_TOLERANCE = 0.003
_HEIGHT_STEP = 50  # metres to each side, over which a curve's direction is taken
_WALKING_STEPS = 16
_LEVELS = 5  # heights to which the maps of the ground are fitted


class EpipolarFrame(BaseModel):
    """All that tasks need of a pair's geometry. Pixels are (row, column); points on the map are (y, x)."""

    model_config = ConfigDict(frozen=True)

    shape: Shape  # of both rectified images
    used: Hull  # the part that shows common ground in either image
    to_images: tuple[SmoothMap, SmoothMap]  # from a pixel of the frame to one of the left and the right image
    to_ground: SmoothMap  # from a pixel and its disparity to a point on the map, and its height in metres
    from_ground: tuple[SmoothMap, SmoothMap]  # from a point on the map and its height to both images' pixels
    limits: tuple[int, int]  # the disparities of the lowest and the highest height that is allowed
    metres_per_pixel: float  # of height, for a pixel of disparity
    row_error: float  # the most by which the rows of a point differ, within the limits


class _Curves(NamedTuple):
    """The epipolar curves in the left image, in axes that are turned to run along the middle one."""

    centre: Array  # (2, 1)
    turn: Array  # (2, 2): from the image's (row, column) to (across, along), in the frame's pixels
    slope: SmoothMap  # of the curve through each (across, along)

    def frame_pixels(self, pixels: Array) -> Array:
        """Returns where pixels of the left image, (2, n), lie in a frame whose origin is the centre.

        A pixel's row is where its curve crosses the middle column. The walk there is by the midpoint rule.
        """
        across, along = self.turn @ (pixels - self.centre)
        step = along / _WALKING_STEPS
        for left_to_go in range(_WALKING_STEPS, 0, -1):
            halfway = across - step / 2 * self.slope(across, left_to_go * step)[0]
            across = across - step * self.slope(halfway, (left_to_go - 0.5) * step)[0]
        return np.stack([across, along])


def _curves(left: Rpc, right: Rpc, pixels: Array, height: float, scale: float) -> _Curves:
    """Returns the curves around some pixels of the left image, (2, n), for ground at about one height."""
    in_right = transfer(left, right, pixels, height)[:, None]
    ends = transfer(right, left, in_right, height + np.array([[-_HEIGHT_STEP], [_HEIGHT_STEP]]))
    upwards = ends[:, 1] - ends[:, 0]
    down, across = upwards.mean(axis=1) / np.hypot(*upwards.mean(axis=1))
    turn = np.array([[across, -down], [down, across]]) / scale
    centre = pixels.mean(axis=1, keepdims=True)
    turned = turn @ (pixels - centre)
    rise, run = turn @ upwards
    slope = SmoothMap.fit(turned, (rise / run)[None], _PIXEL_TOLERANCE / np.ptp(turned[1]))
    return _Curves(centre, turn, slope)


def on_map(crs: str, longitude: Array, latitude: Array) -> Array:
    """Returns (2, ...): y and x."""
    x, y = to_map(crs, longitude, latitude)
    return np.stack([y, x])


def frame_of(
    left: Rpc, right: Rpc, ground: Array, heights: tuple[float, float, float], crs: str, scale: float
) -> EpipolarFrame:
    """Returns the frame of a pair.

    Args:
        left, right: The cameras, with their pointing corrected.
        ground: (3, n): the longitude, latitude and height of points around the ground to be matched.
        heights: The lowest that is allowed, that of zero disparity, and the highest.
        crs: The map's.
        scale: The left image's pixels along the side of one of the frame's.
    """
    lowest, level, highest = heights
    seen_in_left = left.project(*ground)
    seen_in_right = transfer(right, left, right.project(*ground), level)
    hull = Hull.of(np.hstack([seen_in_left, seen_in_right]))
    in_left = hull.inner_points()
    curves = _curves(left, right, in_left, level, scale)
    corners = curves.frame_pixels(hull.points)
    box = box_around(corners)
    origin = np.array([[box.top], [box.left]])
    pixels = curves.frame_pixels(in_left) - origin
    in_right = transfer(left, right, in_left, level)

    # Each pixel's ray, at heights that span the limits.
    ray_heights = np.repeat(np.linspace(lowest, highest, _LEVELS), in_left.shape[1])
    ray_pixels = np.tile(pixels, _LEVELS)
    ray_starts = np.tile(in_left, _LEVELS)
    longitude, latitude = left.localise(ray_starts[0], ray_starts[1], ray_heights)
    ray_ends = right.project(longitude, latitude, ray_heights)
    matches = transfer(right, left, ray_ends, level)
    row_errors, disparities = ray_pixels - (curves.frame_pixels(matches) - origin)
    points = np.vstack([on_map(crs, longitude, latitude), ray_heights])
    tolerances = _METRE_TOLERANCE / np.array([metres_per_unit(crs), metres_per_unit(crs), 1])
    by_level = disparities.reshape(_LEVELS, -1)
    return EpipolarFrame(
        shape=box.shape,
        used=Hull.of(corners - origin),
        to_images=(
            SmoothMap.fit(pixels, in_left, _PIXEL_TOLERANCE),
            SmoothMap.fit(pixels, in_right, _PIXEL_TOLERANCE),
        ),
        to_ground=SmoothMap.fit(np.vstack([ray_pixels, disparities]), points, tolerances),
        from_ground=(
            SmoothMap.fit(points, ray_starts, _PIXEL_TOLERANCE),
            SmoothMap.fit(points, ray_ends, _PIXEL_TOLERANCE),
        ),
        limits=(int(np.floor(by_level[0].min())), int(np.ceil(by_level[-1].max()))),
        metres_per_pixel=(highest - lowest) / (by_level[-1] - by_level[0]).mean(),
        row_error=np.abs(row_errors).max(),
    )
