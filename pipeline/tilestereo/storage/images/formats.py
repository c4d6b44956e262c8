"""Opening the image in a file, whose format is told by its first bytes.

The modules for rarer formats are imported only when one is met, so that they slow down no other start.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from tilestereo.errors import InputError
from tilestereo.settings import Input
from tilestereo.storage.images import tags
from tilestereo.storage.images.array_file import ImageArrayFile, StoredArray, chosen_member, damage_as_input
from tilestereo.storage.images.image_file import ImageFile
from tilestereo.storage.images.pfm import ImagePfm
from tilestereo.storage.images.raster import Raster, printable
from tilestereo.storage.images.truncation import TruncatedError
from tilestereo.storage.images.views import Inverted, upright
from tilestereo.storage.paths import Location

_SIGNATURE_BYTES = 16
_DAMAGED = "truncated or damaged: its header cannot be read"
_REDUCED = 1  # the bit of a TIFF's subfile type that marks a thumbnail or an overview
_INKS = 5  # the photometric interpretation of a TIFF in CMYK
_WIDEST_ROW_OF_BANDS = 64  # a page as narrow may be one row of an array of (y, x, band)
# Formats that GDAL's usual builds do not read, by their signatures.
_UNREAD = {
    rb"....ftyp(hei|hev|mif|msf)": "a HEIF image",
    rb"....ftypavi": "an AVIF image",
    rb"....ftypcrx|FUJIFILMCCD-RAW|IIRO|IIU\0": "a camera's raw file",
    rb"....ftyp|RIFF....AVI |\x1aE\xdf\xa3": "a video",
    rb"\xff\x0a|....JXL ": "a JPEG XL image",
    rb"v/1\x01": "an OpenEXR image",
    rb"P[123]\s": "a Netpbm image in ASCII",
    rb"P[47]\s": "a PBM or PAM image",
    rb"#\?(RADIANCE|RGBE)": "a Radiance HDR image",
    rb"8BPS": "a Photoshop document",
    rb"\x1f\x8b": "a gzip archive",
    rb"\x80[\x02-\x05]": "a pickle",
    rb"version https://": "a Git LFS pointer",
}


class Request(NamedTuple):
    """Which image to take from a file, and how to read it."""

    path: Location  # of the file
    member: str | None  # the name of an array in it
    view: int | None  # 0 or 1 if the file was given as both views
    options: Input
    colour: bool

    def with_gdal(self, part: str | None = None) -> ImageFile:
        """Returns the file, or a part of it as `open_dataset` names one, as GDAL reads it.

        Two bands are the two views, if the file was given as both.
        """
        image = ImageFile(self.path, self.options, self.colour, part)
        if self.view is None or len(image.band_meanings) != 2:
            return image
        one_band = self.options.model_copy(update={"bands": (self.view + 1,)})
        return ImageFile(self.path, one_band, self.colour, part)

    def of_array(self, array: StoredArray, member: str | None = None) -> ImageArrayFile:
        """Returns an array in the file as an image."""
        return ImageArrayFile(self.path, member, array, self.options, self.colour, self.view)


def _jpeg(file: IO[bytes], request: Request) -> Raster:
    """Opens a JPEG, or one view of an MPO file."""
    orientation = tags.exif_orientation(tags.jpeg_exif(file))
    if request.view:
        from tilestereo.storage.images.jpeg import second_view_start

        if start := second_view_start(file):
            orientation = tags.exif_orientation(tags.jpeg_exif(file, start), orientation)
            return upright(ImageFile(request.path, request.options, request.colour, start=start), orientation)
    return upright(request.with_gdal(), orientation)


def _refuse_frames_as_views(file: IO[bytes], request: Request) -> None:
    """Raises InputError if a GIF or a PNG that was given as both views is an animation."""
    if request.view is None:
        return
    from PIL.GifImagePlugin import GifImageFile
    from PIL.PngImagePlugin import PngImageFile

    is_gif = file.read(3) == b"GIF"
    file.seek(0)
    if (GifImageFile if is_gif else PngImageFile)(file).is_animated:
        raise InputError(
            f"{printable(request.path)} is an animation, of which only the first frame is read: "
            "give each view as a file of its own, or both as the pages of a TIFF"
        )


def _png(file: IO[bytes], request: Request) -> Raster:
    """Opens a PNG."""
    _refuse_frames_as_views(file, request)
    return upright(request.with_gdal(), tags.exif_orientation(tags.png_exif(file)))


def _gif(file: IO[bytes], request: Request) -> Raster:
    """Opens a GIF."""
    _refuse_frames_as_views(file, request)
    return _other(file, request)


def _webp(file: IO[bytes], request: Request) -> Raster:
    """Opens a WebP, unless it is an animation, which GDAL cannot decode."""
    if tags.is_animated_webp(file):
        name = printable(request.path)
        raise InputError(f"{name} is an animated WebP, which is not read: give a frame as a PNG or a TIFF")
    return upright(request.with_gdal(), tags.exif_orientation(tags.webp_exif(file)))


def _is_plain_tiff(first: dict[int, int], second: dict[int, int] | None, has_both_views: bool) -> bool:
    """Returns whether a TIFF's first directory is its only image, given the tags of the first two."""
    if first.get(tags.SUBFILE_TYPE, 0) & _REDUCED or tags.SUB_DIRECTORIES in first:
        return False
    if first.get(tags.PHOTOMETRIC) == 0 and tags.DESCRIPTION in first:  # it may be an array of booleans
        return False
    if second:  # a map's overviews are not worth a closer look
        return bool(second.get(tags.SUBFILE_TYPE, 0) & _REDUCED) and not has_both_views
    # The description may be that of an array whose other pages are lost, or have no directories.
    may_be_one_of_many = second is not None or first.get(tags.WIDTH, 0) <= _WIDEST_ROW_OF_BANDS
    return not (tags.DESCRIPTION in first and may_be_one_of_many)


