"""The rational polynomial camera (RPC) of a satellite image.

A pixel is (row, column), and the first pixel's centre is (0, 0). A point on the ground is its longitude and
latitude in degrees on WGS 84, and its height in metres above that ellipsoid. Arguments broadcast.
"""

import functools
from typing import Annotated, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field

from tilestereo.arrays import Array

# The powers of longitude, latitude and height in each term, in the order of the standard RPC00B.
_POWERS = np.array(
    [
        [0, 1, 0, 0, 1, 1, 0, 2, 0, 0, 1, 3, 1, 1, 2, 0, 0, 2, 0, 0],
        [0, 0, 1, 0, 1, 0, 1, 0, 2, 0, 1, 0, 2, 0, 1, 3, 1, 0, 2, 0],
        [0, 0, 0, 1, 0, 1, 1, 0, 0, 2, 1, 0, 0, 2, 0, 0, 2, 1, 1, 3],
    ]
)
_NEWTON_STEPS = 12  # at most; three or four are usual
_SETTLED = 1e-5  # pixels
_DIFFERENCE = 1e-6  # of a normalised coordinate, for derivatives
_HEIGHT_STEPS = 3  # of an intersection: an epipolar curve is nearly straight

Cubic = Annotated[tuple[float, ...], Field(min_length=20, max_length=20)]
Affine = tuple[tuple[float, float, float], tuple[float, float, float]]


class Rpc(BaseModel):
    """The coefficients, under the names that GDAL gives them, and a correction in the image."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    line_off: float
    line_scale: float
    samp_off: float
    samp_scale: float
    lat_off: float
    lat_scale: float
    long_off: float
    long_scale: float
    height_off: float  # the middle of `heights`, which may be far from the ground
    height_scale: float
    line_num_coeff: Cubic
    line_den_coeff: Cubic
    samp_num_coeff: Cubic
    samp_den_coeff: Cubic
    # Takes the polynomials' (row, column, 1) to the image's row and column: for a crop, or for pointing.
    correction: Affine = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0))

    @property
    def heights(self) -> tuple[float, float]:
        """The lowest and the highest height for which the model was made."""
        return self.height_off - abs(self.height_scale), self.height_off + abs(self.height_scale)

    @property
    def has_pole_above_centre(self) -> bool:
        """Whether a denominator changes its sign within `heights` at the scene's centre, as none should."""
        of_height_alone = ~_POWERS[:2].any(axis=0)
        coefficients = np.array([self.line_den_coeff, self.samp_den_coeff])[:, of_height_alone]
        values = coefficients @ np.linspace(-1, 1, 9) ** _POWERS[2, of_height_alone, None]
        return bool((values.min(axis=1) * values.max(axis=1) <= 0).any())

    def corrected(self, affine: ArrayLike) -> Self:
        """Returns the model whose pixels are moved by a further (2, 3) matrix on (row, column, 1)."""
        both = np.asarray(affine) @ np.array([*self.correction, (0, 0, 1)])
        return self.model_copy(update={"correction": tuple(map(tuple, both.tolist()))})

    def moved(self, rows: float, columns: float) -> Self:
        """Returns the model in which every point lies so many pixels further down and to the right."""
        return self.corrected([(1, 0, rows), (0, 1, columns)])

    def project(self, longitude: ArrayLike, latitude: ArrayLike, height: ArrayLike) -> Array:
        """Returns (2, ...): the row and the column at which points appear."""
        east = (np.subtract(longitude, self.long_off) + 180) % 360 - 180  # across the date line too
        north = np.subtract(latitude, self.lat_off)
        return self._pixels(east / self.long_scale, north / self.lat_scale, height)

    def localise(self, row: ArrayLike, column: ArrayLike, height: ArrayLike) -> Array:
        """Returns (2, ...): the longitude and the latitude that pixels show at a height, or NaN."""
        rows, columns, heights = np.broadcast_arrays(row, column, height)
        wanted = np.stack([rows, columns])
        east, north = np.zeros(wanted.shape)
        with np.errstate(all="ignore"):  # far outside its scene the model means nothing
            for _ in range(_NEWTON_STEPS):
                here = self._pixels(east, north, heights)
                miss = wanted - here
                is_settled = np.abs(miss).max(axis=0) < _SETTLED
                if is_settled.all():
                    break
                by_east = (self._pixels(east + _DIFFERENCE, north, heights) - here) / _DIFFERENCE
                by_north = (self._pixels(east, north + _DIFFERENCE, heights) - here) / _DIFFERENCE
                determinant = cross(by_east, by_north)
                # A settled point stays, so that its bits do not depend on the others.
                east = np.where(is_settled, east, east + cross(miss, by_north) / determinant)
                north = np.where(is_settled, north, north + cross(by_east, miss) / determinant)
        place = [self.long_off + east * self.long_scale, self.lat_off + north * self.lat_scale]
        return np.where(is_settled, place, np.nan)

    def _pixels(self, east: Array, north: Array, height: ArrayLike) -> Array:
        """Returns the row and the column for a normalised longitude and latitude, and a height in metres."""
        up = np.subtract(height, self.height_off) / self.height_scale
        point = np.stack(np.broadcast_arrays(east, north, up))
        squares = point * point
        powers = np.stack([np.ones(point.shape), point, squares, squares * point], axis=1)
        terms = functools.reduce(np.multiply, (powers[axis, _POWERS[axis]] for axis in range(3)))
        cubics = [self.line_num_coeff, self.line_den_coeff, self.samp_num_coeff, self.samp_den_coeff]
        values = np.einsum("ct,t...->c...", cubics, terms)
        row = self.line_off + self.line_scale * values[0] / values[1]
        column = self.samp_off + self.samp_scale * values[2] / values[3]
        return np.stack([a * row + b * column + c for a, b, c in self.correction])


def cross(first: Array, second: Array) -> Array:
    """Returns the cross product of plane vectors, (2, ...)."""
    product: Array = first[0] * second[1] - first[1] * second[0]
    return product


def transfer(source: Rpc, target: Rpc, pixels: Array, height: ArrayLike) -> Array:
    """Returns (2, ...): where one image's pixels, (2, ...), appear in another if they lie at a height."""
    longitude, latitude = source.localise(pixels[0], pixels[1], height)
    return target.project(longitude, latitude, height)


class Intersection(NamedTuple):
    """The points on the left image's rays that come nearest to their matches in the right image."""

    longitude: Array
    latitude: Array
    height: Array
    miss: Array  # (2, ...): the match less the point's pixel in the right image, across the epipolar curve


def intersect(left: Rpc, right: Rpc, in_left: Array, in_right: Array) -> Intersection:
    """Triangulates matched pixels, each (2, ...)."""
    height = np.full(in_left.shape[1:], left.height_off)
    for _ in range(_HEIGHT_STEPS):
        here = transfer(left, right, in_left, height)
        along = transfer(left, right, in_left, height + 1) - here
        height = height + ((in_right - here) * along).sum(axis=0) / (along * along).sum(axis=0)
    longitude, latitude = left.localise(in_left[0], in_left[1], height)
    return Intersection(longitude, latitude, height, in_right - right.project(longitude, latitude, height))
