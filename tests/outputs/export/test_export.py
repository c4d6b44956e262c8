"""`export`: each file is read back by a program that did not write it."""

import re
import resource
import shutil
import signal
import zlib

import cv2
import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import tifffile
from plyfile import PlyData
from scipy.ndimage import map_coordinates

import tilestereo
from support.command import call, refusal
from support.pairs import plane, texture
from support.stores import contents, stored
from tilestereo.outputs.export import strips
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.png import misfit_warning, png_codes
from tilestereo.outputs.export.values import Window
from tilestereo.stereo.flags import Flag

SHAPE = 1030, 1040  # four chunks
TRANSFORM = rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_100_000)
CALIBRATION = "cam0=[1000 0 300; 0 1010 200; 0 0 1]\ndoffs=15\nbaseline=120\nwidth={}\nheight={}\n"
RIG = "--focal", 500, "--baseline", 0.2


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A georeferenced colour pair with a disparity of 5 and a corner without data, and its store."""
    folder = tmp_path_factory.mktemp("scene")
    for name, grey in zip(["im0.tif", "im1.tif"], plane(*SHAPE, 5), strict=True):
        bands = np.maximum([grey, grey // 2, grey // 3], 1)
        bands[:, 1020:, :7] = 0
        georeference = {"crs": "EPSG:32617", "transform": TRANSFORM, "nodata": 0}
        with rasterio.open(
            folder / name, "w", "GTiff", *SHAPE[::-1], 3, dtype="uint8", **georeference
        ) as image:
            image.write(bands)
    (folder / "calib.txt").write_text(CALIBRATION.format(*SHAPE[::-1]))
    tilestereo.match(folder / "im0.tif", folder / "im1.tif", folder / "out.zarr", (0, 9))
    return folder


@pytest.fixture(scope="module")
def layers(scene):
    """The arrays in the scene's store."""
    arrays = stored(scene / "out.zarr")
    assert np.isnan(arrays.disparity).sum() == 70
    assert 70 < np.count_nonzero(arrays.flags) < 20_000
    return arrays


@pytest.fixture
def export(scene, tmp_path):
    """A function that exports the scene, checks that no working file is left, and returns the path."""

    def export(name, *options):
        call("export", scene / "out.zarr", tmp_path / name, *options)
        assert [path.name for path in tmp_path.glob(".*")] == []
        return tmp_path / name

    return export


def small_store(folder, disparity=5, disparity_range=(-9, 9), pair=None):
    """Matches `pair`, or else a small plane at `disparity`, and returns the store's path."""
    tilestereo.match(*(pair or plane(40, 60, disparity)), folder / "small.zarr", disparity_range)
    return folder / "small.zarr"


def test_a_tiff_is_a_cloud_optimised_geotiff(export, layers):
    with tifffile.TiffFile(export("d.TIF")) as tiff:
        full, *overviews = tiff.pages
        np.testing.assert_array_equal(full.asarray(), layers.disparity, strict=True)
        assert full.tags["GDAL_NODATA"].value == "nan"
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32617
        assert tiff.geotiff_metadata["ModelPixelScale"][:2] == [0.5, 0.5]
        assert tiff.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 500_000, 4_100_000, 0]
        assert [page.shape for page in overviews] == [(515, 520), (257, 260)]
        assert all(page.is_tiled for page in tiff.pages)
        # Every directory comes before any pixels, and the smallest overview's pixels first.
        starts = [min(page.dataoffsets) for page in tiff.pages]
        assert max(page.offset for page in tiff.pages) < min(starts)
        assert starts == sorted(starts, reverse=True)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("+proj=eqc +lat_ts=18 +R=3396190 +units=m", TRANSFORM),
        ("EPSG:4326", rasterio.Affine(1e-5, 2e-6, 11, 2e-6, -1e-5, 48)),
        (None, TRANSFORM),
    ],
    ids=["Mars", "rotated", "no CRS"],
)
def test_any_georeferencing_is_kept_and_its_loss_is_noticed(crs, transform, tmp_path):
    left, right = plane(40, 60, 5)
    georeference = {"crs": crs, "transform": transform}
    with rasterio.open(
        tmp_path / "left.tif", "w", "GTiff", 60, 40, 1, dtype="uint8", **georeference
    ) as image:
        image.write(left, 1)
    store = small_store(tmp_path, pair=(tmp_path / "left.tif", right))
    call("export", store, tmp_path / "d.tif")
    with tifffile.TiffFile(tmp_path / "left.tif") as given, tifffile.TiffFile(tmp_path / "d.tif") as written:
        for tag in "ModelPixelScaleTag", "ModelTiepointTag", "ModelTransformationTag":
            assert written.pages[0].tags.valueof(tag) == given.pages[0].tags.valueof(tag)
    with rasterio.open(tmp_path / "d.tif") as written:
        assert written.crs == crs
    shutil.rmtree(store / "spatial_ref")
    assert "its georeferencing" in refusal("export", store, tmp_path / "e.tif")
    small_store(tmp_path, pair=(tmp_path / "left.tif", right))
    call("export", store, tmp_path / "e.tif")


