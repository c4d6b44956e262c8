"""`tilestereo.match` on scenes whose answer is known."""

import subprocess
import sys

import dask.array
import distributed
import numpy as np
import pytest
import zarr
from scipy.ndimage import shift

import tilestereo
from support.marks import allow_few_consistent, allow_range_end, allow_same_image
from support.pairs import plane, square_before_a_wall, texture
from support.stores import assert_same_bits, stored
from tilestereo import Flag, InputError
from tilestereo.metrics import Tally


@pytest.mark.parametrize(
    ("disparity", "searched"),
    [
        (9, (0, 20)),
        (-9, (-20, 0)),
        pytest.param(0, (-5, 5), marks=allow_same_image),
        (70, (65, 75)),
        (5, (-9999, 9999)),
    ],
)
def test_every_column_of_a_plane_gets_its_signed_disparity(disparity, searched):
    result = tilestereo.match(*plane(60, 200, disparity), disparity_range=searched)
    assert np.abs(result.disparity - disparity).max() < 1
    counterpart = np.arange(200) - disparity
    assert (result.flags[:, (counterpart < -1) | (counterpart > 200)] & Flag.FILLED).all()
    assert not result.flags[:, (counterpart > 2) & (counterpart < 197)][:, 2:-2].any()  # census needs 2 px


@pytest.mark.parametrize("disparity", [4.25, 4.5, 4.75])
def test_sub_pixel(disparity):
    left = texture(80, 160).astype(float)
    result = tilestereo.match(left, shift(left, (0, -disparity), mode="reflect"), None, (0, 15))
    assert np.median(np.abs(result.disparity - disparity)) < 0.2  # whole pixels are off by 0.25 or 0.5


def test_occlusions_are_flagged_and_filled_from_the_background():
    result = tilestereo.match(*square_before_a_wall(), None, (0, 31))
    hidden = np.s_[36:84, 88:96]
    square = np.s_[36:84, 106:154]
    assert np.mean(result.flags[hidden] == Flag.OCCLUDED | Flag.FILLED) > 0.9
    assert np.mean(np.abs(result.disparity[hidden] - 4) < 1) > 0.95
    assert np.abs(result.disparity[square] - 20).max() < 0.5
    assert result.confidence[hidden].max() < 0.95 < result.confidence[square].min()


def test_a_mirrored_pair_is_filled_from_its_own_background():
    left, right = (view[:, ::-1] for view in square_before_a_wall())
    result = tilestereo.match(left, right, None, (-31, 0), settings={"fill.nearer": "smaller"})
    assert np.mean(np.abs(result.disparity[:, ::-1][36:84, 88:96] + 4) < 1) > 0.95


def test_pixels_at_the_end_of_the_range_are_flagged():
    with pytest.warns(tilestereo.TilestereoWarning, match="100 % of the pixels lie at an end of the range"):
        result = tilestereo.match(*plane(40, 360, 6), None, (0, 6))
    assert (result.flags[:, 10:-2] == Flag.RANGE_END).all()


@allow_same_image
def test_blank_images_are_flagged_and_not_trusted():
    with pytest.warns(tilestereo.TilestereoWarning, match="100 % have no texture"):
        result = tilestereo.match(np.full((30, 50), 7), np.full((30, 50), 7), None, (0, 9))
    assert (result.flags & Flag.NO_TEXTURE).all()
    assert np.isfinite(result.disparity).all()
    assert result.confidence.max() < 0.35


def test_no_data_is_nan_in_the_result_and_is_not_matched_against():
    left, right = (view / 1 for view in plane(80, 160, 6))
    left[10:30, 40:70] = np.nan
    right[50:70, 60:100] = np.inf
    result = tilestereo.match(left, right, None, (0, 15))
    np.testing.assert_array_equal(np.isnan(result.disparity), np.isnan(left))
    np.testing.assert_array_equal(result.flags == Flag.NO_DATA, np.isnan(left))
    assert not result.confidence[np.isnan(left)].any()
    assert (result.flags[52:68, 70:102] & Flag.NO_COUNTERPART).all()
    assert np.nanmax(np.abs(result.disparity - 6)) < 1


@allow_range_end
@allow_same_image
@pytest.mark.parametrize(
    "shape", [pytest.param((1, 1), marks=allow_few_consistent), (1, 40), (40, 1), (2, 2), (3, 2100)]
)
def test_thin_images(shape):
    image = texture(*shape)
    result = tilestereo.match(image, image, None, (0, 5), settings={"tile": 1000})
    assert np.abs(result.disparity).max() < 1


def test_unequal_widths():
    left, right = plane(50, 150, 8)
    for pair in (left[:, :100], right), (left, right[:, :100]):
        result = tilestereo.match(*pair, None, (0, 15), settings={"tile": 40})
        assert result.disparity.shape == pair[0].shape
        assert np.abs(result.disparity - 8).max() < 1


