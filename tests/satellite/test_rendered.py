"""`dsm` from end to end, on rendered scenes of many kinds, scored with no registration."""

from dataclasses import replace

import numpy as np
import pytest
from rasterio.crs import CRS

import rendered
import tilestereo
from rendered import View
from rendered.cameras import reproject
from rendered.score import score

pytestmark = pytest.mark.slow

SIDE = 300
FORE, AFT = (11, 25), (10, 175)  # degrees off nadir, and azimuths


def modelled(site, tmp_path, step=2, **options):
    """Returns the model of a site, and its score."""
    tmp_path.mkdir(exist_ok=True)
    model = tilestereo.dsm(site.images, tmp_path / "model.zarr", workers=1, **options)
    return model, score(site, tmp_path / "model.zarr", step)


def assert_true_to_the_ground(found, cell=0.5, right=95):
    """The bar is a tenth of a cell in x, y and height. The rim of so small a scene has no heights."""
    assert np.abs(found.offset).max() <= 0.1 * cell
    assert found.open_ground.right >= right
    assert found.open_ground.wrong < 2


def assert_covers_what_both_views_show(site, model, found, step=2):
    """The score knows only the model's own cells, so it would not notice a grid that is too small."""
    half = site.scene.width
    x, y = site.centre[:, None, None] + np.mgrid[-half:half:120j, -half:half:120j]
    area = np.mean(site.at(x, y).seen >= 2) * (2 * half) ** 2
    cell = step * model.transform.a
    assert (found.clear.cells + found.lake.cells + found.cloud.cells) * cell**2 > 0.95 * area


SCENES = {
    "southern and western": {"longitude": -70.3, "latitude": -33.2, "height": 3800},
    "on the equator and a zone's border": {"longitude": 36, "latitude": 0},
    "on the date line": {"longitude": 180, "latitude": -16.8},
    "far north": {"longitude": -40, "latitude": 82.5},
    "below the ellipsoid": {"longitude": 35.4, "latitude": 31.5, "height": -380},
    "opposite scans": {"views": (View(*FORE), View(*AFT, scan=4))},
    "crossed and mirrored scans": {"views": (View(*FORE, scan=130), View(*AFT, scan=250, mirrored=True))},
    "across the track": {"views": (View(8, 280), View(22, 95))},
    "different ground samples": {"views": (View(*FORE, ground_sample=0.7), View(*AFT, ground_sample=0.4))},
    "2,000 m of relief": {
        "side": 440,
        "ground_sample": 20,
        "relief": 2500,
        "height": 4000,
        "buildings": False,
    },
    "small overlap": {"side": 400, "views": (View(*FORE, aim=(-70, 0)), View(*AFT, aim=(70, 0)))},
}


@pytest.mark.parametrize("name", SCENES)
def test_the_model_lies_on_the_ground(site_of, tmp_path, name):
    site = site_of(**{"side": SIDE, "cloud": False} | SCENES[name])
    model, found = modelled(site, tmp_path)
    assert_true_to_the_ground(found, model.transform.a)
    assert_covers_what_both_views_show(site, model, found)


@pytest.mark.parametrize("name", rendered.REAL)
def test_the_model_lies_on_the_ground_through_real_rpcs(site_of, tmp_path, data, name):
    site = site_of(rendered.real_scene(data, name, side=600))
    assert_true_to_the_ground(modelled(site, tmp_path, step=3)[1])


def test_the_mountains_are_as_high_as_their_name_says(site_of):
    site = site_of(**{"side": SIDE, "cloud": False} | SCENES["2,000 m of relief"])
    x, y = site.centre[:, None, None] + np.mgrid[-4200:4200:100, -4200:4200:100]
    assert np.ptp(site.height(x, y)) > 2000


def test_a_pointing_error_across_the_epipolar_lines_is_removed(site_of, tmp_path):
    """Both views lean 8 degrees from the scan's direction. The left one, nearer to the nadir, is true."""
    error = 18.4 * np.sin(np.radians(8)), 18.4 * np.cos(np.radians(8))
    views = View(8, 192), View(14, 12, pointing_error=error)
    site = site_of(side=SIDE, cloud=False, views=views)
    model, found = modelled(site, tmp_path)
    assert_true_to_the_ground(found)
    assert np.hypot(*model.record["pairs"][0]["pointing_shift"]) == pytest.approx(18.4, abs=0.05)


