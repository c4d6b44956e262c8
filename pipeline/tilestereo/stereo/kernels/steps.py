"""What `kernels.banded` does to the BAND pixels of one step. Slabs in `work` lie `pitch` bytes apart."""

import numpy as np

from tilestereo.stereo.bands import BAND, DEEP, GRADIENT, WIDE
from tilestereo.stereo.kernels import columns as c
from tilestereo.stereo.kernels.jit import inline, routine
from tilestereo.stereo.kernels.vectors import Pointer, Vector, keep_apart, peek, poke, prefetch
from tilestereo.stereo.units import SUBPIXEL

# The rows of `work` are each a slab and a vector of 255. The first is for notes. Offers and messages have one
# for across and one for down. From RECENT on, each step of a run has three: costs, differences, and sums.
SILENCE, BELIEFS, OFFERS, MESSAGES, REPLAYED, RECENT = 1, 2, 3, 5, 7, 9
_SPAN = 256  # labels that a byte can count

Work = tuple[Pointer, int, int]  # with its pitch and the labels
Planes = tuple[Pointer, int]  # a step in the first plane, and the way to the next
Pair = tuple[Vector, Vector]  # across and down


@routine
def put_row(message: Pointer, row: Pointer, labels: int) -> None:
    keep_apart()
    for label in range(labels):
        poke(row, label * BAND, peek(message, label))


@routine
def take_row(row: Pointer, message: Pointer, labels: int) -> None:
    keep_apart()
    for label in range(labels):
        poke(message, label, peek(row, label * BAND))


@inline
def _cost(own: tuple[Vector, ...], met: Planes, lane: int, weights: tuple[int, ...]) -> Vector:
    """Half of what `kernels.costs.fill_costs` gives, rounded up."""
    bits = c.differing_bits(c.load(met[0], lane), own[0])
    bits = bits + c.differing_bits(c.load(met[0], met[1] + lane), own[1])
    bits = bits + c.differing_bits(c.load(met[0], 2 * met[1] + lane), own[2])
    gradient, other, zero = own[GRADIENT], c.load(met[0], GRADIENT * met[1] + lane), c.splat(0)
    rise = c.minimum(c.distance(gradient, other), c.splat(weights[2]))
    cost = c.average(c.times(bits, weights[0]), c.times(rise, weights[1]))
    ceiling, unmatched = c.splat(weights[3] + 1 >> 1), c.splat(weights[4] + 1 >> 1)
    absent = c.where_below(zero, gradient, zero, c.splat(255))
    return c.where_below(absent, other, c.minimum(cost, ceiling), unmatched)


@inline
def _offer(work: Work, lane: int, behind: Vector, difference: Vector) -> Pair:
    """Writes a vector of each offer, plus 64."""
    offers = c.average(behind, c.splat(127) - difference), c.average(behind, c.splat(127) + difference)
    c.store(work[0], OFFERS * work[1] + lane, offers[0])
    c.store(work[0], (OFFERS + 1) * work[1] + lane, offers[1])
    return offers


@inline
def _floor(work: Work, axis: int, last: Vector, earlier: Vector) -> Vector:
    """Each row's lowest offer. The last vector's lanes past the labels first get offers of 255."""
    last = c.where_below(c.splat(work[2] - 1 & DEEP - 1), c.labels_from(0), c.splat(255), last)
    c.store(work[0], (OFFERS + axis + 1) * work[1] - 2 * WIDE, last)
    return c.lowest(c.minimum(earlier, last))


@routine
def offer(
    work: Work,
    own: Planes,
    met: Planes,
    weights: tuple[int, ...],
    messages: Pointer,
    differences: tuple[Pointer, Pointer, Pointer],  # from the pass before, for the next, and to prefetch
    recent: int,  # where in `work` to keep the costs, and their sums with the messages; or 0
) -> Pair:
    """Writes the offers, and returns each row's lowest."""
    keep_apart()
    (slabs, pitch, _), (old, new, ahead), (here, plane) = work, differences, own
    ours = c.column(here, 0), c.column(here, plane), c.column(here, 2 * plane), c.column(here, 3 * plane)
    offers = lows = c.splat(255), c.splat(255)
    for lane in range(0, pitch - WIDE, WIDE):
        prefetch(ahead, lane)
        lows = c.minimum(lows[0], offers[0]), c.minimum(lows[1], offers[1])
        cost, difference = _cost(ours, met, lane, weights), c.load(old, lane)
        across, down = c.load(messages, lane), c.load(messages, pitch + lane)
        offers = _offer(work, lane, cost + across + down, difference)
        c.store(new, lane, across - down)
        if recent:
            c.store(slabs, recent + lane, cost)
            c.store(slabs, recent + 2 * pitch + lane, cost + across + down)
    return _floor(work, 0, offers[0], lows[0]), _floor(work, 1, offers[1], lows[1])


