"""The variables of an HDF5 file, which is also what a NetCDF-4 file is."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import IO, Any

import h5py

from tilestereo.errors import InputError
from tilestereo.storage.images.array_file import StoredArray
from tilestereo.storage.images.netcdf_classic import Variable

_CACHE_BYTES = 2**20  # for decoded chunks
_CHUNK_COPIES = 3  # in memory while one is decoded: packed, unpacked and unshuffled
_NO_VARIABLE = b"This is a netCDF dimension but not a netCDF variable"  # starts the NAME of such a data set


@contextlib.contextmanager
def _open_dataset(name: str, file: IO[bytes]) -> Iterator[Any]:
    """Yields one data set of a file, or raises InputError if it needs a filter that is not installed."""
    with h5py.File(file, "r", rdcc_nbytes=_CACHE_BYTES) as root:
        dataset = root[name]
        storage = dataset.id.get_create_plist()
        for code, _, _, title in map(storage.get_filter, range(storage.get_nfilters())):
            if not h5py.h5z.filter_avail(code):
                codec = title.decode(errors="replace").partition(";")[0] or f"number {code}"
                raise InputError(f"the variable {name} needs the HDF5 filter {codec}: save it with zlib")
        yield dataset


def _attributes(node: Any) -> dict[str, Any]:
    """Returns the attributes of a group or a data set, but for HDF5's links between dimensions."""
    return {name: node.attrs[name] for name in node.attrs if not name.endswith("_LIST")}


def _variable(name: str, dataset: Any) -> Variable:
    """Returns what a data set's header says."""
    dimensions = tuple(axis[0].name.rpartition("/")[2] if len(axis) else "" for axis in dataset.dims)
    chunk_bytes = math.prod(dataset.chunks) * dataset.dtype.itemsize if dataset.chunks else 0
    array = StoredArray(
        functools.partial(_open_dataset, name),
        dataset.shape or (),
        dataset.dtype,
        dimensions,
        dataset.chunks,
        decoding_bytes=_CACHE_BYTES + _CHUNK_COPIES * chunk_bytes,
    )
    return Variable(array, _attributes(dataset))


def read_header(file: IO[bytes]) -> tuple[dict[str, Variable], dict[str, Any]]:
    """Returns a file's variables by their paths in it, and its global attributes."""
    variables = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            title = node.attrs.get("NAME")
            if not (isinstance(title, bytes) and title.startswith(_NO_VARIABLE)):
                variables[name] = _variable(name, node)

    with h5py.File(file, "r") as root:
        root.visititems(visit)
        return variables, _attributes(root)
