"""Real servers on loopback, for the tests."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from unittest import mock

import pytest

from tilestereo.storage.images.opening import as_image
from tilestereo.storage.paths import location
from tilestereo.storage.remote.service import connection

KEY_ID = "AKIAFORTESTSONLY0001"
SECRET = "a/secret+that/must+never/be+seen"


def free_port():
    """Returns a port on loopback that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    """Returns the first true value of `condition()`, and fails if `seconds` pass without one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def process(*arguments, env=None, **options):
    """Yields a process that runs a Python module with `env` added, and kills it afterwards."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(
        command, env=os.environ | (env or {}), stderr=subprocess.DEVNULL, **options
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def s3_server():
    """Starts an S3 server with one bucket, called `bucket`, and yields the environment that reaches it."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def has_bucket():
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(urllib.request.Request(f"{url}/bucket", method="PUT"))

    with process("moto.server", "-H", "127.0.0.1", "-p", port, stdout=subprocess.DEVNULL):
        wait_until(has_bucket)
        yield {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET}


def without_tilestereo(folder):
    """Returns the environment of a process that cannot import tilestereo."""
    folder.mkdir()
    (folder / "tilestereo.py").write_text("raise ImportError('not on this host')")
    return {"PYTHONPATH": str(folder)}


@contextlib.contextmanager
def scheduler(file):
    """Starts a Dask scheduler that cannot import tilestereo, and yields its process and address."""
    env = without_tilestereo(file.with_suffix(".bare"))
    loopback = "--host", "127.0.0.1", "--port", 0, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with process("dask", "scheduler", "--scheduler-file", file, *loopback, env=env) as child:
        wait_until(lambda: file.exists() and file.stat().st_size)
        yield child, json.loads(file.read_text())["address"]


def worker(address, name, *more, **options):
    """Returns a context in which a Dask worker with one thread and 2 GiB serves the scheduler."""
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    usual = "--no-nanny", "--nthreads", 1, "--memory-limit", "2GiB", "--name", name
    return process("dask", "worker", address, *loopback, *usual, *more, **options)


@contextlib.contextmanager
def connected(environment):
    """Meanwhile this process and its children reach servers with these variables."""
    with mock.patch.dict(os.environ, environment):
        connection.cache_clear()
        yield
    connection.cache_clear()


def files_below(folder):
    """Returns the path of every file below a folder on a server, by its relative key."""
    files = {}
    for name, is_folder in folder.entries():
        below = files_below(folder / name) if is_folder else {}
        files |= (
            {f"{name}/{key}": file for key, file in below.items()} if is_folder else {name: folder / name}
        )
    return files


@pytest.fixture(scope="module")
def bucket():
    """An empty bucket on an S3 server that lives as long as the module's tests."""
    with s3_server() as environment, connected(environment):
        yield location("s3://bucket")


def upload(folder, target):
    """Copies a local folder to a folder on a server, and returns that."""
    for file in folder.rglob("*"):
        if file.is_file():
            (target / file.relative_to(folder).as_posix()).write_bytes(file.read_bytes())
    return target


def pixels_of(source):
    """Returns all the pixels of an image."""
    image = as_image(source, "image")
    with image.open() as read:
        return read(*(slice(0, side) for side in image.shape))
