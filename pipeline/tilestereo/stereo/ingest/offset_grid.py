"""The vertical offset: a smooth surface through the tie points, kept as a small grid over RIGHT.

The grid's nodes are evenly spread from the first row and column to the last, and it is bilinear between them.
The surface is a discrete form of the thin-plate smoothing spline (Duchon, "Splines minimizing
rotation-invariant semi-norms in Sobolev spaces", 1977), with its stiffness chosen by leaving one point out.
"""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest import tuning

STEPS = 32  # offsets are rounded to this many steps in one pixel
_MIN_DIVISOR = 1e-6


class OffsetFit(NamedTuple):
    """The vertical offset that the tie points show."""

    grid: Array  # float64 (nodes down, nodes across), in pixels; zero if the points show no offset
    agreeing: Array  # bool: which points lie on the fitted surface


class _Interval(NamedTuple):
    """Where positions along one axis fall between the grid's nodes."""

    before: Array  # the node at or before each position
    after: Array  # the next node
    fraction: Array  # of the way from the one to the other


def _locate(positions: Array, length: int, nodes: int) -> _Interval:
    """Places pixel positions between nodes that span `length` pixels. Those outside move to the edge."""
    inside = np.minimum(np.maximum(positions, 0), length - 1)
    in_nodes = inside * ((nodes - 1) / max(1, length - 1))
    before = in_nodes.astype(np.intp)
    return _Interval(before, np.minimum(before + 1, nodes - 1), in_nodes - before)


def _interpolate(before: Array, after: Array, fraction: Array) -> Array:
    """Interpolates linearly."""
    values: Array = before + (after - before) * fraction
    return values


def at(grid: Array, shape: tuple[int, int], ys: Array, xs: Array) -> Array:
    """Returns the offset in pixels at some points of RIGHT.

    Args:
        grid: The offsets at the nodes.
        shape: RIGHT's shape.
        ys: The points' rows.
        xs: Their columns, which broadcast against `ys`.
    """
    top, bottom, down = _locate(ys, shape[0], grid.shape[0])
    left, right, across = _locate(xs, shape[1], grid.shape[1])
    upper = _interpolate(grid[top, left], grid[top, right], across)
    lower = _interpolate(grid[bottom, left], grid[bottom, right], across)
    return _interpolate(upper, lower, down)


def at_crossings(grid: Array, shape: tuple[int, int], ys: Array, xs: Array) -> Array:
    """Returns the offset at every crossing of these rows and columns, as `at` would but faster."""
    top, bottom, down = _locate(ys, shape[0], grid.shape[0])
    left, right, across = _locate(xs, shape[1], grid.shape[1])
    node_rows = _interpolate(grid[:, left], grid[:, right], across)
    return _interpolate(node_rows[top], node_rows[bottom], down[:, None])


def at_steps(grid: Array, shape: tuple[int, int], ys: Array, xs: Array) -> Array | None:
    """Returns which crossings of these rows and columns lie at a step of the offset, or None if none can.

    The tie points do not tell on which side of the step such a pixel lies.
    """
    if np.ptp(grid) <= tuning.MIN_STEP:
        return None
    reach = tuning.STEP_REACH
    down = at_crossings(grid, shape, ys + reach, xs) - at_crossings(grid, shape, ys - reach, xs)
    across = at_crossings(grid, shape, ys, xs + reach) - at_crossings(grid, shape, ys, xs - reach)
    is_step: Array = np.maximum(np.abs(down), np.abs(across)) > tuning.MIN_STEP
    return is_step


class _Basis(NamedTuple):
    """Smooth functions along one axis of the grid, and the quadratic forms of their energies."""

    functions: Array  # (nodes, count), with orthonormal columns
    value: Array  # (count, count): the sum of squared values
    slope: Array  # of squared first differences
    curvature: Array  # of squared second differences

    def at(self, positions: Array, length: int) -> Array:
        """Returns the functions' values (positions, count) along an axis of `length` pixels."""
        before, after, fraction = _locate(positions, length, len(self.functions))
        return _interpolate(self.functions[before], self.functions[after], fraction[:, None])


@functools.lru_cache(maxsize=4)
def _basis(nodes: int) -> _Basis:
    """Returns orthonormal polynomials over so many nodes, of up to about half as high a degree."""
    count = min(nodes, nodes // 2 + 2)
    polynomials = np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, nodes), count - 1)
    functions = np.linalg.qr(polynomials)[0]

    def energy(order: int) -> Array:
        differences = np.diff(functions, order, axis=0)
        form: Array = differences.T @ differences
        return form

    return _Basis(functions, value=energy(0), slope=energy(1), curvature=energy(2))


def _kronecker(down: Array, across: Array) -> Array:
    """Returns the Kronecker product of two square matrices, without the overhead of `np.kron`."""
    product: Array = down[:, None, :, None] * across[None, :, None, :]
    return product.reshape(len(down) * len(across), -1)


