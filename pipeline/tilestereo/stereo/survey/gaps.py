"""Finds the places in a reduced image that have texture but no match, and so deserve a wider search.

Water, cloud and missing data match nowhere, however far they are sought.
"""

from collections.abc import Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.units import NO_DATA


def stands_out(grey: Array, least: float = tuning.FEATURE_CONTRAST) -> Array:
    """Returns which pixels differ from their neighbours both across and down. On a ramp none does.

    Args:
        grey: uint16 (height, width).
        least: The mixed second difference that a pixel must exceed, in the same units.
    """
    signed = grey.astype(np.int32)
    across = signed[:, 1:] - signed[:, :-1]
    darker = np.minimum(grey[:, 1:], grey[:, :-1])
    has_data = np.minimum(darker[1:], darker[:-1]) != NO_DATA
    result = np.zeros(grey.shape, bool)
    result[1:, 1:] = has_data & (np.abs(across[1:] - across[:-1]) > least)
    return result


def is_featureless(grey: Array) -> bool:
    """Returns whether a reduced image has too few pixels with contrast for any reliable match."""
    needed = min(tuning.MIN_GAP_FEATURES, grey.size // tuning.FEATURE_RARITY)
    return bool(np.count_nonzero(stands_out(grey)) < needed)


def is_faint(grey: Array) -> Array:
    """Returns which pixels of a reduced image have few with contrast within AGREEMENT_RADIUS."""
    radius = tuning.AGREEMENT_RADIUS
    features = over_square(np.add, np.pad(stands_out(grey), radius, "reflect").view(np.uint8), radius)
    return features < tuning.FAINT_FEATURES


def inside(is_unmatched: Array) -> Array:
    """Returns which unmatched pixels lie over GAP_INSET from any match."""
    return over_square(np.logical_and, np.pad(is_unmatched, tuning.GAP_INSET), tuning.GAP_INSET)


def without_blank_rim(is_matched: Array, has_contrast: Array) -> Array:
    """Returns which matches have contrast or lie well inside their region.

    Along a shore or a cloud, matches reach a little into the blank, where their disparities drift.
    """
    radius = tuning.BLANK_RIM
    is_inside = over_square(np.logical_and, np.pad(is_matched, radius, constant_values=True), radius)
    kept: Array = is_inside | (is_matched & has_contrast)
    return kept if kept.any() else is_matched


def centres(wanted: Array, most: int) -> Iterator[tuple[int, int]]:
    """Yields the rows and columns around which a bool mask is densest, well apart and the densest first."""
    if np.count_nonzero(wanted) < tuning.MIN_GAP_FEATURES:
        return
    radius = tuning.GAP_RADIUS
    counts = over_square(np.add, np.pad(wanted, radius).astype(np.int16), radius)
    image = Box(0, 0, *counts.shape)
    for _ in range(most):
        row, column = divmod(int(counts.argmax()), counts.shape[1])
        if counts[row, column] < tuning.MIN_GAP_FEATURES:
            return
        yield row, column
        around = Box(row, column, row + 1, column + 1).grown(tuning.GAP_SPACING, tuning.GAP_SPACING)
        counts[around.clipped(image).slices] = 0