def _page(request: Request, offset: int | None, orientation: int, photometric: int | None) -> Raster:
    """Opens one picture in a TIFF. The other arguments are as in `tiff.Page`."""
    part = None if offset is None else f"GTIFF_DIR:off:{offset}:{{}}"
    if photometric == _INKS:  # GDAL would convert those of 8 bits itself, and lose their alpha
        part = f"GTIFF_RAW:{part or '{}'}"
    image = request.with_gdal(part)
    return upright(Inverted(image, image.black) if image.black else image, orientation)


def _tiff(file: IO[bytes], request: Request) -> Raster:
    """Opens the image in a TIFF, or one of its two views."""
    directories = tags.directories(file)
    first = next(directories, {})
    if _is_plain_tiff(first, next(directories, None), request.view is not None):
        return _page(request, None, first.get(tags.ORIENTATION, tags.UPRIGHT), first.get(tags.PHOTOMETRIC))

    from tilestereo.storage.images import tiff

    found = tiff.image_in(printable(request.path), file, request.view)
    if isinstance(found, tiff.Page):
        of_page = request if found.is_alone else request._replace(view=None)
        return _page(of_page, found.offset, found.orientation, found.photometric)
    image = request.of_array(found)
    if image.shape[1] != first[tags.WIDTH]:  # each page is a row, so its tags are not the image's
        return image
    image.georeference = request.with_gdal().georeference
    return upright(image, first.get(tags.ORIENTATION, tags.UPRIGHT))


def _pfm(_: IO[bytes], request: Request) -> Raster:
    """Opens a PFM file."""
    return ImagePfm(request.path, request.options, request.colour)


def _npy(file: IO[bytes], request: Request) -> Raster:
    """Opens an .npy file."""
    from tilestereo.storage.images.numpy_file import npy_array

    return request.of_array(npy_array(file))


def _zip(file: IO[bytes], request: Request) -> Raster:
    """Opens one array of an .npz file. Any other archive is left to GDAL, which reads KMZ."""
    from tilestereo.storage.images.numpy_file import npz_arrays

    arrays = npz_arrays(file)
    if not arrays:
        return _other(file, request)
    names = [name for name, array in arrays.items() if len(array.shape) > 1]
    member = chosen_member(request.path, names, request.member, request.view)
    return request.of_array(arrays[member], member)


def _netcdf(file: IO[bytes], request: Request) -> Raster:
    """Opens one variable of a NetCDF or HDF5 file."""
    from tilestereo.storage.images.netcdf import NetcdfFile

    is_classic = file.read(3) == b"CDF"
    file.seek(0)
    header = NetcdfFile(request.path, file, is_classic)
    member = chosen_member(request.path, header.image_names(), request.member, request.view)
    return request.of_array(header.array(member, request.view is not None), member)


def _other(file: IO[bytes], request: Request) -> Raster:
    """Opens any other file with GDAL. If that cannot read it, the error names its format where possible."""
    try:
        return request.with_gdal()
    except TruncatedError:
        raise
    except InputError:
        file.seek(0)
        signature = file.read(_SIGNATURE_BYTES)
        name = printable(request.path)
        if not signature:
            raise InputError(f"{name} is empty") from None
        if signature.startswith(b"BM") and not any(signature[6:10]):  # GDAL does not know a short BMP
            is_whole = file.seek(0, os.SEEK_END) >= int.from_bytes(signature[2:6], "little") > 0
            cause = "a kind of BMP that is not read: give a PNG or a TIFF" if is_whole else _DAMAGED
            raise InputError(f"{name} is {cause}") from None
        for pattern, kind in _UNREAD.items():
            if re.match(pattern, signature, re.DOTALL):
                raise InputError(f"{name} is {kind}, which is not read: give a PNG or a TIFF") from None
        raise


_OPENERS: dict[bytes, Callable[[IO[bytes], Request], Raster]] = {
    rb"\xff\xd8\xff": _jpeg,
    rb"\x89PNG": _png,
    rb"GIF8": _gif,
    rb"RIFF....WEBP": _webp,
    rb"II[*+]\0|MM\0[*+]": _tiff,
    rb"P[Ff]\s": _pfm,
    rb"\x93NUMPY": _npy,
    rb"PK\x03\x04": _zip,
    rb"CDF[\x01\x02\x05]|\x89HDF": _netcdf,
}


def open_file(request: Request) -> Raster:
    """Returns the image in a file that exists. Raises InputError if it cannot be read, or is no image."""
    path = request.path
    if isinstance(path, Path) and not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied")
    with path.open("rb") as file:
        signature = file.read(_SIGNATURE_BYTES)
        file.seek(0)
        matching = (each for pattern, each in _OPENERS.items() if re.match(pattern, signature, re.DOTALL))
        opener = next(matching, _other)
        if request.member and opener not in (_zip, _netcdf):
            raise InputError(f"{path / request.member} does not exist")
        with damage_as_input(f"{printable(path)} is {_DAMAGED}"):
            return opener(file, request)
