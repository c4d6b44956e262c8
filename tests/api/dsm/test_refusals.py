"""What `dsm` refuses: by name, with exit status 2, and leaving nothing behind."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from rasterio.transform import Affine

import tilestereo
from support.command import call, refusal
from support.models import altered, copied, write_geoid, write_raster
from support.stores import contents
from tilestereo.runtime.scheduler import Scheduler


@pytest.fixture(scope="module")
def folder(small_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("refusals")
    a, b = copied(small_site, folder)
    noise = np.random.default_rng(0).integers(1, 2000, (300, 300), np.uint16)
    write_raster(folder / "plain.tif", noise)
    write_raster(folder / "small-mask.tif", np.ones((9, 9), np.uint8))
    altered(a, folder / "again.tif")
    altered(b, folder / "far.tif", long_off=0.5)
    altered(a, folder / "far-a.tif", long_off=0.5)
    write_geoid(folder / "hill.tif", lambda x, y: 2000 * (x - 10.3), (10.28, 46.38, 10.32, 46.42))
    altered(b, folder / "noise.tif", lambda _: noise)
    altered(b, folder / "scrap.tif", lambda pixels: pixels[:20, :20])
    write_geoid(folder / "geoid-elsewhere.tif", lambda x, y: 50, (20, 46, 21, 47))
    write_geoid(folder / "geoid-of-half.tif", lambda x, y: 50, (10.3, 46, 11, 47))
    write_geoid(folder / "terrain.tif", lambda x, y: 900)
    elsewhere = {"crs": small_site.crs, "transform": Affine(1, 0, 500_000, 0, -1, 5_000_000)}
    write_raster(folder / "lidar-elsewhere.tif", np.ones((9, 9), np.float32), **elsewhere)
    return folder


@pytest.fixture
def here(folder, monkeypatch):
    """Works in that folder, and fails a test that changes it."""
    monkeypatch.chdir(folder)
    before = contents(folder)
    yield
    assert contents(folder) == before


AT_ONCE = {
    "a.tif plain.tif out": "plain.tif has no RPC",
    "a.tif gone.tif out": "gone.tif does not exist",
    "a.tif far.tif out": "a.tif and far.tif have no overlap",
    "a.tif again.tif out": "a.tif and again.tif have no baseline",
    "a.tif again.tif far.tif out": "no two of the images make a pair",
    "a.tif b.tif far-a.tif far.tif out": "the images show separate places",
    "a.tif b.tif out --geoid hill.tif": "hill.tif is too rough for a geoid",
    "a.tif b.tif": "give two or more images, and then the store",
    "a.tif b.tif again.tif": "again.tif is a file, but the last argument is the store",
    "a.tif b.tif again.tif --overwrite --pairs 2-3": "the last argument is the store",
    "a.tif b.tif out --bounds 11 46 11.1 46.1": "lie outside the images: a.tif covers about",
    "a.tif b.tif out --bounds 500000 5000000 500100 5000100": "lie outside the images",
    "a.tif b.tif out --bounds 179.9 46 -179.9 47": "lie outside the images",
    "a.tif b.tif out --bounds 10.31 46.3 10.29 46.5": "out of order",
    "a.tif b.tif out --bounds 10.29 46.5 10.31 46.3": "out of order",
    "a.tif b.tif out --bounds 10 46 nan 47": "give four numbers",
    "a.tif b.tif out --pairs 1-3": "the pair 1-3 does not name two of the 2 images",
    "a.tif b.tif out --pairs 2-2": "the pair 2-2 does not name two",
    "a.tif b.tif out --pairs 0-1": "give pairs of image numbers, from 1",
    "a.tif b.tif out --pairs all": "give pairs of image numbers, from 1",
    "a.tif b.tif again.tif out --pairs 1-2,1-3": "a.tif and again.tif have no baseline",
    "a.tif b.tif out --resolution 0": "above 0",
    "a.tif b.tif out --crs EPSG:4326 --resolution 0.00001": "the resolution is in metres",
    "a.tif b.tif out --crs nowhere": "no known CRS",
    "a.tif b.tif out --crs EPSG:32632+5773": "has a vertical part",
    "a.tif b.tif out --geoid gone.gtx": "gone.gtx does not exist",
    "a.tif b.tif out --geoid plain.tif": "plain.tif is not georeferenced",
    "a.tif b.tif out --geoid geoid-elsewhere.tif": "does not cover the site",
    "a.tif b.tif out --geoid terrain.tif": "terrain.tif is no geoid in metres",
    "a.tif b.tif out --align-to lidar-elsewhere.tif": "has no heights at the site",
    "a.tif b.tif out --mask none": "2 images need as many masks, not 1",
    "a.tif b.tif out --mask none --mask small-mask.tif": "small-mask.tif",
    "a.tif b.tif out --mask none --mask none --left-mask plain.tif": "either --mask",
    "a.tif b.tif out --set range=0,9": "takes no range",
    "a.tif b.tif out --set input.split=top-bottom": "takes no split frame",
    "a.tif b.tif out --set fill.nearer=smaller": "takes no fill.nearer",
    "a.tif b.tif out --memory 100MiB": "--memory",
}


@pytest.mark.parametrize("words", AT_ONCE)
def test_before_any_pixel_is_read(words, here):
    with mock.patch.object(Scheduler, "run", side_effect=AssertionError):
        assert AT_ONCE[words] in refusal("dsm", *words.split())


@pytest.mark.parametrize("options", ["", "--resolution 50", "--bounds 10.2995 46.3997 10.2999 46.4003"])
def test_a_map_that_ends_at_the_site(options, here):
    crs = "+proj=merc +lon_0=-169.7 +datum=WGS84"
    with mock.patch.object(Scheduler, "run", side_effect=AssertionError):
        assert "ends at this site" in refusal("dsm", "a.tif", "b.tif", "out", "--crs", crs, *options.split())


AFTER_THE_TIES = {
    "a.tif noise.tif out": "a.tif have too few tie points",
    "a.tif scrap.tif out": "be too small",
    "a.tif b.tif out --geoid geoid-of-half.tif": "does not cover the site",
    # At the RPCs' highest heights both would show this ground.
    "a.tif b.tif out --bounds 10.3 46.4009 10.3003 46.401": "the bounds lie outside what both show",
}


@pytest.mark.slow
@pytest.mark.parametrize("words", AFTER_THE_TIES)
def test_once_the_ties_are_known(words, here):
    assert AFTER_THE_TIES[words] in call("dsm", *words.split(), status=2).stderr.splitlines()[-1]


def test_a_pair_that_was_asked_for_is_never_left_out(here):
    with pytest.raises(tilestereo.InputError, match="too few tie points"):
        tilestereo.dsm(["a.tif", "b.tif", "noise.tif"], "out", pairs="1-2,1-3")


@pytest.mark.parametrize("setting", ["dsm.resolution=1", "dsm.pairs=1-2", "dsm.geoid=terrain.tif"])
def test_a_match_takes_no_setting_of_a_surface_model(setting, here):
    message = refusal("match", "a.tif", "b.tif", "out", "--set", setting)
    assert f"{setting.partition('=')[0]} would have no effect" in message


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ("a.tif", "a list of paths"),
        (Path("a.tif"), "a list of paths"),
        (None, "a list of paths"),
        ([np.ones((9, 9))] * 2, "a list of paths"),
        (["a.tif"], "2 to 64 images, not 1"),
        (["a.tif"] * 65, "2 to 64 images, not 65"),
    ],
    ids=range(6),
)
def test_the_call_takes_a_list_of_paths(images, cause, here):
    with pytest.raises(tilestereo.InputError, match=cause):
        tilestereo.dsm(images, "out")
