"""The commands that speak Ames Stereo Pipeline's and Middlebury's protocols."""

import os
import subprocess
import sys
from unittest import mock

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

import tilestereo
from support.command import call
from support.pairs import plane, texture
from support.stores import contents
from tilestereo.cli import asp, middlebury
from tilestereo.metrics import Tally
from tilestereo.stereo.flags import Flag


def command(module, *arguments, status=0):
    """Calls the program of `module`, which is `asp` or `middlebury`, in this process."""
    with mock.patch("support.command.main", module.main):
        return call(*arguments, status=status)


@pytest.fixture
def clips(tmp_path):
    """A function that writes two views as ASP does, and returns the paths LEFT, RIGHT and OUT."""

    def write(left, right):
        for name, view in ("left.tif", left), ("right.tif", right):
            tifffile.imwrite(tmp_path / name, np.float32(view / 255))
        return [tmp_path / name for name in ("left.tif", "right.tif", "out.tif")]

    return write


@pytest.mark.slow
def test_asp_in_a_process_of_its_own_on_a_real_scene(clips, motorcycle, tmp_path):
    # ASP centres the range on zero, and its warp leaves corners without data.
    left = motorcycle.left.mean(axis=2)[:, 35:]
    right = motorcycle.right.mean(axis=2)[:, :-35]
    corner = np.indices(left.shape).sum(axis=0) < 150
    left[corner] = np.nan
    right[corner] = np.nan
    files = clips(left, right)
    script = "from tilestereo.cli.asp import main; main()"
    of_asp = ["GDAL_DRIVER_PATH", "GDAL_DATA", "PROJ_LIB", "PROJ_DATA"]
    script += "; import os; assert '/asp/share' not in os.environ.values()"
    environment = os.environ | dict.fromkeys(of_asp, "/asp/share")
    subprocess.run([sys.executable, "-c", script, *files], env=environment, check=True, timeout=300)
    assert sorted(tmp_path.iterdir()) == sorted(files)
    disparity = tifffile.imread(files[2])
    assert (disparity.dtype, disparity.shape) == (np.float32, left.shape)
    assert np.isnan(disparity[corner]).all()
    assert 0.7 < np.isfinite(disparity).mean() < 0.95
    assert Tally().add(disparity, 35 - motorcycle.truth[:, 35:], np.isfinite(disparity)).bad(2) < 6


@pytest.mark.parametrize(
    "make",
    [
        lambda: (np.full((200, 200), np.nan), texture(200, 200)),
        lambda: (texture(200, 200), np.full((200, 200), np.nan)),
        lambda: (np.full((200, 200), 255), np.full((200, 200), 255)),
        lambda: (np.zeros((200, 200)), np.zeros((200, 200))),
        lambda: (texture(300, 300, seed=1), texture(300, 300, seed=2)),
        lambda: (np.ones((1, 1)), np.ones((1, 1))),
    ],
    ids=["no left", "no right", "white", "black", "unrelated", "one pixel"],
)
def test_a_clip_with_nothing_to_match_is_no_error(make, clips):
    left, right = make()
    files = clips(left, right)
    assert "warning" in command(asp, *files).stderr
    np.testing.assert_array_equal(
        tifffile.imread(files[2]), np.full(left.shape, np.nan, np.float32), strict=True
    )


def test_under_cloud_only_the_ground_is_matched(clips):
    left, right = plane(300, 300, 6)
    for seed, view in enumerate([left, right]):
        view[:150] = 200 + texture(150, 300, seed + 1) // 8
    files = clips(left, right)
    command(asp, *files)
    disparity = tifffile.imread(files[2])
    assert np.isnan(disparity[: 150 - 32]).all()  # nearer than that, the ground lends support
    assert np.mean(np.abs(disparity[160:, 10:] + 6) < 0.5) > 0.99


