"""Files as cameras and photo editors write them: turned, padded, with thumbnails, or with two views."""

import itertools
import re
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

import tilestereo
from support.command import call, info, refusal
from support.images import assert_reads_as, peak_bytes, pixels, views
from support.pairs import plane, texture
from support.stores import assert_same_bits, stored
from tilestereo import InputError, TilestereoWarning
from tilestereo.outputs.left_image import open_left_image
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.images.opening import as_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
COLOUR = np.dstack([texture(70, 100, seed) for seed in range(3)])
LEFT, RIGHT = plane(70, 100, 3)


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def shown(path):
    """Returns a file's pixels as Pillow turns them."""
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image))


def assert_like(found, expected):
    """Allows for the rounding in which JPEG and WebP decoders differ."""
    assert found.shape == expected.shape[:2]
    assert np.abs(found - pixels(expected)).mean() < 1


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_the_orientation_is_applied(suffix, orientation, tmp_path):
    path = tmp_path / f"turned.{suffix}"
    if suffix == "tif" and orientation not in range(1, 9):
        tifffile.imwrite(path, COLOUR, extratags=[(274, "H", 1, orientation)])
        assert_reads_as(path, COLOUR)
    else:
        Image.fromarray(COLOUR).save(path, exif=exif(orientation))
        assert_like(pixels(path), shown(path))


@pytest.mark.parametrize(
    ("orientation", "turn"), [(3, lambda image: image[::-1, ::-1]), (6, lambda image: np.rot90(image, -1))]
)
@pytest.mark.parametrize(
    "layout", [{"tile": (256, 256), "bigtiff": True}, {"rowsperstrip": 9, "byteorder": ">"}, "png"], ids=str
)
def test_a_large_image_is_turned_by_window(layout, orientation, turn, tmp_path):
    large = np.tile(COLOUR, (17, 11, 1))
    path = tmp_path / "large"
    if layout == "png":
        Image.fromarray(large).save(path, "PNG", exif=exif(orientation), compress_level=0)
    else:
        tifffile.imwrite(path, large, extratags=[(274, "H", 1, orientation)], **layout)
    image = as_image(path, "image", colour=True)
    assert_reads_as(image, as_image(turn(large), "array", colour=True))
    assert peak_bytes(image) <= image.reading_bytes


def test_exif_after_the_pixels_of_a_png(tmp_path):
    path = tmp_path / "late.png"
    Image.fromarray(LEFT).save(path, exif=exif(8))
    data = path.read_bytes()
    start, stop = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    path.write_bytes(data[:start] + data[stop:-12] + data[start:stop] + data[-12:])
    assert_reads_as(path, np.rot90(LEFT))


def test_a_map_is_not_turned(tmp_path):
    Image.fromarray(LEFT).save(tmp_path / "map.png", exif=exif(3))
    (tmp_path / "map.pgw").write_text("2\n0\n0\n-2\n100\n900\n")
    assert_reads_as(tmp_path / "map.png", LEFT)


def test_a_mask_is_turned_by_its_own_orientation(tmp_path):
    kept = np.indices(LEFT.shape).sum(axis=0) > 30
    Image.fromarray(np.rot90(LEFT)).save(tmp_path / "left.png", exif=exif(6))
    Image.fromarray(kept[::-1]).save(tmp_path / "mask.png", exif=exif(4))
    left, _ = views(tmp_path / "left.png", RIGHT, left_mask=tmp_path / "mask.png")
    np.testing.assert_array_equal(left, np.where(kept, LEFT, np.nan))


def jpeg(*options):
    return cv2.imencode(".jpg", COLOUR, list(options))[1].tobytes()


def with_zero_in_the_scan_header(data):
    """Samsung's phones give 0 for the last coefficient."""
    last_coefficient = data.index(b"\xff\xda") + 12
    return data[:last_coefficient] + b"\0" + data[last_coefficient + 1 :]


KINDS = {
    "baseline": jpeg(),
    "restarts": jpeg(cv2.IMWRITE_JPEG_RST_INTERVAL, 3),
    "progressive": jpeg(cv2.IMWRITE_JPEG_PROGRESSIVE, 1),
}
QUIRKS = {
    "padding before restarts": lambda data: re.sub(rb"(?=\xff[\xd0-\xd7])", bytes(12), data),
    "junk before the end": lambda data: data[:-2] + b"stale buffer" * 9 + data[-2:],
    "padding in the header": lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1),
    "an unknown revision": lambda data: data[:11] + b"\3" + data[12:],
    "a wrong scan header": with_zero_in_the_scan_header,
    "no end marker": lambda data: data[:-2],
}


