"""The right to write a store: one run at a time, and never in a folder that is not ours."""

import contextlib
import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from tilestereo.errors import InputError
from tilestereo.storage.store import INTEGRITY, LAYERS, Store

_LOCK = ".tilestereo.lock"  # the system releases it when its process ends, however it ends
_IMAGE_SUFFIXES = (".pfm", ".png", ".tif", ".tiff")


def _check_ownership(store: Store) -> None:
    if not store.path.exists():
        if store.path.suffix.lower() in _IMAGE_SUFFIXES:
            raise InputError(
                f"STORE is a folder such as out.zarr, not {store.path.name}: export makes image files"
            )
        return
    if store.attributes() is not None:
        store.checked_attributes()
        return
    if not store.path.is_dir():
        raise InputError(f"{store.path} is a file, not a tilestereo store, and is never replaced")
    # All that a run leaves if it is killed before it has marked the folder as its own.
    if any(entry.name != _LOCK and not entry.match("zarr.*.partial") for entry in store.path.iterdir()):
        raise InputError(
            f"{store.path} is not a tilestereo store, or its zarr.json is damaged, and is never replaced"
        )


@contextlib.contextmanager
def claim(path: Path) -> Iterator[Store]:
    """Folders that this makes are removed again if nothing is written in them."""
    store = Store(path.resolve())
    lock = filelock.FileLock(store.path / _LOCK, timeout=0, fallback_to_soft=False)
    with contextlib.ExitStack() as cleanup:
        try:
            _check_ownership(store)
            for folder in reversed([store.path, *store.path.parents]):
                if not folder.exists():
                    folder.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, folder)
            cleanup.enter_context(lock)
        except filelock.Timeout:
            raise InputError(f"{path} is in use by another run") from None
        except OSError as error:
            raise InputError(f"cannot write a store at {path}: {error.strerror}") from None
        cleanup.callback((store.path / _LOCK).unlink, missing_ok=True)
        yield store


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def scratch_folder(store: Store, elsewhere: str | Path | None) -> Path:
    """A folder that only this store's runs use."""
    if elsewhere is None:
        return store.path / ".scratch"
    return Path(elsewhere).resolve() / f"tilestereo-{hashlib.sha256(bytes(store.path)).hexdigest()[:16]}"


def remove_folder(folder: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)


def remove_result(store: Store) -> None:
    """Files that the user has put in the store stay."""
    for name in *LAYERS, INTEGRITY:
        remove_folder(store.path / name)
