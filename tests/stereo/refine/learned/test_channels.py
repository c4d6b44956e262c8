"""The network's input channels, against plain NumPy."""

import numpy as np
import pytest

from support.contexts import AREA, inputs_of, random_context
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.reference import from_planes, squash
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.context import MARGIN
from tilestereo.stereo.refine.learned.kernels import channels
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

ZERO = 128


def size(values, inverse_knee):
    return squash(np.abs(values), inverse_knee) - 32


def beside(values, down, across):
    """Returns the values of each pixel's neighbour, over the area."""
    return np.roll(values, (-down, -across), (0, 1))[AREA].astype(int)


def rise(before, after):
    return np.float32(np.where((before == NO_DATA) | (after == NO_DATA), 0, after - before) / GREY_LEVEL)


def met_at(context, disparity):
    """Returns RIGHT's disparity, grey and cost at the half pixel that is nearest to each counterpart."""
    rows, columns = np.indices(disparity.shape) + MARGIN
    halves = np.floor(2 * (columns + context.offset - disparity / SUBPIXEL) + 0.5).astype(int)
    padded = [np.pad(values, [(0, 0), (1, 2)]).astype(int) for values in context.right]
    width = context.right.grey.shape[1]
    x = (halves // 2).clip(-1, width) + 1
    right_disparity, grey, descriptors = (values[rows, x] for values in padded)
    after = padded[1][rows, x + 1]
    is_between = halves % 2 == 1
    grey = np.where(is_between & (grey != NO_DATA) & (after != NO_DATA), (grey + after + 1) // 2, grey)
    grey[halves > 2 * (width - 1)] = NO_DATA
    bits = np.bitwise_count(descriptors ^ context.left.descriptors[AREA]).astype(int)
    return right_disparity, grey, np.where(grey == NO_DATA, ZERO, np.minimum(80 + 6 * bits, 255))


def reference_groups(context, offsets, narrow_fit, wide_fit, bias):
    """Returns the four channels of each group but SOURCES, by its number."""
    left = context.left
    filtered, grey, _, margin, support, flags = (values[AREA].astype(int) for values in left)
    groups = {}
    for candidate, offset in enumerate(offsets):
        right_disparity, right_grey, cost = met_at(context, filtered + offset)
        nearer = squash(right_disparity // 4 - (filtered + offset) // 4, 1 / 8)
        unlike = size(np.float32(grey - right_grey) - bias * GREY_LEVEL, 1 / 16)
        is_met = right_grey != NO_DATA
        moved = squash(offset, 4 / SUBPIXEL)
        groups[candidate] = [moved, cost, np.where(is_met, nearer, 255), np.where(is_met, unlike, ZERO)]

    checks = [Flag.OCCLUDED | Flag.NO_COUNTERPART, Flag.MISMATCH]
    marks = [np.where(flags & check.value, 176, ZERO) for check in checks]
    groups[layout.MATCH] = [size(margin, 0.1), size(support, 0.1), *marks]

    _, right_grey, _ = met_at(context, filtered)
    difference = np.where(right_grey == NO_DATA, 0, rise(right_grey, grey) - bias)
    west, east, north, south = (beside(left.grey, *way) for way in [(0, -1), (0, 1), (-1, 0), (1, 0)])
    across = rise(west, east)
    curvature = sum(rise(grey, other) for other in (west, east, north, south))
    shift = across * difference / (8 + across**2 + difference**2)
    gradients = [squash(across, 1), squash(rise(north, south), 1)]
    groups[layout.IMAGE] = [*gradients, squash(curvature, 0.5), squash(shift, 16)]

    slopes = [beside(left.filtered, y, x) - beside(left.filtered, -y, -x) for y, x in [(0, 1), (1, 0)]]
    costs = [met_at(context, filtered + step)[2] for step in (-SUBPIXEL, SUBPIXEL)]
    groups[layout.SURFACE] = [*(squash(slope, 4 / SUBPIXEL) for slope in slopes), *costs]

    groups = {number: np.where(grey == NO_DATA, ZERO, group) for number, group in groups.items()}
    brightness = np.where(grey == NO_DATA, 32, size(grey, 1 / (32 * GREY_LEVEL)))
    groups[layout.CONTEXT] = [size(narrow_fit, 16), size(wide_fit, 16), brightness, squash(difference, 1)]
    return groups


@pytest.mark.parametrize("level", [0, -40, 2048, -5000])  # the table's disparity wraps around at 2048 px
def test_the_kernel_writes_the_references_bytes(level):
    rng = np.random.default_rng(2)
    height, width = 16, 83
    context = random_context(3, height, width, level)
    offsets = rng.integers(-20 * SUBPIXEL, 20 * SUBPIXEL, (height, layout.CANDIDATES, width), np.int32)
    offsets[:, layout.FILTERED] = 0
    blended = rng.normal(0, 2, (2, height, 2, width)).astype(np.float32)
    spaces = (
        np.zeros(2 * context.right.grey.shape[1] + 1, np.uint64),
        np.empty(width, np.uint64),
        np.empty((channels.WORK_ROWS, width), np.uint32),
        np.empty(width, np.float32),
    )
    planes = np.zeros((layout.GROUPS, height, width), np.uint32)
    place = MARGIN, MARGIN, MARGIN + context.offset
    channels.write(tuple(context.left), tuple(context.right), place, offsets, blended, spaces, planes)

    (narrow_fit, bias), (wide_fit, _) = blended.transpose(0, 2, 1, 3)
    expected = reference_groups(context, offsets.transpose(1, 0, 2), narrow_fit, wide_fit, bias)
    assert len(expected) == layout.GROUPS - layout.DIRECTIONS
    for number, group in expected.items():
        np.testing.assert_array_equal(from_planes(planes[number : number + 1]), group, f"group {number}")


def test_the_first_candidates_are_the_filtered_and_the_solved_disparity():
    context = random_context(4, 32, 32)
    offsets = inputs_of(context).offsets
    assert not offsets[layout.FILTERED].any()
    np.testing.assert_array_equal(context.left.filtered[AREA] + offsets[layout.SOLVED], context.solved[AREA])


def test_the_bias_between_the_views_is_taken_out_of_their_difference():
    context = random_context(5, 16, 200)
    context.left.filtered[:] = context.left.flags[:] = 0
    context.left.support[:] = 255
    ramp = 500 + 3 * GREY_LEVEL * np.arange(context.solved.shape[1])
    context.left.grey[:] = ramp + 20 * GREY_LEVEL
    context.right.grey[:] = ramp[-context.offset :][: context.right.grey.shape[1]]
    difference = inputs_of(context).group(layout.CONTEXT)[3, :, 20:170]
    assert np.abs(difference.astype(int) - ZERO).max() <= 1
