"""A surface model's store: what opens it, and which command may go on with it."""

import shutil

import numpy as np
import pytest
import rioxarray  # noqa: F401  gives xarray its `rio`
import xarray

import tilestereo
from support.command import call, refusal
from support.models import (
    altered,
    assert_same_layers,
    bounds_around,
    centres,
    copied,
    stored_layers,
    write_geoid,
    write_raster,
)
from support.stores import contents

pytestmark = pytest.mark.slow
WORDS = "dsm", "a.tif", "b.tif", "out"


@pytest.fixture(scope="module")
def complete(small_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("complete")
    call("dsm", *copied(small_site, folder), folder / "out")
    return folder


@pytest.fixture
def store(complete, tmp_path, monkeypatch):
    """A copy of the complete store, in the working folder with its images."""
    shutil.copytree(complete, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "out"


def test_a_store_has_the_bits_of_a_run_in_memory(store, small_model):
    assert_same_layers(stored_layers(store), small_model.layers)
    assert not list(store.rglob(".*"))


def test_xarray_and_rioxarray_open_it_in_place(store, small_site, small_model):
    dataset = xarray.open_zarr(store, decode_coords="all")
    x, y = centres(small_model)
    assert set(dataset.data_vars) == {"height", "flags", "sigma", "ortho"}
    assert dataset.height.rio.crs == small_site.crs
    assert dataset.height.rio.transform() == small_model.transform
    np.testing.assert_array_equal(dataset.x, x[0])
    np.testing.assert_array_equal(dataset.y, y[:, 0])
    east, north = small_site.centre + 20.25
    assert float(dataset.height.sel(x=east, y=north)) == pytest.approx(small_site.height(east, north), abs=1)
    assert dataset.height.long_name == "height above the WGS 84 ellipsoid"


def test_the_same_command_leaves_a_complete_store_as_it_is(store, small_model):
    before = contents(store)
    stderr = call(*WORDS).stderr
    assert "already complete" in stderr
    assert stderr.splitlines()[-1].startswith("done")
    model = tilestereo.dsm(["a.tif", "b.tif"], "out")
    assert (model.transform, model.crs) == (small_model.transform, small_model.crs)
    assert contents(store) == before


def test_damaged_chunks_are_repaired(store, small_model):
    (store / "ortho/c/0/0").unlink()
    (store / "height/c/0/0").write_bytes(b"damaged")
    assert "running again to repair it" in call(*WORDS).stderr
    assert_same_layers(stored_layers(store), small_model.layers)


def test_another_run_is_refused_with_what_differs(store, small_site):
    def cause(*more, second="b.tif"):
        return call("dsm", "a.tif", second, "out", *more, status=2).stderr

    before = contents(store)
    geoid = write_geoid("geoid.tif", lambda x, y: 50)
    mask = write_raster("mask.tif", np.tri(300, k=200, dtype=np.uint8))
    assert "preset was balanced and is now fast" in cause("--preset", "fast")
    assert "the resolution was 0.5 and is now 1" in cause("--resolution", 1)
    assert "the digest of the CRS" in cause("--crs", "EPSG:32633")
    assert "the bounds was" in cause("--bounds", *bounds_around(small_site, 50))
    assert "the digest of the geoid was none" in cause("--geoid", geoid)
    assert "the reference surface was none" in cause("--align-to", small_site.truth)
    assert "the content of image 2 differs; a view's mask counts" in cause("--mask", "none", "--mask", mask)
    assert "the content of image 2 differs" in cause(second=altered("b.tif", "c.tif", np.flipud))
    assert "image 2's RPC" in cause(second=altered("b.tif", "c.tif", line_off=0.1))
    later = altered("b.tif", "c.tif", tags={"IMAGING_DATE": "2025-01-01"})
    assert "the date of image 2" in cause(second=later)
    assert "the number of images was 2" in refusal("dsm", "a.tif", "b.tif", "c.tif", "out")
    assert contents(store) == before


def test_a_geoid_is_known_by_its_content_and_overwrite_replaces_the_run(store, small_model):
    call(*WORDS, "--geoid", write_geoid("geoid.tif", lambda x, y: 50), "--overwrite")
    np.testing.assert_array_equal(stored_layers(store)["height"], small_model.height - 50)
    assert "the digest of the geoid" in refusal(*WORDS, "--geoid", write_geoid("geoid.tif", lambda x, y: 51))


def test_a_match_and_a_surface_model_do_not_mix(store, small_model):
    texture = np.random.default_rng(0).integers(1, 255, (40, 93), np.uint8)
    pair = write_raster("l.tif", texture[:, :90]), write_raster("r.tif", texture[:, 3:])
    match = "match", *pair, "out", "--range", 0, 7
    assert "the kind of run was dsm" in refusal(*match)
    call(*match, "--overwrite")
    dataset = xarray.open_zarr(store)
    assert set(dataset.variables) == {"disparity", "flags", "confidence"}
    assert "kind" not in dataset.attrs
    assert "and is now dsm" in refusal(*WORDS)
    call(*WORDS, "--overwrite")
    assert_same_layers(stored_layers(store), small_model.layers)
    assert not (store / "disparity").exists()


def test_a_refused_pair_does_not_cost_the_model_that_it_was_to_overwrite(store):
    before = contents(store)
    call("dsm", "a.tif", altered("b.tif", "c.tif", np.flipud), "out", "--overwrite", status=2)
    assert contents(store) == before
