"""S3 with narrow rights and other limits: a proxy in front of a real server imposes them."""

import functools
import os
import pickle

import numpy as np
import pytest
import tifffile

import tilestereo
from support.command import run
from support.servers import connected, files_below, pixels_of, upload
from support.web import Answer, forwarded, serving
from tilestereo.errors import InputError, RemoteError
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.paths import remove_folder

DENIED = Answer(403, b"<Error><Code>AccessDenied</Code></Error>")


@pytest.fixture(scope="module")
def shared_proxy(bucket, images):
    upload(images, bucket / "mine/in")
    with serving(None) as proxy:
        proxy.forward = functools.partial(forwarded, os.environ["AWS_ENDPOINT_URL"])
        with connected({"AWS_ENDPOINT_URL": proxy.url}):
            yield proxy


@pytest.fixture
def proxy(shared_proxy):
    shared_proxy.answer = shared_proxy.forward
    shared_proxy.requests.clear()
    return shared_proxy


def limit_to_prefix(proxy, may_list):
    """Allows only keys below mine/. As on Amazon's S3, access to a missing key is then denied."""

    def answer(request):
        if "list-type" in request.query:
            is_allowed = may_list and request.query["prefix"].startswith("mine/")
        else:
            is_allowed = request.path.startswith("/bucket/mine/") or "delete" in request.query
        found = proxy.forward(request) if is_allowed else DENIED
        return DENIED if found.status == 404 else found

    proxy.answer = answer


@pytest.mark.parametrize("may_list", [False, True])
def test_images_need_rights_only_on_themselves(form, may_list, proxy, views):
    limit_to_prefix(proxy, may_list)
    np.testing.assert_array_equal(pixels_of(f"s3://bucket/mine/in/{form}"), views[0])


@pytest.mark.parametrize("name", ["left.tif", "left ü.png"])
def test_side_files_are_found_without_a_listing(name, proxy):
    limit_to_prefix(proxy, may_list=False)
    assert as_image(f"s3://bucket/mine/in/{name}", "left").georeference.transform.c == 100


def test_a_forbidden_image_is_not_called_missing(proxy):
    limit_to_prefix(proxy, may_list=True)
    with pytest.raises(InputError, match=r"s3://bucket/theirs/left\.tif: access is denied"):
        as_image("s3://bucket/theirs/left.tif", "left")
    with pytest.raises(InputError, match="does not exist"):
        as_image("s3://bucket/mine/in/gone.tif", "left")


def test_a_forbidden_chunk_is_not_read_as_blank(proxy):
    proxy.answer = lambda request: DENIED if request.path.endswith("/c/0/0") else proxy.forward(request)
    with pytest.raises(RemoteError, match="access is denied"):
        pixels_of("s3://bucket/mine/in/left3.zarr")


@pytest.mark.slow
def test_a_store_needs_rights_only_on_its_prefix(proxy, views):
    limit_to_prefix(proxy, may_list=True)
    assert np.median(tilestereo.match(*views, "s3://bucket/mine/out", (0, 7)).disparity[:]) == 3


@pytest.mark.parametrize("may_list", [False, True])
def test_a_worker_opens_a_small_image_in_one_request(may_list, proxy):
    limit_to_prefix(proxy, may_list)
    image = pickle.loads(pickle.dumps(as_image("s3://bucket/mine/in/right.tif", "left")))
    proxy.requests.clear()
    with image.open() as read:
        read(slice(0, 200), slice(0, 300))
    assert [(request.method, request.path) for request in proxy.requests] == [
        ("GET", "/bucket/mine/in/right.tif")
    ]


def test_a_window_of_a_wide_tiff_costs_little_more_than_its_tiles(proxy, bucket, tmp_path):
    values = np.random.default_rng(0).integers(1, 255, (1024, 8192), np.uint8)
    tifffile.imwrite(tmp_path / "wide.tif", values, tile=(256, 256))
    image = as_image(upload(tmp_path, bucket / "wide") / "wide.tif", "left")
    proxy.requests.clear()
    with image.open() as read:
        np.testing.assert_array_equal(read(slice(0, 1024), slice(2048, 4096)), values[:, 2048:4096])
    ranges = [request.headers["range"].removeprefix("bytes=").split("-") for request in proxy.requests]
    assert len(ranges) <= 8
    assert sum(int(last) - int(first) for first, last in ranges) < 1.75 * 1024 * 2048


def test_listings_are_followed_to_their_end(proxy, bucket):
    def short_pages(request):
        is_listing = "list-type" in request.query
        return proxy.forward(
            request._replace(target=f"{request.target}&max-keys=1") if is_listing else request
        )

    proxy.answer = short_pages
    assert as_image("s3://bucket/mine/in/left.tif", "left").georeference.transform.c == 100
    names = {f"{folder}/{file}" for folder in "ab" for file in "cd"}
    for name in names:
        (bucket / "pages" / name).write_bytes(b"")
    assert files_below(bucket / "pages").keys() == names
    remove_folder(bucket / "pages")
    assert not (bucket / "pages").exists()


@pytest.mark.parametrize(
    "refusal",
    [
        DENIED,
        Answer(501, b"<Error><Code>NotImplemented</Code></Error>"),
        Answer(200, b"<DeleteResult><Error><Key>bulk/a</Key><Code>SlowDown</Code></Error></DeleteResult>"),
    ],
)
def test_what_is_not_removed_in_bulk_is_removed_singly(refusal, proxy, bucket):
    (bucket / "bulk/a").write_bytes(b"")
    proxy.answer = lambda request: refusal if "delete" in request.query else proxy.forward(request)
    remove_folder(bucket / "bulk")
    assert not (bucket / "bulk").exists()


def test_no_right_to_remove_is_an_error(proxy, bucket):
    proxy.answer = lambda request: proxy.forward(request) if request.method == "GET" else DENIED
    with pytest.raises(RemoteError, match="access is denied"):
        remove_folder(bucket / "mine/in/left3.zarr")


def test_a_body_that_is_cut_short_is_asked_for_again(form, proxy, views):
    seen = set()

    def cut_at_first(request):
        is_cut = request.method == "GET" and not request.query and request.path not in seen
        (seen.add if is_cut else seen.discard)(request.path)
        return proxy.forward(request)._replace(is_cut_short=is_cut)

    proxy.answer = cut_at_first
    np.testing.assert_array_equal(pixels_of(f"s3://bucket/mine/in/{form}"), views[0])


def test_bodies_that_are_always_cut_short_are_not_called_damage(proxy):
    proxy.answer = lambda request: proxy.forward(request)._replace(is_cut_short=request.method == "GET")
    with pytest.raises(InputError, match="the server's answer was cut short"):
        as_image("s3://bucket/mine/in/left.tif", "left")


@pytest.mark.slow
def test_requester_pays(proxy):
    words = "match", "s3://bucket/mine/in/left.tif", "s3://bucket/mine/in/right.tif", "s3://bucket/paid"
    in_tiles = "--tile", 64, "--workers", 1  # so that there is scratch data to delete
    run(*words, "--range", 0, 7, *in_tiles, env=os.environ | {"FSSPEC_S3_REQUESTER_PAYS": "true"})
    assert {request.method for request in proxy.requests} == {"GET", "HEAD", "PUT", "POST", "DELETE"}
    assert all(request.headers["x-amz-request-payer"] == "requester" for request in proxy.requests)