@pytest.mark.parametrize(
    ("kind", "quirk"),
    # Without its end, a progressive file may lack whole scans.
    [pair for pair in itertools.product(KINDS, QUIRKS) if pair != ("progressive", "no end marker")],
)
def test_a_jpeg_with_every_pixel_is_read(kind, quirk, tmp_path):
    (tmp_path / "clean.jpg").write_bytes(KINDS[kind])
    (tmp_path / "quirk.jpg").write_bytes(QUIRKS[quirk](KINDS[kind]))
    assert_reads_as(tmp_path / "quirk.jpg", tmp_path / "clean.jpg")


LOSSES = {
    "cut": lambda data: data[: len(data) * 2 // 3],
    "cut in the last blocks": lambda data: data[:-64],
    "cut and closed": lambda data: data[: len(data) * 2 // 3] + data[-2:],
    "cut and filled with zeros": lambda data: data[: len(data) * 2 // 3].ljust(len(data), b"\0"),
    "a gap": lambda data: data[:1500] + data[2500:],
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("kind", ["baseline", "restarts"])
def test_a_harmless_warning_hides_no_loss(kind, loss, tmp_path):
    (tmp_path / "lost.jpg").write_bytes(QUIRKS["padding in the header"](LOSSES[loss](KINDS[kind])))
    with pytest.raises(InputError, match="truncated or damaged"):
        pixels(tmp_path / "lost.jpg")


@pytest.mark.parametrize(
    ("kind", "marker"), [("restarts", b"\xff\xd2"), ("progressive", b"\xff\xda")], ids=["restart", "scan"]
)
def test_a_jpeg_that_ends_between_two_parts_is_refused(kind, marker, tmp_path):
    data = KINDS[kind]
    (tmp_path / "lost.jpg").write_bytes(data[: data.rindex(marker)])
    with pytest.raises(InputError, match="truncated or damaged"):
        pixels(tmp_path / "lost.jpg")


def test_a_padded_jpeg_with_a_mask(tmp_path):
    (tmp_path / "clean.jpg").write_bytes(KINDS["restarts"])
    (tmp_path / "quirk.jpg").write_bytes(QUIRKS["padding before restarts"](KINDS["restarts"]))
    Image.fromarray(LEFT | 1).save(tmp_path / "mask.png")
    pair = views(tmp_path / "quirk.jpg", tmp_path / "clean.jpg", left_mask=tmp_path / "mask.png")
    np.testing.assert_array_equal(*pair)


@pytest.mark.parametrize("first", [{"subfiletype": 1, "subifds": 1}, {"subfiletype": 1}, {}], ids=str)
@pytest.mark.parametrize("metadata", [{}, None], ids=["described", "bare"])
def test_a_thumbnail_is_passed_over(first, metadata, tmp_path):
    with tifffile.TiffWriter(tmp_path / "raw.dng") as file:
        file.write(COLOUR[::3, ::3], extratags=[(274, "H", 1, 3)], metadata=metadata, **first)
        file.write(LEFT.astype(np.uint16), photometric="cfa", metadata=metadata)
    assert_reads_as(tmp_path / "raw.dng", LEFT[::-1, ::-1])


def tiff_in_codec(path, code, photometric):
    with tifffile.TiffWriter(path) as file:
        file.write(COLOUR[::3, ::3], subfiletype=1)
        file.write(LEFT, photometric=photometric)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[1].tags["Compression"].overwrite(code)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: tiff_in_codec(path, 34713, "cfa"), "a camera's raw data"),
        (lambda path: tiff_in_codec(path, 34712, "minisblack"), "a codec that GDAL lacks: JP2000"),
        (lambda path: path.write_bytes(b"\0\0\0\x18ftypheic" + bytes(999)), "is a HEIF image"),
        (lambda path: path.write_bytes(b"P4\n8 2\n\xf0\x0f"), "is a PBM or PAM image"),
        (lambda path: path.write_bytes(b"#?RADIANCE\n" + bytes(999)), "is a Radiance HDR image"),
        (lambda path: path.write_text("A letter.\n"), "not an image in a known format"),
        (lambda path: path.touch(), "is empty"),
    ],
)
def test_a_refusal_names_its_cause(write, cause, tmp_path):
    write(tmp_path / "file")
    with pytest.raises(InputError, match=cause) as error:
        pixels(tmp_path / "file")
    assert "damaged" not in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_cmyk_becomes_rgb(dtype, has_alpha, tmp_path):
    full = np.iinfo(dtype).max
    light = COLOUR.max(axis=2, keepdims=True).clip(1)
    inks = np.dstack([1 - COLOUR / light, 1 - light / 255, *[np.ones(LEFT.shape)] * has_alpha])
    options = {"photometric": "separated", "extrasamples": [2] * has_alpha}
    tifffile.imwrite(tmp_path / "print.tif", (inks * full).round().astype(dtype), **options)
    assert np.abs(pixels(tmp_path / "print.tif") * 255 / full - pixels(COLOUR)).max() < 1.5


@pytest.mark.parametrize("name", ["a.jp2", "a.tif"])
def test_cmyk_as_pillow_writes_it(name, tmp_path):
    Image.fromarray(COLOUR).convert("CMYK").save(tmp_path / name, compression="tiff_lzw")
    assert_reads_as(tmp_path / name, COLOUR)


@pytest.mark.parametrize("has_thumbnail", [False, True])
def test_cmyk_of_8_bits_keeps_its_alpha(has_thumbnail, tmp_path):
    alpha = np.where(HOLE, 0, 255).astype(np.uint8)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        if has_thumbnail:
            file.write(LEFT[::4, ::4], subfiletype=1)
        file.write(np.dstack([~COLOUR, 0 * alpha, alpha]), photometric="separated", extrasamples=[2])
    assert_reads_as(tmp_path / "a.tif", np.dstack([COLOUR, alpha]))


HOLE = np.zeros(LEFT.shape, bool)
HOLE[20:45, 30:70] = True
RAMP = np.broadcast_to(np.linspace(1, 255, 100).round(), LEFT.shape)
FOURTH_BANDS = {
    "opaque": (255, True),
    "ones": (1, True),
    "rounded down": (254, True),
    "percent": (100, True),
    "fading": (RAMP, True),
    "feathered": ((40 * ndimage.distance_transform_edt(~HOLE)).clip(0, 255), True),
    "lossy": (255 - RIGHT % 4, True),
    "infrared": (RIGHT, False),
    "bright infrared": (np.minimum(RIGHT * 1.8, 255), False),
    "saturated infrared": (np.minimum(RIGHT * 3.0, 255), False),
    "infrared under a white sky": (np.where(np.indices(LEFT.shape)[0] < 50, 255, RIGHT), False),
    "quality": (8, False),
    "class": (11, False),
    "high flag": (128, False),
}


def with_gdal(path, image):
    with rasterio.open(path, "w", "GTiff", 100, 70, 4, dtype=image.dtype) as file:
        file.write(image.transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("band", "hides"),
    FOURTH_BANDS.values(),
    ids=FOURTH_BANDS,
)
@pytest.mark.parametrize("write", [with_gdal, tifffile.imwrite, np.save, None])
def test_only_true_alpha_hides_pixels(band, hides, write, tmp_path):
    image = np.dstack([COLOUR, np.where(HOLE, 0, band).astype(np.uint8)])
    if write:
        write(tmp_path / "four.npy", image)
    found = pixels(tmp_path / "four.npy" if write else image)
    np.testing.assert_array_equal(found, np.where(HOLE & hides, np.nan, pixels(COLOUR)))


def test_the_alpha_of_a_png_need_not_reach_opaque(tmp_path):
    Image.fromarray(np.dstack([COLOUR, ~HOLE * np.uint8(128)])).save(tmp_path / "veil.png")
    np.testing.assert_array_equal(np.isnan(pixels(tmp_path / "veil.png")), HOLE)


@pytest.mark.parametrize(("name", "is_said"), [("left.tif", True), ("left.png", False)])
def test_the_run_names_a_band_that_it_guesses_to_be_alpha(name, is_said, tmp_path):
    Image.fromarray(np.dstack([LEFT, LEFT, LEFT, ~HOLE * np.uint8(255)])).save(tmp_path / name)
    Image.fromarray(RIGHT).save(tmp_path / "right.png")
    words = tmp_path / name, tmp_path / "right.png", tmp_path / "out", "--range", 0, 7, "--workers", 1
    assert ("band 4 looks like alpha" in call("match", *words).stderr) == is_said


def test_a_guessed_alpha_that_leaves_almost_nothing_is_warned_of():
    cloud = np.indices(LEFT.shape, np.uint8)[1] < 5
    with pytest.raises(TilestereoWarning, match="is taken as alpha, and leaves about 5 % of LEFT"):
        tilestereo.match(np.dstack([COLOUR, cloud]), RIGHT)


def with_pillow(path, left, right, **options):
    Image.fromarray(left).save(path, save_all=True, append_images=[Image.fromarray(right)], **options)


def with_thumbnails(path, left, right):
    with tifffile.TiffWriter(path) as file:
        for view in left, right:
            file.write(view)
            file.write(view[::2, ::2], subfiletype=1)


TWO_VIEWS = {
    "pair.mpo": lambda *pair: with_pillow(*pair, quality=98),
    "a,b!?#{}.mpo": lambda path, *pair: with_pillow(path, *map(np.rot90, pair), quality=98, exif=exif(6)),
    "pages.tif": with_pillow,
    "thumbnails.tif": with_thumbnails,
    "stack.tif": lambda path, *pair: tifffile.imwrite(path, np.stack(pair)),
    "colour.tif": lambda path, *pair: tifffile.imwrite(path, np.stack(pair)[..., None].repeat(3, 3)),
    "bands.tif": lambda path, *pair: tifffile.imwrite(path, np.stack(pair)[..., None].repeat(8, 3)),
    "stack.npy": lambda path, *pair: np.save(path, pair),
    "planes.tif": lambda path, *pair: tifffile.imwrite(
        path, np.stack(pair), photometric="minisblack", planarconfig="separate"
    ),
    "samples.tif": lambda path, *pair: tifffile.imwrite(path, np.dstack(pair), planarconfig="contig"),
    "last.tif": lambda path, *pair: tifffile.imwrite(path, np.dstack(pair)),
    "pages of two bands.tif": lambda path, left, right: tifffile.imwrite(
        path, [np.dstack([0 * view, 2.0 * view]) for view in (left, right)], planarconfig="contig"
    ),
    "last.npy": lambda path, *pair: np.save(path, np.dstack(pair)),
    "two bands.npz": lambda path, left, right: np.savez(path, left=[0 * left, 2.0 * left], right=[right] * 2),
    "named.npz": lambda path, left, right: np.savez(path, right=right, left=left, other=left * 0),
}


@pytest.mark.parametrize("name", TWO_VIEWS)
def test_one_file_gives_both_views(name, tmp_path):
    TWO_VIEWS[name](tmp_path / name, LEFT, RIGHT)
    (tmp_path / "link").symlink_to(name)
    for found, view in zip(views(tmp_path / name, tmp_path / "link"), (LEFT, RIGHT), strict=True):
        assert_like(found, view)


@pytest.mark.parametrize("name", ["a.gif", "a.png"])
def test_an_animation_is_refused_as_both_views(name, tmp_path):
    with_pillow(tmp_path / name, LEFT, RIGHT)
    assert_reads_as(tmp_path / name, LEFT)
    with pytest.raises(InputError, match="is an animation, of which only the first frame is read"):
        views(tmp_path / name, tmp_path / name)


def test_pages_that_are_not_both_views_give_the_first(tmp_path):
    with_pillow(tmp_path / "pages.tif", LEFT, RIGHT)
    assert_reads_as(tmp_path / "pages.tif", LEFT)


def test_a_photo_with_a_preview_is_one_view(tmp_path):
    path = tmp_path / "photo.mpo"
    with_pillow(path, LEFT, LEFT[::2, ::2])
    with pytest.warns(TilestereoWarning, match="the same image"):
        tilestereo.match(path, path, None, (-3, 3))


FRAMES = {
    "side-by-side": np.hstack([LEFT, LEFT[:, :1], RIGHT]),  # with a line between the views
    "top-bottom": np.vstack([LEFT, RIGHT]),
}


@pytest.mark.parametrize("split", FRAMES)
def test_a_frame_is_split(split, tmp_path):
    frame = FRAMES[split]
    clean = tilestereo.match(LEFT, RIGHT, None, (0, 7))
    assert_same_bits(tilestereo.match(frame, frame, None, (0, 7), split=split), clean)

    path = tmp_path / "frame.png"
    Image.fromarray(np.rot90(frame)).save(path, exif=exif(6))
    call("match", path, path, tmp_path / "out", "--split", split, "--range", 0, 7, "--workers", 1)
    assert_same_bits(stored(tmp_path / "out"), clean)
    assert "from one file" in refusal("match", path, tmp_path / "other", tmp_path / "o", "--split", split)

    Image.fromarray(frame > 99).save(tmp_path / "mask.png")
    _, right = views(path, path, input={"split": split}, right_mask=tmp_path / "mask.png")
    np.testing.assert_array_equal(np.isnan(right), RIGHT <= 99)


@pytest.mark.parametrize("name", ["frame.png", "stack.tif", "named.npz"])
def test_outputs_find_the_left_view_again(name, tmp_path):
    path = tmp_path / name
    if name in TWO_VIEWS:
        TWO_VIEWS[name](path, LEFT, RIGHT)
    else:
        Image.fromarray(FRAMES["top-bottom"][::-1]).save(path, exif=exif(4))
    tilestereo.match(path, path, tmp_path / "out", (0, 7), split=None if name in TWO_VIEWS else "top-bottom")
    Image.fromarray(LEFT).save(tmp_path / "left.png")
    for given in None, path, tmp_path / "left.png":
        image = open_left_image(StoreReader(tmp_path / "out"), given, pytest.fail)
        with image.open() as read:
            np.testing.assert_array_equal(read(slice(0, 70), slice(0, 100))[..., 1], LEFT)


@pytest.mark.usefixtures("in_thread")
@pytest.mark.parametrize("name", ["frame.png", "pair.mpo"])
def test_a_batch_of_files_with_both_views(name, tmp_path):
    (tmp_path / "in/day").mkdir(parents=True)
    for path in tmp_path / "in" / name, tmp_path / "in/day" / name:
        if name in TWO_VIEWS:
            TWO_VIEWS[name](path, LEFT, RIGHT)
        else:
            Image.fromarray(FRAMES["side-by-side"]).save(path)
    options = [] if name in TWO_VIEWS else ["--split", "side-by-side"]
    call("batch", tmp_path / "in", tmp_path / "out", "--range", 0, 7, *options)
    for store in tmp_path / "out" / f"{path.stem}.zarr", tmp_path / "out/day" / f"{path.stem}.zarr":
        assert info(store)["shape"] == [70, 100]
        assert abs(np.median(stored(store).disparity) - 3) < 0.1


@pytest.mark.parametrize("view", ["left", "right"])
@pytest.mark.parametrize(("kept_columns", "share"), [(4, "about 4 %"), (0, "under 1 %")])
def test_a_mask_that_leaves_almost_nothing_may_be_inverted(view, kept_columns, share, tmp_path):
    Image.fromarray(np.indices(LEFT.shape)[1] < kept_columns).save(tmp_path / "mask.png")
    with pytest.raises(TilestereoWarning, match=f"leaves {share} of {view.upper()}: is it inverted"):
        tilestereo.match(LEFT, RIGHT, settings={f"{view}_mask": tmp_path / "mask.png"})


def test_the_command_warns_of_the_mask_before_it_refuses(tmp_path):
    for name, image in ("view.png", LEFT), ("mask.png", 0 * LEFT):
        Image.fromarray(image).save(tmp_path / name)
    words = tmp_path / "view.png", tmp_path / "view.png", tmp_path / "out", "--workers", 1
    assert "inverted" in call("match", *words, "--left-mask", tmp_path / "mask.png", status=2).stderr


@pytest.mark.slow
def test_ordinary_files_load_no_further_library(tmp_path):
    for suffix in "png", "jpg", "tif":
        Image.fromarray(COLOUR).save(tmp_path / f"plain.{suffix}", exif=exif(6))
    with rasterio.open(tmp_path / "overviews.tif", "w", "COG", 1000, 600, 1, dtype="uint8") as file:
        file.write(np.ones((1, 600, 1000), np.uint8))
    code = """
import sys
from tilestereo.storage.images.opening import as_image
for file in sys.argv[1:]:
    with as_image(file, "left").open() as read:
        read(slice(0, 9), slice(0, 9))
assert not {"PIL", "h5py", "tifffile"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, *tmp_path.iterdir()], check=True)
