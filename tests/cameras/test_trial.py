"""Raw or rectified, and at which size: on a well-mounted rig, whose rows are nearly in line either way."""

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

import tilestereo
from raw_frames import FORMATS, CleanCameras, RawCamera, RawRig, depth_errors
from support import raw_rigs
from support.raw_rigs import FAST, clean_calibration, clean_scene, frames_of, rig_of
from support.rigs import write_storage
from tilestereo import InputError, TilestereoWarning

pytestmark = pytest.mark.slow

CLEAN = CleanCameras(994.978, (311.193, 254.877), 31.086, 0.193)
SIZE = 741, 500
SAID_RECTIFIED = {"geometry.images": "rectified"}


def camera(side, degrees, shift):
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.radians(degrees))[0]
    pose[:3, 3] = pose[:3, :3] @ [-side * CLEAN.baseline, 0, 0]
    x, y = np.add(CLEAN.centre, shift)
    matrix = np.array([[CLEAN.focal, 0, x], [0, CLEAN.focal, y], [0, 0, 1]])
    return RawCamera(matrix, np.array([-0.03, 0, 0, 0, 0]), pose)


RIG = RawRig(CLEAN, [camera(0, [0, 0, 0], (16, 0)), camera(1, [-0.05, -0.49, 0.02], (12, -0.7))], SIZE, False)
RAW = RIG.arrays()
RESULTS = cv2.stereoRectify(RAW["M1"], RAW["D1"], RAW["M2"], RAW["D2"], SIZE, RAW["R"], RAW["T"], alpha=0)
RECTIFYING = dict(zip(["R1", "R2", "P1", "P2", "Q"], RESULTS, strict=False))


@pytest.fixture(scope="module")
def raw(motorcycle):
    return RIG.frame(0, motorcycle.left), RIG.frame(1, motorcycle.right)


@pytest.fixture(scope="module")
def rectified(raw):
    arrays = RAW | RECTIFYING
    cameras = [[arrays[f"{key}{number}"] for key in "MDRP"] for number in (1, 2)]
    maps = [cv2.initUndistortRectifyMap(*each, SIZE, cv2.CV_32FC1) for each in cameras]
    return [cv2.remap(frame, *each, cv2.INTER_LINEAR) for frame, each in zip(raw, maps, strict=True)]


@pytest.fixture
def whole_file(tmp_path):
    return write_storage(tmp_path / "rig.yml", **RAW, **RECTIFYING)


@pytest.fixture
def ros_files(tmp_path):
    arrays = RAW | RECTIFYING | {"K1": RAW["M1"], "K2": RAW["M2"]}
    cameras = [{key: arrays[f"{key}{number}"] for key in "KDRP"} for number in (1, 2)]
    return [write_storage(tmp_path / f"{side}.yml", **each) for side, each in zip("lr", cameras, strict=True)]


def assert_true_depth(result, motorcycle):
    assert np.median(depth_errors(RIG.in_clean_frame(result.points()), CLEAN, motorcycle.truth)) < 0.005


@pytest.mark.parametrize("files", ["whole_file", "ros_files"])
def test_rectified_images_are_not_rectified_again(files, rectified, motorcycle, request):
    with pytest.warns(TilestereoWarning, match="rectified already|taken as rectified"):
        result = tilestereo.match(*rectified, calibration=request.getfixturevalue(files), **FAST)
    assert_true_depth(result, motorcycle)


def test_raw_frames_are_rectified_although_their_rows_are_in_line(raw, whole_file, motorcycle):
    with pytest.warns(TilestereoWarning, match=r"both as raw frames.*differ by 1\d %: they are taken as raw"):
        result = tilestereo.match(*raw, calibration=whole_file, **FAST)
    assert_true_depth(result, motorcycle)


def test_raw_frames_whose_drift_brings_them_into_line_are_not_said_to_be_rectified(raw):
    stale = RAW | RECTIFYING | {"M2": RAW["M2"] + [[0, 0, 0], [0, 0, 0.7], [0, 0, 0]]}
    with pytest.warns(TilestereoWarning, match="both as raw frames and as rectified ones"):
        tilestereo.match(*raw, calibration=stale, **FAST)


@pytest.mark.parametrize("kind", ["raw", "rectified"])
def test_a_setting_says_what_the_images_are(kind, whole_file, motorcycle, request):
    options = {"settings": {"geometry.images": kind}, **FAST}
    images = request.getfixturevalue(kind)
    assert_true_depth(tilestereo.match(*images, calibration=whole_file, **options), motorcycle)
    with pytest.raises(InputError, match=f"has no {kind} cameras"):
        tilestereo.match(*images, calibration=RAW if kind == "rectified" else RECTIFYING, **options)


def test_cameras_that_are_the_same_either_way_need_no_warning():
    matrices = clean_calibration()
    lenses = {f"M{name[1]}": matrix[:, :3] for name, matrix in matrices.items()}
    calibration = matrices | lenses | {"R": np.eye(3), "T": [-0.193, 0, 0]}
    tilestereo.match(*clean_scene()[:2], calibration=calibration, **FAST)


def test_without_the_lenses_the_images_are_said_to_be_taken_as_rectified(raw, tmp_path):
    file = write_storage(tmp_path / "extrinsics.yml", R=RAW["R"], T=RAW["T"], **RECTIFYING)
    with pytest.warns(TilestereoWarning, match="taken as rectified, since .* only a part of the raw cameras"):
        tilestereo.match(*raw, calibration=file, **FAST)


