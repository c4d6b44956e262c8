"""Hosts that remember "no such file" for a minute, as on NFS. Each is a bindfs mount of one folder."""

import contextlib
import subprocess
import sys
import uuid

import distributed
import numpy as np
import pytest

import tilestereo
from support.pairs import plane
from support.servers import scheduler, wait_until
from support.stores import assert_same_bits
from tilestereo.grid import Grid
from tilestereo.storage import probes
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import remove_folder
from tilestereo.storage.scratch import FolderScratch
from tilestereo.storage.store.fencing import FencingToken
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.store import Store

BINDFS = "bindfs", "-f", "-o", "negative_timeout=60"


@pytest.fixture
def server(tmp_path):
    """The folder as the server has it."""
    (tmp_path / "server").mkdir()
    return tmp_path / "server"


@pytest.fixture
def host(server, tmp_path):
    """The folder as another host sees it."""
    mount = tmp_path / "host"
    mount.mkdir()
    with subprocess.Popen([*BINDFS, server, mount]) as bindfs:
        try:
            wait_until(lambda: bindfs.poll() is not None or mount.is_mount())
            assert mount.is_mount()
            yield mount
        finally:
            bindfs.terminate()


def test_the_mount_hides_a_new_file_until_it_is_revealed(server, host):
    assert not (host / "a/b").exists()
    (server / "a").mkdir()
    (server / "a/b").touch()
    assert not (host / "a/b").exists()
    assert revealed(host / "a/b").exists()


def test_a_look_changes_nothing(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(tmp_path)
    for name in "missing", "file/missing", "link/missing", "missing/too":
        assert not revealed(tmp_path / name).exists()
    assert {path.name for path in tmp_path.iterdir()} == {"file", "link"}


def test_a_worker_that_served_the_candidate_accepts_the_owner(server, host):
    candidate = FencingToken.candidate(server)
    FencingToken(host, candidate.value, candidate.predecessor).check()
    candidate.take_over()
    FencingToken(host, candidate.value, None).check()


@pytest.mark.parametrize("key", ["object", "stage/row-0/object"])
@pytest.mark.parametrize("use", ["exists", "open", "remove"])
def test_a_scratch_object_that_was_once_missing(key, use, server, host):
    scratch = FolderScratch(host)
    assert not scratch.exists(key)
    FolderScratch(server).write(key, {"values": np.arange(3)})
    if use == "exists":
        assert scratch.exists(key)
    elif use == "open":
        with scratch.open(key) as arrays:
            assert arrays["values"].tolist() == [0, 1, 2]
    else:
        scratch.remove(key)
        assert not (server / key).exists()


def test_a_folder_that_was_once_missing_is_removed(server, host):
    assert not (host / "scratch").exists()
    (server / "scratch").mkdir()
    remove_folder(host / "scratch")
    assert not (server / "scratch").exists()


def test_metadata_and_chunks_that_were_once_missing(server, host):
    writer = Store(server / "store")
    reader = Store(host / "store")
    assert reader.attributes() is None
    writer.set_attributes({"complete": False})
    assert reader.attributes()["complete"] is False

    windows = [(slice(0, 4), slice(left, left + 4)) for left in (0, 4)]
    assert not reader.holds(windows[0], {"layer": 0})
    writer.require_layers([Layer("layer", "uint8", 0, {})], Grid((4, 8), (4, 4)))
    values = np.arange(16, dtype=np.uint8).reshape(4, 4)
    assert not reader.read_window("layer", windows[0]).any()
    writer.write(windows[0], {"layer": values})
    np.testing.assert_array_equal(reader.read_window("layer", windows[0]), values)
    assert not reader.holds(windows[1], {"layer": 0})
    assert reader.holds(windows[1], writer.write(windows[1], {"layer": values}))


def test_probes_of_an_image_and_a_folder_that_were_once_missing(server, host):
    assert not (host / "image").exists()
    assert not (host / "store").exists()
    (server / "image").write_bytes(b"pixels")
    assert probes.of_file(host / "image").look() == probes.of_file(server / "image").look()
    (server / "store").mkdir()
    with probes.of_folder(server / "store"):
        (probe,) = (server / "store").iterdir()
        probes._write_beside(host / "store" / probe.name)


@contextlib.contextmanager
def worker_on_its_own_host(address, folder):
    """Starts a worker that sees the folder, under the same name, through a mount of its own."""
    script = """
        mkdir "$4" && mount --bind "$1" "$4" && bindfs -o negative_timeout=60 "$4" "$1" &&
        exec "$2" -m dask worker "$3" --no-nanny --nthreads 1 --memory-limit 2GiB \
            --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0
    """
    below = folder.with_name(uuid.uuid4().hex)
    isolated = "unshare", "--mount", "--pid", "--fork", "--kill-child"  # so that bindfs ends with the worker
    with subprocess.Popen(
        [*isolated, "sh", "-c", script, "sh", folder, sys.executable, address, below]
    ) as child:
        try:
            yield
        finally:
            child.kill()


@pytest.mark.slow
@pytest.mark.cluster
def test_a_run_on_two_such_hosts(server, tmp_path):
    pair = plane(200, 300, 3)
    settings = {"range": (0, 7), "tile": 100}
    with (
        scheduler(tmp_path / "cluster.json") as (_, address),
        worker_on_its_own_host(address, server),
        worker_on_its_own_host(address, server),
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        result = tilestereo.match(*pair, server / "out", settings=settings, client=client)
    assert_same_bits(result, tilestereo.match(*pair, settings=settings))
    assert not list((server / "out").rglob(".*"))
