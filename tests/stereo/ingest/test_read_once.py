"""Each image is read once, however it is stored, and the copy does not depend on how."""

import collections
import os
import re
from pathlib import Path
from unittest import mock

import dask.array
import h5py
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image as Pillow

import tilestereo
from support import runs
from support.pairs import plane
from tilestereo import InputError, RunError
from tilestereo.grid import Box, Grid
from tilestereo.runtime.stage import Storage
from tilestereo.settings import resolve
from tilestereo.stereo.ingest import border, task
from tilestereo.stereo.ingest.decoded import Decoded
from tilestereo.stereo.ingest.image_copy import COPY_UNIT, ImageCopy
from tilestereo.stereo.ingest.run import copy_images, scan_images
from tilestereo.stereo.ingest.stage import ScanStage
from tilestereo.storage.images import computed
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.views import Cropped
from tilestereo.storage.scratch import MemoryScratch

SHAPE = 1300, 4300  # more than one unit of the copy each way


@pytest.fixture(scope="module")
def grey():
    """A texture with a slanted border fill."""
    rows, columns = np.indices(SHAPE)
    texture = np.random.default_rng(0).integers(60, 76, SHAPE) + columns // 40
    return np.where(rows + 200 < columns // 3, 0, texture).astype(np.uint8)


def ingested(image, keeps=True):
    """Returns an image's statistics, its copy at full size and reduced, and the keys left in scratch."""
    scratch = MemoryScratch()
    scheduler = runs.serial_scheduler()
    copy = ImageCopy("left", Grid(image.shape, COPY_UNIT), (8, 8))
    scanned = scan_images({copy: image}, resolve(), scheduler, scratch if keeps else None)
    copy_images(scanned, scheduler, Storage(scratch, None))
    whole = copy.units.image
    pixels = copy.read(scratch, whole).tobytes(), copy.read_small(scratch, whole.reduced((8, 8))).tobytes()
    return scanned[copy].stats, hash(pixels), sorted(scratch.objects)


@pytest.fixture(scope="module")
def expected(grey):
    return ingested(as_image(grey, "left"))


def bytes_read():
    """Returns how many bytes this process has read so far."""
    return int(re.search(r"rchar: (\d+)", Path("/proc/self/io").read_text())[1])


def in_hdf5(path, grey):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", data=grey, chunks=(700, 1500), compression="lzf")


FORMS = {
    "a.png": lambda path, grey: iio.imwrite(path, grey, compress_level=1),
    "tiles.tif": lambda path, grey: tifffile.imwrite(path, grey, tile=(256, 256)),
    "odd-tiles.tif": lambda path, grey: tifffile.imwrite(path, grey, tile=(720, 1200)),
    "high-strips.tif": lambda path, grey: tifffile.imwrite(path, grey, rowsperstrip=500, compression="zlib"),
    "one-tile.jp2": lambda path, grey: Pillow.fromarray(grey).save(path),
    "large-chunks.zarr": lambda path, grey: zarr.create_array(path, data=grey, chunks=(2048, 2048)),
    "odd-chunks.zarr": lambda path, grey: zarr.create_array(path, data=grey, chunks=(1000, 1000)),
    "odd-chunks.h5": in_hdf5,
    "a.npy": np.save,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_is_read_once_and_gives_the_same_copy(name, grey, expected, tmp_path):
    FORMS[name](tmp_path / name, grey)
    size = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    image = as_image(tmp_path / name, "left")
    before = bytes_read()
    assert ingested(image) == expected
    assert 0.8 * size < bytes_read() - before < 1.1 * size
    assert all(key.startswith("copy/") for key in expected[2])


def test_a_crop_follows_the_blocks_of_its_file(grey, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=grey, chunks=(512, 512))
    size = sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())
    window = Box(37, 101, *SHAPE)
    cut_out = ingested(as_image(grey[window.slices], "left"))
    image = Cropped(as_image(tmp_path / "a.zarr", "left"), window)
    before = bytes_read()
    assert ingested(image) == cut_out
    assert bytes_read() - before < 1.1 * size
    assert ingested(image, keeps=False) == cut_out


@pytest.mark.parametrize(("split", "axis"), [("side-by-side", 1), ("top-bottom", 0)])
def test_a_frame_is_read_once_for_both_its_views(split, axis, grey, tmp_path):
    halves = grey[:300, 300:900], grey[300:600, 600:1200]
    frame = tmp_path / "frame.png"
    iio.imwrite(frame, np.concatenate(halves, axis), compress_level=0)
    given = {"range": (0, 7), "geometry.refuse": False}
    apart = runs.surveyed(halves, given)
    before = bytes_read()
    together = runs.surveyed([frame, frame], given | {"input.split": split})
    assert bytes_read() - before < 1.3 * frame.stat().st_size
    assert together.plan.image_stats == apart.plan.image_stats
    np.testing.assert_equal(together.scratch.objects, apart.scratch.objects)


@pytest.mark.parametrize("bytes_at_once", [2**20, 2**26])
def test_each_chunk_of_a_dask_array_is_computed_once(bytes_at_once, grey, expected):
    counts = collections.Counter()

    def with_alpha(chunk, block_id):
        counts[block_id] += 1
        return np.ma.masked_array(np.dstack([chunk, np.full_like(chunk, 255)]), mask=False)

    uneven = dask.array.from_array(grey, chunks=((300, 1000), (2100, 17, 2183)))
    array = uneven.map_blocks(with_alpha, chunks=(*uneven.chunks, (2,)), new_axis=2, meta=grey[:0, :0, None])
    with mock.patch.object(computed, "_BYTES_AT_ONCE", bytes_at_once):
        assert ingested(as_image(array, "left")) == expected
    assert list(counts.values()) == [1] * 6


@pytest.mark.parametrize(
    ("values", "kept_bytes"),
    [
        (np.float32([0, 17, 255]), 1),
        (np.float64([0, 17, 65535]), 2),
        (np.float32([-9999, 17, 300]), 2),
        (np.float32([0, 17 + 77 / 256, 255]), 2),
        (np.float32([-0.0, 17, 255]), 4),
        (np.float32([np.nan, 17, 255]), 4),
        (np.float64([0.1, 17, 255]), 8),
        (np.float32([np.nan]), 0),
    ],
)
def test_decoded_pixels_come_back_bit_for_bit_from_the_narrowest_type(values, kept_bytes):
    pixels = np.random.default_rng(0).choice(values, (100, 1100))
    scratch = MemoryScratch()
    decoded = Decoded(as_image(pixels, "left"), scratch)
    whole = Box(0, 0, *pixels.shape)
    for window in decoded.windowing.windows(whole):
        decoded.keep(window, pixels[window.slices])
    with decoded.open() as read:
        assert read(*whole.slices).tobytes() == pixels.tobytes()
    size = sum(array.nbytes for arrays in scratch.objects.values() for array in arrays.values())
    assert round(size / pixels.size) == kept_bytes


@pytest.mark.parametrize("dtype", [np.longdouble, np.float16, ">u2", np.int64])
def test_any_type_of_number_gives_the_same_copy(dtype, grey):
    part = grey[:200, :900]
    assert ingested(as_image(part.astype(dtype), "left")) == ingested(as_image(part, "left"))


def test_the_driver_asks_for_the_runs_that_a_part_has_not_told_of():
    pixels = np.random.default_rng(0).integers(1, 255, (3100, 2100)).astype(np.uint8)
    pixels[:1024] = 0  # ends at the border between two parts
    pixels[:2100, 500:520] = 0  # and these few lines go on through the next
    image = as_image(pixels, "left")
    stage = ScanStage(image, threads=8)
    with mock.patch.object(task, "scan", wraps=task.scan) as scan:
        runs.serial_scheduler().run([stage])
    assert len(stage.grid) < scan.call_count < 2 * len(stage.grid)
    whole = border.Outline(pixels.shape)
    whole.add(Box(0, 0, *pixels.shape), border.zero_runs(pixels))
    np.testing.assert_equal(stage.outline.sides, whole.sides)


@pytest.fixture
def files(tmp_path):
    for name, view in zip(("l.png", "r.png"), plane(60, 200, 3), strict=True):
        iio.imwrite(tmp_path / name, view.astype(np.uint8), compress_level=0)
    return tmp_path / "l.png", tmp_path / "r.png"


def test_a_damaged_image_leaves_nothing_behind_and_a_complete_store_is_checked_without_writing(
    files, tmp_path
):
    store = tmp_path / "out"
    cut = tmp_path / "cut.png"
    cut.write_bytes(files[1].read_bytes()[:-3000])
    with pytest.raises(InputError, match="truncated or damaged"):
        tilestereo.match(files[0], cut, store, (0, 7))
    assert not store.exists()

    tilestereo.match(*files, store, (0, 7))
    before = {path: path.is_file() and path.read_bytes() for path in store.rglob("*")}
    with pytest.raises(InputError, match="truncated or damaged"):
        tilestereo.match(files[0], cut, store, (0, 7), overwrite=True)
    with mock.patch.object(Decoded, "keep", side_effect=AssertionError):
        tilestereo.match(*files, store, (0, 7))
    assert {path: path.is_file() and path.read_bytes() for path in store.rglob("*")} == before


@pytest.mark.parametrize("is_repair", [False, True])
def test_a_file_that_is_rewritten_during_the_run_fails_it(is_repair, files, tmp_path):
    store = tmp_path / "out"
    if is_repair:  # which reads the images a second time
        tilestereo.match(*files, store, (0, 7))
        (store / "flags/c/0/0").unlink()
    step = task.copy if is_repair else task.scan

    def rewriting(*arguments):
        iio.imwrite(files[0], plane(60, 200, 3, 1)[0].astype(np.uint8), compress_level=0)
        os.utime(files[0], (0, 0))
        return step(*arguments)

    with (
        mock.patch.object(task, step.__name__, rewriting),
        pytest.raises(RunError, match=r"l\.png changed while"),
    ):
        tilestereo.match(*files, store, (0, 7))
