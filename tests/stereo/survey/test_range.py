"""The search for the range: the coarse match, thin structures and local label windows."""

import warnings

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import scenes
import terrain
import tilestereo
from support.command import info
from support.marks import allow_few_consistent
from support.pairs import plane, texture
from support.stores import assert_same_bits
from support.survey import bad_percent
from tilestereo.errors import RunError
from tilestereo.grid import Box
from tilestereo.metrics import Tally
from tilestereo.stereo.refine import task
from tilestereo.stereo.survey import label_windows
from tilestereo.stereo.survey import task as survey_task
from tilestereo.stereo.survey.coarse import CoarseMatcher


def test_the_range_found_is_close_to_the_truth_and_as_good_as_one_given(scene, clean):
    low, high = clean.record["range"]
    known = scene.truth[np.isfinite(scene.truth)]
    assert known.min() - 32 < low < known.min() < known.max() < high < known.max() + 32
    with_range = tilestereo.match(scene.left, scene.right, None, scene.range)
    assert bad_percent(clean, scene.truth, 3) < bad_percent(with_range, scene.truth, 3) + 0.5


@pytest.mark.parametrize(
    ("height", "width", "disparity"),
    [(20, 30, 3), (8, 200, 40), (200, 40, -5), (270, 400, -101), (270, 400, 300), (60, 2600, 1500)],
)
@allow_few_consistent
def test_a_plane_is_found_wherever_it_lies(height, width, disparity):
    result = tilestereo.match(*plane(height, width, disparity))
    counterpart = np.arange(width) - disparity
    assert np.abs(result.disparity[:, (counterpart >= 0) & (counterpart < width)] - disparity).max() < 1
    assert result.record["survey"]["labels"] <= 64


@pytest.mark.slow
def test_both_sides_of_a_cliff_higher_than_the_first_search():
    left, right = plane(260, 1700, 10)
    left[130:], right[130:] = plane(130, 1700, 800, seed=1)
    result = tilestereo.match(left, right)
    assert np.abs(result.disparity[:120, 20:] - 10).max() < 1
    assert np.abs(result.disparity[140:, 810:] - 800).max() < 1


@pytest.mark.parametrize(("period", "disparity"), [(64, 5), (100, 7), (250, 70)])
def test_a_repeated_pattern_gets_the_disparity_closest_to_zero(period, disparity):
    left = np.tile(texture(period, period), (5, 12))[:300, :750]
    right = np.tile(texture(period, period), (5, 14))[:300, disparity : disparity + 750]
    assert bad_percent(tilestereo.match(left, right), disparity) < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("thing", "disparity"),
    [(np.s_[:, 500:505], 200), (np.s_[200:206, 400:700], 150), (np.s_[50:400, 600:606], 420)],
)
def test_thin_near_things_survive(thing, disparity, scene):
    mask = np.zeros(scene.left.shape, bool)
    mask[thing] = True
    surface = texture(*mask.shape)[mask]
    left = scene.left.copy()
    left[mask] = surface
    right = scene.right.copy()
    right[np.roll(mask, -disparity, 1)] = surface
    assert np.mean(np.abs(tilestereo.match(left, right).disparity[mask] - disparity) < 1) > 0.8


@pytest.mark.parametrize(
    ("ground", "disparity", "thing"),
    [
        (10, 700, np.s_[60:310, 1100:1350]),
        (-30, 1203, np.s_[100:220, 1300:1420]),
        (10, -900, np.s_[40:200, 300:460]),
        (10, 804, np.s_[100:260, 950:1110]),  # across two chunks
    ],
)
@pytest.mark.slow
def test_a_thing_far_beyond_the_first_search_is_found(ground, disparity, thing):
    left, right = plane(400, 1500, ground)
    rows, columns = thing
    surface = texture(*left.shape, seed=1)[thing]
    left[thing] = surface
    right[rows, columns.start - disparity : columns.stop - disparity] = surface
    result = tilestereo.match(left, right, preset="fast")
    assert np.mean(np.abs(result.disparity[thing] - disparity) < 1) > 0.9


def test_glare_that_each_view_has_in_its_own_place_invents_no_range():
    left, right = plane(300, 700, 10)
    rows, columns = np.indices(left.shape)
    left[(np.abs(rows - 150 - columns / 30) < 20) & (columns > 450)] = 255
    right[(np.abs(rows - 170 + columns / 20) < 20) & (columns < 400)] = 255
    assert tilestereo.match(left, right, preset="fast").record["range"][1] < 64


