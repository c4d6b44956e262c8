"""The right to write a store: one run at a time, and never in a folder that is not ours.

A lock keeps a second run out. Where there are no locks, as on S3, the second run takes over instead.
"""

import contextlib
import errno
import hashlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from tilestereo import cancellation
from tilestereo.errors import InputError, InUseError, remote_as_input
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, check_writable_kind, location
from tilestereo.storage.store.fencing import FencingToken
from tilestereo.storage.store.store import Store

_LOCK = ".tilestereo.lock"  # the system releases it when its process ends, however it ends
# All that a run leaves if it is killed before it has marked the folder as its own.
_LEFTOVER = re.compile(r"\.tilestereo\..+|\.filelock-probe-.+|(zarr)?\..+\.partial")
_IMAGE_SUFFIXES = (".pfm", ".png", ".tif", ".tiff")
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as on some Lustre and NFS mounts


def _check_ownership(path: Location) -> None:
    """Raises InputError unless the path is free, an empty folder, or a store of ours."""
    store = Store(path)
    if not revealed(path).exists():
        if path.suffix.lower() in _IMAGE_SUFFIXES:
            raise InputError(f"STORE is a folder such as out.zarr, not {path.name}: export makes image files")
        return
    if store.attributes() is not None:
        store.checked_attributes()
        return
    if not path.is_dir():
        raise InputError(f"{path} is a file, not a tilestereo store, and is never replaced")
    if not all(_LEFTOVER.fullmatch(entry.name) for entry in path.iterdir()):
        raise InputError(
            f"{path} is not a tilestereo store, or its zarr.json is damaged, and is never replaced"
        )


@contextlib.contextmanager
def locked(folder: Location, check: Callable[[Location], None], what: str) -> Iterator[None]:
    """Locks a folder. If the folder has to be made, it stays only if something is put in it.

    Args:
        folder: the folder to write in.
        check: raises InputError for a folder that must be left alone.
        what: ends the message "cannot write ...".

    Raises:
        InUseError: another run holds the lock.
    """
    check_writable_kind(folder)
    with contextlib.ExitStack() as cleanup:
        try:
            with remote_as_input():
                check(folder)
            if isinstance(folder, Path):
                _lock(folder, cleanup)
        except OSError as error:
            raise InputError(f"cannot write {what}: {error.strerror}") from None
        yield


@contextlib.contextmanager
def locked_store(path: Location) -> Iterator[Store]:
    """Locks a store, and yields it with the token of a candidate."""
    folder = path.resolve()
    with locked(folder, _check_ownership, f"a store at {path}"):
        yield Store(folder, FencingToken.candidate(folder))


def _lock(path: Path, cleanup: contextlib.ExitStack) -> None:
    """Makes the folder if need be, and locks it. `cleanup` unlocks it, and removes it if it stays empty."""
    for folder in reversed([path, *path.parents]):
        if not folder.exists():
            folder.mkdir(exist_ok=True)
            cleanup.callback(remove_if_empty, folder)
    lock = filelock.FileLock(path / _LOCK, timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        if not cancellation.replaces_stuck_attempt():  # which is fenced out instead
            raise InUseError(f"{path} is in use by another run") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    cleanup.callback(_unlock, lock, path / _LOCK)


def _unlock(lock: filelock.BaseFileLock, file: Path) -> None:
    """Releases a lock and removes its file, but never a file that the next run has locked already."""
    try:
        file.unlink(missing_ok=True)
    except PermissionError:  # Windows removes no open file, so there it is safe to do so afterwards
        lock.release()
        with contextlib.suppress(PermissionError):
            file.unlink(missing_ok=True)
    finally:
        lock.release()


def check_store(path: Location) -> None:
    """Raises InputError for what a run would refuse as its store, and touches nothing."""
    check_writable_kind(path)
    with remote_as_input():
        _check_ownership(path)
    if isinstance(path, Path):
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"cannot write a store at {path}: {nearest} is no writable folder")


def remove_if_empty(folder: Path) -> None:
    """Removes a folder, unless something is in it."""
    with contextlib.suppress(OSError):
        folder.rmdir()


def private_name(store: Store) -> str:
    """Returns the name under which this store's runs keep things in a folder that others share."""
    return f"tilestereo-{hashlib.sha256(os.fsencode(str(store.path))).hexdigest()[:16]}"


def scratch_folder(store: Store, scratch_dir: str | None) -> Location:
    """Returns the folder that only this store's runs use: inside `scratch_dir`, or else inside the store."""
    if scratch_dir is None:
        return revealed(store.path / ".scratch")
    return revealed(location(scratch_dir).resolve() / private_name(store))
