"""Fits the correction of the right image's pointing to tie points."""

import math
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.rpc import Affine, Rpc, cross, intersect, transfer
from tilestereo.satellite.pointing import tuning, vote
from tilestereo.satellite.pointing.ties import Ties

_METRES_A_DEGREE = 111_320
_REWEIGHTINGS = 8


class Pointing(BaseModel):
    """What the tie points say of a pair. Pixels are those of the right image."""

    model_config = ConfigDict(frozen=True)

    correction: Affine  # for `right.rpc.corrected`; it moves pixels only across the epipolar curves
    shift: tuple[float, float]  # the rows and the columns by which it moves the middle of the ties
    residual: float  # the root mean square of the ties' distances from their corrected curves, in pixels
    ties: int
    heights: tuple[float, float, float]  # the lowest, the median and the highest, in metres
    spacing: float  # metres: that of a lattice which leaves as wide gaps as the ties do, sea and cloud aside


class Measured(NamedTuple):
    """What the cameras make of each tie."""

    heights: Array  # metres
    across: Array  # (2, count): the unit normal of its epipolar curve in the right image
    misses: Array  # pixels of the right image by which it lies along that normal


def measured(left: Rpc, right: Rpc, ties: Ties) -> Measured:
    """Triangulates the ties. Those that the cameras cannot place get NaN."""
    with np.errstate(all="ignore"):
        point = intersect(left, right, ties.left, ties.right)
        along = transfer(left, right, ties.left, point.height + 1) - (ties.right - point.miss)
        along /= np.hypot(*along)
    return Measured(point.height, np.stack([-along[1], along[0]]), cross(along, point.miss))


def _robust_mean(values: Array, weights: Array) -> float:
    """Returns a weighted mean that stray values do not move."""
    mean = float(np.median(values))
    for _ in range(_REWEIGHTINGS):
        mean = float(np.average(values, weights=weights * vote.robust_weights(values - mean)))
    return mean


def _drift(ties: Ties, misses: Array) -> Array:
    """Returns the change of the miss a row and a column of the right image, where the ties clearly show one.

    Neighbouring ties share their errors, as of a shadow that has moved. So each block counts as one
    measurement, and a slope must stand out from the blocks' scatter.
    """
    blocks = vote.places_of(ties, tuning.BLOCK)
    members = [blocks == block for block in np.flatnonzero(np.bincount(blocks) >= tuning.LEAST_BLOCK_TIES)]
    if len(members) < tuning.LEAST_DRIFT_BLOCKS:
        return np.zeros(2)
    values = np.array([np.median(misses[block]) for block in members])
    pixels = np.array([ties.right[:, block].mean(axis=1) for block in members])
    values -= values.mean()
    pixels -= pixels.mean(axis=0)
    # Along the principal axes the two slopes are independent.
    shapes, spreads, axes = np.linalg.svd(pixels, full_matrices=False)
    parts = values @ shapes
    scatter = np.linalg.norm(values - shapes @ parts) / math.sqrt(len(values) - 3)
    is_clear = np.abs(parts) > tuning.DRIFT_SIGMAS * scatter
    matters = np.abs(parts) * np.ptp(shapes, axis=0) > tuning.LEAST_DRIFT
    is_spread = spreads / math.sqrt(len(values)) > tuning.BLOCK
    used = is_clear & matters & is_spread
    drift: Array = (parts[used] / spreads[used]) @ axes[used]
    return drift


def _pixel_side(left: Rpc, ties: Ties, height: float) -> float:
    """Returns the side in metres of a pixel of the left image, in the middle of the ties."""
    row, column = ties.left.mean(axis=1)
    longitudes, latitudes = left.localise([row, row + 1, row], [column, column, column + 1], height)
    steps = np.stack([longitudes[1:] - longitudes[0], latitudes[1:] - latitudes[0]])
    square_degrees = abs(np.linalg.det(steps)) * math.cos(math.radians(latitudes[0]))
    return _METRES_A_DEGREE * math.sqrt(square_degrees)


def fitted(left: Rpc, right: Rpc, ties: Ties, spacing: float) -> Pointing:
    """Returns the pointing that the ground's ties give.

    Args:
        left: The left camera.
        right: The right camera.
        ties: Those of one `vote.Group`.
        spacing: That of `Pointing`, in pixels of the left image.
    """
    heights, normals, misses = measured(left, right, ties)
    middle = ties.right.mean(axis=1)
    drift = _drift(ties, misses)
    level = misses - drift @ (ties.right - middle[:, None])
    miss = _robust_mean(level, ties.weights)
    across = normals.mean(axis=1)
    correction = np.eye(2, 3) + np.outer(across, [*drift, miss - drift @ middle])
    correction = np.column_stack([correction[:, :2].round(9), correction[:, 2].round(3)])

    stray = min(len(heights) // tuning.STRAY_HEIGHTS, tuning.MOST_STRAY_HEIGHTS)
    low, high = np.sort(heights)[[stray, -1 - stray]]
    median = float(np.median(heights))
    weights = ties.weights * vote.robust_weights(level - miss)
    return Pointing(
        correction=(correction + 0.0).tolist(),
        shift=((miss * across).round(3) + 0.0).tolist(),
        residual=round(math.sqrt(np.average((level - miss) ** 2, weights=weights)), 3),
        ties=len(misses),
        heights=np.round([low, median, high], 1).tolist(),
        spacing=round(spacing * _pixel_side(left, ties, median), 1),
    )
