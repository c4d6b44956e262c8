"""Hidden folders for a file that is being written or for temporary data. Abandoned ones are removed.

A folder's name says which process made it, and a heartbeat shows other hosts that it is in use. So no lock
is needed.
"""

import contextlib
import hashlib
import math
import os
import re
import shutil
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import psutil

from tilestereo.errors import RemoteError
from tilestereo.signals import signals_deferred
from tilestereo.storage import assembly
from tilestereo.storage.paths import Location, remove_folder

_START = ".tilestereo-"
_NAME = re.compile(re.escape(_START) + r"\w+-(?P<host>\w+)-(?P<process>\d+)-(?P<time>\d+)-\w+\.partial")
_CLOCK_SLACK = 5  # seconds by which the clock and a process's time of birth may disagree
_HEARTBEAT = "alive"  # a file in the folder, which holds the time at which it was written
_HEARTBEAT_SECONDS = 60
_LONGEST_SILENCE = 3600  # seconds


def _digest(text: str) -> str:
    """Returns a short stand-in for a name of any length."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _host() -> str:
    """Returns a stand-in for this host. A container with process numbers of its own counts as another."""
    namespace = ""
    with contextlib.suppress(OSError):  # only Linux has them
        namespace = Path("/proc/self/ns/pid").readlink().name
    return _digest(socket.gethostname() + namespace)


def _has_ended(process_id: int, alive_at: int) -> bool:
    """Returns whether the process that had this number at this time is gone."""
    try:
        process = psutil.Process(process_id)
        return process.status() == psutil.STATUS_ZOMBIE or process.create_time() > alive_at + _CLOCK_SLACK
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _last_beat(folder: Location) -> float | None:
    """Returns the time of a folder's last heartbeat, or None if it has had none."""
    file = folder / _HEARTBEAT
    with contextlib.suppress(FileNotFoundError):
        return file.stat().st_mtime if isinstance(file, Path) else float(file.read_bytes())
    return None


def _is_abandoned(folder: Location) -> bool:
    """Returns whether a working folder's process has ended. Of another host's, a long silence shows that."""
    name = _NAME.fullmatch(folder.name)
    if not name:
        return False
    made = int(name["time"])
    if name["host"] == _host():
        return _has_ended(int(name["process"]), made)
    beat = _last_beat(folder)
    return time.time() - (made if beat is None else beat) > _LONGEST_SILENCE


def _remove(folder: Location) -> None:
    """Removes a working folder, and any upload that it has begun."""
    assembly.abandon(folder)
    if isinstance(folder, Path):  # so that an interrupted run's workers cannot add to it meanwhile
        with contextlib.suppress(OSError):
            folder = folder.rename(folder.with_stem(f"{folder.stem}x"))
    remove_folder(folder)


def _working_folders(parent: Location) -> list[Location]:
    """Returns what may be working folders, without a look at the many other files that may be there."""
    if isinstance(parent, Path):
        return list(parent.glob(f"{_START}*"))
    return [parent / entry.name for entry in parent.entries(_START)]


def _remove_abandoned(file: Location) -> None:
    """Removes the abandoned working folders beside a file, as far as this user may."""
    with contextlib.suppress(OSError, RemoteError):
        for folder in _working_folders(file.parent):
            with contextlib.suppress(OSError, RemoteError):
                if _is_abandoned(folder):
                    _remove(folder)


def _beat(folder: Location) -> None:
    """Writes a folder's heartbeat. If that fails, so will the work, with a better message."""
    with contextlib.suppress(OSError, RemoteError):
        (folder / _HEARTBEAT).write_bytes(str(time.time()).encode())


@contextlib.contextmanager
def _beating(folder: Location) -> Iterator[None]:
    """Keeps a folder's heartbeat going during the block."""
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(_HEARTBEAT_SECONDS):
            _beat(folder)

    _beat(folder)
    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()  # in a bucket, a late beat would bring the folder back


@contextlib.contextmanager
def working_folder(file: Location, mode: int = 0o777) -> Iterator[Location]:
    """Yields a new folder beside `file`, by its absolute path, and removes it afterwards."""
    file = file.absolute()
    _remove_abandoned(file)
    owner = f"{_host()}-{os.getpid()}-{math.ceil(time.time())}"
    folder = file.parent / f"{_START}{_digest(file.name)}-{owner}-{uuid.uuid4().hex[:8]}.partial"
    try:
        folder.mkdir(mode)
        with _beating(folder):
            yield folder
    finally:
        with signals_deferred():
            _remove(folder)


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields a folder that only this user can read, in `parent` or the system's place, and then removes it.

    If this process is killed, the next one that makes a folder there removes it.
    """
    nameless = (parent or Path(tempfile.gettempdir())) / uuid.uuid4().hex
    with working_folder(nameless, mode=0o700) as folder:
        assert isinstance(folder, Path)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)  # a worker that is closing may still remove its own
