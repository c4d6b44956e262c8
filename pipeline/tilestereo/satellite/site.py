"""The inputs of a surface model: raw images with their cameras, a geoid and a reference surface."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.limits import MAX_IMAGES, MAX_SIDE
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.ground import (
    Area,
    Camera,
    Look,
    footprints,
    look_of,
    may_overlap,
    window_for,
)
from tilestereo.satellite.layers import ELLIPSOID
from tilestereo.settings import Settings
from tilestereo.stereo.plan import check_window
from tilestereo.storage import projection
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.images.opening import as_image, with_mask
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.rpc_files import read_acquisition
from tilestereo.storage.images.views import Cropped
from tilestereo.storage.paths import Location

_BOUNDS_MARGIN = 128  # ground samples that are read around the bounds, for the pointing and the matcher
_MIDDLE_SIDE = 640  # ground samples of the area on which a dry run measures the time
_DEGREES = 360, 90  # the most that a longitude and a latitude can be
_SURROUNDINGS = 1  # degrees around the images, to which bounds are cut: a map holds only part of the Earth

Bounds = tuple[float, float, float, float]  # west, south, east, north


@dataclass(frozen=True)
class RawImage:
    """The part of an image that may show the site."""

    pixels: Image
    window: Box  # of the file
    camera: Camera  # for that window
    look: Look
    date: datetime | None
    has_mask: bool


@dataclass(frozen=True)
class Site:
    """All that a surface model is made from."""

    images: Sequence[RawImage]
    crs: str
    area: Area | None  # to which the model is held
    geoid: HeightFile | None
    reference: HeightFile | None  # to which the model is moved

    @property
    def datum(self) -> str:
        """What the model's heights are above."""
        geoid = self.geoid and f"the geoid of {PurePath(self.geoid.name).name}"
        if self.reference is None:
            return geoid or ELLIPSOID
        reference = PurePath(self.reference.name).name
        return f"{geoid}, aligned to {reference}" if geoid else f"the datum of {reference}"


def open_site(
    paths: Sequence[Location],
    settings: Settings,
    warn: Callable[[str], None],
    mask_arrays: Sequence[Any] = (),
) -> Site:
    """Reads the images' headers and RPCs. An array among `mask_arrays` is the mask of the image in its place.

    Raises:
        InputError: an image has no RPC, the bounds lie outside the images, or a setting makes no sense here.
    """
    refuse_settings_of_a_match(settings)
    if not 2 <= len(paths) <= MAX_IMAGES:
        raise InputError(f"a surface model takes 2 to {MAX_IMAGES} images, not {len(paths)}")
    files = _masks(settings, len(paths))
    masks = [file if array is None else array for file, array in zip_longest(files, mask_arrays)]
    images = [_whole_image(path, mask, settings, warn) for path, mask in zip(paths, masks, strict=True)]
    check_window(settings, images[0].window.shape, images[0].pixels.name)
    if settings.window and settings.dsm.bounds:
        raise InputError("--window and --bounds each name the area: give one of them")
    on_site = _overlapping(images)
    first = images[on_site[0]]
    images = [_beside(image, first) for image in images]
    wanted = settings.dsm
    crs = projection.crs_from(wanted.crs) if wanted.crs else projection.utm_zone_at(*first.look.place)
    if np.isnan(projection.to_map(crs, *first.look.place)).any():
        raise InputError(f"the images lie outside the CRS {projection.crs_name(crs)}")
    if wanted.crs and not projection.is_made_for(crs, *first.look.place):
        warn(f"the CRS {projection.crs_name(crs)} is not made for this place, so it may distort the map")
    area = None
    if wanted.bounds:
        area = _area(wanted.bounds, crs, [images[image] for image in on_site])
        images = [_cropped(image, area, _coarsest_partner(image, images)) for image in images]
    geoid, reference = (HeightFile(path) if path else None for path in (wanted.geoid, wanted.align_to))
    return Site(images, crs, area, geoid, reference)


def held_to_window(site: Site, window: Box, heights: Sequence[float]) -> Site:
    """Returns the site with the area that a window of the first image shows, at any of these heights."""
    camera = site.images[0].camera
    part = camera._replace(rpc=camera.rpc.moved(-window.top, -window.left), shape=window.shape)
    return replace(site, area=_around(site.crs, footprints(part, heights)))


def middle_of(site: Site, image: int) -> Site:
    """Returns the site held to a small area in the middle of its bounds, or else of what an image shows."""
    look = site.images[image].look
    whole = site.area or _around(site.crs, np.array(look.place))
    x, y = np.reshape(whole.bounds, (2, 2)).mean(axis=0).tolist()
    area = Area(site.crs, (x, y, x, y)).grown(0, _MIDDLE_SIDE * look.ground_sample)
    images = [_cropped(each, area, _coarsest_partner(each, site.images)) for each in site.images]
    return replace(site, images=images, area=area)


def _around(crs: str, place: Array) -> Area:
    """Returns the area of a map that holds some longitudes and latitudes, (2, ...)."""
    x, y = projection.to_map(crs, *place.reshape(2, -1))
    return Area(crs, (float(x.min()), float(y.min()), float(x.max()), float(y.max())))


def refuse_settings_of_a_match(settings: Settings) -> None:
    """Raises InputError for a setting that only a rectified pair has a use for."""
    if settings.range is not None:
        raise InputError("a surface model takes no range of disparities: its tie points bound the heights")
    if settings.calibration or settings.rectify:
        raise InputError("a surface model is rectified by its RPCs, so it takes no calibration or rectify")
    if settings.input.split is not None:
        raise InputError(
            "a surface model takes no split frame: each image needs a file and an RPC of its own"
        )
    if settings.fill.nearer != "auto":
        raise InputError("a surface model takes no fill.nearer: the cameras say which side is nearer")


