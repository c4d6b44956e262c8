"""The few tags that say how to show a picture, from a TIFF file or from the EXIF data in another format.

An ordinary file is read without importing a library for them, which would slow down every start.
"""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import IO, Literal

SUBFILE_TYPE = 254  # not 0 in a thumbnail, an overview, a mask, or a page that is marked as one
WIDTH = 256
PHOTOMETRIC = 262  # 0 if zero is white
DESCRIPTION = 270
ORIENTATION = 274
SUB_DIRECTORIES = 330
UPRIGHT = 1  # the orientation of a picture that is shown as it is stored

_BIG_TIFF = 43  # its version
_SHORT = 3  # the type of a tag of 16 bits
_MOST_TAGS = 4096
_EXIF_PREFIX = b"Exif\0\0"
_LONGEST_EXIF = 2**16  # bytes that are read of it
_PNG_SIGNATURE_BYTES = 8
_RIFF_HEADER_BYTES = 12
_ANIMATION = 2  # the bit among the flags of a WebP


def directories(file: IO[bytes]) -> Iterator[dict[int, int]]:
    """Yields the directories of a TIFF, each as its tags' values. Only a single integer is meaningful.

    A directory that lies beyond the end of the file has no tags, and is the last.
    """
    file.seek(0)
    header = file.read(16)
    order: Literal["little", "big"] = "little" if header.startswith(b"II") else "big"
    word, count_bytes = (8, 8) if int.from_bytes(header[2:4], order) == _BIG_TIFF else (4, 2)
    offset = int.from_bytes(header[word : 2 * word], order)
    size = file.seek(0, io.SEEK_END)
    seen = {0}
    while offset not in seen:
        if offset + count_bytes >= size:
            yield {}
            return
        seen.add(offset)
        file.seek(offset)
        tags = {}
        for _ in range(min(int.from_bytes(file.read(count_bytes), order), _MOST_TAGS)):
            entry = file.read(4 + 2 * word)  # the tag, its type, its count and its value
            value_bytes = 2 if int.from_bytes(entry[2:4], order) == _SHORT else 4
            tags[int.from_bytes(entry[:2], order)] = int.from_bytes(entry[4 + word :][:value_bytes], order)
        offset = int.from_bytes(file.read(word), order)
        yield tags


def exif_orientation(exif: bytes, default: int = UPRIGHT) -> int:
    """Returns the orientation in EXIF data, which is laid out as a TIFF is."""
    first = next(directories(io.BytesIO(exif.removeprefix(_EXIF_PREFIX))), {})
    return first.get(ORIENTATION, default)


def jpeg_exif(file: IO[bytes], start: int = 0) -> bytes:
    """Returns the EXIF data of the JPEG that starts at an offset, or no bytes."""
    file.seek(start + 2)
    while byte := file.read(1):
        if byte != b"\xff":  # padding between two segments
            continue
        while (marker := file.read(1)) == b"\xff":
            pass
        if marker == b"\xda":  # the pixels begin
            break
        segment = file.read(max(0, int.from_bytes(file.read(2)) - 2))
        if marker == b"\xe1" and segment.startswith(_EXIF_PREFIX):
            return segment
    return b""


def png_exif(file: IO[bytes]) -> bytes:
    """Returns a PNG's EXIF data, from before its pixels or after them, or no bytes."""
    file.seek(_PNG_SIGNATURE_BYTES)
    with contextlib.suppress(struct.error):
        while (chunk := struct.unpack(">I4s", file.read(8)))[1] != b"IDAT":
            if chunk[1] == b"eXIf":
                return file.read(min(chunk[0], _LONGEST_EXIF))
            file.seek(chunk[0] + 4, io.SEEK_CUR)
    # The pixels may take thousands of chunks, so the end is searched. The checksum tells a find from chance.
    file.seek(max(0, file.seek(0, io.SEEK_END) - _LONGEST_EXIF))
    before, name, after = file.read().rpartition(b"eXIf")
    length = int.from_bytes(before[-4:])
    is_chunk = zlib.crc32(name + after[:length]) == int.from_bytes(after[length : length + 4])
    return after[:length] if is_chunk else b""


def is_animated_webp(file: IO[bytes]) -> bool:
    """Returns whether a WebP holds frames in place of one picture."""
    file.seek(_RIFF_HEADER_BYTES)
    name, _, flags = struct.unpack("<4sIB", file.read(9))
    return bool(name == b"VP8X" and flags & _ANIMATION)


def webp_exif(file: IO[bytes]) -> bytes:
    """Returns a WebP's EXIF data, or no bytes."""
    file.seek(_RIFF_HEADER_BYTES)
    with contextlib.suppress(struct.error):
        while (chunk := struct.unpack("<4sI", file.read(8)))[0] != b"EXIF":
            file.seek(chunk[1] + chunk[1] % 2, io.SEEK_CUR)
        return file.read(min(chunk[1], _LONGEST_EXIF))
    return b""
