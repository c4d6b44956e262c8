"""Registering a surface model to a reference: the shift that puts most cells within a metre of it.

No shift is taken to predict its neighbours' scores, since one cell can decide at a wall. Instead the search
is successive halving (Jamieson and Talwalkar, AISTATS 2016): every shift is tried on a few random cells, and
the better ones again on more, until the last few have been tried on all.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array

TOLERANCE = 1.0  # m; a height is right if it is no further than this from the reference

_FIRST_CELLS = 384  # with a height, on which every shift is tried
_SPARSEST = 1 / 16  # the share of a model's cells with a height, below which that sample grows no more
_FACTOR = 4  # by which each round has fewer shifts, and more cells
_FINALISTS = 4  # the fewest shifts that a round keeps
_MOST_STEPS = 50  # to each side in the first round; a longer reach starts on a lattice of shifts
_BATCH = 2**19  # differences that are held at once
_TIE_RESOLUTION = 0.001  # m


class Shift(NamedTuple):
    """What brings a model onto a reference: reference[y, x] is about model[y - rows, x - columns] + up."""

    rows: int = 0
    columns: int = 0
    up: float = 0.0  # m


class Patch(NamedTuple):
    """A window of the reference's grid, as heights in metres with NaN for no value."""

    reference: Array  # (y, x)
    model: Array  # larger on each side by the reach of the search


class _Differences:
    """The patches' cells in a random order, from which any shift is scored on any number of cells."""

    def __init__(self, patches: Sequence[Patch], reach: tuple[int, int]) -> None:
        # The models lie one below the other, so that a shift is one offset to every cell's index.
        self._width = max(patch.model.shape[1] for patch in patches)
        stacked = np.full((sum(len(patch.model) for patch in patches), self._width), np.nan, np.float32)
        indices = []
        heights = []
        top = 0
        for reference, model in patches:
            stacked[top : top + len(model), : model.shape[1]] = model
            rows, columns = np.nonzero(np.isfinite(reference))
            indices.append((top + reach[0] + rows) * self._width + reach[1] + columns)
            heights.append(reference[rows, columns])
            top += len(model)
        self._model = stacked.ravel()
        self._indices = np.concatenate(indices)
        self._heights = np.concatenate(heights).astype(np.float32)
        self.cells = len(self._indices)
        self._ranks = np.random.default_rng(0).permutation(self.cells)
        self.share_with_height = float(np.isfinite(self._model[self._indices]).mean())

    def scores(self, shifts: Array, cells: int) -> tuple[Array, Array]:
        """Returns each shift's score, of which the highest is best, and its median difference in metres.

        Args:
            shifts: (n, 2) rows and columns.
            cells: How many of the cells to use.
        """
        is_used = self._ranks < cells
        indices = self._indices[is_used]
        heights = self._heights[is_used]
        offsets = shifts @ (self._width, 1)
        batches = np.array_split(offsets, min(len(offsets), math.ceil(len(offsets) * len(indices) / _BATCH)))
        results = [_score(heights - self._model.take(indices - batch[:, None])) for batch in batches]
        scores, medians = np.concatenate(results, axis=1)
        return scores, medians


def _score(differences: Array) -> tuple[Array, Array]:
    """Returns the score and the median of each row of differences, in which NaN is a hole.

    A score is the number of cells that are right. It is less by a fraction for their mean error, which
    decides between shifts that tie, as they do on smooth ground.
    """
    differences.sort(axis=1)  # NaN comes last
    known = np.count_nonzero(~np.isnan(differences), axis=1)
    rows = np.arange(len(differences))
    medians = (differences[rows, (known - 1) // 2] + differences[rows, known // 2]) / 2
    errors = np.abs(differences - medians[:, None])
    is_right = errors <= TOLERANCE
    right = np.count_nonzero(is_right, axis=1)
    mean_errors = errors.sum(axis=1, where=is_right, dtype=np.float64) / np.maximum(right, 1)
    rounded = np.round(mean_errors / _TIE_RESOLUTION) * _TIE_RESOLUTION
    return right - rounded / (2 * TOLERANCE), medians


def _ranked(shifts: Array, scores: Array) -> Array:
    """Returns the indices of (n, 2) shifts from the best to the worst. Of equals, the shorter is better."""
    return np.lexsort((np.square(shifts).sum(axis=1), -scores))


def _lattice(around: Array, step: int, steps: Sequence[int], reach: tuple[int, int]) -> Array:
    """Returns the (n, 2) shifts within `reach` that lie so many `steps` down and across from `around`."""
    moves = itertools.product(*(range(-count, count + 1) for count in steps))
    shifts = around + step * np.array(list(moves))
    within: Array = shifts[(np.abs(shifts) <= reach).all(axis=1)]
    return within


def _best_of(shifts: Array, differences: _Differences) -> Array:
    """Returns the best of (n, 2) shifts, by successive halving."""
    cells = round(_FIRST_CELLS / max(differences.share_with_height, _SPARSEST))
    while True:
        scores, _ = differences.scores(shifts, cells)
        shifts = shifts[_ranked(shifts, scores)]
        if cells >= differences.cells:
            best: Array = shifts[0]
            return best
        shifts = shifts[: max(_FINALISTS, len(shifts) // _FACTOR)]
        cells *= _FACTOR


def register(patches: Sequence[Patch], reach: tuple[int, int]) -> Shift:
    """Returns the whole-cell shift that, with its median difference in height, makes most cells right.

    Args:
        patches: At least one, in which the model and the reference both have a height at some shift.
        reach: The most rows and columns of a shift, in either direction.
    """
    differences = _Differences(patches, reach)
    step = max(1, math.ceil(max(reach) / _MOST_STEPS))
    best = _best_of(_lattice(np.zeros(2, int), step, [side // step for side in reach], reach), differences)
    # Climb from there on all the cells, which also finds the shifts between those of a lattice.
    while True:
        shifts = _lattice(best, step, (1, 1), reach)
        scores, medians = differences.scores(shifts, differences.cells)
        winner = _ranked(shifts, scores)[0]
        if (shifts[winner] != best).any():
            best = shifts[winner]
        elif step > 1:
            step = math.ceil(step / 2)
        else:
            return Shift(int(best[0]), int(best[1]), float(np.nan_to_num(medians[winner])))
