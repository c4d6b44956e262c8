"""`tilestereo evaluate` on surface models."""

import itertools
import json
import tracemalloc

import numpy as np
import pytest
import rasterio
from rasterio import Affine, warp

from support.command import call, refusal
from support.surfaces import TRANSFORM, UTM, town, write_heights, write_model
from tilestereo.outputs.heights import comparison
from tilestereo.outputs.heights.registration import Patch, register
from tilestereo.outputs.heights.tally import HeightTally
from tilestereo.satellite.layers import ELLIPSOID

SHAPE = 150, 170


def scores_of(*arguments):
    return json.loads(call("evaluate", *arguments, "--json").stdout)


def noisy(heights, seed=1):
    """Returns heights with skewed noise and a hole."""
    noise = np.random.default_rng(seed).gamma(1.5, 0.5, heights.shape)
    heights = (heights + noise).astype(np.float32)
    heights[60:80, 40:90] = np.nan
    return heights


def exhaustive_registration(reference, model, reach):
    """Returns the most cells within 1 m, and the rows, columns and height that give them."""
    results = []
    for rows, columns in itertools.product(range(-reach, reach + 1), repeat=2):
        differences = reference - np.roll(model, (rows, columns), (0, 1))[reach:-reach, reach:-reach]
        up = np.nanmedian(differences)
        results.append((np.count_nonzero(np.abs(differences - up) <= 1), rows, columns, up))
    return max(results)


