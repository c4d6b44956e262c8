"""Meshes of unit size. Each spans -0.5 to 0.5 in x and y, and stands from 0 to 1 in z, which is up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tilestereo.arrays import Array


@dataclass(frozen=True, eq=False)
class Shape:
    """Triangles: float32 (triangles, 3 corners, 3) positions, and the normals there."""

    corners: Array
    normals: Array


def _triangles(grid: Array) -> Array:
    """Cuts each cell of a grid (rows, columns, 3) in two."""
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3).astype(np.float32)


def faceted(triangles: ArrayLike) -> Shape:
    """Returns a shape whose triangles are shaded flat."""
    corners = np.asarray(triangles, np.float32)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return Shape(corners, np.repeat(normals[:, None], 3, axis=1))


def smooth(x: ArrayLike, y: ArrayLike, z: ArrayLike) -> Shape:
    """Returns the surface through a grid of points. If columns run along x and rows along y, it faces z."""
    grid = np.stack(np.broadcast_arrays(x, y, z), axis=-1).astype(np.float64)
    normals = np.cross(np.gradient(grid, axis=1), np.gradient(grid, axis=0))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-20
    return Shape(_triangles(grid), _triangles(normals))


def lathe(radii: ArrayLike, heights: ArrayLike, sides: int = 16, squareness: float = 2) -> Shape:
    """Returns a profile turned about z. The cross section is a superellipse of the power `squareness`."""
    angle = np.linspace(0, 2 * np.pi, sides + 1)
    radius = np.asarray(radii)[:, None] / (
        np.abs(np.cos(angle)) ** squareness + np.abs(np.sin(angle)) ** squareness
    ) ** (1 / squareness)
    return smooth(radius * np.cos(angle), radius * np.sin(angle), np.asarray(heights)[:, None])


def _prism(outline: list[tuple[float, float]]) -> Shape:
    """Returns a convex outline in (x, z), drawn out along y."""
    ring = np.array([[(x, y, z) for x, z in [*outline, outline[0]]] for y in (-0.5, 0.5)])
    ends = [end[[0, i, i + 1]] for end in ring for i in range(1, len(outline) - 1)]
    return faceted(np.concatenate([_triangles(ring), ends]))


def _ball(rings: int, sides: int) -> Shape:
    angle = np.linspace(0.01, np.pi - 0.01, rings)
    return lathe(0.5 * np.sin(angle), 0.5 - 0.5 * np.cos(angle), sides)


_TURN = np.linspace(0, 2 * np.pi, 7)

BOX = _prism([(-0.5, 0), (0.5, 0), (0.5, 1), (-0.5, 1)])
GABLE = _prism([(-0.5, 0), (0.5, 0), (0, 1)])
SHEET = faceted(_triangles(np.array([[(x, y, 0) for x in (-0.5, 0.5)] for y in (-0.5, 0.5)])))
LEAF = faceted([[(0, 0, 0), (0.5, 0.15, 0.4), (0, 0, 1)], [(0, 0, 0), (0, 0, 1), (-0.5, 0.15, 0.4)]])
FLAKE = faceted([[(-0.5, 0, 0), (0.5, 0, 0.2), (0, 0, 1)]])
ROD = lathe([0.5, 0.5], [0, 1], 6)
CYLINDER = lathe([1e-3, 0.49, 0.5, 0.5, 0.5, 0.49, 1e-3], [0, 0, 0.01, 0.5, 0.99, 1, 1])
CONE = lathe([0.5, 0.25, 1e-3], [0, 0.5, 1], 10)
BOTTLE = lathe([0.4, 0.5, 0.5, 0.4, 0.18, 0.16, 1e-3], [0, 0.1, 0.5, 0.65, 0.78, 1, 1], 12)
BALL = _ball(11, 20)
LUMP = _ball(5, 7)
CUSHION = lathe(
    [1e-3, 0.42, 0.49, 0.5, 0.49, 0.45, 0.36, 1e-3], [0, 0, 0.12, 0.45, 0.72, 0.9, 0.98, 1], 24, 6
)
RING = lathe(0.45 + 0.05 * np.cos(_TURN), 0.5 + 0.5 * np.sin(_TURN), 24)