def test_the_demo_pair(motorcycle):
    result = tilestereo.match(motorcycle.left, motorcycle.right, None, motorcycle.range)
    assert Tally().add(result.disparity, motorcycle.truth).bad(2) < 6.5
    known = np.isfinite(motorcycle.truth)
    wrong = np.abs(result.disparity - motorcycle.truth)[known] > 1
    assert abs(result.confidence[known].mean() - (1 - wrong.mean())) < 0.04
    assert wrong[result.confidence[known] > 0.95].mean() < wrong.mean() / 3


@pytest.mark.parametrize(
    ("way", "searched", "message"),
    [(1, (0, 45), r"0..45 is too narrow.* spans -?\d..6\d"), (-1, (0, 69), r"spans -6\d..-?\d,")],
)
def test_a_doubtful_result_comes_with_a_warning(way, searched, message, motorcycle):
    with pytest.warns(tilestereo.TilestereoWarning, match=message):
        tilestereo.match(*[motorcycle.left, motorcycle.right][::way], None, searched)


def test_a_stored_result_acts_like_one_in_memory(tmp_path):
    results = [
        tilestereo.match(*square_before_a_wall(), store, (0, 31)) for store in (None, tmp_path / "out")
    ]
    for use in (
        lambda result: result.disparity[result.flags == 0],
        lambda result: np.where(result.flags & Flag.FILLED, np.nan, 2 / result.disparity),
        lambda result: result.confidence.mean(axis=0),
        lambda result: result.disparity[5:9, 3] + result.disparity[9:5:-1, 3],
        lambda result: (len(result.flags), *result.flags.shape),
    ):
        np.testing.assert_array_equal(*map(use, results), strict=True)
    layer = results[1].disparity
    with pytest.raises(ValueError, match="read-only"):
        layer += 1


@pytest.mark.parametrize("argument", [{"settings": "job.toml"}, {"client": "address"}, {"store": 5}])
def test_arguments_of_the_wrong_kind(argument):
    with pytest.raises(InputError, match="must be a"):
        tilestereo.match(*plane(9, 9, 1), disparity_range=(0, 3), **argument)


@pytest.mark.slow
@pytest.mark.cluster
def test_every_way_to_run_gives_the_commands_bits(motorcycle, pair, finished, tmp_path):
    expected = stored(finished[0])
    options = {"disparity_range": (0, 69), "settings": {"tile": 256}}
    on_disk = zarr.create_array(tmp_path / "left.zarr", data=motorcycle.left, chunks=(100, 100, 3))
    lazy = dask.array.from_array(motorcycle.right, chunks=200)

    in_memory = tilestereo.match(motorcycle.left, motorcycle.right, **options)
    assert isinstance(in_memory.disparity, np.ndarray)
    assert_same_bits(in_memory, expected)
    assert_same_bits(tilestereo.match(*map(str, pair), tmp_path / "thread.zarr", **options), expected)
    assert_same_bits(tilestereo.match(on_disk, lazy, workers=2, **options), expected)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=3, **loopback) as cluster,
        cluster.get_client() as client,
    ):
        assert_same_bits(
            tilestereo.match(pair[0], lazy, tmp_path / "client.zarr", client=client, **options), expected
        )
        assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    ("left", "cause"),
    [
        (None, "must be a path or an array"),
        (np.zeros(5), "not an image"),
        (np.zeros((0, 9)), "not an image"),
        (np.zeros((9, 9), complex), "not an image"),
        (np.zeros((8, 9)), "equal heights"),
        (np.full((9, 9), np.nan), "no data in any pixel"),
        (np.broadcast_to(0, (9, 1_000_001)), "limit is 1,000,000 px"),
    ],
)
def test_bad_arrays(left, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        tilestereo.match(left, np.zeros((9, 9)), tmp_path / "new" / "out.zarr", (0, 3))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_run_in_the_calling_thread_imports_no_dask():
    script = "import sys, numpy, tilestereo\n"
    script += "tilestereo.match(*numpy.ones((2, 9, 9)), None, (0, 3)); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "llvmlite" in modules
    assert "distributed" not in modules


def test_a_run_that_outgrows_one_tile_takes_its_scratch_data_to_disk(tmp_path):
    pair = plane(420, 700, 200)
    settings = {"memory": "440MiB", "preset": "fast", "solver.passes": 3}
    stored = tilestereo.match(*pair, tmp_path / "out", settings=settings)
    assert stored.record["stages"]["solve-left"]["tiles_by_round"][0] > 1
    np.testing.assert_array_equal(stored.disparity, tilestereo.match(*pair, settings=settings).disparity)
