"""The examples that the networks learn from."""

from unittest import mock

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

pytest.importorskip("torch", reason="training needs PyTorch: pip install '.[train]'")

import tilestereo
from support.contexts import inputs_of
from support.data_sets import write_pair
from support.pairs import square_before_a_wall
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes
from tilestereo.stereo.refine.learned import step
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.paths import location
from tilestereo.training.data_sets import pairs_with_truth
from tilestereo.training.examples import Examples, as_example
from tilestereo.training.pool import Pool
from tilestereo.training.solved import solved


@pytest.mark.filterwarnings("ignore::tilestereo.errors.TilestereoWarning")
def test_training_gives_the_network_the_inputs_that_a_match_gives_it():
    left, right = (np.float32(view[:101, :187]) for view in square_before_a_wall())
    left[70:75, 10:30] = right[5:9, 100:120] = np.nan
    settings = {"cost.kind": "learned", "smoothness.strength": 1.5, "fill.nearer": "larger"}
    with mock.patch.object(step, "choose", wraps=step.choose) as choose:
        tilestereo.match(left, right, disparity_range=(-2, 25), settings=settings)
    (context, _, _), _ = choose.call_args
    offsets, channels = inputs_of(context)

    example = as_example(left, right, np.zeros_like(left), (-2, 25), 1.5)
    trained_on = solved(example, from_bytes(SHIPPED.read_bytes()).descriptor)
    np.testing.assert_array_equal(trained_on.channels, channels.transpose(1, 2, 0))
    np.testing.assert_array_equal(trained_on.offsets, np.float16(offsets / SUBPIXEL))
    assert np.isfinite(trained_on.truth).sum() == np.isfinite(left).sum()


def likeness(example, error):
    """Returns the correlation of LEFT with RIGHT at the true disparity plus `error` px."""
    rows, columns = np.indices(example.left.shape)
    right = np.where(example.right == NO_DATA, np.nan, example.right)
    met = map_coordinates(right, [rows, columns - np.nan_to_num(example.truth) - error], order=1, cval=np.nan)
    is_shown = np.isfinite(met + example.truth)
    return np.corrcoef(met[is_shown], example.left[is_shown])[0, 1]


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_varied_real_pair_keeps_its_truth_and_has_its_nearer_side_larger(is_mirrored, tmp_path):
    left, right = square_before_a_wall()
    truth = np.full(left.shape, 4.0)
    truth[30:90, 100:160] = 20
    if is_mirrored:
        left, right, truth = left[:, ::-1], right[:, ::-1], -truth[:, ::-1]
    pairs = pairs_with_truth([location(write_pair(tmp_path, left, right, truth))], Settings(), None, print)
    assert pairs[0].survey.nearer_is_larger != is_mirrored

    examples = Examples(pairs, real_share=1, seed=0)
    for number in range(8):
        example = examples.draw(number)
        assert likeness(example, 0) > max(likeness(example, -0.5), likeness(example, 0.5), 0.4)
        lowest, highest = example.searched
        assert lowest - 1 < np.nanmin(example.truth) < np.nanmax(example.truth) < highest
        assert np.nanmax(example.truth) - np.nanmedian(example.truth) > 10  # the square
    np.testing.assert_array_equal(Examples(pairs, 1, 0).draw(7).right, example.right)


@pytest.mark.parametrize("values", [(255, 255), (90, np.nan), (np.nan, np.nan), (-3, 7)])
def test_a_flat_or_empty_window_is_an_example_too(values):
    left, right = (np.full((20, 30), value, np.float32) for value in values)
    example = as_example(left, right, np.zeros_like(left), (0, 7), 1)
    np.testing.assert_array_equal(example.left == NO_DATA, np.isnan(left))
    assert np.isfinite(solved(example, from_bytes(SHIPPED.read_bytes()).descriptor).offsets).all()


def test_the_pool_makes_each_example_once_and_moves_on():
    make = mock.Mock(side_effect=lambda number: number)
    pool = Pool(make, size=5, crops_each=8)
    drawn = [pool.draw(crop, np.random.default_rng(crop)) for crop in range(200)]
    assert make.call_count == len(set(drawn))
    assert all(0 <= number - crop // 8 < 5 for crop, number in enumerate(drawn))
