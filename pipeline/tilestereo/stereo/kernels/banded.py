"""One pass of reweighted min-sum BP over `Bands`, in bytes. `stereo.twin` gives the same on a halved `Field`.

An offer is half of a belief less the reverse message. That is half of: the cost, the messages from behind,
and the difference of the two from ahead. So a pass leaves the next one only that difference. The last pass
needs their sum as well, and gets both by replaying the pass before it, a run of steps at a time.
"""

import numpy as np

from tilestereo.stereo.bands import BAND, RIGHT, RUN, WIDE, Bands, slab_size
from tilestereo.stereo.field import Decision, aligned_empty
from tilestereo.stereo.kernels import columns as c
from tilestereo.stereo.kernels import steps
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.kernels.steps import BELIEFS, MESSAGES, RECENT, REPLAYED, SILENCE
from tilestereo.stereo.kernels.vectors import Pointer, peek, pointer, poke
from tilestereo.stereo.units import LANES, Array

Model = tuple[Array, Array, tuple[int, ...]]  # the table of penalties, room for one step's, and the weights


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
def _planes(view: Array, band: int, step: int) -> steps.Planes:
    plane = view.shape[2] * BAND
    return pointer(view, band * view.shape[1] * plane + step * BAND), plane


@inline
def _line(between: Array, line: int, x: int) -> Pointer:
    return pointer(between, (line * between.shape[1] + BAND + x) * between.shape[2])


@inline
def _run(
    parts: tuple[Array, ...],
    model: Model,
    rules: tuple[int, ...],
    where: tuple[int, int, int],
    slabs: Array,
    results: tuple[Array, Array],
) -> None:
    """One run of steps of one band, in the pass `number`: the one under way, or its replayed forerunner."""
    (own, met, _, between, differences, sides), (table, penalties, weights) = parts, model
    (height, width, sign, fitted, passes, current), (band, run, number) = rules, where
    labels, pitch, length, top = sides.shape[2], slabs.shape[1], width + BAND - 1, band * BAND
    backward, forward, replays, last = number & 1, ~number & 1, number < current, number == passes - 1
    way, rows, count = forward - backward, min(BAND, height - top), min(RUN, length - run * RUN)
    work, messages = (
        (pointer(slabs, 0), pitch, labels),
        pointer(slabs, (REPLAYED if replays else MESSAGES) * pitch),
    )
    entry, mirror = backward * (rows - 1), met.shape[2] - (labels + LANES - 1 & -LANES)
    for done in range(count):
        index = count - 1 - done if backward else done
        t, recent = run * RUN + index, (RECENT + 3 * index * (current == passes - 1)) * pitch
        here, starting, ending = _planes(own, band, t), t - backward * (width - 1), t - forward * (width - 1)
        for at in range(2 * BAND):
            kind = peek(here[0], (RIGHT + 2 * backward + at // BAND) * here[1] + at % BAND)
            poke(penalties, at, peek(table, kind))
        if starting >= 0 and starting < rows:
            steps.put_row(
                pointer(sides, (backward * height + top + starting) * labels),
                pointer(messages, starting),
                labels,
            )
        if starting == entry or (
            backward and rows < BAND
        ):  # `steps.send` fills only an outer row, a step ahead
            steps.put_row(
                _line(between, band + backward, t - entry), pointer(messages, pitch + entry), labels
            )
        if last and number:
            floors = steps.offer_after_replay(work, pointer(slabs, recent))
        else:
            stored = pointer(differences, (band * length + t) * (pitch - WIDE))
            old = stored if number else pointer(slabs, SILENCE * pitch)
            new = stored if number < passes - 2 else pointer(slabs, recent + pitch)
            ahead = pointer(stored, 2 * way * (pitch - WIDE)) if passes > 2 else old
            there = _planes(met, band, t if sign > 0 else mirror - t)
            floors = steps.offer(
                work, here, there, weights, messages, (old, new, ahead), recent * (replays or last)
            )
        entering = _line(between, band + backward, t - entry + way)
        leaving = (
            pointer(slabs, BELIEFS * pitch)
            if replays
            else _line(between, band + forward, t - forward * (rows - 1))
        )
        steps.send(work, floors, pointer(penalties, 0), messages, entering, leaving, backward)
        if forward and rows < BAND:
            steps.take_row(pointer(messages, pitch + rows), leaving, labels)
        if ending >= 0 and ending < rows and not replays:
            steps.take_row(
                pointer(messages, ending), pointer(sides, (forward * height + top + ending) * labels), labels
            )
        if last:
            beliefs = pointer(slabs, BELIEFS * pitch if number else recent + 2 * pitch)
            pixels = pointer(results[0], top * width + t), pointer(results[1], top * width + t), width - 1
            steps.decide(work, beliefs, fitted, (max(0, t - width + 1), min(rows, t + 1)), pixels)


@inline
def _copy(source: Pointer, target: Pointer, size: int) -> None:
    for lane in range(0, size, WIDE):
        c.store(target, lane, c.load(source, lane))


@kernel(
    "void(Tuple((u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,:,::1], u1[:,:,::1], u1[:,::1], u1[:,:,::1])),"
    " Tuple((u2[:,::1], u2[::1], UniTuple(i8, 5))), UniTuple(i8, 6), u1[:,::1],"
    " Tuple((i4[:,::1], u1[:,::1])))"
)
def _sweep(
    parts: tuple[Array, ...], model: Model, rules: tuple[int, ...], slabs: Array, results: tuple[Array, Array]
) -> None:
    saved, (passes, number) = parts[2], rules[4:]
    (bands, runs, _, slab), pitch, replays = saved.shape, slabs.shape[1], number > 0 and number == passes - 1
    for done in range(bands * runs):
        place = bands * runs - 1 - done if number & 1 else done
        for axis in range(2):
            kept = pointer(saved, (2 * place + axis) * slab)
            if replays:
                _copy(kept, pointer(slabs, (REPLAYED + axis) * pitch), slab)
            elif number == passes - 2:
                _copy(pointer(slabs, (MESSAGES + axis) * pitch), kept, slab)
        for due in range(number - replays, number + 1):
            _run(parts, model, rules, (place // runs, place % runs, due), slabs, results)


def sweep(bands: Bands, number: int, subpixel: bool = True) -> Decision:
    """Runs pass `number`. The decision is empty unless it is the last."""
    (height, width, labels), last = bands.size, number == bands.passes - 1
    decision = Decision.empty(height if last else 0, width)
    slabs = aligned_empty((RECENT + 3 * (RUN if last else 1), slab_size(labels) + WIDE), np.uint8)
    slabs[SILENCE], slabs[:MESSAGES, -WIDE:] = 0, 255
    model = bands.penalties.view(np.uint16), np.empty(2 * BAND, np.uint16), bands.weights
    rules = height, width, bands.sign, labels * subpixel, bands.passes, number
    _sweep(tuple(bands.parts), model, rules, slabs, (decision.position, decision.margin))
    return decision
