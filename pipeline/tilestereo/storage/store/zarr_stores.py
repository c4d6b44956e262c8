"""Zarr's own handles on folders. A plain match needs none, and so saves the import of Zarr."""

from pathlib import Path
from typing import Any

import zarr.abc.store
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location
from tilestereo.storage.remote.zarr_store import RemoteStore


class _LocalStore(LocalStore):
    """Zarr's store in a folder, which sees what other hosts have written. A hidden chunk would read blank."""

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Buffer | None:
        """Returns a file's bytes, or None if it is missing."""
        revealed(self.root / key)
        return await super().get(key, prototype, byte_range)


def zarr_store(folder: Location, any_format: bool = False) -> zarr.abc.store.Store:
    """Returns Zarr's handle to read a folder. With `any_format`, Zarr is to try each format's file names."""
    if isinstance(folder, Path):
        return _LocalStore(revealed(folder), read_only=True)
    return RemoteStore(folder, any_format)
