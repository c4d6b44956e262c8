"""Rasters of heights, put on other grids."""

import pickle
import shutil
import tracemalloc

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal
from rasterio import Affine, warp

from support.rpc_forms import write_image
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.storage.heights import WORKING_BYTES, HeightFile
from tilestereo.storage.projection import crs_from, to_geographic, to_map, utm_zone_at
from tilestereo.storage.store.georeference import Georeference, applied

UTM = crs_from("EPSG:32617")
PLACE = Georeference(UTM, Affine(0.5, 0, 436_000, 0, -0.5, 3_357_700))
NOISE = np.random.default_rng(0).uniform(-30, 30, (40, 50)).astype(np.float32)
WHOLE = Box(0, 0, *NOISE.shape)


def written(path, heights=NOISE, place=PLACE, **options):
    write_image(path, heights, crs=place.crs, transform=place.transform, **options)
    with rasterio.open(path, "r+") as dataset:
        dataset.units = ["m"]
    return HeightFile(path)


def centres(place, box):
    rows, columns = np.mgrid[box.slices]
    return applied(place.transform, columns + 0.5, rows + 0.5)


def grid_around(longitude, latitude, cell):
    """Returns a grid in the local UTM zone whose cell (0, 0) is at a point."""
    crs = utm_zone_at(longitude, latitude)
    x, y = to_map(crs, longitude, latitude)
    return Georeference(crs, Affine(cell, 0, x, 0, -cell, y))


def wave(longitude, latitude):
    return 50 * np.cos(np.radians(latitude)) * np.sin(np.radians(longitude) + 1) + latitude / 3


def geoid(path, west, columns):
    """Writes `wave` with a node every degree, from longitude `west`."""
    place = Georeference("EPSG:4326", Affine(1, 0, west - 0.5, 0, -1, 90.5))
    return written(path, np.float32(wave(*centres(place, Box(0, 0, 181, columns)))), place)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_on_its_own_grid_a_file_is_itself(tmp_path, method):
    holed = np.where(NOISE > 20, np.nan, NOISE)
    file = pickle.loads(pickle.dumps(written(tmp_path / "a.tif", np.nan_to_num(holed, nan=77), nodata=77)))
    heights = file.on_grid(PLACE, WHOLE.grown(2, 3), method)
    assert heights.dtype == np.float32
    assert_array_equal(heights, np.pad(holed, [(2, 2), (3, 3)], constant_values=np.nan))


def test_a_hole_keeps_its_size_and_lends_no_value(tmp_path):
    file = written(tmp_path / "a.tif", np.float32([[1, 3, np.nan, 7]]))
    finer = Georeference(UTM, Affine(0.25, 0, 436_000, 0, -0.25, 3_357_700))
    expected = [np.nan, 1, 1.5, 2.5, 3, np.nan, np.nan, 7, 7, np.nan]
    assert_allclose(file.on_grid(finer, Box(0, -1, 1, 9))[0], expected, atol=1e-4)


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2236", "EPSG:32616"])
@pytest.mark.parametrize("pixel", [0.3, 30, 1000])
def test_a_slope_in_another_crs_is_met_at_the_cell_centres(tmp_path, crs, pixel):
    box = Box(-7, 5, 90, 110)
    xs, ys = centres(PLACE, box)
    x, y = np.reshape(warp.transform(UTM, crs, xs.ravel(), ys.ravel()), (2, *box.shape))
    step = pixel * {"EPSG:4326": 1e-5, "EPSG:2236": 3.3, "EPSG:32616": 1}[crs]
    transform = Affine(step, 0, x.mean() - 150 * step, 0, -step, y.mean() + 150 * step)
    rows, columns = np.indices((300, 300)) - 149.5
    file = written(
        tmp_path / "a.tif", np.float32((columns - rows / 2) * pixel / 10), Georeference(crs, transform)
    )
    expected = ((x - x.mean()) + (y - y.mean()) / 2) / step * pixel / 10
    assert_allclose(file.on_grid(PLACE, box), expected, atol=1e-3)


@pytest.mark.parametrize("pixel", [1e-5, 2e-3])
def test_a_cell_does_not_depend_on_the_box(tmp_path, pixel):
    longitude, latitude = to_geographic(UTM, *applied(PLACE.transform, 30, 20))
    place = Georeference("EPSG:4326", Affine(pixel, 0, longitude, 0, -pixel, latitude))
    file = written(tmp_path / "a.tif", np.where(NOISE > 25, np.nan, NOISE), place)
    outer = Box(-50, -40, 600, 330)
    whole = file.on_grid(PLACE, outer)
    assert 0 < np.isnan(whole).mean() < 1
    for box in Box(37, 41, 38, 42), Box(-3, 17, 301, 90), Box(64, 64, 96, 96), Box(450, 0, 600, 330):
        assert_array_equal(file.on_grid(PLACE, box), whole[box.within(outer)])


@pytest.mark.parametrize(("west", "columns"), [(0, 360), (-180, 360), (0, 361), (-180, 361)])
@pytest.mark.parametrize(("longitude", "latitude"), [(-81.6, 30.3), (0, 51), (180, -17), (0, -90)])
@pytest.mark.parametrize("cell", [30, 2000])
def test_a_global_grid_has_no_edge(tmp_path, west, columns, longitude, latitude, cell):
    place = grid_around(longitude, latitude, cell)
    box = Box(-20, -30, 25, 40)
    heights = geoid(tmp_path / "a.tif", west, columns).on_grid(place, box)
    assert_allclose(heights, wave(*to_geographic(place.crs, *centres(place, box))), atol=0.005)


