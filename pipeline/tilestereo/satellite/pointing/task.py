"""Finds the tie points of one block of the left image: first in the reduced images, and then at full size.

Points are (2, count) arrays of rows and columns in the block's frame. An offset leads from a point in the
left image to its match in the right one.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite.pointing import tuning
from tilestereo.satellite.pointing.frame import frame_at
from tilestereo.satellite.pointing.sampling import FramedView
from tilestereo.satellite.pointing.ties import Search, Ties
from tilestereo.satellite.views import RawView
from tilestereo.stereo.survey import tie_points
from tilestereo.stereo.survey.kernels.correlation import PATCH
from tilestereo.stereo.survey.tie_points import PATCH_RADIUS
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

_COMPARED_AT_ONCE = 128  # points with all others of a block


class _Peaks(NamedTuple):
    """The best match of each patch."""

    offsets: Array  # int (2, count), from the middle of its area
    scores: Array  # its correlation, or -1 if it is on the area's edge, where a higher one may lie outside


def find_ties(left_view: RawView, right_view: RawView, scratch: Scratch, search: Search) -> Ties:
    """Returns the tie points of one block."""
    block = search.block
    middle = np.array([[block.top + block.bottom], [block.left + block.right]]) // 2
    frame = frame_at(left_view.rpc, right_view.rpc, middle)
    if frame is None:
        return Ties.joined([])
    left = FramedView(left_view, scratch, frame.left)
    right = FramedView(right_view, scratch, frame.right)
    points = _corners(left, block, search.spacing)
    if not points.size:
        return Ties.joined([])

    # Neighbouring points share the coarse match at the nearest node of a lattice.
    stride = tuning.COARSE_STRIDE * search.step
    nodes, node_of_point = np.unique(np.rint(points / stride).astype(int), axis=1, return_inverse=True)
    coarse = _coarse_peaks(left, right, tuning.COARSE_STRIDE * nodes, frame.parallax, search)
    has_guess = coarse.scores[node_of_point] > tuning.MIN_COARSE_CORRELATION
    guesses = search.step * coarse.offsets[:, node_of_point]
    return _fine_ties(left, right, points[:, has_guess], guesses[:, has_guess], search.spacing)


def _corners(left: FramedView, block: Box, spacing: int) -> Array:
    """Returns the point of most contrast in each square of the block, if it has any."""
    grey = left.view.read(left.scratch, block.grown(1, 1))
    is_inside = np.pad(grey[1:-1, 1:-1] != NO_DATA, 1).astype(np.int32)
    count = max(1, round(grey.size / (spacing * left.placement.scale) ** 2))
    pixels = np.stack(tie_points.corners(grey, is_inside, count))
    return left.placement.to_frame(pixels + np.array([[block.top - 1], [block.left - 1]]))


def _peaks(scores: Array) -> _Peaks:
    """Returns the peak in each patch's correlations, (count, rows, columns)."""
    count, rows, columns = scores.shape
    flat = scores.reshape(count, rows * columns)
    middle = np.array([[rows // 2], [columns // 2]])
    offsets = np.stack(np.divmod(flat.argmax(axis=1), columns)) - middle
    return _Peaks(offsets, np.where((np.abs(offsets) < middle).all(axis=0), flat.max(axis=1), -1))


def _coarse_peaks(
    left: FramedView, right: FramedView, nodes: Array, parallax: float, search: Search
) -> _Peaks:
    """Seeks the patches around nodes along the whole epipolar curve, a piece at a time.

    The nodes and the offsets are in reduced pixels.
    """
    step = search.step
    ys, xs = nodes
    patches = tie_points.read_windows(functools.partial(left.read, step), ys, xs, 0, 0).grey
    rows = search.reach // step + 1
    lowest, highest = right.placement.extent(right.view.shape)[1] / step
    along = (parallax + search.reach) / step
    first = math.floor(max(-along, lowest - xs.max()))
    last = math.ceil(min(along, highest - xs.min()))
    pieces = max(1, math.ceil((last - first) * rows / tuning.PIECE_POSITIONS))
    columns = max(1, math.ceil((last - first) / pieces / 2))

    best = _Peaks(np.zeros_like(nodes), np.full(len(ys), -1.0))
    for middle in range(first + columns, last + columns, 2 * columns):
        read = functools.partial(right.read, step)
        areas = tie_points.read_windows(read, ys, xs + middle, rows, columns + 1).grey
        peaks = _peaks(tie_points.correlations(patches, areas))
        is_better = peaks.scores > best.scores
        best.offsets[:, is_better] = peaks.offsets[:, is_better] + [[0], [middle]]
        best.scores[is_better] = peaks.scores[is_better]
    return best


def _windows(view: FramedView, points: Array, rows: int = 0, columns: int = 0) -> tie_points.Windows:
    """Returns the patch whose middle is each point, with so many more rows and columns on every side."""
    radii = np.array([[PATCH_RADIUS + rows], [PATCH_RADIUS + columns]])
    height, width = 2 * radii[:, 0]
    stacked = view.windows(points - radii + 0.5, (height, width)).reshape(-1, width)
    ys = height * np.arange(points.shape[1])
    return tie_points.read_windows(lambda _: stacked, ys, np.zeros_like(ys), rows, columns)


def _fine_ties(left: FramedView, right: FramedView, points: Array, guesses: Array, spacing: int) -> Ties:
    """Seeks points around their guessed offsets at full size, and returns those that are found."""
    if not points.size:
        return Ties.joined([])
    patches, complete = _windows(replace(left, is_cubic=True), points)
    areas = _windows(right, points + guesses, tuning.FINE_ROWS, tuning.FINE_COLUMNS).grey
    peaks = _peaks(tie_points.correlations(patches, areas))
    found = complete & (peaks.scores > tuning.MIN_FINE_CORRELATION)
    if not found.any():
        return Ties.joined([])
    matches = (points + guesses + peaks.offsets)[:, found]
    points = points[:, found]
    patches = patches[found]

    origin = np.zeros(len(patches), int)
    for _ in range(tuning.LEAST_SQUARES_STEPS):
        matched, complete = _windows(replace(right, is_cubic=True), matches)
        fractions, weights, _ = tie_points.row_fractions(patches, matched, origin, origin)
        matches[0] += fractions.clip(-1, 1)
    kept = np.flatnonzero(complete & (np.abs(fractions) < tuning.SETTLED))
    kept = kept[_is_supported(points[:, kept], (matches - points)[:, kept], spacing)]
    greys = left.windows(points - 1.5, (4, 4)).mean(axis=(1, 2))
    ties = Ties(left.placement.to_image(points), right.placement.to_image(matches), weights, greys)
    return ties.chosen(kept)


def _is_supported(points: Array, offsets: Array, spacing: int) -> Array:
    """Returns which matches have neighbours with the same row offset, and a height that is near their own."""
    neighbours = np.zeros(points.shape[1], int)
    for first in range(0, len(neighbours), _COMPARED_AT_ONCE):
        some = slice(first, first + _COMPARED_AT_ONCE)
        squares = ((points[:, some, None] - points[:, None]) ** 2).sum(axis=0)
        is_near = (squares > (PATCH / 2) ** 2) & (squares < (tuning.NEIGHBOUR_SPACINGS * spacing) ** 2)
        ours, others = np.nonzero(is_near)
        rows, columns = np.abs(offsets[:, first + ours] - offsets[:, others])
        agrees = (rows < tuning.TOLERANCE) & (columns < 1 + tuning.STEEPEST * np.sqrt(squares[is_near]))
        neighbours[some] = np.bincount(ours[agrees], minlength=len(squares))
    return neighbours >= tuning.LEAST_NEIGHBOURS
