"""Finds and reads a satellite image's RPC, and the time at which the image was taken."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from tilestereo.errors import InputError, TilestereoError, remote_as_input
from tilestereo.rpc import Rpc
from tilestereo.storage.images import rpc_crops, rpc_text
from tilestereo.storage.images.dates import acquisition_time
from tilestereo.storage.images.gdal import check_is_file, open_dataset
from tilestereo.storage.images.raster import printable
from tilestereo.storage.paths import Location, location, seems_file

_TEXT_READERS = {".RPB": rpc_text.read_rpb, "_RPC.TXT": rpc_text.read_rpc_txt}  # by what follows the stem
_DIMAP_STEM = re.compile(r"(?:IMG|DIM)_(?P<product>.+?)(?:_R(?P<row>\d+)C(?P<column>\d+))?")


class Acquisition(NamedTuple):
    """How and when an image was taken."""

    rpc: Rpc  # for the pixels of this very file
    date: datetime | None  # in UTC


def _tags(dataset: Any, domain: str | None = None) -> dict[str, str]:
    """Returns a domain of a rasterio dataset's metadata, with lower-case keys."""
    return {key.lower(): value for key, value in dataset.tags(ns=domain).items()}


def _beside(image: Location, ending: str, stem: str | None = None) -> Location | None:
    """Returns the file with the image's stem, or another, and an ending in upper or lower case, if any."""
    files = (image.with_name((stem or image.stem) + end) for end in (ending.upper(), ending.lower()))
    return next((file for file in files if seems_file(file)), None)


def _dimap_rpc_file(image: Location) -> Location | None:
    """Returns the RPC_*.XML beside a DIMAP product's DIM_*.XML or one of its tiles, if there is one."""
    parts = _DIMAP_STEM.fullmatch(image.stem)
    return _beside(image, ".XML", f"RPC_{parts['product']}") if parts else None


def _check_tile(image: Location, rpc: Rpc, source: str) -> None:
    """Raises InputError if a DIMAP tile has the whole scene's RPC. GDAL moves it only by the DIM_*.XML."""
    parts = _DIMAP_STEM.fullmatch(image.stem)
    if not parts or not parts["row"]:
        return
    for number, start in zip((parts["row"], parts["column"]), rpc_crops.first_pixel(rpc), strict=True):
        if int(number) > 1 and start > -1 and _dimap_rpc_file(image):
            raise InputError(
                f"{source} is one tile of a scene, and where it lies is unknown: that needs a "
                f"DIM_{parts['product']}.XML beside it, which lists the tiles and gives them no overlap"
            )


def _no_rpc(image: Location, name: str) -> InputError:
    """Returns the error for an image for which no RPC was found."""
    xml = _dimap_rpc_file(image) or _beside(image, ".XML")
    if xml and xml != image:
        return InputError(
            f"{name} has no RPC, and GDAL reads none from {xml.name} beside it: that file is damaged or "
            "holds none, or the image is no TIFF or JPEG 2000, or a DIMAP product's files were renamed"
        )
    stem = image.stem
    return InputError(
        f"{name} has no RPC: there is none in the file, and beside it no {stem}.RPB, {stem}_RPC.TXT, "
        f"{stem}.XML, {stem}.geom or DIMAP RPC_*.XML; an orthoimage has none, and gives no heights"
    )


def _rpc_beside(image: Location, frame: rpc_crops.Frame) -> tuple[Rpc, str]:
    """Returns the RPC in a text file beside an image for which GDAL has none, and that file's name."""
    for ending, read in _TEXT_READERS.items():
        if file := _beside(image, ending):
            source = printable(file)
            return rpc_crops.for_image(read(file, source), frame, source), source
    if file := _beside(image, ".geom"):
        source = printable(file)
        keywords = rpc_text.read_keywords(file)
        rpc = rpc_text.geom_rpc(keywords, source)
        return rpc_crops.geom_for_image(rpc, frame, rpc_text.scene_shape(keywords), source), source
    raise _no_rpc(image, frame.name)


def _source_of(dataset: Any, image: Location) -> str:
    """Returns the name of the file from which GDAL has taken a dataset's RPC, as far as it tells."""
    for path in dataset.files[1:]:
        if dataset.driver != "VRT" and re.search(r"(\.RPB|_RPC\.TXT|\.RPC|/RPC_[^/]*\.XML)$", path.upper()):
            return printable(image.with_name(path.rpartition("/")[2]))
    return printable(image)


def _acquisition(image: Location) -> Acquisition:
    """Does the work of `read_acquisition`."""
    name = printable(image)
    check_is_file(image, name)
    with open_dataset(image.absolute(), name) as dataset:
        fields = _tags(dataset, "RPC")
        metadata = _tags(dataset) | _tags(dataset, "IMAGERY")
        in_scene = rpc_crops.place_in_scene(dataset.transform, bool(dataset.crs))
        frame = rpc_crops.Frame(name, dataset.shape, in_scene, rpc_crops.chip_in_scene(metadata))
        source = _source_of(dataset, image)
    if fields:
        rpc = rpc_crops.for_image(rpc_text.rpc_from(fields, source), frame, source)
        _check_tile(image, rpc, name)
    else:
        rpc, source = _rpc_beside(image, frame)
    rpc_crops.check_coverage(rpc, frame, source)
    date = acquisition_time(metadata)
    if date is None and (geom := _beside(image, ".geom")):
        date = acquisition_time(rpc_text.read_keywords(geom))
    return Acquisition(rpc, date)


def read_acquisition(path: str | Location) -> Acquisition:
    """Returns an image's RPC and its time, from the file or from those beside it.

    Raises:
        InputError: If the image cannot be opened or has no RPC, or the RPC is damaged or does not fit it.
    """
    try:
        with remote_as_input():
            return _acquisition(location(path))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror or error}") from None


def has_rpc(image: Location | None) -> bool:
    """Returns whether an image is a file with a usable RPC. None stands for an array."""
    try:
        return image is not None and bool(read_acquisition(image))
    except TilestereoError:
        return False
