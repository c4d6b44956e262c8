"""A batch of sites, and its outputs."""

import csv
import json
import shutil

import numpy as np
import pytest
import rasterio
import zarr

from support.batches import figures, scene
from support.command import call, refusal
from support.pages import report
from support.rpc_forms import write_image
from support.stores import contents
from tilestereo.runtime.backends import Backend

pytestmark = pytest.mark.slow

OPTIONS = "--resolution", 1, "--preset", "fast"


def summary(folder):
    with (folder / "summary.csv").open() as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def assert_same_bits(*stores):
    for layer in "height", "flags", "sigma", "ortho":
        np.testing.assert_array_equal(*(zarr.open_array(store / layer, mode="r")[:] for store in stores))


@pytest.fixture(scope="module")
def finished_batch(tmp_path_factory, site):
    """A list, and the folder of its batch: a site with truth, a part of it without, and two that fail."""
    folder = tmp_path_factory.mktemp("sites")
    first, second = site.images
    x, y = site.centre
    (folder / "sites.csv").write_text(
        "site,image1,image2,truth,bounds\n"
        f"bare,{first},{write_image(folder / 'bare.tif')},,\n"
        f"hills,{first},{second},{site.truth},\n"
        f"parts/middle,{first},{second},,{x - 30} {y - 20} {x + 30} {y + 20}\n"
        f"alone,{first},,,\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Backend, "local", lambda settings, *_: Backend.calling_thread(settings))
        done = call("batch", folder / "sites.csv", folder / "out", *OPTIONS, "--border", 5, status=1)
    assert "2 of 4 sites failed (bare, alone)" in done.stderr
    return folder / "sites.csv", folder / "out"


@pytest.fixture
def done(finished_batch, in_thread, tmp_path):
    """The list, and a copy of the batch's folder that a test may change."""
    listed, folder = finished_batch
    return listed, shutil.copytree(folder, tmp_path / "out")


def test_a_site_has_the_bits_and_scores_of_dsm_and_bad_ones_stop_nothing(finished_batch, site, tmp_path):
    _, folder = finished_batch
    call("dsm", *site.images, tmp_path / "own.zarr", *OPTIONS)
    assert_same_bits(folder / "hills.zarr", tmp_path / "own.zarr")
    scores = json.loads(call("evaluate", tmp_path / "own.zarr", site.truth, "--border", 5, "--json").stdout)

    rows = summary(folder)
    assert [row["status"] for row in rows.values()] == ["failed", "done", "done", "failed"]
    assert "bare.tif has no RPC" in rows["bare"]["error"]
    assert float(rows["hills"]["completeness_all"]) == pytest.approx(scores["completeness"])
    assert rows["hills"]["heights_above"] == "the WGS 84 ellipsoid"
    assert (rows["parts/middle"]["width"], rows["parts/middle"]["height"]) == ("60", "40")

    found = figures(folder)
    assert (found["sites"], found["scenes"], found["without_truth"]) == (4, 1, 1)
    assert list(found["failed"]) == ["bare", "alone"]
    assert found["plain_mean"]["all"]["median_error"] == scores["median_error"]


def test_a_rerun_does_only_what_is_missing_also_tile_by_tile(done, monkeypatch):
    listed, folder = done
    before = contents(folder / "hills.zarr")
    part = (folder / "parts/middle.zarr").rename(folder.parent / "middle.zarr")
    monkeypatch.setattr("tilestereo.batches.run._SMALL_PIXELS", 1)
    monkeypatch.setattr("tilestereo.batches.run._MEDIUM_PIXELS", 1)
    again = call("batch", listed, folder, *OPTIONS, status=1)
    assert "parts/middle, tile by tile" in again.stderr
    assert "hills.zarr is already complete" in again.stderr
    assert contents(folder / "hills.zarr") == before
    assert_same_bits(folder / "parts/middle.zarr", part)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--crs", "EPSG:4326"], "dsm.crs was the default and is now EPSG:4326"),
        (["--crs", "nowhere"], "no known CRS"),
        (["--geoid", "lost.gtx"], "lost.gtx, given as --geoid, does not exist"),
        (["--range", 0, 9], "no range of disparities"),
        (["--divisor", 4], "--divisor is for disparities"),
    ],
)
def test_an_option_that_fails_every_site_is_refused_at_once(done, options, cause):
    assert cause in refusal("batch", *done, *OPTIONS, *options)


@pytest.mark.parametrize("option", ["--resolution", "--border"])
def test_pairs_take_no_option_of_a_site(tmp_path, option):
    message = refusal("batch", scene(tmp_path / "set/a"), tmp_path / "out", option, 1)
    assert f"{option} is for surface models" in message


def test_each_model_is_exported(finished_batch, tmp_path):
    _, folder = finished_batch
    done = call("export", folder, tmp_path / "maps", "--layer", "sigma", status=1)
    assert "2 of 4 sites were not exported" in done.stderr
    with rasterio.open(tmp_path / "maps/parts/middle.tif") as model:
        assert (model.shape, model.res) == ((40, 60), (1, 1))
    assert "is for a match" in refusal("export", folder, tmp_path / "depths", "--layer", "depth")


def test_the_report_shows_every_site(finished_batch, tmp_path):
    page = report(finished_batch[1], tmp_path)
    assert "2 of 4" in page.text
    assert "bare.tif has no RPC" in page.text
    assert {"hills: Hillshade", "hills: Difference", "parts/middle: Height"} <= set(page.values("alt"))
    assert "parts/middle: Difference" not in page.values("alt")


@pytest.mark.cluster
def test_workers_share_sites_whose_options_have_relative_paths(site, tmp_path, monkeypatch):
    x, y = site.centre
    rows = [f"{name},{site.folder}/view?.tif,{x} {y} {x + 40} {y + 40}\n" for name in "ab"]
    (tmp_path / "sites.csv").write_text("site,images,bounds\n" + "".join(rows))
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 0, 0, -1, 90)}
    write_image(tmp_path / "geoid.tif", **place)
    monkeypatch.chdir(tmp_path)
    call("batch", "sites.csv", "out", *OPTIONS, "--geoid", "geoid.tif", "--workers", 2)
    assert summary(tmp_path / "out")["b"]["heights_above"] == "the geoid of geoid.tif"
    assert_same_bits(tmp_path / "out/a.zarr", tmp_path / "out/b.zarr")