def test_asp_options(clips):
    files = clips(*plane(60, 90, 6))
    words = "-disp_min -9 -disp_max -2 -solver.passes 2 -smoothness.steps 10 30 -mask_flags occluded mismatch"
    words += " -min_support 0"
    command(asp, *words.split(), *files)
    settings = {"solver.passes": 2, "smoothness.steps": (10, 30)}
    result = tilestereo.match(*files[:2], disparity_range=(2, 9), settings=settings)
    expected = np.where(result.flags & (Flag.OCCLUDED | Flag.MISMATCH).value, np.nan, -result.disparity)
    np.testing.assert_array_equal(tifffile.imread(files[2]), expected)
    assert np.nanmedian(expected) == pytest.approx(-6, abs=0.1)
    command(asp, *words.split(), "-min_confidence", 0.9, *files)
    np.testing.assert_array_equal(
        tifffile.imread(files[2]), np.where(result.confidence < 0.9, np.nan, expected)
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("left.tif right.tif", "three files"),
        ("-tile 64 left.tif right.tif -overlap 3", "three files"),
        ("fast left.tif right.tif out.tif", "'fast' is no option"),
        ("-tile left.tif right.tif out.tif", "-tile needs a value"),
        ("-passes 3 left.tif right.tif out.tif", "did you mean solver.passes"),
        ("-min_support 30 left.tif right.tif out.tif", "from 0 to 1"),
        ("-workers 2 left.tif right.tif out.tif", "one process"),
        ("-window 2 2 9 9 left.tif right.tif out.tif", "on LEFT's pixels"),
        ("-range 0 9 left.tif right.tif out.tif", "in the sign x + d"),
        ("-disp_min 3 left.tif right.tif out.tif", "give both"),
        ("-disp_min 3 -disp_max 1 left.tif right.tif out.tif", "the smaller as -disp_min"),
        ("-disp_min x -disp_max 1 left.tif right.tif out.tif", "whole number"),
        ("left.tif gone.tif out.tif", "does not exist"),
        ("left.tif right.tif right.tif", "one of the images"),
    ],
)
def test_asp_refusals(words, cause, clips, tmp_path, monkeypatch):
    clips(*plane(20, 30, 2))
    monkeypatch.chdir(tmp_path)
    before = contents(tmp_path)
    assert cause in command(asp, *words.split(), status=2).stderr
    assert contents(tmp_path) == before


def test_middleburys_kit(pair, motorcycle, tmp_path):
    folder = tmp_path / "new" / "Motorcycle"
    command(middlebury, *pair, 70, folder)
    assert sorted(path.name for path in folder.iterdir()) == ["disp0.pfm", "time.txt"]
    assert float((folder / "time.txt").read_text()) > 0
    dense = iio.imread(folder / "disp0.pfm", plugin="pillow")
    assert np.isfinite(dense).all()
    assert Tally().add(dense, motorcycle.truth).bad(2) < 10

    command(middlebury, *pair, 50, folder, "--sparse", "--set", "solver.passes=2")
    with pytest.warns(tilestereo.TilestereoWarning, match="the range 0..49 is too narrow"):
        result = tilestereo.match(*pair, disparity_range=(0, 49), settings={"solver.passes": 2})
    np.testing.assert_array_equal(iio.imread(folder / "disp0.pfm", plugin="pillow"), result.disparity)
    sparse = iio.imread(folder / "disp0_s.pfm", plugin="pillow")
    np.testing.assert_array_equal(sparse, np.where(result.flags, np.inf, result.disparity))


def test_force_overrides_the_geometry_check(clips, motorcycle, tmp_path):
    left = motorcycle.left[100:400, 200:600, 1]
    right = motorcycle.right[112:412, 200:600, 1]  # 12 rows out of line
    files = clips(left, right)
    assert "no pixel is matched: the pair is not rectified" in command(asp, *files).stderr
    command(asp, "--force", 1, "-min_support", 0, *files)
    assert np.isfinite(tifffile.imread(files[2])).any()
    assert "--force" in command(middlebury, *files[:2], 70, tmp_path, status=2).stderr
    command(middlebury, *files[:2], 70, tmp_path, "--force")
    assert (tmp_path / "disp0.pfm").exists()


def test_middlebury_refusals(pair, tmp_path):
    assert "NDISP" in command(middlebury, *pair, 0, tmp_path / "out", status=2).stderr
    assert "not a folder" in command(middlebury, *pair, 9, pair[0], status=2).stderr
    assert "not a folder" in command(middlebury, *pair, 9, pair[0] / "out", status=2).stderr
    assert "does not exist" in command(middlebury, pair[0], "gone.png", 9, tmp_path / "out", status=2).stderr
    assert "NDISP gives it" in command(middlebury, *pair, 9, tmp_path, "--set", "range=0,5", status=2).stderr
    assert not list(tmp_path.iterdir())


def test_messages_give_only_advice_that_the_command_can_follow(clips, tmp_path):
    left, right = plane(60, 90, 6)
    files = clips(left, right[:50])
    assert command(asp, *files, status=2).stderr.endswith("has equal heights\n")
    assert command(middlebury, *files[:2], 9, tmp_path, status=2).stderr.endswith("has equal heights\n")

    files = clips(left, right * np.nan)
    assert "give -input.nodata none" in command(asp, *files).stderr
    assert "give --set input.nodata=none" in command(middlebury, *files[:2], 9, tmp_path, status=2).stderr

    files = clips(texture(200, 200, seed=1), texture(200, 200, seed=2))
    assert command(asp, *files).stderr.endswith("along the rows; -force 1 matches it all the same\n")


def test_asp_words_ranges_in_its_own_sign(clips):
    files = clips(*plane(100, 140, 6))
    assert "range 300..500 lies" in command(asp, "-disp_min", 300, "-disp_max", 500, *files, status=2).stderr
    said = command(asp, "-disp_min", -3, "-disp_max", 0, *files).stderr
    assert "the range -3..0 is too narrow" in said
    low, high = map(int, said.partition("spans ")[2].partition(",")[0].split(".."))
    assert low < -6 < high
