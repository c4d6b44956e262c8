"""Maps of disparities, and the masks that pick the pixels to score, read by window from any form of image."""

import contextlib
import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage.images.alpha import as_alpha
from tilestereo.storage.images.array_file import ImageArrayFile
from tilestereo.storage.images.gdal import open_dataset
from tilestereo.storage.images.image_file import ImageFile
from tilestereo.storage.images.mask_values import MASK_OPTIONS, with_tag
from tilestereo.storage.images.masks import Masked
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.pfm import ImagePfm
from tilestereo.storage.images.raster import Image, Raster, Reader, shape_text
from tilestereo.storage.images.sampling import sample_strips
from tilestereo.storage.images.views import Cropped, Inverted
from tilestereo.storage.images.windows import by_window

# The values that mean "unknown" without any tag.
_UNKNOWN_IF_UNSIGNED = (0,)
_UNKNOWN_IF_SIGNED = (-999, -9999, -32768)  # the first is US3D's
_LEAST_SENTINEL = 9999  # px; a disparity as large, of either sign, is unknown unless the images allow it

_KITTI_DIVISOR = 256  # of its 16-bit PNG files
_ASP_BANDS = 3  # x, y and valid


def require_shape(image: Image, shape: tuple[int, int], owner: str = "the store") -> None:
    """Raises an InputError unless the image has the `shape` of `owner`."""
    if image.shape != shape:
        raise InputError(f"{image.name} is {shape_text(image.shape)} px, but {owner} is {shape_text(shape)}")


def _has_chroma(planes: Array) -> bool:
    """Returns whether the bands differ in a window of grey and chroma."""
    return bool((np.abs(planes[1:]) > 0).any())


def _refusing_colour(read: Reader, name: str) -> Reader:
    """Turns a reader of grey and chroma into one of grey, which raises InputError if there is any chroma."""

    def read_grey(rows: slice, columns: slice) -> Array:
        planes = read(rows, columns)
        if _has_chroma(planes):
            raise InputError(f"{name} is in colour, or its bands differ, so it is no map of disparities")
        grey: Array = planes[0]
        return grey

    return read_grey


@contextlib.contextmanager
def open_values(image: Image) -> Iterator[Reader]:
    """Yields a function that reads any window of a mask or a map, as (y, x) with NaN for no data."""
    if isinstance(image, Cropped):
        with open_values(image.source) as read_whole:
            yield lambda rows, columns: read_whole(
                *Box.of_slices((rows, columns)).moved(*image.window[:2]).slices
            )
        return
    if isinstance(image, ImagePfm) and image.band_count == 1:
        # As it is stored: that is faster, and infinity in such a mask is its white, not missing data.
        with image.open_first_band() as read:
            yield read
        return
    with image.open() as read_planes:
        read = _refusing_colour(read_planes, image.name) if image.colour else read_planes
        with by_window(image, read) as read_window:
            yield read_window


def open_mask(source: Any) -> Image:
    """Returns anything that `as_image` takes as a mask, whose brightest pixels are to be scored."""
    return with_tag(as_image(source, "mask", MASK_OPTIONS))


def as_mask(source: Any, shape: tuple[int, int], owner: str = "the store") -> Image:
    """Returns anything that `as_image` takes as a mask, or raises InputError if it has another shape."""
    image = open_mask(source)
    require_shape(image, shape, owner)
    return image


def _stated_sign(image: Image) -> str | None:
    """Returns "x-d" or "x+d" if an image is a file with the tag that `export` writes."""
    if not isinstance(image, ImageFile):
        return None
    with open_dataset(image.location, image.name) as dataset:
        convention = dataset.tags().get("sign_convention")
    if convention is None:
        return None
    return "x+d" if "x +" in convention else "x-d"


def _valid_x_offsets(source: Any, image: Raster) -> Image | None:
    """Returns the x of an image that holds x, y and valid, as Ames Stereo Pipeline's disparities do."""
    if len(image.band_meanings) != _ASP_BANDS or image.dtype.kind not in "if":
        return None
    x, valid = (as_image(source, image.name, Input(bands=(band,))) for band in (1, _ASP_BANDS))
    with image.open() as read:
        is_grey = not any(map(_has_chroma, sample_strips(read, image.shape)))
    with valid.open() as read:
        alpha = as_alpha(read, valid.shape, band=0)
    return Masked(x, valid) if alpha and alpha.is_crisp and not is_grey else None


