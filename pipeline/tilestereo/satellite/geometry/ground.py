"""What ground an image shows, from which direction, and what of it another image shows too."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Shape
from tilestereo.rpc import Rpc, cross
from tilestereo.satellite.geometry.hull import Hull, outline
from tilestereo.storage.projection import metres_per_unit, to_geographic, to_map

_EQUATOR = 6_378_137  # metres: the radius of WGS 84
_ECCENTRICITY_SQUARED = 0.00669438
_BEYOND_HEIGHTS = 300  # metres by which the ground, with an error of pointing, may pass an RPC's heights
_OUTLINE_STEP = 16  # pixels between the points of an outline, as far as _OUTLINE_POINTS allows
_OUTLINE_POINTS = 16, 1024  # the fewest and the most on a side


class Camera(NamedTuple):
    """An image's geometry."""

    name: str
    rpc: Rpc
    shape: Shape

    def edge(self, points_a_side: int = 1) -> Array:
        """Returns (2, n): pixels around the image."""
        return outline((0, 0, self.shape[0] - 1, self.shape[1] - 1), points_a_side)

    def sees(self, pixels: Array) -> Array:
        """Returns which of some pixels, (2, n), lie in the image."""
        return np.asarray(((pixels >= -0.5) & (pixels <= np.array(self.shape)[:, None] - 0.5)).all(axis=0))

    def on_ground(self, pixels: Array, height: Array | float) -> Array:
        """Returns the longitude and latitude of its pixels, and raises InputError if there is none."""
        place = self.rpc.localise(pixels[0], pixels[1], height)
        if np.isnan(place).any():
            raise InputError(f"the RPC of {self.name} does not hold over the image: is it another image's?")
        return place

    @property
    def heights(self) -> tuple[float, float]:
        """The lowest and the highest that its ground can be, before any tie point is known."""
        low, high = self.rpc.heights
        return low - _BEYOND_HEIGHTS, high + _BEYOND_HEIGHTS


class Area(NamedTuple):
    """A rectangle on a map."""

    crs: str
    bounds: tuple[float, float, float, float]  # west, south, east, north

    def edge(self, points_a_side: int) -> Array:
        """Returns (2, n): the longitude and the latitude of points around it."""
        return to_geographic(self.crs, *outline(self.bounds, points_a_side))

    def grown(self, margin: float, least_side: float = 0) -> "Area":
        """Returns it widened about its middle to a least side, and then with a margin. Both are in metres."""
        low, high = np.reshape(self.bounds, (2, 2))
        unit = metres_per_unit(self.crs)
        more = np.maximum(least_side / unit - (high - low), 0) / 2 + margin / unit
        west, south, east, north = np.append(low - more, high + more).tolist()
        return Area(self.crs, (west, south, east, north))

    def holds(self, place: Array) -> Array:
        """Returns which longitudes and latitudes, (2, n), lie in it."""
        west, south, east, north = self.bounds
        x, y = to_map(self.crs, *place)
        slack = 1e-6 * (north - south)
        return np.asarray(
            (west - slack <= x) & (x <= east + slack) & (south - slack <= y) & (y <= north + slack)
        )


class Look(NamedTuple):
    """How an image sees the ground at its centre."""

    place: Array  # longitude and latitude
    lean: Array  # metres east and north by which its ray moves for each metre up
    ground_sample: float  # metres: the side of a square with a pixel's area

    @property
    def off_nadir(self) -> float:
        """The degrees between the ray and the vertical on the ground."""
        return math.degrees(math.atan(math.hypot(*self.lean)))

    @property
    def azimuth(self) -> float:
        """The direction of the satellite, in degrees east of north."""
        return math.degrees(math.atan2(*self.lean)) % 360

    def angle_to(self, other: "Look") -> float:
        """Returns the degrees between two rays."""
        first, second = (np.append(look.lean, 1) for look in (self, other))
        return math.degrees(math.atan2(np.linalg.norm(np.cross(first, second)), first @ second))


def in_metres(place: Array, origin: Array) -> Array:
    """Returns (2, ...): roughly how far east and north of an origin some longitudes and latitudes lie."""
    latitude = math.radians(origin[1])
    flattened = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    east_radius = _EQUATOR * math.cos(latitude) / math.sqrt(flattened)
    north_radius = _EQUATOR * (1 - _ECCENTRICITY_SQUARED) / flattened**1.5
    east = np.radians((place[0] - origin[0] + 180) % 360 - 180)
    return np.stack([east_radius * east, north_radius * np.radians(place[1] - origin[1])])


