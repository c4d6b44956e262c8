"""Convex regions of a plane."""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.grid import Box

_TOLERANCE = 1e-5  # of a hull's size, by which a point may lie outside it: 0.5 px in a whole scene
_COUNT = 180  # directions in which a line is sought between two hulls, a multiple of four
_ANGLES = np.linspace(0, 2 * np.pi, _COUNT, endpoint=False)
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_SPOKES = 24  # of `inner_points`
_RINGS = 8


class Hull(BaseModel):
    """A convex polygon."""

    model_config = ConfigDict(frozen=True)

    corners: tuple[tuple[float, float], ...]  # in order around it

    @classmethod
    def of(cls, points: Array) -> Self:
        """Returns the hull of points, (2, n), without those corners that hardly stand out."""
        ends = np.lexsort(points)[[0, -1]]
        first, last = points.T[ends]
        tolerance = _TOLERANCE * np.hypot(*np.ptp(points, axis=1))
        corners = [*_chain(points, first, last, tolerance), *_chain(points, last, first, tolerance)]
        return cls(corners=tuple(map(tuple, np.array(corners).tolist())))

    @property
    def points(self) -> Array:
        """The corners, (2, n)."""
        return np.array(self.corners).T

    def meets(self, points: Array) -> bool:
        """Returns whether it may meet the hull of some points, (2, n). False is certain."""
        own_reach = (_DIRECTIONS @ self.points).max(axis=1)
        return bool(((_DIRECTIONS @ points).min(axis=1) <= own_reach).all())

    def inner_points(self) -> Array:
        """Returns (2, n): points on rings from the hull's middle out to its edge, to fit a map to."""
        closed = np.hstack([self.points, self.points[:, :1]])
        travelled = np.append(0, np.hypot(*np.diff(closed)).cumsum())
        middle = (closed[:, 1:] + closed[:, :-1]) / 2 @ np.diff(travelled) / travelled[-1]
        rings = []
        for ring in range(1, _RINGS + 1):
            stops = (
                (np.arange(_SPOKES) + ring / _RINGS) * travelled[-1] / _SPOKES
            )  # each ring turned a little
            edge = np.stack([np.interp(stops, travelled, coordinate) for coordinate in closed])
            rings.append(middle[:, None] + (edge - middle[:, None]) * np.sqrt(ring / _RINGS))
        return np.hstack([*rings, self.points])


def _chain(points: Array, start: Array, end: Array, tolerance: float) -> list[Array]:
    """Returns a hull's corners from one up to, but without, another (Quickhull)."""
    down, across = end - start
    outwards = np.array([across, -down]) @ (points - start[:, None])
    if outwards.max() <= tolerance * np.hypot(down, across):
        return [start]
    corner = points[:, outwards.argmax()]
    outside = points[:, outwards > 0]
    return [*_chain(outside, start, corner, tolerance), *_chain(outside, corner, end, tolerance)]


def outline(box: Box | tuple[float, float, float, float], points_a_side: int = 1) -> Array:
    """Returns (2, n): points around a rectangle, given its lowest two coordinates and then its highest."""
    top, left, bottom, right = box
    stops = np.arange(4 * points_a_side) / points_a_side
    first = np.interp(stops, range(5), [top, top, bottom, bottom, top])
    second = np.interp(stops, range(5), [left, right, right, left, left])
    return np.stack([first, second])


def box_around(points: Array, margin: int = 0) -> Box:
    """Returns the pixels that hold some points, (2, ...), with a margin."""
    flat = points.reshape(2, -1)
    top, left = np.floor(flat.min(axis=1)).astype(int).tolist()
    bottom, right = (np.ceil(flat.max(axis=1)).astype(int) + 1).tolist()
    return Box(top, left, bottom, right).grown(margin, margin)