def test_pairs_with_pointing_errors_make_one_surface(badly_pointed, tmp_path):
    model, found = modelled(badly_pointed, tmp_path, align_to=badly_pointed.truth)
    assert np.ptp([pair["alignment"][2] for pair in model.record["pairs"]]) > 10
    assert_true_to_the_ground(found)
    assert np.median(model.count[:][np.isfinite(model.height[:])]) == 3
    assert np.nanmedian(model.spread[:]) < 0.3


def test_views_that_overlap_in_a_chain_make_one_surface(site_of, tmp_path):
    errors_and_aims = ((0, 0), (-70, 0)), ((5, 3), (0, 0)), ((-4, 2), (70, 0))
    views = [
        replace(view, pointing_error=error, aim=aim)
        for view, (error, aim) in zip(rendered.views(3), errors_and_aims, strict=True)
    ]
    site = site_of(side=400, cloud=False, views=tuple(views))
    model, found = modelled(site, tmp_path, pairs="1-2,2-3", align_to=site.truth)
    assert_true_to_the_ground(found)
    assert_covers_what_both_views_show(site, model, found)


@pytest.mark.parametrize("samples", [(0.5, 1.5), (1.5, 0.5)])
def test_views_of_far_different_ground_samples_are_matched(site_of, tmp_path, samples):
    views = View(*FORE, ground_sample=samples[0]), View(*AFT, ground_sample=samples[1])
    site = site_of(side=220, ground_sample=1.5, cloud=False, views=views)
    model, found = modelled(site, tmp_path, step=1)
    assert_true_to_the_ground(found, model.transform.a, right=90)


def test_a_large_lake_and_cloud_get_few_wrong_heights(site_of, tmp_path):
    found = modelled(site_of(side=1000, seed=1), tmp_path, step=4)[1]
    assert found.lake.wrong < 10
    assert found.cloud.wrong < 10
    assert abs(found.clear.bias) <= 0.05  # a tenth of a cell


def test_a_third_view_sees_behind_the_cloud(site_of, site, tmp_path):
    from_two = modelled(site, tmp_path / "two")[1]
    from_three = modelled(site_of(views=rendered.views(3)), tmp_path / "three")[1]
    assert from_three.cloud.right > max(from_two.cloud.right, 60)
    assert from_three.clear.right > from_two.clear.right


@pytest.mark.parametrize("in_degrees", [False, True])
def test_bounds_give_that_area_alone(site_of, tmp_path, in_degrees):
    site = site_of(side=SIDE, cloud=False)
    corners = site.centre[:, None] + np.array([[-40, 60], [-10, 60]])
    given = reproject(site.crs, "EPSG:4326", *corners) if in_degrees else corners
    model, found = modelled(site, tmp_path, step=1, bounds=given.T.ravel().tolist())
    assert model.height.shape == pytest.approx((140, 200), abs=8 * in_degrees)  # the meridians are turned
    assert_true_to_the_ground(found, right=99)


@pytest.mark.parametrize(
    ("crs", "place"),
    [
        ("EPSG:4326", {}),
        ("EPSG:4326", {"longitude": 180, "latitude": -16.8}),
        ("EPSG:2229", {"longitude": -118.2, "latitude": 34.2}),
        ("EPSG:3031", {"longitude": 140, "latitude": -86}),
    ],
    ids=["degrees", "degrees on the date line", "feet", "polar stereographic"],
)
def test_heights_stay_metres_on_any_map(site_of, tmp_path, crs, place):
    site = site_of(side=SIDE, cloud=False, **place)
    model, found = modelled(site, tmp_path, crs=crs)
    assert CRS.from_wkt(model.crs) == CRS.from_user_input(crs)
    assert max(model.height.shape) < 2 * SIDE
    assert_true_to_the_ground(found)


def test_fine_cells_have_no_pinholes(site_of, tmp_path):
    site = site_of(side=SIDE, cloud=False)
    model, found = modelled(site, tmp_path, step=5, resolution=0.2)
    assert model.transform.a == 0.2
    assert_true_to_the_ground(found)
    assert found.open_ground.measured > 95


@pytest.mark.parametrize("resolution", [1, 2.5])
def test_coarse_cells_do_not_move_the_model(site_of, tmp_path, resolution):
    site = site_of(side=SIDE, cloud=False)
    model, found = modelled(site, tmp_path, step=1, resolution=resolution)
    assert model.transform.a == resolution
    assert np.abs(found.offset).max() <= 0.1 * resolution
    assert found.open_ground.right > 95
