"""Raw images without a calibration."""

import cv2
import numpy as np
import pytest
import rasterio
import tifffile

import tilestereo
from support.command import call, refusal
from support.pairs import texture
from support.raw_rigs import FAST, clean_scene, frames_of, rig_of
from tilestereo import InputError, TilestereoWarning
from tilestereo.cameras.ties import tuning

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def measured():
    """The pixels that are measured in the clean pair."""
    return tilestereo.match(*clean_scene()[:2], **FAST).record["pixels"]["unflagged"]


def errors_of_matches(store, folder, to_clean):
    """Returns how far each exported match is from the truth, in px of the clean RIGHT."""
    call("export", store, folder / "matches.tif", "--layer", "matches", "--mask-flags", "all")
    bands = tifffile.imread(folder / "matches.tif").reshape(-1, 4)
    matches = bands[np.isfinite(bands[:, 0])][::7]
    left, right = to_clean(0, matches[:, :2]), to_clean(1, matches[:, 2:])
    truth = cv2.remap(clean_scene()[2], left[None], None, cv2.INTER_NEAREST, borderValue=np.inf)[0]
    errors = np.hypot(left[:, 0] - truth - right[:, 0], left[:, 1] - right[:, 1])
    return errors[np.isfinite(errors)]


@pytest.mark.parametrize("kind", [("none", False), ("none", True), ("pinhole", False)], ids=str)
def test_most_pixels_are_measured_and_lead_back_to_both_images(kind, measured, tmp_path):
    result = tilestereo.match(*frames_of(*kind), tmp_path / "out.zarr", rectify=True, **FAST)
    assert result.record["pixels"]["unflagged"] > 0.9 * measured

    def to_clean(side, pixels):
        return cv2.remap(rig_of(*kind).clean_pixels(side), pixels[None], None, cv2.INTER_LINEAR)[0]

    assert np.mean(errors_of_matches(tmp_path / "out.zarr", tmp_path, to_clean) < 1) > 0.9


@pytest.mark.parametrize(("angle", "scale"), [(170, 0.8), (-30, 2.2)])
def test_views_at_other_scales_and_angles_and_in_several_windows(
    angle, scale, measured, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuning, "OVERVIEW_PIXELS", 60_000)
    monkeypatch.setattr(tuning, "WINDOWS_A_SIDE", 3)
    monkeypatch.setattr(tuning, "WINDOW", 128)
    left, right, _ = clean_scene()
    side = round(450 * scale)
    turn = cv2.getRotationMatrix2D((185, 125), angle, scale) + np.array(
        [[0, 0, side / 2 - 185], [0, 0, side / 2 - 125]]
    )
    turned = cv2.warpAffine(right, turn, (side, side), flags=cv2.INTER_CUBIC)
    result = tilestereo.match(left, turned, tmp_path / "out.zarr", rectify=True, **FAST)
    assert result.record["pixels"]["unflagged"] > 0.9 * measured

    def to_clean(side, pixels):
        return cv2.transform(pixels[None], cv2.invertAffineTransform(turn))[0] if side else pixels.copy()

    assert np.mean(errors_of_matches(tmp_path / "out.zarr", tmp_path, to_clean) < 1) > 0.9


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_layer_on_the_raw_grid_has_left_s_pixels_and_place(tmp_path):
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 3_000_000)}
    left, right = (view[..., 1] for view in frames_of("none", True))
    with rasterio.open(
        tmp_path / "left.tif", "w", "GTiff", *left.shape[::-1], 1, dtype="uint8", **place
    ) as file:
        file.write(left, 1)
    tilestereo.match(tmp_path / "left.tif", right, tmp_path / "out.zarr", rectify=True, **FAST)
    for grid in "raw", "rectified":
        call(
            "export", tmp_path / "out.zarr", tmp_path / f"{grid}.tif", "--layer", "rectified", "--grid", grid
        )
    with rasterio.open(tmp_path / "raw.tif") as raw, rasterio.open(tmp_path / "rectified.tif") as rectified:
        assert (raw.crs, raw.transform, rectified.crs) == (*place.values(), None)
        differences = np.abs(raw.read(1) - left)
    assert np.isfinite(differences[left > 0]).mean() > 0.9
    assert np.nanmedian(differences) < 3
    assert "without a calibration" in refusal("export", tmp_path / "out.zarr", tmp_path / "points.ply")


@pytest.mark.cluster
def test_workers_give_the_same_bits():
    alone, shared = (
        tilestereo.match(*frames_of(), rectify=True, workers=workers, settings={"tile": 256}, **FAST)
        for workers in (1, 2)
    )
    np.testing.assert_array_equal(alone.disparity, shared.disparity)


def test_unrelated_or_blank_views_are_refused():
    left = clean_scene()[0]
    for other in texture(250, 370), np.full((250, 370), 9, np.uint8):
        with pytest.raises(InputError, match="too few tie points"):
            tilestereo.match(left, other, rectify=True)


def test_a_step_towards_the_scene_is_refused():
    left, _, truth = clean_scene()
    from_middle = np.indices(truth.shape[::-1], np.float32).T - np.float32([185, 125])
    nearness = cv2.blur(np.nan_to_num(truth, posinf=15), (9, 9))[..., None]
    nearer = cv2.remap(
        left, from_middle * (1 - nearness / 150) + np.float32([185, 125]), None, cv2.INTER_CUBIC
    )
    with pytest.raises(InputError, match="moved towards the scene"):
        tilestereo.match(left, nearer, rectify=True)


def test_a_camera_that_only_turned_is_warned_of():
    left = clean_scene()[0]
    turned = cv2.warpPerspective(left, np.array([[1, 0.05, -9], [-0.05, 1, 14], [5e-5, 0, 1]]), (370, 250))
    with pytest.warns(TilestereoWarning, match="no parallax"):
        tilestereo.match(left, turned, rectify=True, **FAST)
