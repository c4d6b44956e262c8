"""What `kernels.banded` does to the BAND pixels of one step. Places in `work` are the starts of slabs."""

import numpy as np

from tilestereo.stereo.bands import BAND, GRADIENT, WIDE
from tilestereo.stereo.kernels import columns as c
from tilestereo.stereo.kernels.jit import inline
from tilestereo.stereo.kernels.vectors import Vector, peek, poke, prefetch
from tilestereo.stereo.units import SUBPIXEL, Array

_SPAN = 256  # labels that a byte can count
Place = tuple[Array, int]
# The rows of `work`: each is a slab and then a vector of 255. Offers and messages have a row for across and
# one for down. From RECENT on, each step of a run has three.
NOTES, BELIEFS, OFFERS, MESSAGES, REPLAYED, RECENT = 0, 1, 2, 4, 6, 8


@inline
def _cost(own: tuple[Vector, ...], met: Array, there: int, weights: tuple[int, ...]) -> Vector:
    """Half of what `kernels.costs.fill_costs` gives, rounded up."""
    plane = met.shape[2] * BAND
    bits = c.differing_bits(c.load(met, there), own[0]) + c.differing_bits(c.load(met, there + plane), own[1])
    bits = bits + c.differing_bits(c.load(met, there + 2 * plane), own[2])
    other = c.load(met, there + GRADIENT * plane)
    rise = c.minimum(c.distance(own[GRADIENT], other), c.splat(weights[2]))
    cost = c.average(c.times(bits, weights[0]), c.times(rise, weights[1]))
    absent = c.where_below(c.splat(0), own[GRADIENT], c.splat(0), c.splat(255))
    return c.where_below(
        absent, other, c.minimum(cost, c.splat(weights[3] + 1 >> 1)), c.splat(weights[4] + 1 >> 1)
    )


