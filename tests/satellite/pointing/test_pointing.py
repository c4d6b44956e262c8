"""Tie points between raw images, and the correction that they give."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
import tifffile

from rendered import View
from support.plains import LEAN, Sheet, plain_views
from support.raw_views import raw_views
from tilestereo.errors import InputError
from tilestereo.rpc import intersect, transfer
from tilestereo.runtime.executor import SerialExecutor
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.pointing.stage import TiePointError, TiePointStage, pointing_of
from tilestereo.storage.images.rpc_files import read_acquisition

SHOWN_AT_40_M = (0, 32)  # the shift of ground at that height


def searched(views, storage=None):
    stage = TiePointStage("ties", *views)
    Scheduler(SerialExecutor(), Progress(False)).run([stage], storage)
    return stage


def pointing_of_files(paths):
    rpcs = [read_acquisition(path).rpc for path in paths]
    views, _, storage = raw_views(paths, rpcs)
    return pointing_of(searched(views, storage)), rpcs


def down_by(rows):
    return (1, 0, rows), (0, 1, 0)


def misses_left(pointing, left, right, true_right, pixels, height):
    """Returns how far true matches lie from the corrected epipolar curves."""
    matches = transfer(left, true_right, pixels, height)
    return np.hypot(*intersect(left, right.corrected(pointing.correction), pixels, matches).miss)


@pytest.mark.slow
@pytest.mark.parametrize(
    "second",
    [
        View(10, 175, pointing_error=(3.3, -24.6)),
        View(20, 215, scan=10, pointing_error=(-70.2, 60.4)),
        View(14, 280, scan=130, mirrored=True, ground_sample=1, pointing_error=(0.4, 0.3)),
        View(14, 100, scan=95, ground_sample=0.3, pointing_error=(-9.5, 2)),
    ],
    ids=["plain", "upside down", "coarser", "finer"],
)
def test_the_pointing_of_a_rendered_pair_is_corrected_to_a_twentieth_of_a_pixel(site_of, second):
    site = site_of(views=(View(11, 25), second))
    pointing, (left, right) = pointing_of_files(site.images)
    true_right = right.moved(*np.negative(second.pointing_error))
    corners = np.array([[0.0, 0, 400, 400], [0, 400, 0, 400]])
    assert misses_left(pointing, left, right, true_right, corners, site.scene.height).max() < 0.05
    assert pointing.residual < 0.25
    np.testing.assert_array_equal(pointing.correction, np.column_stack([np.eye(2), pointing.shift]))
    assert Pointing.model_validate_json(pointing.model_dump_json()) == pointing


@pytest.mark.parametrize(
    ("names", "length", "heights"),
    [
        ("jax068/JAX_068_016_RGB.tif jax068/JAX_068_014_RGB.tif", 25.05, (-62, -55, -14)),
        ("jax068/JAX_068_003_RGB.tif jax068/JAX_068_014_RGB.tif", 0.8, (-25, -18, 16)),  # moved shadows
        ("reunion/img_01.tif reunion/img_02.tif", 0.73, (2270, 2325, 2373)),
        ("gizeh/img1.tif gizeh/img2.tif", 0.5, (67, 79, 201)),
    ],
)
def test_real_pairs_have_their_known_pointing_and_heights(data, names, length, heights):
    pointing, _ = pointing_of_files([data / "satellite" / name for name in names.split()])
    assert np.hypot(*pointing.shift) == pytest.approx(length, abs=0.1)
    assert pointing.heights == pytest.approx(heights, abs=10)


@pytest.mark.parametrize("gaps", ["specks", "lines"])
def test_narrow_gaps_all_over_an_image_leave_the_pointing_right(site_of, gaps):
    second = View(10, 175, pointing_error=(3.3, -24.6))
    site = site_of(views=(View(11, 25), second))
    left, right = (read_acquisition(path).rpc for path in site.images)
    pixels = tifffile.imread(site.images[1]).astype(np.float32)
    if gaps == "specks":
        pixels[np.random.default_rng(0).random(pixels.shape) < 0.02] = np.nan
    else:
        pixels[::16] = np.nan
    views, _, storage = raw_views([site.images[0], pixels], [left, right])
    pointing = pointing_of(searched(views, storage))
    true_right = right.moved(*np.negative(second.pointing_error))
    middle = np.full((2, 1), 200.0)
    assert misses_left(pointing, left, right, true_right, middle, site.scene.height).max() < 0.05


def test_a_real_image_with_another_view_s_rpc_is_refused(data):
    paths = [data / f"satellite/jax068/JAX_068_{number}_RGB.tif" for number in ("001", "006", "002")]
    views, _, storage = raw_views(paths[:2], [read_acquisition(path).rpc for path in paths[::2]])
    with pytest.raises(TiePointError):
        pointing_of(searched(views, storage))


@pytest.mark.parametrize("rows", [0, 0.37, -120.5, 400])
def test_only_the_error_across_the_curves_is_corrected(rows):
    error = (1, 0, rows), (0, 1, 8)
    pointing = pointing_of(searched(plain_views(600, [Sheet(shift=SHOWN_AT_40_M)], error)))
    assert pointing.shift == pytest.approx((-rows, 0), abs=0.02)
    assert pointing.heights == pytest.approx([40 - 8 / LEAN] * 3, abs=1)
    assert 3 < pointing.spacing < 30


@pytest.mark.parametrize(("height_scale", "height"), [(4000, 3900), (4000, -400), (100, 320)])
def test_ground_is_found_anywhere_in_the_rpc_s_heights_and_somewhat_beyond(height_scale, height):
    left, right = plain_views(5000, [Sheet(shift=(0, round(LEAN * height)))], down_by(3), height_scale)
    left = dataclasses.replace(left, rpc=left.rpc.moved(0, -512), shape=(512, 512))
    pointing = pointing_of(searched([left, right]))
    assert pointing.heights[1] == pytest.approx(height - 512 / LEAN, abs=1)


def test_a_small_crop_is_found_in_a_large_image():
    left, right = plain_views(3000, [Sheet(shift=SHOWN_AT_40_M)], down_by(-17.2))
    pointing = pointing_of(searched([dataclasses.replace(left, shape=(100, 140)), right]))
    assert pointing.shift == pytest.approx((17.2, 0), abs=0.02)


@pytest.mark.slow
def test_a_whole_scene_is_sampled_and_a_drift_is_followed():
    error = (1.0001, -0.0002, 2), (0, 1, 0)
    left, right = plain_views(40_000, error=error)
    stage = searched([left, right])
    pointing = pointing_of(stage)
    assert len(stage.results) == 64
    corners = 40_000.0 * np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    assert misses_left(pointing, left.rpc, right.rpc, plain_views(40_000)[1].rpc, corners, 0).max() < 0.05
    assert 1500 < pointing.spacing < 3500


def test_a_step_in_one_corner_is_no_drift():
    corner = Sheet(lambda rows, columns: (rows < 400) & (columns < 400), (1, 0))
    pointing = pointing_of(searched(plain_views(2000, [Sheet(), corner], down_by(0.3))))
    np.testing.assert_allclose(pointing.correction, down_by(-0.3), atol=0.02)
    np.testing.assert_array_equal(np.array(pointing.correction)[:, :2], np.eye(2))


@pytest.mark.slow
def test_an_island_is_found_in_the_sea():
    island = Sheet(lambda rows, columns: (abs(rows - 9000) < 250) & (abs(columns - 3000) < 250))
    pointing = pointing_of(searched(plain_views(12_000, [island], down_by(5))))
    assert pointing.shift == pytest.approx((-5, 0), abs=0.02)
    assert pointing.spacing < 1000


@pytest.mark.parametrize("wind", [(40, 400), (-8, -240)])
def test_a_drifting_cloud_over_most_of_the_scene_does_not_win(wind):
    cloud = Sheet(lambda rows, columns: rows > 250, wind, grey=4000)
    pointing = pointing_of(searched(plain_views(1400, [Sheet(), cloud], down_by(-1.5))))
    assert pointing.shift == pytest.approx((1.5, 0), abs=0.02)
    assert pointing.heights == pytest.approx((0, 0, 0), abs=1)


def test_a_dark_patch_that_has_moved_on_the_ground_does_not_win():
    shadows = Sheet(lambda rows, columns: rows > 600, (8, 16), grey=1300)
    assert pointing_of(searched(plain_views(800, [Sheet(grey=3000), shadows]))).shift == (0, 0)


@pytest.mark.parametrize(
    "sheets",
    [[], [Sheet(seed=1)], [Sheet(), Sheet(lambda rows, columns: rows > 160, (24, 0))]],
    ids=["water", "unrelated", "two grounds"],
)
def test_a_pair_without_clear_ground_is_refused_by_name(sheets):
    with pytest.raises(TiePointError, match=r"^left and right have too few tie points") as refusal:
        pointing_of(searched(plain_views(320, sheets)))
    assert isinstance(refusal.value, InputError)


@pytest.mark.parametrize("change", ["no baseline", "far apart", "tiny"])
def test_views_that_cannot_be_searched_are_refused(change):
    left, right = plain_views(100)
    changes = {"no baseline": {"rpc": left.rpc}, "far apart": {"rpc": right.rpc.moved(1e5, 0)}}
    right = dataclasses.replace(right, **changes.get(change, {"shape": (5, 7)}))
    with pytest.raises(TiePointError):
        pointing_of(searched([left, right]))


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 7])
def test_no_task_allocates_more_than_is_projected(scale):
    """Every point is a tie, but they disagree, so all tries are made. At the larger scale none is found."""
    sheets = [Sheet(), Sheet(lambda rows, columns: rows > 256, (24, 0))]
    left, right = plain_views(40_000, sheets)
    if scale > 1:
        turn = scale * np.sqrt(0.5) * np.array([[1, 1, 0], [-1, 1, 0]])
        right = dataclasses.replace(right, rpc=right.rpc.corrected(turn).moved(20_000, 20_000))
    stage = TiePointStage("ties", dataclasses.replace(left, shape=(512, 512)), right)
    for phase in stage.phases(Storage(None, None)):
        for tile in phase.numbers:
            tracemalloc.start()
            ties = phase.work.function(phase.work.request(tile))
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < stage.resources().task_memory
            phase.done(tile, ties)
