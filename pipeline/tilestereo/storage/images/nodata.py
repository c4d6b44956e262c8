"""Sentinels: values such as -9999 that mark missing data, in an image that has no tag to say so.

A sentinel is recognised by the gap between it and the picture. Resampling makes it inexact, and mixes it
into a thin rim around the fill. docs/design/survey.md has the rules.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.images.raster import Image, Reader
from tilestereo.storage.images.views import View

# A low sentinel. The "span" is that of the other values.
_LOW_AT_MOST = -1
_LOW_GAP_OF_VALUE = 0.75  # the least gap, as a share of the way to zero
_LOW_GAP_OF_SPAN = 1 / 2  # the least gap, as a share of the span
_VERY_LOW_AT_MOST = -99
_VERY_LOW_GAP_OF_SPAN = 1 / 16

# A high sentinel.
_HIGH_AT_LEAST = 9999
_HIGH_GAP_OF_VALUE = 1 / 2
_HIGH_GAP_OF_SPAN = 3

MOST_SENTINELS = 3  # side by side at one end of the values, as in a mosaic of several products
_FEWEST_LEVELS = 16  # of grey in an image; with fewer, any of them stands apart

# A sentinel that has been resampled.
_INEXACTNESS = 1e-4  # the share of its value by which it may vary inside the fill
_RIM_CONTRASTS = 8  # a point of the rim lies within so many times its contrast of the fill or the picture
_NEGATIVE_SHARE = 0.1  # a picture with fewer negative values than this has none of its own


class Sentinel(NamedTuple):
    """Values that mark missing data. With them, all that is below `lowest` or above `highest` is missing."""

    values: list[float]
    lowest: float = -math.inf
    highest: float = math.inf

    def covers(self, grey: Array) -> Array:
        """Returns where some grey values are missing."""
        with np.errstate(over="ignore"):  # a bound may lie beyond float32
            return (grey < self.lowest) | (grey > self.highest)


def may_be_sentinel(value: float) -> bool:
    """Returns whether a value is low or high enough for a sentinel, whatever the others are."""
    return value <= _LOW_AT_MOST or value >= _HIGH_AT_LEAST


def _is_low_sentinel(value: float, others_min: float, others_max: float) -> bool:
    """Returns whether a value is negative and lies far below the others."""
    share_of_span = _VERY_LOW_GAP_OF_SPAN if value <= _VERY_LOW_AT_MOST else _LOW_GAP_OF_SPAN
    least_gap = max(_LOW_GAP_OF_VALUE * -value, share_of_span * (others_max - others_min))
    return value <= _LOW_AT_MOST and others_min - value >= least_gap


def _is_high_sentinel(value: float, others_min: float, others_max: float) -> bool:
    """Returns whether a value is large and lies far above the others."""
    least_gap = max(_HIGH_GAP_OF_VALUE * value, _HIGH_GAP_OF_SPAN * (others_max - others_min))
    return value >= _HIGH_AT_LEAST and value - others_max >= least_gap


def _exact_sentinel(ends: Array) -> Sentinel | None:
    """Returns the few lowest or highest of some ascending values, if they lie far from the others."""
    most = min(MOST_SENTINELS, len(ends) - 2)
    for count in range(most, 0, -1):
        *low, others_min = ends[: count + 1].tolist()
        if _is_low_sentinel(low[-1], others_min, float(ends[-1])):
            return Sentinel(low, lowest=others_min)
        others_max, *high = ends[-count - 1 :].tolist()
        if _is_high_sentinel(high[0], float(ends[0]), others_max):
            return Sentinel(high, highest=others_max)
    return None


def _resampled_sentinel(extreme: float, values: Array, contrast: Array) -> Sentinel | None:
    """Returns the sentinel near an image's lowest or highest value, if only a rim joins it to the picture."""
    is_flat = contrast <= _INEXACTNESS * np.abs(values)
    flat_values = np.sort(values[is_flat & (np.abs(values - extreme) < abs(extreme) / 2)])
    fill = float(flat_values[len(flat_values) // 2]) if flat_values.size else extreme
    reach = _RIM_CONTRASTS * contrast
    in_picture = np.abs(values - fill) > reach + _INEXACTNESS * abs(fill)
    if not in_picture.any():
        return None
    # A tag may hide the fill and leave its rim. That stands out if it is negative and the picture is not.
    if not (flat_values.size or (extreme < 0 and np.mean(values[in_picture] < 0) < _NEGATIVE_SHARE)):
        return None

    # The values that the picture surely has, since no rim could vary so little there.
    median = float(np.median(values[in_picture]))
    low = min(float((values + reach)[in_picture].min()), median)
    high = max(float((values - reach)[in_picture].max()), median)
    if not (_is_low_sentinel(fill, low, high) or _is_high_sentinel(fill, low, high)):
        return None
    margin = max(high - low, _RIM_CONTRASTS * float(np.median(reach[in_picture])))
    if fill < low:
        return Sentinel([fill], max(low - margin, (low + fill) / 2), high + margin)
    return Sentinel([fill], low - margin, min(high + margin, (high + fill) / 2))


def sentinel_of(ends: Array, typical: Array) -> Sentinel | None:
    """Returns an image's lowest or highest values if they lie far from all others, and else None.

    Real shadow and saturation fade into the other values, and leave no gap.

    Args:
        ends: Distinct values in ascending order, among them the image's lowest and highest, and the next
            one inwards from each of up to `MOST_SENTINELS` that may be sentinels.
        typical: Any sample of the image's values.
    """
    sentinel = _exact_sentinel(ends)
    return sentinel if sentinel and len(np.unique(typical)) >= _FEWEST_LEVELS else None


def find_sentinel(ends: Array, values: Array, contrast: Array, edge: Array) -> Sentinel | None:
    """Returns an image's sentinel, whether exact or resampled, or None if it has none.

    Args:
        ends: As for `sentinel_of`.
        values: Those of any sample of the image's points.
        contrast: By how much each of these points differs from pixels a few rows and columns away.
        edge: The values along the image's edge.
    """
    if len(ends) < 3:
        return None
    sentinel = _exact_sentinel(ends)
    if not sentinel and ends[0] <= _LOW_AT_MOST:
        sentinel = _resampled_sentinel(float(ends[0]), values, contrast)
    # A fill reaches the edge, which a saturated lamp or cloud seldom does.
    if not sentinel and ends[-1] >= _HIGH_AT_LEAST and (edge > ends[-1] / 2).any():
        sentinel = _resampled_sentinel(float(ends[-1]), values, contrast)
    return sentinel if sentinel and len(np.unique(values)) >= _FEWEST_LEVELS else None


class WithoutSentinel(View[Image]):
    """An `Image` that wraps another, and has no data wherever that one's grey is a sentinel."""

    def __init__(self, image: Image, sentinel: Sentinel) -> None:
        super().__init__(image)
        self._sentinel = sentinel

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window, with NaN in place of the sentinel."""
        with self._source.open() as read_image:

            def read(rows: slice, columns: slice) -> Array:
                window = read_image(rows, columns)
                window = window.astype(np.result_type(window, np.float32))
                grey = window[0] if self.colour else window
                np.copyto(window, np.nan, where=self._sentinel.covers(grey))
                return window

            yield read
