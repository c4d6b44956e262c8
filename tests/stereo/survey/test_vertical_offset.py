"""How the vertical offset is measured, stored and taken out."""

import imageio.v3 as iio
import numpy as np
import pytest
import zarr
from scipy import ndimage

import scenes
import tilestereo
from support.command import call, info
from support.marks import allow_few_consistent
from support.pairs import plane
from support.stores import contents, stored
from support.survey import bad_percent
from tilestereo.stereo.ingest import offset_grid


def test_the_command_needs_no_option_and_stores_what_it_found(scene, tmp_path):
    rows, columns = np.indices(scene.right.shape)
    offset = 1 + 2 * (columns / columns.max()) - 4 * (rows / rows.max()) ** 2
    moved = ndimage.map_coordinates(scene.right.astype(float), [rows - offset, columns], mode="nearest")
    iio.imwrite(tmp_path / "l.png", scene.left)
    iio.imwrite(tmp_path / "r.png", moved.clip(1, 255).round().astype(np.uint8))
    store = tmp_path / "out"
    command = "match", tmp_path / "l.png", tmp_path / "r.png", store
    stderr = call(*command).stderr
    assert "found: the range {}..{} and a vertical offset of -".format(*info(store)["range"]) in stderr
    assert "warning" not in stderr
    assert info(store)["settings"]["range"] is None
    assert bad_percent(stored(store), scene.truth) < 8
    grid = zarr.open_array(store / "survey" / "vertical_offset", mode="r")[:]
    errors = offset_grid.at(grid, scene.right.shape, rows, columns) - offset
    assert np.percentile(np.abs(errors - np.median(errors)), 90) < 0.4  # the pair has a little of its own
    assert abs(np.median(errors)) < 0.4

    before = contents(store)
    (store / "survey" / "vertical_offset" / "c" / "0" / "0").unlink()
    assert "already complete" in call(*command).stderr
    assert contents(store) == before


@pytest.mark.parametrize("offset", [-3, 0.6, 1.5])
def test_a_vertical_offset_is_measured_and_corrected_also_with_a_range(offset):
    left, right = plane(200, 300, 6)
    right = ndimage.shift(right.astype(float), (offset, 0), mode="reflect")
    result = tilestereo.match(left, right, None, (0, 15))
    assert result.record["survey"]["vertical_offset"] == pytest.approx([offset, offset], abs=0.1)
    assert bad_percent(result, 6, 0.5) < 1


def test_the_offset_is_precise_on_a_steep_slope():
    ground = scenes.slope((250, 400), 80, across=0.1)
    rows, columns = np.indices(ground.right.shape)
    offset = 2.4 - 4 * rows / 249
    right = ndimage.map_coordinates(ground.right.astype(float), [rows - offset, columns], mode="reflect")
    measured = tilestereo.match(ground.left, right).record["survey"]["vertical_offset"]
    assert measured == pytest.approx([-1.6, 2.4], abs=0.15)


def test_a_tolerated_offset_is_left_alone():
    left, right = plane(200, 300, 6)
    right = ndimage.shift(right.astype(float), (0.18, 0), mode="reflect")
    records = (tilestereo.match(left, right, preset=preset).record for preset in ("balanced", "fast"))
    assert [record["survey"]["corrected"] for record in records] == [True, False]


@allow_few_consistent
def test_an_offset_that_is_left_in_is_named():
    left, right = plane(200, 300, 6)
    settings = {"geometry.correct": False, "smoothness.strength": 1}
    with pytest.warns(tilestereo.TilestereoWarning, match="rows are up to 2.0 px out of line"):
        result = tilestereo.match(left, np.roll(right, 2, 0), settings=settings)
    assert bad_percent(result, 6, 0.5) > 10


def test_a_well_rectified_pair_is_left_alone():
    noise = np.random.default_rng(0).normal(0, 8, (2, 200, 300))
    assert not tilestereo.match(*(plane(200, 300, 6) + noise)).record["survey"]["corrected"]


PARTS = {
    "the lowest part": lambda y, x: 8 * (y > 0.6),
    "a small step": lambda y, x: 3 * (x > 0.5),
    "a corner": lambda y, x: -12 * ((x > 0.6) & (y < 0.4)),
    "a band": lambda y, x: 30 * (abs(y - 0.5) < 0.15),
    "strips": lambda y, x: np.choose((4 * x).astype(int), [0, 7, 0, -11]),
    "a ramp": lambda y, x: 30 * (x - 0.6).clip(0),
}


@pytest.mark.filterwarnings("ignore:part of the pair is up to")
@pytest.mark.parametrize("part", PARTS)
def test_a_part_that_is_out_of_line_is_corrected_or_flagged(part):
    left, right = plane(600, 700, 10)
    rows, columns = np.indices(right.shape)
    offset = PARTS[part](rows / 600, columns / 700)
    moved = ndimage.map_coordinates(right, [rows - offset, columns], order=1, mode="reflect")
    result = tilestereo.match(left, moved, preset="fast")
    in_part = abs(offset) >= 3
    is_right = abs(result.disparity - 10) < 1
    assert np.mean((is_right & (result.flags == 0))[in_part]) > 0.7
    assert np.mean((~is_right & (result.flags == 0))[in_part]) < 0.005
    assert np.mean(is_right[~in_part]) > 0.97


@pytest.mark.slow
def test_a_side_that_is_out_of_line_is_not_taken_for_a_distant_copy(scene):
    left = np.tile(scene.left, 2)
    right = np.tile(scene.right, 2)
    right[:, 900:] = np.roll(right, 12, axis=0)[:, 900:]
    with pytest.warns(tilestereo.TilestereoWarning, match="part of the pair is up to 1. px out of line"):
        result = tilestereo.match(left, right)
    assert result.record["range"][1] < 128
    assert bad_percent(result, np.tile(scene.truth, 2)) < 15
