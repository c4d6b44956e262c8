"""`evaluate` on other programs' disparities."""

import json

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import tilestereo
from support.command import call, refusal
from support.pairs import plane
from support.surfaces import write_heights
from tilestereo.outputs.disparities.kitti import background_filled

# A tenth has no truth. Of the rest, a ninth is missing and two ninths are 2.5 px wrong.
TRUTH = np.full((10, 30), 20, np.float32)
TRUTH[0] = np.inf
RIVAL = np.full((10, 30), 20.25, np.float32)
RIVAL[1] = np.nan
RIVAL[2:4] = 22.5
EXPECTED = {"pixels": 270, "missing": 100 / 9, "bad-0.5": 300 / 9, "bad-3": 100 / 9, "mean_error": 6.5 / 8}


def scores(*arguments):
    return json.loads(call("evaluate", *arguments, "--json").stdout)


def holes_as(value, factor=1):
    """Returns the rival's disparities in another scale, with another value in their holes."""
    return np.nan_to_num(factor * RIVAL, nan=value)


def as_asp(dtype=np.float32, factor=1, valid=1):
    """Returns the rival as (y, x, 3), with x, y and valid, and any values where it is not valid."""
    bands = [holes_as(7, -factor), np.full(RIVAL.shape, 2), valid * np.isfinite(RIVAL)]
    return np.dstack(bands).astype(dtype)


def write_bands(path, bands):
    tifffile.imwrite(path, bands, photometric="minisblack", planarconfig="contig")


@pytest.fixture
def truth(tmp_path):
    Image.fromarray(TRUTH).save(tmp_path / "truth.pfm")
    return tmp_path / "truth.pfm"


@pytest.mark.parametrize(
    ("name", "write", "options"),
    [
        ("r.pfm", lambda path: Image.fromarray(holes_as(np.inf)).save(path), ""),
        ("r.png", lambda path: iio.imwrite(path, holes_as(0, 256).astype(np.uint16)), ""),
        ("r.png", lambda path: iio.imwrite(path, holes_as(0, 4).astype(np.uint8)), "--raster-divisor 4"),
        ("r.npy", lambda path: np.save(path, RIVAL.astype(float)), ""),
        (
            "r.npy",
            lambda path: np.save(path, holes_as(-16, 16).astype(np.int16)),
            "--raster-divisor 16 --raster-nodata -16",
        ),
        ("r.tif", lambda path: tifffile.imwrite(path, holes_as(-9999, -1)), "--sign x+d"),
        ("r.tif", lambda path: tifffile.imwrite(path, holes_as(-1), extratags=[(42113, "s", 0, "-1")]), ""),
        ("r.tif", lambda path: write_heights(path, RIVAL), ""),
        ("r.zarr", lambda path: zarr.create_array(path, data=RIVAL), ""),
        ("r.tif", lambda path: write_bands(path, as_asp()), ""),
        ("r.tif", lambda path: write_bands(path, as_asp(np.int32, 4, 2**31 - 1)), "--raster-divisor 4"),
        ("r.npy", lambda path: np.save(path, as_asp(factor=-1)), "--sign x-d"),
        ("r.npy", lambda path: np.save(path, as_asp(factor=-1)[..., ::2]), ""),
    ],
    ids=[
        *["Middlebury", "KITTI", "8 bits", "NumPy", "OpenCV", "Pandora", "tag", "on a map", "Zarr"],
        *["ASP", "ASP's integers", "ASP's bands in another sign", "with alpha"],
    ],
)
def test_disparities_as_programs_store_them(name, write, options, truth, tmp_path):
    write(tmp_path / name)
    found = scores(tmp_path / name, truth, *options.split())
    assert {key: found[key] for key in EXPECTED} == pytest.approx(EXPECTED)


def test_arrays_are_scored_as_files_are(truth):
    assert tilestereo.evaluate(RIVAL, TRUTH) == tilestereo.evaluate(RIVAL, truth)
    assert tilestereo.evaluate(RIVAL, TRUTH, RIVAL > 21)["bad-2"] == 100


def test_two_rasters_on_a_map_are_heights_unless_a_sign_is_known(tmp_path):
    files = write_heights(tmp_path / "r.tif", RIVAL), write_heights(tmp_path / "t.tif", TRUTH)
    assert "completeness" in scores(*files)
    assert scores(*files, "--sign", "x-d")["missing"] == pytest.approx(100 / 9)
    assert "is for disparities" in refusal("evaluate", *files, "--sign", "x-d", "--border", 1)


