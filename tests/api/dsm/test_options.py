"""What the options of `dsm` do to a model."""

import contextlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import rasterio
from rasterio.windows import Window
from scipy.ndimage import map_coordinates

import rendered
import tilestereo
from rendered import View, cameras
from support.models import (
    SIDE,
    altered,
    assert_same_layers,
    bounds_around,
    centres,
    share_right,
    write_geoid,
    write_raster,
)
from tilestereo.grid import Box
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.images.image_file import ImageFile
from tilestereo.storage.images.rpc_files import read_acquisition

pytestmark = pytest.mark.slow


def tilted(longitude, latitude):
    """A geoid that rises by some decimetres over the site."""
    return 40 + 100 * (longitude - 10.3) - 60 * (latitude - 46.4)


def separations(model):
    return tilted(*cameras.reproject(model.crs, cameras.GEOGRAPHIC, *centres(model)))


def cropped_truth(site, path, side, less=0):
    """Writes the middle of a site's truth."""
    with rasterio.open(site.truth) as file:
        corner = (file.width - side) // 2
        window = Window(corner, corner, side, side)
        heights = file.read(1, window=window) - np.float32(less)
        return write_raster(path, heights, crs=file.crs, transform=file.window_transform(window))


def test_a_geoid_changes_only_the_heights(small_site, small_model, tmp_path):
    model = tilestereo.dsm(small_site.images, geoid=write_geoid(tmp_path / "tilted.tif", tilted))
    assert model.vertical_datum == "the geoid of tilted.tif"
    np.testing.assert_allclose(model.height, small_model.height - separations(model), atol=1e-3, rtol=0)
    assert_same_layers(model.layers | {"height": small_model.height}, small_model.layers)


def test_a_geoid_and_a_reference_need_to_cover_only_the_true_ground(site_of, tmp_path):
    """At the middle of their RPCs' heights, these images would show ground 500 m from here."""
    site = site_of(side=SIDE, cloud=False, views=(View(20, 90), View(28, 130)))
    images = [tmp_path / "a.tif", tmp_path / "b.tif"]
    for image, path in zip(site.images, images, strict=True):
        altered(image, path)
        with rasterio.open(path, "r+") as file:
            file.rpcs = with_higher_middle(file.rpcs, 1000)
    geoid = write_geoid(tmp_path / "geoid.tif", lambda x, y: 50, (10.298, 46.3985, 10.302, 46.4015))
    model = tilestereo.dsm(images, geoid=geoid, align_to=cropped_truth(site, tmp_path / "dem.tif", 200, 50))
    assert model.vertical_datum == "the geoid of geoid.tif, aligned to dem.tif"
    assert model.record["offset_to_reference"] == pytest.approx([0, 0, 0], abs=0.2)
    assert np.nanmedian(model.height - site.height(*centres(model))) == pytest.approx(-50, abs=0.1)


def test_a_reference_with_too_few_heights_fails_the_run_by_name(small_site, tmp_path):
    with pytest.raises(tilestereo.RunError, match=r"too few heights with .*scrap\.tif"):
        tilestereo.dsm(small_site.images, align_to=cropped_truth(small_site, tmp_path / "scrap.tif", 4))


def with_higher_middle(rpc, metres):
    """Returns the same camera, fitted to heights that reach twice so many metres higher."""
    low, high = rpc.height_off - rpc.height_scale, rpc.height_off + rpc.height_scale + 2 * metres
    rows, columns, heights = np.mgrid[-3000:3000:7j, -3000:3000:7j, low:high:7j].reshape(3, -1)
    places = np.vstack([cameras.localise(rpc, rows, columns, heights), heights])
    return cameras._fitted(places, np.stack([rows, columns]))


@pytest.mark.parametrize("masked", [0, 1])
def test_what_a_mask_covers_has_no_height(masked, small_site, small_model, tmp_path):
    mask = np.ones((SIDE, SIDE), np.uint8)
    mask[:, :140] = 0
    masks = [None, None]
    masks[masked] = write_raster(tmp_path / "mask.tif", mask)
    model = tilestereo.dsm(small_site.images, masks=masks)
    x, y = centres(model)
    truth = small_site.at(x, y)
    places = cameras.reproject(model.crs, cameras.GEOGRAPHIC, x, y)
    _, columns = cameras.project(small_site.rpcs[masked], *places, truth.height)
    assert np.mean(model.flags[columns < 130] != CellFlag.NONE) < 0.002
    is_left = (columns > 150) & (truth.seen == 2) & ~truth.lake
    assert np.mean(np.abs(model.height - truth.height)[is_left] < 1) > 0.85


