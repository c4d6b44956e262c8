"""What GDAL does not tell of a JPEG file: whether it has all its pixels, and where its second view is."""

import io
import re
from typing import IO

import xxhash
from PIL import JpegImagePlugin, MpoImagePlugin
from rasterio.errors import RasterioError
from rasterio.io import MemoryFile

from tilestereo.errors import RemoteError
from tilestereo.storage.images.gdal import gdal_session
from tilestereo.storage.quiet import ignoring

_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = re.compile(rb"\xff+\xd9")
_RESTART = re.compile(rb"\xff+([\xd0-\xd7])")
_FIRST_RESTART = 0xD0
_RESTART_CYCLE = 8
_STRIP_HEIGHT = 64  # rows that are decoded at once
_MP_ENTRIES = 0xB002  # the tag that lists the pictures of an MPO file
_PROBE = bytes(range(0x51, 0xF1, 5))  # any bytes but 0xFF
_LONG_PROBE = 32 * _PROBE  # reaches past the last blocks of grey, which may lie outside the image


def _digest_of_pixels(data: bytes) -> int:
    """Decodes a JPEG strip by strip, whatever libjpeg warns of, and returns a digest of its pixels."""
    digest = xxhash.xxh3_64()
    with gdal_session(strict=False), MemoryFile(data) as file, file.open() as dataset:
        for top in range(0, dataset.height, _STRIP_HEIGHT):
            digest.update(dataset.read(window=((top, top + _STRIP_HEIGHT), (0, dataset.width))))
    return digest.intdigest()


def _restarts_are_in_order(scan: bytes) -> bool:
    """Returns whether no restart marker of a scan has been skipped."""
    markers = b"".join(_RESTART.findall(scan))
    return all(marker == _FIRST_RESTART + number % _RESTART_CYCLE for number, marker in enumerate(markers))


def _lacks_no_data(data: bytes) -> bool:
    """Does the work of `has_all_pixels`, and raises the libraries' errors."""
    file = io.BytesIO(data)
    image = JpegImagePlugin.JpegImageFile(file)  # reads up to the first pixels
    header = data[: file.tell()]
    pixels, *after_the_end = _END_OF_IMAGE.split(data[len(header) :], maxsplit=1)
    if not after_the_end and image.info.get("progressive"):  # whole scans may be lost
        return False
    # Zeros may stand where the rest was never written, and would decode. The data itself may end in one.
    pixels = pixels[: len(pixels.rstrip(b"\0")) + 1]
    scans = pixels.split(_START_OF_SCAN)
    if not all(map(_restarts_are_in_order, scans)):
        return False
    next_restart = bytes([0xFF, _FIRST_RESTART + len(_RESTART.findall(scans[-1])) % _RESTART_CYCLE])
    probed = _RESTART.sub(lambda marker: _PROBE + marker[0], pixels) + _LONG_PROBE + next_restart + _PROBE
    return len({_digest_of_pixels(header + each + b"\xff\xd9") for each in (pixels, probed)}) == 1


def has_all_pixels(data: bytes) -> bool:
    """Returns whether a JPEG holds the data of every block.

    libjpeg warns of harmless padding as it does of lost data, and GDAL passes on only its first warning. So
    bytes are put in wherever the data pauses or ends. They change the picture only if the decoder was short
    of data there.
    """
    try:
        return _lacks_no_data(data)
    except (OSError, RasterioError, SyntaxError):  # the last is Pillow's for a bad header
        return False


def second_view_start(file: IO[bytes]) -> int | None:
    """Returns the offset of an MPO file's second view, or None if the file holds only one.

    Phones add previews and gain maps in the same way, but of another size or number of bands.
    """
    file.seek(0)
    try:
        with ignoring(UserWarning):  # of metadata that is not needed
            image = JpegImagePlugin.jpeg_factory(file)
            if not isinstance(image, MpoImagePlugin.MpoImageFile) or not image.mpinfo:
                return None
            first = image.size, image.mode
            for number, entry in enumerate(image.mpinfo[_MP_ENTRIES][1:], 1):
                image.seek(number)
                if (image.size, image.mode) == first and "Thumbnail" not in entry["Attribute"]["MPType"]:
                    return int(image.offset)
    except RemoteError:
        raise
    except (OSError, SyntaxError, ValueError):
        return None
    return None
