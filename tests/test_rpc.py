"""The RPC camera, against GDAL's transformer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rasterio.transform import RPCTransformer

from support.rpc_forms import camera, for_gdal, gdal_pixels, ground
from tilestereo.rpc import intersect, transfer


@pytest.mark.parametrize("seed", range(3))
def test_points_appear_where_gdal_puts_them(seed):
    rpc = camera(seed)
    assert_allclose(rpc.project(*ground(rpc)), gdal_pixels(for_gdal(rpc), *ground(rpc)), atol=1e-7)


def test_pixels_lie_on_the_ground_where_gdal_puts_them():
    rpc = camera()
    rows, columns, heights = np.random.default_rng(0).uniform(0, 270, (3, 50))
    with RPCTransformer(for_gdal(rpc), RPC_PIXEL_ERROR_THRESHOLD=1e-6) as transformer:
        expected = transformer.xy(rows, columns, heights, offset="center")
    assert_allclose(rpc.localise(rows, columns, heights), expected, rtol=0, atol=1e-9)


def test_arguments_broadcast():
    rpc = camera()
    assert rpc.localise(1, 2, 3).shape == rpc.project(31.125, 29.975, 0).shape == (2,)
    assert rpc.localise([], [], 0).shape == (2, 0)
    longitude, latitude = rpc.localise(np.arange(3)[:, None], np.arange(4), 100)
    assert_allclose(rpc.project(longitude, latitude, 100), np.indices((3, 4)), atol=1e-4)


def test_a_pixel_without_a_place_is_nan_and_changes_no_other():
    rpc = camera()
    places = rpc.localise([10, np.nan, 1e12], [20, 0, -1e12], 100)
    assert np.isnan(places[:, 1]).all()
    assert np.array_equal(places[:, 0], rpc.localise(10, 20, 100))


def test_a_scene_may_lie_across_the_date_line():
    rpc = camera(longitude=179.9999)
    longitude, latitude, height = ground(rpc)
    wrapped = (longitude + 180) % 360 - 180
    assert wrapped.min() < 0 < wrapped.max()
    pixels = rpc.project(wrapped, latitude, height)
    assert_allclose(pixels, gdal_pixels(for_gdal(rpc), wrapped, latitude, height), atol=1e-6)
    assert_allclose(rpc.localise(*pixels, height), [longitude, latitude], rtol=0, atol=1e-9)


def test_corrections_apply_in_turn():
    rpc = camera()
    rows, columns = rpc.project(*ground(rpc))
    corrected = rpc.moved(3, -4).corrected([(2, 0, 0), (0.5, 1, 1)])
    pixels = corrected.project(*ground(rpc))
    assert_allclose(pixels, [2 * (rows + 3), 0.5 * (rows + 3) + columns - 3])
    assert_allclose(corrected.localise(*pixels, ground(rpc)[2]), ground(rpc)[:2], rtol=0, atol=1e-9)


def test_matches_are_triangulated_and_their_miss_is_across_the_epipolar_curve():
    left = camera(0, lean=0.2)
    right = camera(1, lean=-0.2)
    longitude, latitude, height = ground(left)
    in_left, in_right = (gdal_pixels(for_gdal(rpc), longitude, latitude, height) for rpc in (left, right))
    along = transfer(left, right, in_left, height + 0.01) - in_right
    across = np.array([along[1], -along[0]]) / np.hypot(*along)

    found = intersect(left, right, in_left, in_right + 0.5 * across)

    assert_allclose(found.height, height, atol=1e-2)
    assert_allclose([found.longitude, found.latitude], [longitude, latitude], rtol=0, atol=1e-7)
    assert_allclose(found.miss, 0.5 * across, atol=1e-3)
