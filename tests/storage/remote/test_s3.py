"""Inputs and stores on a real S3 server."""

import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import s3fs
import xarray
import zarr

import tilestereo
from support.command import COMMAND, call, info, refusal, run
from support.models import assert_same_layers, write_geoid
from support.pairs import plane
from support.servers import KEY_ID, SECRET, files_below, upload, wait_until
from support.stores import assert_same_bits, stored
from tilestereo.storage.images.image_file import ImageFile
from tilestereo.storage.paths import location

pytestmark = pytest.mark.cluster
LEFT, RIGHT = plane(200, 300, 3)
SETTINGS = {"range": (0, 7), "tile": 160}


@pytest.fixture(scope="module")
def uploaded(bucket, tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(2, 0, 100, 0, -2, 900)}
    for name, view, driver in ("l ü#%20.tif", LEFT, "GTiff"), ("r.png", RIGHT, "PNG"):
        with rasterio.open(folder / name, "w", driver, 300, 200, 1, dtype="uint8", **place) as file:
            file.write(view, 1)
    for file in folder.iterdir():
        (bucket / "in" / file.name).write_bytes(file.read_bytes())
    return "s3://bucket/in/l ü#%20.tif", "s3://bucket/in/r.png"


def objects(folder):
    """Returns the content of every object below a folder, by its relative key."""
    return {key: file.read_bytes() for key, file in files_below(folder).items()}


def downloaded(folder, target):
    for key, content in objects(folder).items():
        (target / key).parent.mkdir(parents=True, exist_ok=True)
        (target / key).write_bytes(content)
    return target


@pytest.mark.slow
def test_the_same_bits_and_no_credential(bucket, uploaded, tmp_path):
    words = "match", *uploaded, "s3://bucket/out.zarr/", "--range", 0, 7, "--tile", 160, "--workers", 2
    stderr = run(*words).stderr
    assert stderr.splitlines()[-1].startswith("done"), stderr
    copy = downloaded(bucket / "out.zarr", tmp_path / "copy.zarr")
    assert_same_bits(stored(copy), tilestereo.match(LEFT, RIGHT, settings=SETTINGS))
    assert xarray.open_zarr(copy).x[0] == 101
    assert not list(copy.rglob(".*"))
    everything = b"".join(objects(bucket / "out.zarr").values()) + stderr.encode()
    assert KEY_ID.encode() not in everything
    assert SECRET.encode() not in everything

    assert info("s3://bucket/out.zarr")["inputs"]["left"]["location"] == uploaded[0]
    call("export", "s3://bucket/out.zarr", tmp_path / "d.pfm")
    (bucket / "out.zarr/flags/c/0/0").unlink()
    assert "lost or damaged" in refusal("export", "s3://bucket/out.zarr", tmp_path / "e.pfm")


@pytest.mark.slow
def test_only_the_named_store_is_ever_changed(bucket):
    for key in "mine/a1/flags/keep", "mine/a[1]-more/keep":
        (bucket / key).write_bytes(b"precious")
    for overwrite in False, True:
        result = tilestereo.match(LEFT, RIGHT, "s3://bucket/mine/a[1]", (0, 7), overwrite=overwrite)
        assert np.median(result.disparity[50:60]) == 3
    for taken in "mine", "mine/a1", "mine/a1/flags/keep":
        with pytest.raises(tilestereo.InputError, match="never replaced"):
            tilestereo.match(LEFT, RIGHT, f"s3://bucket/{taken}", (0, 7), overwrite=True)
    assert list(objects(bucket / "mine").values()).count(b"precious") == 2


def test_side_files_and_a_vrts_sources_are_found(bucket, uploaded):
    source = '<SourceFilename relativeToVRT="1">../in/r.png</SourceFilename>'
    band = f'<VRTRasterBand dataType="Byte" band="1"><SimpleSource>{source}</SimpleSource></VRTRasterBand>'
    (bucket / "v/r.vrt").write_bytes(
        f'<VRTDataset rasterXSize="300" rasterYSize="200">{band}</VRTDataset>'.encode()
    )
    with ImageFile(bucket / "v/r.vrt").open() as read:
        np.testing.assert_array_equal(read(slice(0, 200), slice(0, 300)), RIGHT)
    assert ImageFile(location(uploaded[1])).georeference.transform.c == 100  # from r.png.aux.xml


def test_a_zarr_image(bucket, tmp_path):
    zarr.create_array(tmp_path / "left.zarr", data=LEFT)
    upload(tmp_path / "left.zarr", bucket / "left.zarr")
    assert_same_bits(
        tilestereo.match("s3://bucket/left.zarr", RIGHT, None, (0, 7)),
        tilestereo.match(LEFT, RIGHT, None, (0, 7)),
    )


