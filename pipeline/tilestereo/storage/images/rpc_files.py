"""Finds and reads a satellite image's RPC, and the time at which the image was taken."""

import math
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from tilestereo.errors import InputError, remote_as_input
from tilestereo.rpc import Rpc
from tilestereo.storage.images import geom, rpc_crops
from tilestereo.storage.images.dates import acquisition_time
from tilestereo.storage.images.gdal import open_dataset
from tilestereo.storage.images.raster import printable
from tilestereo.storage.paths import Location, location

_OFFSETS_AND_SCALES = [
    f"{axis}_{kind}" for axis in ("line", "samp", "lat", "long", "height") for kind in ("off", "scale")
]
_UNITS = re.compile(r"\b(pixels|degrees|meters)\b")  # which follow the numbers in an _RPC.TXT
_TERMS = 20


class Acquisition(NamedTuple):
    """How and when an image was taken."""

    rpc: Rpc  # for the pixels of this very file
    date: datetime | None  # in UTC


def _numbers(fields: Mapping[str, str], key: str, count: int, source: str) -> list[float]:
    """Returns the `count` numbers in one of an RPC's fields, or raises InputError."""
    words = _UNITS.sub("", fields.get(key, "")).split()
    if not words:
        raise InputError(f"the RPC in {source} is incomplete: it lacks {key.upper()}")
    if len(words) != count:
        raise InputError(
            f"the RPC in {source} is damaged: {key.upper()} has {len(words)} values, not {count}"
        )
    numbers = []
    for word in words:
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"the RPC in {source} is damaged: {word!r} in {key.upper()} is not a number")
        numbers.append(number)
    if not any(numbers) and not key.endswith("_off"):
        raise InputError(f"the RPC in {source} is damaged: {key.upper()} is zero")
    return numbers


def _rpc_from(fields: Mapping[str, str], source: str) -> Rpc:
    """Returns the RPC in metadata as GDAL names it, with lower-case keys."""
    values: dict[str, Any] = {key: _numbers(fields, key, 1, source)[0] for key in _OFFSETS_AND_SCALES}
    values |= {key: _numbers(fields, key, _TERMS, source) for key in geom.CUBICS}
    return Rpc(**values)


def _tags(dataset: Any, domain: str | None = None) -> dict[str, str]:
    """Returns a domain of a rasterio dataset's metadata, with lower-case keys."""
    return {key.lower(): value for key, value in dataset.tags(ns=domain).items()}


def read_acquisition(path: str | Location) -> Acquisition:
    """Returns an image's RPC and its time, from the file or from those beside it.

    Raises:
        InputError: If the image cannot be opened or has no RPC, or the RPC is damaged or does not fit it.
    """
    given = location(path)
    name = printable(given)
    file = given.absolute()
    with remote_as_input():
        if not file.is_file():
            fault = "is a folder, not an image file" if file.is_dir() else "does not exist"
            raise InputError(f"{name} {fault}")
        with open_dataset(file, name) as dataset:
            in_scene = rpc_crops.place_in_scene(dataset.transform, bool(dataset.crs))
            frame = rpc_crops.Frame(name, dataset.shape, in_scene)
            fields = _tags(dataset, "RPC")
            metadata = _tags(dataset) | _tags(dataset, "IMAGERY")
        geom_file = given.with_suffix(".geom")
        keywords = geom.read_keywords(geom_file) if geom_file.is_file() else None

    if fields:
        source = name
        rpc = rpc_crops.from_gdal(_rpc_from(fields, source), frame, source)
    elif keywords is not None:
        source = printable(geom_file)
        rpc = _rpc_from(geom.rpc_fields(keywords, source), source)
        rpc = rpc_crops.from_geom(rpc, frame, geom.scene_shape(keywords), source)
    else:
        stem = given.stem
        raise InputError(
            f"{name} has no RPC: there is none in the file, and beside it no {stem}.RPB, {stem}_RPC.TXT, "
            f"{stem}.XML, {stem}.geom or DIMAP RPC_*.XML"
        )
    rpc_crops.check_coverage(rpc, frame, source)
    return Acquisition(rpc, acquisition_time((keywords or {}) | metadata))
