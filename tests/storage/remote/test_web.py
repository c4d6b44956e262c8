"""Images on web servers."""

import datetime
import functools
import ipaddress
import itertools
import os
import pickle
import ssl
from pathlib import Path

import numpy as np
import pytest
import tifffile
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import tilestereo
from support.command import call, info, refusal, run
from support.servers import free_port, pixels_of
from support.stores import assert_same_bits, stored
from support.web import Answer, file_in, serving
from tilestereo.errors import InputError
from tilestereo.settings import resolve
from tilestereo.storage.images.opening import as_image, is_same_file
from tilestereo.storage.paths import local_path, location

SECRET = "NeverToBeSeen"
QUERY = f"?key=a%2Fb%3D&signature={SECRET}"


def signed_only(folder, request):
    """Answers as a bucket does to signed URLs: only to GET, and never that a file is missing."""
    answer = file_in(folder, request)
    is_allowed = request.method == "GET" and request.target.endswith(QUERY) and answer.status in (200, 206)
    return answer if is_allowed else Answer(403, request.target.encode())


def without_ranges(folder, request):
    return file_in(folder, request._replace(headers={}))


@pytest.mark.parametrize("answer", [file_in, signed_only, without_ranges])
def test_every_form_on_every_kind_of_server(form, answer, images, views):
    with serving(functools.partial(answer, images)) as server:
        np.testing.assert_array_equal(pixels_of(f"{server.url}/{form}{QUERY}"), views[0])


def test_a_world_file_is_found(images):
    with serving(functools.partial(file_in, images)) as server:
        assert as_image(f"{server.url}/left.tif", "left").georeference.transform.c == 100


def test_files_that_only_the_query_tells_apart(images, views):
    def by_query(request):
        return (
            file_in(images, request._replace(target=request.query["id"]))
            if request.path == "/"
            else Answer(404)
        )

    with serving(by_query) as server:
        urls = [f"{server.url}?id={name}.tif" for name in ("left", "right")]
        assert not is_same_file(*urls)
        np.testing.assert_array_equal([pixels_of(url) for url in urls], views)


def test_without_ranges_a_file_is_downloaded_once_a_run(tmp_path):
    with serving(functools.partial(without_ranges, tmp_path)) as server:
        for seed in 0, 1:
            values = np.random.default_rng(seed).integers(1, 255, (1024, 1024), np.uint8)
            tifffile.imwrite(tmp_path / "a.tif", values, tile=(256, 256))
            image = pickle.loads(pickle.dumps(as_image(f"{server.url}/a.tif", "left")))
            server.requests.clear()
            with image.open() as read:
                np.testing.assert_array_equal(read(slice(0, 1024), slice(0, 1024)), values)
            assert not server.requests


@pytest.mark.parametrize("answer", [file_in, without_ranges])
def test_passing_failures_are_tried_again(answer, images, views):
    turns = itertools.cycle(["busy", "cut", "whole"])

    def unsteady(request):
        found = answer(images, request)
        turn = next(turns) if request.path == "/left.tif" else "whole"
        return Answer(503) if turn == "busy" else found._replace(is_cut_short=turn == "cut")

    with serving(unsteady) as server:
        np.testing.assert_array_equal(pixels_of(f"{server.url}/left.tif"), views[0])


@pytest.mark.parametrize(
    ("status", "cause"), [(404, "does not exist"), (403, "may have expired"), (500, "the server answers 500")]
)
def test_errors_give_the_cause_and_not_the_query(status, cause):
    with (
        serving(lambda request: Answer(status, request.target.encode())) as server,
        pytest.raises(InputError, match=cause) as raised,
    ):
        as_image(f"{server.url}/left.tif{QUERY}", "left")
    assert f"{server.url}/left.tif" in str(raised.value)
    assert SECRET not in str(raised.value)


def test_other_messages_do_not_give_it_either(images, tmp_path):
    url = f"http://127.0.0.1:{free_port()}/left.tif{QUERY}"
    messages = {
        "cannot be reached": refusal("match", url, url, tmp_path / "out"),
        "extra argument": refusal("info", tmp_path, url),
        "can only be read": refusal("match", images / "left.tif", images / "right.tif", url),
    }
    for cause, message in messages.items():
        assert cause in message
        assert SECRET not in message


def test_settings_keep_a_query_but_do_not_show_it():
    url = f"https://127.0.0.1/File.tif{QUERY}"
    given = {"left_mask": url, "calibration": url, "dsm.geoid": url, "dsm.masks": [url]}
    settings = pickle.loads(pickle.dumps(resolve(given)))
    settings = settings.model_copy(update={"dsm": resolve({"dsm": settings.dsm.model_dump()}).dsm})
    for text in settings.left_mask, settings.calibration[0], settings.dsm.geoid, settings.dsm.masks[0]:
        assert location(text) == location(url)
    assert SECRET not in f"{settings!r} {settings.model_dump()} {settings.model_dump_json()}"


