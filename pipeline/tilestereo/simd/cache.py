"""The compiled kernels on disk, in a cache that cannot go stale. Without a writable one, nothing is kept."""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import llvmlite.binding
import platformdirs
import xxhash

from tilestereo.identity import method_digest
from tilestereo.simd.machine_code import MachineCode

_KEY_DIGITS = 16
_CHECKSUM_BYTES = 8
_UNUSED_SECONDS = 30 * 24 * 3600  # after which another folder is removed


@functools.cache
def folder() -> Path:
    """Returns the folder for this code, this Numba and this processor: unlike machines may share a home."""
    key = f"{method_digest()} {metadata.version('numba')} {llvmlite.binding.get_host_cpu_name()}"
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("tilestereo")
    return Path(root, hashlib.sha256(key.encode()).hexdigest()[:_KEY_DIGITS]).absolute()


@functools.cache
def _source_digest(source: str) -> bytes:
    """Returns a digest of a kernel's own file, and of all else that decides its code but not the folder."""
    ignored = "NUMBA_CACHE_DIR", "NUMBA_NUM_THREADS"
    options = sorted(
        item for item in os.environ.items() if item[0].startswith("NUMBA_") and item[0] not in ignored
    )
    features = llvmlite.binding.get_host_cpu_features().flatten()
    target = f"{sys.implementation.cache_tag} {features} {options}"
    return xxhash.xxh3_64_digest(Path(source).read_bytes() + target.encode())


def file_of(name: str, source: str) -> Path:
    """Returns where the kernel of this name, from this source file, is kept."""
    return folder() / f"{name}-{_source_digest(source).hex()}.kernel"


def read(file: Path) -> MachineCode | None:
    """Returns a kernel, or None if its file is missing or damaged."""
    with contextlib.suppress(OSError):
        content = file.read_bytes()
        pickled = content[_CHECKSUM_BYTES:]
        if content[:_CHECKSUM_BYTES] == xxhash.xxh3_64_digest(pickled):
            code: MachineCode = pickle.loads(pickled)
            return code
    return None


def write(file: Path, code: MachineCode) -> None:
    """Keeps a kernel, whole or not at all."""
    pickled = pickle.dumps(code)
    partial = file.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        partial.write_bytes(xxhash.xxh3_64_digest(pickled) + pickled)
        partial.replace(file)


def is_writable() -> bool:
    """Makes the folder if need be, and returns whether kernels can be kept in it."""
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    return folder().is_dir() and os.access(folder(), os.W_OK)


@contextlib.contextmanager
def claimed(file: Path, waits: bool) -> Iterator[bool]:
    """Keeps other processes from compiling a kernel meanwhile. Yields False if one is, unless it `waits`."""
    import filelock

    with contextlib.ExitStack() as held:
        is_ours = True
        try:
            lock = filelock.FileLock(
                file.with_suffix(".lock"), timeout=-1 if waits else 0, fallback_to_soft=False
            )
            held.enter_context(lock)
        except filelock.Timeout:
            is_ours = False
        except OSError:  # a file system without locks, on which some work is then done twice
            pass
        yield is_ours


@functools.cache
def remove_unused() -> None:
    """Marks this folder as used, and removes those beside it that no run has used for a month."""
    with contextlib.suppress(OSError):
        os.utime(folder())
    with contextlib.suppress(OSError):
        for other in folder().parent.iterdir():
            is_ours = re.fullmatch(f"[0-9a-f]{{{_KEY_DIGITS}}}", other.name) and other != folder()
            if is_ours and time.time() - other.lstat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)
