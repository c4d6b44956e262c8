"""The inner loops of `fused_trws`: what it does to the BAND pixels of one step.

`skewed_field` defines bands, steps, slabs and runs, and `mrf.reference` defines h, a message before its
min-convolution. All energies here are bytes at half the model's scale. `lane` is an offset into a slab.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import uint8 as c
from tilestereo.simd.int16 import Pointer, Vector, keep_apart, peek, pointer, poke, prefetch
from tilestereo.simd.jit import inline, routine
from tilestereo.simd.lanes import BAND, DEEP, WIDE
from tilestereo.stereo.matching.skewed_field import GRADIENT, NO_GRADIENT, PARITY, CostWeights

INFINITY = 255  # the highest byte, for lanes that must never win

# The rows of the work array. Each is a slab and then one more vector, which in the rows before MESSAGES is a
# guard of INFINITY. Row 0 is scratch space, through which vectors are read byte by byte.
BELIEFS = 1  # or, in a pass back that does not decide, the differences for the next pass
H = 2  # two rows: across and down
MESSAGES = 4  # two rows: across and down
REPLAYED = 6  # two rows: the messages of the pass that is replayed
RECENT = 8  # from here on, each step of a run has RECENT_ROWS rows:
RECENT_COSTS = 0
RECENT_DIFFERENCES = 1  # the incoming message across, less the one down
RECENT_SUMS = 2  # the cost plus both incoming messages
RECENT_ROWS = 3

_SPAN = 256  # labels that a byte can count
_POSITIONS_A_LINE = 16  # in a cache line


class StepWork(NamedTuple):
    """The work array."""

    slabs: Pointer  # its first row
    pitch: int  # bytes from one row to the next
    labels: int


class StepPlanes(NamedTuple):
    """A step in the skewed planes of one view."""

    start: Pointer  # the step in the first plane
    stride: int  # bytes from one plane to the next


class CostInputs(NamedTuple):
    """What a step's costs are made from."""

    own: StepPlanes
    other: StepPlanes  # at the pixels that label 0 meets; each further label lies one step on
    weights: CostWeights


class StepStorage(NamedTuple):
    """Where a step finds the differences that the pair before has left, and keeps what a pass back needs."""

    differences: Pointer
    prefetched: Pointer  # the differences of a step that is soon to come
    recent: int  # the offset of the step's RECENT rows in the work array, or 0 to keep nothing


class StepEdges(NamedTuple):
    """The edges along which a step sends."""

    penalties: Pointer  # pairs of bytes, for one step and the cap: BAND across, and then BAND down
    entering: Pointer  # the message from the band behind, for the next step
    leaving: Pointer  # the place for the message to the band ahead


class AxisVectors(NamedTuple):
    """One vector for the messages across, and one for those down or up."""

    across: Vector
    down: Vector


class StepResults(NamedTuple):
    """Where the pixels of a step lie in an array of results."""

    top: Pointer  # the place of the band's row 0
    stride: int  # elements from one row's place to the next
    onward: int  # and from this step's place to the next step's: 1 or -1
    first_row: int  # the first row that is inside the field at this step
    end_row: int  # and the one after the last


@routine
def put_row(message: Pointer, row: Pointer, labels: int) -> None:
    """Copies one pixel's `message` into a slab. `row` points to that pixel's label 0."""
    keep_apart()
    for label in range(labels):
        poke(row, label * BAND, peek(message, label))


@routine
def take_row(row: Pointer, message: Pointer, labels: int) -> None:
    """Copies one pixel's `message` out of a slab. `row` points to that pixel's label 0."""
    keep_apart()
    for label in range(labels):
        poke(message, label, peek(row, label * BAND))


