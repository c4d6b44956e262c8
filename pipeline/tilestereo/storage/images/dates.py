"""When a satellite image was taken, from its metadata."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

_NITF_DEFAULT = "20021216151629"  # what GDAL writes into a NITF file for which it is given no time
_OSSIM_KEYS = ("support_data.image_date", "support_data.first_line_time", "support_data.tlc_time")
_PLEIADES_STRIP = re.compile(r"DS_(?:PHR|SPOT)\w\w?_(\d{8})(\d{6})")


def _candidates(metadata: Mapping[str, str]) -> Iterator[str]:
    """Yields the texts that may hold the time, in ISO 8601. Times of processing are not among them."""
    if day := metadata.get("imaging_date"):
        yield f"{day}T{metadata.get('imaging_time', '')}"
        yield day
    yield metadata.get("acquisitiondatetime", "")
    for key in "nitf_stdidc_acquisition_date", "nitf_csdida_time", "nitf_idatim":
        if (stamp := metadata.get(key, "")) != _NITF_DEFAULT:
            yield f"{stamp[:8]}T{stamp[8:]}"
            yield stamp[:8]  # dashes stand for a time of day that is unknown
    with contextlib.suppress(ValueError):  # NITF 2.0
        yield datetime.strptime(metadata.get("nitf_idatim", ""), "%d%H%M%SZ%b%y").isoformat()
    for key in _OSSIM_KEYS:
        yield metadata.get(key, "")
    if strip := _PLEIADES_STRIP.search(metadata.get("gml.root-instance", "") + metadata.get("image_id", "")):
        yield f"{strip[1]}T{strip[2]}"


def acquisition_time(metadata: Mapping[str, str]) -> datetime | None:
    """Returns the time in UTC at which an image was taken, if its metadata, with lower-case keys, has it."""
    for text in _candidates(metadata):
        with contextlib.suppress(ValueError):
            time = datetime.fromisoformat(text.strip())
            time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
            if time.timestamp() > 0:  # GDAL gives 1970 for a time that it cannot read
                return time
    return None
