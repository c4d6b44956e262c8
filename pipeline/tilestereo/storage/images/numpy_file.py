"""Arrays in NumPy's files, .npy and .npz. Nothing in them is ever unpickled."""

import contextlib
import dataclasses
import functools
import struct
import zipfile
from collections.abc import Iterator
from typing import IO

from numpy.lib import format as npy

from tilestereo.storage.images.array_file import Plain, StoredArray
from tilestereo.storage.images.raw_array import RawArray

_SUFFIX = ".npy"
_ZIP_HEADER = struct.Struct("<26xHH")  # before a member: the lengths of its name and of its extra field
_SEEKING_BYTES = 48 * 2**20  # zipfile skips 16 MiB at a time, which it holds packed and twice unpacked


def _header(file: IO[bytes]) -> tuple[Plain, bool]:
    """Reads the header at a file's position. Returns the array after it, and whether it is reversed."""
    major, _ = npy.read_magic(file)
    read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    return Plain(shape[::-1] if fortran_order else shape, dtype, file.tell()), fortran_order


def npy_array(file: IO[bytes]) -> StoredArray:
    """Returns the array in .npy format that starts at a file's position."""
    plain, fortran_order = _header(file)
    shape = plain.shape[::-1] if fortran_order else plain.shape
    return StoredArray(plain, shape, plain.dtype, fortran_order=fortran_order)


@contextlib.contextmanager
def _open_compressed(member: str, file: IO[bytes]) -> Iterator[RawArray]:
    """Yields a compressed member of an .npz file as an array."""
    with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
        plain, _ = _header(stream)
        yield RawArray(stream, plain.shape, plain.dtype, plain.start)


def _member_array(file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> StoredArray:
    """Returns one array of an .npz file."""
    if member.compress_type == zipfile.ZIP_STORED:  # read in place, since zipfile cannot skip
        file.seek(member.header_offset)
        lengths = _ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))
        file.seek(member.header_offset + _ZIP_HEADER.size + sum(lengths))
        return npy_array(file)
    with archive.open(member) as stream:
        return dataclasses.replace(
            npy_array(stream),
            open=functools.partial(_open_compressed, member.filename),
            sequential=True,
            decoding_bytes=min(_SEEKING_BYTES, 3 * member.file_size),
        )


def npz_arrays(file: IO[bytes]) -> dict[str, StoredArray]:
    """Returns the arrays in a zip archive, by name."""
    with zipfile.ZipFile(file) as archive:
        return {
            member.filename.removesuffix(_SUFFIX): _member_array(file, archive, member)
            for member in archive.infolist()
            if member.filename.endswith(_SUFFIX)
        }
