"""Where a model lies when some of its inputs are poor, and what its user is told."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from rasterio.crs import CRS

import rendered
import tilestereo
from rendered import View
from support.models import SIDE, altered, assert_same_layers, centres, share_right, write_geoid, write_raster
from tilestereo import CellFlag, TilestereoWarning

pytestmark = pytest.mark.slow


def median_error(site, model):
    return np.nanmedian(np.abs(model.height - site.height(*centres(model))))


def with_third_off(site_of, error):
    first, second, third = rendered.views(3)
    return site_of(side=SIDE, cloud=False, views=(first, second, replace(third, pointing_error=error)))


def test_one_poor_rpc_of_three_does_not_move_the_model(site_of):
    site = with_third_off(site_of, (-20, 12))
    model = tilestereo.dsm(site.images)
    assert max(abs(pair["alignment"][2]) for pair in model.record["pairs"]) > 5
    assert median_error(site, model) < 0.2


def test_a_misplaced_crop_is_left_out(site_of, tmp_path):
    site = with_third_off(site_of, (0, 0))
    crop = altered(site.images[2], tmp_path / "crop.tif", lambda pixels: pixels[100:])
    with pytest.warns(TilestereoWarning) as warned:
        model = tilestereo.dsm([*site.images[:2], crop])
    assert any("a crop whose RPC was not moved" in str(warning.message) for warning in warned)
    assert median_error(site, model) < 0.2


def test_a_pair_that_lies_far_along_its_rays_leaves_no_ghosts(data, tmp_path):
    """The crop's corner lies along the epipolar curves of the first pair, and lifts that by 255 m."""
    first, second, third = (data / f"satellite/jax068/JAX_068_00{number}_RGB.tif" for number in (2, 1, 3))
    crop = altered(second, tmp_path / "crop.tif", lambda pixels: pixels[15:, 100:])
    with pytest.warns(TilestereoWarning, match="pair 1-2 lay 25. m in height from the others"):
        tilestereo.dsm([first, crop, third], tmp_path / "site.zarr", pairs=[(1, 3), (1, 2)], workers=1)
    scores = tilestereo.evaluate(tmp_path / "site.zarr", data / "satellite/jax068/JAX_068_DSM.tif")
    assert scores["completeness"] > 74
    assert scores["rms_error"] < 3


def test_a_pair_whose_rpcs_disagree_much_is_warned_of(site_of):
    site = site_of(side=SIDE, cloud=False, views=(View(8, 192), View(14, 12, pointing_error=(4, 30))))
    with pytest.warns(TilestereoWarning, match="the RPCs disagree by 30 px"):
        tilestereo.dsm(site.images)


def test_an_image_of_another_place_or_given_twice_changes_nothing(small_site, small_model, tmp_path):
    stray = altered(small_site.images[0], tmp_path / "stray.tif", long_off=50)
    copy = altered(small_site.images[1], tmp_path / "copy.tif")
    with pytest.warns(TilestereoWarning, match="is in no pair"):
        model = tilestereo.dsm([stray, *small_site.images, small_site.images[0], copy])
    assert CRS.from_wkt(model.crs) == CRS.from_wkt(small_model.crs)
    assert_same_layers(model.layers, small_model.layers)


def test_a_coarse_third_image_leaves_the_model_fine(site_of):
    views = *rendered.views(2), View(14, 100, ground_sample=1)
    site = site_of(side=400, cloud=False, views=views)
    model = tilestereo.dsm(site.images)
    assert model.transform.a == 0.5
    assert median_error(site, model) < 0.15


def test_a_speckled_mask_costs_little_more_than_it_hides(small_site, small_model):
    is_clear = np.random.default_rng(0).random((SIDE, SIDE)) > 0.05
    model = tilestereo.dsm(small_site.images, masks=[None, is_clear])
    assert share_right(small_site, model) > 0.8 * share_right(small_site, small_model)


def reference(site, path, east=0, function=lambda heights: heights):
    with rasterio.open(site.truth) as file:
        cell, _, west, _, _, north = file.transform[:6]
        transform = rasterio.Affine(cell, 0, west + east, 0, -cell, north)
        return write_raster(path, function(file.read(1)), crs=file.crs, transform=transform)


def test_a_move_to_the_reference_cuts_nothing_off(small_site, small_model, tmp_path):
    model = tilestereo.dsm(small_site.images, align_to=reference(small_site, tmp_path / "dem.tif", east=20))
    assert model.record["offset_to_reference"] == pytest.approx([20, 0, 0], abs=0.1)
    assert model.record["fit_to_reference"]["misfit"] < 0.2
    measured = [np.count_nonzero(each.flags == CellFlag.MEASURED) for each in (model, small_model)]
    assert measured[0] == pytest.approx(measured[1], rel=0.01)


def test_a_flat_reference_is_said_to_fix_only_the_height(small_site, tmp_path):
    flat = reference(small_site, tmp_path / "flat.tif", function=np.ones_like)
    with pytest.warns(TilestereoWarning, match="moved only in height"):
        tilestereo.dsm(small_site.images, align_to=flat)


def test_a_reference_in_undeclared_feet_is_warned_of(small_site, tmp_path):
    feet = reference(small_site, tmp_path / "feet.tif", function=lambda heights: heights / 0.3048)
    with pytest.warns(TilestereoWarning, match="may be in feet"):
        tilestereo.dsm(small_site.images, align_to=feet)


def test_a_reference_that_undoes_the_geoid_is_warned_of(small_site, tmp_path):
    geoid = write_geoid(tmp_path / "geoid.tif", lambda x, y: 48)
    with pytest.warns(TilestereoWarning, match="undoes the geoid"):
        tilestereo.dsm(small_site.images, geoid=geoid, align_to=small_site.truth)


def test_a_crs_for_another_place_is_warned_of(small_site):
    with pytest.warns(TilestereoWarning, match="is not made for this place"):
        tilestereo.dsm(small_site.images, crs="EPSG:32637")


def test_wide_bounds_give_the_grid_of_none(small_site, small_model):
    model = tilestereo.dsm(small_site.images, bounds=(10.2, 46.3, 10.4, 46.5))
    assert model.height.shape == pytest.approx(small_model.height.shape, abs=2)
