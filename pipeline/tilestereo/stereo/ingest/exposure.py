"""Compares the exposures of two views by their histograms, of which a cloud may take up half in one view."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest import tuning
from tilestereo.stereo.ingest.sample import percentiles


class Exposure(NamedTuple):
    """The linear map from RIGHT's values to LEFT's."""

    gain: float = 1
    offset: float = 0


def _shared_parts() -> Array:
    """Returns (view, trial, 2): for each trial, the percentiles between which the views might be alike."""
    hidden = np.array(tuning.UNSHARED_PERCENTS)
    bright = np.stack([0 * hidden, 100 - hidden], axis=1)
    dark = np.stack([hidden, 0 * hidden + 100], axis=1)
    partial = np.concatenate([bright, dark])
    whole = np.full(partial.shape, (0, 100))
    return np.stack(
        [np.concatenate([whole[:1], partial, whole]), np.concatenate([whole[:1], whole, partial])]
    )


def _ends(values: Array, parts: Array) -> Array:
    """Returns (2, trials): a low and a high value in each part, (trials, 2), of some sorted values."""
    start, stop = parts.T
    return percentiles(values, start + np.outer(tuning.EXPOSURE_PERCENTILES, stop - start) / 100)


def _likeness(left: Array, right: Array, gains: Array, offsets: Array) -> Array:
    """Returns how alike the histograms of two sets of sorted values are under each map, from 0 to 2.

    It is the share that they have in common, which is sharp where they are nearly equal, plus their
    Bhattacharyya coefficient, which still tells the best map where one view has much that the other lacks.
    """
    edges = percentiles(left, np.linspace(*tuning.EXPOSURE_EDGES))
    in_right = (edges - offsets[:, None]) / gains[:, None]
    left_shares = np.diff(np.searchsorted(left, edges)) / len(left)
    right_shares = np.diff(np.searchsorted(right, in_right)) / len(right)
    alike = np.minimum(left_shares, right_shares) + np.sqrt(left_shares * right_shares)
    return np.asarray(alike.sum(axis=1))


def between(left: Array, right: Array) -> Exposure:
    """Returns the map under which two views' sorted values have the most alike histograms.

    Each trial leaves out the brightest or the darkest values of one view, and lines up the rest with the
    other. The map that changes nothing wins unless another is clearly better.
    """
    if not (left.size and right.size):
        return Exposure()
    left_parts, right_parts = _shared_parts()
    left_low, left_high = _ends(left, left_parts)
    right_low, right_high = _ends(right, right_parts)
    usable = (left_high > left_low) & (right_high > right_low)
    gains = (left_high - left_low)[usable] / (right_high - right_low)[usable]
    offsets = left_low[usable] - gains * right_low[usable]

    gains = np.append(1, gains)
    offsets = np.append(0, offsets)
    likeness = _likeness(left, right, gains, offsets)
    likeness[0] += tuning.EQUAL_EXPOSURE_LEAD
    best = likeness.round(6).argmax()
    return Exposure(float(gains[best]), float(offsets[best]))