def test_pfm_and_kitti_png(export, layers, monkeypatch):
    monkeypatch.setattr(strips, "_STRIP_PIXELS", 300_000)
    pfm = iio.imread(export("d.pfm"), plugin="pillow")
    np.testing.assert_array_equal(pfm, np.nan_to_num(layers.disparity, nan=np.inf))
    file = export("d.png")
    chunks = re.findall(rb"(?s)(?=(....)IDAT(.*))", file.read_bytes())
    zlib.decompress(
        b"".join(rest[: int.from_bytes(size)] for size, rest in chunks)
    )  # checks the stream's sum
    png = cv2.imread(file, cv2.IMREAD_UNCHANGED)
    assert png.dtype == np.uint16
    np.testing.assert_array_equal(png / 256, np.nan_to_num(np.maximum(layers.disparity, 1 / 256)))


def test_the_codes_of_a_kitti_png():
    left_out = []

    def codes(*values, flags=0):
        window = Window(np.float32(values), np.broadcast_to(flags, len(values)), Counts())
        encoded = png_codes(window, "disparity")
        if misfit_warning(encoded.counts, "disparity"):
            left_out.append(encoded.counts.outside)
        return encoded.values.tolist()

    assert codes(np.nan, -1, -0.3, 0, 0.001, 1 / 64, 17.5, 255.99) == [0, 1, 1, 1, 1, 4, 4480, 65533]
    assert not left_out
    for value in -1.02, 256:
        with pytest.raises(tilestereo.InputError, match=f"{value}.* with 1 pixels outside"):
            codes(value, 3, np.nan)
    assert codes(-7, 300, 3, flags=[Flag.NO_TEXTURE, Flag.FILLED, 0]) == [0, 0, 768]
    assert codes(-7, *[3] * 30) == [0, *[768] * 30]
    assert left_out == [2, 1]


@pytest.mark.slow
def test_a_street_matched_with_no_options_is_a_kitti_png(data, tmp_path):
    views = [data / f"kitti2015/image_{camera}/000046_10.png" for camera in (2, 3)]
    disparity = tilestereo.match(*views, tmp_path / "out.zarr").disparity[:]
    stderr = call("export", tmp_path / "out.zarr", tmp_path / "d.png").stderr
    stray = (disparity < -1) | (disparity > 255.99)
    assert stray.any() == (f"{stray.sum():,} pixels outside, which are written as no data" in stderr)
    expected = np.where(stray, 0, np.maximum(disparity, 1 / 256))
    np.testing.assert_allclose(iio.imread(tmp_path / "d.png") / 256, expected, atol=1 / 500)


def test_a_png_refuses_negative_disparities_but_takes_their_other_sign(tmp_path):
    store = small_store(tmp_path, -5)
    before = contents(tmp_path)
    assert "holds values from 0 to 255.99" in refusal("export", store, tmp_path / "d.png")
    assert contents(tmp_path) == before
    call("export", store, tmp_path / "d.png", "--sign", "x+d")
    assert np.median(iio.imread(tmp_path / "d.png")) == pytest.approx(5 * 256, abs=20)