def test_the_limits_on_the_rows_hold_for_images_that_are_taken_as_rectified():
    left, right, _ = clean_scene()
    lowered = cv2.warpAffine(right, np.array([[1, 0, 0], [0, 1, 1.4]]), right.shape[1::-1])
    with pytest.warns(TilestereoWarning, match=r"taken as rectified, but their rows are 1\.\d px"):
        tilestereo.match(left, lowered, calibration=clean_calibration(), **FAST)
    with pytest.raises(InputError, match=r"taken as rectified.*out of line; if they are raw"):
        tilestereo.match(left[3:], right[:-3], calibration=clean_calibration(), **FAST)
    plain = tilestereo.match(left[3:], right[:-3], **FAST)
    with pytest.warns(TilestereoWarning, match="is taken for rectified images, but the store's rows"):
        plain.depth(clean_calibration())


def lowered_pair():
    """Returns the clean pair, with its rows 3 px out of line."""
    left, right, _ = clean_scene()
    return left[:-3], right[3:]


def assert_clean_depth(depth):
    truth = raw_rigs.CLEAN.depth(clean_scene()[2][:-3])
    assert np.nanmedian(np.abs(truth / depth - 1)) < 0.01


def test_images_that_are_said_to_be_rectified_may_be_out_of_line():
    options = {"calibration": clean_calibration(), **FAST}
    with pytest.raises(InputError, match=r"if they are rectified, set geometry\.images to rectified"):
        tilestereo.match(*lowered_pair(), **options)
    assert_clean_depth(tilestereo.match(*lowered_pair(), settings=SAID_RECTIFIED, **options).depth())


def test_a_scenes_own_calibration_says_that_its_images_are_rectified(tmp_path):
    file = tmp_path / "calib.txt"
    file.write_text("cam0=[497.5 0 155.3; 0 497.5 127.2; 0 0 1]\ndoffs=15.5\nbaseline=0.193\nndisp=40\n")
    assert_clean_depth(tilestereo.match(*lowered_pair(), calibration=file, **FAST).depth())
    assert_clean_depth(tilestereo.match(*lowered_pair(), **FAST).depth(file))


def test_a_camera_matrix_beside_the_rectified_cameras_does_not_hint_at_raw_frames():
    matrices = clean_calibration()
    tilestereo.match(*clean_scene()[:2], calibration=matrices | {"K": matrices["P1"][:, :3]}, **FAST)


@pytest.mark.parametrize(("across", "down"), [(0.75, 0.75), (0.667, 0.667), (0.5, 1)])
def test_resized_frames_whose_rows_do_not_tell_are_warned_of(across, down, raw):
    frames = [cv2.resize(frame, None, fx=across, fy=down, interpolation=cv2.INTER_AREA) for frame in raw]
    with pytest.warns(TilestereoWarning, match="depth is wrong if the images were resized"):
        tilestereo.match(*frames, calibration=RAW, **FAST)


def test_rows_that_tell_refuse_resized_frames_and_vouch_for_a_crop():
    frames = [cv2.resize(frame, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA) for frame in frames_of()]
    with pytest.raises(InputError, match="at their own size"):
        tilestereo.match(*frames, calibration=rig_of().arrays(), **FAST)
    tilestereo.match(*(frame[:190] for frame in frames_of()), calibration=rig_of().arrays(), **FAST)


def listed(folder, images, calibration):
    """Writes a list of one pair, whose name is "left"."""
    for name, image in zip(["left.png", "right.png"], images, strict=True):
        iio.imwrite(folder / name, image)
    (folder / "pairs.csv").write_text(f"left,right,calibration\nleft.png,right.png,{calibration.name}\n")
    return folder / "pairs.csv"


@pytest.mark.parametrize("form", ["OpenCV YAML", "Kalibr", "KITTI raw"])
def test_a_lists_calibration_rectifies_raw_frames(form, tmp_path):
    (file,) = FORMATS[form](rig_of(), tmp_path)
    batch = tilestereo.batch(listed(tmp_path, frames_of(), file), tmp_path / "out", **FAST)
    single = tilestereo.match(*frames_of(), calibration=file, **FAST)
    np.testing.assert_array_equal(batch["left"].depth(), single.depth())


def test_a_lists_images_that_are_said_to_be_rectified_are_matched_as_they_are(tmp_path):
    file = write_storage(tmp_path / "rig.yml", **rig_of().arrays(), **clean_calibration())
    pairs = listed(tmp_path, lowered_pair(), file)
    result = tilestereo.batch(pairs, tmp_path / "out", settings=SAID_RECTIFIED, **FAST)["left"]
    assert "rectification" not in result.record
    assert_clean_depth(result.depth())


def test_a_list_with_one_cameras_file_says_so(tmp_path):
    file, _ = FORMATS["ROS"](rig_of(), tmp_path)
    with pytest.warns(TilestereoWarning):
        batch = tilestereo.batch(listed(tmp_path, frames_of(), file), tmp_path / "out", **FAST)
    assert "describes one camera" in batch.failed["left"]


def test_a_lists_rectified_pair_is_matched_as_it_is_and_knows_its_cameras(tmp_path):
    (file,) = FORMATS["KITTI raw"](rig_of(), tmp_path)
    for number, matrix in enumerate(clean_calibration().values(), 2):
        file.write_text(f"{file.read_text()}P_rect_0{number}: {' '.join(map(str, matrix.ravel()))}\n")
    images = clean_scene()[:2]
    batch = tilestereo.batch(listed(tmp_path, images, file), tmp_path / "out", **FAST)
    assert "rectification" not in batch["left"].record
    expected = tilestereo.match(*images, **FAST).depth(clean_calibration())
    np.testing.assert_array_equal(batch["left"].depth(), expected)
    tilestereo.export(batch["left"], tmp_path / "depth.tif", "depth")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "depth.tif"), expected)
