"""Fits the two homographies' rows, which put each tie point on one row in both views.

They have the seven degrees of freedom of a fundamental matrix. LEFT is turned, and its epipole is sent to
infinity, as by Hartley, "Theory and practice of projective rectification" (1999). RIGHT follows it. An eighth
is a radial distortion that both views share.

Points are measured from the middle of their image, in units of half its diagonal.
"""

from typing import NamedTuple, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.ties import tuning

_FEWEST_FOR_RANSAC = 8
_CONFIDENCE = 0.9999
_MOST_SAMPLES = 20_000
_MOST_EVALUATIONS = 60
_NEAREST_EPIPOLE = 0.05  # from the middle; one that near is refused in any case


class Rows(NamedTuple):
    """The parameters."""

    angle: float  # of LEFT's epipolar line through its middle, in radians
    nearness: float  # one over the signed distance of its epipole
    # RIGHT's row is (a x + b y + c) / (g x + h y + 1).
    a: float
    b: float
    c: float
    g: float
    h: float
    distortion: float = 0  # the coefficient of the division model

    @classmethod
    def following(cls, angle: float, nearness: float, ties: Array) -> Self:
        """Returns those with which RIGHT follows a given LEFT best, by a linear fit to true ties."""
        left = cls(angle, nearness, 0, 0, 0, 0, 0)
        _, row, weight = left.left_homography() @ left.rays(ties[:2])
        x, y = ties[2:]
        design = np.column_stack([x * weight, y * weight, weight, -x * row, -y * row])
        return cls(angle, nearness, *np.linalg.lstsq(design, row)[0])

    def rays(self, points: Array) -> Array:
        """Returns (3, n) homogeneous points without distortion."""
        return np.vstack([points, 1 + self.distortion * np.square(points).sum(axis=0)])

    def left_homography(self) -> Array:
        """Returns LEFT's, 3 x 3. In the middle it is a rotation."""
        cosine = np.cos(self.angle)
        sine = np.sin(self.angle)
        return np.array(
            [[cosine, sine, 0], [-sine, cosine, 0], [-self.nearness * cosine, -self.nearness * sine, 1]]
        )

    def right_homography(self) -> Array:
        """Returns RIGHT's, with the first row that makes it a similarity in the middle."""
        along_x = self.a - self.c * self.g
        along_y = self.b - self.c * self.h
        return np.array([[along_y, -along_x, 0], [self.a, self.b, self.c], [self.g, self.h, 1]])

    def errors(self, ties: Array) -> Array:
        """Returns how far each of (4, n) ties is out of line, in the units of the raw LEFT."""
        _, left_row, left_weight = self.left_homography() @ self.rays(ties[:2])
        _, right_row, right_weight = self.right_homography() @ self.rays(ties[2:])
        return np.asarray(left_row - left_weight * right_row / right_weight)

    def upright(self) -> Self:
        """Returns the same rows with LEFT turned by at most a right angle."""
        angle = (self.angle + np.pi / 2) % np.pi - np.pi / 2
        sign = np.cos(angle - self.angle).round()
        return self._replace(
            angle=angle, nearness=sign * self.nearness, a=sign * self.a, b=sign * self.b, c=sign * self.c
        )


def _refined(start: Rows, ties: Array, noise: float, free: int) -> tuple[float, Rows]:
    """Minimises a robust cost over the first `free` parameters, and returns it with them."""
    from scipy.optimize import least_squares  # slow to import

    def residuals(values: Array) -> Array:
        rows = Rows(*values)
        priors = [tuning.LEVEL_WEIGHT * np.sin(rows.angle), tuning.PARALLEL_WEIGHT * rows.nearness]
        return np.append(rows.errors(ties) / noise, priors)

    # Under this loss a false tie costs the same wherever it is.
    fit = least_squares(residuals, start[:free], loss="arctan", max_nfev=_MOST_EVALUATIONS)
    return fit.cost, Rows(*fit.x)


def fit_rows(ties: Array, noise: float) -> Rows | None:
    """Returns the rows that most of (4, n) ties agree on to within `noise`, or None if they are too few."""
    cv2 = opencv()
    if ties.shape[1] < _FEWEST_FOR_RANSAC:
        return None
    ties = ties[:, :: -(-ties.shape[1] // tuning.MOST_FITTED)]
    left, right = (np.ascontiguousarray(points.T / noise) for points in (ties[:2], ties[2:]))
    fundamental, is_inlier = cv2.findFundamentalMat(
        left, right, cv2.USAC_DEFAULT, tuning.INLIER, _CONFIDENCE, _MOST_SAMPLES
    )
    starts = [(0.0, 0.0)]
    if fundamental is None:  # as for a flat scene
        _, is_inlier = cv2.findHomography(left, right, cv2.USAC_DEFAULT, tuning.INLIER)
    else:
        x, y, w = np.linalg.svd(fundamental)[2][2] * (noise, noise, 1)
        angle = np.arctan2(y, x)
        starts += [(angle, w / max(np.hypot(x, y), _NEAREST_EPIPOLE * abs(w))), (angle, 0.0)]
    if is_inlier is None or is_inlier.sum() < _FEWEST_FOR_RANSAC:
        return None
    inliers = ties[:, is_inlier.ravel() > 0]
    without_distortion = len(Rows._fields) - 1
    cost, rows = min(
        _refined(Rows.following(*start, inliers), ties, noise, without_distortion) for start in starts
    )

    # A distorted lens leaves the edges far out of line, so this fit starts with a wider tolerance.
    distorted = rows
    for looseness in tuning.LOOSENESS:
        distorted_cost, distorted = _refined(distorted, ties, looseness * noise, len(Rows._fields))
    least, most = tuning.DISTORTION_RANGE
    if distorted_cost < tuning.DISTORTION_GAIN * cost and least < distorted.distortion < most:
        rows = distorted
    return rows.upright()
