"""Raw frames with their calibration, from the match to depth and points."""

import shutil
import sys
from unittest import mock

import cv2
import numpy as np
import plyfile
import pytest
import tifffile
import xarray
import zarr

import tilestereo
from raw_frames import FORMATS, CleanCameras, RawRig, depth_errors
from support.command import call, refusal
from support.memory import assert_under_projections
from support.raw_rigs import (
    CLEAN,
    FAST,
    clean_calibration,
    clean_scene,
    frames_of,
    rig_of,
    share_within_a_percent,
)
from tilestereo import InputError, TilestereoWarning
from tilestereo.cameras import stages

pytestmark = pytest.mark.slow

RIG = rig_of()


@pytest.fixture(scope="module")
def clean():
    return tilestereo.match(*clean_scene()[:2], calibration=clean_calibration(), **FAST)


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    """The frames as files, their calibration, and their store."""
    folder = tmp_path_factory.mktemp("rig")
    frames = RIG.write_frames(folder, *clean_scene()[:2])
    (calibration,) = FORMATS["Kalibr"](RIG, folder)
    tilestereo.match(*frames, folder / "rig.zarr", calibration=calibration, **FAST)
    return frames, calibration, folder / "rig.zarr"


def assert_as_good_as_clean(points, clean):
    """In frames this small the edges, of which resampling takes two pixels, count double."""
    assert share_within_a_percent(points) > share_within_a_percent(clean.points()) - 0.05 > 0.55


def test_at_full_size_under_three_points_are_lost(motorcycle):
    cameras = CleanCameras(994.978, (311.193, 254.877), 31.086, CLEAN.baseline)
    rig = RawRig.around(cameras, motorcycle.left.shape, "fisheye", vertical=True)
    frames = rig.frame(0, motorcycle.left), rig.frame(1, motorcycle.right)
    raw = rig.in_clean_frame(tilestereo.match(*frames, calibration=rig.arrays()).points())
    typed = cameras._asdict()
    plain = tilestereo.match(motorcycle.left, motorcycle.right).points(**typed)
    of_raw, of_clean = (
        np.sum(depth_errors(each, cameras, motorcycle.truth) <= 0.01) for each in (raw, plain)
    )
    assert of_raw > of_clean - 0.03 * np.isfinite(motorcycle.truth).sum() > 200_000


@pytest.mark.parametrize("kind", [("pinhole", False), ("fisheye", False), ("fisheye", True)], ids=str)
def test_the_points_are_as_good_as_those_of_the_clean_pair(kind, clean):
    rig = rig_of(*kind)
    result = tilestereo.match(*frames_of(*kind), calibration=rig.arrays(), **FAST)
    assert_as_good_as_clean(rig.in_clean_frame(result.points()), clean)


def test_four_coefficients_are_a_pinhole_s_if_the_images_say_so(clean):
    arrays = {name: value[:4] if name[0] == "D" else value for name, value in RIG.arrays().items()}
    result = tilestereo.match(*frames_of(), calibration=arrays, **FAST)
    assert_as_good_as_clean(RIG.in_clean_frame(result.points()), clean)


def test_rectified_cameras_change_no_bit(clean):
    plain = tilestereo.match(*clean_scene()[:2], **FAST)
    assert clean.layers.keys() == plain.layers.keys()
    np.testing.assert_array_equal(clean.disparity, plain.disparity)
    np.testing.assert_allclose(clean.depth(mask_flags="none"), CLEAN.depth(plain.disparity), rtol=1e-6)


def test_a_rectified_vertical_rig_is_turned(clean):
    flip = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]])
    calibration = {name: (flip @ each)[:, [1, 0, 2, 3]] for name, each in clean_calibration().items()}
    views = [view.transpose(1, 0, 2) for view in clean_scene()[:2]]
    assert_as_good_as_clean(tilestereo.match(*views, calibration=calibration, **FAST).points() @ flip, clean)


def test_cameras_in_the_other_order_are_put_right(clean, tmp_path):
    files = FORMATS["EuRoC"](RIG, tmp_path)
    with pytest.warns(TilestereoWarning, match="LEFT is the second camera"):
        result = tilestereo.match(*frames_of(), calibration=files[::-1], **FAST)
    assert_as_good_as_clean(RIG.in_clean_frame(result.points()), clean)


@pytest.mark.parametrize("is_raw", [True, False])
def test_images_in_the_other_order_are_put_right(is_raw):
    views, calibration = (frames_of(), RIG.arrays()) if is_raw else (clean_scene()[:2], clean_calibration())
    with pytest.warns(TilestereoWarning, match="LEFT is the second camera"):
        points = tilestereo.match(*views[::-1], calibration=calibration, **FAST).points()
    back = RIG.cameras[1].pose[:3, :3] if is_raw else np.eye(3)
    assert share_within_a_percent(points @ back + [CLEAN.baseline, 0, 0]) > 0.55


