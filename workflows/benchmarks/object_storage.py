"""The requests and bytes of a match that has its images, its scratch data and its store on S3."""

import contextlib
import logging
import os
import tempfile
import threading
import urllib.request
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from benchmarks import jobs
from benchmarks.jobs import COMMAND, TIMING_RANGE
from benchmarks.report import paragraphs, prose, table
from tilestereo.storage.paths import location

_MEGAPIXELS = 16
_BUCKET = "bucket"
_JOBS = {
    "`balanced`, two workers": ("--workers", "2"),
    "`balanced`, four workers": ("--workers", "4"),
    "`balanced`, two workers, `--memory 768MiB`": ("--workers", "2", "--memory", "768MiB"),
    "`fast`, two workers": ("--workers", "2", "--preset", "fast"),
}


class Request(NamedTuple):
    """One request, as the server saw it."""

    method: str
    path: str
    bytes_up: int  # in its body
    bytes_down: int  # in the body of its answer


@contextlib.contextmanager
def counting_server() -> Iterator[list[Request]]:
    """Serves S3 on loopback, for this process and its children, and yields the growing list of requests."""
    moto: Any = DomainDispatcherApplication(create_backend_app)
    requests: list[Request] = []

    def counting(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        answer = b"".join(moto(environ, start_response))
        sent = int(environ.get("CONTENT_LENGTH") or 0)
        requests.append(Request(environ["REQUEST_METHOD"], environ["PATH_INFO"], sent, len(answer)))
        return [answer]

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, counting, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.port}"
    environment = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "bench"}
    try:
        urllib.request.urlopen(urllib.request.Request(f"{url}/{_BUCKET}", method="PUT")).close()
        with mock.patch.dict(os.environ, environment):
            yield requests
    finally:
        server.shutdown()


def uploaded_mosaic(megapixels: float) -> list[str]:
    """Puts a mosaic in the server's bucket, and returns the URLs of its views."""
    with tempfile.TemporaryDirectory() as folder:
        files = {f"s3://{_BUCKET}/{file.name}": file for file in jobs.mosaic(Path(folder), megapixels)}
        for url, file in files.items():
            location(url).write_bytes(file.read_bytes())
    return list(files)


def object_storage(megapixels: float = _MEGAPIXELS) -> str:
    """Measures the section "Object storage"."""
    pixels = megapixels * 1e6
    rows = []
    with counting_server() as requests:
        pair = uploaded_mosaic(megapixels)
        for number, (name, options) in enumerate(_JOBS.items()):
            requests.clear()
            store = f"s3://{_BUCKET}/{number}.zarr"
            jobs.measure([*COMMAND, "match", *pair, store, "--range", *TIMING_RANGE, *options])
            down = sum(request.bytes_down for request in requests)
            up = sum(request.bytes_up for request in requests)
            rows.append(
                [name, *(f"{each:.1f}" for each in (len(requests) / megapixels, down / pixels, up / pixels))]
            )
    return paragraphs(
        prose(f"""
            `make bench-scale`. The command matches a tiled, deflated TIFF mosaic of the
            [timing pair](#presets), of {megapixels:g} MP, with 128 labels. The images, the scratch data and
            the store are on moto's S3 server, which counts every request and the bytes of its bodies. With
            more workers or a larger image, a worker's [cache](../guide/storage.md#scratch-data-in-a-bucket)
            holds less of what it needs.
        """),
        table(["job", "requests a megapixel", "bytes down a pixel", "bytes up a pixel"], rows),
    )