@pytest.mark.slow
@pytest.mark.parametrize("other", [{}, {"range": (0, 5)}])
def test_a_new_run_takes_over_and_the_old_one_stops_writing(other, bucket, uploaded):
    store = bucket / f"taken-{len(other)}"
    words = "match", *uploaded, store, "--range", 0, 7, "--tile", 160, "--workers", 1
    with subprocess.Popen(
        [*COMMAND, *map(str, words)], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as old:
        try:
            # In one request, or the run would be nearly over by then.
            files = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
            wait_until(lambda: any("/boundary/" in key for key in files.find(str(store))))
            os.killpg(old.pid, signal.SIGSTOP)
            owner = (store / ".tilestereo.owner").read_bytes()
            assert "holds another run" in refusal(*words, "--overlap", 3)
            assert (store / ".tilestereo.owner").read_bytes() == owner
            result = tilestereo.match(*uploaded, str(store), settings=SETTINGS | other, overwrite=True)
            before = objects(store)
        finally:
            os.killpg(old.pid, signal.SIGCONT)
        stderr = old.communicate(timeout=120)[1]
    assert old.returncode == 1
    assert (
        stderr.splitlines()[-1] == f"tilestereo: another run has taken over {store}, so this one has stopped"
    )
    assert_same_bits(result, tilestereo.match(LEFT, RIGHT, settings=SETTINGS | other))
    assert (result.record["tile_solves_reused"] > 0) == (not other)
    after = objects(store)
    late = after.keys() - before.keys()  # one write may have been under way
    assert len(late) <= 1
    assert all(key.startswith(".scratch/") for key in late)
    assert {key: after[key] for key in before} == before


class BlockingImage:
    """LEFT as an array that sets `reached` when it is read, and then waits for `released`."""

    shape = LEFT.shape
    dtype = LEFT.dtype

    def __init__(self):
        self.reached = threading.Event()
        self.released = threading.Event()

    def __getitem__(self, window):
        self.reached.set()
        assert self.released.wait(120)
        return LEFT[window]


@pytest.mark.slow
@pytest.mark.parametrize("first_to_go_on", ["older", "newer"])
def test_of_two_runs_that_start_together_the_newer_one_finishes(first_to_go_on, bucket):
    store = bucket / first_to_go_on
    images = {"older": BlockingImage(), "newer": BlockingImage()}
    runs = {}
    with ThreadPoolExecutor() as threads:
        for name, left in images.items():
            runs[name] = threads.submit(tilestereo.match, left, RIGHT, str(store), settings=SETTINGS)
            assert left.reached.wait(120)
        images[first_to_go_on].released.set()
        wait_until((store / ".tilestereo.owner").is_file)
        for left in images.values():
            left.released.set()
    assert_same_bits(runs["newer"].result(), tilestereo.match(LEFT, RIGHT, settings=SETTINGS))
    if first_to_go_on == "newer":
        assert "taken over" in str(runs["older"].exception())


@pytest.mark.parametrize(
    ("store", "cause"),
    [
        ("s3://missing/out", "no such bucket"),
        (f"s3://{KEY_ID}:{SECRET}@bucket/out", "never from a URL"),
        (f"s3://bucket/out?X-Amz-Signature={SECRET}", "never from a URL"),
        (f"https://{KEY_ID}:{SECRET}@127.0.0.1/out", "never from a URL"),
        (f"ftp://{KEY_ID}:{SECRET}@127.0.0.1/out", "only s3://"),
        (f"https://127.0.0.1:9/out?signature={SECRET}", "can only be read"),
    ],
)
def test_bad_stores(store, cause, uploaded):
    message = refusal("match", *uploaded, store, "--range", 0, 7)
    assert cause in message
    assert SECRET not in message


def test_bad_images(bucket, uploaded, tmp_path):
    (bucket / "cut.png").write_bytes(location(uploaded[1]).read_bytes()[:9000])
    for name, cause in ("gone.png", "does not exist"), ("cut.png", "truncated"), ("in", "is a folder"):
        with pytest.raises(tilestereo.InputError, match=cause):
            tilestereo.match(LEFT, f"s3://bucket/{name}", None, (0, 7))


@pytest.mark.slow
def test_errors_quote_no_credential(uploaded):
    """The commands run side by side, since each waits for its retries."""
    words = *COMMAND, "match", *uploaded, "s3://bucket/x"
    environments = {
        "no credentials were found": {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""},
        "cannot use s3://bucket/in": {"AWS_ENDPOINT_URL": f"http://me:{KEY_ID}@127.0.0.1:9"},
        "cannot use s3://bucket/": {"AWS_SESSION_TOKEN": f"{SECRET}\nbroken"},
    }
    children = {
        cause: subprocess.Popen(words, env=os.environ | changes, stderr=subprocess.PIPE, text=True)
        for cause, changes in environments.items()
    }
    for cause, child in children.items():
        (stderr,) = child.communicate(timeout=200)[1].splitlines()
        assert child.returncode == 2
        assert cause in stderr
        assert KEY_ID not in stderr
        assert SECRET not in stderr


@pytest.mark.slow
def test_a_surface_model_from_and_into_a_bucket(bucket, small_site, small_model, tmp_path):
    files = *small_site.images, write_geoid(tmp_path / "geoid.tif", lambda x, y: 50)
    for file in files:
        (bucket / "site" / file.name).write_bytes(file.read_bytes())
    *images, geoid = (f"s3://bucket/site/{file.name}" for file in files)
    model = tilestereo.dsm(images, "s3://bucket/dsm.zarr", geoid=geoid)
    assert_same_layers(model.layers, small_model.layers | {"height": small_model.height - 50})
    assert not list(downloaded(bucket / "dsm.zarr", tmp_path / "copy").rglob(".*"))
    assert "already complete" in call("dsm", *images, "s3://bucket/dsm.zarr", "--geoid", geoid).stderr
