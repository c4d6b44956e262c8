"""The hidden folder beside a file that is being written, and the removal of those that killed writers left.

A folder's name says which file it is for and which process made it, so no lock is needed.
"""

import contextlib
import hashlib
import math
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator

import psutil

from tilestereo.errors import RemoteError
from tilestereo.signals import signals_deferred
from tilestereo.storage.paths import Location, remove_folder

_NAME = re.compile(r"\.tilestereo-(?P<file>\w+)-(?P<host>\w+)-(?P<process>\d+)-(?P<time>\d+)-\w+\.partial")
_CLOCK_SLACK = 5  # seconds by which the clock and a process's time of birth may disagree


def _digest(text: str) -> str:
    """Returns a short stand-in for a name of any length."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _has_ended(process_id: int, alive_at: int) -> bool:
    """Returns whether the process that had this number at this time is gone."""
    try:
        process = psutil.Process(process_id)
        return process.status() == psutil.STATUS_ZOMBIE or process.create_time() > alive_at + _CLOCK_SLACK
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


def _is_abandoned(folder: Location, file: Location) -> bool:
    """Returns whether a working folder's process has ended, or is on another host and writes `file` too."""
    name = _NAME.fullmatch(folder.name)
    if not name:
        return False
    if name["host"] == _digest(socket.gethostname()):
        return _has_ended(int(name["process"]), int(name["time"]))
    return name["file"] == _digest(file.name)


def _remove_abandoned(file: Location) -> None:
    """Removes the abandoned working folders beside a file, as far as this user may."""
    with contextlib.suppress(OSError, RemoteError):
        for entry in file.parent.iterdir():
            if _is_abandoned(entry, file):
                with contextlib.suppress(OSError, RemoteError):
                    remove_folder(entry)


@contextlib.contextmanager
def working_folder(file: Location) -> Iterator[Location]:
    """Yields a new folder beside `file`, by its absolute path, and removes it afterwards."""
    file = file.absolute()
    _remove_abandoned(file)
    owner = f"{_digest(socket.gethostname())}-{os.getpid()}-{math.ceil(time.time())}"
    folder = file.parent / f".tilestereo-{_digest(file.name)}-{owner}-{uuid.uuid4().hex[:8]}.partial"
    try:
        folder.mkdir()
        yield folder
    finally:
        with signals_deferred():
            remove_folder(folder)
