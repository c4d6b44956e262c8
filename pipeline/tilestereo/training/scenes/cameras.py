"""Rectified pairs of cameras, and what they see."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.training.scenes.kernels import raster


class Camera(NamedTuple):
    """A projection. Pixel centres lie at whole x and y."""

    matrix: Array  # (4, 4): takes a point to (x w, y w, w, disparity w)
    eye: Array  # (4,): the centre of projection, in homogeneous coordinates


def perspective(
    position: Array, axes: Array, focal: float, centre: tuple[float, float], baseline: float
) -> Camera:
    """Returns a left camera. The columns of `axes` point right, ahead and up. `centre` is (x, y) in px."""
    right, ahead, up = axes.T
    rows = np.array([focal * right + centre[0] * ahead, centre[1] * ahead - focal * up, ahead])
    matrix = np.vstack([np.column_stack([rows, -rows @ position]), [0, 0, 0, focal * baseline]])
    return Camera(matrix, np.append(position, 1.0))


def affine(pixel: float, lean: tuple[float, float], gain: float, centre: tuple[float, float]) -> Camera:
    """Returns a left camera high above, with pixels of `pixel` metres and `gain` px of disparity a metre.

    `lean` is how far a point seems to move in x and y for each metre of its height, in metres.
    """
    x = np.array([1, 0, lean[0], centre[0] * pixel]) / pixel
    y = np.array([0, -1, -lean[1], centre[1] * pixel]) / pixel
    return Camera(np.array([x, y, [0, 0, 0, 1], [0, 0, gain, 0]]), np.array([-lean[0], -lean[1], 1, 0]))


def rescaled(camera: Camera, scale: float, shift: float) -> Camera:
    """Returns the left camera with its disparities multiplied by `scale` and then raised by `shift`."""
    matrix = camera.matrix.copy()
    matrix[3] = scale * matrix[3] + shift * matrix[2]
    return Camera(matrix, camera.eye)


def right_of(left: Camera) -> Camera:
    """Returns the camera that sees each point at the left camera's x less its disparity."""
    matrix = left.matrix.copy()
    matrix[0] -= matrix[3]
    eye = np.linalg.svd(matrix[:3])[2][-1]
    return Camera(matrix, eye / (eye[3] if left.eye[3] else eye[2]))


class ZBuffer:
    """The nearest triangle at each of `samples` x `samples` points in each pixel."""

    def __init__(self, corners: Array, matrix: Array, shape: tuple[int, int], samples: int = 1) -> None:
        height, width = shape[0] * samples, shape[1] * samples
        matrix = matrix.copy()
        matrix[:2] = samples * matrix[:2] + (samples - 1) / 2 * matrix[2]
        self.planes = np.empty((len(corners), 4, 3))
        self._rows = np.empty((len(corners), 2), np.int32)
        raster.set_up(corners, matrix, height, width, np.empty((3, 4)), self.planes, self._rows)
        self.nearness = np.full((height, width), -np.inf, np.float32)

    def draw(self, is_drawn: Array) -> Array:
        """Adds some triangles. Returns int32: the one that is now nearest at each sample, or else -1."""
        owners = np.full(self.nearness.shape, -1, np.int32)
        raster.fill(self.planes, self._rows, is_drawn, self.nearness, owners)
        return owners
