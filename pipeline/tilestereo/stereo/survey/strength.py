"""The model's strength: more where the views differ, as from two dates, and less where the ground slopes.

A strong model averages the differences away, but it turns a slope into terraces. The mismatch measures the
first, as a matching cost, and the tilt the second, in pixels of disparity for each pixel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.units import ABSENT

SLOPE_SUMS_SHAPE = (2, 2, 2)  # (down or across, slopes or their products, the sum or its number of terms)


class _Rises(NamedTuple):
    """The changes of disparity over one baseline."""

    values: Array  # in SUBPIXEL steps; zero where not known
    known: Array  # whether both ends have a match, with no edge in depth between them
    unit: int  # the value that a slope of 1 gives


def _rises(lines: Array, baseline: int, factor: int) -> _Rises:
    """Returns the rises from each line of a coarse map to the one `baseline` further."""
    before = lines[:-baseline]
    after = lines[baseline:]
    unit = baseline * factor * SUBPIXEL
    rises = after - before
    known = (before != ABSENT) & (after != ABSENT) & (np.abs(rises) <= round(tuning.MAX_SLOPE * unit))
    return _Rises(np.where(known, rises, 0), known, unit)


def _sum_of_slopes(lines: Array, factor: int) -> list[float]:
    """Returns the absolute sum of the slopes from line to line, which shows a tilt, and their number."""
    rises = _rises(lines, tuning.TILT_BASELINE, factor)
    return [abs(int(rises.values.sum())) / rises.unit, int(np.count_nonzero(rises.known))]


def _sum_of_products(lines: Array, factor: int) -> list[float]:
    """Returns the sum of the products of nearby slopes, which shows hills, and their number."""
    rises = _rises(lines, tuning.HILL_BASELINE, factor)
    lag = tuning.HILL_LAG
    products = rises.values[lag:] * rises.values[:-lag]
    known = rises.known[lag:] & rises.known[:-lag]
    return [int(products.sum()) / rises.unit**2, int(np.count_nonzero(known))]


def slope_sums(coarse: Array, factors: tuple[int, int]) -> Array:
    """Returns one chunk's terms of the tilt, as float64 of SLOPE_SUMS_SHAPE.

    Buildings and trees cancel in both kinds of sum.

    Args:
        coarse: The chunk's coarse map, as `chunk_match` defines it.
        factors: By how much its rows and columns are reduced.
    """
    down, across = factors
    return np.array(
        [
            [_sum_of_slopes(coarse, down), _sum_of_products(coarse, down)],
            [_sum_of_slopes(coarse.T, across), _sum_of_products(coarse.T, across)],
        ]
    )


def tilt_of(by_chunk: Sequence[Array]) -> float | None:
    """Returns the ground's slope from the chunks' `slope_sums`, or None if too little has matched to tell."""
    total = sum(by_chunk, np.zeros(SLOPE_SUMS_SHAPE))
    sums = total[:, :, 0]
    counts = total[:, :, 1]
    if counts.min() < tuning.MIN_SAMPLES:
        return None
    mean_slope, mean_product = (sums / counts).max(axis=0).tolist()  # each in its steeper direction
    hill_slope = math.sqrt(max(mean_product, 0)) - tuning.TOWN_HILLINESS
    return round(max(float(mean_slope), hill_slope), 3)


def mismatch_of(costs: Array) -> float | None:
    """Returns the median of blocks' mean costs, which are exact in binary, or None if they are too few."""
    if len(costs) < tuning.MIN_SAMPLES:
        return None
    return float(np.sort(costs)[len(costs) // 2])


def may_rise(tilt: float | None) -> bool:
    """Returns whether the ground is level enough for a strength above 1."""
    return tilt is not None and tilt < tuning.STREET_TILT


def chosen(mismatch: float | None, tilt: float | None) -> float:
    """Returns the strength in tenths, which is 1 unless both measures are known."""
    if mismatch is None or tilt is None:
        return 1.0
    excess = mismatch - tuning.USUAL_MISMATCH - tuning.MISMATCH_PER_TILT * tilt
    strength = 1 + excess / tuning.MISMATCH_PER_STRENGTH
    return round(min(max(1.0, strength), tuning.MAX_STRENGTH), 1)
