"""A local frame in which both images look alike, and the epipolar curves run along the rows."""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Shape
from tilestereo.rpc import Rpc, transfer
from tilestereo.satellite.pointing import tuning

_DIFFERENCE = 16  # pixels, for derivatives


class Placement(NamedTuple):
    """Where a frame lies in one image."""

    origin: Array  # (2, 1): the image's row and column at the frame's (0, 0)
    steps: Array  # (2, 2): takes a step in the frame to one in the image

    @property
    def scale(self) -> float:
        """The image's pixels along the side of one of the frame."""
        return math.sqrt(abs(np.linalg.det(self.steps)))

    def to_image(self, points: Array) -> Array:
        """Returns the image's pixels, (2, count), at points of the frame."""
        pixels: Array = self.origin + self.steps @ points
        return pixels

    def to_frame(self, pixels: Array) -> Array:
        """Returns the points of the frame, (2, count), at the image's pixels."""
        points: Array = np.linalg.inv(self.steps) @ (pixels - self.origin)
        return points

    def extent(self, shape: Shape) -> Array:
        """Returns (2, 2): the least and the greatest row, and column, of the frame in a whole image."""
        corners = self.to_frame(np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * np.reshape(shape, (2, 1)))
        return np.stack([corners.min(axis=1), corners.max(axis=1)], axis=1)


class Frame(NamedTuple):
    """The frame around one pixel of the left image. Its pixels are as large as the coarser image's."""

    left: Placement
    right: Placement  # for ground at the middle of the searched heights
    parallax: float  # the columns by which the lowest and the highest ground lie to either side in `right`


def searched_heights(left: Rpc, right: Rpc) -> tuple[float, float]:
    """Returns the lowest and the highest height at which ground is sought, in metres."""
    low = min(left.heights[0], right.heights[0])
    high = max(left.heights[1], right.heights[1])
    margin = max(tuning.HEIGHT_MARGIN_SHARE * (high - low), tuning.LEAST_HEIGHT_MARGIN)
    deepest, highest = tuning.EARTH_HEIGHTS
    return min(low, max(low - margin, deepest)), max(high, min(high + margin, highest))


def frame_at(left: Rpc, right: Rpc, pixel: Array) -> Frame | None:
    """Returns the frame around a pixel, (2, 1), of the left image, or None where the RPCs give none."""
    low, high = searched_heights(left, right)
    pixels = pixel + _DIFFERENCE * np.array([[0, 1, 0, 0, 0], [0, 0, 1, 0, 0]])
    seen = transfer(left, right, pixels, [(low + high) / 2] * 3 + [low, high])
    left_to_right = (seen[:, 1:3] - seen[:, :1]) / _DIFFERENCE
    if not np.isfinite(seen).all():
        return None
    scale = math.sqrt(abs(np.linalg.det(left_to_right)))
    if not 1 / tuning.MAX_SCALE < scale < tuning.MAX_SCALE:
        return None
    down, across = np.linalg.solve(left_to_right, seen[:, 4] - seen[:, 3])
    angle = math.atan2(down, across)
    unit = max(1, 1 / scale)
    steps = unit * np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    parallax = math.hypot(down, across) / unit / 2
    if parallax < tuning.LEAST_PARALLAX:
        return None
    return Frame(Placement(pixel, steps), Placement(seen[:, :1], left_to_right @ steps), parallax)
