"""One pass of TRW-S, reweighted sequential min-sum BP, over stored costs, in explicit vectors of int16.

The method is that of Kolmogorov, "Convergent Tree-Reweighted Message Passing for Energy Minimization", PAMI
2006. `mrf.reference` states it in NumPy, gives the same bits, and defines h, a message before its
min-convolution.

Costs and messages are bytes, so a belief is at most 5 * 255 and no sum here can overflow int16.
"""

import functools
import threading
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.field import MAX_MARGIN, Decision, Field
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN, Schedule
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES

INFINITY = 8192  # added to the belief of a lane that is no label, so that it never wins
PREFETCH_BYTES = 2048  # how far ahead of the current pixel the volumes are fetched

# The rows of the work array, which serves one pixel at a time.
_PADDING = 0  # zero for a label, and INFINITY for a lane past the labels
_BELIEFS = 1
_H_ACROSS = 2  # a row of h starts at LANES, and has a guard vector of INFINITY at each end
_H_DOWN = 3
_WORK_ROWS = 4

_NO_DECISION = Decision.empty(0, 0)


class PixelDecision(NamedTuple):
    """One pixel's entries of a `Decision`, and its best label."""

    position: int
    margin: int
    label: int


@inline
def _send(h: Array, lowest: int, penalties: Array, kind: int, messages: Array, at: int) -> None:
    """Writes one message: for each label, the lowest h plus the penalty for the step, less `lowest`.

    All steps beyond the table cost the cap, so the time is linear in the labels (Felzenszwalb and
    Huttenlocher, "Efficient Belief Propagation for Early Vision", IJCV 2006).

    Args:
        h: A row of the work array.
        lowest: The minimum of h.
        penalties: `Field.penalties`.
        kind: The edge's row of `penalties`.
        messages: `Field.across` or `Field.down`.
        at: The flat index of the message in `messages`.
    """
    lanes = messages.shape[2]
    steps = penalties.shape[1] - 1
    row = kind * (steps + 1)
    floor = v.splat(lowest)
    one_step = v.splat(v.peek(penalties, row))
    cap = v.splat(v.peek(penalties, row + steps))
    lane = 0
    while lane < lanes:
        beside = v.minimum(v.load(h, LANES + lane - 1), v.load(h, LANES + lane + 1))
        best = v.minimum(v.load(h, LANES + lane), beside + one_step)
        v.store(messages, at + lane, v.minimum(best - floor, cap))
        lane += LANES
    for step in range(2, steps + 1):
        rise = v.splat(v.peek(penalties, row + step - 1)) - floor
        for lane in range(0, lanes, LANES):
            beside = v.minimum(v.load(h, LANES + lane - step), v.load(h, LANES + lane + step))
            v.store(messages, at + lane, v.minimum(v.load(messages, at + lane), beside + rise))


@inline
def decide_pixel(beliefs: Array, lanes: int, fitted: int) -> PixelDecision:
    """Returns one pixel's decision, as `mrf.reference.decide_from` does.

    Args:
        beliefs: int16, at least INFINITY in the lanes past the labels.
        lanes: The number of labels, rounded up to whole vectors.
        fitted: The number of labels, or 0 for no sub-pixel fit.
    """
    infinity = v.splat(INFINITY)
    low = infinity  # each lane's lowest belief so far
    low_label = infinity  # and the first label that had it
    for lane in range(0, lanes, LANES):
        belief = v.load(beliefs, lane)
        low_label = v.where_positive(low - belief, v.count_from(lane), low_label)
        low = v.minimum(low, belief)
    lowest = v.lowest(low)
    best = v.lowest(v.where_positive(low - v.splat(lowest), infinity, low_label))

    rival = infinity  # the lowest belief two or more labels from the best
    for lane in range(0, lanes, LANES):
        beyond_neighbours = v.absolute(v.count_from(lane - best)) - v.splat(1)
        rival = v.minimum(rival, v.where_positive(beyond_neighbours, v.load(beliefs, lane), infinity))

    position = best * SUBPIXEL
    if 0 < best < fitted - 1:
        below = v.peek(beliefs, best - 1) - lowest
        above = v.peek(beliefs, best + 1) - lowest
        slope = max(below, above)  # positive, since the first of equal labels wins
        # Measured from half a label below, the tip is never negative, and an unsigned division serves.
        position += np.uint32((below - above + slope) * SUBPIXEL + slope) // np.uint32(2 * slope)
        position -= SUBPIXEL // 2
    return PixelDecision(position, min(v.lowest(rival) - lowest, MAX_MARGIN), best)


