"""The calibration of raw cameras, in every format and spelling."""

import json

import cv2
import numpy as np
import pytest
import yaml

from raw_frames import FORMATS
from support.raw_rigs import clean_calibration, rig_of
from support.rigs import write_storage
from tilestereo.cameras.files.readings import CalibrationFiles, Frames
from tilestereo.errors import InputError

RIG = rig_of()
ARRAYS = RIG.arrays()


def readings(*sources, size=RIG.size, names=("l.png", "r.png")):
    files = CalibrationFiles([each if isinstance(each, dict) else str(each) for each in sources])
    return files.readings(Frames(dict.fromkeys(["left", "right"], size[::-1]), names, 120))


def assert_is_the_rig(reading, rig=RIG):
    """Compares the lenses, and where a point is seen by both cameras."""
    views = reading.rectification.views
    cameras = reading.rectification.cameras
    for view, camera in zip(views.values(), rig.cameras, strict=True):
        assert view.lens.model == ("fisheye" if rig.is_fisheye else "pinhole")
        np.testing.assert_allclose(view.lens.matrix, camera.matrix, rtol=1e-6)
        np.testing.assert_allclose(view.lens.distortion[:4], camera.distortion[:4], rtol=1e-6)
    point = np.array([0.3, -0.2, 2, 1])
    left = np.linalg.solve(views["left"].to_ray, point[:3])
    right = np.linalg.solve(views["right"].to_ray, (rig.relative @ point)[:3])
    across, down, _ = left / left[2] - right / right[2]
    assert abs(down) < 1e-3
    assert cameras.depth(np.array(across)) == pytest.approx(left[2], rel=1e-4)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("kind", [("pinhole", False), ("fisheye", False), ("pinhole", True)], ids=str)
def test_every_format_gives_the_rig(form, kind, tmp_path):
    rig = rig_of(*kind)
    first = readings(*FORMATS[form](rig, tmp_path), size=rig.size)[0][0]
    assert_is_the_rig(first, rig)
    assert first.rectification.cameras.unit == (None if form.startswith("OpenCV") else "m")


@pytest.mark.parametrize(
    "names",
    [
        "K1 D1 K2 D2 R T",
        "cameraMatrix1 distCoeffs1 cameraMatrix2 distCoeffs2 R T",
        "mtxL distL mtxR distR rot trans",
        "K_left D_left K_right D_right rotation translation",
        "left_camera_matrix left_distortion right_camera_matrix right_distortion R T",
        "camera_matrix_0 dist_coeffs_0 camera_matrix_1 dist_coeffs_1 rotation_matrix translation_vector",
        "CM1 D1 CM2 D2 stereo_R stereo_T",
    ],
)
@pytest.mark.parametrize("suffix", ["yml", "xml", "json", "npz", "txt", "dict"])
def test_the_usual_spellings_in_any_order(names, suffix, tmp_path):
    arrays = dict(reversed([*zip(names.split(), ARRAYS.values(), strict=True)]))
    arrays |= {"E": np.eye(3), "F": np.eye(3), "rms": 0.3, "k1": 0.1, "p2": 96}
    source = tmp_path / f"rig.{suffix}"
    if suffix == "npz":
        np.savez(source, **arrays, corners=np.zeros((900, 2)), notes={"by": "me"})
    elif suffix == "txt":
        source.write_text(
            "".join(f"{name} = {np.asarray(value).tolist()}\n" for name, value in arrays.items())
        )
    elif suffix == "dict":
        source = arrays | {"corners": [np.eye(2), np.ones((2, 3))], "flags": None}
    else:
        write_storage(source, **arrays)
    assert_is_the_rig(readings(source)[0][0])


def test_other_layouts(tmp_path):
    lenses = [{"K": camera.matrix.tolist(), "D": camera.distortion.tolist()} for camera in RIG.cameras]
    vector = cv2.Rodrigues(ARRAYS["R"])[0].ravel().tolist()
    documents = [
        {"right": lenses[1], "left": lenses[0], "rvec": vector, "tvec": ARRAYS["T"].tolist()},
        {"cameras": lenses, "extrinsics": RIG.relative.tolist(), "board": {"size": [9, 6]}},
        {"cam0": lenses[0], "cam1": lenses[1], "RT": RIG.relative[:3].tolist(), "image_size": RIG.size[::-1]},
    ]
    for document in documents:
        (tmp_path / "rig.json").write_text(json.dumps(document))
        assert_is_the_rig(readings(tmp_path / "rig.json")[0][0])
        assert_is_the_rig(readings(document)[0][0])


@pytest.mark.parametrize(("lens", "names"), [("pinhole", "k1 k2 p1 p2 k3"), ("fisheye", "k1 k2 k3 k4")])
def test_a_distortion_as_single_keys(lens, names, tmp_path):
    rig = rig_of(lens)
    arrays = {name: value.tolist() for name, value in rig.arrays().items()}
    keys = [dict(sorted(zip(names.split(), arrays.pop(name), strict=True))) for name in ("D1", "D2")]
    left, right = ({"camera_matrix": arrays[name]} for name in ("M1", "M2"))
    pose = {"R": arrays["R"], "T": arrays["T"], "sgbm": {"P1": 8, "P2": 32}}
    documents = [
        pose | {"left": left | keys[0], "right": right | keys[1]},
        pose | {"cameras": [left | {"distortion": keys[0]}, right | {"distortion": keys[1]}]},
        arrays | {f"Camera{side + 1}.{name}": keys[side][name] for side in (1, 0) for name in keys[side]},
    ]
    for document in documents:
        (tmp_path / "rig.yaml").write_text(yaml.safe_dump(document))
        for source in tmp_path / "rig.yaml", document:
            (only,) = readings(source, size=rig.size)[0]
            assert_is_the_rig(only, rig)