def _has_two_planes(image: Raster) -> bool:
    """Returns whether an image has two bands of values, and not one with its alpha."""
    has_alpha = "alpha" in image.band_meanings or any(alpha.is_crisp for alpha in image.alphas)
    return len(image.band_meanings) == 2 and not has_alpha


def _divisor_and_offset(image: Raster, given: float | None) -> tuple[float | None, float]:
    """Returns what turns an image's values into pixels. A given divisor replaces only the file's scale."""
    if isinstance(image, ImageFile) and image.packing != (1, 0):
        return given or 1 / image.packing.scale, image.packing.offset
    if isinstance(image, ImageArrayFile) and image.applied_packing and given:
        scale, offset = image.applied_packing
        return given * scale, offset - offset / (given * scale)
    return given, 0


class DisparityMap:
    """Disparities as data sets and other programs store them. It holds no open file.

    Args:
        source: Anything that `as_image` takes.
        name: What messages call an array.
        divisor: What it holds for a disparity of one pixel. The default comes from the file's own scale,
            or else is KITTI's 256 for a 16-bit PNG, and 1 for floats and signed integers.
        option: The option that gives the divisor, for a message.
        unknown: A stored value that means no disparity, beside the usual ones.
        sign: "x-d" or "x+d". The default is the one that the file states, or else the second for
            the three bands of Ames Stereo Pipeline, and the first for any other map.
        reach: How many pixels a disparity may have, if that is known to be more than the map's width.

    Attributes:
        image: The stored values.
        is_kitti_png: Whether it is a 16-bit PNG.
        sign: The one that was given, or else that the file states, if either.
    """

    def __init__(
        self,
        source: Any,
        name: str = "truth",
        divisor: float | None = None,
        option: str = "--divisor",
        unknown: float | None = None,
        sign: str | None = None,
        reach: float = 0,
    ) -> None:
        image = as_image(source, name, colour=True)
        if isinstance(image, Inverted):  # that is only how its numbers are shown
            image = image.source
        x_offsets = _valid_x_offsets(source, image)
        self.image: Image = x_offsets or image
        self._has_two_planes = _has_two_planes(image)
        is_unsigned = image.dtype.kind in "ub"
        is_png = image.location is not None and image.location.suffix.lower() == ".png"
        self.is_kitti_png = is_png and image.dtype == np.uint16
        divisor, self._offset = _divisor_and_offset(image, divisor)
        self._divisor = divisor or (_KITTI_DIVISOR if self.is_kitti_png else None if is_unsigned else 1)
        self._option = option
        # With an offset, a stored 0 is a disparity like any other.
        usual = _UNKNOWN_IF_UNSIGNED if is_unsigned and not self._offset else _UNKNOWN_IF_SIGNED
        self._unknown = usual if unknown is None else (*usual, unknown)
        self._impossible = max(_LEAST_SENTINEL, image.shape[1], reach)
        self.sign = sign or _stated_sign(image)
        self._is_x_plus_d = self.sign == "x+d" if self.sign else x_offsets is not None

    def cropped(self, window: Box) -> Self:
        """Returns a part of the map."""
        part = copy.copy(self)
        part.image = Cropped(self.image, window)
        return part

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads any window, as (y, x) pixels in the sign x - d, or NaN if unknown.

        Raises:
            InputError: The map cannot be read, is in colour, has two bands, or lacks a divisor.
        """
        if self._has_two_planes:
            raise InputError(
                f"{self.image.name} has two bands, such as dx and dy, and does not say what each means: "
                "give the band of disparities alone"
            )
        divisor = self._divisor
        if divisor is None:
            raise InputError(
                f"{self.image.name} holds whole numbers of an unknown scale: "
                f"give {self._option} (1 if they are pixels)"
            )
        with open_values(self.image) as read:

            def read_disparities(rows: slice, columns: slice) -> Array:
                stored = read(rows, columns)
                with np.errstate(over="ignore"):  # of a sentinel
                    disparities: Array = stored / divisor + self._offset
                is_unknown = np.abs(disparities) >= self._impossible
                for unknown in self._unknown:
                    is_unknown |= stored == unknown
                disparities[is_unknown] = np.nan
                return -disparities if self._is_x_plus_d else disparities

            yield read_disparities


def as_truth(
    source: Any, shape: tuple[int, int], divisor: float | None, owner: str = "the store"
) -> DisparityMap:
    """Returns ground truth, or raises InputError unless it has `owner`'s shape."""
    truth = DisparityMap(source, divisor=divisor)
    require_shape(truth.image, shape, owner)
    return truth
