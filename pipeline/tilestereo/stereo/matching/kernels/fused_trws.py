"""One pass of TRW-S over a `SkewedField`, in bytes, with the matching cost made on the fly.

The method is that of Kolmogorov, "Convergent Tree-Reweighted Message Passing for Energy Minimization", PAMI
2006. The bits are those that `mrf.reference` gives on a halved `Field`. This module walks the bands and
steps, and `fused_step` has the inner loops.

A message before its min-convolution, h, is half of a belief less the reverse message. That is half of: the
cost, the messages from behind, and the difference of the two from ahead. So a pair of passes leaves the next
pair only that difference. A pass back gets it, and the sum for the beliefs, by replaying its forward pass, a
run of steps at a time.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.field import Decision
from tilestereo.runtime.threads import side_by_side, spare_threads
from tilestereo.simd import shared
from tilestereo.simd import uint8 as c
from tilestereo.simd.int16 import Pointer, peek, pointer, poke
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import BAND, LANES, WIDE
from tilestereo.stereo.matching.kernels import fused_step
from tilestereo.stereo.matching.kernels.fused_step import (
    BELIEFS,
    INFINITY,
    MESSAGES,
    RECENT,
    RECENT_ROWS,
    REPLAYED,
    AxisVectors,
    CostInputs,
    StepEdges,
    StepPlanes,
    StepResults,
    StepStorage,
    StepWork,
)
from tilestereo.stereo.matching.kernels.skew import DELAYED_SLABS, MIRROR_LAG, mirror_step
from tilestereo.stereo.matching.skewed_field import (
    LEFT,
    RIGHT,
    RUN,
    CostWeights,
    SkewedField,
    SkewedParts,
    is_mirrored,
    slab_size,
)

_PREFETCH_STEPS = 2  # how far ahead the stored differences are fetched
# The runs by which a band trails the one before it. A run's messages lie at most in the next run's columns.
_LAG = 2
_MOST_SHARED_PASSES = 4  # with more, a band's differences take the place of the band before
_QUEUES = RECENT + RECENT_ROWS * RUN  # the work array's first row for `mirror_step`


class _FusedModel(NamedTuple):
    """What holds for every step of a sweep."""

    penalties: Array  # uint16 (256, 1): for each kind of edge, the two bytes of `SkewedField.penalties`
    step_penalties: Array  # uint16 (2 * BAND,): room for those of one step's edges, across and then down
    weights: CostWeights
    width: int
    sign: int
    fitted: int  # the number of labels, or 0 for no sub-pixel fit
    passes: int
    mirrored: bool  # whether the pass works on the mirror image, and so writes the decision from the right


class _Run(NamedTuple):
    """A run of steps in one pass: the pass under way, or the forward one that a pass back replays."""

    band: int
    rows: int  # those of the band that lie inside the field
    number: int  # the pass
    is_replay: bool
    gaps: bool  # whether either view lacks data somewhere in the run
    differences_read: Pointer  # the band's first slab of those that the pair before has left
    differences_left: Pointer  # and of those for the next pair


@inline
def _planes_at(view: Array, band: int, step: int) -> StepPlanes:
    """Returns a step of a band in `SkewedParts.own` or `SkewedParts.other`."""
    stride = view.shape[2] * BAND
    return StepPlanes(pointer(view, band * view.shape[1] * stride + step * BAND), stride)


@inline
def _other_planes_at(other: Array, band: int, step: int, sign: int, labels: int) -> StepPlanes:
    """Returns the place in the other view that label 0 of a step of the own view meets."""
    lanes = (labels + LANES - 1) & -LANES  # `whole_vectors`, which a kernel cannot call
    return _planes_at(other, band, step if sign > 0 else other.shape[2] - lanes - step)


@inline
def _message_between(between: Array, line: int, x: int) -> Pointer:
    """Returns the message at column x above the band `line`. Up to BAND columns outside are spare places."""
    return pointer(between, (line * between.shape[1] + BAND + x) * between.shape[2])


@inline
def _message_beside(sides: Array, side: int, y: int) -> Pointer:
    """Returns the message of row y on the left border (`side` 0) or on the right one (1)."""
    return pointer(sides, (side * sides.shape[1] + y) * sides.shape[2])


@inline
def _recent_row(step: int) -> int:
    """Returns the first of a step's RECENT rows in the work array."""
    return RECENT + RECENT_ROWS * (step % RUN)