@pytest.fixture
def tls(tmp_path):
    """A server's context with a new certificate for 127.0.0.1, which lies in cert.pem."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    key_text = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "cert.pem").write_bytes(certificate.public_bytes(pem) + key_text)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem")
    return context


def everything_in(folder):
    return b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())


@pytest.mark.slow
@pytest.mark.cluster
def test_a_match_of_signed_https_urls_on_workers(images, views, tls, tmp_path):
    store = tmp_path / "results/out.zarr"
    with serving(functools.partial(signed_only, images), tls) as server:
        urls = [f"{server.url}/{name}.tif{QUERY}" for name in ("left", "right")]
        words = "match", *urls, store, "--range", 0, 7, "--tile", 160, "--workers", 2
        assert "certificate is not trusted" in refusal(*words)
        stderr = run(*words, env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "cert.pem")}).stderr
    assert_same_bits(stored(store), tilestereo.match(*views, settings={"range": (0, 7), "tile": 160}))
    assert info(store)["inputs"]["left"]["location"] == f"{server.url}/left.tif"
    assert SECRET.encode() not in everything_in(store) + stderr.encode()


def test_a_batch_of_a_web_folder_is_told_to_give_a_list(tmp_path):
    (tmp_path / "scenes").mkdir()
    with serving(functools.partial(file_in, tmp_path)) as server:
        assert "no CSV list" in refusal("batch", f"{server.url}/scenes", tmp_path / "out")


@pytest.mark.slow
def test_a_batch_and_a_report_of_signed_urls(images, views, tmp_path):
    served = tmp_path / "served"
    served.mkdir()
    truth = np.full(views[0].shape, 3, np.float32)
    for name, values in {"left": views[0], "right": views[1], "truth": truth, "mask": truth}.items():
        tifffile.imwrite(served / f"{name}.tif", values)
    results = tmp_path / "results"
    with serving(functools.partial(signed_only, served)) as server:
        left, right, truth, mask = (
            f"{server.url}/{name}.tif{QUERY}" for name in ("left", "right", "truth", "mask")
        )
        (tmp_path / "pairs.csv").write_text(f"name,left,right,truth\none,{left},{right},{truth}\n")
        words = "batch", tmp_path / "pairs.csv", results, "--range", 0, 7, "--workers", 1, "--left-mask", mask
        printed = [call(*words), call(*words)]
        printed.append(call("evaluate", results / "one.zarr", truth, "--json"))
        printed.append(
            call("report", results / "one.zarr", results / "one.html", "--truth", truth, "--left", left)
        )
    assert ",done," in (results / "summary.csv").read_text()
    assert SECRET.encode() not in everything_in(results) + repr(printed).encode()


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("/vsis3/bucket/a.tif", "s3://bucket/a.tif"),
        ("/vsigs/bucket/a.tif", "gs://bucket/a.tif"),
        ("/vsiaz/bucket/a.tif", "az://bucket/a.tif"),
        ("/vsicurl/https://127.0.0.1/a.tif?b=c", "https://127.0.0.1/a.tif?b=c"),
        (Path("/vsicurl/https://127.0.0.1/a.tif"), "https://127.0.0.1/a.tif"),
    ],
)
def test_gdals_paths_are_urls(name, url):
    assert location(name) == location(url)
    with pytest.raises(InputError, match="not supported here"):
        local_path(name)


@pytest.mark.parametrize(
    "name", ["/vsizip/a.zip/b.tif", "/vsimem/a", "/vsicurl?url=a", Path("s3://bucket/a")]
)
def test_what_only_looks_like_a_local_path_is_refused(name):
    with pytest.raises(InputError, match=r"/vsi\w+ paths are not supported|two slashes"):
        location(name)


def test_a_local_folder_may_start_with_vsi():
    assert location("/vsight/a.tif") == Path("/vsight/a.tif")


def test_a_store_can_be_read_from_a_web_server(views, tmp_path):
    tilestereo.match(*views, tmp_path / "out.zarr", (0, 7))
    call("export", tmp_path / "out.zarr", tmp_path / "local.pfm")
    with serving(functools.partial(signed_only, tmp_path)) as server:
        call("export", f"{server.url}/out.zarr{QUERY}", tmp_path / "web.pfm")
    assert (tmp_path / "web.pfm").read_bytes() == (tmp_path / "local.pfm").read_bytes()
