"""The solvers in readable NumPy. The compiled kernels must agree with them bit for bit.

Everything is an energy, so lower is better. A pixel's *belief* is its cost plus its four incoming messages.
A message is made in two steps. The first gives h: the sender's belief, or its share of it, less what the
receiver last sent back. The second is the min-convolution of h with the edge's penalties. The name h is from
Felzenszwalb and Huttenlocher, "Efficient Belief Propagation for Early Vision", IJCV 2006.

A reweighted pass visits the pixels in raster order, from each corner in turn. Each pixel sends to the two
neighbours ahead of it, from half its belief. This is TRW-S: Kolmogorov, "Convergent Tree-Reweighted Message
Passing for Energy Minimization", PAMI 2006. A pixel waits only for the two behind it, so a whole
diagonal can be done at once.

In a synchronous pass every pixel sends to all four neighbours, from its whole belief and the messages of
the pass before. No pixel waits for another, so the same order serves.

A pass that backtracks fixes each pixel at its best label, and sends the penalties for leaving that label.
"""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf import logsumexp
from tilestereo.mrf.field import MAX_MARGIN, MAX_SIGMA, Decision, Field, Posterior
from tilestereo.mrf.logsumexp import FINE_BITS, FINE_INFINITY
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN, Schedule
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd.lanes import LANES, whole_vectors

_MAX_BYTE = 255


def message(h: Array, penalties: Array) -> Array:
    """Returns max-sum messages: for each label, the lowest h of any label plus the penalty for the step.

    All steps beyond the table cost the cap, so the time is linear in the labels, as in Felzenszwalb and
    Huttenlocher's messages for truncated penalties.

    Args:
        h: Integers (pixels, labels).
        penalties: Integers (pixels, steps + 1): each pixel's row of `Field.penalties`.

    Returns:
        Integers (pixels, labels), shifted to lie between 0 and the cap.
    """
    h = h - h.min(axis=1, keepdims=True)
    best: Array = np.minimum(h, penalties[:, -1:])
    for step in range(1, penalties.shape[1]):
        stepped = h + penalties[:, step - 1 : step]
        best[:, step:] = np.minimum(best[:, step:], stepped[:, :-step])
        best[:, :-step] = np.minimum(best[:, :-step], stepped[:, step:])
    return best


def soft_minimum(a: Array, b: Array, temperature: float) -> Array:
    """Returns the fine energy whose probability is about the sum of those of the fine energies a and b."""
    curve = logsumexp.curve(temperature)
    gap = np.abs(a.astype(np.int64) - b)
    base = np.maximum(curve.cutoff - gap, 0) * curve.stretch
    square = base**2 >> (16 + curve.first_shift)
    fourth_power = square**2 >> (16 + curve.second_shift)
    correction = fourth_power**2 >> 16
    lower: Array = np.minimum(a, b) - correction
    return lower


