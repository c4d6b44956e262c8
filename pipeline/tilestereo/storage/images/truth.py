"""Ground truth and the masks that pick the pixels to score, read by window from any form of image."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.pfm import ImagePfm
from tilestereo.storage.images.raster import Image, Reader, as_floats, shape_text
from tilestereo.storage.images.rows import RowFile
from tilestereo.storage.images.zarr_folder import ImageZarr
from tilestereo.storage.paths import Location

# The values that mean "unknown" without any tag.
_UNKNOWN_IF_UNSIGNED = (0,)
_UNKNOWN_IF_SIGNED = (-999, -9999)  # the first is US3D's

_KITTI_DIVISOR = 256  # of its 16-bit PNG files


def _require_shape(path: Location, image: Image, shape: tuple[int, int], owner: str = "the store") -> None:
    """Raises an InputError unless the image has the `shape` of `owner`."""
    if image.shape != shape:
        raise InputError(f"{path} is {shape_text(image.shape)} px, but {owner} is {shape_text(shape)}")


def _refusing_colour(read: Reader, path: Location) -> Reader:
    """Turns a reader of grey and chroma into one of grey, which raises InputError if there is any chroma."""

    def read_grey(rows: slice, columns: slice) -> Array:
        planes = read(rows, columns)
        if (np.abs(planes[1:]) > 0).any():
            raise InputError(f"{path} is in colour, or its bands differ, so it is no map of disparities")
        grey: Array = planes[0]
        return grey

    return read_grey


@contextlib.contextmanager
def _open_for_random_access(path: Location, image: Image) -> Iterator[Reader]:
    """Yields a reader of the image's grey for which any window is cheap.

    A file that is decoded in whole rows is first copied, unit by unit, to a temporary file of float32.
    """
    if isinstance(image, ImagePfm) and image.band_count == 1:
        # As it is stored: that is faster, and infinity in such a mask is its white, not missing data.
        with image.open_first_band() as read:
            yield read
        return
    height, width = image.shape
    unit_height, unit_width = image.unit
    with image.open() as read_planes:
        read = _refusing_colour(read_planes, path) if image.colour else as_floats(read_planes)
        if isinstance(image, ImagePfm | ImageZarr) or unit_width < width:
            yield read
            return
        with tempfile.TemporaryFile() as file:
            copy = RowFile(file, image.shape)
            columns = slice(0, width)
            for top in range(0, height, unit_height):
                rows = slice(top, min(top + unit_height, height))
                copy.write(rows, columns, read(rows, columns))
            yield copy.read


@contextlib.contextmanager
def open_raster(path: Location, shape: tuple[int, int], owner: str = "the store") -> Iterator[Reader]:
    """Yields a function that reads any window of a mask, as (y, x) floats of grey with NaN for no data.

    Args:
        path: Any file or Zarr folder that `as_image` opens.
        shape: The store's height and width.
        owner: What has that shape, for a message, if it is not the store.

    Raises:
        InputError: If the mask cannot be read, or has another shape.
    """
    image = as_image(path, "mask")
    _require_shape(path, image, shape, owner)
    with _open_for_random_access(path, image) as read:
        yield read


@contextlib.contextmanager
def open_truth(path: Location, shape: tuple[int, int], divisor: float | None) -> Iterator[Reader]:
    """Yields a function that reads any window of ground truth, as (y, x) floats in pixels.

    An unknown disparity is not finite.

    Args:
        path: Any file or Zarr folder that `as_image` opens.
        shape: The store's height and width.
        divisor: What the file holds for a disparity of one pixel. The default is 1 for floats and signed
            integers, and KITTI's 256 for a 16-bit PNG. Other unsigned integers have none.

    Raises:
        InputError: If the truth cannot be read, has another shape, is in colour, or lacks a divisor.
    """
    image = as_image(path, "truth", colour=True)
    _require_shape(path, image, shape)
    with _open_for_random_access(path, image) as read:
        is_unsigned = image.dtype.kind in "ub"
        if divisor is None and is_unsigned:
            if path.suffix.lower() != ".png" or image.dtype != np.uint16:
                raise InputError(
                    f"{path} holds whole numbers of an unknown scale: give --divisor (1 if they are pixels)"
                )
            divisor = _KITTI_DIVISOR
        unknown_values = _UNKNOWN_IF_UNSIGNED if is_unsigned else _UNKNOWN_IF_SIGNED

        def read_disparities(rows: slice, columns: slice) -> Array:
            stored = read(rows, columns)
            disparities: Array = stored / (divisor or 1)
            for unknown in unknown_values:
                np.copyto(disparities, np.nan, where=stored == unknown)
            return disparities

        yield read_disparities