def test_middlebury_s_views_in_the_other_order_are_put_right_although_both_see_the_scene(tmp_path):
    (tmp_path / "calib.txt").write_text(
        "cam0=[500 0 100; 0 500 125; 0 0 1]\ndoffs=90\nbaseline=190\nndisp=40\nwidth=370"
    )
    with pytest.warns(TilestereoWarning, match="LEFT is the second camera"):
        result = tilestereo.match(*clean_scene()[1::-1], calibration=tmp_path / "calib.txt", **FAST)
    np.testing.assert_allclose(
        result.depth(mask_flags="none"), 500 * 190 / (90 - result.disparity), rtol=1e-6
    )


def test_rectified_images_with_the_whole_calibration_are_taken_as_they_are(clean):
    lenses = rig_of("none").arrays()  # which are of about that size, and state none
    with pytest.warns(TilestereoWarning, match="the images are rectified already"):
        result = tilestereo.match(*clean_scene()[:2], calibration=lenses | clean_calibration(), **FAST)
    np.testing.assert_array_equal(result.points(), clean.points())


@pytest.mark.parametrize("pitch", [0.006, 0.03])
def test_another_rig_s_calibration_is_refused_and_leaves_nothing(pitch, tmp_path):
    arrays = RIG.arrays()
    arrays["R"] = cv2.Rodrigues(np.array([pitch, 0, 0]))[0] @ arrays["R"]
    with pytest.raises(InputError, match=r"does not fit these images.*out of line.*rectify=True"):
        tilestereo.match(*frames_of(), tmp_path / "out.zarr", calibration=arrays, **FAST)
    assert not (tmp_path / "out.zarr").exists()


def test_a_raw_pair_is_told_what_would_help(matched, tmp_path):
    message = call("match", *matched[0], tmp_path / "out.zarr", status=2).stderr.splitlines()[-1]
    assert all(option in message for option in ["--calibration FILE", "--rectify", "--force"])
    with pytest.raises(InputError, match=r"equal heights.*calibration=.*rectify=True"):
        tilestereo.match(frames_of()[0], frames_of()[1][9:])


def test_without_opencv_the_extra_is_named(matched, tmp_path):
    with mock.patch.dict(sys.modules, cv2=None):
        with pytest.raises(InputError, match=r"^raw frames need OpenCV.*tilestereo\[cameras\]"):
            tilestereo.match(*frames_of(), calibration=RIG.arrays())
        assert "tilestereo[cameras]" in refusal("match", *matched[0], tmp_path / "out.zarr", "--rectify")
        tilestereo.match(*clean_scene()[:2], calibration=clean_calibration(), **FAST)


def test_depth_lies_on_the_raw_left_image(matched, tmp_path):
    call("export", matched[2], tmp_path / "depth.tif", "--layer", "depth")
    depth = tifffile.imread(tmp_path / "depth.tif")
    assert depth.shape == frames_of()[0].shape[:2]
    places = RIG.clean_pixels(0)
    rays = (
        np.dstack([(places - CLEAN.centre) / CLEAN.focal, np.ones(depth.shape)])
        @ RIG.cameras[0].pose[:3, :3].T
    )
    truth = cv2.remap(CLEAN.depth(clean_scene()[2]), places, None, cv2.INTER_NEAREST) * rays[..., 2]
    ratios = (depth / np.where(truth > 0, truth, np.nan)).ravel()
    assert np.isfinite(ratios).mean() > 0.5
    assert np.nanmedian(np.abs(ratios - 1)) < 0.004
    np.testing.assert_array_equal(tilestereo.open(matched[2]).depth(), depth)


def test_millimetres_a_limit_and_the_rectified_grid(matched, tmp_path):
    result = tilestereo.open(matched[2])
    tilestereo.export(result, tmp_path / "depth.png", "depth-mm", max_depth=3)
    depth = result.depth()
    expected = np.where(depth <= 3, 1000 * depth, 0)
    np.testing.assert_allclose(cv2.imread(tmp_path / "depth.png", cv2.IMREAD_UNCHANGED), expected, atol=0.51)
    assert result.depth(grid="rectified").shape == result.disparity.shape
    np.testing.assert_allclose(result.depth(baseline=1000 * CLEAN.baseline), 1000 * depth, rtol=1e-5)


def test_a_matcher_keeps_the_rig(matched):
    with pytest.raises(InputError, match=r"cannot read missing\.yaml"):
        tilestereo.Matcher(calibration="missing.yaml")
    matcher = tilestereo.Matcher(calibration=matched[1], threads=2, **FAST)
    for _ in range(2):
        np.testing.assert_array_equal(
            matcher.match(*frames_of()).depth(), tilestereo.open(matched[2]).depth()
        )


