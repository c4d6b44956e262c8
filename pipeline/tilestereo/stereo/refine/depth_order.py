"""Finds whether nearer things have the larger or the smaller disparities.

Swapping or mirroring a pair reverses the answer, and the fill needs it. There are three kinds of evidence.

- Wherever the disparity rises along a row, a gap of pixels in LEFT has no match. The outline of the nearer
  surface lies at one end of the gap, and shows as an edge. At the other end the farther surface just goes on.
- Raised things are small and compact against the ground, so more points stand out towards the camera than
  away from it. This holds from above, and hardly indoors.
- For most cameras, the disparities have one sign, and nearer is further from zero.

The driver imports this module, so it must not import Numba.
"""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine import tuning

Nearer = Literal["larger", "smaller"]


class _Gaps(NamedTuple):
    """Runs of flagged pixels along rows. Each array has one entry a run."""

    row: Array
    start: Array  # the first column
    stop: Array  # one past the last column

    def where(self, kept: Array) -> "_Gaps":
        """Returns the gaps for which `kept` is true."""
        return _Gaps(self.row[kept], self.start[kept], self.stop[kept])


def row_step(pixels: int) -> int:
    """Returns n such that every nth row votes, in an image of this many pixels."""
    step = math.isqrt(pixels) // tuning.VOTE_ROWS
    return max(tuning.VOTE_MIN_ROW_STEP, min(step, tuning.VOTE_MAX_ROW_STEP))


def _find_gaps(flags: Array) -> _Gaps:
    """Returns every run of flagged pixels."""
    height, width = flags.shape
    # An unflagged extra column ends each row's last run, so that all rows can be scanned as one.
    flagged = np.zeros((height, width + 1), bool)
    flagged[:, :-1] = flags != 0
    changes = np.flatnonzero(np.diff(flagged.ravel(), prepend=False))
    rows, columns = np.divmod(changes, width + 1)
    return _Gaps(row=rows[::2], start=columns[::2], stop=columns[1::2])


def _is_solid(disparity: Array, flags: Array, rows: Array, starts: Array) -> Array:
    """Returns whether the VOTE_SURFACE pixels of a row from each start on are matches on one surface."""
    pixels = rows[:, None], starts[:, None] + np.arange(tuning.VOTE_SURFACE)
    is_solid: Array = (np.ptp(disparity[pixels], axis=1) <= tuning.VOTE_SURFACE_SPREAD) & ~flags[pixels].any(
        axis=1
    )
    return is_solid


def _find_occlusions(disparity: Array, flags: Array) -> _Gaps:
    """Returns the gaps between two surfaces that are about as long as the disparity rises across them."""
    gaps = _find_gaps(flags)
    room = tuning.VOTE_SURFACE
    gaps = gaps.where((gaps.start >= room) & (gaps.stop <= flags.shape[1] - room))
    jump = (disparity[gaps.row, gaps.stop] - disparity[gaps.row, gaps.start - 1]) // SUBPIXEL
    length = gaps.stop - gaps.start
    factor = tuning.VOTE_LENGTH_FACTOR
    length_fits = (length <= factor * jump) & (factor * length >= jump)
    gaps = gaps.where((jump >= tuning.VOTE_MIN_JUMP) & length_fits)
    is_solid_before = _is_solid(disparity, flags, gaps.row, gaps.start - room)
    return gaps.where(is_solid_before & _is_solid(disparity, flags, gaps.row, gaps.stop))


def _outline_votes(gaps: _Gaps, grey: Array) -> list[int]:
    """Counts the gaps with a clearly stronger edge at their end, and those with one at their start."""
    # Near things grow a little in the solve, so their outline lies mostly beyond the gap.
    beyond = np.arange(-tuning.VOTE_EDGE_INSIDE, tuning.VOTE_EDGE_BEYOND)
    row = gaps.row[:, None]
    at_start = np.ptp(grey[row, gaps.start[:, None] - 1 - beyond], axis=1)
    at_end = np.ptp(grey[row, gaps.stop[:, None] + beyond], axis=1)
    factor = tuning.VOTE_CONTRAST_FACTOR
    return [
        int(np.count_nonzero(at_end > factor * at_start)),
        int(np.count_nonzero(at_start > factor * at_end)),
    ]


def _peaks_and_pits(lattice: Array) -> list[int]:
    """Counts the points that lie above two opposite neighbours, and those below. A slope has neither.

    Args:
        lattice: float32 (rows, columns): disparities in px, or NaN without a match.
    """
    peaks = 0
    pits = 0
    for distance in tuning.VOTE_PEAK_DISTANCES:
        if min(lattice.shape) <= 2 * distance:
            break
        squares = sliding_window_view(lattice, (2 * distance + 1,) * 2)[:, :, ::distance, ::distance]
        centre = squares[:, :, 1, 1]
        for row, column in (0, 0), (0, 1), (0, 2), (1, 0):
            one = squares[:, :, row, column]
            opposite = squares[:, :, 2 - row, 2 - column]
            peaks += int(np.count_nonzero(centre - np.maximum(one, opposite) > tuning.VOTE_PEAK_HEIGHT))
            pits += int(np.count_nonzero(np.minimum(one, opposite) - centre > tuning.VOTE_PEAK_HEIGHT))
    return [peaks, pits]


def votes(disparity: Array, flags: Array, grey: Array, step: int) -> Array:
    """Counts the evidence on the depth order in some rows of the left view.

    Args:
        disparity: int32 (rows, width), in SUBPIXEL steps.
        flags: uint8, of the same shape: the result of the check.
        grey: uint16, of the same shape: the left image.
        step: The image's rows from one of these to the next.

    Returns:
        (3, 2), which can be summed over chunks: the votes for "larger" and for "smaller" of the outlines,
        of the peaks and pits, and of the signs.
    """
    sampled = np.s_[:: round(tuning.VOTE_SPACING / step), :: tuning.VOTE_SPACING]
    lattice = np.where(flags[sampled] == 0, disparity[sampled] / SUBPIXEL, np.nan).astype(np.float32)
    signs = [np.count_nonzero(lattice > 1), np.count_nonzero(lattice < -1)]
    return np.array(
        [_outline_votes(_find_occlusions(disparity, flags), grey), _peaks_and_pits(lattice), signs]
    )


def _lead(counts: Array, doubt: int) -> float:
    """Returns the lead of "larger" in two counts, from -1 to 1, as if `doubt` more votes were undecided."""
    larger, smaller = counts.tolist()
    return float((larger - smaller) / (larger + smaller + doubt))


def decide(counts: Array) -> Nearer:
    """Returns which disparities are the nearer ones, from the sum of the chunks' `votes`.

    Peaks alone never overrule the sign. Without any evidence it is "larger", as for a rig's left view.
    """
    outlines, peaks, (positive, negative) = counts
    of_peaks = tuning.VOTE_PEAK_GAIN * _lead(peaks, tuning.VOTE_PEAK_DOUBT)
    score = _lead(outlines, tuning.VOTE_OUTLINE_DOUBT)
    score += min(max(of_peaks, -tuning.VOTE_PEAK_LEAD), tuning.VOTE_PEAK_LEAD)
    if positive > tuning.VOTE_ONE_SIGN_FACTOR * negative:
        score += tuning.VOTE_SIGN_LEAD
    elif negative > tuning.VOTE_ONE_SIGN_FACTOR * positive:
        score -= tuning.VOTE_SIGN_LEAD
    else:
        score += tuning.VOTE_USUAL_LEAD
    return "larger" if score > 0 else "smaller"