def test_the_other_layers(export, layers):
    confidence = np.where(np.isnan(layers.disparity), np.nan, layers.confidence)
    np.testing.assert_array_equal(tifffile.imread(export("c.tif", "--layer", "confidence")), confidence)
    codes = iio.imread(export("c.png", "--layer", "Confidence"))
    np.testing.assert_allclose(np.where(codes, codes / 65535, np.nan), confidence, atol=2e-5)
    np.testing.assert_array_equal(
        tifffile.imread(export("f.tif", "--layer", "flags")), layers.flags, strict=True
    )
    np.testing.assert_array_equal(iio.imread(export("f.png", "--layer", "flags")), layers.flags, strict=True)
    np.testing.assert_array_equal(
        iio.imread(export("f.pfm", "--layer", "flags"), plugin="pillow"), layers.flags
    )


@pytest.mark.parametrize(
    ("options", "hidden"),
    [
        (["--mask-flags", "all"], lambda layers: layers.flags > 0),
        (
            ["--mask-flags", "No-Counterpart, range_end"],
            lambda layers: (layers.flags & (Flag.NO_COUNTERPART | Flag.RANGE_END).value) > 0,
        ),
        (["--min-confidence", 0.995], lambda layers: layers.confidence < 0.995),
    ],
)
def test_masks_and_the_other_sign(options, hidden, export, layers):
    assert 70 < hidden(layers).sum() < layers.flags.size
    exported = iio.imread(export("d.pfm", "--sign", "x+d", *options), plugin="pillow")
    np.testing.assert_array_equal(
        exported, np.where(hidden(layers) | (layers.flags == Flag.NO_DATA.value), np.inf, -layers.disparity)
    )


def test_depth_from_the_calibration_beside_the_image_or_from_numbers(export, layers):
    measured = np.where(layers.flags == 0, layers.disparity, np.nan)
    depth = tifffile.imread(export("z.tif", "--layer", "depth"))
    np.testing.assert_allclose(depth, 1000 * 120 / (measured + 15), rtol=1e-6)
    dense = export("z.png", "--layer", "depth", *RIG, "--doffs", 1, "--mask-flags", "none", "--max-depth", 17)
    expected = 100 / (layers.disparity.astype(float) + 1)
    np.testing.assert_allclose(iio.imread(dense) / 256, np.where(expected <= 17, expected, 0), atol=1 / 500)


def test_points_project_back_onto_their_pixels_in_both_views(export, scene, layers):
    points = PlyData.read(export("p.ply", "--calibration", scene / "calib.txt"))["vertex"]
    x = points["x"].astype(float)
    y = points["y"].astype(float)
    z = points["z"].astype(float)
    in_left = np.array([1010 * y / z + 200, 1000 * x / z + 300])
    rows, columns = np.rint(in_left).astype(int)
    np.testing.assert_allclose(in_left, (rows, columns), atol=1e-3)
    np.testing.assert_array_equal(np.sort(rows * SHAPE[1] + columns), np.flatnonzero(layers.flags == 0))
    in_right = 1000 * (x - 120) / z + 315
    np.testing.assert_allclose(in_right, columns - layers.disparity[rows, columns], atol=1e-3)
    colours = np.column_stack([points[name] for name in ("red", "green", "blue")])
    np.testing.assert_array_equal(colours, tifffile.imread(scene / "im0.tif")[rows, columns])


@pytest.mark.parametrize(
    ("views", "baseline"), [(("image_2", "image_3"), 0.5), (("image_0", "image_1"), 0.55)]
)
def test_kitti_finds_the_cameras_that_took_the_pair(views, baseline, tmp_path):
    for folder, image in zip(views, plane(40, 60, 7), strict=True):
        (tmp_path / folder).mkdir()
        iio.imwrite(tmp_path / folder / "000012_10.png", image)
    (tmp_path / "calib").mkdir()
    (tmp_path / "calib" / "000012.txt").write_text(
        "".join(f"P{n}: 700 0 30 {tx} 0 700 20 0 0 0 1 0\n" for n, tx in enumerate([0, -385, 42, -308]))
    )
    store = small_store(tmp_path, pair=[tmp_path / folder / "000012_10.png" for folder in views])
    assert "000012.txt" in call("export", store, tmp_path / "p.ply").stderr
    assert np.median(PlyData.read(tmp_path / "p.ply")["vertex"]["z"]) == pytest.approx(
        100 * baseline, rel=0.02
    )