@routine
def lacks_data(planes: StepPlanes, steps: int, scratch: Pointer) -> bool:
    """Returns whether any pixel of so many steps has no data. It may look at a few more steps."""
    lowest = c.splat(INFINITY)
    for lane in range(0, steps * BAND, WIDE):
        zero_if_absent = c.load(planes.start, GRADIENT * planes.stride + lane) ^ c.splat(NO_GRADIENT)
        lowest = c.minimum(lowest, zero_if_absent)
    c.store(scratch, 0, c.lowest(lowest))
    least = 1
    for row in range(BAND):
        least = min(least, peek(scratch, row))
    return least == 0


@inline
def _cost(own: tuple[Vector, ...], inputs: CostInputs, lane: int, gaps: bool, learned: bool) -> Vector:
    """Returns half of the cost that `census.fill_costs` gives, or if `learned` `hamming`'s, rounded up.

    `own` has a vector for each plane of the own view. Missing data is heeded only if `gaps` is set.
    """
    _, other, weights = inputs
    # A place in the three census bytes has 0 to 3 differing bits. The parity is the low bit of that number,
    # and the high bit is the same unless the three are mixed. So two counts do for three.
    low = c.load(other.start, PARITY * other.stride + lane) ^ own[PARITY]
    mixed = (c.load(other.start, lane) ^ own[0]) | (c.load(other.start, other.stride + lane) ^ own[1])
    high_bits = c.differing_bits(low, mixed)
    bits = c.differing_bits(low, c.splat(0)) + high_bits + high_bits

    other_gradient = c.load(other.start, GRADIENT * other.stride + lane)
    if learned:
        bits = bits + c.differing_bits(own[GRADIENT], other_gradient)
        cost = c.average(c.times(bits, weights.bit), c.splat(0))
    else:
        apart = c.minimum(c.signed_distance(own[GRADIENT], other_gradient), c.splat(weights.gradient_cut))
        cost = c.average(c.times(bits, weights.bit), c.times(apart, weights.gradient))
    cost = c.minimum(cost, c.splat((weights.ceiling + 1) >> 1))
    if not gaps:
        return cost
    # One comparison tests both views: where the own pixel has no data, no gradient is above the threshold.
    no_gradient = c.splat(NO_GRADIENT)
    threshold = c.where_signed_below(no_gradient, own[GRADIENT], no_gradient, c.splat(127))
    return c.where_signed_below(threshold, other_gradient, cost, c.splat((weights.unmatched + 1) >> 1))


@inline
def _store_h(work: StepWork, lane: int, behind: Vector, difference: Vector, first: bool) -> AxisVectors:
    """Writes and returns one vector of h across and of h down, each plus 64, which keeps it positive.

    `behind` is the cost plus the two messages from behind, and `difference` is the message from ahead
    across less the one down, as a signed byte. The `first` pass writes only h across, which serves both.
    """
    across = c.average(behind, c.splat(127) - difference)
    down = c.average(behind, c.splat(127) + difference)
    c.store(work.slabs, H * work.pitch + lane, across)
    if not first:
        c.store(work.slabs, (H + 1) * work.pitch + lane, down)
    return AxisVectors(across, down)


@inline
def _floor(work: StepWork, axis: int, last: Vector, earlier: Vector) -> Vector:
    """Returns each row's lowest h, from the slab's `last` vector and the minimum of the `earlier` ones.

    The lanes of the last vector that lie past the labels are first set to INFINITY, in the slab too.
    """
    last_label = c.splat((work.labels - 1) & (DEEP - 1))
    last = c.where_below(last_label, c.labels_from(0), c.splat(INFINITY), last)
    c.store(work.slabs, (H + axis + 1) * work.pitch - 2 * WIDE, last)
    return c.lowest(c.minimum(earlier, last))


