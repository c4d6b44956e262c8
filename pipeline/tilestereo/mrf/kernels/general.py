"""One sweep of the solvers other than the default: synchronous, sum-product, on a chain, or backtracking.

`mrf.reference` states them in NumPy, gives the same bits, and defines h, a message before its
min-convolution. The default has a kernel of its own, `trws`, so that its users never compile this one.
"""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf import logsumexp
from tilestereo.mrf.field import MAX_SIGMA, Decision, Field, Posterior
from tilestereo.mrf.kernels.trws import INFINITY, PREFETCH_BYTES, decide_pixel
from tilestereo.mrf.logsumexp import FINE_BITS, FINE_INFINITY, SoftMinimumCurve
from tilestereo.mrf.schedule import ACROSS, DOWN, Schedule
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES

_FINE = 2**FINE_BITS  # fine energies in a whole one
_HALVINGS = LANES.bit_length() - 1  # that reduce a vector to one lane

# The sides of a pixel.
_RIGHT = 0
_BELOW = 1
_LEFT = 2
_ABOVE = 3
_SIDES = 4

# The rows of the work array, which serves one pixel at a time.
_PADDING = 0  # zero for a label, and INFINITY for a lane past the labels
_BELIEFS = 1
_H = 2  # the first of one row for each side; h starts at LANES, and has a guard vector at each end


class _VectorCurve(NamedTuple):
    """A `SoftMinimumCurve` with each of its numbers in every lane of a vector."""

    cutoff: v.Vector
    stretch: v.Vector
    first_shift: v.Vector
    second_shift: v.Vector


@inline
def _soft_minimum(a: v.Vector, b: v.Vector, curve: _VectorCurve) -> v.Vector:
    """Returns the soft minimum of two fine energies, as `mrf.reference.soft_minimum` does."""
    lower = v.minimum(a, b)
    base = v.excess(curve.cutoff, v.maximum(a, b) - lower) * curve.stretch
    square = v.high_product(base, base) >> curve.first_shift
    fourth_power = v.high_product(square, square) >> curve.second_shift
    return lower - v.high_product(fourth_power, fourth_power)


@inline
def _totals(h: Array, starts: tuple[int, int], lanes: int, curve: _VectorCurve) -> tuple[v.Vector, v.Vector]:
    """Returns the soft minimum over all labels, in every lane, of the two rows of h at `starts`.

    Two rows are done side by side so that the processor need not wait for either.
    """
    one = v.load(h, starts[0])
    other = v.load(h, starts[1])
    for lane in range(LANES, lanes, LANES):
        one = _soft_minimum(one, v.load(h, starts[0] + lane), curve)
        other = _soft_minimum(other, v.load(h, starts[1] + lane), curve)
    # From the first halving on, one vector holds both rows. In the end their totals alternate in it.
    for _ in range(_HALVINGS):
        one = _soft_minimum(v.evens(one, other), v.odds(one, other), curve)
        other = one
    return v.evens(one, one), v.odds(one, one)


@inline
def _send_best(h: Array, start: int, penalties: Array, kind: int, messages: Array, at: int) -> None:
    """Writes one max-sum message, as `mrf.reference.message` does.

    Args:
        h: The work array's rows of h.
        start: The flat index in `h` of this side's first label.
        penalties: `Field.penalties`.
        kind: The edge's row of `penalties`.
        messages: The volume of this side's messages.
        at: The flat index of the message in `messages`.
    """
    end = start + messages.shape[2]
    steps = penalties.shape[1] - 1
    row = kind * (steps + 1)
    low = v.load(h, start)
    for lane in range(start + LANES, end, LANES):
        low = v.minimum(low, v.load(h, lane))
    floor = v.splat(v.lowest(low))
    cap = v.splat(v.peek(penalties, row + steps))
    for lane in range(start, end, LANES):
        best = v.load(h, lane)
        for step in range(1, steps + 1):
            beside = v.minimum(v.load(h, lane - step), v.load(h, lane + step))
            best = v.minimum(best, beside + v.splat(v.peek(penalties, row + step - 1)))
        v.store(messages, at + lane - start, v.minimum(best - floor, cap))