@kernel(
    "void(u1[:,:,::1], u1[:,:,::1], u1[:,:,::1], u1[:,::1], u1[:,::1], i2[:,::1], i8, b1, b1, b1, b1,"
    " u1[:,:,::1], i2[:,::1], i4[:,::1], u1[:,::1])",
    optional=True,
)
def _sweep(
    costs: Array,
    across: Array,
    down: Array,
    edges_across: Array,
    edges_down: Array,
    penalties: Array,
    fitted: int,
    is_first: bool,
    up: bool,
    left: bool,
    keeps_across: bool,
    zero_message: Array,
    work: Array,
    position: Array,
    margin: Array,
) -> None:
    """Runs one pass in place. The first six arguments are the arrays of a `Field`.

    Args:
        fitted: The number of labels, or 0 for no sub-pixel fit.
        is_first: Whether this is pass 0.
        up: Whether the pass starts at the bottom.
        left: Whether it starts each row on the right.
        keeps_across: See `Schedule.keeps_across`.
        zero_message: uint8 (1, 1, lanes) of zeros.
        work: int16 (_WORK_ROWS, lanes + 2 * LANES), from `_work_array`.
        position: Receives `Decision.position`. If it is empty, nothing is decided.
        margin: Receives `Decision.margin`.
    """
    height, width, lanes = costs.shape
    padding = work[_PADDING]
    beliefs = work[_BELIEFS]
    h_across = work[_H_ACROSS]
    h_down = work[_H_DOWN]
    way_across = -1 if left else 1
    way_down = -1 if up else 1
    # A pixel's index is that of its edges left and above.
    ahead_across = 0 if left else 1
    ahead_down = 0 if up else 1
    prefetched = way_across * PREFETCH_BYTES
    # Before the first pass the edges ahead hold anything, so it reads the one zero message for them all.
    reverse_stride = 0 if is_first else 1
    reverses_across = zero_message if is_first else across
    reverses_down = zero_message if is_first else down
    for row in range(height):
        y = height - 1 - row if up else row
        entry = (y * (width + 1) + (width if left else 0)) * lanes
        for column in range(width):
            x = width - 1 - column if left else column
            pixel = y * width + x
            edge_across = pixel + y + ahead_across  # each row has one more edge than pixels
            edge_down = pixel + ahead_down * width
            # Flat indices of the pixel's costs, of the messages ahead of it, and of those behind it.
            own = pixel * lanes
            across_ahead = edge_across * lanes
            across_out = across_ahead if keeps_across else entry
            across_in = across_ahead - way_across * lanes if keeps_across else entry
            down_out = edge_down * lanes
            down_in = down_out - way_down * width * lanes

            low_across = v.splat(INFINITY)
            low_down = v.splat(INFINITY)
            lane = 0
            while lane < lanes:
                v.prefetch(costs, own + lane + prefetched)
                v.prefetch(across, across_ahead + lane + prefetched)
                v.prefetch(down, down_out + lane + prefetched)
                reverse_across = v.load(reverses_across, across_ahead * reverse_stride + lane)
                reverse_down = v.load(reverses_down, down_out * reverse_stride + lane)
                belief = v.load(costs, own + lane) + v.load(padding, lane) + reverse_across + reverse_down
                belief = belief + v.load(down, down_in + lane) + v.load(across, across_in + lane)
                for_across = v.halve(belief) - reverse_across
                for_down = v.halve(belief) - reverse_down
                v.store(beliefs, lane, belief)
                v.store(h_across, LANES + lane, for_across)
                v.store(h_down, LANES + lane, for_down)
                low_across = v.minimum(low_across, for_across)
                low_down = v.minimum(low_down, for_down)
                lane += LANES
            lowest_across = v.lowest(low_across)
            lowest_down = v.lowest(low_down)

            _send(h_across, lowest_across, penalties, v.peek(edges_across, edge_across), across, across_out)
            _send(h_down, lowest_down, penalties, v.peek(edges_down, edge_down), down, down_out)
            if position.size:
                decided = decide_pixel(beliefs, lanes, fitted)
                v.poke(position, pixel, decided.position)
                v.poke(margin, pixel, decided.margin)


@functools.lru_cache(maxsize=64)
def _work_array(lanes: int, labels: int, _thread: int) -> Array:
    """Returns a work array for `_sweep`. The thread is part of the cache's key, so no two share one."""
    work = aligned_empty((_WORK_ROWS, lanes + 2 * LANES), np.int16)
    work[:] = INFINITY
    work[_PADDING, :labels] = 0
    return work


@functools.lru_cache(maxsize=64)
def _zero_message(lanes: int) -> Array:
    """Returns a volume of one message, all zeros."""
    return np.zeros((1, 1, lanes), np.uint8)


def sweep(field: Field, number: int, decide: bool, schedule: Schedule = DEFAULT) -> Decision:
    """Runs one pass of TRW-S, and updates the field's messages in place, as `mrf.reference.sweep` does.

    Args:
        field: Its `border` must hold the messages that enter it in this pass.
        number: The pass, from 0.
        decide: Whether to choose the labels. If not, the decision's arrays are empty.
        schedule: Gives its direction, and whether the best label gets its sub-pixel fit.
    """
    height, width, lanes = field.costs.shape
    decision = Decision.empty(height, width) if decide else _NO_DECISION
    fitted = field.labels if schedule.subpixel else 0
    _sweep(
        field.costs,
        field.across,
        field.down,
        field.edges_across,
        field.edges_down,
        field.penalties,
        fitted,
        number == 0,
        schedule.is_backward(number, DOWN),
        schedule.is_backward(number, ACROSS),
        schedule.keeps_across(number),
        _zero_message(lanes),
        _work_array(lanes, field.labels, threading.get_ident()),
        decision.position,
        decision.margin,
    )
    return decision