def test_ros_files_refuse_resized_frames(tmp_path):
    with pytest.raises(InputError, match="is for images of 414 x 294 px"):
        readings(*FORMATS["ROS"](RIG, tmp_path), size=(400, 284))


def test_ros_as_a_message_and_as_ost_txt(tmp_path):
    infos = [yaml.safe_load(file.read_text()) for file in FORMATS["ROS"](RIG, tmp_path)]
    keys = {
        "K": "camera_matrix",
        "D": "distortion_coefficients",
        "R": "rectification_matrix",
        "P": "projection_matrix",
    }
    titles = ["camera matrix", "distortion", "rectification", "projection"]
    size = {"height": RIG.size[1], "width": RIG.size[0]}
    ost = ""
    for name, info in zip("lr", infos, strict=True):
        matrices = {short: info[key]["data"] for short, key in keys.items()}
        message = {
            "header": {"seq": 3},
            **size,
            "distortion_model": "plumb_bob",
            **matrices,
            "roi": {"height": 0},
        }
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(message) + "---\n")
        ost += "# oST version 5.0 parameters\n[image]\nwidth\n{width}\nheight\n{height}\n".format(**size)
        ost += f"[narrow_stereo/{info['camera_name']}]\n"
        ost += "".join(
            f"{title}\n{' '.join(map(str, numbers))}\n"
            for title, numbers in zip(titles, matrices.values(), strict=True)
        )
    (tmp_path / "ost.txt").write_text(ost)
    assert_is_the_rig(readings(tmp_path / "l.yaml", tmp_path / "r.yaml")[0][0])
    assert_is_the_rig(readings(tmp_path / "ost.txt")[0][0])
    # In the other order, the second group has the rig.
    assert_is_the_rig(readings(tmp_path / "r.yaml", tmp_path / "l.yaml")[1][0])


def test_folders_choose_among_more_than_two_cameras(tmp_path):
    (file,) = FORMATS["KITTI raw"](RIG, tmp_path)
    assert len(readings(file)[0]) == 2
    (only,) = readings(file, names=["/d/image_03/data/0.png", "/d/image_02/data/0.png"])[0]
    assert only.rectification.cameras.baseline == pytest.approx(-RIG.clean.baseline)


def test_rectified_cameras_need_no_resampling():
    ((first,), (exchanged,)) = readings(clean_calibration(), size=(370, 250))
    assert not first.rectification.views
    assert first.rectification.cameras.doffs == -exchanged.rectification.cameras.doffs == 15.5


def without(*names):
    return {name: value for name, value in ARRAYS.items() if name not in names}


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (without("M2", "D2"), "describes one camera"),
        (without("T"), "needs R and T"),
        (without("D2"), "the distortion of 1 of 2 cameras"),
        (without("D1", "D2") | {"lens1": ARRAYS["D1"], "lens2": ARRAYS["D2"]}, "lens1 looks like a lens's"),
        (ARRAYS | {"T": np.zeros(3)}, "gives no baseline"),
        (ARRAYS | {"T": np.array([0, 0, 0.1])}, "in front of the other"),
        (ARRAYS | {"R": 2 * np.eye(3)}, "r holds no rotation"),
        (ARRAYS | {"M1": ARRAYS["M1"].T}, r"m1 is not of the form \[fx 0 cx"),
        (ARRAYS | {"D1": np.zeros(7)}, "d1 needs 2 or 4 or 5 or 8 or 12 or 14 numbers"),
        (ARRAYS | {"D1": [0, np.nan, 0, 0, 0]}, "d1 has 'nan', which is not a number"),
        (ARRAYS | {"distortion_model": "fov"}, "'fov', but the known lenses are"),
        (ARRAYS | {"model": "fisheye", "D1": np.ones(5)}, "a fisheye lens has 4"),
        (ARRAYS | {"image_size": (640, 480)}, "is for images of 640 x 480 px, but LEFT is 414 x 294"),
        (ARRAYS | {"M1": ARRAYS["M1"] * [[2], [2], [1]]}, "as for images of about"),
        ({"ndisp": 64}, "lacks the focal length or the baseline"),
        ({"colour": "red"}, "is no calibration file"),
        (
            without("M1", "M2") | {"newCameraMatrixL": ARRAYS["M1"], "newCameraMatrixR": ARRAYS["M2"]},
            r"no camera matrix under a key that is read \(not newcameramatrixl, newcameramatrixr\).*M1, D1",
        ),
        (without("D1", "D2") | {"k1": -0.2}, "the distortion of 1 of 2 cameras"),
        (without("D1", "D2") | {"model": "fisheye", "k1_l": 1, "p1_l": 1, "k1_r": 1}, "stands with p1"),
    ],
)
def test_what_is_refused(arrays, cause):
    with pytest.raises(InputError, match=cause):
        readings(arrays)


def test_lenses_need_no_distortion():
    regions = {"roi1": [0, 0, 400, 290], "roi2": [3, 1, 400, 290]}
    first = readings(without("D1", "D2") | regions)[0][0]
    assert not any(first.rectification.views["left"].lens.distortion)


def test_a_file_that_was_pasted_from_a_page_or_is_empty(tmp_path):
    (file,) = FORMATS["Kalibr"](RIG, tmp_path)
    file.write_text("```yaml\n" + file.read_text().replace(": ", ":\xa0") + "```\n", encoding="utf-8")
    assert_is_the_rig(readings(file)[0][0])
    (tmp_path / "empty.yaml").touch()
    with pytest.raises(InputError, match=r"empty\.yaml is no calibration file"):
        readings(file, tmp_path / "empty.yaml")
