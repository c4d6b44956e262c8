"""A sample of an image on a fixed lattice, from which its tone curve and any sentinel are found."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import tuning
from tilestereo.storage.images.nodata import MOST_SENTINELS, may_be_sentinel

# A point is compared with the pixels whose row or column differs from its own in one bit. So all that it
# reads lies in one block of 8 x 8 pixels, and no unit of reading cuts through that.
_NEIGHBOUR_BIT = 1
_CONTRAST_BIT = 4
_LARGEST = 1e300  # a point beyond it is left out, so that no sum overflows


class Sample(NamedTuple):
    """A sample of an image or of a part of it, in the input's units. All arrays are flat float64.

    Attributes:
        values: The median of 2 x 2 pixels at each lattice point that has data.
        roughness: The absolute mixed second difference of those pixels, which is mostly noise.
        contrast: The mean absolute difference from each value to the pixels 4 rows and 4 columns away.
        extremes: The lowest and highest of all pixels, and the next ones if those may be sentinels.
    """

    values: Array
    roughness: Array
    contrast: Array
    extremes: Array


def spacing(area: int, density: int = 1) -> int:
    """Returns the pixels between lattice points in an image of this area, at `density` times the usual."""
    usual = max(area // tuning.PIXELS_PER_POINT, tuning.LEAST_POINTS)
    return math.ceil(math.sqrt(area / min(density * usual, tuning.MOST_POINTS)))


def _extremes(grey: Array) -> Array:
    """Returns the lowest and highest value, and the next one inwards from each that may be a sentinel."""
    low = np.fmin.reduce(grey, None)
    high = np.fmax.reduce(grey, None)
    if np.isnan(low):
        return np.empty(0)
    lows, highs = [low], [high]
    for _ in range(MOST_SENTINELS):
        if lows[-1] < 0 and may_be_sentinel(lows[-1]):
            lows.append(np.fmin.reduce(np.where(grey > lows[-1], grey, high), None))
        if highs[-1] > 0 and may_be_sentinel(highs[-1]):
            highs.append(np.fmax.reduce(np.where(grey < highs[-1], grey, low), None))
    return np.array(lows + highs, np.float64)


def of_unit(grey: Array, unit: Box, stride: int) -> Sample:
    """Samples one unit of an image.

    Args:
        grey: (height, width) of any number type, with NaN for no data.
        unit: Where it lies in the image. Its top and left are multiples of 8.
        stride: Pixels between lattice points, which are counted from the image's corner.
    """
    rows = np.arange(-unit.top % stride, grey.shape[0], stride)
    columns = np.arange(-unit.left % stride, grey.shape[1], stride)

    def beside(row_bit: int, *column_bits: int) -> list[Array]:
        lines = grey[np.minimum(rows ^ row_bit, len(grey) - 1)]
        return [lines.take(columns ^ bit, 1, mode="clip").astype(np.float64).ravel() for bit in column_bits]

    # The 2 x 2 pixels at each point: a and b in one row, c and d in the other.
    a, b, across = beside(0, 0, _NEIGHBOUR_BIT, _CONTRAST_BIT)
    c, d = beside(_NEIGHBOUR_BIT, 0, _NEIGHBOUR_BIT)
    (down,) = beside(_CONTRAST_BIT, 0)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.maximum(np.minimum(a, b), np.minimum(c, d))
        values += np.minimum(np.maximum(a, b), np.maximum(c, d))
        values /= 2
        roughness = np.abs(a - b - c + d)
        contrast = (np.abs(across - values) + np.abs(down - values)) / 2
        has_data = np.abs(values) + roughness + contrast < _LARGEST  # false for NaN
    return Sample(values[has_data], roughness[has_data], contrast[has_data], _extremes(grey))


def joined(samples: Sequence[Sample]) -> Sample:
    """Merges the samples of an image's parts. The extremes become the few lowest and highest.

    Only the order of the points depends on how the image was cut, so nothing may depend on that order.
    """
    values, roughness, contrast, extremes = map(np.concatenate, zip(*samples, strict=True))
    distinct = np.array(sorted(set(extremes.tolist())))
    kept = MOST_SENTINELS + 1  # at each end
    return Sample(values, roughness, contrast, np.delete(distinct, np.s_[kept:-kept]))


def _chosen(sample: Sample, points: Array) -> Sample:
    """Returns a sample with only the points at these indices."""
    return Sample(sample.values[points], sample.roughness[points], sample.contrast[points], sample.extremes)


def in_order(sample: Sample) -> Sample:
    """Returns a sample with its points in order of value."""
    return _chosen(sample, np.argsort(sample.values))


def varied(sample: Sample) -> Sample:
    """Returns the points around which the image varies, in order of value.

    A flat fill or a saturated patch says nothing of the exposure. If that leaves no point, one stands in for
    them, with the contrast that is usual for the image's span.
    """
    points = np.flatnonzero((sample.roughness > 0) | (sample.contrast > 0))
    if points.size:
        return _chosen(sample, points[np.argsort(sample.values[points])])
    low, high = sample.extremes[[0, -1]].clip(-_LARGEST, _LARGEST)
    contrast = (high - low) / tuning.SPAN_PER_CONTRAST or 1
    return Sample(np.array([low / 2 + high / 2]), np.zeros(1), np.array([contrast]), sample.extremes)


def percentiles(ordered: Array, percents: ArrayLike) -> Array:
    """Returns the members of a sorted array that are nearest to some percentiles."""
    return np.asarray(ordered[np.rint(np.divide(percents, 100) * (len(ordered) - 1)).astype(int)])
