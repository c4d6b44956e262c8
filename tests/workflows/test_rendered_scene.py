"""The rendered satellite scene, which must be right to a hundredth of a cell to judge `dsm` by."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine, RPCTransformer
from rasterio.warp import transform
from scipy.ndimage import map_coordinates

import rendered
from benchmarks.dsm import pyramid
from rendered import Scene, View
from rendered.score import score
from tilestereo.storage.images.rpc_files import read_acquisition

pytestmark = pytest.mark.slow  # the first test compiles the renderer


def read(path):
    with rasterio.open(path) as file:
        return file.read(1).astype(float)


def pixels_in_file(site, index, x, y, height):
    """Returns the rows and the columns, with 0 at the first pixel's centre, by the RPC in a view's file."""
    with rasterio.open(site.images[index]) as file, RPCTransformer(file.rpcs) as camera:
        longitude, latitude = transform(site.crs, "EPSG:4326", x.ravel(), y.ravel())
        return np.array(camera.rowcol(longitude, latitude, height.ravel(), op=np.positive)) - 0.5


def assert_pixels_show_the_truth(site):
    side = 262  # as large as a block gets
    rows, columns = side * np.indices((2, 2))
    for index, view in enumerate(site.scene.views):
        points = site.trace(index, site.rays(index, rows, columns), side)[1][::5, ::5]
        x, y = np.moveaxis(points[..., :2] + site.centre, -1, 0)
        found = pixels_in_file(site, index, x, y, points[..., 2]).T - view.pointing_error
        assert np.abs(found - 5 * np.indices(x.shape).reshape(2, -1).T).max() < 0.01
        error = np.abs(points[..., 2] - site.height(x, y)) / site.scene.ground_sample
        assert error.max() < 0.01


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"longitude": 179.9999, "latitude": -16.8},
        {"latitude": 82, "views": (View(25, 90, scan=20, mirrored=True, pointing_error=(3.5, -7)),)},
        {"ground_sample": 5, "relief": 2000},
    ],
    ids=["default", "date line", "polar and mirrored", "high relief"],
)
def test_each_pixel_shows_the_point_that_gdal_projects_to_it(site_of, options):
    assert_pixels_show_the_truth(site_of(side=100, buildings=False, **options))


@pytest.mark.parametrize("name", rendered.REAL)
def test_the_same_holds_through_real_rpcs(site_of, data, name):
    assert_pixels_show_the_truth(site_of(rendered.real_scene(data, name, side=100, buildings=False)))


def test_the_files_agree_on_the_ground_at_its_true_height(site):
    """The views' difference is least with no shift, so no block was written off its place."""
    x, y = site.centre[:, None] + np.random.default_rng(0).uniform(-80, 80, (2, 20000))
    truth = site.at(x, y)
    clear = ~(truth.cloud | truth.shadow | truth.lake)
    first, second = (pixels_in_file(site, index, x[clear], y[clear], truth.height[clear]) for index in (0, 1))
    seen_first = map_coordinates(read(site.images[0]), first)

    def mismatch(shift):
        seen_second = map_coordinates(read(site.images[1]), second + np.reshape(shift, (2, 1)))
        ratio = np.log((seen_first - 120) / (seen_second - 120))
        return np.median(np.abs(ratio - np.median(ratio)))

    assert mismatch((0, 0)) < min(map(mismatch, [(0.05, 0), (-0.05, 0), (0, 0.05), (0, -0.05)]))


def test_the_truth_file_has_steep_ground_and_every_feature(site):
    with rasterio.open(site.truth) as file:
        rows, columns = np.indices(file.shape)[:, ::4, ::4]
        x, y = np.reshape(file.xy(rows.ravel(), columns.ravel()), (2, *rows.shape))
        truth = site.at(x, y, file.crs)
        assert np.abs(file.read(1)[::4, ::4] - truth.height).max() < 0.001
    in_both = truth.seen == 2
    assert np.mean(truth.slope[in_both] > 45) > 0.02
    for feature in truth.building, truth.lake, truth.cloud, truth.shadow:
        assert 0.01 < feature[in_both].mean() < 0.1
    assert np.ptp(truth.height[truth.lake]) == 0


def test_the_package_reads_the_dates(site):
    first, second = (read_acquisition(image).date for image in site.images)
    assert (second - first).total_seconds() == 20


def test_a_folder_is_reused_only_for_the_same_scene(tmp_path):
    scene = Scene(side=40)
    image = rendered.render(tmp_path, scene).images[0]
    written, before = image.stat().st_mtime_ns, read(image)
    rendered.render(tmp_path, scene)
    assert image.stat().st_mtime_ns == written
    rendered.render(tmp_path, replace(scene, seed=1))
    assert (read(image) != before).any()


def write_model(path, crs, centre, heights_at):
    """Writes 300 m of heights, from a function of metres east and north in the CRS, in 0.5 m cells."""
    west, north = np.round(centre) + np.array([-150, 150])
    rows, columns = np.indices((600, 600)) + 0.5
    place = {"crs": crs, "transform": Affine(0.5, 0, west, 0, -0.5, north)}
    with rasterio.open(path, "w", "GTiff", 600, 600, 1, dtype="float32", **place) as file:
        file.write(heights_at(west + columns / 2, north - rows / 2), 1)
    return path


def test_the_score_finds_a_small_offset(site, tmp_path):
    def moved(x, y):
        return site.height(x - 0.04, y + 0.1) + 0.03

    found = score(site, write_model(tmp_path / "model.tif", site.crs, site.centre, moved), step=3)
    assert found.offset == pytest.approx([0.04, -0.1, 0.03], abs=0.002)
    assert found.open_ground.right == found.lake.right == 100
    assert 0.6 < found.open_ground.cells / found.clear.cells < 0.95


def test_the_pyramid_is_found_where_pointing_has_moved_it(tmp_path):
    local = "+proj=tmerc +lat_0=29.97925 +lon_0=31.13415 +datum=WGS84"  # 10 m from its place

    def heights_at(x, y):
        from_apex = np.abs(transform("EPSG:32636", local, x.ravel(), y.ravel())).max(axis=0).reshape(x.shape)
        noise = np.random.default_rng(0).normal(0, 0.3, x.shape)
        return 220 - from_apex.clip(6, 115) * np.tan(np.radians(pyramid.SLOPE)) + noise

    apex = np.ravel(transform(local, "EPSG:32636", [0], [0]))
    for face in pyramid.faces(write_model(tmp_path / "model.tif", "EPSG:32636", apex, heights_at)).values():
        assert face == pytest.approx((0.3, pyramid.SLOPE, 100), abs=0.01)