@pytest.mark.parametrize("masked", [0, 1])
def test_a_small_masked_area_is_not_filled(masked, site_of, tmp_path):
    site = site_of(side=SIDE, cloud=False, buildings=False)
    mask = np.ones((SIDE, SIDE), np.uint8)
    mask[60:90, 140:170] = 0
    masks = [None, None]
    masks[masked] = write_raster(tmp_path / "mask.tif", mask)
    model = tilestereo.dsm(site.images, masks=masks)
    x, y = centres(model)
    places = cameras.reproject(model.crs, cameras.GEOGRAPHIC, x, y)
    rows, columns = cameras.project(site.rpcs[masked], *places, site.height(x, y))
    assert (model.flags[(np.abs(rows - 75) < 10) & (np.abs(columns - 155) < 10)] == CellFlag.NONE).all()


@pytest.mark.parametrize("parts", [3, 8])
def test_coarse_cells_are_the_means_of_fine_ones_and_not_shifted(parts, small_site, small_model):
    model = tilestereo.dsm(small_site.images, resolution=parts / 2 + 0.001 * (parts == 3))
    x, y = centres(model)
    inside = ((np.arange(parts) + 0.5) / parts - 0.5) * model.transform.a

    def error(east, north):
        heights = small_site.height(
            x[..., None, None] + inside + east, y[..., None, None] + inside[:, None] + north
        )
        return np.nanmedian(np.abs(model.height - heights.mean(axis=(2, 3))))

    assert error(0, 0) < 0.15
    assert error(0, 0) < min(error(*step) for step in [(0.25, 0), (-0.25, 0), (0, 0.25), (0, -0.25)])
    assert np.nanmean(model.ortho) == pytest.approx(np.nanmean(small_model.ortho), rel=0.02)


def test_the_orthoimage_is_the_steeper_image_in_its_own_units(small_site, small_model):
    known = np.isfinite(small_model.ortho)
    assert known.sum() > 0.97 * np.isfinite(small_model.height).sum()
    x, y = (each[known] for each in centres(small_model))
    places = cameras.reproject(small_model.crs, cameras.GEOGRAPHIC, x, y)
    pixels = cameras.project(small_site.rpcs[1], *places, small_model.height[known])
    with rasterio.open(small_site.images[1]) as file:
        image = file.read(1).astype(float)

    def error(*step):
        expected = map_coordinates(image, pixels + np.reshape(step, (2, 1)), mode="nearest")
        return np.abs(small_model.ortho[known] - expected).mean()

    assert error(0, 0) < 0.03 * image.std()
    assert error(0, 0) < min(error(*step) for step in [(0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)])


def in_a_large_file(image, path, corner=20_000):
    """Writes an image into the middle of an otherwise empty file of 40,000 px a side."""
    with rasterio.open(image) as small:
        layout = {"tiled": True, "sparse_ok": True, "rpcs": cameras.moved(small.rpcs, corner, corner)}
        with rasterio.open(path, "w", "GTiff", 40_000, 40_000, 1, dtype="uint16", nodata=0, **layout) as file:
            file.write(small.read(1), 1, window=Window(corner, corner, SIDE, SIDE))
    return path


def test_bounds_read_only_their_part_of_a_large_file(small_site, tmp_path):
    windows = []

    @contextlib.contextmanager
    def watched(image, usual=ImageFile.open):
        with usual(image) as read:
            yield lambda *window: windows.append(Box.of_slices(window)) or read(*window)

    images = [in_a_large_file(image, tmp_path / image.name) for image in small_site.images]
    with mock.patch.object(ImageFile, "open", watched):
        model = tilestereo.dsm(images, bounds=bounds_around(small_site, 60))
    assert 0 < sum(window.area for window in windows) < 8 * 1000**2
    assert Box.around(windows).area < 2000**2
    assert model.height.shape == (120, 120)
    assert share_right(small_site, model) > 0.85


