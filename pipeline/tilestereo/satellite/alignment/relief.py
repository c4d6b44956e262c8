"""Finds the sideways shift between two windows of heights, as far as their relief fixes it.

A shift is (rows, columns) in cells: `fixed` has at `place + shift` what `moving` has at `place`.
"""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.alignment import tuning

_MODE_STEPS = 8
_SAMPLE = 4096  # values that are enough for a median


class Sideways(NamedTuple):
    """A shift, which has no part outside its directions."""

    shift: Array  # (2)
    directions: Array  # (0, 1 or 2; 2): the unit vectors along which the relief fixes it
    sigmas: Array  # its standard deviation along each, in cells

    def allows(self, shift: Array) -> bool:
        """Returns whether another shift agrees with this one."""
        misses = np.abs(self.directions @ (shift - self.shift))
        return bool((misses <= tuning.AGREEMENT + tuning.SHIFT_SIGMAS * self.sigmas).all())


UNFIXED = Sideways(np.zeros(2), np.empty((0, 2)), np.empty(0))


def sideways_shift(moving: Array, fixed: Array, reach: int) -> Sideways:
    """Returns the shift, of at most about `reach` cells each way, between two float32 windows."""
    if min(moving.shape) < tuning.LEAST_SIDE or not reach:
        return UNFIXED
    best = UNFIXED
    levels = [(moving, fixed)]
    # Small features show at the first size that is searched, and gentle hills only once the noise is gone.
    while len(best.directions) < 2:
        is_last = min(levels[-1][0].shape) < 2 * tuning.LEAST_HALVED_SIDE
        if is_last or levels[-1][0].size <= tuning.COARSE_CELLS:
            best = max(best, _coarse_to_fine(levels, reach), key=lambda found: len(found.directions))
        if is_last:
            break
        levels.append((_halved(levels[-1][0]), _halved(levels[-1][1])))
    return best


def _coarse_to_fine(levels: list[tuple[Array, Array]], reach: int) -> Sideways:
    """Searches the last of these ever smaller pairs of windows, and refines the shift in each."""
    moving, fixed = levels[-1]
    factor = 2 ** (len(levels) - 1)
    shift = _best_correlated(moving, fixed, math.ceil(reach / factor))
    directions = _fixed_directions(moving, moved(fixed, shift))
    if not directions.size:
        return UNFIXED
    found = _refined(moving, fixed, directions.T @ directions @ shift, directions)
    if found is None:
        return UNFIXED
    for level in reversed(levels[:-1]):
        found = Sideways(2 * found.shift, directions, 2 * found.sigmas)
        found = _refined(*level, found.shift, directions) or found  # holes may hide all walls at full size
    return found if np.abs(found.shift).max() <= math.sqrt(2) * reach + factor else UNFIXED


