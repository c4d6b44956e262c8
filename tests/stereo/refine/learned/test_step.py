"""Whole matches with a random network, in which every input matters."""

from unittest import mock

import numpy as np
import pytest

from support.networks import random_weights
from support.pairs import plane, texture
from support.runs import run_stages
from support.stores import assert_same_bits
from tilestereo.grid import Box
from tilestereo.mrf.label_windows import CELL, LabelWindows
from tilestereo.stereo.descriptor.weights import to_bytes
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import parts
from tilestereo.stereo.refine.learned import step
from tilestereo.stereo.units import NO_DATA


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    file = tmp_path_factory.mktemp("weights") / "random.npz"
    file.write_bytes(to_bytes(random_weights()))
    # The vote on the nearer side samples the real chunks.
    return {"model.weights": file, "range": (-3, 20), "fill.nearer": "larger"}


def gapped(height, width, shift=0):
    """Returns patches before a wall at a disparity of `shift` + 4, with parts that have no data."""
    rng = np.random.default_rng(0)
    left, right = (view / 1 for view in plane(height, width, shift + 4))
    for seed in range(6):
        y, x = rng.integers(0, (height - 20, width - abs(shift) - 50))
        x += max(shift, 0) + 20
        met = x - shift - rng.integers(8, 18)
        left[y : y + 20, x : x + 30] = right[y : y + 20, met : met + 30] = texture(20, 30, seed)
    for view in left, right:
        view[rng.random(view.shape) < 0.01] = np.nan
        for y, x in rng.integers(0, view.shape, (3, 2)):
            view[y : y + 25, x : x + 40] = np.nan
    return left, right


def assert_sound(result, left, searched):
    """Asserts that just the pixels with data have a disparity, within the range."""
    is_absent = np.isnan(left)
    np.testing.assert_array_equal(np.isnan(result.disparity), is_absent)
    np.testing.assert_array_equal(result.flags == Flag.NO_DATA.value, is_absent)
    assert searched[0] <= np.nanmin(result.disparity) <= np.nanmax(result.disparity) <= searched[1]
    assert ((result.confidence >= 0) & (result.confidence <= ~is_absent)).all()


@pytest.mark.parametrize(
    ("shape", "shift", "chunk", "given"),
    [
        ((45, 611), 0, 128, {}),
        ((470, 75), 0, 112, {"fill.nearer": "smaller"}),
        ((50, 523), 0, 101, {"fill.nearer": "smaller", "surface.enabled": True, "surface.reach": 9}),
        ((430, 70), 0, 96, {"surface.enabled": True}),
        ((40, 900), 250, 128, {}),  # a chunk's part of RIGHT then lacks the disparity 0
        ((40, 900), -250, 128, {"fill.nearer": "smaller"}),
    ],
)
def test_chunks_change_no_bit(model, shape, shift, chunk, given):
    pair = gapped(*shape, shift)
    model = model | given | {"range": (shift - 3, shift + 20)}
    whole = run_stages(pair, model)
    cut_up = run_stages(pair, model, chunk=chunk)
    assert_same_bits(cut_up, whole)
    np.testing.assert_array_equal(cut_up.sigma, whole.sigma)
    assert_sound(whole, pair[0], model["range"])


def test_chunks_change_no_bit_where_the_label_windows_differ(model):
    rng = np.random.default_rng(0)
    pair = gapped(40, 900)
    cells = -(-40 // CELL), -(-900 // CELL)
    first = np.broadcast_to(np.linspace(-150, 150, cells[1]).astype(np.int32), cells).copy()
    windows = {view: LabelWindows(first, rng.integers(1, 30, cells, np.int32)) for view in ("left", "right")}
    model = model | {"range": (-150, 180)}
    assert_same_bits(run_stages(pair, model, windows, 128), run_stages(pair, model, windows))


def test_leaving_out_the_ground_without_data_changes_no_bit(model):
    left, right = gapped(300, 330)
    rows, columns = np.indices(left.shape)
    left[abs(columns - rows - 20) > 25] = np.nan
    bands = [Box(0, 0, 128, 192), Box(128, 64, 256, 320), Box(256, 192, 300, 330)]
    with mock.patch.object(parts, "with_data", return_value=bands):
        in_parts = run_stages((left, right), model)
    with mock.patch.object(parts, "with_data", return_value=[Box(0, 0, *left.shape)]):
        assert_same_bits(in_parts, run_stages((left, right), model))


@pytest.mark.parametrize("nearer", ["larger", "smaller"])
@pytest.mark.parametrize(
    ("height", "width", "right_width"), [(1, 1, 1), (1, 40, 40), (33, 17, 17), (20, 150, 30), (20, 30, 150)]
)
def test_tiny_images_and_unequal_widths_are_matched(model, height, width, right_width, nearer):
    left, right = plane(height, 150, 4)
    pair = left[:, :width] / 1, right[:, :right_width] / 1
    model = model | {"fill.nearer": nearer, "range": (0, 0) if width == 1 else (-3, 12)}
    whole = run_stages(pair, model)
    assert_sound(whole, pair[0], model["range"])
    assert_same_bits(run_stages(pair, model, chunk=48), whole)


def mirrored(frame, inputs):
    """Returns the arguments of `on_network` for the mirror image, with the other sign of disparity."""

    def flipped(values):
        return np.ascontiguousarray(values[:, ::-1])

    def disparities(values):
        return np.where(abs(values) < 2**29, -values, values)[:, ::-1].copy()

    frame = frame._make(map(flipped, frame))._replace(
        solved=disparities(frame.solved), final=disparities(frame.final)
    )
    views = inputs.views
    learned = inputs.learned
    rows, columns = inputs.frame
    width = frame.grey.shape[1]
    window_width = views.margin.shape[1]
    top, left = inputs.corner
    return frame, inputs._replace(
        views=views._replace(
            right=disparities(views.right),
            margin=flipped(views.margin),
            offset=views.right.shape[1] - window_width - views.offset,
        ),
        frame=(rows, slice(window_width - columns.stop, window_width - columns.start)),
        corner=(top, learned.image.right - left - width),
        right_grey=flipped(inputs.right_grey),
        grey_offset=inputs.right_grey.shape[1] - width - inputs.grey_offset,
        searched=(-inputs.searched[1], -inputs.searched[0]),
        learned=learned._replace(left=flipped(learned.left), right=flipped(learned.right)),
    )


def test_where_nearer_is_smaller_the_network_sees_the_mirror_image(model):
    with mock.patch.object(step, "on_network", wraps=step.on_network) as on_network:
        run_stages(gapped(40, 320), model, chunk=100)
    assert on_network.call_count == 4
    for (frame, inputs, wanted, _), _ in on_network.call_args_list:
        width = frame.grey.shape[1]
        opposite = wanted._replace(left=width - wanted.right, right=width - wanted.left)
        disparity, log_odds = step.on_network(frame, inputs, wanted, 1)
        other_disparity, other_odds = step.on_network(*mirrored(frame, inputs), opposite, -1)
        has_data = frame.grey != NO_DATA
        np.testing.assert_array_equal(-other_disparity[:, ::-1][has_data], disparity[has_data])
        np.testing.assert_array_equal(other_odds[:, ::-1], log_odds)
        assert np.mean(disparity[wanted.slices] != frame.final[wanted.slices]) > 0.5