def test_points_of_arrays_take_their_colour_from_a_named_image(tmp_path):
    store = small_store(tmp_path)
    file = tmp_path / "p.ply"
    assert "no colour" in call("export", store, file, *RIG).stderr
    plain = PlyData.read(file, mmap=False)["vertex"].data
    assert plain.dtype.names == ("x", "y", "z")
    assert np.median(plain["y"]) == pytest.approx(0, abs=0.05)
    twelve_bits = 300 + 8 * texture(40, 60).astype(np.uint16)
    tifffile.imwrite(tmp_path / "left.tif", twelve_bits)
    call("export", store, file, *RIG, "--left", tmp_path / "left.tif", "--overwrite")
    red = PlyData.read(file)["vertex"]["red"]
    assert (red.min(), red.max()) == (0, 255)
    assert np.corrcoef(red, twelve_bits[stored(store).flags == 0])[0, 1] > 0.99


def test_the_three_bands_of_ames_stereo_pipeline(export, layers):
    with tifffile.TiffFile(export("run-F.tif", "--layer", "asp")) as tiff:
        x, y, valid = np.moveaxis(tiff.asarray(), -1, 0)
        assert tiff.pages[0].is_tiled
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32617
    np.testing.assert_array_equal(x, np.where(layers.flags == 0, -layers.disparity, 0), strict=True)
    np.testing.assert_array_equal(valid, layers.flags == 0)
    assert np.abs(y).max() < 0.1


def test_the_three_bands_lead_to_the_counterpart_when_rows_are_out_of_line(tmp_path):
    wide = texture(300, 440).astype(float)
    rows, columns = np.indices((300, 400))
    lower = 0.8 + 1.2 * columns / 400  # in RIGHT's columns
    right = map_coordinates(wide, [rows - lower, columns + 40], mode="nearest")
    store = small_store(tmp_path, disparity_range=(30, 50), pair=(wide[:, :400], right))
    call("export", store, tmp_path / "F.tif", "--layer", "asp")
    x, y, valid = np.moveaxis(tifffile.imread(tmp_path / "F.tif"), -1, 0)
    valid = valid > 0
    assert valid.mean() > 0.8
    assert np.median(x[valid]) == pytest.approx(-40, abs=0.05)
    assert np.abs(y - (0.8 + 1.2 * (columns - 40) / 400))[valid].mean() < 0.06
    call("export", store, tmp_path / "y.tif", "--layer", "vertical-offset")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "y.tif")[valid], y[valid])
    shutil.rmtree(store / "survey")
    assert "its vertical offset" in refusal("export", store, tmp_path / "G.tif", "--layer", "asp")


