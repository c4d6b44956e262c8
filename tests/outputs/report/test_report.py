"""`report`: the page is parsed, and its pictures are decoded and compared with the store."""

import re

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import tilestereo
from support.command import call, info, refusal
from support.pages import NASTY, Page, report
from support.pairs import plane, texture
from support.paths import FORMAT_1
from support.stores import contents, stored
from tilestereo.grid import Box, Grid
from tilestereo.outputs.report.cells import SampledBox
from tilestereo.outputs.report.paint import DISPARITY_COLOURS, ColourScale, rgba

OF_THE_STORE = ["Disparity", "Hillshade", "Confidence", "Flags"]


def values_from_colours(bar, picture):
    """Returns a picture's values as read off a colour bar's HTML. Green grows along both bars."""
    places, values = np.float64(re.findall(r'left: ([\d.]+)%">([\d.]+)', bar)).T
    greens = rgba(re.findall(r"#\w{6}", bar))[:, 1]
    place = np.interp(picture[..., 1], greens, np.linspace(0, 100, len(greens)))
    return np.polyval(np.polyfit(places, values, 1), place)


@pytest.mark.cluster
def test_the_page_shows_what_the_store_holds(finished, motorcycle, tmp_path):
    store = finished[0]
    layers = stored(store)
    tifffile.imwrite(tmp_path / "truth.tif", motorcycle.truth)
    upper = np.indices(layers.flags.shape)[0] < 300
    iio.imwrite(tmp_path / "mask.png", np.where(upper, 255, 128).astype(np.uint8))
    page = report(store, tmp_path, "--truth", tmp_path / "truth.tif", "--mask", tmp_path / "mask.png")
    assert page.values("alt") == ["Left image", *OF_THE_STORE, "Alignment", "Truth", "Error"]
    left = page.pictures("Left image")[0]
    disparity = page.pictures("Disparity")[0]
    confidence = page.pictures("Confidence")[0]
    flags = page.pictures("Flags")[0]
    error = page.pictures("Error")[0]
    assert page.pictures("Truth")

    assert np.abs(left[..., :3] - motorcycle.left.astype(int)).mean() < 6
    np.testing.assert_array_equal((flags == rgba(["#e4e7ea"])).all(axis=2), layers.flags == 0)
    scored = upper & np.isfinite(motorcycle.truth)
    np.testing.assert_array_equal(error[..., :3].max(axis=2) > 50, scored)
    wrong = scored & (np.abs(layers.disparity - motorcycle.truth) > 2)
    np.testing.assert_array_equal(scored & (error[..., 0] > 170) & (error[..., 2] < 100), wrong)
    assert f" {100 * wrong.sum() / scored.sum():.2f} " in page.text

    bars = re.findall(r'class="bar".*?</div>', (tmp_path / "page.html").read_text(), re.DOTALL)
    assert np.percentile(np.abs(values_from_colours(bars[0], disparity) - layers.disparity), 95) < 0.4
    assert np.abs(values_from_colours(bars[1], confidence) - layers.confidence).max() < 0.04

    by_round = [enumerate(stage["tiles_by_round"], 1) for stage in info(store)["stages"].values()]
    assert page.values("title") == [
        f"round {number}: {count}" for stage in by_round for number, count in stage
    ]


def test_a_large_store_is_reduced_and_gets_a_detail_where_it_has_data(tmp_path):
    left, right = np.float32(plane(90, 3300, 4)) / 1000
    left[:, 900:2100] = np.nan
    tifffile.imwrite(tmp_path / "left.tif", left, tile=(64, 64))
    tilestereo.match(tmp_path / "left.tif", right, tmp_path / "wide.zarr", (0, 7))
    page = report(tmp_path / "wide.zarr", tmp_path)
    overview, detail = page.pictures("Disparity")
    assert (overview.shape[:2], detail.shape[:2]) == ((30, 1100), (90, 600))
    np.testing.assert_array_equal(overview[..., 3] == 0, np.isnan(left[1::3, 1::3]))
    assert "columns 2048-2647" in page.text
    left_overview, left_detail = page.pictures("Left image")
    means = left.reshape(30, 3, 1100, 3).mean(axis=(1, 3))
    assert np.corrcoef(left_overview[:, :300, 1].ravel(), means[:, :300].ravel())[0, 1] > 0.98
    assert np.corrcoef(left_detail[:, 60:, 1].ravel(), left[:, 2108:2648].ravel())[0, 1] > 0.98


def shapes(max_side):
    """Returns a strategy for a height and a width."""
    return st.tuples(st.integers(1, max_side), st.integers(1, max_side))


