"""The commands and the code of the guides to a camera rig and to two photos, in their order."""

import shutil
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

from raw_frames import FORMATS
from support.guides import follow
from support.raw_rigs import clean_scene, frames_of, rig_of

pytestmark = pytest.mark.slow


def test_a_camera_rig(tmp_path, monkeypatch, in_thread):
    monkeypatch.chdir(tmp_path)
    rig = rig_of()
    frames = rig.write_frames(tmp_path, *clean_scene()[:2])
    Path("mav0").mkdir()
    FORMATS["EuRoC"](rig, Path("mav0"))
    FORMATS["OpenCV YAML"](rig, tmp_path)
    FORMATS["ROS"](rig, tmp_path)
    for side, frame in enumerate(frames):
        for folder in Path("frames", frame.stem), Path("mav0", f"cam{side}", "data"):
            folder.mkdir(parents=True)
            shutil.copy(frame, folder / "0001.png")

    names = follow("camera-rig")

    np.testing.assert_array_equal(names["depth"], tifffile.imread("depth.tif"))
    assert np.nanmedian(np.abs(tifffile.imread("depths/0001.tif") / names["depth"] - 1)) < 0.005
    assert Path("results/0001.zarr").is_dir()


def test_two_photos(tmp_path, monkeypatch, in_thread):
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(["first.jpg", "second.jpg"], frames_of("none"), strict=True):
        iio.imwrite(name, frame, quality=95)

    names = follow("two-photos")

    assert np.isfinite(names["relief"]).sum() > 0.7 * clean_scene()[2].size
    matches = tifffile.imread("matches.tif")
    assert matches.shape == (*frame.shape[:2], 4)
    assert np.nanmax(np.abs(matches[..., :2] - np.indices(frame.shape[1::-1]).T)) < 1
    assert "alignment" in Path("photos.html").read_text().lower()