def test_points_have_the_colours_of_the_raw_image(matched, tmp_path):
    call("export", matched[2], tmp_path / "points.ply")
    vertices = plyfile.PlyData.read(tmp_path / "points.ply")["vertex"]
    points = np.column_stack([vertices[axis] for axis in "xyz"]).astype(float)
    pixels, _ = cv2.projectPoints(points, np.zeros(3), np.zeros(3), *RIG.cameras[0][:2])
    x, y = np.rint(pixels[:, 0]).astype(int).T
    assert np.mean(frames_of()[0][y, x, 0] == vertices["red"]) > 0.99


def test_the_store_has_the_rectified_image_and_the_maps(matched):
    store = xarray.open_zarr(matched[2])
    nodes = zarr.open_array(matched[2] / "survey" / "left_map")
    step = nodes.attrs["step"]
    grey = store.rectified.values[::step, ::step]
    x, y = nodes[:, 1 : 1 + grey.shape[0], 1 : 1 + grey.shape[1]].astype(np.float32)
    raw = cv2.remap(cv2.cvtColor(frames_of()[0], cv2.COLOR_RGB2GRAY), x, y, cv2.INTER_CUBIC)
    assert np.nanmedian(np.abs(raw - grey)) < 2
    assert store.attrs["rectification"]["cameras"]["baseline"] == pytest.approx(CLEAN.baseline)


def test_a_window_has_the_points_of_the_whole(matched):
    whole = tilestereo.open(matched[2])
    part = tilestereo.match(*matched[0], calibration=matched[1], window=(100, 50, 120, 90), **FAST)
    np.testing.assert_array_equal(part.layers["rectified"], whole.layers["rectified"][50:140, 100:220])
    known = np.isfinite(part.depth())
    assert 5000 < known.sum() < 120 * 90
    np.testing.assert_allclose(part.depth()[known], whole.depth()[known], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--layer", "depth", "--focal", 500], "holds the cameras of its rectified images"),
        (["--layer", "asp", "--grid", "raw"], "--grid does not apply"),
        (["--grid", "other"], "raw"),
    ],
)
def test_what_an_export_refuses(options, cause, matched, tmp_path):
    assert cause in refusal("export", matched[2], tmp_path / "out.tif", *options)


def test_another_calibration_or_none_is_another_run(matched, tmp_path):
    frames, calibration, store = matched
    shutil.copytree(store, tmp_path / "copy.zarr")
    assert (
        "already complete"
        in call(
            "match", *frames, tmp_path / "copy.zarr", "--preset", "fast", "--calibration", calibration
        ).stderr
    )
    with pytest.raises(InputError, match="the digest of the calibration"):
        tilestereo.match(*frames, tmp_path / "copy.zarr", calibration=RIG.arrays(), **FAST)
    with pytest.raises(InputError, match="the digest of the calibration"):
        tilestereo.match(*frames, tmp_path / "copy.zarr", **FAST)


def test_a_run_that_lost_its_rectified_views_resumes_with_the_same_bits(tmp_path):
    options = {"calibration": RIG.arrays(), "settings": {"tile": 256}, **FAST}
    interrupted = mock.patch.object(stages, "_rectified_chunk", side_effect=KeyboardInterrupt)
    with interrupted, pytest.raises(KeyboardInterrupt):
        tilestereo.match(*frames_of(), tmp_path / "out.zarr", **options)
    (rectified,) = (tmp_path / "out.zarr").rglob("rectified-*")
    shutil.rmtree(rectified)
    resumed = tilestereo.match(*frames_of(), tmp_path / "out.zarr", **options)
    np.testing.assert_array_equal(resumed.disparity, tilestereo.match(*frames_of(), **options).disparity)


@pytest.mark.parametrize(
    "settings", [FAST | {"calibration": RIG.arrays()}, FAST | {"rectify": True}], ids=["rig", "ties"]
)
def test_the_stages_keep_to_their_memory(settings, tmp_path):
    def run(number):
        tilestereo.match(*frames_of(), tmp_path / str(number), settings=settings)

    assert_under_projections(run, {"rectify", "rectified image"})


def test_a_batch_finds_euroc_and_its_cameras(data, tmp_path, in_thread):
    for camera in "cam0", "cam1":
        folder = tmp_path / "MH_01" / "mav0" / camera
        (folder / "data").mkdir(parents=True)
        (folder / "data.csv").write_text("#timestamp [ns],filename\n")
        for name in "sensor.yaml", "data/1403715273262142976.png":
            shutil.copy(data / "euroc" / camera / name, folder / name)
    assert "warning" not in call("batch", tmp_path / "MH_01", tmp_path / "out", "--preset", "fast").stderr
    result = tilestereo.open(tmp_path / "out" / "1403715273262142976.zarr")
    assert result.record["rectification"]["row_error"] < 0.3
    depth = result.depth()
    assert np.isfinite(depth).mean() > 0.6
    assert 0.9 < np.nanpercentile(depth, 2) < np.nanpercentile(depth, 98) < 3.5