@given(shapes(40), shapes(20), st.integers(1, 50))
def test_sampling_by_chunks_equals_sampling_the_whole(shape, chunk, step):
    values = np.arange(1, np.prod(shape) + 1).reshape(shape)
    grid = Grid(shape, chunk)
    sampled = SampledBox(Box(0, 0, *shape), step)
    for core in map(grid.core, range(len(grid))):
        sampled.put(sampled.picked(core, {"values": values[core.slices]}))
    padded = np.pad(values, [(0, -side % step) for side in shape], "edge")
    np.testing.assert_array_equal(sampled.layers["values"], padded[step // 2 :: step, step // 2 :: step])


@given(st.integers(-(10**6), 10**6), st.integers(1, 8192))
def test_a_colour_bar_has_a_few_distinct_ticks_in_their_true_places(low, span):
    ticks = ColourScale(low, low + span, DISPARITY_COLOURS).ticks()
    assert 2 <= len(ticks) <= 7
    for tick in ticks:
        assert float(tick.label) == pytest.approx(low + span * tick.position / 100, abs=span / 10**4)


def test_names_stay_text_and_a_lost_image_is_reported(tmp_path):
    left, right = plane(40, 60, 3)
    image = tmp_path / f"{NASTY}.png"
    store = tmp_path / f"{NASTY}.zarr"
    iio.imwrite(image, left)
    tilestereo.match(image, right, store, (0, 7))
    assert report(store, tmp_path).text.count(NASTY) == 3
    image.rename(tmp_path / "moved.png")
    assert "--left can name another" in call("report", store, tmp_path / "bare.html").stderr
    assert Page(tmp_path / "bare.html").values("alt") == OF_THE_STORE
    assert report(store, tmp_path, "--left", tmp_path / "moved.png", "--overwrite").pictures("Left image")


def test_a_doubtful_run_says_so_on_its_page(tmp_path):
    blank = np.full((70, 70), 9, np.uint8)
    with pytest.warns(tilestereo.TilestereoWarning) as caught:
        tilestereo.match(blank, blank, tmp_path / "blank.zarr", (0, 7))
    message = str(caught.pop(tilestereo.TilestereoWarning).message)
    page = report(tmp_path / "blank.zarr", tmp_path)
    assert message[1:] in page.text  # the page capitalises the first letter


@pytest.mark.cluster
def test_refusals(finished, tmp_path):
    store = finished[0]
    page = tmp_path / "page.html"
    small = tmp_path / "small.png"
    (tmp_path / "old.html").write_text("mine")
    iio.imwrite(small, texture(5, 6))
    before = contents(tmp_path)
    assert "give --overwrite" in refusal("report", store, tmp_path / "old.html")
    assert "must be .html" in refusal("report", store, tmp_path / "page.pdf")
    assert "not a tilestereo store" in refusal("report", tmp_path, page)
    assert "--mask needs --truth" in refusal("report", store, page, "--mask", small)
    for option in "--left", "--truth":
        assert "is 6 x 5 px" in refusal("report", store, page, option, small)
    assert contents(tmp_path) == before


def matched_files(folder, left, right):
    """Writes a pair into a folder, which is made, and returns the store of its match."""
    folder.mkdir(parents=True)
    iio.imwrite(folder / "im0.png", left)
    iio.imwrite(folder / "im1.png", right)
    tilestereo.match(folder / "im0.png", folder / "im1.png", folder / "s.zarr", (0, 9))
    return folder / "s.zarr"


def test_the_alignment_is_grey_only_where_the_views_agree_whatever_their_exposures(tmp_path):
    left, right = plane(80, 120, 5)
    right = right // 2 + 20
    right[50:70, 40:80] = 20
    store = matched_files(tmp_path / "pair", left, right)
    page = report(store, tmp_path)
    (picture,) = np.float64(page.pictures("Alignment"))
    redness = picture[..., 0] - picture[..., 1]
    assert np.abs(redness[:45, 10:]).mean() < 20
    assert redness[55:65, 55:75].mean() > 60
    assert not picture[:45, :4, 3].any()  # these have no counterpart
    assert "pending" not in page.text  # one tile has no rounds
    (tmp_path / "pair/im1.png").unlink()
    assert "alignment, since" in call("report", store, tmp_path / "bare.html").stderr


def test_the_hillshade_is_light_where_the_scene_comes_nearer_to_the_lower_right(tmp_path):
    left = texture(90, 140)
    shifts = np.rint(8 - np.abs(np.arange(90) - 45) / 8).astype(int)  # a ridge along the middle row
    right = np.array([np.roll(row, -shift) for row, shift in zip(left, shifts, strict=True)])
    (shade,) = report(matched_files(tmp_path / "pair", left, right), tmp_path).pictures("Hillshade")
    assert shade[5:40, 20:, 0].mean() > shade[50:85, 20:, 0].mean() + 20


@pytest.mark.parametrize(
    ("truth", "headline"),
    [
        ("training/disp_occ_0/000003_10.png", "D1, KITTI 2015"),
        ("training/disp_noc/000003_10.png", "bad-3, KITTI 2012"),
        ("trainingQ/Piano/disp0GT.tif", "bad-0.5, Middlebury"),
        ("Piano-perfect/disp0.tif", "bad-2, Middlebury"),
        ("venus/truth.tif", "bad-1, Middlebury"),
        ("electro_1l/disp0GT.tif", "bad-1, ETH3D"),
        ("JAX_079_006_007_LEFT_DSP.tif", "bad-3, US3D"),
        ("mine/truth.tif", "bad-2: "),
    ],
)
def test_the_page_leads_with_the_data_sets_own_score(truth, headline, tmp_path):
    file = tmp_path / truth
    file.parent.mkdir(parents=True, exist_ok=True)
    errors = np.array([0, 0.8, 1.6, 2.6, 3.6]).repeat(8) * np.ones((24, 1))
    iio.imwrite(file, np.uint16(256 * (5 + errors)))
    page = report(FORMAT_1, tmp_path, "--truth", file, "--divisor", 256)
    figure, label = re.search(r"([\d.]+) % +(\S.*)", page.text).groups()
    assert label.startswith(headline)
    assert figure == f"{tilestereo.evaluate(FORMAT_1, file, divisor=256)[re.split('[,:]', headline)[0]]:.2f}"
