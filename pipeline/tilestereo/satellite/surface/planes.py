"""Takes the noise out of wide flat surfaces, and leaves all others alone. Importing this loads Numba.

A narrow base makes heights noisy, but any general smoothing also wears natural ground down. So a plane is
fitted to every square window of a few sizes. Ground bends more over a wider window, and noise does not. A
window therefore counts as flat if its heights stray from its plane little more than they do within small
patches. Each cell moves to the mean plane of the flat windows that hold it, so ridges and walls stay sharp.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.kernels import planes as kernels
from tilestereo.satellite.surface.tuning import PATCH


class _Planes(NamedTuple):
    """Least-squares planes through squares of cells, as float64 arrays with one entry a square."""

    height: Array  # in the square's middle
    down: Array  # the rise a row
    across: Array  # and a column
    variance: Array  # of the heights about the plane


def flatten(heights: Array, noise: Array) -> None:
    """Moves heights on to the planes that they lie in.

    Args:
        heights: float32 (rows, columns) in metres, over whole blocks. NaN is no height.
        noise: For each block, the most that noise can move its heights, as a standard deviation.
    """
    fits = np.empty((4, heights.shape[0] // PATCH, heights.shape[1] // PATCH))
    kernels.fit_patches(heights, fits)
    is_whole = ~np.isnan(fits[0])
    patches = _Planes(*np.where(is_whole, fits, 0))
    patches.variance[~is_whole] = tuning.HOLE_VARIANCE
    parts = tuning.BLOCK // PATCH
    most_variance = np.square(noise, dtype=float).repeat(parts, axis=0).repeat(parts, axis=1)
    roughness = np.minimum(patches.variance, most_variance)

    moves = np.zeros(fits.shape)
    for side, allowance in tuning.FLAT_WINDOWS:
        windows = _merged(patches, side)
        allowed = np.minimum(allowance * _mean(roughness, side), _mean(most_variance, side))
        is_flat = windows.variance < allowed
        if is_flat.any():
            weights = np.where(is_flat, 1 - windows.variance / np.where(is_flat, allowed, 1), 0)
            sums = _weighted_planes(windows, weights, side)
            total = sums[0] + tuning.OWN_WEIGHT
            moves = (sums + tuning.OWN_WEIGHT * moves) / total  # wider windows overrule narrower ones
    kernels.move_to_planes(moves, tuning.FLAT_REACH * np.sqrt(most_variance), heights)


def _mean(values: Array, side: int) -> Array:
    """Returns the mean of every whole window of `side` x `side`, at its top left corner."""
    sums = np.zeros(np.add(values.shape, 1))
    np.cumsum(values.cumsum(axis=0), axis=1, out=sums[1:, 1:])
    return (
        np.asarray(sums[side:, side:] - sums[side:, :-side] - sums[:-side, side:] + sums[:-side, :-side])
        / side**2
    )


def _middles(shape: tuple[int, ...], side: int) -> tuple[Array, Array]:
    """Returns the row (n, 1) and the column (m,), in cells, of the middles of windows of patches."""
    rows, columns = (PATCH * (np.arange(count) + side / 2) for count in shape)
    return rows[:, None], columns


def _merged(patches: _Planes, side: int) -> _Planes:
    """Returns the planes of all windows of `side` x `side` patches, from their patches' moments."""
    within = (PATCH**2 - 1) / 12  # the variance of a row's number in a patch
    over_all = ((side * PATCH) ** 2 - 1) / 12
    height = _mean(patches.height, side)
    y, x = _middles(patches.height.shape, 1)
    middle_y, middle_x = _middles(height.shape, side)
    down = (_mean(within * patches.down + y * patches.height, side) - middle_y * height) / over_all
    across = (_mean(within * patches.across + x * patches.height, side) - middle_x * height) / over_all
    squares = patches.variance + patches.height**2 + within * (patches.down**2 + patches.across**2)
    variance = _mean(squares, side) - height**2 - over_all * (down**2 + across**2)
    return _Planes(height, down, across, np.maximum(variance, 0))


def _weighted_planes(windows: _Planes, weights: Array, side: int) -> Array:
    """Returns for each patch the mean, over the windows that hold it, of their weight and weighted planes.

    The result is (4, ...): the weight, and times it the height at the first cell's corner and both rises.
    """
    y, x = _middles(weights.shape, side)
    at_corner = windows.height - y * windows.down - x * windows.across
    terms = 1, at_corner, windows.down, windows.across
    return np.stack([_mean(np.pad(weights * term, side - 1), side) for term in terms])
