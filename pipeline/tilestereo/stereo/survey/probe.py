"""Finds thin things, which reduction wipes out, at full size on every second row.

Pixels that the coarse disparities do not explain vote, cell by cell, for other disparities at which they meet
pixels of RIGHT that are unexplained too. A disparity that stands out is then tested for a connected shape.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.stereo.energy import features_of
from tilestereo.stereo.kernels import probe as kernels
from tilestereo.stereo.kernels.costs import GRADIENT, PRESENT
from tilestereo.stereo.kernels.probe import BLOCK
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.units import IMAGE_REACH, LANES, Array

_LABELS = 512
_CHANCE = 75  # what two unrelated pixels cost
_EXPLAINED, _GOOD = 36, 40
_MOST_VOTERS, _STRAY_VOTES = 400, 150
_KNOWN = 10  # a disparity this close to those around it is no news
_TESTS, _STANDS_OUT = 16, 1.15
_LEAST_GAIN, _LEAST_SHAPE = 15, 700
_MORE_A_LABEL = 4  # of shape for each label from the known ones: a false find costs more the further it is
_COPY = 0.2
_ONE_SIDED = 12


class _View(NamedTuple):
    features: Array
    cost: Array  # of each pixel at the coarse disparities


def _view(grey: Array) -> _View:
    features = np.ascontiguousarray(features_of(grey)[:, ::2])
    return _View(features, features[PRESENT] * np.uint8(_CHANCE))


def _shape(own: _View, other: _View, rows: slice, columns: slice, shift: int) -> int:
    """How much better than before strokes of 16 pixels, upright or level, match at this shift."""
    there = slice(columns.start + shift, columns.stop + shift)
    ours, theirs = own.features[:, rows, columns], other.features[:, rows, there]
    rise = np.abs(ours[GRADIENT].astype(np.int16) - theirs[GRADIENT])
    bits = np.bitwise_count(ours[:GRADIENT] ^ theirs[:GRADIENT]).sum(axis=0, dtype=np.int16)
    gain = np.minimum(own.cost[rows, columns], other.cost[rows, there]) - 4 * bits - 6 * np.minimum(rise, 6)
    gain = gain[1:] + gain[:-1]
    gain = gain[:, 1:] + gain[:, :-1]
    upright, level = gain[2:] + gain[:-2], gain[:, 2:] + gain[:, :-2]
    strokes = np.maximum((upright[4:] + upright[:-4])[:, 3:-3], (level[:, 4:] + level[:, :-4])[3:-3])
    return int(np.maximum(strokes - 16 * _LEAST_GAIN, 0).sum()) // 16


def _repeats(other: _View, rows: slice, columns: slice, shift: int, known: tuple[int, int]) -> bool:
    """Whether RIGHT at this shift is a copy of itself between the `known` shifts, as in a mosaic."""

    def profile(first: int, last: int) -> Array:
        rises = other.features[GRADIENT, rows, columns.start + first : columns.stop + last]
        return np.asarray((rises.astype(np.int32) - 128).sum(axis=0))

    there = profile(shift, shift)
    elsewhere = sliding_window_view(profile(*known), len(there))
    return bool(np.abs(elsewhere - there).sum(axis=1).min() < _COPY * np.abs(there).sum())


def _explain(own: _View, other: _View, guide: Array, first: int) -> None:
    starts = np.arange(0, own.cost.shape[1], BLOCK) - guide - LANES // 2 - first
    work = np.empty((BLOCK * BLOCK // 2, LANES), np.int16)
    kernels.explain(own.features, other.features, starts.astype(np.int32, "C"), work, own.cost, other.cost)


def _heights(own: _View, other: _View, guide: Array, tops: Array, first: int, cell: int) -> Array:
    """For each cell, how far the votes for each disparity from `tops` down stand out from the rest."""
    width = own.cost.shape[1]
    _explain(own, other, guide, first)
    # What has no counterpart is unexplained too, and in a wide border of it chance would find things.
    rows = np.arange(BLOCK // 4, len(own.cost), BLOCK // 2)[:, None]
    has_counterpart = other.features[PRESENT, rows, np.arange(BLOCK // 2, width, BLOCK) - guide - first]
    own.cost[:] *= has_counterpart.repeat(BLOCK // 2, 0).repeat(BLOCK, 1)
    other.features[PRESENT] = other.cost > _EXPLAINED
    starts = np.arange(0, width, cell) - tops - first
    votes = np.zeros((*tops.shape, _LABELS), np.int16)
    voters, rules = (own.cost > _EXPLAINED).view(np.uint8), (cell, _GOOD, _MOST_VOTERS)
    kernels.vote(
        own.features,
        other.features,
        voters,
        starts.astype(np.int32, "C"),
        rules,
        np.zeros(_LABELS, np.uint8),
        votes,
    )
    heights: Array = votes + (np.roll(votes, 1, 2) + np.roll(votes, -1, 2)).astype(np.float32) / 2
    heights /= np.sort(heights, axis=2)[:, :, _LABELS * 9 // 10, None] + _STRAY_VOTES
    return heights


def _peaks(votes: Array, news: Array) -> Iterator[tuple[int, int, int]]:
    """The cells whose best new label stands out most, each with that label."""
    votes = votes * news
    labels, heights = votes.argmax(axis=2), votes.max(axis=2)
    for index in np.argsort(-heights, axis=None, kind="stable")[:_TESTS]:
        row, column = divmod(int(index), votes.shape[1])
        if heights[row, column] > _STANDS_OUT:
            yield row, column, int(labels[row, column])


def block_costs(left: Array, right: Array, guide: Array, first: int) -> Array:
    """The mean cost of each BLOCK square at its best disparity near `guide`, or NaN where data is missing.

    `right` starts at column `first` of `left`, and both have IMAGE_REACH to spare.
    """
    own, other = _view(left), _view(right)
    own.cost[:] = 255
    _explain(own, other, guide, first)
    rows, columns = guide.shape
    costs, present = (
        plane.reshape(rows, -1, columns * BLOCK).sum(axis=1).reshape(rows, columns, -1).mean(axis=2)
        / (BLOCK // 2)
        for plane in (own.cost, own.features[PRESENT])
    )
    return np.where(present == 1, costs, np.nan)


def thin_things(left: Array, right: Callable[[int, int], Array], guide: Array, cell: int) -> Array:
    """Rows of (y, x, disparity), one for the middle of each cell in which something was found.

    `left` is whole cells, `right` gives the same rows between two columns, and both have IMAGE_REACH to
    spare. `guide` has a disparity for every BLOCK square.
    """
    blocks, width = cell // BLOCK, left.shape[1] - 2 * IMAGE_REACH
    by_cell = guide.reshape(-1, blocks, width // cell, blocks)
    lows, highs = by_cell.min(axis=(1, 3)), by_cell.max(axis=(1, 3))
    # Where disparities have one sign, nearer things lie further from zero, and nothing lies past it.
    least, median, most = np.percentile(guide, [5, 50, 95], method="nearest").tolist()
    side = (median >= _ONE_SIDED and least > -_KNOWN) - (median <= -_ONE_SIDED and most < _KNOWN)
    middles = by_cell[:, blocks // 2, :, blocks // 2]
    outwards = side * np.maximum(_LABELS // 4, _LABELS // 2 - np.abs(middles))
    tops = middles + _LABELS // 2 + outwards
    first = -max(int(tops.max()), int(highs.max()) + LANES)
    last = width - min(int(tops.min()) - _LABELS, int(lows.min()) - LANES)
    own, other = _view(left), _view(right(first, last))
    heights = _heights(own, other, guide, tops, first, cell)

    disparities = tops[:, :, None].astype(np.int32) - np.arange(_LABELS, dtype=np.int32)
    low = over_square(np.minimum, np.pad(lows, 1, "edge"), 1)[:, :, None]
    high = over_square(np.maximum, np.pad(highs, 1, "edge"), 1)[:, :, None]
    distance = np.maximum(low - disparities, disparities - high)
    news = (distance > _KNOWN) & (side * disparities >= 0)
    lowest, highest = int(lows.min()) - _KNOWN, int(highs.max()) + _KNOWN
    elsewhere = (disparities >= lowest) & (disparities <= highest)
    found = []
    for peak in (*_peaks(heights, news & ~elsewhere), *_peaks(heights, news & elsewhere)):
        y, x, disparity = peak[0] * cell + cell // 2, peak[1] * cell + cell // 2, int(disparities[peak])
        rows = slice(max(0, y - cell) // 2, (y + cell) // 2)
        place = rows, slice(max(0, x - cell), min(width, x + cell)), -disparity - first
        if _shape(own, other, *place) >= _LEAST_SHAPE + _MORE_A_LABEL * distance[peak] and (
            elsewhere[peak] or not _repeats(other, *place, (-highest - first, -lowest - first))
        ):
            found.append((y, x, disparity))
    return np.array(found, np.int64).reshape(-1, 3)