@inline
def offer(
    views: tuple[Array, int, Array, int],
    weights: tuple[int, ...],
    work: Array,
    messages: int,
    entering: Place,  # the messages from the band behind
    stored: Place,  # the differences that passes leave each other
    recent: int,  # the costs, differences and sums that a replay leaves the last pass
    ways: tuple[bool, ...],
    unused: Vector,  # 255 in the last vector's lanes past the labels
) -> tuple[Vector, Vector]:
    """Writes the offers, plus 64, and returns each row's lowest. The last pass writes the beliefs too."""
    (own, here, met, there), (backward, recalls, stores, replays, last, alone) = views, ways
    plane, pitch = own.shape[2] * BAND, work.shape[1]
    slab, offers, zero = pitch - WIDE, OFFERS * pitch, c.splat(0)
    ours = (
        c.column(own, here),
        c.column(own, here + plane),
        c.column(own, here + 2 * plane),
        c.column(own, here + GRADIENT * plane),
    )
    ahead = stored[1] + (-2 * slab if backward else 2 * slab)
    low_across = low_down = offer_across = offer_down = c.splat(255)
    for vector in range(slab // WIDE):
        lane = vector * WIDE
        # A vector late, so that the last one can be masked.
        low_across, low_down = c.minimum(low_across, offer_across), c.minimum(low_down, offer_down)
        across, down = c.load(work, messages + lane), c.load(work, messages + pitch + lane)
        entered = c.row(entering[0], entering[1] + vector * (WIDE // BAND))
        down = c.moved_up(down, entered) if backward else c.moved_down(down, entered)
        heard, difference = across + down, zero
        if last and not alone:
            cost, difference = c.load(work, recent + lane), c.load(work, recent + pitch + lane)
            c.store(
                work,
                BELIEFS * pitch + lane,
                c.capped_sum(cost + heard, c.load(work, recent + 2 * pitch + lane)),
            )
        else:
            cost = _cost(ours, met, there + lane, weights)
            if recalls:
                prefetch(stored[0], ahead + lane)
                difference = c.load(stored[0], stored[1] + lane)
            if stores:
                prefetch(stored[0], ahead + lane)
                c.store(stored[0], stored[1] + lane, across - down)
            if replays:
                c.store(work, recent + lane, cost)
                c.store(work, recent + pitch + lane, across - down)
                c.store(work, recent + 2 * pitch + lane, heard)
            if alone:
                c.store(work, BELIEFS * pitch + lane, cost + heard)
        offer_across = c.average(cost + heard, c.splat(127) - difference)
        offer_down = c.average(cost + heard, c.splat(127) + difference)
        c.store(work, offers + lane, offer_across)
        c.store(work, offers + pitch + lane, offer_down)
    offer_across, offer_down = offer_across | unused, offer_down | unused
    c.store(work, offers + slab - WIDE, offer_across)
    c.store(work, offers + pitch + slab - WIDE, offer_down)
    return c.lowest(c.minimum(low_across, offer_across)), c.lowest(c.minimum(low_down, offer_down))


@inline
def send(work: Array, floors: tuple[Vector, Vector], messages: int, leaving: Place, row: int) -> None:
    """Writes each label's cheapest offer plus penalty. Those of a top or bottom `row` also leave."""
    pitch = work.shape[1]
    step_across, step_down = c.column(work, NOTES), c.column(work, NOTES + 2 * BAND)
    most_across = c.capped_sum(floors[0], c.column(work, NOTES + BAND)) - step_across
    most_down = c.capped_sum(floors[1], c.column(work, NOTES + 3 * BAND)) - step_down
    across, down = c.load(work, OFFERS * pitch), c.load(work, (OFFERS + 1) * pitch)
    past_across = past_down = c.splat(255)
    for vector in range(pitch // WIDE - 1):
        lane = vector * WIDE
        next_across, next_down = (
            c.load(work, OFFERS * pitch + WIDE + lane),
            c.load(work, (OFFERS + 1) * pitch + WIDE + lane),
        )
        beside = c.minimum(c.labels_before(past_across, across), c.labels_after(across, next_across))
        sent = c.minimum(c.minimum(beside, most_across) + step_across, across) - floors[0]
        c.store(work, messages + lane, sent)
        beside = c.minimum(c.labels_before(past_down, down), c.labels_after(down, next_down))
        sent = c.minimum(c.minimum(beside, most_down) + step_down, down) - floors[1]
        c.store(work, messages + pitch + lane, sent)
        if row == 0:
            c.store_top(leaving[0], leaving[1] + vector * (WIDE // BAND), sent)
        elif row > 0:
            c.store_bottom(leaving[0], leaving[1] + vector * (WIDE // BAND), sent)
        past_across, across, past_down, down = across, next_across, down, next_down


@inline
def _winners(work: Array, beliefs: int, slab: int, notes: int) -> Vector:
    """Notes the low and the high byte of each row's first best label, and returns its belief."""
    best = never = c.splat(255)
    low_byte = high_byte = c.splat(0)
    for start in range(0, slab, _SPAN * BAND):
        low = never
        label = first = c.labels_from(0)
        for lane in range(start, min(slab, start + _SPAN * BAND), WIDE):
            belief = c.load(work, beliefs + lane)
            first, low = c.where_below(belief, low, label, first), c.minimum(belief, low)
            label = label + c.splat(WIDE // BAND)
        lowest = c.lowest(low)
        low_byte = c.where_below(lowest, best, c.lowest(c.where_below(lowest, low, never, first)), low_byte)
        high_byte = c.where_below(lowest, best, c.splat(start // (_SPAN * BAND)), high_byte)
        best = c.minimum(lowest, best)
    c.store(work, notes, low_byte)
    c.store(work, notes + WIDE, high_byte)
    return best


@inline
def decide(
    work: Array,
    sizes: tuple[int, int, int],  # a slab, the labels, and those among which a winner has a V-fit
    pixels: tuple[int, int, int],  # the pixel of row 0, and the first and end of the rows inside the field
    position: Array,
    margin: Array,
) -> None:
    """As `twin.decide_from` does for a halved field. It uses the beliefs up."""
    (slab, labels, fitted), (pixel, first, end), stride = sizes, pixels, position.shape[1] - 1
    rival, beliefs, notes = c.splat(255), BELIEFS * work.shape[1], NOTES
    c.store(work, beliefs + labels * BAND, rival)
    floor = _winners(work, beliefs, slab, notes)
    for row in range(first, end):
        best = peek(work, notes + row) + _SPAN * peek(work, notes + WIDE + row)
        at, found = beliefs + best * BAND + row, best * SUBPIXEL
        if 0 < best < fitted - 1:
            below, above = peek(work, at - BAND), peek(work, at + BAND)
            slope = max(below, above) - peek(work, at)  # positive, since the first of equal labels wins
            found += np.uint32((below - above + slope) * SUBPIXEL + slope) // np.uint32(2 * slope)
            found -= SUBPIXEL // 2
        poke(position, pixel + row * stride, found)
        for near in range(-1, 2):
            poke(work, at + near * BAND * (best + near >= 0), 255)
    for lane in range(0, slab, WIDE):
        rival = c.minimum(rival, c.load(work, beliefs + lane))
    lead = c.lowest(rival) - floor
    c.store(work, notes, c.capped_sum(lead, lead))
    for row in range(first, end):
        poke(margin, pixel + row * stride, peek(work, notes + row))