def _sample(values: Array) -> Array:
    """Returns a few thousand of the values that are not NaN."""
    values = values[np.isfinite(values)]
    return values[:: values.size // _SAMPLE + 1]


def slope_of(heights: Array) -> Array:
    """Returns the median rise a row and a column, (2)."""
    slope = np.zeros(2)
    for axis, lines in enumerate([heights[::2, ::4], heights.T[::2, ::4]]):
        lag = len(lines) // 8 + 1
        rises = _sample(lines[lag:] - lines[:-lag])
        slope[axis] = np.median(rises) / (2 * lag) if rises.size else 0
    return slope


def mode_of(values: Array, weights: Array, widths: float = tuning.MODE_WIDTHS) -> float:
    """Returns the value around which most weight lies. Trees over bare earth would move a median."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    starts = np.linspace(0, 1 - tuning.MODE_SHARE, 64)
    lows, highs = np.interp([starts, starts + tuning.MODE_SHARE], shares, values[order])
    densest = np.argmin(highs - lows)
    mode = (lows[densest] + highs[densest]) / 2
    width = max(widths * (highs[densest] - lows[densest]), tuning.LEAST_NOISE)
    for _ in range(_MODE_STEPS):
        mode = np.average(values, weights=weights * (1 - ((values - mode) / width) ** 2).clip(min=0) ** 2)
    return float(mode)


def _halved(heights: Array) -> Array:
    """Returns the median of each 2 x 2 cells that has a height."""
    rows, columns = (side // 2 * 2 for side in heights.shape)
    a, b, c, d = (heights[y:rows:2, x:columns:2] for y in (0, 1) for x in (0, 1))
    halved: Array = (np.fmax(np.fmin(a, b), np.fmin(c, d)) + np.fmin(np.fmax(a, b), np.fmax(c, d))) / 2
    return halved


def moved(heights: Array, shift: Array) -> Array:
    """Returns the heights at each cell plus `shift`, by linear interpolation. Holes do not grow."""
    for offset in shift.tolist():  # each pass works down the columns and then transposes
        whole = round(offset)
        nearest = _rows_from(heights, whole)
        if offset != whole:
            rise = _rows_from(heights, whole + (1 if offset > whole else -1)) - nearest
            np.add(nearest, abs(offset - whole) * rise, out=nearest, where=np.isfinite(rise))
        heights = nearest.T
    return heights


def _rows_from(heights: Array, first: int) -> Array:
    """Returns as many rows, starting at `first`, with NaN for those outside."""
    rows = np.full_like(heights, np.nan)
    count = max(0, len(heights) - abs(first))
    rows[max(0, -first) :][:count] = heights[max(0, first) :][:count]
    return rows


def _smoothed(heights: Array, known: Array) -> Array:
    """Returns the heights at `known` cells blurred by (1, 2, 1) each way, without the outermost cells."""
    both = np.stack([np.where(known, heights, 0), known], dtype=np.float32)
    both = both[:, :-1] + both[:, 1:]
    both = both[:, :-1] + both[:, 1:]
    both = both[..., :-1] + both[..., 1:]
    both = both[..., :-1] + both[..., 1:]
    with np.errstate(invalid="ignore"):
        smoothed: Array = both[0] / both[1]
    return smoothed


def _gradients(heights: Array, stride: int = 1) -> Array:
    """Returns (2, ...): the rise a row and a column at every `stride`-th cell but the outermost."""
    inner = slice(1, -1, stride)
    down = heights[2::stride, inner] - heights[:-2:stride, inner]
    across = heights[inner, 2::stride] - heights[inner, :-2:stride]
    gradients: Array = np.stack([down, across]) / 2
    return gradients


def _features(heights: Array) -> tuple[Array, Array]:
    """Returns the gradients, (2, ...), with a mean of 0 and 0 in holes, and where they are known.

    Steep ones are limited, so that a few walls or false heights do not outweigh all else.
    """
    # Smoothing first would bend a slope at the edge of each hole, and alike in both windows.
    gradients = np.stack([_smoothed(each, np.isfinite(each)) for each in _gradients(heights)])
    lengths = np.sqrt((gradients * gradients).sum(axis=0))
    known = np.isfinite(lengths)
    if known.any():
        usual = max(float(np.median(_sample(lengths))), tuning.LEAST_NOISE)
        gradients /= np.maximum(1, lengths / (tuning.STEEPEST * usual))
        gradients -= gradients.mean(axis=(1, 2), where=known, keepdims=True)
    return np.where(known, gradients, 0), known


def _best_correlated(moving: Array, fixed: Array, reach: int) -> Array:
    """Returns the shift in whole cells at which the gradients correlate best, where both are known."""
    reach = min(reach, max(moving.shape))
    shape = [-(-(side + reach) // 16) * 16 for side in moving.shape]
    spectra = []
    for heights in (moving, fixed):
        gradients, known = _features(heights)
        spectra.append(np.fft.rfft2([*gradients, (gradients * gradients).sum(axis=0), known], shape))
    a, b = spectra[0].conj(), spectra[1]
    sums = np.fft.irfft2([a[0] * b[0] + a[1] * b[1], a[2] * b[3], a[3] * b[2], a[3] * b[3]], shape)
    shifts = np.arange(-reach, reach + 1)
    products, moving_squares, fixed_squares, cells = sums[:, shifts % shape[0]][..., shifts % shape[1]]
    floor = cells.clip(min=1) * tuning.LEAST_RELIEF**2
    scores = products / np.sqrt(np.maximum(moving_squares, floor) * np.maximum(fixed_squares, floor))
    scores[cells < tuning.LEAST_OVERLAP * cells.max()] = -1
    best: Array = shifts[list(np.unravel_index(scores.argmax(), scores.shape))].astype(float)
    return best


def _fixed_directions(moving: Array, fixed: Array) -> Array:
    """Returns (0, 1 or 2; 2): the directions in which aligned windows share more relief than chance gives.

    Chance is measured from the spectra (Bartlett's formula), since neighbouring cells share their errors.
    """
    both = np.isfinite(moving + fixed)
    a, known = _features(np.where(both, moving, np.nan))
    b, _ = _features(np.where(both, fixed, np.nan))
    cells = np.count_nonzero(known)
    products = np.einsum("iyx,jyx->ij", a, b, dtype=float)
    strengths, axes = np.linalg.eigh((products + products.T) / 2)
    least = max(cells * tuning.LEAST_RELIEF**2, tuning.LEAST_RELIEF_RATIO * strengths.max())
    directions = []
    for strength, axis in zip(strengths, axes.T, strict=True):
        if strength > least:
            ours, theirs = (axis[0] * each[0] + axis[1] * each[1] for each in (a, b))
            unexplained = ours - theirs * strength / (theirs * theirs).sum()
            spectra = np.fft.fft2([unexplained, theirs])
            chance = math.sqrt((np.abs(spectra[0] * spectra[1]) ** 2).mean() / cells)
            if strength > tuning.RELIEF_SIGMAS * chance:
                directions.append(axis)
    return np.reshape(directions, (-1, 2))


def _refined(moving: Array, fixed: Array, shift: Array, directions: Array) -> Sideways | None:
    """Improves a shift along some directions by robust least squares on the heights, if they allow it."""
    gain = 1.0
    last_step = move = np.zeros(len(directions))
    for _ in range(tuning.MOST_STEPS):
        solved = _step(moving, moved(fixed, shift), directions)
        if solved is None:
            return None
        step, sigmas = solved
        # With many outliers a step goes only part of the way. The last move shows which part.
        if move.any():
            gain = float((last_step - step) @ move / (move @ move))
            gain = min(max(gain, tuning.LEAST_GAIN), tuning.MOST_GAIN)
        last_step = step
        move = (step / gain).clip(-tuning.LONGEST_STEP, tuning.LONGEST_STEP)
        shift = shift + move @ directions
        if np.abs(move).max() < tuning.SETTLED:
            break
    return Sideways(shift, directions, sigmas / min(gain, 1))


def _step(moving: Array, fixed: Array, directions: Array) -> tuple[Array, Array] | None:
    """Returns the shift along each direction between nearly aligned windows, and its standard deviation."""
    both = np.isfinite(moving + fixed)
    moving, fixed = _smoothed(moving, both), _smoothed(fixed, both)
    stride = 2 if moving.size > tuning.COARSE_CELLS else 1
    rises = (fixed - moving)[1:-1:stride, 1:-1:stride]
    ours, theirs = _gradients(moving, stride), _gradients(fixed, stride)
    shared = (ours * theirs).sum(axis=0)
    known = np.isfinite(shared + rises)
    if np.count_nonzero(known) < tuning.LEAST_SIDE**2:
        return None
    sample = _sample(rises)
    middle = mode_of(sample, np.ones(sample.size), tuning.ROUGH_MODE_WIDTHS)
    # The lower quartile, since most cells may be trees that only one window has.
    noise = max(float(np.percentile(np.abs(sample - middle), 25)), tuning.LEAST_NOISE)

    # On a wall, an error in place is a large error in height.
    variances = noise**2 + tuning.PLACE_ERROR**2 * shared.clip(min=0)
    rises = np.where(known, rises - middle, 0)
    damping = np.where(known, 1 / (1 + rises * rises / (tuning.OUTLIER**2 * variances)), 0)
    weights = np.where(known, damping * damping / variances, 0)  # those of Geman and McClure
    ours, theirs = (np.where(known, each, 0) for each in (ours, theirs))
    theirs -= (weights * theirs).sum(axis=(1, 2), keepdims=True) / weights.sum()  # the height is free too

    # One window's gradients times the other's: the noise of either would pass for relief in its own square.
    weighted = weights * theirs
    normal = directions @ np.einsum("iyx,jyx->ij", weighted * damping, ours) @ directions.T
    if np.linalg.eigvalsh(normal + normal.T).min() <= 0:
        return None
    pulls = weighted * rises
    for axis in (1, 2):
        starts = np.linspace(0, pulls.shape[axis], tuning.PARTS, endpoint=False).astype(int)
        pulls = np.add.reduceat(pulls, starts, axis)
    parts = -np.linalg.solve(normal, directions @ pulls.reshape(2, -1))
    sigmas = parts.std(axis=1) * tuning.PARTS
    return parts.sum(axis=1), np.maximum(sigmas, tuning.LEAST_SIGMA)
