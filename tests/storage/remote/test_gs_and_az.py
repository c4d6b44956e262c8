"""Images and stores on Google Cloud Storage and Azure: on small servers that ask for no credentials."""

import sys

import numpy as np
import pytest

import tilestereo
from support.clouds import BlobService, CloudStorage
from support.command import call, refusal
from support.servers import connected, files_below, pixels_of, upload
from support.stores import assert_same_bits
from support.web import Answer, serving
from tilestereo.errors import InputError
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.paths import location, remove_folder

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module", params=["gs", "az"])
def server(request):
    with serving({"gs": CloudStorage, "az": BlobService}[request.param]()) as server:
        server.scheme = request.param
        environment = {
            "STORAGE_EMULATOR_HOST": server.url,
            "AZURE_STORAGE_CONNECTION_STRING": f"BlobEndpoint={server.url}/account",
        }
        with connected(environment):
            yield server


@pytest.fixture(scope="module")
def root(server, images):
    """A bucket with the images in the folder `in`."""
    return upload(images, location(f"{server.scheme}://bucket/in")).parent


def test_every_form(form, root, views):
    np.testing.assert_array_equal(pixels_of(f"{root}in/{form}"), views[0])


def test_a_world_file_is_found(root):
    assert as_image(f"{root}in/left.tif", "left").georeference.transform.c == 100


def test_an_image_needs_no_right_to_list(server, root, monkeypatch):
    answer = server.answer

    def without_listings(request):
        is_listing = "prefix" in request.query or "delimiter" in request.query
        return Answer(403) if is_listing or "theirs" in request.path else answer(request)

    monkeypatch.setattr(server, "answer", without_listings)
    assert as_image(f"{root}in/left.tif", "left").georeference.transform.c == 100
    with pytest.raises(InputError, match="access is denied"):
        as_image(f"{root}theirs/left.tif", "left")


def test_ranges(root):
    (root / "digits").write_bytes(b"0123456789")
    parts = [(root / "digits").read_range(start, start + 4) for start in (0, 3, 8, 10)]
    assert parts == [b"0123", b"3456", b"89", b""]


def test_only_the_named_folder_is_removed(root):
    for key in "tree/a[1]/b/c", "tree/a[1]/d", "tree/a1/keep", "tree/a[1]-more/keep":
        (root / key).write_bytes(b"x")
    remove_folder(root / "tree/a[1]")
    assert set(files_below(root / "tree")) == {"a1/keep", "a[1]-more/keep"}


@pytest.mark.slow
def test_a_match_from_and_into_a_bucket(root, views, tmp_path):
    words = f"{root}in/left.tif", f"{root}in/right.tif", f"{root}out.zarr"
    settings = {"range": (0, 7), "tile": 160}
    assert_same_bits(tilestereo.match(*words, settings=settings), tilestereo.match(*views, settings=settings))
    assert not [key for key in files_below(root / "out.zarr") if key.startswith(".")]
    assert "already complete" in call("match", *words, "--range", 0, 7, "--tile", 160, "--workers", 1).stderr
    call("export", words[2], tmp_path / "disparity.pfm")


@pytest.mark.parametrize(
    ("image", "store", "cause"),
    [
        ("in/gone.tif", "bucket/out", "does not exist"),
        ("in", "bucket/out", "is a folder"),
        ("in/left.tif", "bucket/in", "never replaced"),
        ("in/left.tif", "missing/out", "no such bucket"),
    ],
)
def test_refusals(image, store, cause, root):
    with pytest.raises(InputError, match=cause):
        tilestereo.match(f"{root}{image}", f"{root}in/right.tif", f"{root.scheme}://{store}", (0, 7))


@pytest.mark.parametrize(("scheme", "library"), [("gs", "gcsfs.core"), ("az", "adlfs")])
def test_a_missing_extra_is_named(scheme, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"tilestereo.storage.remote.{scheme}", raising=False)
    with connected({}):
        assert f"needs the extra tilestereo[{scheme}]" in refusal("info", f"{scheme}://bucket/out")


def test_azure_needs_an_account():
    with (
        connected({"AZURE_STORAGE_CONNECTION_STRING": "AccountKey;secret"}),
        pytest.raises(InputError) as raised,
    ):
        as_image("az://bucket/left.tif", "left")
    assert "AZURE_STORAGE_ACCOUNT_NAME" in str(raised.value)
    assert "secret" not in str(raised.value)
