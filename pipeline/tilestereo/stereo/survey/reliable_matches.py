"""Solves a strip of a reduced image by BP, and keeps only the matches that chance would not give.

A map of disparities here is int32 over a strip without its halo, in SUBPIXEL steps, with ABSENT for no match.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.field import Decision, Field
from tilestereo.mrf.kernels import trws
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.matching.energy import build_field, build_skewed_field, columns_met
from tilestereo.stereo.matching.kernels import fused_trws
from tilestereo.stereo.matching.kernels.cross_check import flag_speckles
from tilestereo.stereo.matching.skewed_field import SkewedField
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.survey.kernels.agreement import agreement
from tilestereo.stereo.survey.strips import Strip
from tilestereo.stereo.units import ABSENT, IMAGE_REACH, NO_DATA

_PASSES = 2  # one forwards and one back


class LabelRange(NamedTuple):
    """The whole disparities to search, from `low` to `high` inclusive."""

    low: int
    high: int
    preferred: int | None = None  # of equal matches, the closest to this one wins


class ReliableMatches(NamedTuple):
    """The matches of a strip of LEFT that passed every test."""

    disparity: Array
    # Computes the share of pixels whose detail agrees at their best disparity, whether that leads or not.
    agreeing_share: Callable[[], float]


def matched_share(disparity: Array) -> float:
    """Returns the share of a map's pixels that have a match."""
    return float(np.count_nonzero(disparity != ABSENT) / max(1, disparity.size))


def _solve_with_bias(own: Array, other: Array, sign: int, bias: Array, shape: tuple[int, int]) -> Decision:
    """Runs BP with `bias[label]` added to every pixel's costs, which needs the kernel that stores them."""
    labels = len(bias)
    memory = aligned_empty((Field.bytes_needed(*shape, labels),), np.uint8)
    field = build_field(own, other, sign, labels, tuning.COARSE_COST, tuning.COARSE_SMOOTHNESS, memory)
    row_bias = np.zeros(field.costs.shape[1:], np.uint8)
    row_bias[:, :labels] = bias
    np.add(field.costs, row_bias, out=field.costs)
    for number in range(_PASSES):
        is_backwards = number == 1
        for incoming in field.border(far=is_backwards):
            incoming[:] = 0
        decision = trws.sweep(field, number, decide=is_backwards)
    return decision


def _solve_fused(own: Array, other: Array, sign: int, labels: int, shape: tuple[int, int]) -> Decision:
    """Runs BP with the fast kernel, which computes the costs as it goes."""
    memory = aligned_empty((SkewedField.bytes_needed(*shape, labels, _PASSES),), np.uint8)
    field = build_skewed_field(
        own, other, sign, labels, tuning.COARSE_COST, tuning.COARSE_SMOOTHNESS, memory, _PASSES
    )
    for number in range(_PASSES):
        for incoming in field.border(far=number == 1):
            incoming[:] = 0
        decision = fused_trws.sweep(field, number)
    return decision


def solve(own: Strip, other: Strip, start: int, stop: int, sign: int, searched: LabelRange) -> Decision:
    """Returns the best disparity of each pixel in some columns of one view, and its margin.

    Args:
        own: The view to solve.
        other: The other view.
        start: The first column of `own` to solve.
        stop: The column after the last.
        sign: Column x of `own` meets column x + sign * disparity of `other`.
        searched: The disparities to try.
    """
    labels = searched.high - searched.low + 1
    own_grey = own.cut(start, stop)
    other_grey = other.cut(*columns_met(start, stop, searched.low, labels, sign))
    inner = own_grey[IMAGE_REACH:-IMAGE_REACH, IMAGE_REACH:-IMAGE_REACH]
    if searched.preferred is None:
        position, margin = _solve_fused(own_grey, other_grey, sign, labels, inner.shape)
    else:
        distances = np.abs(np.arange(labels) + searched.low - searched.preferred)
        bias = distances // tuning.LABELS_PER_COST
        position, margin = _solve_with_bias(own_grey, other_grey, sign, bias, inner.shape)
    position += searched.low * SUBPIXEL
    position[inner == NO_DATA] = ABSENT
    return Decision(position, margin)


def keep_regions(disparity: Array, flags: Array) -> Array:
    """Returns the matches whose uint8 `flags` are zero and that form large regions. It adds to `flags`."""
    flag_speckles(disparity, flags, np.zeros_like(flags), np.empty(tuning.MIN_REGION, np.int64))
    return np.where(flags == 0, disparity, np.int32(ABSENT))


def _agreement(left: Strip, right: Strip, searched: LabelRange, disparity: Array) -> Array:
    """Returns as float32 by how many standard deviations the detail around each match agrees."""
    # A sub-pixel disparity can lie just outside the range, and is read between two columns.
    right_start = left.start - searched.high - 1
    right_stop = left.stop - searched.low + 2
    left_grey = left.cut(left.start, left.stop)
    right_grey = right.cut(right_start, right_stop)
    table = np.zeros(np.add(disparity.shape, 2 * tuning.AGREEMENT_RADIUS + 1), np.int64)
    scores = np.empty(disparity.shape, np.float32)
    agreement(left_grey, right_grey, disparity, left.start - right_start, table, scores)
    scores[disparity == ABSENT] = 0
    return scores


def _is_doubtful(matches: Array, searched: LabelRange) -> Array:
    """Returns where chance could well have given a match: among many labels, or with few others around."""
    share = matched_share(matches)
    if searched.high - searched.low >= tuning.MANY_LABELS or share <= tuning.SCANT_SHARE:
        return np.ones(matches.shape, bool)
    if share >= tuning.MOSTLY_MATCHED_SHARE:
        return np.zeros(matches.shape, bool)
    radius = tuning.LONELY_RADIUS
    around = over_square(np.add, np.pad(matches != ABSENT, radius, "reflect").astype(np.int16), radius)
    return around <= tuning.LONELY_SHARE * (2 * radius + 1) ** 2


def match_left(left: Strip, right: Strip, searched: LabelRange, is_faint: Array) -> ReliableMatches:
    """Returns the matches of LEFT that lead by a margin, form regions, and agree in their detail.

    The last test is needed because BP finds smooth regions in any noise. There the views' second differences
    have the same sign at little more than half the pixels. Where the bool `is_faint` is set, as on water and
    cloud, a match needs more.
    """
    best, margin = solve(left, right, left.start, left.stop, -1, searched)
    leading = np.where(margin < tuning.MIN_MARGIN, np.int32(ABSENT), best)
    scores = _agreement(left, right, searched, leading)
    scores[is_faint & (scores < tuning.FAINT_MIN_AGREEMENT)] = 0
    reliable = keep_regions(leading, (scores < tuning.MIN_AGREEMENT).astype(np.uint8))
    is_doubtful = _is_doubtful(reliable, searched) & (scores < tuning.SCANT_MIN_AGREEMENT)
    if (is_doubtful & (reliable != ABSENT)).any():
        reliable = keep_regions(reliable, is_doubtful.astype(np.uint8))

    def agreeing_share() -> float:
        return float(np.mean(_agreement(left, right, searched, best) >= tuning.MIN_AGREEMENT))

    return ReliableMatches(reliable, agreeing_share)