def _node_counts(shape: tuple[int, int]) -> list[int]:
    """Returns the number of nodes down and across an image of this shape."""
    longest = max(shape)
    wanted = max(tuning.USUAL_NODES, longest // tuning.LARGE_IMAGE_NODE_SPACING)
    spacing = max(tuning.MIN_NODE_SPACING, longest / (min(tuning.MAX_NODES, wanted) - 1))
    return [max(2, round(side / spacing) + 1) for side in shape]


class _Surface(NamedTuple):
    """A thin plate, as fitted with one stiffness and one set of weights."""

    coefficients: Array  # of each product of a function down and a function across
    residuals: Array  # pixels from each point to the surface through all the other points


class _ThinPlate:
    """Fits a thin plate to fixed points. A little tension levels it off far from them."""

    def __init__(self, ys: Array, xs: Array, offsets: Array, shape: tuple[int, int]) -> None:
        nodes_down, nodes_across = _node_counts(shape)
        down = _basis(nodes_down)
        across = _basis(nodes_across)
        self._down = down.functions
        self._across = across.functions
        self._offsets = offsets
        products = down.at(ys, shape[0])[:, :, None] * across.at(xs, shape[1])[:, None]
        self._design = products.reshape(len(offsets), -1)
        self._bending = (
            _kronecker(down.curvature, across.value)
            + _kronecker(down.value, across.curvature)
            + 2 * _kronecker(down.slope, across.slope)
        )
        slopes = _kronecker(down.slope, across.value) + _kronecker(down.value, across.slope)
        self._tension = tuning.TENSION * slopes + tuning.RIDGE * _kronecker(down.value, across.value)

    def fit(self, weights: Array, stiffness: float) -> _Surface:
        """Returns the surface of least weighted squares and energy."""
        weighted = self._design.T * weights
        normal_matrix = weighted @ self._design + stiffness * self._bending + self._tension
        influence = np.linalg.inv(normal_matrix) @ weighted
        coefficients = influence @ self._offsets
        # A residual divided by one less the point's leverage is what it would be with that point left out.
        leverage = np.einsum("ij,ji->i", self._design, influence)
        residuals = np.abs(self._design @ coefficients - self._offsets)
        return _Surface(coefficients, residuals / np.maximum(1 - leverage, _MIN_DIVISOR))

    def grid(self, surface: _Surface) -> Array:
        """Returns a surface's values at the nodes."""
        grid: Array = self._down @ surface.coefficients.reshape(self._down.shape[1], -1) @ self._across.T
        return grid


def _variances(weights: Array) -> Array:
    """Returns the variances of tie points with these weights, in square pixels."""
    variances: Array = tuning.BEST_POINT_ERROR**2 / weights
    return variances


def _loss(residuals: Array, weights: Array) -> float:
    """Returns the Cauchy loss of the residuals, each measured in its point's own standard error."""
    return float(np.log1p(residuals**2 / _variances(weights)).sum())


def _robust_weights(residuals: Array, weights: Array) -> Array:
    """Returns weights that are lowered where a residual is far above both the median and its own error."""
    median = np.sort(residuals)[len(residuals) // 2]
    expected_square = median**2 + _variances(weights)
    lowered: Array = weights / (1 + (residuals / tuning.OUTLIER_SCALE) ** 2 / expected_square)
    return lowered


def _stiffest_good_surface(plate: _ThinPlate, weights: Array) -> _Surface:
    """Fits from stiff to soft, and takes a softer surface only if it predicts the points clearly better.

    Each fit gives less weight to the outliers of the one before, so no stray pair of points can bend it.
    """
    stiffest, *softer = tuning.STIFFNESSES
    surface = plate.fit(weights, stiffest)
    surface = plate.fit(_robust_weights(surface.residuals, weights), stiffest)
    best = surface
    for stiffness in softer:
        surface = plate.fit(_robust_weights(surface.residuals, weights), stiffness)
        loss = _loss(surface.residuals, weights)
        if loss < _loss(best.residuals, weights) - tuning.SOFTER_PLATE_GAIN:
            best = surface
        elif loss < len(weights):  # about what the points' own errors leave
            break
    return best


def fit(
    ys: Array, xs: Array, offsets: Array, weights: Array, shape: tuple[int, int], tolerance: float
) -> OffsetFit:
    """Fits the grid of vertical offsets to tie points.

    The grid is zero if too few points agree with the surface, if the surface is mostly within `tolerance`, or
    if no offset at all predicts the points about as well.

    Args:
        ys: The points' rows.
        xs: Their columns in RIGHT.
        offsets: By how many pixels each lies lower in RIGHT than in LEFT.
        weights: Their weights, above 0 and up to 1.
        shape: RIGHT's shape.
        tolerance: The offset in pixels that is not worth a resampling.
    """
    no_offset = np.zeros((2, 2))
    if len(offsets) < tuning.MIN_FIT_POINTS:
        return OffsetFit(no_offset, np.zeros(len(offsets), bool))
    stride = -(-len(offsets) // tuning.MAX_FIT_POINTS)
    fitted = np.s_[::stride]
    weights = weights[fitted]
    plate = _ThinPlate(ys[fitted], xs[fitted], offsets[fitted], shape)
    surface = _stiffest_good_surface(plate, weights)
    grid = plate.grid(surface)
    at_points = at(grid, shape, ys, xs)
    agreeing = np.abs(at_points - offsets) < tuning.INLIER_DISTANCE

    inliers = surface.residuals < tuning.INLIER_DISTANCE
    inliers_needed = max(tuning.MIN_FIT_POINTS, tuning.MIN_INLIER_SHARE * len(weights))
    is_doubtful = np.count_nonzero(inliers) < inliers_needed
    is_tolerated = np.count_nonzero(np.abs(at_points) >= tolerance) < tuning.MIN_OFFSET_SHARE * len(offsets)
    loss_of_zero = _loss(np.abs(offsets[fitted]), weights)
    is_needless = loss_of_zero < _loss(surface.residuals, weights) + tuning.ANY_PLATE_GAIN
    if is_doubtful or is_tolerated or is_needless:
        agreeing[fitted] &= inliers
        return OffsetFit(no_offset, agreeing)
    in_steps = np.rint(grid.clip(-tuning.MAX_OFFSET, tuning.MAX_OFFSET) * STEPS).astype(int)
    return OffsetFit(in_steps / STEPS, agreeing)
