"""A folder on a server as Zarr sees it."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from zarr.abc.buffer import Buffer
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store

from tilestereo.errors import DeniedError
from tilestereo.storage.remote.path import RemotePath

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")


def _read(file: RemotePath, byte_range: Any) -> bytes:
    """Returns a file, or the range of it that Zarr asks for."""
    if byte_range is None:
        return file.read_bytes()
    if isinstance(byte_range, RangeByteRequest):
        return file.read_range(byte_range.start, byte_range.end)
    size = file.stat().st_size
    start = byte_range.offset if isinstance(byte_range, OffsetByteRequest) else size - byte_range.suffix
    return file.read_range(max(start, 0), size)


def _files_below(folder: RemotePath) -> list[str]:
    """Returns the relative paths of all the files below a folder."""
    names = []
    for name, is_folder in folder.entries():
        names += [f"{name}/{below}" for below in _files_below(folder / name)] if is_folder else [name]
    return names


class RemoteStore(Store):
    """Zarr's store for reading a `RemotePath`, whose retries and messages it shares."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, root: RemotePath, any_format: bool = False) -> None:
        """With `any_format`, metadata to which access is denied counts as missing. A chunk never does."""
        super().__init__(read_only=True)
        self._root = root
        self._any_format = any_format

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RemoteStore) and self._root == other._root

    def __str__(self) -> str:
        return str(self._root)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Buffer | None:
        """Returns a file's bytes, or None if it is missing."""
        file = self._root / key
        try:
            content: Buffer = prototype.buffer.from_bytes(await asyncio.to_thread(_read, file, byte_range))
        except FileNotFoundError:
            return None
        except DeniedError:
            if self._any_format and file.name in _METADATA:
                return None
            raise
        return content

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[tuple[str, Any]]) -> Any:
        """Returns what `get` does, for several ranges."""
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        """Returns whether there is such a file."""
        return await asyncio.to_thread((self._root / key).is_file)

    async def set(self, key: str, value: Buffer) -> None:
        """Refuses to write."""
        self._check_writable()

    async def delete(self, key: str) -> None:
        """Refuses to remove."""
        self._check_writable()

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """Yields the names in a folder."""
        for entry in await asyncio.to_thread((self._root / prefix.rstrip("/")).entries):
            yield entry.name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        """Yields the keys of the files below a folder."""
        folder = prefix.rstrip("/")
        for name in await asyncio.to_thread(_files_below, self._root / folder):
            yield f"{folder}/{name}".lstrip("/")

    def list(self) -> AsyncIterator[str]:
        """Yields the keys of all the files."""
        return self.list_prefix("")