@inline
def _make_h(
    work: StepWork,
    inputs: CostInputs,
    messages: Pointer,
    storage: StepStorage,
    first: bool,
    gaps: bool,
    learned: bool,
) -> AxisVectors:
    """Does the work of `make_h`. It is inlined, so constants for the last three remove their branches."""
    slabs, pitch, _ = work
    here, plane = inputs.own
    own = c.column(here, 0), c.column(here, plane), c.column(here, 2 * plane), c.column(here, 3 * plane)
    h = AxisVectors(c.splat(INFINITY), c.splat(INFINITY))
    lows = h  # they lag a vector behind, since `_floor` must mask the last one
    for lane in range(0, pitch - WIDE, WIDE):
        if not first:
            prefetch(storage.prefetched, lane)
        lows = AxisVectors(c.minimum(lows.across, h.across), c.minimum(lows.down, h.down))
        cost = _cost(own, inputs, lane, gaps, learned)
        difference = c.splat(0) if first else c.load(storage.differences, lane)
        across = c.load(messages, lane)
        down = c.load(messages, pitch + lane)
        behind = cost + across + down
        h = _store_h(work, lane, behind, difference, first)
        if storage.recent:
            c.store(slabs, storage.recent + RECENT_DIFFERENCES * pitch + lane, across - down)
            c.store(slabs, storage.recent + RECENT_COSTS * pitch + lane, cost)
            c.store(slabs, storage.recent + RECENT_SUMS * pitch + lane, behind)
    floor_across = _floor(work, 0, h.across, lows.across)
    floor_down = floor_across if first else _floor(work, 1, h.down, lows.down)
    return AxisVectors(floor_across, floor_down)


@inline
def _make_h_of_kind(
    work: StepWork,
    inputs: CostInputs,
    messages: Pointer,
    storage: StepStorage,
    first: bool,
    gaps: bool,
    learned: bool,
) -> AxisVectors:
    """Calls `_make_h` with constants, so that each loop is compiled without what it does not need."""
    if gaps:
        return _make_h(work, inputs, messages, storage, first, True, learned)
    if first:
        return _make_h(work, inputs, messages, storage, True, False, learned)
    return _make_h(work, inputs, messages, storage, False, False, learned)


@routine
def make_h(
    work: StepWork, inputs: CostInputs, messages: Pointer, storage: StepStorage, first: bool, gaps: bool
) -> AxisVectors:
    """Makes a forward step's costs, fills the H rows from them, and returns each row's lowest h.

    Args:
        work: The work array.
        inputs: The views at this step.
        messages: The two rows of `work` that hold the incoming messages, across and down.
        storage: Where the differences are read, and the results kept.
        first: Whether this is pass 0. It has no messages from ahead, so h is the same across and down.
        gaps: Whether either view may lack data at this step.
    """
    keep_apart()
    if inputs.weights.is_learned:
        return _make_h_of_kind(work, inputs, messages, storage, first, gaps, True)
    return _make_h_of_kind(work, inputs, messages, storage, first, gaps, False)


@inline
def _make_h_after_replay(work: StepWork, recent: Pointer, decides: bool) -> AxisVectors:
    """Does the work of `make_h_after_replay`. It is inlined, so a constant `decides` removes its branch."""
    slabs, pitch, _ = work
    h = AxisVectors(c.splat(INFINITY), c.splat(INFINITY))
    lows = h  # they lag a vector behind, since `_floor` must mask the last one
    for lane in range(0, pitch - WIDE, WIDE):
        lows = AxisVectors(c.minimum(lows.across, h.across), c.minimum(lows.down, h.down))
        from_below = c.load(slabs, (MESSAGES + 1) * pitch + lane)
        incoming = c.load(slabs, MESSAGES * pitch + lane) + from_below
        cost = c.load(recent, RECENT_COSTS * pitch + lane)
        forward_sum = c.load(recent, RECENT_SUMS * pitch + lane)
        forward_difference = c.load(recent, RECENT_DIFFERENCES * pitch + lane)
        h = _store_h(work, lane, cost + incoming, forward_difference, False)
        if decides:
            c.store(slabs, BELIEFS * pitch + lane, c.capped_sum(incoming, forward_sum))
        else:
            # The next pass goes down, but crosses the rows as this one does.
            forward_across = c.average(forward_sum - cost + forward_difference, c.splat(0))
            c.store(slabs, BELIEFS * pitch + lane, forward_across - from_below)
    return AxisVectors(_floor(work, 0, h.across, lows.across), _floor(work, 1, h.down, lows.down))


