"""The vertical offset: a smooth surface through the tie points, kept as a small grid over RIGHT.

The grid's nodes are evenly spread from the first row and column to the last, and it is bilinear between them.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tilestereo.stereo.units import Array

STEPS = 32  # in one pixel
LARGEST = 8  # pixels; tie points are sought no further
_SPACING, _NODES, _MOST_NODES = 96, 13, 25
_STIFFNESSES = (1000, 30, 1, 0.1, 0.01)
_SMALL_MATRIX = 20
_AGREEING = 0.7  # pixels from the surface
_NEGLIGIBLE = 0.1  # at the typical point: moving the rows would blur more than it aligns


class Fit(NamedTuple):
    grid: Array  # in pixels; zero if the points show no offset
    agreeing: Array  # which points lie on it


def _between(places: Array, length: int, nodes: int) -> tuple[Array, Array, Array]:
    position = np.clip(places, 0, length - 1) * ((nodes - 1) / max(1, length - 1))
    before = position.astype(np.intp)
    return before, np.minimum(before + 1, nodes - 1), position - before


def at(grid: Array, shape: tuple[int, int], ys: Array, xs: Array) -> Array:
    """The grid at these rows and columns of RIGHT, which broadcast against each other."""
    (top, bottom, down), (left, right, across) = map(_between, (ys, xs), shape, grid.shape)
    upper = grid[top, left] + (grid[top, right] - grid[top, left]) * across
    lower = grid[bottom, left] + (grid[bottom, right] - grid[bottom, left]) * across
    offsets: Array = upper + (lower - upper) * down
    return offsets


def over(grid: Array, shape: tuple[int, int], ys: Array, xs: Array) -> Array:
    """The same at every crossing of these rows and columns, but faster."""
    (top, bottom, down), (left, right, across) = map(_between, (ys, xs), shape, grid.shape)
    rows = grid[:, left] + (grid[:, right] - grid[:, left]) * across
    offsets: Array = rows[top] + (rows[bottom] - rows[top]) * down[:, None]
    return offsets


@functools.lru_cache(maxsize=1)
def _bending(rows: int, columns: int) -> Array:
    """A thin plate's energy, with a little tension so that it levels off beyond the last points."""

    def squared(nodes: int, order: int) -> Array:
        differences = np.diff(np.eye(nodes), order, axis=0)
        return differences.T @ differences

    terms = (2, 0, 1), (0, 2, 1), (1, 1, 2), (1, 0, 0.002), (0, 1, 0.002)
    energy: Array = sum(weight * np.kron(squared(rows, y), squared(columns, x)) for y, x, weight in terms)  # type: ignore[assignment]
    return energy


def _inverse(matrix: Array) -> Array:
    """Of a positive definite matrix, by halves: products are far faster than LAPACK's solve."""
    if (half := len(matrix) // 2) < _SMALL_MATRIX:
        return np.linalg.inv(matrix)
    upper = _inverse(matrix[:half, :half])
    carried = upper @ matrix[:half, half:]
    lower = _inverse(matrix[half:, half:] - matrix[half:, :half] @ carried)
    corner = carried @ lower
    inverse = np.empty_like(matrix)
    inverse[:half, :half], inverse[:half, half:] = upper + corner @ carried.T, -corner
    inverse[half:, :half], inverse[half:, half:] = -corner.T, lower
    return inverse


class _Surface(NamedTuple):
    values: Array  # at the nodes
    at_points: Array
    misses: Array  # of each point, by the surface through all the others


class _Plate:
    def __init__(self, ys: Array, xs: Array, offsets: Array, shape: tuple[int, int]) -> None:
        longest = max(shape)
        spacing = max(_SPACING, longest / (min(_MOST_NODES, max(_NODES, longest // 1024)) - 1))
        rows, columns = self.shape = tuple(max(2, round(side / spacing) + 1) for side in shape)
        (top, bottom, down), (left, right, across) = map(_between, (ys, xs), shape, self.shape)
        self.nodes = np.stack([row * columns + column for row in (top, bottom) for column in (left, right)])
        self.shares = np.stack([y * x for y in (1 - down, down) for x in (1 - across, across)])
        self.offsets, self.bending = offsets, _bending(rows, columns)
        self.pairs = self.nodes[:, None] * len(self.bending) + self.nodes

    def _at_points(self, values: Array) -> Array:
        at_points: Array = (values[self.nodes] * self.shares).sum(axis=0)
        return at_points

    def fits(self, weights: Array, stiffnesses: Iterable[float]) -> Iterator[_Surface]:
        size, weighted = len(self.bending), self.shares * weights
        products = weighted[:, None] * self.shares
        normal: Array = np.bincount(self.pairs.ravel(), products.ravel(), size**2)
        normal[:: size + 1] += 1e-6
        pulls = np.bincount(self.nodes.ravel(), (weighted * self.offsets).ravel(), size)
        for stiffness in stiffnesses:
            inverse = _inverse(normal.reshape(size, size) + stiffness * self.bending)
            own_part = (inverse.ravel()[self.pairs] * products).sum(axis=(0, 1))
            at_points = self._at_points(values := inverse @ pulls)
            yield _Surface(
                values, at_points, np.abs(at_points - self.offsets) / np.maximum(1 - own_part, 1e-6)
            )


def fit(ys: Array, xs: Array, offsets: Array, weights: Array, shape: tuple[int, int]) -> Fit:
    """As stiff as the points allow, and zero unless that foretells them clearly better than zero does."""
    if len(offsets) < 4:
        return Fit(np.zeros((2, 2)), np.zeros(len(offsets), bool))

    def loss(misses: Array) -> float:
        return float((weights * np.minimum(misses, 1.5)).sum())

    plate, trusted = _Plate(ys, xs, offsets, shape), weights
    for scale in 2, 1:
        trusted = weights / (1 + (next(plate.fits(trusted, [0.1])).misses / scale) ** 2) ** 2
    surfaces = plate.fits(trusted, _STIFFNESSES)
    best = next(surfaces)
    for softer in surfaces:
        if loss(softer.misses) < 0.95 * loss(best.misses):
            best = softer
        elif loss(softer.misses) > 1.05 * loss(best.misses):
            break
    agreeing = np.abs(best.at_points - offsets) < _AGREEING
    if (
        np.count_nonzero(best.misses < _AGREEING) < max(4, len(offsets) / 2)
        or np.percentile(np.abs(best.at_points), 75) < _NEGLIGIBLE
        or loss(np.abs(offsets)) < (1.1 + 8 / len(offsets)) * loss(best.misses)
    ):
        return Fit(np.zeros((2, 2)), agreeing & (best.misses < _AGREEING))
    steps = np.rint(best.values.clip(-LARGEST, LARGEST) * STEPS).astype(int)
    return Fit(steps.reshape(plate.shape) / STEPS, agreeing)
