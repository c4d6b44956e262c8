"""Telling alpha from a measured band, such as infrared.

GDAL and tifffile label the last of four bands as alpha whatever it holds, and an array has no labels.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.images.sampling import sample_strips

_OPAQUE_BITS = (1, 8, 10, 11, 12, 14, 15, 16, 31, 32)  # of alpha, in whatever type it is now stored
_OVERSHOOT = 1 / 4  # share of opaque by which resampling may raise alpha that is stored as floats
_PERCENT = 100  # the smallest scale of opacity, but for 0 to 1
_RINGING = 1 / 16  # share of opaque by which lossy compression may disturb flat alpha
_REACH = 2  # pixels from a peak of texture to each of its sides
_LEAST_PEAK = 1.5 / 255  # share of opaque; rounding makes one level of a byte
# Of the pixels between clear and opaque, 8 to 30 % are peaks in a photograph, and under 3 % in soft edges.
_MOST_PEAKS = 1 / 20


class Alpha(NamedTuple):
    """A band that holds opacity."""

    band: int  # from 0
    is_guess: bool  # whether the format leaves open what the band holds
    shown: float  # about this share of the image
    is_crisp: bool = False  # whether a sample of it has opaque pixels, and beside them only clear ones


def _is_full_scale(value: float, dtype: np.dtype[Any]) -> bool:
    """Returns whether a value has all the bits of a usual depth."""
    tolerance = _OVERSHOOT if dtype.kind == "f" else 0
    return any(math.isclose(value, 2**bits - 1, rel_tol=tolerance) for bits in _OPAQUE_BITS)


def _is_code(value: float) -> bool:
    """Returns whether a value looks like the number of a class or the bit of a flag, in a quality band."""
    return value < _PERCENT or math.log2(value).is_integer()


def _has_texture(opacity: Array) -> bool:
    """Returns whether rows of values from 0 to 1 go up and down in between, which no rim or fade does."""
    between = np.where((opacity > _RINGING) & (opacity < 1 - _RINGING), opacity, np.nan)
    before, middle, after = between[:, : -2 * _REACH], between[:, _REACH:-_REACH], between[:, 2 * _REACH :]
    height = np.maximum(middle - np.maximum(before, after), np.minimum(before, after) - middle)
    return bool(np.count_nonzero(height > _LEAST_PEAK) > _MOST_PEAKS * np.count_nonzero(np.isfinite(middle)))


def _holds_opacity(sample: Array, dtype: np.dtype[Any], is_guess: bool) -> bool:
    """Returns whether a sample of a band, (y, x) floats that are not all zero, is one of alpha."""
    highest = sample.max()
    is_mostly_highest = bool(np.median(sample[sample != 0]) == highest)
    if not is_guess:  # declared alpha may be a faint veil, or a matte that is as fine as hair
        return is_mostly_highest or not _has_texture(sample / highest)
    reaches_opaque = _is_full_scale(highest, dtype) or (is_mostly_highest and not _is_code(highest))
    return reaches_opaque and not _has_texture(sample / highest)


def as_alpha(
    read_band: Callable[[slice, slice], Array], shape: tuple[int, int], band: int, is_guess: bool = True
) -> Alpha | None:
    """Returns a band as alpha if a sample of it holds opacity, and else None.

    Args:
        read_band: Reads a window of the band, (y, x), in its own type.
        shape: The image's height and width.
        band: Its index, from 0.
        is_guess: Whether the format leaves open what the band holds.
    """
    strips = sample_strips(read_band, shape)
    first = next(strips)
    if not is_guess and (first == np.iinfo(first.dtype).max).all():  # which saves a pass over a PNG
        return Alpha(band, is_guess, 1)
    sample = np.nan_to_num(np.vstack([first, *strips]).astype(np.float64), posinf=0, neginf=0)
    if sample.any() and not _holds_opacity(sample, first.dtype, is_guess):
        return None
    shown = sample[sample != 0]
    return Alpha(band, is_guess, shown.size / sample.size, is_crisp=np.unique(shown).size == 1)