@routine
def make_h_after_replay(work: StepWork, recent: Pointer, decides: bool) -> AxisVectors:
    """Fills the H rows and BELIEFS from a replayed step's `recent` rows, and returns each row's lowest h."""
    keep_apart()
    if decides:
        return _make_h_after_replay(work, recent, True)
    return _make_h_after_replay(work, recent, False)


@inline
def _min_convolved(previous: Vector, h: Vector, following: Vector, step: Vector, most: Vector) -> Vector:
    """Returns, for each label in the vector `h`, the lowest h of any label plus the penalty for reaching it.

    That is the least of three: its own h, a neighbour's plus `step`, and the floor plus the cap. `most` is
    the last of these less `step`, so that the sum cannot wrap. The time is linear in the labels (Felzenszwalb
    and Huttenlocher, "Efficient Belief Propagation for Early Vision", IJCV 2006).
    """
    beside = c.minimum(c.labels_before(previous, h), c.labels_after(h, following))
    return c.minimum(c.minimum(beside, most) + step, h)


@inline
def _moved(rows: Vector, entering: Vector, backward: bool) -> Vector:
    """Returns `rows` moved by one row in the pass's direction, with the gap filled from `entering`."""
    return c.moved_up(rows, entering) if backward else c.moved_down(rows, entering)


@inline
def _send(
    work: StepWork, floors: AxisVectors, edges: StepEdges, messages: Pointer, backward: bool, first: bool
) -> None:
    """Does the work of `send`. It is inlined, so constants for the last two remove their branches."""
    slabs, pitch, labels = work
    h_across = pointer(slabs, H * pitch)
    h_down = pointer(slabs, (H if first else H + 1) * pitch)
    step_across = c.firsts(edges.penalties, 0)
    step_down = c.firsts(edges.penalties, BAND)
    most_across = c.capped_sum(floors.across, c.seconds(edges.penalties, 0)) - step_across
    most_down = c.capped_sum(floors.down, c.seconds(edges.penalties, BAND)) - step_down
    previous = AxisVectors(c.splat(INFINITY), c.splat(INFINITY))
    h = AxisVectors(c.load(h_across, 0), c.load(h_down, 0))
    for label in range(0, labels, WIDE):
        # As the messages move by a row, the queue trades one that enters the band for one that leaves it.
        queue = c.queue_up(edges.entering, label) if backward else c.queue_down(edges.entering, label)
        start = label * BAND
        stop = (label + WIDE) * BAND
        for lane in range(start, min(stop, pitch - WIDE), WIDE):
            following = AxisVectors(c.load(h_across, WIDE + lane), c.load(h_down, WIDE + lane))
            across = _min_convolved(previous.across, h.across, following.across, step_across, most_across)
            c.store(messages, lane, across - floors.across)
            down = _min_convolved(previous.down, h.down, following.down, step_down, most_down) - floors.down
            c.store(messages, pitch + lane, _moved(down, queue, backward))
            queue = _moved(queue, down, backward)
            previous = h
            h = following
        # If the labels end early, the queue must still make its full turn.
        for _ in range(pitch - WIDE, stop, WIDE):
            queue = _moved(queue, queue, backward)
        if backward:
            c.unqueue_up(edges.leaving, label, queue)
        else:
            c.unqueue_down(edges.leaving, label, queue)


@routine
def send(work: StepWork, floors: AxisVectors, edges: StepEdges, messages: Pointer, number: int) -> None:
    """Turns the H rows into a step's outgoing messages, which are the next step's incoming ones.

    Args:
        work: The work array.
        floors: Each row's lowest h.
        edges: The penalties, and the messages that pass between bands.
        messages: The two rows of `work` to fill. Messages down or up move to their receivers' rows.
        number: The pass, from 0. Odd ones run backward.
    """
    keep_apart()
    if number == 0:
        _send(work, floors, edges, messages, False, True)
    elif number & 1:
        _send(work, floors, edges, messages, True, False)
    else:
        _send(work, floors, edges, messages, False, False)


