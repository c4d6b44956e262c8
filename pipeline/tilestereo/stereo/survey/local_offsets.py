"""The vertical offset of a pair that is out of line in parts, as where mosaicked strips meet.

No smooth plate follows such steps. Each node of a fine grid takes the offset of the tie points nearest to it
instead. Ties are rows of (y, x in RIGHT, offset, weight), and the grid is one of `ingest.offset_grid`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest import offset_grid
from tilestereo.stereo.ingest.tuning import INLIER_DISTANCE
from tilestereo.stereo.survey import tuning


class LocalOffsets(NamedTuple):
    """A fine grid of offsets."""

    grid: Array  # float64 (nodes down, nodes across), in pixels
    ties: int  # how many tie points it rests on
    in_line: float  # the share of the tied ground that has the commonest small offset


def commonest(offsets: Array, width: float) -> tuple[float, int]:
    """Returns the median and the number of the most offsets that lie within `width` of each other."""
    if not offsets.size:
        return 0.0, 0
    ordered = np.sort(offsets)
    counts = np.searchsorted(ordered, ordered + width, "right") - np.arange(len(ordered))
    first = int(counts.argmax())
    return float(ordered[first + counts[first] // 2]), int(counts[first])


def _is_stray(ties: Array, plate: Array, shape: tuple[int, int]) -> Array:
    """Returns which ties lie off the plate, or further out of line than a rectified pair's do."""
    ys, xs, offsets, _ = ties.T
    is_off_plate = np.abs(offsets - offset_grid.at(plate, shape, ys, xs)) > tuning.STRAY_DISTANCE
    is_stray: Array = is_off_plate | (np.abs(offsets) > tuning.MAX_ROW_OFFSET)
    return is_stray


def _nearest(ties: Array, places: Array, count: int) -> tuple[Array, Array]:
    """Returns the distances and the indices, both (places, count), of the ties nearest to rows of (y, x)."""
    from scipy.spatial import KDTree  # slow to import, and few pairs need it

    distances, indices = KDTree(ties[:, :2]).query(places, range(1, min(count, len(ties)) + 1))
    return np.asarray(distances), np.asarray(indices)


def _fine_grid(ties: Array, shape: tuple[int, int], tolerance: float) -> LocalOffsets:
    """Gives each node the median of its nearest ties, smoothed by further ones that agree with that."""
    spacing = max(tuning.FINE_NODE_SPACING, max(shape) / (tuning.MAX_FINE_NODES - 1))
    ys, xs = (np.linspace(0, side - 1, max(2, round(side / spacing) + 1)).round() for side in shape)
    nodes = np.stack(np.meshgrid(ys, xs, indexing="ij"), axis=2).reshape(-1, 2)
    distances, indices = _nearest(ties, nodes, tuning.SMOOTHING_TIES)
    offsets = ties[indices, 2]
    medians = np.sort(offsets[:, : tuning.MEDIAN_TIES], axis=1)[:, tuning.MEDIAN_TIES // 2]
    weights = np.where(np.abs(offsets - medians[:, None]) < INLIER_DISTANCE, ties[indices, 3], 0)
    means = (weights * offsets).sum(axis=1) / weights.sum(axis=1)
    in_steps = np.rint(np.where(np.abs(means) < tolerance, 0, means) * offset_grid.STEPS).astype(int)
    grid = in_steps / offset_grid.STEPS

    tied = grid[distances[:, 0] <= max(tuning.TIED_DISTANCE, spacing)]
    _, in_line = commonest(tied[np.abs(tied) <= tuning.MAX_ROW_OFFSET], tuning.LEVEL_WIDTH)
    return LocalOffsets(grid.reshape(len(ys), len(xs)), len(ties), in_line / max(1, len(tied)))


def fit(
    by_chunk: Sequence[Array], plate: Array, shape: tuple[int, int], tolerance: float
) -> LocalOffsets | None:
    """Returns a fine grid if some part of the pair has an offset that the plate lacks, and else None.

    Such a part shows as stray ties that agree with their neighbours. False ties do not.

    Args:
        by_chunk: The ties of each chunk.
        plate: The smooth grid of offsets.
        shape: RIGHT's shape.
        tolerance: The offset in pixels that is not worth a resampling.
    """
    strays = (ties[_is_stray(ties, plate, shape), 2] for ties in by_chunk if len(ties))
    if all(commonest(offsets, tuning.LEVEL_SPACING)[1] < tuning.MIN_STRAY_TIES for offsets in strays):
        return None
    ties = np.concatenate(by_chunk)
    _, indices = _nearest(ties, ties[:, :2], tuning.NEIGHBOUR_TIES + 1)
    neighbours = indices[:, 1:]
    differences = np.abs(ties[neighbours, 2] - ties[:, 2:3])
    agrees = differences < tuning.LEVEL_SPACING
    is_stray = _is_stray(ties, plate, shape)
    # On a ramp, neighbours agree only loosely, but they are strays too.
    confirms = (differences < INLIER_DISTANCE) | (agrees & is_stray[neighbours])
    is_confirmed = np.count_nonzero(confirms, axis=1) > tuning.NEIGHBOUR_TIES // 2
    if np.count_nonzero(is_stray & is_confirmed) < tuning.MIN_STRAY_TIES:
        return None
    return _fine_grid(ties[np.count_nonzero(agrees, axis=1) >= tuning.SUPPORTING_TIES], shape, tolerance)
