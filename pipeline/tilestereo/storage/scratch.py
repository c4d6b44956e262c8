"""Scratch objects: named arrays under a key, written once and atomically, on disk or in memory."""

import contextlib
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tilestereo.errors import ScratchError
from tilestereo.storage.files import replacing

Arrays = Mapping[str, NDArray[Any]]


class Scratch(Protocol):
    def write(self, key: str, arrays: Arrays) -> None: ...

    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        """Arrays that must not be changed. A missing or damaged object is a ScratchError."""

    def exists(self, key: str) -> bool: ...

    def remove(self, key: str) -> None: ...

    def remove_folder(self, prefix: str) -> None: ...


@dataclass(frozen=True)
class MemoryScratch:
    objects: dict[str, Arrays] = field(default_factory=dict)

    def write(self, key: str, arrays: Arrays) -> None:
        self.objects[key] = arrays

    def open(self, key: str) -> contextlib.AbstractContextManager[Arrays]:
        if key not in self.objects:
            raise ScratchError(f"the scratch object {key} is missing")
        return contextlib.nullcontext(self.objects[key])

    def exists(self, key: str) -> bool:
        return key in self.objects

    def remove(self, key: str) -> None:
        self.objects.pop(key, None)

    def remove_folder(self, prefix: str) -> None:
        for key in [key for key in self.objects if key.startswith(prefix + "/")]:
            del self.objects[key]


@contextlib.contextmanager
def _damage_named(path: str | Path | None) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ScratchError(f"the scratch object {path} is missing") from None
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, EOFError, NotImplementedError) as error:
        raise ScratchError(f"the scratch object {path} is damaged ({error})") from None


class _Archive(Arrays):
    """Reads an array, and checks its CRC, only when it is asked for."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __getitem__(self, name: str) -> NDArray[Any]:
        with _damage_named(self._archive.filename):
            dtype, *shape = self._archive.getinfo(name).comment.decode().split()
            return np.frombuffer(self._archive.read(name), dtype).reshape([int(side) for side in shape])

    def __contains__(self, name: object) -> bool:
        return name in self._archive.NameToInfo

    def __iter__(self) -> Iterator[str]:
        return iter(self._archive.NameToInfo)

    def __len__(self) -> int:
        return len(self._archive.NameToInfo)


@dataclass(frozen=True)
class FolderScratch:
    """Each object is an uncompressed zip file. Parsing .npy headers would cost more than reading the arrays."""

    root: Path

    def write(self, key: str, arrays: Arrays) -> None:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, array in arrays.items():
                member = zipfile.ZipInfo(name)
                member.comment = " ".join(map(str, [array.dtype.str, *array.shape])).encode()
                archive.writestr(member, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    @contextlib.contextmanager
    def open(self, key: str) -> Iterator[Arrays]:
        with _damage_named(self.root / key):
            archive = zipfile.ZipFile(self.root / key)
        with archive:
            yield _Archive(archive)

    def exists(self, key: str) -> bool:
        return (self.root / key).exists()

    def remove(self, key: str) -> None:
        (self.root / key).unlink(missing_ok=True)

    def remove_folder(self, prefix: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self.root / prefix)