@inline
def _differences_of(differences: Array, pair: int, band: int) -> Pointer:
    """Returns the first slab of the differences that a pair of passes leaves for a band."""
    bands, steps, slab = differences.shape
    # A pass back goes up, so the place of the band below is free by the time that a band is written.
    place = (band + pair) % max(bands, 1)
    return pointer(differences, place * steps * slab)


@inline
def _make_h(
    parts: SkewedParts, model: _FusedModel, run: _Run, step: int, work: StepWork, messages: Pointer
) -> AxisVectors:
    """Fills the work array's H rows for one step, and returns each row's lowest h."""
    slabs, pitch, labels = work
    recent = _recent_row(step) * pitch
    if run.number & 1:
        floors = fused_step.make_h_after_replay(work, pointer(slabs, recent), run.number == model.passes - 1)
    else:
        inputs = CostInputs(
            _planes_at(parts.own, run.band, step),
            _other_planes_at(parts.other, run.band, step, model.sign, labels),
            model.weights,
        )
        differences = pointer(run.differences_read, step * (pitch - WIDE))
        prefetched = pointer(differences, _PREFETCH_STEPS * (pitch - WIDE))
        storage = StepStorage(differences, prefetched, recent if run.is_replay else 0)
        floors = fused_step.make_h(work, inputs, messages, storage, run.number == 0, run.gaps)
    return floors


@inline
def _leave_differences(width: int, run: _Run, step: int, work: StepWork) -> None:
    """Stores the differences that a step of a pass back has made, where the next pair will read them."""
    slabs, pitch, _ = work
    made = pointer(slabs, BELIEFS * pitch)
    count = width + BAND - 2 - step
    # After the band's last step, the queues must still be emptied.
    for later in range(count, count + 1 + (MIRROR_LAG if step == 0 else 0)):
        mirrored_step = later - MIRROR_LAG
        target = pointer(run.differences_left, mirrored_step * (pitch - WIDE)) if mirrored_step >= 0 else made
        mirror_step(made, later, pointer(slabs, _QUEUES * pitch), pitch, target)