@routine
def offer_after_replay(work: Work, recent: Pointer) -> Pair:
    """The same from what a replay has kept. It writes the beliefs too."""
    keep_apart()
    slabs, pitch, _ = work
    offers = lows = c.splat(255), c.splat(255)
    for lane in range(0, pitch - WIDE, WIDE):
        lows = c.minimum(lows[0], offers[0]), c.minimum(lows[1], offers[1])
        heard = c.load(slabs, MESSAGES * pitch + lane) + c.load(slabs, (MESSAGES + 1) * pitch + lane)
        belief = c.capped_sum(heard, c.load(recent, 2 * pitch + lane))
        offers = _offer(work, lane, c.load(recent, lane) + heard, c.load(recent, pitch + lane))
        c.store(slabs, BELIEFS * pitch + lane, belief)
    return _floor(work, 0, offers[0], lows[0]), _floor(work, 1, offers[1], lows[1])


@inline
def _message(past: Vector, offers: Vector, coming: Vector, step: Vector, most: Vector) -> Vector:
    beside = c.minimum(c.labels_before(past, offers), c.labels_after(offers, coming))
    return c.minimum(c.minimum(beside, most) + step, offers)


@routine
def send(
    work: Work,
    floors: Pair,
    penalties: Pointer,  # pairs of a step's and the cap, for each row across and then for each down
    messages: Pointer,
    entering: Pointer,  # what the band behind sent to the next step
    leaving: Pointer,
    backward: int,
) -> None:
    """Writes each label's cheapest offer plus penalty. Messages down or up move to their receivers' rows."""
    keep_apart()
    slabs, pitch, _ = work
    step_across, step_down = c.firsts(penalties, 0), c.firsts(penalties, BAND)
    most_across = c.capped_sum(floors[0], c.seconds(penalties, 0)) - step_across
    most_down = c.capped_sum(floors[1], c.seconds(penalties, BAND)) - step_down
    past = c.splat(255), c.splat(255)
    offers = c.load(slabs, OFFERS * pitch), c.load(slabs, (OFFERS + 1) * pitch)
    for vector in range(pitch // WIDE - 1):
        lane, label = vector * WIDE, vector * DEEP
        coming = (
            c.load(slabs, OFFERS * pitch + WIDE + lane),
            c.load(slabs, (OFFERS + 1) * pitch + WIDE + lane),
        )
        c.store(messages, lane, _message(past[0], offers[0], coming[0], step_across, most_across) - floors[0])
        sent = _message(past[1], offers[1], coming[1], step_down, most_down) - floors[1]
        if backward:
            c.store(messages, pitch + lane, c.moved_up(sent, c.row(entering, label)))
            c.store_top(leaving, label, sent)
        else:
            c.store(messages, pitch + lane, c.moved_down(sent, c.row(entering, label)))
            c.store_bottom(leaving, label, sent)
        past, offers = offers, coming


@inline
def _winners(beliefs: Pointer, slab: int, notes: Pointer) -> Vector:
    """Notes the low and the high byte of each row's first best label, and returns its belief."""
    best = never = c.splat(255)
    low_byte = high_byte = c.splat(0)
    for start in range(0, slab, _SPAN * BAND):
        low = never
        label = first = c.labels_from(0)
        for lane in range(start, min(slab, start + _SPAN * BAND), WIDE):
            belief = c.load(beliefs, lane)
            first, low = c.where_below(belief, low, label, first), c.minimum(belief, low)
            label = label + c.splat(DEEP)
        lowest = c.lowest(low)
        low_byte = c.where_below(lowest, best, c.lowest(c.where_below(lowest, low, never, first)), low_byte)
        high_byte = c.where_below(lowest, best, c.splat(start // (_SPAN * BAND)), high_byte)
        best = c.minimum(lowest, best)
    c.store(notes, 0, low_byte)
    c.store(notes, WIDE, high_byte)
    return best


@routine
def decide(
    work: Work,
    beliefs: Pointer,
    fitted: int,  # a winner inside so many labels has a V-fit
    rows: tuple[int, int],  # the first and the end of those inside the field
    results: tuple[Pointer, Pointer, int],  # the top row's position and margin, and the way to the next row's
) -> None:
    """As `twin.decide_in_bytes` does. It uses the beliefs up."""
    keep_apart()
    (notes, pitch, labels), (position, margin, stride), rival = work, results, c.splat(255)
    c.store(beliefs, labels * BAND, rival)
    lowest = _winners(beliefs, pitch - WIDE, notes)
    for row in range(rows[0], rows[1]):
        best = peek(notes, row) + _SPAN * peek(notes, WIDE + row)
        at, found = best * BAND + row, best * SUBPIXEL
        if best > 0 and best < fitted - 1:
            below, above = peek(beliefs, at - BAND), peek(beliefs, at + BAND)
            slope = max(below, above) - peek(beliefs, at)  # positive, since the first of equal labels wins
            found += np.uint32((below - above + slope) * SUBPIXEL + slope) // np.uint32(2 * slope)
            found -= SUBPIXEL // 2
        poke(position, row * stride, found)
        for near in max(at - BAND, row), at, at + BAND:
            poke(beliefs, near, 255)
    for lane in range(0, pitch - WIDE, WIDE):
        rival = c.minimum(rival, c.load(beliefs, lane))
    lead = c.lowest(rival) - lowest
    c.store(notes, 0, c.capped_sum(lead, lead))
    for row in range(rows[0], rows[1]):
        poke(margin, row * stride, peek(notes, row))
