"""The cameras of an export: typed values, calibrations that do not belong, and rigs of any direction."""

import shutil

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from plyfile import PlyData

import tilestereo
from support.command import call, refusal
from support.pairs import plane
from support.rigs import projections, write_storage

CALIBRATION = "cam0=[100 0 27; 0 110 22; 0 0 1]\ndoffs=3\nbaseline=16\n"  # a disparity of 5 is at 200
TYPED = "--focal", 100, "--baseline", 16


def matched(folder, disparity=5, shape=(40, 60), names=("im0.png", "im1.png")):
    """Matches a plane that is saved as a Middlebury scene in `folder`, and returns the store's path."""
    views = [folder / name for name in names]
    for path, view in zip(views, plane(*shape, disparity), strict=True):
        iio.imwrite(path, view)
    tilestereo.match(*views, folder / "out.zarr", (-9, 9))
    return folder / "out.zarr"


def depth(store, *options):
    """Returns the median of the exported depth."""
    call("export", store, store.with_name("z.tif"), "--layer", "depth", "--overwrite", *options)
    return np.nanmedian(tifffile.imread(store.with_name("z.tif")))


def top_left_ray(store, *options):
    """Returns the least x / z and the least y / z of the exported points."""
    call("export", store, store.with_name("p.ply"), "--overwrite", "--mask-flags", "none", *options)
    points = PlyData.read(store.with_name("p.ply"), mmap=False)["vertex"]
    return [np.min(points[axis] / points["z"]) for axis in "xy"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (TYPED, 200),
        (["--focal", 200], 400),
        (["--baseline", 0.016], 0.2),
        (["--doffs", 0], 320),
        ([*TYPED, "--doffs", 11], 100),
    ],
)
def test_a_typed_value_replaces_only_itself(options, expected, tmp_path):
    (tmp_path / "calib.txt").write_text(CALIBRATION)
    assert depth(matched(tmp_path), *options) == pytest.approx(expected, rel=0.02)


def test_a_calib_txt_is_found_beside_any_image_but_the_right_cameras(tmp_path):
    (tmp_path / "calib.txt").write_text(CALIBRATION)
    assert depth(matched(tmp_path, names=("a.png", "b.png")), *TYPED) == pytest.approx(200, rel=0.02)
    shutil.rmtree(tmp_path / "out.zarr")
    swapped = matched(tmp_path, names=("im1.png", "im0.png"))
    assert "depth needs the cameras" in refusal("export", swapped, tmp_path / "p.ply")


def test_typed_values_keep_the_principal_point_and_the_shape_of_a_pixel(tmp_path):
    (tmp_path / "calib.txt").write_text(CALIBRATION)
    store = matched(tmp_path)
    assert top_left_ray(store, *TYPED, "--doffs", 3) == pytest.approx([-0.27, -0.2])
    assert top_left_ray(store, "--focal", 200, "--centre", 10, 11) == pytest.approx([-0.05, -0.05])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CALIBRATION + "width=120\nheight=80", "is for images of 120 x 80 px, but the store is 60 x 40"),
        (CALIBRATION + "image_size=40 60", "is for images of 40 x 60 px"),
        (CALIBRATION.replace("27", "108"), "principal point at (108, 22), outside the image"),
        (CALIBRATION.replace("22", "-4") + "width=60", "outside the image"),
        (CALIBRATION.replace("=3", "=48"), "right view's principal point at x = 75"),
        (CALIBRATION.replace("27", "54").replace("22", "36"), "as for images of about 109 x 73 px"),
        (CALIBRATION.replace("27", "15").replace("22", "10"), "as for images of about 31 x 21 px"),
        (CALIBRATION.replace("100", "2.1"), "is it in millimetres?"),
        (CALIBRATION.replace("=3", "=3,5"), "write decimals with a point"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_calibration_that_cannot_belong_is_refused_but_stops_no_match(text, cause, tmp_path):
    (tmp_path / "calib.txt").write_text(text)
    store = matched(tmp_path)
    export = "export", store, tmp_path / "z.tif", "--layer", "depth"
    assert cause in refusal(*export)
    assert cause in refusal(*export, "--calibration", tmp_path / "calib.txt", *TYPED, "--doffs", 3)
    assert "or --doffs to do without it" in refusal(*export, *TYPED)
    assert depth(store, *TYPED, "--doffs", 3) == pytest.approx(200, rel=0.02)
    call("export", store, tmp_path / "d.tif")


def test_a_found_file_with_nothing_to_add_is_not_judged(tmp_path):
    (tmp_path / "calib.txt").write_text(CALIBRATION.replace("=3", "=0") + "width=120")
    assert depth(matched(tmp_path), *TYPED) == pytest.approx(320, rel=0.02)


def test_a_stated_size_vouches_for_a_principal_point_near_a_corner(tmp_path):
    crop = CALIBRATION.replace("27", "15").replace("22", "10") + "width=60\nheight=40"
    (tmp_path / "calib.txt").write_text(crop)
    assert depth(matched(tmp_path)) == pytest.approx(200, rel=0.02)


@pytest.mark.parametrize("centre", [(40, 27), (56, 20), (30, 38)], ids=["0.75", "half width", "half height"])
def test_a_principal_point_that_hints_at_resized_images_is_warned_of(centre, tmp_path):
    result = tilestereo.open(matched(tmp_path))
    cameras = projections(100, centre, (3, 0), (-16, 0))
    with pytest.warns(tilestereo.TilestereoWarning, match="depth is wrong if the images were resized"):
        result.depth(write_storage(tmp_path / "rig.yml", **cameras))
    result.depth(write_storage(tmp_path / "crop.yml", image_size=(60, 40), **cameras))


def test_of_opencvs_three_cameras_the_first_two_are_taken(tmp_path):
    third = projections(100, (30, 20), (3, 0), (-40, 0))["P2"]
    file = write_storage(tmp_path / "rig.yml", **projections(100, (30, 20), (3, 0), (-16, 0)), P3=third)
    store = matched(tmp_path)
    assert depth(store, "--calibration", file) == pytest.approx(200, rel=0.02)
    assert "1 and 2 are taken" in call("export", store, tmp_path / "p.ply", "--calibration", file).stderr
    words = "export", store, tmp_path / "z.png", "--layer", "depth-mm", "--calibration", file
    assert "give --baseline-unit" in refusal(*words)


def test_a_calibration_may_be_arrays_or_two_files(tmp_path):
    store = matched(tmp_path)
    result = tilestereo.open(store)
    arrays = projections(100, (30, 20), (3, 0), (-16, 0))
    files = [write_storage(tmp_path / f"{name}.yml", K=P[:, :3].copy(), P=P) for name, P in arrays.items()]
    assert np.nanmedian(result.depth(arrays)) == pytest.approx(200, rel=0.02)
    np.testing.assert_array_equal(result.depth(files), result.depth(arrays))
    assert depth(store, "--calibration", files[0], "--calibration", files[1]) == pytest.approx(200, rel=0.02)
    tilestereo.export(result, tmp_path / "a.tif", "depth", calibration=arrays)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), result.depth(arrays))
    typed = {"focal": 100, "baseline": 16, "doffs": 3}
    np.testing.assert_array_equal(result.points(centre=arrays["P1"][:2, 2], **typed), result.points(arrays))
    with pytest.raises(tilestereo.InputError, match="a dict of arrays by their names"):
        result.depth(arrays["P1"])
    with pytest.raises(tilestereo.InputError, match="takes two numbers"):
        result.points(centre=arrays["P1"], **typed)


