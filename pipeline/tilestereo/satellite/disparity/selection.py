"""Says which of a pair's pixels go on to the map, and with what confidence."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.satellite import tuning
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.refine.confidence.log_odds import probability, tempering
from tilestereo.stereo.refine.confidence.tuning import TEMPERING

_NEVER_DRAWN = np.uint8(Flag.NO_DATA | Flag.NO_COUNTERPART | Flag.RANGE_END)
_HOLE = np.uint8(HOLE)
_NO_TEXTURE = np.uint8(Flag.NO_TEXTURE)
_LEVELS = 255  # of a measured pixel's confidence


def to_draw(flags: Array, confidence: Array) -> Array:
    """Returns which pixels of a chunk are drawn.

    Sure pixels are, even if only LEFT sees them: the matcher fills beside a wall better than the map's rays.
    An unsure match among sure ones is mostly a roof that has spread, and one among holes is mostly cloud.
    So it is drawn only where it is the rule, as between two seasons, or where the ground has no texture.
    """
    is_allowed = (flags & _NEVER_DRAWN) == 0
    is_matched = is_allowed & ((flags & _HOLE) == 0)
    is_bare = (flags & _NO_TEXTURE) != 0
    is_sure_match = is_matched & (confidence >= tuning.SURE_MATCH)
    is_sure_fill = is_allowed & ~is_bare & (confidence >= tuning.SURE_FILL)
    is_sure = is_sure_match | is_sure_fill

    with_data = _count_around(flags != Flag.NO_DATA.value)
    has_none_better = is_bare | ~_prevails(is_sure, with_data)
    is_needed = is_matched & _prevails(is_matched, with_data) & has_none_better
    return np.asarray(is_sure | is_needed)


def drawn_confidence(flags: Array, confidence: Array, strength: float) -> Array:
    """Returns uint8: from 1 to 255 for a pixel's own match, and 0 for a disparity from around it.

    Only now is it tempered for the pair's `strength`, which would have hidden the sure pixels from `to_draw`.
    """
    gain, shift = tempering(strength, *TEMPERING)
    middles = ((level + 0.5) / _LEVELS for level in range(_LEVELS))
    tempered = np.array([probability(gain * math.log(each / (1 - each)) + shift) for each in middles])
    levels = _level_of(tempered).take(_level_of(confidence)) + np.uint8(1)
    levels *= (flags & (_HOLE | _NO_TEXTURE)) == 0
    return np.asarray(levels)


def _level_of(confidence: Array) -> Array:
    """Returns uint8: in which of _LEVELS equal steps from 0 to 1 each confidence lies."""
    return np.asarray(np.minimum(confidence * _LEVELS, _LEVELS - 1).astype(np.uint8))


def _prevails(pixels: Array, with_data: Array) -> Array:
    """Returns for each pixel whether a mask holds most of those around it, of which `with_data` counts."""
    side = tuning.SQUARE
    by_square: Array = 2 * _count_around(pixels) >= with_data
    rows, columns = pixels.shape
    return by_square.repeat(side, axis=0).repeat(side, axis=1)[:rows, :columns]


def _count_around(pixels: Array) -> Array:
    """Returns for each square of a mask how many pixels are set in it and in the eight around it."""
    side = tuning.SQUARE
    padded = np.pad(pixels, [(side, side + -length % side) for length in pixels.shape])
    by_column = padded.reshape(-1, side, padded.shape[1]).sum(axis=1, dtype=np.uint8)
    counts = by_column.reshape(len(by_column), -1, side).sum(axis=2)
    return np.asarray(sliding_window_view(counts, (3, 3)).sum(axis=(2, 3)))
