"""`tilestereo report` and `tilestereo info` on surface models."""

import json

import numpy as np
import pytest
from rasterio import Affine

from support.command import call, info, refusal
from support.pages import NASTY, report
from support.surfaces import TRANSFORM, town, write_heights, write_model
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.report import tuning

SHAPE = 90, 120
LAYERS = ["Hillshade", "Height", "Orthoimage", "Flags", "Sigma"]


@pytest.fixture(scope="module")
def heights():
    heights = town(SHAPE) + 30
    heights[10:20, 10:64] = np.nan
    heights[50:60, 50:60] += 5
    return heights


@pytest.fixture(scope="module")
def site(heights, tmp_path_factory):
    """A model that lies 2 m east of the town and 30 m above it, with a hole and a false building."""
    path = tmp_path_factory.mktemp("site") / "site.zarr"
    return write_model(path, heights, TRANSFORM * Affine.translation(4, 0), chunk=50, pairs=2)


def test_the_page_has_the_layers_the_pairs_and_the_datum(site, heights, tmp_path):
    page = report(site, tmp_path)
    assert page.values("alt") == [*LAYERS, "Count", "Spread"]
    for text in "Heights above the WGS 84 ellipsoid", "EPSG:32617", "none 5.0 %", "1-3", "2 degrees apart":
        assert text in page.text
    assert "disparity" not in page.text
    (shade,) = page.pictures("Hillshade")
    np.testing.assert_array_equal(shade[..., 3] == 0, np.isnan(heights))
    expected = hillshade(np.pad(heights, 1, constant_values=np.nan), (0.5, 0.5))
    assert np.abs(shade[..., 0] - expected.astype(int))[expected > 0].mean() < 3  # it is compressed with loss


def test_truth_adds_the_scores_and_the_difference_after_registration(site, tmp_path):
    lidar = write_heights(tmp_path / "lidar.tif", town(SHAPE))
    page = report(site, tmp_path, "--truth", lidar, "--border", 2)
    scores = json.loads(call("evaluate", site, lidar, "--border", 2, "--json").stdout)
    assert f"{scores['completeness']:.2f}" in page.text
    assert "moved by \N{MINUS SIGN}2.00 m east, 0.00 m north and \N{MINUS SIGN}30.00 m up" in page.text
    (difference,) = page.pictures("Difference")
    is_red = (difference[..., 1] < 200) & (difference[..., 3] > 0)
    assert is_red[50:60, 50:60].all()
    assert is_red.sum() == 100
    assert "not registered" in report(site, tmp_path, "--truth", lidar, "--no-register", "--overwrite").text


def test_a_large_model_is_reduced_and_gets_a_detail(site, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "STORE_MAX_SIDE", 50)
    monkeypatch.setattr(tuning, "DETAIL_SHAPE", (60, 70))
    page = report(site, tmp_path)
    assert [picture.shape[:2] for picture in page.pictures("Hillshade")] == [(30, 40), (60, 70)]


def test_users_text_stays_text_and_a_model_may_be_empty(tmp_path):
    names = (f"{tmp_path}/{NASTY}.tif", "b.tif", "c.tif")
    store = write_model(
        tmp_path / "s.zarr", np.full((5, 5), np.nan), datum=f"the geoid of {NASTY}", names=names
    )
    page = report(store, tmp_path)
    assert page.values("alt") == LAYERS
    assert f"above the geoid of {NASTY}" in page.text
    assert f"{NASTY}.tif.mask, none, none" in page.text
    assert "Image 3 is in no pair" in page.text


def test_options_without_a_meaning_are_refused(site, tmp_path):
    file = tmp_path / "page.html"
    assert "--left is for a match" in refusal("report", site, file, "--left", "a.tif")
    assert "--border needs --truth" in refusal("report", site, file, "--border", 3)


def test_info_has_the_datum_the_grid_the_images_and_the_pairs(site):
    described = info(site)
    assert described["vertical_datum"] == "the WGS 84 ellipsoid"
    assert described["crs"] == "WGS 84 / UTM zone 17N (EPSG:32617)"
    assert (described["shape"], described["resolution"]) == ([90, 120], 0.5)
    assert described["bounds"] == [436002, 3357755, 436062, 3357800]
    assert "match" in described["pairs"][0]
    text = call("info", site).stdout
    assert "inputs:\n  1:\n    name: a.tif\n" in text
    assert "  2:\n    images: [1, 3]\n    angle: 17.25\n" in text
    assert "match:" not in text


def test_an_unfinished_model_is_described_but_not_reported(tmp_path):
    store = write_model(tmp_path / "s.zarr", town((5, 5)))
    group = json.loads((store / "zarr.json").read_text())
    group["attributes"]["complete"] = False
    del group["attributes"]["run"]
    (store / "zarr.json").write_text(json.dumps(group))
    assert info(store)["complete"] is False
    assert "run the same dsm command again" in refusal("report", store, tmp_path / "page.html")
