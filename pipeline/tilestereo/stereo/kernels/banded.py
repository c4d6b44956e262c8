"""One pass of reweighted min-sum BP over `Bands`, in bytes. `stereo.twin` gives the same on a halved `Field`.

An offer is half of a belief less the reverse message. That is half of: the cost, the messages from behind,
and the difference of the two from ahead. So a pass leaves the next one only that difference. The last pass
needs their sum as well, and gets both by replaying the pass before it, a run of steps at a time.
"""

import numpy as np

from tilestereo.stereo.bands import BAND, LEFT, RIGHT, RUN, WIDE, Bands, slab_size
from tilestereo.stereo.field import Decision, aligned_empty
from tilestereo.stereo.kernels import columns as c
from tilestereo.stereo.kernels import steps
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.kernels.steps import MESSAGES, NOTES, RECENT, REPLAYED
from tilestereo.stereo.kernels.vectors import peek, poke
from tilestereo.stereo.units import LANES, Array


@kernel("void(u1[:,::1], UniTuple(i8, 3), u1[:,:,:,::1], i8, i8)")
def skew(image: Array, part: tuple[int, int, int], bands: Array, plane: int, way: int) -> None:
    """Copies a part (flat start, height, width) into a plane of the bands, last step first if `way` is -1."""
    (start, height, width), (_, planes, length, _), stride = part, bands.shape, image.shape[1] - 1
    for top in range(0, height, BAND):
        first = ((top // BAND * planes + plane) * length + (length - 1 if way < 0 else 0)) * BAND
        for step in range(0, width + BAND - 1, BAND):
            at, to = start + top * (stride + 1) + step, first + way * step * BAND
            if at + (BAND - 1) * stride + BAND <= image.size:  # what lies outside the part does no harm
                c.transpose(image, at, stride, bands, to, way * BAND)
                continue
            for row in range(min(BAND, height - top)):
                for later in range(min(BAND, width + row - step)):
                    poke(bands, to + way * later * BAND + row, peek(image, at + row * stride + later))


@inline
def _copy(source: steps.Place, stride: int, target: steps.Place, step: int, count: int) -> None:
    for index in range(count):
        poke(target[0], target[1] + index * step, peek(source[0], source[1] + index * stride))


@inline
def _copy_slabs(source: steps.Place, target: steps.Place, size: int) -> None:
    for lane in range(0, size, WIDE):
        c.store(target[0], target[1] + lane, c.load(source[0], source[1] + lane))


@inline
def _look_up(own: Array, edges: int, penalties: Array, work: Array, to: int) -> None:
    """The penalties of the edges across, and of those down in the next plane, as `steps.send` takes them."""
    for axis in range(2):
        for row in range(BAND):
            kind = peek(own, edges + axis * own.shape[2] * BAND + row)
            poke(work, to + 2 * axis * BAND + row, peek(penalties, 2 * kind))
            poke(work, to + (2 * axis + 1) * BAND + row, peek(penalties, 2 * kind + 1))


@inline
def _run(
    parts: tuple[Array, ...],
    penalties: Array,
    weights: tuple[int, ...],
    rules: tuple[int, ...],
    where: tuple[int, int, int],
    work: Array,
    position: Array,
    margin: Array,
) -> None:
    """One run of steps of one band, in the pass `number`: the one under way, or its replayed forerunner."""
    own, met, _, between, differences, sides = parts
    (height, width, sign, fitted, passes, current), (band, run, number) = rules, where
    labels, pitch, length = sides.shape[2], work.shape[1], width + BAND - 1
    backward, replays, last, slab = number & 1, number < current, number == passes - 1, pitch - WIDE
    rows, count = min(BAND, height - band * BAND), min(RUN, length - run * RUN)
    entry, messages = backward * (rows - 1), (REPLAYED if replays else MESSAGES) * pitch
    leaves, ways = (
        rows - 1 - entry,
        (backward > 0, number > 0, number < passes - 2, replays, last, passes == 1),
    )
    unused = c.where_below(c.splat(labels - 1 & WIDE // BAND - 1), c.labels_from(0), c.splat(255), c.splat(0))
    for done in range(count):
        index = count - 1 - done if backward else done
        t = run * RUN + index
        here = (band * own.shape[1] * own.shape[2] + t) * BAND
        first = t if sign > 0 else met.shape[2] - (labels + LANES - 1 & -LANES) - t
        views = own, here, met, (band * met.shape[1] * met.shape[2] + first) * BAND
        entering = between, ((band + backward) * between.shape[1] + BAND + t - entry) * between.shape[2]
        leaving = between, ((band + 1 - backward) * between.shape[1] + BAND + t - leaves) * between.shape[2]
        _look_up(own, here + (LEFT if backward else RIGHT) * own.shape[2] * BAND, penalties, work, NOTES)
        row = t - backward * (width - 1)
        if row >= 0 and row < rows:
            _copy(
                (sides, (backward * height + band * BAND + row) * labels),
                1,
                (work, messages + row),
                BAND,
                labels,
            )
        if backward and rows < BAND:
            _copy(entering, 1, (work, messages + pitch + rows), BAND, labels)
        stored, recent = (differences, (band * length + t) * slab), (RECENT + 3 * index) * pitch
        floors = steps.offer(views, weights, work, messages, entering, stored, recent, ways, unused)
        steps.send(work, floors, messages, leaving, -1 if replays else leaves)
        if leaves % (BAND - 1) and not replays:
            _copy((work, messages + pitch + leaves), BAND, leaving, 1, labels)
        row = t - (1 - backward) * (width - 1)
        if row >= 0 and row < rows and not replays:
            _copy(
                (work, messages + row),
                BAND,
                (sides, ((1 - backward) * height + band * BAND + row) * labels),
                1,
                labels,
            )
        if last:
            pixels = band * BAND * width + t, max(0, t - width + 1), min(rows, t + 1)
            steps.decide(work, (slab, labels, fitted), pixels, position, margin)


@kernel(
    "void(Tuple((u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,::1], u1[:,::1], u1[:,:,::1])),"
    " u1[:,::1], UniTuple(i8, 5), UniTuple(i8, 6), u1[:,::1], i4[:,::1], u1[:,::1])"
)
def _sweep(
    parts: tuple[Array, ...],
    penalties: Array,
    weights: tuple[int, ...],
    rules: tuple[int, ...],
    work: Array,
    position: Array,
    margin: Array,
) -> None:
    saved, (passes, number) = parts[2], rules[4:]
    (bands, runs, _, slab), pitch, backward = saved.shape, work.shape[1], number & 1
    replays = 0 < number == passes - 1
    for done in range(bands * runs):
        place = bands * runs - 1 - done if backward else done
        for axis in range(2):
            kept = saved, (2 * place + axis) * slab
            if replays:
                _copy_slabs(kept, (work, (REPLAYED + axis) * pitch), slab)
            elif number == passes - 2:
                _copy_slabs((work, (MESSAGES + axis) * pitch), kept, slab)
        for due in range(number - replays, number + 1):
            _run(parts, penalties, weights, rules, (place // runs, place % runs, due), work, position, margin)


def sweep(bands: Bands, number: int, subpixel: bool = True) -> Decision:
    """Runs pass `number`. The decision is empty unless it is the last."""
    (height, width, labels), last = bands.size, number == bands.passes - 1
    decision = Decision.empty(height if last else 0, width)
    work = aligned_empty((RECENT + 3 * RUN * last, slab_size(labels) + WIDE), np.uint8)
    work[:MESSAGES, -WIDE:] = 255
    rules = height, width, bands.sign, labels * subpixel, bands.passes, number
    _sweep(tuple(bands.parts), bands.penalties, bands.weights, rules, work, *decision)
    return decision