@inline
def _best_labels(beliefs: Pointer, slab: int, scratch: Pointer) -> Vector:
    """Finds each row's first best label in a slab of `slab` bytes, and returns its belief.

    The label's low byte goes to `scratch[row]`, and its high byte to `scratch[WIDE + row]`.
    """
    infinity = c.splat(INFINITY)
    best = infinity
    low_byte = c.splat(0)
    high_byte = c.splat(0)
    for start in range(0, slab, _SPAN * BAND):
        label = c.labels_from(0)
        low = infinity  # each lane's lowest belief in this span
        low_label = label  # and the first label that had it
        for lane in range(start, min(slab, start + _SPAN * BAND), WIDE):
            belief = c.load(beliefs, lane)
            low_label = c.where_below(belief, low, label, low_label)
            low = c.minimum(belief, low)
            label = label + c.splat(DEEP)
        lowest = c.lowest(low)
        first_best = c.lowest(c.where_below(lowest, low, infinity, low_label))
        low_byte = c.where_below(lowest, best, first_best, low_byte)
        high_byte = c.where_below(lowest, best, c.splat(start // (_SPAN * BAND)), high_byte)
        best = c.minimum(lowest, best)
    c.store(scratch, 0, low_byte)
    c.store(scratch, WIDE, high_byte)
    return best


@routine
def choose(work: StepWork, beliefs: Pointer, fitted: int, position: StepResults) -> Vector:
    """Writes each pixel's position, as `mrf.reference.decide_in_bytes` does, and returns its lowest belief.

    Args:
        work: The work array.
        beliefs: A row of `work`. The best label and its two neighbours are then set to INFINITY in it.
        fitted: The number of labels, or 0 for no sub-pixel fit.
        position: The step's pixels in `Decision.position`.
    """
    keep_apart()
    scratch, pitch, labels = work
    c.store(beliefs, labels * BAND, c.splat(INFINITY))  # the lanes past the labels
    lowest = _best_labels(beliefs, pitch - WIDE, scratch)
    for row in range(position.first_row, position.end_row):
        best = peek(scratch, row) + _SPAN * peek(scratch, WIDE + row)
        at = best * BAND + row
        fine = best * SUBPIXEL
        if best > 0 and best < fitted - 1:
            below = peek(beliefs, at - BAND)
            above = peek(beliefs, at + BAND)
            slope = max(below, above) - peek(beliefs, at)  # positive, since the first of equal labels wins
            # Measured from half a label below, the tip is never negative, and an unsigned division serves.
            fine += np.uint32((below - above + slope) * SUBPIXEL + slope) // np.uint32(2 * slope)
            fine -= SUBPIXEL // 2
        poke(position.top, row * position.stride, fine)
        prefetch(position.top, row * position.stride + position.onward * _POSITIONS_A_LINE)
        poke(beliefs, max(at - BAND, row), INFINITY)
        poke(beliefs, at, INFINITY)
        poke(beliefs, at + BAND, INFINITY)
    return lowest


@routine
def measure_margin(work: StepWork, beliefs: Pointer, lowest: Vector, margin: StepResults) -> None:
    """Writes each pixel's margin at the whole scale, from the `beliefs` and `lowest` that `choose` left."""
    keep_apart()
    scratch, pitch, _ = work
    rival = c.splat(INFINITY)
    for lane in range(0, pitch - WIDE, WIDE):
        rival = c.minimum(rival, c.load(beliefs, lane))
    half_margin = c.lowest(rival) - lowest
    c.store(scratch, 0, c.capped_sum(half_margin, half_margin))
    for row in range(margin.first_row, margin.end_row):
        poke(margin.top, row * margin.stride, peek(scratch, row))