@inline
def _look_up_penalties(own: StepPlanes, model: _FusedModel, backward: bool) -> None:
    """Fills `model.step_penalties` for the edges ahead of a step's pixels."""
    first_plane = LEFT if backward else RIGHT  # the next plane is ABOVE or BELOW
    for at in range(2 * BAND):
        kind = peek(own.start, (first_plane + at // BAND) * own.stride + at % BAND)
        poke(model.step_penalties, at, peek(model.penalties, kind))


@inline
def _step(
    parts: SkewedParts, model: _FusedModel, run: _Run, step: int, work: StepWork, decision: Decision
) -> None:
    """Updates the pixels of one step: takes in messages from the borders, sends, and in the end decides."""
    slabs, pitch, labels = work
    width = model.width
    rows = run.rows
    top = run.band * BAND
    backward = (run.number & 1) == 1
    way = -1 if backward else 1
    # As indices of `parts.sides`, and as offsets from the band's index in `parts.between`.
    behind = 1 if backward else 0
    ahead = 1 - behind
    # The rows that are at their first and at their last pixel, if they lie in the band.
    starting_row = step - (width - 1) if backward else step
    ending_row = step if backward else step - (width - 1)
    # The rows that border on the band behind and on the band ahead.
    entry_row = rows - 1 if backward else 0
    exit_row = 0 if backward else rows - 1
    messages = pointer(slabs, (REPLAYED if run.is_replay else MESSAGES) * pitch)
    _look_up_penalties(_planes_at(parts.own, run.band, step), model, backward)

    if starting_row >= 0 and starting_row < rows:
        from_side = _message_beside(parts.sides, behind, top + starting_row)
        fused_step.put_row(from_side, pointer(messages, starting_row), labels)
    # `fused_step.send` brings in the message from the band behind a step early, and only to an outer row of
    # the vector. That misses the first pixel, and the bottom row of a band that is not full.
    if starting_row == entry_row or (backward and rows < BAND):
        from_band = _message_between(parts.between, run.band + behind, step - entry_row)
        fused_step.put_row(from_band, pointer(messages, pitch + entry_row), labels)
    floors = _make_h(parts, model, run, step, work, messages)

    decides = run.number == model.passes - 1
    beliefs = pointer(slabs, BELIEFS * pitch)
    pixel = top * width + (width - 1 - step if model.mirrored else step)  # of the band's row 0
    onward = 1 if model.mirrored else -1  # only a pass back decides
    stride = width + onward
    first_row = max(0, step - width + 1)
    end_row = min(rows, step + 1)
    lowest = c.splat(0)
    if decides:
        position = StepResults(pointer(decision.position, pixel), stride, onward, first_row, end_row)
        lowest = fused_step.choose(work, beliefs, model.fitted, position)
    elif backward:
        _leave_differences(width, run, step, work)

    entering = _message_between(parts.between, run.band + behind, step + way - entry_row)
    if run.is_replay:  # the band ahead has answered by now, so what leaves goes to a row that is not in use
        leaving = pointer(slabs, BELIEFS * pitch)
    else:
        leaving = _message_between(parts.between, run.band + ahead, step - exit_row)
    edges = StepEdges(pointer(model.step_penalties, 0), entering, leaving)
    fused_step.send(work, floors, edges, messages, run.number)

    if decides:  # after sending, since a vector cannot be read until single bytes written to it have settled
        margin = StepResults(pointer(decision.margin, pixel), stride, onward, first_row, end_row)
        fused_step.measure_margin(work, beliefs, lowest, margin)
    if not backward and rows < BAND:  # the bottom row's message has moved down, but not out of the vector
        fused_step.take_row(pointer(messages, pitch + rows), leaving, labels)
    if ending_row >= 0 and ending_row < rows and not run.is_replay:
        # A pass back leaves its messages where it entered: see `Schedule.keeps_across`.
        to_side = _message_beside(parts.sides, 1, top + ending_row)
        fused_step.take_row(pointer(messages, ending_row), to_side, labels)


@inline
def _copy(source: Pointer, target: Pointer, size: int) -> None:
    """Copies `size` bytes, a whole number of vectors."""
    for lane in range(0, size, WIDE):
        c.store(target, lane, c.load(source, lane))


@inline
def _has_gaps(parts: SkewedParts, sign: int, band: int, first: int, count: int, work: StepWork) -> bool:
    """Returns whether data is missing in `count` steps from `first`, or in any pixel that they meet."""
    earliest_met = first if sign > 0 else first + count - 1
    other = _other_planes_at(parts.other, band, earliest_met, sign, work.labels)
    in_own = fused_step.lacks_data(_planes_at(parts.own, band, first), count, work.slabs)
    in_other = fused_step.lacks_data(other, count + work.labels - 1, work.slabs)
    return in_own | in_other


@kernel(
    "void(u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,::1], u1[:,:,::1], u1[:,:,::1],"
    " i8, i8, i8, i8, i8, b1, u2[:,::1], u2[::1], i8, i8, i8, i8, b1, i8, i8[::1],"
    " u1[:,::1], i4[:,::1], u1[:,::1])"
)
def _sweep(
    own: Array,
    other: Array,
    saved: Array,
    between: Array,
    differences: Array,
    sides: Array,
    bit_weight: int,
    gradient_weight: int,
    gradient_cut: int,
    ceiling: int,
    unmatched: int,
    is_learned: bool,
    penalties: Array,
    step_penalties: Array,
    width: int,
    sign: int,
    fitted: int,
    passes: int,
    mirrored: bool,
    number: int,
    progress: Array,
    slabs: Array,
    position: Array,
    margin: Array,
) -> None:
    """Runs pass `number` in place, a run at a time. Several threads may call it, and then take bands in turn.

    A kernel's signature cannot name a record, so the arguments are the members of a `SkewedParts` with
    one image of each view, a `CostWeights`, the rest of a `_FusedModel`, the pass, its progress, the thread's
    own work array, and the members of a `Decision`. `progress` starts at zero: it counts the bands that have
    been taken, and after that the finished runs of each, in the order of the pass.
    """
    parts = SkewedParts(own, other, saved, between, differences, sides)
    weights = CostWeights(bit_weight, gradient_weight, gradient_cut, ceiling, unmatched, is_learned)
    model = _FusedModel(penalties, step_penalties, weights, width, sign, fitted, passes, mirrored)
    decision = Decision(position, margin)
    _, height, labels = sides.shape
    bands, runs, _, slab = saved.shape
    pitch = slabs.shape[1]
    work = StepWork(pointer(slabs, 0), pitch, labels)
    replays = (number & 1) == 1
    first_pass = number - 1 if replays else number
    done = 0
    while True:
        if done % runs == 0:
            done = shared.take(progress, 0) * runs
        if done >= bands * runs:
            return
        turn = done // runs
        while turn > 0 and shared.observed(progress, turn) < min(done % runs + _LAG, runs):
            shared.give_way()
        place = bands * runs - 1 - done if number & 1 else done
        for axis in range(2):
            checkpoint = pointer(saved, (2 * place + axis) * slab)
            if replays:
                _copy(checkpoint, pointer(slabs, (REPLAYED + axis) * pitch), slab)
            else:
                _copy(pointer(slabs, (MESSAGES + axis) * pitch), checkpoint, slab)
        band = place // runs
        rows = min(BAND, height - band * BAND)
        first = place % runs * RUN
        count = min(RUN, width + BAND - 1 - first)
        gaps = _has_gaps(parts, sign, band, first, count, work)
        read = _differences_of(differences, max(number // 2 - 1, 0), band)
        left = _differences_of(differences, number // 2, band)
        for current in range(first_pass, number + 1):
            run = _Run(band, rows, current, current < number, gaps, read, left)
            for index in range(count):
                step = first + (count - 1 - index if current & 1 else index)
                _step(parts, model, run, step, work, decision)
        shared.publish(progress, 1 + turn, done % runs + 1)
        done += 1


def sweep(field: SkewedField, number: int, subpixel: bool = True) -> Decision:
    """Runs one pass, and updates the field's messages in place.

    Args:
        field: Its `border` must hold the messages that enter it in this pass.
        number: The pass, from 0, in order. Its direction is that of the default `Schedule`.
        subpixel: Whether the best label gets its sub-pixel fit.

    Returns:
        The decision if this is the field's last pass, and otherwise one with no rows.
    """
    is_last = number == field.passes - 1
    decision = Decision.empty(field.height if is_last else 0, field.width)
    fitted = field.labels if subpixel else 0
    image = 1 if is_mirrored(number) else 0
    progress = np.zeros(1 + len(field.parts.saved), np.int64)

    def take_bands(_thread: int) -> None:
        slabs = aligned_empty((_QUEUES + DELAYED_SLABS, slab_size(field.labels) + WIDE), np.uint8)
        slabs[:MESSAGES, -WIDE:] = INFINITY
        _sweep(
            *field.parts._replace(own=field.parts.own[image], other=field.parts.other[image]),
            *field.weights,
            field.penalties.view(np.uint16),
            np.empty(2 * BAND, np.uint16),
            field.width,
            -field.sign if is_mirrored(number) else field.sign,
            fitted,
            field.passes,
            is_mirrored(number),
            number,
            progress,
            slabs,
            *decision,
        )

    # No more bands can be under way than fit along a row with their lag.
    most_threads = field.parts.saved.shape[1] // (_LAG + 1) if field.passes <= _MOST_SHARED_PASSES else 1
    side_by_side(take_bands, range(max(1, min(1 + spare_threads(), most_threads))))
    return decision
