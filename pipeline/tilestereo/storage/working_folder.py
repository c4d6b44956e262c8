"""Hidden folders for a file that is being written or for temporary data. Abandoned ones are removed.

A folder's name says which file it is for and which process made it, so no lock is needed.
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
_NAME = re.compile(
    re.escape(_START) + r"(?P<file>\w+)-(?P<host>\w+)-(?P<process>\d+)-(?P<time>\d+)-\w+\.partial"
)
_CLOCK_SLACK = 5  # seconds by which the clock and a process's time of birth may disagree
_HEARTBEAT = "alive"  # a file in a temporary folder, whose time shows other hosts that it is in use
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


def _is_silent(folder: Location) -> bool:
    """Returns whether a folder has a heartbeat, and that has stopped."""
    with contextlib.suppress(OSError):
        if isinstance(folder, Path):
            return time.time() - (folder / _HEARTBEAT).stat().st_mtime > _LONGEST_SILENCE
    return False


def _is_abandoned(folder: Location, file: Location) -> bool:
    """Returns whether a working folder's process has ended. Of another host's, that is inferred."""
    name = _NAME.fullmatch(folder.name)
    if not name:
        return False
    if name["host"] == _host():
        return _has_ended(int(name["process"]), int(name["time"]))
    return name["file"] == _digest(file.name) or _is_silent(folder)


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
            if _is_abandoned(folder, file):
                with contextlib.suppress(OSError, RemoteError):
                    _remove(folder)


@contextlib.contextmanager
def working_folder(file: Location, mode: int = 0o777) -> Iterator[Location]:
    """Yields a new folder beside `file`, by its absolute path, and removes it afterwards."""
    file = file.absolute()
    _remove_abandoned(file)
    owner = f"{_host()}-{os.getpid()}-{math.ceil(time.time())}"
    folder = file.parent / f"{_START}{_digest(file.name)}-{owner}-{uuid.uuid4().hex[:8]}.partial"
    try:
        folder.mkdir(mode)
        yield folder
    finally:
        with signals_deferred():
            _remove(folder)


def _beat(file: Path, stopped: threading.Event) -> None:
    """Touches a file now and then, until it is told to stop."""
    while not stopped.wait(_HEARTBEAT_SECONDS):
        with contextlib.suppress(OSError):
            os.utime(file)


@contextlib.contextmanager
def temporary_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields a folder that only this user can read, in `parent` or the system's place, and then removes it.

    If this process is killed, the next one that makes a folder there removes it.
    """
    nameless = (parent or Path(tempfile.gettempdir())) / uuid.uuid4().hex
    stopped = threading.Event()
    with working_folder(nameless, mode=0o700) as folder:
        assert isinstance(folder, Path)
        (folder / _HEARTBEAT).touch()
        threading.Thread(target=_beat, args=(folder / _HEARTBEAT, stopped), daemon=True).start()
        try:
            yield folder
        finally:
            stopped.set()
            shutil.rmtree(folder, ignore_errors=True)  # a worker that is closing may still remove its own