@pytest.fixture(scope="module")
def lidar(tmp_path_factory):
    return write_heights(tmp_path_factory.mktemp("lidar") / "lidar.tif", town(SHAPE))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A model of the same town that lies 3.5 m too far east, 1 m too far south and 30 m too high."""
    flags = np.zeros(SHAPE, np.uint8)
    flags[100:] = 1
    path = tmp_path_factory.mktemp("site") / "site.zarr"
    return write_model(path, noisy(town(SHAPE) + 30), TRANSFORM * Affine.translation(7, 2), flags=flags)


def test_the_scores_are_those_of_the_registered_model_inside_the_border(site, lidar):
    scores = scores_of(site, lidar, "--border", 8)
    differences = noisy(town(SHAPE) + 30) - town(SHAPE)
    signed = (differences - np.nanmedian(differences))[16:-16, 16:-16]
    errors = np.abs(signed)
    assert scores.pop("heights_above") == ELLIPSOID
    assert scores.pop("shift") == pytest.approx({"east": -3.5, "north": 1, "up": -np.nanmedian(differences)})
    measured = scores.pop("measured")
    assert measured["completeness"] == pytest.approx(100 * np.sum(errors[:84] <= 1) / errors.size, abs=0.01)
    assert measured["mean_error"] == pytest.approx(np.nanmean(errors[:84]), rel=1e-4)
    expected = {
        "cells": errors.size,
        "reference_covered": 100,
        "completeness": 100 * np.mean(errors <= 1),
        "with_height": 100 * np.mean(np.isfinite(errors)),
        "median_error": np.nanmedian(errors),
        "mean_error": np.nanmean(errors),
        "rms_error": np.sqrt(np.nanmean(errors**2)),
        "bias": np.nanmean(signed),
        "within_2_sigma": 100 * np.sum(errors <= 0.5) / np.isfinite(errors).sum(),
    }
    assert scores == pytest.approx(expected, rel=5e-4)


def test_without_registration_the_offset_is_an_error(site, lidar):
    scores = scores_of(site, lidar, "--no-register")
    assert scores["shift"] is None
    assert scores["completeness"] < 1
    assert scores["bias"] == pytest.approx(30.75, abs=0.5)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_what_trying_every_shift_on_every_cell_finds(seed):
    reach = 8
    heights = town((116, 116), seed)
    blurred = sum(np.roll(heights, (rows, seed - rows), (0, 1)) for rows in range(2, 5)) / 3
    model = noisy(blurred, seed)
    reference = heights[reach:-reach, reach:-reach]
    _, *expected = exhaustive_registration(reference, model, reach)
    assert register([Patch(reference, model)], (reach, reach)) == pytest.approx(expected)


def test_a_plane_is_not_shifted_sideways_for_nothing():
    plane = np.add.outer(np.arange(60), 2 * np.arange(60)).astype(np.float32) / 10
    assert register([Patch(plane[10:-10, 10:-10], plane - 4)], (10, 10)) == pytest.approx((0, 0, 4), abs=1e-4)


def test_a_fine_reference_is_searched_through_a_lattice_of_shifts():
    heights = town((360, 360))
    model = np.roll(heights, (-101, 58), (0, 1))
    assert register([Patch(heights[130:-130, 130:-130], model)], (130, 130)) == (101, -58, 0)


def test_the_median_error_is_that_of_all_windows():
    errors = np.random.default_rng(0).lognormal(0, 3, (4, 500)).astype(np.float32)
    tally = HeightTally()
    for window in errors:
        tally.add(-window, np.zeros(500))
    assert tally.scores()["median_error"] == pytest.approx(np.median(errors), rel=5e-4)


def test_a_raster_is_scored_as_a_store_is_and_a_store_may_be_the_reference(site, lidar, tmp_path):
    rival = write_heights(
        tmp_path / "rival.tif", noisy(town(SHAPE) + 30), TRANSFORM * Affine.translation(7, 2)
    )
    unknown = dict.fromkeys(["heights_above", "within_2_sigma", "measured"])
    assert scores_of(rival, lidar) == scores_of(site, lidar) | unknown
    assert scores_of(rival, site)["rms_error"] == 0


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:2236", "EPSG:3857"], ids=["degrees", "feet", "Mercator"])
def test_the_reference_may_have_any_crs(crs, site, tmp_path):
    bounds = rasterio.transform.array_bounds(*SHAPE, TRANSFORM)
    transform, width, height = warp.calculate_default_transform(UTM, crs, *SHAPE[::-1], *bounds)
    heights = np.full((height, width), np.nan, np.float32)
    grids = {"src_transform": TRANSFORM, "src_crs": UTM, "dst_transform": transform, "dst_crs": crs}
    warp.reproject(town(SHAPE), heights, dst_nodata=np.nan, **grids)
    scores = scores_of(site, write_heights(tmp_path / "other.tif", heights, transform, crs), "--border", 10)
    assert scores["shift"] == pytest.approx({"east": -3.5, "north": 1, "up": -30.6}, abs=0.3)
    assert scores["median_error"] < 0.45
    cell_area = 0.25 * np.prod(SHAPE) / np.isfinite(heights).sum()
    assert scores["cells"] * cell_area == pytest.approx(55 * 65, rel=0.05)


@pytest.mark.parametrize("turns", [0, -1])
def test_a_surface_in_degrees_is_scored_on_both_sides_of_the_date_line(tmp_path, turns):
    level = np.ones(SHAPE, np.float32)
    (x,), (y,) = warp.transform("EPSG:4326", "EPSG:32760", [180], [-17])
    inner = write_heights(tmp_path / "utm.tif", level, Affine(0.5, 0, x - 40, 0, -0.5, y), "EPSG:32760")
    transform = Affine(1e-4, 0, 179.99 + 360 * turns, 0, -1e-4, -16.99)
    outer = write_heights(tmp_path / "degrees.tif", level, transform, "EPSG:4326")
    assert scores_of(outer, inner)["cells"] == level.size
    cell_area = 11.07 * 10.65  # square metres
    assert scores_of(inner, outer)["cells"] * cell_area == pytest.approx(75 * 85, rel=0.2)


def test_a_larger_reference_counts_only_under_the_model_unless_asked(lidar, tmp_path):
    part = write_model(tmp_path / "part.zarr", town(SHAPE)[:75, :85])
    done = call("evaluate", part, lidar, "--json")
    assert "covers 25.0 % of" in done.stderr
    assert json.loads(done.stdout)["completeness"] == 100
    assert scores_of(part, lidar, "--whole-reference")["completeness"] == 25


def test_a_mask_on_the_references_grid_picks_the_cells(site, lidar, tmp_path):
    mask = np.ones(SHAPE, np.uint8)
    mask[10:20, 10:30] = 255
    assert scores_of(site, lidar, "--mask", write_heights(tmp_path / "mask.tif", mask))["cells"] == 200
    small = write_heights(tmp_path / "small.tif", mask[1:])
    assert "but the reference is" in refusal("evaluate", site, lidar, "--mask", small)


def test_what_cannot_be_scored_is_refused(site, lidar, tmp_path):
    far = write_heights(tmp_path / "far.tif", town(SHAPE), TRANSFORM * Affine.translation(5000, 0))
    assert "do not overlap" in refusal("evaluate", site, far)
    empty = write_heights(tmp_path / "empty.tif", np.full(SHAPE, np.nan, np.float32))
    assert "empty.tif has no height where" in refusal("evaluate", site, empty)
    assert "empty.tif has no height where" in refusal("evaluate", empty, lidar)
    assert "nor a raster of heights" in refusal("evaluate", __file__, lidar)
    assert "leaves nothing" in refusal("evaluate", site, lidar, "--border", 40)
    assert "0 or more metres" in refusal("evaluate", site, lidar, "--border", -1)
    assert "--divisor is for disparities" in refusal("evaluate", site, lidar, "--divisor", 2)


def test_a_damaged_chunk_is_refused(lidar, tmp_path):
    store = write_model(tmp_path / "site.zarr", town(SHAPE))
    (store / "height/c/1/0").unlink()
    assert "run the same dsm command again" in refusal("evaluate", store, lidar)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(comparison, "_SAMPLE_CELLS", 2**17)
    peaks = []  # both sizes fill the caches of chunks
    for rows in 3072, 6144:
        heights = np.tile(town((512, 1024)), (rows // 512, 1))
        store = write_model(tmp_path / f"{rows}.zarr", np.roll(heights, 3, 1), chunk=512)
        reference = write_heights(tmp_path / f"{rows}.tif", heights)
        tracemalloc.start()
        scores = scores_of(store, reference, "--workers", 1)  # several threads' peaks meet by chance
        assert scores["shift"] == {"east": -1.5, "north": 0, "up": 0}
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 5e6


def test_untagged_zeros_are_warned_of_in_either_surface(lidar, tmp_path):
    heights = town(SHAPE)
    heights[:, :10] = 0
    framed = write_heights(tmp_path / "framed.tif", heights)
    warning = "framed.tif is exactly 0 in 5.9 % of the scored cells"
    assert warning in call("evaluate", lidar, framed).stderr
    assert warning in call("evaluate", framed, lidar).stderr
    assert not call("evaluate", framed, framed).stderr  # as for the sea
    site = write_model(tmp_path / "site.zarr", town(SHAPE))
    assert "exactly 0" in call("report", site, tmp_path / "r.html", "--truth", framed).stderr
    assert "exactly 0" in (tmp_path / "r.html").read_text()
    with rasterio.open(framed, "r+") as file:
        file.nodata = 0
    assert not call("evaluate", lidar, framed).stderr
