"""From an image's bands to grey and chroma: floats in the input's own units, with NaN for no data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.settings import Input

# The luma weights of ITU-R BT.601, rounded to be exact in binary, so that equal bands give their own value.
_LUMA = (77 / 256, 150 / 256, 29 / 256)

# How many planes of floats the conversion of one window is budgeted, temporaries included.
_FLOAT_PLANES_FOR_GREY = 3
_FLOAT_PLANES_FOR_COLOUR = 7


def chosen_bands(name: str, count: int, alpha: Sequence[int], options: Input) -> list[int]:
    """Returns the indices, from 0, of the bands to match on.

    A grey image ignores `options.bands`, which is then meant for the other view.

    Args:
        name: What messages call the image.
        count: How many bands the image has, alpha included.
        alpha: The indices, from 0, of its alpha bands.
        options: Its `bands` counts from 1. By default all bands but alpha are used.

    Raises:
        InputError: If the image lacks a band that is asked for.
    """
    without_alpha = [band for band in range(count) if band not in alpha]
    if options.bands is None or len(without_alpha) == 1:
        return without_alpha
    if max(options.bands) > count:
        raise InputError(f"{name} has {count} bands, so there is no band {max(options.bands)}")
    return [band - 1 for band in options.bands]


def masking_bands(alpha: Sequence[int], chosen: Sequence[int], options: Input) -> list[int]:
    """Returns those of the `alpha` bands that may hide pixels: none that is matched on."""
    return [] if options.nodata == "none" else [band for band in alpha if band not in chosen]


def cmyk_to_rgb(inks: Array) -> Array:
    """Returns (3, y, x) floats in the inks' own scale, given (4, y, x) cyan, magenta, yellow and black."""
    full = np.iinfo(inks.dtype).max if inks.dtype.kind in "iu" else 1
    light = np.subtract(full, inks, dtype=np.result_type(inks.dtype, np.float32))
    light[3] /= full
    light[:3] *= light[3]
    rgb: Array = light[:3]
    return rgb


def no_data_value(tag: float | None, options: Input) -> float | None:
    """Returns the value that marks missing data, if any: the user's, or by default the image's own `tag`."""
    if isinstance(options.nodata, str):
        return tag if options.nodata == "auto" else None
    return options.nodata


def _is_no_data(bands: Sequence[Array], value: float) -> Array:
    """Returns a (y, x) mask of the pixels that `value` marks as missing.

    0 or 255 in one band is part of a colour, so it must be in all bands. -9999 in one would ruin the grey.
    """
    may_be_part_of_a_colour = bands[0].dtype.kind == "u" or value == 0
    equal = [band == value for band in bands]
    return np.asarray(np.all(equal, axis=0) if may_be_part_of_a_colour else np.any(equal, axis=0))


def _weights(bands: Sequence[Array]) -> Sequence[float]:
    """Returns each band's share of the grey: the luma weights for three bands, else equal shares."""
    return _LUMA if len(bands) == 3 else [1 / len(bands)] * len(bands)


def _with_chroma(grey: Array, bands: Sequence[Array]) -> Array:
    """Returns (3, y, x): the grey, the first band less the grey, and the last band less the grey.

    The chroma is summed from differences between bands, so that equal bands give exactly zero.
    """
    planes = np.zeros((3, *grey.shape), grey.dtype)
    planes[0] = grey
    for chroma, own_band in (planes[1], bands[0]), (planes[2], bands[-1]):
        for band, weight in zip(bands, _weights(bands), strict=True):
            if band is not own_band:
                chroma += weight * np.subtract(own_band, band, dtype=grey.dtype)
    return planes


def may_keep_its_type(bands: Sequence[Array], missing: Sequence[Array], no_data: float | None) -> bool:
    """Returns whether bands, as `to_grey` takes them, are a grey of uint8 or uint16 with data in every pixel.

    Converting that to floats would take a tenth of a fast run's survey.
    """
    if len(bands) != 1 or bands[0].dtype not in (np.uint8, np.uint16):
        return False
    return not any(map(np.any, missing)) and (no_data is None or not (bands[0] == no_data).any())


def to_grey(bands: Sequence[Array], missing: Sequence[Array], no_data: float | None, colour: bool) -> Array:
    """Returns the weighted mean of the bands, with NaN where data is missing or not finite.

    Args:
        bands: (y, x) arrays of one type.
        missing: (y, x) boolean masks, each true where there is no data.
        no_data: A value that marks missing data in the bands.
        colour: Whether to add two planes of chroma.

    Returns:
        A new array in the bands' units: float32, or float64 where their type needs it. It is (y, x), or
        with `colour` (3, y, x): the grey, and the first and the last band less the grey.
    """
    float_type = np.result_type(bands[0].dtype, np.float32)
    weights = _weights(bands)
    masks = list(missing)
    with np.errstate(invalid="ignore", over="ignore"):
        grey: Array = bands[0].astype(float_type, order="C")
        if len(bands) > 1:
            grey *= weights[0]
        for band, weight in zip(bands[1:], weights[1:], strict=True):
            grey += np.multiply(band, weight, dtype=float_type)
        if no_data is not None:
            masks.append(_is_no_data(bands, no_data))
        planes = _with_chroma(grey, bands) if colour else grey
    if bands[0].dtype.kind == "f":
        masks.append(~np.isfinite(grey))
    for mask in masks:
        np.copyto(planes, np.nan, where=mask)
    return planes


def clipped_area(shape: tuple[int, int], unit: tuple[int, int]) -> int:
    """Returns the number of pixels in a window of shape `unit`, clipped to an image of `shape`."""
    return math.prod(map(min, shape, unit))


def reading_bytes(
    shape: tuple[int, int], unit: tuple[int, int], bands: int, dtype: np.dtype[Any], colour: bool
) -> int:
    """Returns the bytes of memory that reading one window and converting it with `to_grey` takes.

    Args:
        shape: The image's height and width.
        unit: The window's height and width.
        bands: How many bands the image has.
        dtype: The type in which the image is stored.
        colour: Whether chroma is read too.
    """
    float_planes = _FLOAT_PLANES_FOR_COLOUR if colour else _FLOAT_PLANES_FOR_GREY
    float_size = np.result_type(dtype, np.float32).itemsize
    bytes_per_pixel = bands * dtype.itemsize + float_planes * float_size
    return clipped_area(shape, unit) * bytes_per_pixel
