"""A camera's lens: from rays to pixels and back.

Rays are (3, n) in the camera's frame, with x right, y down and z forward, and of any length. Pixels are
(2, n), as x and y, and the first pixel's centre is (0, 0).
"""

import functools
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.cameras.opencv import opencv

Matrix = tuple[tuple[float, float, float], ...]  # 3 x 3, row by row
LensModel = Literal["pinhole", "fisheye", "omni", "eucm", "ds", "division"]

_ANGLES = np.radians(np.linspace(0, 89, 891))  # from the axis, at which a lens's profile is taken
_FOLDED = 0.98  # of the largest radius so far: below it, a polynomial has turned back
_ITERATIONS = 8  # to invert the distortion that is not radial
_TOLERANCE = 0.01  # px by which a ray may miss the pixel that it was found for


def as_matrix(values: Array) -> Matrix:
    """Returns a 3 x 3 array as a plan holds it."""
    return tuple(map(tuple, np.reshape(values, (3, 3)).tolist()))


class Lens(BaseModel):
    """The intrinsics of one camera.

    Attributes:
        model: OpenCV's "pinhole" or "fisheye" (equidistant); Kalibr's unified ("omni"), extended unified
            ("eucm") or double sphere ("ds") model; or Fitzgibbon's "division" model.
        matrix: The camera matrix, in pixels.
        distortion: In OpenCV's order: k1 to k4 for a fisheye, and else k1, k2, p1, p2, k3 and so on.
        parameters: Those of the other models: xi; alpha and beta; xi and alpha; or lambda.
    """

    model_config = ConfigDict(frozen=True)

    model: LensModel = "pinhole"
    matrix: Matrix
    distortion: tuple[float, ...] = ()
    parameters: tuple[float, ...] = ()

    @property
    def centre(self) -> tuple[float, float]:
        """The principal point."""
        return self.matrix[0][2], self.matrix[1][2]

    @property
    def focal(self) -> float:
        """The pixels that one radian covers at the principal point."""
        (on_axis,) = _pinhole_depth(self, np.array([[0.0], [0.0], [1.0]]))
        return float(np.sqrt(self.matrix[0][0] * self.matrix[1][1]) / on_axis)

    def project(self, rays: Array) -> Array:
        """Returns the pixels of rays. They are NaN beyond the angle up to which the model holds."""
        angles, _ = _profile(self)
        x, y, z = rays
        holds = np.arctan2(np.hypot(x, y), z) <= angles[-1]
        distorted = _distorted(self, np.where(holds, rays, [[0], [0], [1]]))
        matrix = np.array(self.matrix)
        return np.where(holds, matrix[:2, :2] @ distorted + matrix[:2, 2:], np.nan)

    def rays(self, pixels: Array) -> Array:
        """Returns the unit rays of pixels, or NaN where the model has none."""
        matrix = np.array(self.matrix)
        wanted = _as_turns(self, np.linalg.solve(matrix[:2, :2], pixels - matrix[:2, 2:]))
        turns = wanted
        for _ in range(_ITERATIONS):
            turns = turns + wanted - _as_turns(self, _distorted(self, _rays_of(turns)))
        rays = _rays_of(turns)
        return np.where(np.hypot(*self.project(rays) - pixels) <= _TOLERANCE, rays, np.nan)


def _pinhole_depth(lens: Lens, rays: Array) -> Array:
    """Returns the z by which a model divides x and y."""
    x, y, z = rays
    off_axis = x * x + y * y
    length = np.sqrt(off_axis + z * z)
    if lens.model == "omni":
        (xi,) = lens.parameters
        z = z + xi * length
    elif lens.model == "eucm":
        alpha, beta = lens.parameters
        z = alpha * np.sqrt(beta * off_axis + z * z) + (1 - alpha) * z
    elif lens.model == "ds":
        xi, alpha = lens.parameters
        shifted = z + xi * length
        z = alpha * np.sqrt(off_axis + shifted * shifted) + (1 - alpha) * shifted
    elif lens.model == "division":
        (coefficient,) = lens.parameters
        z = (z + np.sqrt(np.maximum(z * z - 4 * coefficient * off_axis, 0))) / 2
    return np.asarray(z)


def _distorted(lens: Lens, rays: Array) -> Array:
    """Returns (2, n): where rays meet the image, before the camera matrix is applied."""
    ideal: Array = rays[:2] / _pinhole_depth(lens, rays)
    points = np.ascontiguousarray(ideal.T[:, None])
    coefficients = np.array(lens.distortion)
    if lens.model == "fisheye":
        distorted = opencv().fisheye.distortPoints(points, np.eye(3), coefficients)
    elif coefficients.any():
        on_plane = np.dstack([points, np.ones(len(points))[:, None]])
        distorted, _ = opencv().projectPoints(on_plane, np.zeros(3), np.zeros(3), np.eye(3), coefficients)
    else:
        return ideal
    return np.asarray(distorted.reshape(-1, 2).T)


def _rays_of(turns: Array) -> Array:
    """Returns the unit rays that lie off the axis by (2, n) angles along x and y."""
    angle = np.hypot(*turns)
    return np.vstack([turns * np.sinc(angle / np.pi), np.cos(angle)])


def _as_turns(lens: Lens, distorted: Array) -> Array:
    """Undoes a lens's radial profile: returns what `_rays_of` takes."""
    angles, radii = _profile(lens)
    radius = np.maximum(np.hypot(*distorted), np.finfo(float).tiny)
    return np.asarray(distorted * np.interp(radius, radii, angles) / radius)


@functools.lru_cache(maxsize=16)
def _profile(lens: Lens) -> tuple[Array, Array]:
    """Returns angles from the axis, and their radii in the image, for as long as those grow.

    A polynomial turns back somewhere outside the image, and would show the image there a second time.
    """
    turns = np.stack([_ANGLES, _ANGLES]) / np.sqrt(2)
    # In half the difference between opposite rays, the tangential distortion cancels.
    across = _distorted(lens, _rays_of(turns)) - _distorted(lens, _rays_of(-turns))
    radii = across.sum(axis=0) / np.sqrt(8)
    largest = np.maximum.accumulate(radii)
    (folded,) = np.nonzero(~(radii >= _FOLDED * largest))
    end = np.argmax(radii[: folded[0]] if folded.size else radii) + 1
    return _ANGLES[:end], largest[:end]