@inline
def _send_sum(
    h: Array,
    start: int,
    total: v.Vector,
    penalties: Array,
    kind: int,
    messages: Array,
    at: int,
    curve: _VectorCurve,
) -> None:
    """Writes one sum-product message, as `mrf.reference.summed_message` does.

    The arguments are those of `_send_best`, with `h` in fine energies and `penalties` from
    `logsumexp.fine_penalties`. `total` is the soft minimum of h. Less that, the message fits a byte.
    """
    end = start + messages.shape[2]
    cap_column = penalties.shape[1] - 1
    row = kind * (cap_column + 1)
    from_all = total + v.splat(v.peek(penalties, row + cap_column))
    for lane in range(start, end, LANES):
        from_nearby = v.load(h, lane) + v.splat(v.peek(penalties, row))
        for step in range(1, cap_column):
            beside = _soft_minimum(v.load(h, lane - step), v.load(h, lane + step), curve)
            from_nearby = _soft_minimum(from_nearby, beside + v.splat(v.peek(penalties, row + step)), curve)
        fine = _soft_minimum(from_nearby, from_all, curve) - total
        rounded = v.maximum(fine + v.splat(_FINE // 2), v.splat(0)) >> v.splat(FINE_BITS)
        v.store(messages, at + lane - start, rounded)


@inline
def _h_from(belief: v.Vector, incoming: v.Vector, padding: v.Vector, halves: bool, sums: bool) -> v.Vector:
    """Returns h: the belief, or half of it, less the `incoming` message. If `sums`, it is a fine energy."""
    if not sums:
        return (v.halve(belief) if halves else belief) - incoming
    fine = belief * v.splat(_FINE // 2 if halves else _FINE) - incoming * v.splat(_FINE)
    return v.where_positive(padding, v.splat(FINE_INFINITY), fine)


@inline
def _fix_label(label: int, h: Array, lanes: int) -> None:
    """Sets the h of every side to zero at `label` and to INFINITY elsewhere, as backtracking needs."""
    for lane in range(0, lanes, LANES):
        fixed = v.where_positive(v.absolute(v.count_from(lane - label)), v.splat(INFINITY), v.splat(0))
        for side in range(_SIDES):
            v.store(h, side * h.shape[1] + LANES + lane, fixed)


@inline
def _spread(beliefs: Array, labels: int, lowest: int, weights: Array) -> int:
    """Returns the standard deviation of one marginal, as `mrf.reference.spread_of` does."""
    mass = 0
    first_moment = 0
    second_moment = 0
    for label in range(labels):
        weight = v.peek(weights, v.peek(beliefs, label) - lowest)
        mass += weight
        first_moment += weight * label
        second_moment += weight * label * label
    mean = first_moment / mass
    variance = max(second_moment / mass - mean * mean, 0.0)
    return min(int(math.sqrt(variance) * SUBPIXEL + 0.5), MAX_SIGMA)


@kernel(
    "void(u1[:,:,::1], UniTuple(u1[:,:,::1], 4), UniTuple(u1[:,::1], 2), i2[:,::1], i8, i8, i8,"
    " b1, b1, b1, i8, b1, i8, i8, i8, i8, i4[::1], i2[:,::1], i4[:,::1], u1[:,::1], u2[:,::1])"
)
def _sweep(
    costs: Array,
    messages: tuple[Array, ...],
    edges: tuple[Array, Array],
    penalties: Array,
    labels: int,
    fitted: int,
    pairs: int,
    up: bool,
    left: bool,
    keeps_across: bool,
    shares: int,
    backtracks: bool,
    cutoff: int,
    stretch: int,
    first_shift: int,
    second_shift: int,
    weights: Array,
    work: Array,
    position: Array,
    margin: Array,
    sigma: Array,
) -> None:
    """Runs one sweep in place.

    Args:
        costs: `Field.costs`.
        messages: The volume of messages for each side, from _RIGHT to _ABOVE.
        edges: `Field.edges_across` and `Field.edges_down`.
        penalties: `Field.penalties`, or for sum-product their `logsumexp.fine_penalties`.
        labels: The number of labels.
        fitted: The number of labels, or 0 for no sub-pixel fit.
        pairs: 1 if pixels send to the two sides ahead, 2 if also to those behind, and 0 if to none.
        up: Whether the sweep starts at the bottom.
        left: Whether it starts each row on the right.
        keeps_across: See `Schedule.keeps_across`.
        shares: 2 if pixels send from half their beliefs, or 1 if from the whole.
        backtracks: Whether pixels send from their best label alone. It needs a `position`.
        cutoff: With the next three, a `SoftMinimumCurve`. Max-sum does not use it.
        weights: `logsumexp.weights` for sum-product, and empty for max-sum.
        work: int16 (_H + _SIDES, lanes + 2 * LANES), from `_work_array`.
        position: Receives `Posterior.position`. If it is empty, nothing is decided.
        margin: Receives `Posterior.margin`.
        sigma: Receives `Posterior.sigma`, unless it is empty.
    """
    height, width, lanes = costs.shape
    padding = work[_PADDING]
    beliefs = work[_BELIEFS]
    h = work[_H:]
    stride = work.shape[1]
    halves = shares == 2
    sums = weights.size > 0
    prefetched = -PREFETCH_BYTES if left else PREFETCH_BYTES
    curve = _VectorCurve(v.splat(cutoff), v.splat(stretch), v.splat(first_shift), v.splat(second_shift))
    for row in range(height):
        y = height - 1 - row if up else row
        entry = y * (width + 1) + (width if left else 0)
        for column in range(width):
            x = width - 1 - column if left else column
            pixel = y * width + x
            # The edge on each side, as a flat index. A row has one more edge across than it has pixels.
            edge_at = pixel + y + 1, pixel + width, pixel + y, pixel
            read_at = edge_at
            written_at = edge_at
            if not keeps_across:
                from_right = entry if left else edge_at[_RIGHT]
                from_left = edge_at[_LEFT] if left else entry
                read_at = from_right, edge_at[_BELOW], from_left, edge_at[_ABOVE]
                written_at = entry, edge_at[_BELOW], entry, edge_at[_ABOVE]

            for lane in range(0, lanes, LANES):
                v.prefetch(costs, pixel * lanes + lane + prefetched)
                pad = v.load(padding, lane)
                belief = v.load(costs, pixel * lanes + lane) + pad
                for side in range(_SIDES):
                    v.prefetch(messages[side], read_at[side] * lanes + lane + prefetched)
                    belief = belief + v.load(messages[side], read_at[side] * lanes + lane)
                v.store(beliefs, lane, belief)
                for side in range(_SIDES):
                    incoming = v.load(messages[side], read_at[side] * lanes + lane)
                    v.store(h, side * stride + LANES + lane, _h_from(belief, incoming, pad, halves, sums))

            if position.size:
                decided = decide_pixel(beliefs, lanes, fitted)
                v.poke(position, pixel, decided.position)
                v.poke(margin, pixel, decided.margin)
                if sigma.size:
                    v.poke(sigma, pixel, _spread(beliefs, labels, v.peek(beliefs, decided.label), weights))
                if backtracks:
                    _fix_label(decided.label, h, lanes)

            for pair in range(pairs):
                is_ahead = pair == 0
                sides = _LEFT if left == is_ahead else _RIGHT, _ABOVE if up == is_ahead else _BELOW
                starts = sides[0] * stride + LANES, sides[1] * stride + LANES
                totals = _totals(h, starts, lanes, curve) if sums else (v.splat(0), v.splat(0))
                for index in range(2):
                    side = sides[index]
                    start = starts[index]
                    at = written_at[side] * lanes
                    kind = v.peek(edges[index], edge_at[side])
                    if sums:
                        _send_sum(h, start, totals[index], penalties, kind, messages[side], at, curve)
                    else:
                        _send_best(h, start, penalties, kind, messages[side], at)


def _work_array(lanes: int, labels: int, sums: bool) -> Array:
    """Returns a work array for `_sweep`, with its padding and its guard vectors filled in."""
    work = aligned_empty((_H + _SIDES, lanes + 2 * LANES), np.int16)
    work[:_H] = INFINITY
    work[_H:] = FINE_INFINITY if sums else INFINITY
    work[_PADDING, :labels] = 0
    return work


def sweep(field: Field, number: int, decide: bool, schedule: Schedule) -> Decision | Posterior:
    """Runs sweep `number` in place. The arguments and the result are those of `mrf.reference.sweep`.

    A sweep that backtracks returns a whole decision even if none was asked for.
    """
    height, width, lanes = field.costs.shape
    if number == 0:
        field.zero_messages()
    sums = bool(schedule.temperature)
    if sums:
        penalties = logsumexp.fine_penalties(field.penalties, schedule.message_temperature)
        curve = logsumexp.curve(schedule.message_temperature)
        weights = logsumexp.weights(schedule.temperature)
    else:
        penalties = field.penalties
        curve = SoftMinimumCurve(0, 0, 0, 0)
        weights = np.empty(0, np.int32)
    backtracks = number == schedule.backtrack
    decision = Decision.empty(height if decide or backtracks else 0, width)
    sigma = np.empty(decision.margin.shape if schedule.sigma else (0, 0), np.uint16)
    pairs = 0 if schedule.synchronous and decide else schedule.directions
    fitted = field.labels if schedule.subpixel else 0
    _sweep(
        field.costs,
        (*field.messages(number, far=True), *field.messages(number, far=False)),
        (field.edges_across, field.edges_down),
        penalties,
        field.labels,
        fitted,
        pairs,
        schedule.is_backward(number, DOWN),
        schedule.is_backward(number, ACROSS),
        schedule.keeps_across(number),
        schedule.shares,
        backtracks,
        *curve,
        weights,
        _work_array(lanes, field.labels, sums),
        decision.position,
        decision.margin,
        sigma,
    )
    return Posterior(*decision, sigma) if schedule.sigma else decision