@pytest.mark.parametrize(("width", "east", "north"), [(20, 25, 25), (2, 20, 20), (12, 55, -50)])
def test_bounds_of_a_few_metres(width, east, north, small_site):
    model = tilestereo.dsm(small_site.images, bounds=bounds_around(small_site, width, east, north))
    assert model.height.shape == (2 * width, 2 * width)
    assert share_right(small_site, model) > 0.9


@pytest.mark.parametrize("resolution", [0.5, 0.15])
def test_small_bounds_are_whole_after_a_long_move_to_the_reference(resolution, small_site, tmp_path):
    metres_a_degree = 111_160
    images = [
        altered(image, tmp_path / image.name, lat_off=20 / metres_a_degree) for image in small_site.images
    ]
    bounds = bounds_around(small_site, 24, 24, 24)
    model = tilestereo.dsm(images, bounds=bounds, resolution=resolution, align_to=small_site.truth)
    assert model.record["offset_to_reference"] == pytest.approx([0.3, -20, 0], abs=0.2)
    assert share_right(small_site, model) > 0.9


def test_a_pair_that_is_left_out_is_named_and_the_layers_stay(small_site, small_model, site_of, tmp_path):
    third = site_of(side=SIDE, cloud=False, views=(View(14, 100),), seed=1).images[0]
    with pytest.warns(tilestereo.TilestereoWarning) as warned:
        model = tilestereo.dsm([*small_site.images, third])
    *left_out, unused = (str(warning.message) for warning in warned)
    assert len(left_out) == len(model.record["left_out"]) == 2
    assert all("-3 is left out" in message and "too few tie points" in message for message in left_out)
    assert unused == f"image 3 is in no pair, and so was not used: {third}"
    np.testing.assert_array_equal(model.count, model.flags == CellFlag.MEASURED)
    assert np.nanmax(model.spread) == 0
    assert np.nanmedian(np.abs(model.height - small_site.height(*centres(model)))) < 0.2


def test_pairs_that_share_no_ground_are_both_kept_with_a_warning(site_of):
    views = [replace(view, aim=(east, 0)) for east in (-70, 70) for view in rendered.views(2)]
    site = site_of(side=200, cloud=False, lake=False, views=tuple(views))
    with pytest.warns(tilestereo.TilestereoWarning, match="pair 4-3: it shares too little ground"):
        model = tilestereo.dsm(site.images, pairs="1-2,3-4")
    x, y = centres(model)
    for side in x < site.centre[0], x > site.centre[0]:
        assert np.nanmedian(np.abs(model.height - site.height(x, y))[side]) < 0.2


def test_a_colour_image_pairs_with_a_grey_one(small_site, tmp_path):
    colour = altered(small_site.images[0], tmp_path / "rgb.tif", lambda grey: np.stack([grey] * 3))
    bounds = bounds_around(small_site, 40, 20, 20)
    model = tilestereo.dsm([colour, small_site.images[1]], bounds=bounds, preset="accurate")
    assert share_right(small_site, model) > 0.85


def test_a_window_of_the_first_image_has_the_pointing_and_the_heights_of_the_whole(small_site, small_model):
    window = (SIDE // 8, SIDE // 2, SIDE // 4, SIDE // 3)
    model = tilestereo.dsm(small_site.images, window=window)
    assert model.height.size < small_model.height.size / 3
    assert model.record["pairs"][0]["tie_points"] == small_model.record["pairs"][0]["tie_points"]
    assert share_right(small_site, model) > 0.8
    x, y = centres(model)
    longitude, latitude = cameras.reproject(model.crs, cameras.GEOGRAPHIC, x, y)
    row, column = read_acquisition(small_site.images[0]).rpc.project(
        longitude, latitude, small_site.height(x, y)
    )
    box = Box.of_window(*window)
    assert row.min() <= box.top and row.max() >= box.bottom - 1
    assert column.min() <= box.left and column.max() >= box.right - 1
    with pytest.raises(tilestereo.InputError, match="each name the area"):
        tilestereo.dsm(small_site.images, window=window, bounds=(10, 46, 11, 47))


def test_a_mask_may_be_an_array(small_site):
    mask = np.ones(ImageFile(small_site.images[1]).shape, bool)
    mask[:, : SIDE // 2] = False
    model = tilestereo.dsm(small_site.images, masks=[None, mask], preset="fast")
    assert 0.2 < np.mean(model.flags == CellFlag.MEASURED) < 0.55