def is_torn(crs: str, place: Array) -> bool:
    """Returns whether a map's edge runs between some nearby longitudes and latitudes, (2, n).

    They then lie at its opposite ends, and the middle of their box on the map is far from all of them.
    """
    x, y = to_map(crs, *place)
    middle = to_geographic(crs, (x.min() + x.max()) / 2, (y.min() + y.max()) / 2)
    reach = np.hypot(*in_metres(place, place[:, 0])).max()
    return not np.hypot(*in_metres(middle, place[:, 0])) <= 2 * reach  # NaN is off the map


def look_of(camera: Camera) -> Look:
    """Returns how an image sees its centre, at the middle of its RPC's heights."""
    centre = (np.array(camera.shape)[:, None] - 1) / 2
    pixels = centre + np.array([[0, 1, 0, 0], [0, 0, 1, 0]])
    place = camera.on_ground(pixels, camera.rpc.height_off + np.array([0, 0, 0, 1]))
    _, down, across, up = in_metres(place, place[:, 0]).T
    return Look(place[:, 0], up, math.sqrt(abs(cross(down, across))))


def lean_on_map(camera: Camera, crs: str) -> Array:
    """Returns (2,): the y and the x on a map by which an image's rays move for each metre up."""
    low, high = camera.heights
    x, y = to_map(crs, *footprints(camera, [low, high])).mean(axis=2)
    return np.asarray(np.array([y[1] - y[0], x[1] - x[0]]) / (high - low))


def footprints(camera: Camera, heights: Sequence[float]) -> Array:
    """Returns (2, height, point): the longitude and latitude of an image's edge at each of some heights."""
    return camera.on_ground(camera.edge(2)[:, None], np.array(heights)[:, None])


def may_overlap(first: Camera, second: Camera) -> bool:
    """Returns whether two images show some ground in common, at any height that both allow."""
    heights = min(first.heights[0], second.heights[0]), max(first.heights[1], second.heights[1])
    own = footprints(first, heights)
    origin = own[:, 0, 0]
    own = in_metres(own, origin)
    other = in_metres(footprints(second, heights), origin)
    # Seen from the first footprint, only the second moves with the height.
    drift = (own - own[:, :1]).mean(axis=2, keepdims=True)
    return Hull.of(own[:, 0]).meets((other - drift).reshape(2, -1))


def window_for(camera: Camera, area: Area) -> Box:
    """Returns the pixels that may show an area. Its own area is zero if there are none."""
    footprint = footprints(camera, camera.heights).reshape(2, -1)
    x, y = to_map(area.crs, *footprint)
    west, south, east, north = area.bounds
    # The RPC means nothing far from its image, so the area is first cut down to the image's surroundings.
    bounds = max(west, x.min()), max(south, y.min()), min(east, x.max()), min(north, y.max())
    if not (bounds[0] < bounds[2] and bounds[1] < bounds[3]):
        return Box(0, 0, 0, 0)
    place = area._replace(bounds=bounds).edge(4)
    pixels = camera.rpc.project(place[0], place[1], np.array(camera.heights)[:, None]).reshape(2, -1)
    if not Hull.of(pixels).meets(camera.edge()):
        return Box(0, 0, 0, 0)
    top, left = np.floor(pixels.min(axis=1)).astype(int).tolist()
    bottom, right = np.ceil(pixels.max(axis=1)).astype(int).tolist()
    return Box(top, left, bottom, right).clipped(Box(0, 0, *camera.shape))


def common_ground(left: Camera, right: Camera, heights: Sequence[float], area: Area | None) -> Array:
    """Returns (3, n): the longitude, latitude and height of points around what two images show of an area."""
    longest = max(*left.shape, *right.shape)
    points_a_side = int(np.clip(longest // _OUTLINE_STEP, *_OUTLINE_POINTS))
    parts = []
    for height in heights:
        edges = [camera.on_ground(camera.edge(points_a_side), height) for camera in (left, right)]
        place = np.hstack([*edges, area.edge(points_a_side)] if area else edges)
        # Far from its image an RPC may fold any point back into it.
        for camera, edge in zip((left, right), edges, strict=True):
            reach = np.abs(in_metres(edge, edge[:, 0])).max()
            place = place[:, np.abs(in_metres(place, edge[:, 0])).max(axis=0) <= reach]
            place = place[:, camera.sees(camera.rpc.project(place[0], place[1], height))]
        if area and place.size:
            place = place[:, area.holds(place)]
        parts.append(np.vstack([place, np.full(place.shape[1], height)]))
    return np.hstack(parts)