def test_the_unit_and_the_scale_of_a_png_of_depth(tmp_path):
    (tmp_path / "calib.txt").write_text(CALIBRATION)
    words = "export", matched(tmp_path), tmp_path / "z.png", "--overwrite", "--layer"
    assert "is 16 mm, not cm" in refusal(*words, "depth-mm", "--baseline-unit", "cm")
    for options in ["--baseline-unit", "mm"], ["--baseline-unit", "cm", "--baseline", 1.6]:
        call(*words, "depth-mm", *options)
        assert np.median(iio.imread(tmp_path / "z.png")) == pytest.approx(200, rel=0.02)
    assert "256 times the depth in mm, whereas --layer depth-mm" in call(*words, "depth").stderr


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_mask_and_a_calibration_are_never_replaced(is_repaired, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    iio.imwrite("mask.png", np.full((40, 60), 255, np.uint8))
    for name in "rig.ply", "other.ply":
        (tmp_path / name).write_text(CALIBRATION)
    tilestereo.match(*plane(40, 60, 5), "out.zarr", left_mask="mask.png", calibration="rig.ply")
    if is_repaired:  # by a run that goes on with the frozen plan
        (tmp_path / "out.zarr/flags/c/0/0").unlink()
        tilestereo.match(*plane(40, 60, 5), "out.zarr", left_mask="mask.png", calibration="rig.ply")
    monkeypatch.chdir(tmp_path.parent)
    for name, *options in ["mask.png"], ["rig.ply"], ["other.ply", "--calibration", tmp_path / "other.ply"]:
        words = "export", tmp_path / "out.zarr", tmp_path / name, "--overwrite", *options
        assert "is never replaced" in refusal(*words)


def test_a_typed_focal_length_in_millimetres_is_refused(tmp_path):
    arguments = "export", matched(tmp_path), tmp_path / "p.ply", "--focal", 2.1, "--baseline", 1
    assert "--focal cannot be right" in refusal(*arguments)


@pytest.mark.parametrize(("disparity", "centre_x"), [(-5, 30), (5, 27)], ids=["first as LEFT", "second"])
def test_a_second_camera_to_the_left_in_either_order(disparity, centre_x, tmp_path):
    file = write_storage(tmp_path / "rig.yml", **projections(100, (30, 22), (-3, 0), (16, 0)))
    store = matched(tmp_path, disparity)
    assert depth(store, "--calibration", file) == pytest.approx(200, rel=0.02)
    assert depth(store, "--calibration", file, "--baseline", 1.6) == pytest.approx(20, rel=0.02)
    assert top_left_ray(store, "--calibration", file) == pytest.approx([-centre_x / 100, -0.22])


def test_an_order_that_the_disparities_leave_open_is_said(tmp_path):
    file = write_storage(tmp_path / "rig.yml", **projections(100, (30, 22), (-11, 0), (16, 0)))
    store = matched(tmp_path)
    assert "in either order" in call("export", store, tmp_path / "p.ply", "--calibration", file).stderr
    assert depth(store, "--calibration", file) == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("disparity", [5, -5], ids=["transposed", "turned clockwise"])
@pytest.mark.parametrize("size", [{}, {"image_size": (60, 40)}], ids=["", "size"])
def test_a_vertical_rig(disparity, size, tmp_path):
    file = write_storage(tmp_path / "rig.xml", **size, **projections(100, (30, 19), (0, 3), (0, -16)))
    store = matched(tmp_path, disparity, shape=(60, 40))
    assert depth(store, "--calibration", file) == pytest.approx(200, rel=0.02)
    assert "give --centre" in call("export", store, tmp_path / "q.ply", "--calibration", file).stderr

    (tmp_path / "unturned").mkdir()
    unturned = matched(tmp_path / "unturned")
    assert "must be transposed" in refusal("export", unturned, tmp_path / "p.ply", "--calibration", file)
