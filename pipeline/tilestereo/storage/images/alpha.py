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
_RINGING = 1 / 16  # share of opaque by which resampling or lossy compression may disturb flat alpha
_REACH = 3  # pixels from a peak of texture to each of its sides
_LEAST_PEAK = 1.5 / 255  # share of opaque; rounding makes one level of a byte
_MOST_PEAKS = 1 / 20  # in alpha, as a share of the hidden pixels or of the shown ones, if those are fewer


class Alpha(NamedTuple):
    """A band that holds opacity."""

    band: int  # from 0
    is_guess: bool  # whether the format leaves open what the band holds
    shown: float  # about this share of the image


def _is_opaque(value: float, dtype: np.dtype[Any]) -> bool:
    """Returns whether a value has all the bits of a usual depth set. A float may miss that by ringing."""
    tolerance = _RINGING if dtype.kind == "f" else 0
    return any(math.isclose(value, 2**bits - 1, rel_tol=tolerance) for bits in _OPAQUE_BITS)


def _has_texture(opacity: Array) -> bool:
    """Returns whether rows of values up to 1 go up and down in between, which no rim or fade does."""
    before, middle, after = opacity[:, : -2 * _REACH], opacity[:, _REACH:-_REACH], opacity[:, 2 * _REACH :]
    height = np.maximum(middle - np.maximum(before, after), np.minimum(before, after) - middle)
    is_between = (middle > _RINGING) & (middle < 1 - _RINGING)
    peaks = np.count_nonzero(is_between & (height > _LEAST_PEAK))
    shown = np.count_nonzero(opacity)
    return peaks > _MOST_PEAKS * min(shown, opacity.size - shown)


def as_alpha(
    read_band: Callable[[slice, slice], Array], shape: tuple[int, int], band: int, is_guess: bool = True
) -> Alpha | None:
    """Returns a band as alpha if a sample has no texture and, for a guess, its highest value is opaque.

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
    highest = sample.max()
    may_be_opaque = not is_guess or _is_opaque(highest, first.dtype)
    if sample.any() and (not may_be_opaque or _has_texture(sample / highest)):
        return None
    return Alpha(band, is_guess, np.count_nonzero(sample) / sample.size)
