"""Whether an RPC counts the pixels of an image, or those of the scene that the image was cut from."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from rasterio import Affine

from tilestereo.errors import InputError
from tilestereo.rpc import Rpc
from tilestereo.storage.images.raster import shape_text
from tilestereo.storage.store.georeference import applied

_NEAR_THE_CORNER = 0.1  # of an RPC's scale: makers pad a scene's range of pixels by up to 3 %
_FAR_CLOSER = 0.1
_AXES = ("col", "row")
_CORNERS = (11, 12, 21)  # of a chip; the fourth adds nothing to an affine transform
_MOST_REACH = 2.0  # in an RPC's normalised longitude and latitude, which span its scene from -1 to 1


class Frame(NamedTuple):
    """What an image's header says of its pixels."""

    name: str
    shape: tuple[int, int]
    in_scene: Affine | None  # from the (column, row) of a pixel's corner to those in the scene, for a crop
    chip_in_scene: Affine | None  # the same, if NITF's ICHIPB or an ENVI header gives it


def place_in_scene(transform: Affine, has_crs: bool) -> Affine | None:
    """Returns an image's transform if it gives pixels of a larger scene, and not places on a map.

    Such a one has no CRS and no rotation, and its rows count downwards, while a map's y grows upwards.
    """
    counts_pixels = not has_crs and transform.b == transform.d == 0 and transform.a > 0 and transform.e > 0
    return transform if counts_pixels and not transform.is_identity else None


def chip_in_scene(metadata: Mapping[str, str]) -> Affine | None:
    """Returns the transform from a chip's pixels to its scene's, if its metadata pairs their corners."""
    try:
        chip, scene = (
            np.array([[float(metadata[f"ichip_{image}_{axis}_{at}"]) for axis in _AXES] for at in _CORNERS])
            for image in ("op", "fi")
        )
        return Affine(*np.linalg.solve(np.column_stack([chip, np.ones(3)]), scene).T.ravel())
    except (KeyError, ValueError):
        return None


def _cropped(rpc: Rpc, in_scene: Affine) -> Rpc:
    """Returns a scene's RPC for a crop. A transform counts from a pixel's corner, an RPC from its centre."""
    to_crop = ~in_scene
    on_rows_and_columns = [(to_crop.e, to_crop.d, to_crop.f), (to_crop.b, to_crop.a, to_crop.c)]
    return rpc.moved(0.5, 0.5).corrected(on_rows_and_columns).moved(-0.5, -0.5)


def geom_for_image(rpc: Rpc, frame: Frame, scene: tuple[int, int] | None, source: str) -> Rpc:
    """Returns an image's RPC, given that in its .geom file, which is always the whole scene's.

    Raises:
        InputError: If the image is not the whole scene, of shape `scene`, and does not say which part it is.
    """
    if frame.shape == scene:
        return rpc
    if frame.in_scene:
        return _cropped(rpc, frame.in_scene)
    if scene is None:
        return rpc
    raise InputError(
        f"{source} is for a scene of {shape_text(scene)} px, but {frame.name} has {shape_text(frame.shape)} "
        "and does not say where in the scene it lies: give it a transform in the scene's pixels and no CRS, "
        "as with `gdal_edit -a_ullr LEFT TOP RIGHT BOTTOM`"
    )


def _range_corner(rpc: Rpc, side: int) -> tuple[float, float]:
    """Returns the row and the column at which an RPC's range of pixels starts (-1) or ends (1)."""
    corner = [rpc.line_off + side * abs(rpc.line_scale), rpc.samp_off + side * abs(rpc.samp_scale), 1]
    row, column = np.array(rpc.correction) @ corner
    return float(row), float(column)


def first_pixel(rpc: Rpc) -> tuple[float, float]:
    """Returns the row and the column at which an RPC's range of pixels starts: about 0 for a whole scene."""
    return _range_corner(rpc, -1)


def for_image(rpc: Rpc, frame: Frame, source: str) -> Rpc:
    """Returns an image's RPC, given the one in it or beside it, but for that of a .geom.

    GDAL's own tools move the RPC with a crop, so that its range of pixels starts above and left of the image.
    Others leave the scene's RPC, whose range starts at 0, and put the crop's origin in the transform.
    For an image that is only resized, the end of that range tells the same.

    Raises:
        InputError: If the image has an origin or a scale, and it is unclear whether the RPC allows for it.
    """
    if frame.chip_in_scene:  # GDAL reports it, and does not apply it
        return _cropped(rpc, frame.chip_in_scene)
    if frame.in_scene is None:
        return rpc
    in_scene = frame.in_scene
    size = frame.shape[::-1]
    size_in_scene = np.multiply(size, (in_scene.a, in_scene.e))
    if max(abs(in_scene.c), abs(in_scene.f)) > 1:  # some products count from 1
        start = first_pixel(rpc)[::-1]
        miss_if_left = math.hypot(*start)
        miss_if_moved = math.hypot(*applied(in_scene, *start))
        change = f"a crop from column {in_scene.c:g}, row {in_scene.f:g}"
    elif math.dist(size, size_in_scene) > 1:
        end = _range_corner(rpc, 1)[::-1]
        miss_if_left = math.dist(end, size_in_scene)
        miss_if_moved = math.dist(end, size)
        change = f"resampled to pixels of {in_scene.a:g} x {in_scene.e:g}"
    else:
        return rpc
    near = _NEAR_THE_CORNER * max(abs(rpc.line_scale), abs(rpc.samp_scale))
    if miss_if_moved <= min(miss_if_left, near):
        return rpc
    if miss_if_left < min(near, _FAR_CLOSER * miss_if_moved):
        return _cropped(rpc, in_scene)
    raise InputError(
        f"{frame.name} is {change}, and it is unclear whether the RPC in {source} is its own or that of the "
        "image it was made from: make it with `gdal_translate -srcwin` or `-outsize`, or, if the RPC is its "
        "own, run `gdal_edit -unsetgt` on it"
    )


def check_coverage(rpc: Rpc, frame: Frame, source: str) -> None:
    """Raises InputError if the image reaches far beyond the ground for which the RPC was made."""
    rows, columns = np.meshgrid(*([0, side - 1] for side in frame.shape))
    longitude, latitude = rpc.localise(rows, columns, rpc.height_off)
    reach = np.abs([(longitude - rpc.long_off) / rpc.long_scale, (latitude - rpc.lat_off) / rpc.lat_scale])
    if not reach.max() <= _MOST_REACH:  # also for NaN
        raise InputError(
            f"the RPC in {source} does not cover the {shape_text(frame.shape)} px of {frame.name}: "
            "it is damaged, or belongs to another image, crop or resolution"
        )