@pytest.mark.parametrize("kind", ["water", "no data"])
def test_featureless_ground_sets_off_no_further_search(kind, monkeypatch):
    left, right = (view.astype(float) for view in plane(200, 2200, 10))
    for seed, view in enumerate([left[:, 900:], right[:, 890:]]):
        view[:] = np.random.default_rng(seed).normal(60, 2, view.shape) if kind == "water" else np.nan
    chunks = []
    thin_structures = survey_task._thin_structures
    monkeypatch.setattr(
        survey_task, "_thin_structures", lambda *job: chunks.append(job[1]) or thin_structures(*job)
    )
    monkeypatch.setattr(CoarseMatcher, "_filled_from_afar", lambda *_: pytest.fail("a far search"))
    monkeypatch.setattr(CoarseMatcher, "may_improve_on", lambda *_: pytest.fail("a search in other rows"))
    with warnings.catch_warnings(action="ignore"):
        assert tilestereo.match(left, right, preset="fast").record["survey"]["labels"] <= 64
    assert chunks == [0]


@pytest.mark.parametrize(("grain", "contrast"), [(8, 2), (8, 10), (20, 4), (20, 20)])
@allow_few_consistent
def test_clouds_that_differ_between_the_views_invent_no_range(grain, contrast):
    views = plane(500, 1100, 10)
    for seed, view in enumerate(views):
        rng = np.random.default_rng(seed)
        cloud = ndimage.gaussian_filter(rng.normal(size=(500, 700)), grain)
        view[:, 400:] = (200 + contrast * cloud / cloud.std() + rng.normal(0, 1.5, cloud.shape)).clip(1, 255)
    assert tilestereo.match(*views, preset="fast").record["survey"]["labels"] <= 64


@allow_few_consistent
def test_the_edges_of_clouds_do_not_widen_the_range():
    plain = terrain.land(1024)
    cloudy = terrain.half_cloud(plain)
    assert tilestereo.match(cloudy.left, cloudy.right, preset="fast").record["survey"]["labels"] <= 32


def test_a_thin_pole_in_random_greys():
    greys = np.random.default_rng(0).integers(0, 256, (200, 420))
    pole = greys[:, -6:]
    left = greys[:, :400].copy()
    left[:, 301:307] = pole
    right = greys[:, 10:410].copy()
    right[:, 201:207] = pole
    assert np.mean(np.abs(tilestereo.match(left, right).disparity[:, 301:307] - 100) < 1) > 0.8


def test_a_mosaic_does_not_widen_the_range(scene):
    left = np.tile(scene.left[100:400, 200:600], 3)
    right = np.tile(scene.right[100:400, 200:600], 3)
    assert tilestereo.match(left, right).record["range"][1] < 128


@pytest.fixture(scope="module")
def mountain():
    """Too much relief for one window, with a lake."""
    scene = scenes.slope((1700, 600), 400, across=0.1)
    scene.left[500:700, 300:500] = 128
    return scene, tilestereo.match(scene.left, scene.right, settings={"tile": 1700})


def test_a_mountain_pays_for_its_local_relief(mountain):
    scene, result = mountain
    low, high = result.record["range"]
    assert low <= 0 < 400 <= high
    assert result.record["survey"]["labels"] < 0.7 * (high - low)
    dry = scene.visible & (scene.left != 128)
    assert Tally().add(result.disparity, scene.truth, dry).bad(1) < 1


@pytest.mark.slow
def test_local_windows_give_the_same_bits_in_exact_tiles_from_strips_and_after_a_failure(
    mountain, tmp_path, monkeypatch
):
    scene, whole = mountain
    tifffile.imwrite(tmp_path / "left.tif", scene.left, rowsperstrip=5)
    job = tmp_path / "left.tif", scene.right, tmp_path / "out"
    with monkeypatch.context() as broken, pytest.raises(RunError):
        broken.setattr(task, "vote", lambda *_: 1 / 0)
        tilestereo.match(*job, settings={"tile": 500, "rounds": "exact"})
    assert info(tmp_path / "out")["range"] == whole.record["range"]
    for windows in tmp_path.glob("out/.scratch/*/search/*/left/*/*"):
        windows.unlink()
    resumed = tilestereo.match(*job, settings={"tile": 500, "rounds": "exact"})
    assert resumed.record["tile_solves_reused"] == resumed.record["tile_solves"]
    assert_same_bits(resumed, whole)


@given(
    st.lists(
        st.tuples(st.integers(0, 15), st.integers(0, 15), st.integers(-900, 900)), min_size=1, max_size=30
    )
)
def test_every_window_holds_what_was_seen_around_its_cell(points):
    rows, columns, disparities = np.array(points).T
    spans = label_windows.cell_spans(rows, columns, disparities)
    bounds = label_windows.to_bounds(spans, Box(0, 0, 16, 16))
    bounds = label_windows.fill_and_spread(bounds, otherwise=(0, 0))
    first, count = label_windows.cheapest_windows(bounds, unit=32, most=8192)
    for row, column, disparity in points:
        around = np.s_[max(0, row - 2) : row + 3, max(0, column - 2) : column + 3]
        assert (first[around] + 8 <= disparity).all()
        assert (disparity < (first + count)[around] - 8).all()