def _masks(settings: Settings, images: int) -> Sequence[str | None]:
    """Returns each image's mask. Those of a match's two views go to the first two images."""
    of_views = [settings.left_mask, settings.right_mask]
    masks = settings.dsm.masks
    if not masks:
        return [*of_views, *[None] * (images - 2)]
    if any(of_views):
        raise InputError("give either --mask for each image, or --left-mask and --right-mask")
    if len(masks) != images:
        raise InputError(
            f"{images} images need as many masks, not {len(masks)}: give none for an image without"
        )
    return masks


def _whole_image(path: Location, mask: Any, settings: Settings, warn: Callable[[str], None]) -> RawImage:
    """Opens an image with its mask and its RPC."""
    raster = as_image(path, str(path), settings.input, settings.reads_colour)
    acquisition = read_acquisition(path)
    if max(raster.shape) > MAX_SIDE:
        raise InputError(f"{raster.name} is over the limit of {MAX_SIDE:,} px a side")
    camera = Camera(raster.name, acquisition.rpc, raster.shape)
    pixels = with_mask(raster, mask, settings, raster.name, warn)
    return RawImage(
        pixels, Box(0, 0, *raster.shape), camera, look_of(camera), acquisition.date, mask is not None
    )


def _overlapping(images: Sequence[RawImage]) -> list[int]:
    """Returns which images may overlap another, or else all. A stray one must not decide the map."""
    numbers = list(range(len(images)))
    if len(images) == 2:
        return numbers

    def has_partner(own: int) -> bool:
        return any(may_overlap(images[own].camera, images[other].camera) for other in numbers if other != own)

    return list(filter(has_partner, numbers)) or numbers


def _beside(image: RawImage, first: RawImage) -> RawImage:
    """Returns an image whose longitudes go on from the first's, even across the date line."""
    rpc = image.camera.rpc
    turns = round((first.camera.rpc.long_off - rpc.long_off) / 360)
    camera = image.camera._replace(rpc=rpc.model_copy(update={"long_off": rpc.long_off + 360 * turns}))
    return replace(image, camera=camera)


def _area(bounds: Bounds, crs: str, images: Sequence[RawImage]) -> Area:
    """Returns the bounds on the map. They are in its own units if they meet the images so, and else degrees.

    Raises:
        InputError: they are out of order, or fewer than two images show them.
    """
    west, south, east, north = bounds
    may_be_degrees = (np.abs(np.reshape(bounds, (2, 2))) <= _DEGREES).all()
    crosses_date_line = may_be_degrees and west - east > 180
    given = " ".join(f"{edge:.12g}" for edge in bounds)
    if not ((west < east or crosses_date_line) and south < north):
        raise InputError(f"the bounds {given} are out of order: give west, south, east and north")
    readings = [] if crosses_date_line else [Area(crs, bounds)]
    if may_be_degrees:
        readings += _from_degrees((west, south, east + 360 * crosses_date_line, north), crs, images)
    for area in readings:
        if sum(window_for(image.camera, area).area > 0 for image in images) >= 2:
            return area
    camera = images[0].camera
    place = footprints(camera, [camera.rpc.height_off])
    x, y = projection.to_map(crs, *place)
    raise InputError(
        f"the bounds {given} lie outside the images: {camera.name} covers about "
        f"{x.min():.7g} {y.min():.7g} {x.max():.7g} {y.max():.7g} in {projection.crs_name(crs)}, or "
        f"{place[0].min():.4f} {place[1].min():.4f} {place[0].max():.4f} {place[1].max():.4f} in degrees"
    )


def _from_degrees(bounds: Bounds, crs: str, images: Sequence[RawImage]) -> list[Area]:
    """Returns the map's area that holds some bounds in degrees, or none if it is far from the images."""
    place = np.hstack([footprints(image.camera, [image.camera.rpc.height_off])[:, 0] for image in images])
    low, high = np.reshape(np.array(bounds, float), (2, 2))
    turn = 360 * round((place[0, 0] - (low[0] + high[0]) / 2) / 360), 0
    west, south = np.maximum(low + turn, place.min(axis=1) - _SURROUNDINGS).tolist()
    east, north = np.minimum(high + turn, place.max(axis=1) + _SURROUNDINGS).tolist()
    if not (west < east and south < north):
        return []
    return [_around(crs, Area(projection.GEOGRAPHIC, (west, south, east, north)).edge(8))]


def _coarsest_partner(image: RawImage, images: Sequence[RawImage]) -> float:
    """Returns the largest ground sample among an image and those that it can be matched with."""
    most = tuning.MOST_UNLIKE_SAMPLES * image.look.ground_sample
    return max(other.look.ground_sample for other in images if other.look.ground_sample <= most)


def _cropped(image: RawImage, area: Area, ground_sample: float) -> RawImage:
    """Returns the part of an image that may show an area, with room for tie points. It may be empty."""
    window = window_for(image.camera, area)
    if window.area:
        context = area.grown(_BOUNDS_MARGIN * ground_sample, tuning.LEAST_SIDE * ground_sample)
        window = window_for(image.camera, context)
    camera = image.camera._replace(rpc=image.camera.rpc.moved(-window.top, -window.left), shape=window.shape)
    return replace(
        image, pixels=Cropped(image.pixels, window), window=window, camera=camera, look=look_of(camera)
    )
