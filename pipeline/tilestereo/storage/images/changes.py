"""Telling that an image has changed, without reading it through again."""

from pathlib import Path

from tilestereo.storage.images.raster import Image

_CORNER = 8  # pixels on a side


def fingerprint(image: Image) -> object:
    """Returns what differs once an image has been rewritten: a file's size and time, or an array's corner."""
    place = image.location
    if place is None:
        if image.portable:  # a stored Zarr array, whose corner would cost a chunk
            return None
        with image.open() as read:
            return read(*(slice(0, min(side, _CORNER)) for side in image.shape)).tobytes()
    if not isinstance(place, Path):
        return [probe.look() for probe in image.probes()]
    status = next(path for path in (place, *place.parents) if path.exists()).stat()  # it may lead into a file
    return status.st_size, status.st_mtime_ns
