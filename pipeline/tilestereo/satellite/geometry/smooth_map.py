"""A smooth function of two or three coordinates, held as a polynomial.

RPCs and map projections are so smooth that a few hundred coefficients stand for a chain of them over a whole
scene. They fit in the plan, so no task needs a camera or PROJ, and a resumed run has the very same geometry.
"""

from typing import Self

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander3d
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array

POWERS = 4  # of the third coordinate, which is a height or a disparity: up to the cube
_HIGHEST_DEGREE = 7  # in the first two together


class SmoothMap(BaseModel):
    """The polynomial. Its coordinates are first moved by `centre` and divided by `scale`."""

    model_config = ConfigDict(frozen=True)

    centre: tuple[float, float, float]
    scale: tuple[float, float, float]
    coefficients: list[list[list[list[float]]]]  # by the power of each coordinate, and then by output

    @classmethod
    def fit(cls, points: Array, values: Array, tolerance: Array | float) -> Self:
        """Returns the polynomial of lowest degree that is within `tolerance`, or else the highest allowed.

        Args:
            points: (2 or 3, n), spread over all the region in which the map will be used.
            values: (outputs, n).
            tolerance: In the units of the values, for all outputs or for each.
        """
        powers = POWERS if len(points) == 3 else 1
        points = np.vstack([points, np.zeros((3 - len(points), points.shape[1]))])
        centre = (points.max(axis=1) + points.min(axis=1)) / 2
        scale = np.ptp(points, axis=1) / 2
        scale[scale == 0] = 1
        a, b, c = (points - centre[:, None]) / scale[:, None]
        mean = values.mean(axis=1)  # is taken out, so that the solver's cut-off does not act on it
        for degree in range(1, _HIGHEST_DEGREE + 1):
            first, second, third = np.indices((degree + 1, degree + 1, powers))
            is_used = first + second + np.maximum(third - 1, 0) <= degree
            terms = polyvander3d(a, b, c, (degree, degree, powers - 1))[:, is_used.ravel()]
            solution = np.linalg.lstsq(terms, values.T - mean, rcond=1e-9)[0]
            if (np.abs(terms @ solution + mean - values.T) <= tolerance).all():
                break
        coefficients = np.zeros((degree + 1, degree + 1, POWERS, len(values)))
        coefficients[:, :, :powers][is_used] = solution
        coefficients[0, 0, 0] += mean
        return cls(centre=tuple(centre), scale=tuple(scale), coefficients=coefficients.tolist())

    def __call__(self, first: Array, second: Array, third: Array | float = 0) -> Array:
        """Returns (outputs, n): the values at points, whose coordinates are (n,)."""
        by_first = polyval(self._scaled(first, 0), np.array(self.coefficients))
        by_second = polyval(self._scaled(second, 1), by_first, tensor=False)
        return np.asarray(polyval(self._scaled(third, 2), by_second, tensor=False))

    def on_lattice(self, first: Array, second: Array) -> Array:
        """Returns (POWERS, outputs, len(first), len(second)): a cubic in the scaled third coordinate."""
        by_first = polyval(self._scaled(first, 0), np.array(self.coefficients))
        return np.asarray(polyval(self._scaled(second, 1), by_first))

    def _scaled(self, coordinate: Array | float, axis: int) -> Array:
        """Returns a coordinate as the polynomial takes it."""
        return np.asarray((coordinate - self.centre[axis]) / self.scale[axis])
