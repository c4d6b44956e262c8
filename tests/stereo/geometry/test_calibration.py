"""Calibration files, clean and as people save them."""

from dataclasses import replace

import pytest
from PIL import Image

from tilestereo import InputError
from tilestereo.stereo.geometry.calibration import Calibration, read_calibration, read_range
from tilestereo.stereo.geometry.misfit import doubts, misfit

MIDDLEBURY = """cam0=[1000.5 0 300.25; 0 1001.5 250; 0 0 1]
cam1=[1000.5 0 332.75; 0 1001.5 250; 0 0 1]
doffs=32.5
baseline=193.125
width=741
height=497
ndisp=70
isint=0
vmin=7
vmax=65
dyavg=0.23
"""
CLEAN = Calibration(1000.5, 1001.5, (300.25, 250), 32.5, 193.125, 741, 497, 70, 7, 65, unit="mm")
KITTI = "".join(
    f"P{camera}: 7.0e+02 0 6.0e+02 {shift:e} 0 7.0e+02 1.8e+02 0 0 0 1 0\n"
    for camera, shift in enumerate([0, -385, 42, -308])
)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "calib.txt").write_bytes(text.encode(encoding))
        return read_calibration(tmp_path / "calib.txt", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        MIDDLEBURY,
        MIDDLEBURY.upper(),
        "\ufeff" + MIDDLEBURY,
        *(MIDDLEBURY.replace("\n", end) for end in ["\r\n", "\r", "\n\n", " \n,,\n", "; ", " # was 3\n"]),
        *(MIDDLEBURY.replace("=", mark) for mark in [" = ", ": ", "\t", ",", ";", " ", "\xa0=\xa0"]),
        *(MIDDLEBURY.replace(" ", mark) for mark in [",", ", ", "\t"]),
        MIDDLEBURY.replace("; ", ";\n  "),
        MIDDLEBURY.replace("ndisp=70", '"ndisp","70.0"'),
        MIDDLEBURY.replace("193.125", "193.125 mm"),
        MIDDLEBURY.replace("[", "array([").replace("]", "])"),
        MIDDLEBURY.replace("doffs=32.5\n", ""),
        "Our rig, baseline 20 cm\n\n" + MIDDLEBURY + "% ndisp=12\nndisp=70",
        "Motorcycle\n==========\n" + MIDDLEBURY + "----------\n",
    ],
)
def test_a_calib_txt_as_people_save_it(text, read):
    assert read(text) == CLEAN
    assert CLEAN.range == (0, 69)


def test_what_a_file_does_not_say_is_none(read):
    assert read("ndisp=3") == Calibration(ndisp=3)
    assert read("baseline=3").range is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no calibration file"),
        (" " * 2**20 + MIDDLEBURY, "larger than 1 MiB"),
        (
            MIDDLEBURY.replace(".", ","),
            "line 1: cam0 needs 9 numbers but has 12: write decimals with a point",
        ),
        (MIDDLEBURY.replace("741", "1,741"), "line 5: width needs 1 number but has 2"),
        (MIDDLEBURY.replace("=70", "="), "line 7: ndisp needs 1 number but has 0"),
        (MIDDLEBURY.replace("=70", "=7O"), "'7o', which is not a number"),
        (MIDDLEBURY.replace("=70", "=1e999"), "not a number"),
        (MIDDLEBURY.replace("=70", "=70.5"), "must be a whole number"),
        (MIDDLEBURY.replace("=70", "=0"), "must be positive"),
        (MIDDLEBURY + "ndisp=80", "line 12: ndisp is given twice"),
        ("cam0=[9 0 0; 0 9 0; 3 2 1]", "not of the form"),
        (KITTI.replace("P3", "Tr"), "lacks the matrix of camera 3"),
        (KITTI.replace("P3: 7", "P3: 8"), "no rectified pair"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_doubtful_file_is_refused_by_its_cause(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_encodings(read):
    assert read("# Straße\n" + MIDDLEBURY, "cp1252") == CLEAN
    with pytest.raises(InputError, match="save the calibration as UTF-8"):
        read(MIDDLEBURY, "utf-16")


def test_kitti_in_both_forms(read):
    assert read(KITTI + "Tr: 1 2 3") == Calibration(700, 700, (600, 180), 0, 0.5, unit="m")
    assert read(KITTI, grey_cameras=True).baseline == read(KITTI[: KITTI.index("P2")]).baseline == 0.55
    raw = "calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1.242e+03 3.75e+02\n" + KITTI.replace("P", "P_rect_0")
    assert read(raw) == Calibration(700, 700, (600, 180), 0, 0.5, 1242, 375, unit="m")


def test_kitti_without_its_first_camera_is_still_kitti(read):
    assert read(KITTI[KITTI.index("P1") :]) == read(KITTI[KITTI.index("P2") :]) == read(KITTI)


@pytest.mark.parametrize("shape", [(375, 1242), (352, 1216)], ids=str)
def test_kittis_cameras_raise_no_doubt(shape, read):
    assert not doubts(read(KITTI), shape)


def test_the_range_needs_no_cameras(tmp_path):
    for text, expected in (MIDDLEBURY, (0, 69)), ("baseline=-1\nndisp=5", (0, 4)), ("M1: 1 2 3", None):
        (tmp_path / "calib.txt").write_text(text)
        assert read_range(tmp_path / "calib.txt") == expected


def test_an_ndisp_that_is_only_the_width_gives_no_range(tmp_path):
    for width, expected in ("711", None), ("712", (0, 710)), ("711.5", (0, 710)):
        (tmp_path / "calib.txt").write_text(f"width={width}\nndisp=711")
        assert read_range(tmp_path / "calib.txt") == expected


def test_middleburys_own_files(data):
    files = sorted(data.rglob("calib.txt"))
    assert len(files) >= 15
    for file in files:
        found = read_calibration(file)
        with Image.open(file.with_name("im0.png")) as image:
            assert (found.width, found.height) == image.size
        unsized = replace(found, width=None, height=None)
        assert misfit(unsized, (found.height, found.width), found.width) is None
        assert not doubts(unsized, (found.height, found.width))
        if "eth3d" in file.parts:  # which gives no range, and the width as `ndisp`
            assert (found.vmin, found.vmax, found.ndisp) == (None, None, found.width)
        else:
            assert found.vmin < found.vmax <= found.ndisp