def summed_message(h: Array, penalties: Array, temperature: float) -> Array:
    """Returns sum-product messages: for each label, the soft minimum of h plus the penalty for the step.

    Args:
        h: Integers (pixels, labels), in fine energies.
        penalties: Integers (pixels, steps + 2): each pixel's row of `logsumexp.fine_penalties`.
        temperature: That at which messages are made.

    Returns:
        Integers (pixels, labels), in whole energies, less the soft minimum of h over all labels.
    """
    add = functools.partial(soft_minimum, temperature=temperature)
    labels = h.shape[1]
    lanes = whole_vectors(labels)
    padded = np.pad(h, ((0, 0), (LANES, lanes - labels + LANES)), constant_values=FINE_INFINITY)

    # Rounded sums depend on their order, so this is the kernel's: vector by vector, then the lanes in pairs.
    total = functools.reduce(add, np.hsplit(padded[:, LANES:-LANES], lanes // LANES))
    while total.shape[1] > 1:
        total = add(total[:, ::2], total[:, 1::2])

    from_nearby = h + penalties[:, :1]
    for step in range(1, penalties.shape[1] - 1):
        below = padded[:, LANES - step : LANES - step + labels]
        above = padded[:, LANES + step : LANES + step + labels]
        from_nearby = add(from_nearby, add(below, above) + penalties[:, step : step + 1])
    from_all = total + penalties[:, -1:]
    fine = add(from_nearby, from_all) - total
    rounded: Array = np.maximum(fine + 2 ** (FINE_BITS - 1), 0) >> FINE_BITS
    return rounded


def decide_from(beliefs: Array, subpixel: bool = True) -> Decision:
    """Returns the first best label of each pixel and its margin, as arrays (pixels,).

    Args:
        beliefs: Signed integers (pixels, labels).
        subpixel: Whether to move the label to the tip of a symmetric V through its belief and those of its
            two neighbours. The first and the last label are never moved.
    """
    pixels = np.arange(len(beliefs))
    labels = beliefs.shape[1]
    best = beliefs.argmin(axis=1)
    worse_by = beliefs - beliefs[pixels, best, None]

    below = worse_by[pixels, best - 1]
    above = worse_by[pixels, (best + 1) % labels]
    slope = np.maximum(np.maximum(below, above), 1)
    fraction = ((below - above) * SUBPIXEL + slope) // (2 * slope)
    is_fitted = (best > 0) & (best < labels - 1) & subpixel
    position = best * SUBPIXEL + np.where(is_fitted, fraction, 0)

    is_far = np.abs(np.arange(labels) - best[:, None]) > 1
    return Decision(position, worse_by.min(axis=1, where=is_far, initial=MAX_MARGIN))


def decide_in_bytes(beliefs: Array, subpixel: bool = True) -> Decision:
    """Returns what `decide_from` does, for a halved field whose beliefs stop at 255.

    The margin is doubled, which puts it on the whole scale again.
    """
    position, margin = decide_from(np.minimum(beliefs, _MAX_BYTE), subpixel)
    headroom = np.maximum(_MAX_BYTE - beliefs.min(axis=1), 0)
    margin = np.minimum(margin, headroom)
    return Decision(position, np.minimum(2 * margin, MAX_MARGIN))


def spread_of(beliefs: Array, temperature: float) -> Array:
    """Returns the standard deviation of each marginal: uint16 (pixels,), in SUBPIXEL steps a label.

    `beliefs` is (pixels, labels). The moments are sums of integers, and so are exact in any order.
    """
    worse_by = beliefs - beliefs.min(axis=1, keepdims=True)
    weights = logsumexp.weights(temperature)[worse_by].astype(np.int64)
    labels = np.arange(beliefs.shape[1])
    mass = weights.sum(axis=1)
    mean = (weights @ labels) / mass
    mean_square = (weights @ labels**2) / mass
    sigma = np.sqrt(np.maximum(mean_square - mean**2, 0))
    steps: Array = np.minimum(sigma * SUBPIXEL + 0.5, MAX_SIGMA)
    return steps.astype(np.uint16)


class _Edges(NamedTuple):
    """One edge of each of some pixels."""

    volume: Array  # uint8 (rows, columns, lanes): the field's messages along the edges' axis
    all_kinds: Array  # uint8 (rows, columns): rows of `Field.penalties`
    y: Array
    x: Array


def _edges_beside(field: Field, number: int, y: Array, x: Array, below: bool, right: bool) -> list[_Edges]:
    """Returns the edges above or `below` some pixels, and those left or `right` of them."""
    _, down = field.messages(number, far=below)
    across, _ = field.messages(number, far=right)
    return [
        _Edges(down, field.edges_down, y + 1 if below else y, x),
        _Edges(across, field.edges_across, y, x + 1 if right else x),
    ]


def _outgoing(beliefs: Array, incoming: Array, penalties: Array, kinds: Array, schedule: Schedule) -> Array:
    """Returns the messages that pixels send back along the edges on which `incoming` arrived."""
    temperature = schedule.message_temperature
    if not temperature:
        return message(beliefs // schedule.shares - incoming, penalties[kinds])
    h = (beliefs << FINE_BITS) // schedule.shares - (incoming.astype(int) << FINE_BITS)
    return summed_message(h, logsumexp.fine_penalties(penalties, temperature)[kinds], temperature)


def _outgoing_from_best(beliefs: Array, penalties: Array) -> Array:
    """Returns the messages of backtracking: the penalties for leaving each pixel's best label."""
    is_best = np.arange(beliefs.shape[1]) == beliefs.argmin(axis=1, keepdims=True)
    return message(np.where(is_best, 0, _MAX_BYTE), penalties)


def sweep(field: Field, number: int, decide: bool, schedule: Schedule = DEFAULT) -> Decision | Posterior:
    """Visits every pixel once, and updates the field's messages in place.

    Args:
        field: Its `border` must hold the messages that enter it in this sweep.
        number: The sweep, from 0. The schedule gives its direction.
        decide: Whether to choose the labels. A synchronous sweep that decides is the last, and sends nothing.
        schedule: The kind of BP.

    Returns:
        A `Posterior` if the schedule asks for sigma, and otherwise a `Decision`. Unless `decide` is set, its
        arrays have no rows.
    """
    height, width, _ = field.costs.shape
    decision = Decision.empty(height if decide else 0, width)
    sigma = np.empty(decision.margin.shape, np.uint16)
    choose = decide_in_bytes if field.halved else decide_from
    if number == 0:
        field.zero_messages()

    up = schedule.is_backward(number, DOWN)
    left = schedule.is_backward(number, ACROSS)
    labels = np.s_[: field.labels]
    for diagonal in range(height + width - 1):
        rows_done = np.arange(max(0, diagonal - width + 1), min(height, diagonal + 1))
        columns_done = diagonal - rows_done
        y = height - 1 - rows_done if up else rows_done
        x = width - 1 - columns_done if left else columns_done
        behind = _edges_beside(field, number, y, x, below=up, right=left)
        ahead = _edges_beside(field, number, y, x, below=not up, right=not left)
        targets = list(ahead)  # where the messages for the neighbours ahead are written
        if not schedule.keeps_across(number):
            entry = behind[ACROSS]._replace(x=np.full_like(x, width if left else 0))
            behind[ACROSS] = entry
            targets[ACROSS] = entry
        incoming = [edges.volume[edges.y, edges.x, labels] for edges in ahead + behind]
        beliefs = field.costs[y, x, labels] + np.sum(incoming, axis=0, dtype=np.int32)

        if schedule.synchronous:
            targets = [] if decide else ahead + behind
        for target, edges, reverse in zip(targets, ahead + behind, incoming, strict=False):
            kinds = edges.all_kinds[edges.y, edges.x]
            if number == schedule.backtrack:
                outgoing = _outgoing_from_best(beliefs, field.penalties[kinds])
            else:
                outgoing = _outgoing(beliefs, reverse, field.penalties, kinds, schedule)
            target.volume[target.y, target.x, labels] = outgoing
        if decide:
            decision.position[y, x], decision.margin[y, x] = choose(beliefs, schedule.subpixel)
            if schedule.sigma:
                sigma[y, x] = spread_of(beliefs, schedule.temperature)
    return Posterior(*decision, sigma) if schedule.sigma else decision
