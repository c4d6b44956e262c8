"""The compiled kernel against its NumPy reference, and both against BP written out pixel by pixel."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.fields import BACKENDS, dirty_field
from tilestereo.limits import MAX_LABELS, MAX_STEPS
from tilestereo.mrf import reference
from tilestereo.mrf.blocks import Layout, TileSolver
from tilestereo.mrf.messages import Tolerance, shifted
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN, Schedule
from tilestereo.mrf.units import SUBPIXEL

CORNERS = (1, 1), (-1, -1), (1, -1), (-1, 1)  # the steps down and across of the passes in turn
block_sides = st.lists(st.integers(1, 3), min_size=1, max_size=3)
seeds = st.integers(0, 2**32)
temperatures = st.sampled_from([1, 64]) | st.floats(1, 64)
schedules = {
    "default": st.builds(Schedule, subpixel=st.booleans()),
    "synchronous": st.builds(Schedule, st.just(True), subpixel=st.booleans()),
    "sum-product": st.builds(
        Schedule, st.booleans(), temperatures, st.booleans(), st.just(True), st.booleans()
    ),
    "backtracking": st.builds(Schedule, chain=st.booleans(), backtrack=st.sampled_from([3, 4])),
}


def random_bytes(rng, shape, extreme):
    """Returns random uint8, or only 0 and 255 if `extreme`."""
    return (255 * rng.integers(0, 2, shape) if extreme else rng.integers(0, 256, shape)).astype(np.uint8)


def random_penalties(rng, steps, extreme):
    """Returns rising penalties for each of the 256 classes of edge. Half of them have the largest cap."""
    table = np.sort(random_bytes(rng, (256, steps + 1), extreme), axis=1).astype(np.int16)
    table[:128, -1] = 255
    return table


def assert_kernel_and_reference_agree(schedule, height, width, labels, steps, extreme, seed):
    def trace(sweep):
        rng = np.random.default_rng(seed)
        edges = random_bytes(rng, (height, width + 1), False), random_bytes(rng, (height + 1, width), False)
        costs = random_bytes(rng, (height, width, labels), extreme)
        field = dirty_field(costs, *edges, random_penalties(rng, steps, extreme), schedule.directions)
        for number in range(5):
            for axis in DOWN, ACROSS:
                for slot in schedule.slots_read(number, axis):
                    border = field.border(slot % 2, number)[axis]
                    border[:] = random_bytes(rng, border.shape, extreme)
            decide = number == 4 or not schedule.synchronous
            decision = sweep(field, number, decide, schedule)
            yield from decision if decide else ()
            yield from (held[:, :, :labels].copy() for held in (field.across, field.down, *field.second))

    for compiled, readable in zip(trace(BACKENDS["numba"]), trace(BACKENDS["numpy"]), strict=True):
        np.testing.assert_array_equal(compiled, readable, strict=True)


@pytest.mark.parametrize("kind", schedules)
@given(
    st.data(),
    st.integers(1, 7),
    st.integers(1, 7),
    st.integers(1, 140),
    st.integers(1, MAX_STEPS),
    st.booleans(),
    seeds,
)
def test_kernel_and_reference_agree_on_every_message_and_decision(
    kind, drawn, height, width, labels, steps, extreme, seed
):
    assert_kernel_and_reference_agree(
        drawn.draw(schedules[kind]), height, width, labels, steps, extreme, seed
    )


@pytest.mark.parametrize(
    "schedule", [DEFAULT, Schedule(True), *(Schedule(s, 64, sigma=True) for s in (False, True))]
)
@pytest.mark.parametrize("size", [(1, 7, 33, 1), (7, 1, 31, 1), (1, 1, 1, MAX_STEPS), (2, 2, MAX_LABELS, 2)])
def test_kernel_and_reference_agree_at_the_limits(schedule, size):
    assert_kernel_and_reference_agree(schedule, *size, True, 0)


def pixel_by_pixel(costs, first, edges, penalties, passes, synchronous):
    """Min-sum with a dictionary of messages, each pixel with its own labels."""
    pixels = sorted(costs)
    labels = {pixel: first[pixel] + np.arange(len(costs[pixel])) for pixel in pixels}
    messages = {}
    beliefs = {}
    sweeps = passes + 1 if synchronous else passes  # a last one gathers the final messages
    for number in range(sweeps):
        down, across = CORNERS[number % 4]
        incoming = dict(messages) if synchronous else messages
        for y, x in sorted(pixels, key=lambda pixel: (down * pixel[0], across * pixel[1])):
            around = (y + down, x), (y, x + across), (y - down, x), (y, x - across)
            beliefs[y, x] = costs[y, x].astype(int) + sum(
                incoming.get((other, (y, x)), 0) for other in around
            )
            for to in around if synchronous else around[:2]:
                if to in costs:
                    axis = 1 if to[0] == y else 0
                    table = penalties[edges[axis][max(to, (y, x))]]
                    # The message before its min-convolution, as Felzenszwalb and Huttenlocher name it.
                    h = beliefs[y, x] // (1 if synchronous else 2) - incoming.get((to, (y, x)), 0)
                    step = np.minimum(abs(labels[to][:, None] - labels[y, x]), len(table))
                    best = (h - h.min() + np.append(0, table)[step]).min(axis=1)
                    messages[(y, x), to] = np.where(np.isin(labels[to], labels[y, x]), best, table[-1])
    return beliefs


@pytest.mark.parametrize("backend", BACKENDS)
@given(block_sides, block_sides, st.integers(1, 7), st.booleans(), st.booleans(), seeds)
def test_blocks_with_their_own_label_windows_equal_plain_bp(
    backend, heights, widths, passes, synchronous, extreme, seed
):
    schedule = Schedule(synchronous)
    rng = np.random.default_rng(seed)
    ys, xs = ([0, *itertools.accumulate(sides)] for sides in (heights, widths))
    framed = len(ys) + 1, len(xs) + 1
    layout = Layout((ys, xs), rng.integers(-20, 20, framed).tolist(), rng.integers(1, 70, framed).tolist())
    down = random_bytes(rng, (ys[-1] + 1, xs[-1]), False)
    across = random_bytes(rng, (ys[-1], xs[-1] + 1), False)
    penalties = random_penalties(rng, 2, extreme)
    fields = {}
    inboxes = {}
    costs = {}
    first = {}
    for block in layout:
        top, left, bottom, right = layout.bounds(block)
        height, width, labels = layout.size(block)
        volume = random_bytes(rng, (height, width, labels), extreme)
        fields[block] = dirty_field(
            volume,
            across[top:bottom, left : right + 1],
            down[top : bottom + 1, left:right],
            penalties,
            schedule.directions,
        )
        inboxes[block] = np.zeros((schedule.slots(passes), height + width, labels), np.uint8)
        for y, x in np.ndindex(height, width):
            costs[top + y, left + x] = volume[y, x]
            first[top + y, left + x] = layout.window(block)[0]

    solved = TileSolver(
        layout, passes, BACKENDS[backend], Tolerance(), fields.get, inboxes.get, schedule
    ).solve(set(layout))

    beliefs = pixel_by_pixel(costs, first, (down, across), penalties, passes, synchronous)
    for block in layout:
        top, left, bottom, right = layout.bounds(block)
        expected = reference.decide_from(
            np.array([beliefs[p] for p in itertools.product(range(top, bottom), range(left, right))])
        )
        for found, wanted in zip(solved[block].decision, expected, strict=True):
            np.testing.assert_array_equal(found.ravel(), wanted)


def test_the_sub_pixel_fit_finds_the_tip_of_a_v():
    beliefs = np.array([abs(40 * np.arange(8) - 130), np.arange(8), np.zeros(8, int)])
    position, margin = reference.decide_from(beliefs)
    assert (position / SUBPIXEL).tolist() == [3.25, 0, 0]
    assert margin.tolist() == [60, 2, 0]


def test_labels_that_the_sender_lacks_get_the_cap():
    messages = np.array([[0, 5, 9]], np.uint8)
    caps = np.array([77])
    assert shifted(messages, caps, 10, 9, 3).tolist() == [[77, 0, 5]]
    assert shifted(messages, caps, 10, 12, 2).tolist() == [[9, 77]]
    assert shifted(messages, caps, 10, -30, 2).tolist() == [[77, 77]]
