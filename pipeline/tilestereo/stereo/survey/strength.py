"""The model's strength: more where the views differ, as from two dates, and less where the ground is tilted.

A strong model averages the differences away, but it turns a slope into terraces.
"""

from collections.abc import Sequence

import numpy as np

from tilestereo.stereo.units import ABSENT, NO_DATA, SUBPIXEL, Array

_BASELINE = 12  # reduced pixels over which a slope is taken
_STEEPEST = 0.4  # anything steeper is an edge in depth
_FEWEST = 32  # pairs of pixels, or blocks
_USUAL_COST, _COST_A_UNIT, _COST_A_TILT = 14, 6, 150
_STREET, _STRONGEST = 0.09, 3.0


def slopes(found: Array, factors: tuple[int, int]) -> Array:
    """Of a chunk's coarse matches, down and across: the size of the slopes' sum, and their number.

    They are summed with their signs, so that buildings and trees cancel and the ground's tilt is left.
    """
    sums = []
    for lines, factor in zip((found, found.T), factors, strict=True):
        before, after, unit = lines[:-_BASELINE], lines[_BASELINE:], _BASELINE * factor * SUBPIXEL
        rises = (after - before)[(before != ABSENT) & (after != ABSENT)]
        most = round(_STEEPEST * unit)
        sums.append((abs(int(rises.clip(-most, most).sum())) / unit, len(rises)))
    return np.array(sums)


def tilt_of(by_chunk: Sequence[Array]) -> float | None:
    """Disparity for each pixel in the steeper direction, or None if too little has matched to tell."""
    sums, counts = sum(by_chunk, np.zeros((2, 2))).T
    return round(float((sums / counts).max()), 3) if counts.min() >= _FEWEST else None


def calmed(grey: Array) -> Array:
    """A 3 x 3 mean at half the contrast, one pixel smaller on each side.

    That takes a sensor's noise out of the cost. It is white, so BP averages it away at any strength.
    """
    total, width = np.where(grey == NO_DATA, np.int32(-(2**24)), grey).ravel(), grey.shape[1]
    for apart in width, 1:  # as one long row, which is far faster; what wraps around is cut off
        total[: -2 * apart] += total[apart:-apart] + total[2 * apart :]
    return np.maximum(total // 18 + 1, NO_DATA).astype(np.uint16).reshape(grey.shape)[:-2, :-2]


def mismatch_of(costs: Array) -> float | None:
    """The median of blocks' mean costs, which are exact in binary."""
    return float(np.sort(costs)[len(costs) // 2]) if len(costs) >= _FEWEST else None


def may_rise(tilt: float | None) -> bool:
    return tilt is not None and tilt < _STREET


def chosen(mismatch: float | None, tilt: float | None) -> float:
    if mismatch is None or tilt is None:
        return 1.0
    excess = (mismatch - _USUAL_COST - _COST_A_TILT * tilt) / _COST_A_UNIT
    return round(min(max(1.0, 1 + excess), _STRONGEST), 1)