def test_depth_of_a_mirrored_scene_is_refused_or_warned_of(motorcycle, tmp_path):
    store = small_store(
        tmp_path, disparity_range=(-69, 0), pair=(motorcycle.left[:, ::-1], motorcycle.right[:, ::-1])
    )
    assert "behind the cameras" in refusal("export", store, tmp_path / "z.pfm", "--layer", "depth", *RIG)
    a_third_behind = *RIG, "--doffs", 48
    assert "behind the cameras" in refusal("export", store, tmp_path / "p.ply", *a_third_behind)
    assert "inside out" in call("export", store, tmp_path / "p.ply", *RIG, "--doffs", 80).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("old.tif", "give --overwrite"),
        ("d.jpg", "suffix must be"),
        ("gone/d.tif", "does not exist"),
        ("d.tif --format png", "--format png is for a batch"),
        ("d.ply --layer flags", "holds points, not --layer flags"),
        ("d.tif --layer height", "has no height: --layer takes disparity, flags, confidence, "),
        ("d.laz", "is a match: export a .ply file"),
        ("d.pfm --layer asp", "needs a .tif file"),
        ("d.tif --layer asp --sign x-d", "--sign does not apply to --layer asp"),
        ("d.tif --focal 5", "it is for --layer depth or a .ply file"),
        ("d.tif --layer depth --left small.png", "--left does not apply to --layer depth"),
        ("d.tif --layer flags --min-confidence 0.5", "--min-confidence does not apply"),
        ("d.tif --min-confidence 80", "from 0 to 1"),
        ("d.tif --min-confidence nan", "from 0 to 1"),
        ("d.tif --mask-flags all,cloud", "occluded, mismatch"),
        ("d.ply --baseline -1", "positive"),
        ("d.ply --doffs inf", "finite"),
        ("d.ply --calibration large.txt", "is for images of 2080 x 2060 px, but the store is 1040 x 1030"),
        ("d.ply --calibration part.txt", "give --focal, which part.txt lacks"),
        ("d.ply --left small.png", "is 6 x 5 px"),
        ("d.ply --doffs -30", "behind the cameras"),
        ("d.png --layer depth", "a KITTI PNG holds"),
    ],
)
def test_refusals_change_nothing(arguments, cause, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.tif").write_text("mine")
    (tmp_path / "large.txt").write_text(CALIBRATION.format(2080, 2060))
    (tmp_path / "part.txt").write_text("baseline=3")
    iio.imwrite("small.png", texture(5, 6))
    before = contents(tmp_path)
    assert cause in refusal("export", scene / "out.zarr", *arguments.split())
    assert contents(tmp_path) == before


def test_what_a_store_cannot_give(tmp_path):
    store = small_store(tmp_path)
    assert "--calibration FILE, or --focal and --baseline" in refusal("export", store, tmp_path / "p.ply")
    assert "not a tilestereo store" in refusal("export", tmp_path, tmp_path / "d.tif")
    assert "is empty" in call("export", store, tmp_path / "p.ply", *RIG, "--max-depth", 0.01).stderr
    assert len(PlyData.read(tmp_path / "p.ply")["vertex"]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("arguments", ["d.tif", "d.tif --layer asp", "d.pfm", "d.png", "d.ply"])
@pytest.mark.parametrize("short_by", [10, 100_000])
def test_running_out_of_room_leaves_the_old_file(arguments, short_by, export, scene, tmp_path):
    name, *options = arguments.split()
    room = export(name, *options).stat().st_size - short_by
    before = contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        done = call("export", scene / "out.zarr", tmp_path / name, *options, "--overwrite", status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.slow
@pytest.mark.cluster
def test_an_input_is_never_replaced(tmp_path):
    views = [tmp_path / side / "a.png" for side in ("left", "right")]
    for path, view in zip(views, plane(40, 60, 2), strict=True):
        path.parent.mkdir()
        iio.imwrite(path, view)
    call("batch", tmp_path, tmp_path / "out", "--range", 0, 5, "--workers", 1)
    before = contents(tmp_path)
    assert "never replaced" in refusal("export", tmp_path / "out/a.zarr", views[1], "--overwrite")
    assert "never replaced" in refusal(
        "export", tmp_path / "out", views[0].parent, "--format", "png", "--overwrite"
    )
    assert "is a batch" in refusal("info", tmp_path / "out")
    assert contents(tmp_path) == before


def test_depth_in_millimetres_leaves_out_what_is_too_far(export, scene, layers, tmp_path):
    disparity = np.where(layers.flags == 0, layers.disparity, np.nan).astype(float)
    in_mm = cv2.imread(export("z.png", "--layer", "depth-mm"), cv2.IMREAD_UNCHANGED)
    assert in_mm.dtype == np.uint16
    np.testing.assert_allclose(in_mm, np.nan_to_num(1000 * 120 / (disparity + 15)), atol=0.501)

    focal = 65.535 * (np.nanmedian(disparity) - 1 / 128) / 0.2  # all below the median is too far
    words = "export", scene / "out.zarr", tmp_path / "far.png", "--layer", "depth-mm", "--focal", focal
    rig = "--baseline", 0.2, "--doffs", 0
    assert "give --baseline-unit" in refusal(*words, *rig)
    assert "a PNG holds up to 65,535 mm" in refusal(*words, *rig, "--doffs", -2, "--baseline-unit", "m")
    assert "written as no data" in call(*words, *rig, "--baseline-unit", "m").stderr
    expected = 1000 * focal * 0.2 / disparity
    np.testing.assert_allclose(
        iio.imread(tmp_path / "far.png"), np.where(expected < 65535, expected, 0), atol=0.51
    )
