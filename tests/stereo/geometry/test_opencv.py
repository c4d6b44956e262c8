"""OpenCV's calibrations, written by OpenCV and checked against its own projections."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from support.rigs import projections, write_storage
from tilestereo import InputError
from tilestereo.stereo.geometry.calibration import Calibration, read_calibration
from tilestereo.stereo.geometry.pinhole import Cameras

RAW = {
    "M1": np.array([[700, 0, 320], [0, 705, 240], [0, 0, 1.0]]),
    "D1": np.array([-0.1, 0.02, 0, 0, 0]),
    "M2": np.array([[690, 0, 335], [0, 694, 246], [0, 0, 1.0]]),
    "D2": np.array([-0.12, 0.03, 0, 0, 0]),
}
PAIR = projections(700, (320, 240), (12, 0), (-0.125, 0))
Q = np.array([[1, 0, 0, -320], [0, 1, 0, -240], [0, 0, 0, 700], [0, 0, 8, 96.0]])
EXPECTED = Calibration(700, 700, (320, 240), 12, 0.125)
OLD_YAML = """%YAML:1.0
note: "it\\'s ours"
board: { width:9, height:6 }
Q: !!opencv-matrix
   rows: 4
   cols: 4
   dt: d
   data: [ 1., 0., 0., -3.20e+002, 0., 1., 0., -240., 0., 0., 0.,
       7.00e+002, 0., 0., 8., 96. ]
"""


def rectified(*translation):
    """Returns all that OpenCV's stereo_calib sample saves, with principal points that differ."""
    pose = {"R": cv2.Rodrigues(np.array([0.01, -0.02, 0.005]))[0], "T": np.array(translation)[:, None]}
    results = cv2.stereoRectify(*RAW.values(), (640, 480), *pose.values(), flags=0)
    return RAW | pose | dict(zip(["R1", "R2", "P1", "P2", "Q"], results, strict=False))


@pytest.mark.parametrize("keys", ["P1 P2", "Q", "M1 D1 M2 D2 R T R1 R2 P1 P2 Q", "M1 P1 Q"])
@pytest.mark.parametrize("side", [-1, 1], ids=["second camera to the right", "to the left"])
def test_a_point_comes_back_from_its_pixels(keys, side, tmp_path):
    rig = rectified(0.1 * side, 0.002, 0.001)
    found = read_calibration(write_storage(tmp_path / "c.yml", **{key: rig[key] for key in keys.split()}))
    point = np.array([0.3, -0.2, 2.5, 1])
    first, second = (rig[key][:2] @ point / point[2] for key in ("P1", "P2"))
    cameras = Cameras(found.focal, found.focal_y, found.centre, found.baseline, found.doffs)
    depth = cameras.depth(first[:1] - second[:1])
    np.testing.assert_allclose(cameras.points(first[1:], first[:1], depth), [point[:3]], rtol=1e-6)


def test_a_vertical_rig_is_transposed(tmp_path):
    rig = rectified(0.002, -0.1, 0.001)
    found = read_calibration(write_storage(tmp_path / "c.yml", image_size=(640, 480), **rig))
    first, second = rig["P1"], rig["P2"]
    assert (found.vertical, found.width, found.height) == (True, 480, 640)
    assert found.centre == pytest.approx((first[1, 2], first[0, 2]))
    assert found.doffs == pytest.approx(second[1, 2] - first[1, 2])
    assert found.baseline == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("option", ["", "?base64"])
@pytest.mark.parametrize("suffix", ["yml", "yaml", "xml", "json", "yml.gz", "txt"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_format_of_file_storage(suffix, option, dtype, tmp_path):
    matrices = {name: matrix.astype(dtype) for name, matrix in (RAW | PAIR).items()}
    file = write_storage(tmp_path / f"c.{suffix}{option}", rms=np.nan, image_width=640, **matrices)
    assert read_calibration(file) == replace(EXPECTED, width=640)


def test_a_file_that_was_appended_to(tmp_path):
    file = write_storage(tmp_path / "c.yml", P1=PAIR["P1"])
    storage = cv2.FileStorage(str(file), cv2.FILE_STORAGE_APPEND)
    storage.write("P2", PAIR["P2"])
    storage.release()
    assert read_calibration(file) == EXPECTED


def test_the_matrices_as_other_programs_save_them(tmp_path):
    lists = {name: matrix.tolist() for name, matrix in PAIR.items()}
    texts = {
        "old.yml": OLD_YAML,
        "windows.yml": "\ufeff" + OLD_YAML.replace("\n", "\r\n"),
        "plain.json": json.dumps(lists, indent=2),
        "plain.yaml": yaml.safe_dump({"stereo": lists, "sgbm": {"P1": 8, "P2": 32}, "board": {"width": 9}}),
        "printed.txt": f"P1 = {PAIR['P1']}\nP2 = {PAIR['P2']}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(text.encode())
    np.savez_compressed(tmp_path / "c.npz", **RAW, **PAIR, Q=Q)
    for name in *texts, "c.npz":
        assert read_calibration(tmp_path / name) == EXPECTED, name


@pytest.mark.parametrize("factors", [[-87.5] * 4, [1, -1, -1, 1]], ids=["scaled", "y up"])
def test_other_conventions_for_q(factors, tmp_path):
    assert read_calibration(write_storage(tmp_path / "c.xml", Q=np.diag(factors) @ Q)) == EXPECTED


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (RAW | {"R": np.eye(3), "T": np.ones(3), "image_width": 640}, "raw or single cameras.*stereoRectify"),
        ({"cameraMatrixL": RAW["M1"]}, "raw or single cameras"),
        ({"rms": 0.3}, "no calibration file"),
        ({"P1": PAIR["P1"]}, "needs P2 too"),
        ({"P1": PAIR["P1"], "P2": PAIR["P1"]}, "gives no baseline"),
        (PAIR | {"P2": 2 * PAIR["P2"]}, "no rectified pair"),
        (PAIR | {"P2": RAW["M2"]}, "p2 needs 12 numbers but has 9"),
        (PAIR | {"Q": np.diag([1, 1, 1, 1000]) @ Q}, "contradicts itself"),
        ({"Q": Q.T.copy()}, "Q that is not of the form"),
        ({"Q": Q * np.nan}, "not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_is_no_rectified_pair_is_refused_by_its_cause(values, cause, suffix, tmp_path):
    with pytest.raises(InputError, match=cause):
        read_calibration(write_storage(tmp_path / f"c.{suffix}", **values))


@pytest.mark.parametrize("suffix", ["yml", "xml", "json", "yml.gz", "npz"])
def test_a_file_that_is_cut_off_is_refused(suffix, tmp_path):
    file = tmp_path / f"c.{suffix}"
    if suffix == "npz":
        np.savez(file, **PAIR)
    else:
        write_storage(file, **PAIR)
    file.write_bytes(file.read_bytes()[:-25])
    with pytest.raises(InputError, match=file.name):
        read_calibration(file)
