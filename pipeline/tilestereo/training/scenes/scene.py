"""Collects shapes and their materials into one mesh. Lengths are metres: x is right, y ahead and z up."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilestereo.arrays import Array
from tilestereo.training.scenes import shapes
from tilestereo.training.scenes.materials import Material
from tilestereo.training.scenes.shapes import Shape

# The two axes along which a texture lies on a triangle, by the axis that the triangle most nearly faces.
_TEXTURE_AXES = np.array([(1, 2), (0, 2), (0, 1)])
_UPRIGHT = np.eye(3)


class Mesh(NamedTuple):
    """All the triangles of a scene."""

    corners: Array  # float32 (triangles, 3, 3)
    normals: Array  # float32 (triangles, 3, 3)
    uvs: Array  # float32 (triangles, 3, 2): texture coordinates, in metres
    tints: Array  # float32 (triangles,): factors of the albedo
    material_of: Array  # int32 (triangles,)


def rotation(yaw: float, pitch: float = 0, roll: float = 0) -> Array:
    """Returns the matrix that turns about y by `roll`, then about x by `pitch`, then about z by `yaw`."""
    (a, b), (c, d), (e, f) = ((math.cos(angle), math.sin(angle)) for angle in (yaw, pitch, roll))
    return np.array(
        [
            [a * e - b * d * f, -b * c, a * f + b * d * e],
            [b * e + a * d * f, a * c, b * f - a * d * e],
            [-c * f, d, c * e],
        ]
    )


def pointing(directions: Array, sideways: Array) -> Array:
    """Returns the rotations (n, 3, 3) that take z to each direction, and x square to `sideways`."""
    z = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    x = np.cross(sideways, z)
    x /= np.linalg.norm(x, axis=-1, keepdims=True)
    return np.stack([x, np.cross(z, x), z], axis=-1)


class Scene:
    """The shapes placed so far, and the generator from which all are drawn."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.materials: dict[Material, int] = {}
        self.copies: dict[Shape, list[Array]] = defaultdict(list)

    def at(self, origin: ArrayLike = (0, 0, 0), yaw: float = 0, pitch: float = 0, roll: float = 0) -> "Frame":
        """Returns a frame in which to place shapes."""
        return Frame(self, np.asarray(origin, np.float64), rotation(yaw, pitch, roll))

    def mesh(self) -> Mesh:
        """Returns the triangles of every copy of every shape."""
        parts = [self._triangles(shape, np.concatenate(rows)) for shape, rows in self.copies.items()]
        return Mesh(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    def _triangles(self, shape: Shape, rows: Array) -> Mesh:
        """Returns the triangles of one shape's copies, from the rows that `Frame.add` wrote."""
        origins, sizes, turns = rows[:, None, :3], rows[:, None, 3:6], rows[:, 6:15].reshape(-1, 3, 3).mT
        count = len(shape.corners)
        corners = shape.corners.reshape(-1, 3) @ (sizes.mT * turns) + origins
        normals = shape.normals.reshape(-1, 3) @ (sizes.min(axis=2, keepdims=True) / sizes.mT * turns)
        axes = _TEXTURE_AXES[np.abs(shape.normals.sum(axis=1)).argmax(axis=1)][:, None]
        uvs = np.take_along_axis(shape.corners, axes, axis=2) * rows[:, 3:6][:, axes]
        uvs += 20 * self.rng.random((len(rows), 1, 1, 2), np.float32)
        tints, materials = np.repeat(rows[:, 15], count), np.repeat(rows[:, 16].astype(np.int32), count)
        uvs = np.ascontiguousarray(uvs.reshape(-1, 3, 2))
        return Mesh(corners.reshape(-1, 3, 3), normals.reshape(-1, 3, 3), uvs, tints, materials)


@dataclass(frozen=True)
class Frame:
    """An origin and axes in a scene."""

    scene: Scene
    origin: Array
    axes: Array

    @property
    def rng(self) -> np.random.Generator:
        """The scene's generator."""
        return self.scene.rng

    def at(self, origin: ArrayLike = (0, 0, 0), yaw: float = 0, pitch: float = 0, roll: float = 0) -> "Frame":
        """Returns a frame that is placed within this one."""
        return Frame(
            self.scene, self.origin + self.axes @ np.asarray(origin), self.axes @ rotation(yaw, pitch, roll)
        )

    def add(
        self,
        shape: Shape,
        material: Material,
        sizes: ArrayLike = (1, 1, 1),
        origins: ArrayLike = (0, 0, 0),
        turns: Array = _UPRIGHT,
        variety: float = 0,
    ) -> None:
        """Places a copy of a shape at each origin. The logarithms of their albedos deviate by `variety`."""
        places = np.asarray(origins, np.float64).reshape(-1, 3)
        rows = np.empty((len(places), 17), np.float32)
        rows[:, :3] = places @ self.axes.T + self.origin
        rows[:, 3:6] = sizes
        rows[:, 6:15] = (self.axes @ turns).reshape(-1, 9)
        rows[:, 15] = self.rng.lognormal(0, variety, len(rows)) if variety else 1
        rows[:, 16] = self.scene.materials.setdefault(material, len(self.scene.materials))
        self.scene.copies[shape].append(rows)

    def rods(
        self, material: Material, starts: Array, ends: Array, width: float, shape: Shape = shapes.ROD
    ) -> None:
        """Places a rod from each start (n, 3) to its end."""
        spans = ends - starts
        sizes = np.full(spans.shape, width)
        sizes[:, 2] = np.linalg.norm(spans, axis=1)
        origins = np.broadcast_to(starts, spans.shape)
        self.add(shape, material, sizes, origins, pointing(spans, np.array([0.01, 1, 0.02])))


def points(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Array:
    """Returns float64 (n, 3) from coordinates that broadcast."""
    return np.stack(np.broadcast_arrays(x, y, z), axis=-1, dtype=np.float64).reshape(-1, 3)