def test_an_export_scores_as_its_store_in_either_sign(truth, tmp_path):
    result = tilestereo.match(*plane(10, 30, 5), tmp_path / "s.zarr", (0, 7))
    near = np.full((10, 30), 5.1)
    for sign in "x-d", "x+d":
        tilestereo.export(result, tmp_path / "d.tif", sign=sign, overwrite=True)
        assert tilestereo.evaluate(tmp_path / "d.tif", near) == tilestereo.evaluate(result, near)
    assert "is a store" in refusal("evaluate", tmp_path / "s.zarr", truth, "--raster-divisor", 16)


def test_a_wrong_scale_or_size_is_named(truth, tmp_path):
    np.save(tmp_path / "r.npy", 16 * RIVAL)
    assert "--raster-divisor 16" in call("evaluate", tmp_path / "r.npy", truth).stderr
    np.save(tmp_path / "r.npy", np.ones((10, 30), np.uint8))
    assert "give --raster-divisor" in refusal("evaluate", tmp_path / "r.npy", truth)
    np.save(tmp_path / "r.npy", RIVAL[1:])
    assert "r.npy is 30 x 9" in refusal("evaluate", tmp_path / "r.npy", truth)
    assert "give TRUTH too" in refusal("evaluate", tmp_path / "r.npy")
    assert "does not exist" in refusal("evaluate", tmp_path / "gone.npy", truth)


def test_holes_are_filled_as_kitti_does(tmp_path):
    hole = np.nan
    sparse = np.array([[hole] * 5, [hole, 9, hole, 4, hole], [hole] * 5, [2, hole, np.inf, 7, 8], [hole] * 5])
    expected = [[9, 9, 4, 4, 4]] * 2 + [[hole] * 5] + [[2, 2, 2, 7, 8]] * 2
    np.testing.assert_array_equal(background_filled(sparse), expected)
    iio.imwrite(tmp_path / "t.png", np.full((3, 1100), 256 * 20, np.uint16))
    rival = np.full((3, 1100), hole)
    rival[:, 0] = 20
    found = tilestereo.evaluate(rival, tmp_path / "t.png")
    assert (found["D1"], found["filled"]["D1"]) == (pytest.approx(100 * 1099 / 1100), 0)


@pytest.mark.parametrize("sign", ["x-d", "x+d"])
def test_an_export_is_its_stores_truth_in_either_sign(sign, tmp_path):
    pair = plane(40, 90, 5)
    result = tilestereo.match(*pair, tmp_path / "s.zarr", (0, 7))
    tilestereo.export(result, tmp_path / "d.tif", sign=sign)
    for scored in result, result.disparity[:], tmp_path / "d.tif":
        assert tilestereo.evaluate(scored, tmp_path / "d.tif")["mean_error"] == 0
    part = tilestereo.match(*pair, None, (0, 7), window=(20, 10, 40, 20))
    assert tilestereo.evaluate(part, tmp_path / "d.tif")["bad-1"] == 0


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("sentinel", [np.finfo(np.float32).min, 3.4e38, 1e10, 65535, 9999, -32768])
def test_an_impossible_disparity_is_unknown(sentinel, tmp_path):
    np.save(tmp_path / "t.npy", np.nan_to_num(TRUTH, posinf=sentinel))
    np.save(tmp_path / "r.npy", holes_as(sentinel))
    found = scores(tmp_path / "r.npy", tmp_path / "t.npy")
    assert {key: found[key] for key in EXPECTED} == pytest.approx(EXPECTED)
    left, right = plane(10, 30, 5)
    np.save(tmp_path / "left.npy", left)
    result = tilestereo.match(tmp_path / "left.npy", right, tmp_path / "s.zarr", (0, 7))
    assert tilestereo.evaluate(result, tmp_path / "t.npy") == tilestereo.evaluate(result, TRUTH)
    tilestereo.report(result, tmp_path / "r.html", truth=tmp_path / "t.npy")


@pytest.mark.parametrize("dy", [0, 0.3, np.linspace(0, 1, 30), np.arange(30) // 10 - 1])
@pytest.mark.parametrize("write", [write_bands, np.save])
def test_dx_and_dy_are_neither_averaged_nor_taken_for_alpha(write, dy, truth, tmp_path):
    write(tmp_path / "r.npy", np.dstack(np.broadcast_arrays(RIVAL, dy)))
    assert "has two bands" in refusal("evaluate", tmp_path / "r.npy", truth)
    assert "has two bands" in refusal("evaluate", truth, tmp_path / "r.npy")


def test_three_equal_bands_of_ones_are_not_asps():
    assert tilestereo.evaluate(np.ones((9, 9, 3)), np.ones((9, 9)))["mean_error"] == 0
