"""The compiled kernel against its NumPy twin, and both against BP written out pixel by pixel."""

import itertools
import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tilestereo
from helpers import plane
from tilestereo.settings import Exchange
from tilestereo.stereo import twin
from tilestereo.stereo.field import Field, aligned_empty
from tilestereo.stereo.solver import BACKENDS, Layout, TileSolver, shifted
from tilestereo.stereo.units import SUBPIXEL

block_sides = st.lists(st.integers(1, 3), min_size=1, max_size=3)
seeds = st.integers(0, 2**32)


def random_bytes(rng, shape, extreme):
    return (255 * rng.integers(0, 2, shape) if extreme else rng.integers(0, 256, shape)).astype(np.uint8)


def random_penalties(rng, steps, extreme):
    table = np.sort(random_bytes(rng, (256, steps + 1), extreme), axis=1).astype(np.int16)
    table[:128, -1] = 255
    return table


def dirty_field(costs, edges_across, edges_down, penalties):
    """A field over memory that holds anything, as a worker's reused memory does."""
    memory = aligned_empty((Field.bytes_needed(*costs.shape),), np.uint8)
    memory[:] = np.random.default_rng(1).integers(0, 256, memory.size)
    field = Field.inside(memory, edges_across.copy(), edges_down.copy(), penalties, costs.shape[2])
    field.costs[:, :, : field.labels] = costs
    return field


@given(st.integers(1, 9), st.integers(1, 9), st.integers(1, 140), st.integers(1, 16), st.booleans(), seeds)
@example(1, 7, 33, 1, True, 0)
@example(7, 1, 31, 1, True, 0)
@example(1, 1, 1, 16, True, 0)
@example(3, 3, 8192, 2, True, 0)
def test_kernel_and_twin_agree_on_every_message_and_decision(height, width, labels, steps, extreme, seed):
    def trace(sweep):
        rng = np.random.default_rng(seed)
        edges = random_bytes(rng, (height, width + 1), False), random_bytes(rng, (height + 1, width), False)
        costs = random_bytes(rng, (height, width, labels), extreme)
        field = dirty_field(costs, *edges, random_penalties(rng, steps, extreme))
        for number in range(4):
            for border in field.border(far=number % 2):
                border[:] = random_bytes(rng, border.shape, extreme)
            yield from sweep(field, number, True)
            yield from (messages[:, :, :labels].copy() for messages in (field.across, field.down))

    for compiled, readable in zip(trace(BACKENDS["numba"]), trace(BACKENDS["numpy"]), strict=True):
        np.testing.assert_array_equal(compiled, readable, strict=True)


def pixel_by_pixel(costs, first, edges, penalties, passes):
    """Reweighted sequential min-sum with a dictionary of messages, each pixel with its own labels."""
    pixels = sorted(costs)
    labels = {pixel: first[pixel] + np.arange(len(costs[pixel])) for pixel in pixels}
    messages, beliefs = {}, {}
    for number in range(passes):
        way = -1 if number % 2 else 1
        for y, x in pixels[::way]:
            around = (y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)
            beliefs[y, x] = costs[y, x].astype(int) + sum(
                messages.get((other, (y, x)), 0) for other in around
            )
            for axis, to in enumerate([(y + way, x), (y, x + way)]):
                if to in costs:
                    table = penalties[edges[axis][max(to, (y, x))]]
                    offers = beliefs[y, x] // 2 - messages.get((to, (y, x)), 0)
                    step = np.minimum(abs(labels[to][:, None] - labels[y, x]), len(table))
                    best = (offers - offers.min() + np.append(0, table)[step]).min(axis=1)
                    messages[(y, x), to] = np.where(np.isin(labels[to], labels[y, x]), best, table[-1])
    return beliefs


@pytest.mark.parametrize("backend", BACKENDS)
@given(block_sides, block_sides, st.integers(1, 5), st.booleans(), seeds)
def test_blocks_with_their_own_label_windows_equal_plain_bp(backend, heights, widths, passes, extreme, seed):
    rng = np.random.default_rng(seed)
    ys, xs = ([0, *itertools.accumulate(sides)] for sides in (heights, widths))
    framed = len(ys) + 1, len(xs) + 1
    layout = Layout((ys, xs), rng.integers(-20, 20, framed).tolist(), rng.integers(1, 70, framed).tolist())
    down, across = (
        random_bytes(rng, (ys[-1] + 1, xs[-1]), False),
        random_bytes(rng, (ys[-1], xs[-1] + 1), False),
    )
    penalties = random_penalties(rng, 2, extreme)
    fields, inboxes, costs, first = {}, {}, {}, {}
    for block in layout:
        (top, left, bottom, right), (height, width, labels) = layout.bounds(block), layout.size(block)
        volume = random_bytes(rng, (height, width, labels), extreme)
        fields[block] = dirty_field(
            volume, across[top:bottom, left : right + 1], down[top : bottom + 1, left:right], penalties
        )
        inboxes[block] = np.zeros((passes, height + width, labels), np.uint8)
        for y, x in np.ndindex(height, width):
            costs[top + y, left + x], first[top + y, left + x] = volume[y, x], layout.window(block)[0]

    solved = TileSolver(layout, passes, backend, Exchange(), fields.get, inboxes.get).solve(set(layout))

    beliefs = pixel_by_pixel(costs, first, (down, across), penalties, passes)
    for block in layout:
        top, left, bottom, right = layout.bounds(block)
        expected = twin.decide_from(
            np.array([beliefs[p] for p in itertools.product(range(top, bottom), range(left, right))])
        )
        for found, wanted in zip(solved[block].decision, expected, strict=True):
            np.testing.assert_array_equal(found.ravel(), wanted)


def test_the_sub_pixel_fit_finds_the_tip_of_a_v():
    beliefs = np.array([abs(40 * np.arange(8) - 130), np.arange(8), np.zeros(8, int)])
    position, margin = twin.decide_from(beliefs)
    assert (position / SUBPIXEL).tolist() == [3.25, 0, 0]
    assert margin.tolist() == [60, 2, 0]


def test_labels_that_the_sender_lacks_get_the_cap():
    messages, caps = np.array([[0, 5, 9]], np.uint8), np.array([77])
    assert shifted(messages, caps, 10, 9, 3).tolist() == [[77, 0, 5]]
    assert shifted(messages, caps, 10, 12, 2).tolist() == [[9, 77]]
    assert shifted(messages, caps, 10, -30, 2).tolist() == [[77, 77]]


@pytest.mark.parametrize(
    "processor", ["generic", "haswell"] if platform.machine() == "x86_64" else ["generic"]
)
def test_other_vector_widths_give_the_same_bits(processor, tmp_path):
    np.save(tmp_path / "pair.npy", plane(60, 90, 7))
    script = (
        "import numpy as np, tilestereo; left, right = np.load('pair.npy');"
        "np.save('out.npy', tilestereo.match(left, right, None, (-3, 70)).disparity)"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    here = tilestereo.match(*plane(60, 90, 7), None, (-3, 70))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), here.disparity)