def test_a_regional_grid_may_count_its_longitudes_to_360(tmp_path):
    file = geoid(tmp_path / "a.tif", 270, 20)
    cell = Box(0, 0, 1, 1)
    assert_allclose(file.on_grid(grid_around(-81, 30, 1), cell), wave(-81, 30), atol=1e-3)
    assert np.isnan(file.on_grid(grid_around(-60, 30, 1), cell))


def test_the_real_geoid_agrees_with_proj(data):
    path = data / "satellite/egm96_15.gtx"
    box = Box(0, 0, 40, 40)
    for longitude, latitude in (-81.66, 30.35), (180, -17), (55.75, -21.25):
        place = grid_around(longitude, latitude, 10)
        points = to_geographic(place.crs, *centres(place, box)).reshape(2, -1)
        above_geoid = f"+proj=longlat +datum=WGS84 +geoidgrids={path} +vunits=m"
        *_, expected = warp.transform(above_geoid, "EPSG:4979", *points, np.zeros(box.area))
        assert_allclose(HeightFile(path).on_grid(place, box).ravel(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("crs", "unit", "metres"),
    [(UTM, "", 1), (UTM, "ft", 0.3048), ("EPSG:32617+6360", "", 1200 / 3937), ("EPSG:32617+5703", "", 1)],
    ids=["plain", "band in feet", "CRS in feet", "CRS in metres"],
)
def test_values_become_metres(tmp_path, crs, unit, metres):
    path = tmp_path / "a.tif"
    with rasterio.open(path, "w", "GTiff", 2, 1, 1, crs, PLACE.transform, "int16") as dataset:
        dataset.scales = [0.1]
        dataset.offsets = [5]
        dataset.units = [unit]
        dataset.write(np.int16([[[100, -32768]]]))
    assert_allclose(HeightFile(path).on_grid(PLACE, Box(0, 0, 1, 2)), [[15 * metres, np.nan]], rtol=1e-6)


@pytest.mark.parametrize("nodata", [None, np.nan, -32768])
def test_a_height_that_no_land_has_is_no_data_whatever_the_tag(tmp_path, nodata):
    file = written(tmp_path / "a.tif", np.float32([[-430, 0, 8849, -999, -9999, 9999]]), nodata=nodata)
    assert_array_equal(file.on_grid(PLACE, Box(0, 0, 1, 6)), [[-430, 0, 8849, np.nan, np.nan, np.nan]])


def test_heights_of_no_unit_on_a_map_in_feet_are_refused(tmp_path):
    with pytest.raises(InputError, match="whether its heights are in feet too"):
        HeightFile(write_image(tmp_path / "a.tif", NOISE, crs="EPSG:2236", transform=PLACE.transform))


def test_a_colour_picture_is_refused(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 2, 1, 3, UTM, PLACE.transform, "uint8"):
        pass
    with pytest.raises(InputError, match="is a colour picture"):
        HeightFile(tmp_path / "a.tif")


def test_a_geoid_may_have_a_crs_with_heights_as_those_of_proj_have(tmp_path):
    place = Georeference("EPSG:4979", Affine(1, 0, -100, 0, -1, 50))
    file = written(tmp_path / "a.tif", np.full(NOISE.shape, -29.5, np.float32), place)
    assert_array_equal(file.on_grid(PLACE, WHOLE), -29.5)


def test_lidar_is_placed_by_the_text_beside_it(tmp_path):
    path = write_image(tmp_path / "a_DSM.tif", NOISE[:, :40])
    with pytest.raises(InputError, match=r"a_DSM\.tif is not georeferenced"):
        HeightFile(path)
    (tmp_path / "a_DSM.txt").write_text("436000.0\r\n3357680.0\r\n40.000000\r\n0.500000\r\n")
    assert_array_equal(HeightFile(path).on_grid(PLACE, Box(0, 0, 40, 40)), NOISE[:, :40])


def test_a_missing_or_damaged_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.tif does not exist"):
        HeightFile(tmp_path / "a.tif")
    file = written(tmp_path / "a.tif")
    rasterio.shutil.copy(file.location, tmp_path / "b.tif")
    (tmp_path / "b.tif").write_bytes((tmp_path / "b.tif").read_bytes()[:3000])
    with pytest.raises(InputError, match=r"b\.tif is truncated or damaged"):
        HeightFile(tmp_path / "b.tif").on_grid(PLACE, WHOLE)


def test_the_identity_follows_the_content_and_not_the_path(tmp_path):
    file = written(tmp_path / "a.tif")
    rasterio.shutil.copy(file.location, tmp_path / "a.vrt", driver="VRT")
    before = file.identity, HeightFile(tmp_path / "a.vrt").identity
    assert HeightFile(shutil.copy(file.location, tmp_path / "b.tif")).identity == before[0]
    changed = NOISE.copy()
    changed[20, 20] += 1
    assert written(tmp_path / "a.tif", changed).identity != before[0]
    assert HeightFile(tmp_path / "a.vrt").identity != before[1]


@pytest.mark.slow
@pytest.mark.parametrize("pixel", [4e-7, 2e-3])
def test_memory_is_bounded_for_a_far_finer_or_coarser_file(tmp_path, pixel):
    longitude, latitude = to_geographic(UTM, *applied(PLACE.transform, 0, 0))
    place = Georeference("EPSG:4326", Affine(pixel, 0, longitude, 0, -pixel, latitude))
    heights = np.tile(np.where(NOISE > 25, -9999, NOISE).astype(np.int16), (80, 70))
    file = written(tmp_path / "a.tif", heights, place, tiled=True)
    tracemalloc.start()
    result = file.on_grid(PLACE, Box(5, 5, 520, 1030))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.isfinite(result).sum() > 50_000
    assert peak < WORKING_BYTES + result.nbytes
