"""Locks, and the files that killed runs leave."""

import os
import signal
import sys
import time
import uuid
from pathlib import Path
from unittest import mock

import filelock
import psutil
import pytest

import tilestereo
from support.pairs import plane
from support.processes import having, running, stop
from tilestereo.errors import InUseError
from tilestereo.storage import probes
from tilestereo.storage.store import lock
from tilestereo.storage.store.store import Store
from tilestereo.storage.working_folder import temporary_folder, working_folder


def test_the_lock_is_removed_where_an_open_file_cannot_be(tmp_path):
    unlink = Path.unlink

    def as_on_windows(file, missing_ok=False):
        try:
            filelock.FileLock(file, timeout=0).acquire().lock.release()
        except filelock.Timeout:
            raise PermissionError(file) from None
        unlink(file, missing_ok)

    with mock.patch.object(Path, "unlink", as_on_windows), lock.locked_store(tmp_path / "out"):
        with pytest.raises(InUseError), lock.locked_store(tmp_path / "out"):
            pass
        assert list((tmp_path / "out").iterdir())
    assert not list(tmp_path.iterdir())


def test_a_folder_in_use_stays_and_so_does_another_hosts_until_it_is_silent(tmp_path):
    with temporary_folder(tmp_path) as in_use, mock.patch("socket.gethostname", return_value="another"):
        with temporary_folder(tmp_path):
            assert in_use.exists()
        os.utime(in_use / "alive", (0, 0))
        with temporary_folder(tmp_path):
            assert not in_use.exists()
    assert not list(tmp_path.iterdir())


def test_an_export_keeps_its_parts_while_another_host_writes_the_same_file(tmp_path):
    file = tmp_path / "d.tif"
    with working_folder(file) as in_use, mock.patch("socket.gethostname", return_value="another"):
        with working_folder(file):
            assert in_use.exists()
        os.utime(in_use / "alive", (0, 0))
        with working_folder(tmp_path / "other.tif"):
            assert not in_use.exists()


def test_a_folder_without_a_heartbeat_is_judged_by_its_age(tmp_path):
    old = tmp_path / ".tilestereo-file-host-1-1000-a.partial"
    new = tmp_path / f".tilestereo-file-host-1-{int(time.time())}-b.partial"
    old.mkdir()
    new.mkdir()
    with temporary_folder(tmp_path):
        pass
    assert list(tmp_path.iterdir()) == [new]


def test_a_folder_in_use_stays_when_a_container_of_the_same_name_cannot_see_its_process(tmp_path):
    with (
        temporary_folder(tmp_path) as in_use,
        mock.patch("os.readlink", return_value="pid:[1]"),
        mock.patch("psutil.Process", side_effect=psutil.NoSuchProcess(os.getpid())),
        temporary_folder(tmp_path),
    ):
        assert in_use.exists()


CALL = """
import sys, numpy, tilestereo
left = numpy.random.default_rng(0).integers(0, 255, (300, 300), numpy.uint8)
tilestereo.match(left, left, None, (0, 7), settings={"workers": 2, "tile": 100, "scratch": sys.argv[1]})
"""


@pytest.mark.slow
@pytest.mark.cluster
def test_the_temporary_folders_of_a_killed_call_go_with_the_next(tmp_path, monkeypatch):
    system = tmp_path / "system"
    scratch = tmp_path / "scratch"
    for folder in system, scratch:
        folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(system))
    with running([scratch], having(scratch, "*/store/.scratch/*"), [sys.executable, "-c", CALL]) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    for folder in system, scratch:
        assert list(folder.iterdir())
        with temporary_folder(folder):
            pass
        assert not list(folder.iterdir())


def test_a_run_removes_the_partial_files_and_probes_of_a_killed_one(tmp_path):
    store = tmp_path / "out"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    words = *plane(40, 90, 3), store, (0, 7)
    with (
        mock.patch.object(Store, "complete", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        tilestereo.match(*words, settings={"scratch": scratch})
    for name in ".{}", "zarr.{}", "survey/zarr.{}", "flags/c/0/.{}":
        (store / f"{name.format(uuid.uuid4().hex)}.partial").touch()
    (store / "notes.partial").touch()
    probing = [probes.of_folder(folder, lock.private_name(Store(store))) for folder in (store, scratch)]
    for probe in probing:
        probe.__enter__()
    tilestereo.match(*words)
    assert [file.name for file in store.rglob("*.partial")] == ["notes.partial"]
    assert not list(store.glob(".*")) + list(scratch.iterdir())
