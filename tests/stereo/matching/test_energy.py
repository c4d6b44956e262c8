"""The matching costs and the penalties, each against an obvious slow version."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import aligned_empty
from tilestereo.settings import NAT, Cost, Smoothness
from tilestereo.stereo.matching.energy import build_field, columns_met, penalty_table
from tilestereo.stereo.units import NO_DATA

HALO = 3
UNMATCHED = 58  # the default cost where a pixel has no data
seeds = st.integers(0, 2**32)


class SlowFeatures(NamedTuple):
    census: np.ndarray  # (height, width, 5, 5)
    gradient: np.ndarray
    grey: np.ndarray  # softened
    grey_before: np.ndarray  # that of the pixel to the left


def grey_with_holes(rng, height, width, brightest):
    """Returns noise with a halo, in which a tenth of the pixels has no data."""
    shape = height + 2 * HALO, width + 2 * HALO
    grey = rng.integers(0, brightest + 1, shape)
    return np.where(rng.random(shape) > 0.1, grey, 0).astype(np.uint16)


def slow_features(grey):
    """Returns what the default cost compares."""
    rows = grey[:, 1:-1].astype(int)
    above = rows[:-2]
    middle = rows[1:-1]
    below = rows[2:]
    around = np.where(above, above, middle) + np.where(below, below, middle)
    soft = np.where(middle, (around + 6 * middle + 4) // 8, 0)

    windows = sliding_window_view(soft, (5, 5))
    before = windows[..., 2, 1]
    centre = windows[..., 2, 2]
    after = windows[..., 2, 3]
    census = (windows > 0) & (windows < centre[..., None, None] - 8)
    gradient = np.where((before > 0) & (after > 0), np.clip((after - before + 8) // 16, -127, 127), 0)
    return SlowFeatures(census, gradient, centre, before)


def contrast(one, other):
    return np.where(one + other == 0, 255, np.minimum((abs(one - other) + 8) // 16, 254))


def robust(size, outliers, scale):
    return -NAT * np.log((1 - outliers) * np.exp(-size / scale) + outliers)


@given(st.sampled_from([-1, 1]), st.integers(-9, 9), st.integers(1, 40), st.sampled_from([60, 65535]), seeds)
def test_census_costs_and_contrasts(sign, first, labels, brightest, seed):
    rng = np.random.default_rng(seed)
    height = 3
    width = 5
    start, stop = columns_met(0, width, first, labels, sign)
    own_grey = grey_with_holes(rng, height, width, brightest)
    other_grey = grey_with_holes(rng, height, stop - start, brightest)
    memory = aligned_empty((10**5,), np.uint8)
    field = build_field(own_grey, other_grey, sign, labels, Cost(), Smoothness(), memory)

    own = slow_features(own_grey)
    other = slow_features(other_grey)
    for y, x, label in np.ndindex(height, width, labels):
        there = y, x + sign * (first + label) - start
        bits = np.count_nonzero(own.census[y, x] != other.census[there])
        apart = abs(own.gradient[y, x] - other.gradient[there])
        cost = min(4 * bits + 6 * min(apart, 6), 72)
        assert field.costs[y, x, label] == (cost if own.grey[y, x] and other.grey[there] else UNMATCHED)
    np.testing.assert_array_equal(field.edges_across[:, :-1], contrast(own.grey, own.grey_before))
    np.testing.assert_array_equal(field.edges_down[1:-1], contrast(own.grey[1:], own.grey[:-1]))


def distance_to_row(value, row, x):
    """Returns the distance to the nearest intensity on the row's interpolation within half a pixel of x."""
    neighbours = [row[x] if near == NO_DATA else near for near in row[x - 1 : x + 2]]
    reached = [(row[x] + near) / 2 for near in neighbours]
    return abs(value - np.clip(value, min(reached), max(reached)))


@given(st.sampled_from([-1, 1]), st.integers(-9, 9), st.integers(1, 99), st.sampled_from([900, 65535]), seeds)
def test_birchfield_tomasi_costs(sign, first, labels, brightest, seed):
    rng = np.random.default_rng(seed)
    height = 18
    width = 20
    start, stop = columns_met(0, width, first, labels, sign)
    own = grey_with_holes(rng, height, width, brightest)
    other = grey_with_holes(rng, height, stop - start, brightest)
    cost = Cost(kind="birchfield-tomasi", outliers=0.01, scale=8)
    field = build_field(own, other, sign, labels, cost, Smoothness(), aligned_empty((10**6,), np.uint8))

    for y, x, label in rng.integers(0, (height, width, labels), (50, 3)):
        own_row = own[y + HALO] / 16
        other_row = other[y + HALO] / 16
        here = x + HALO
        there = x + sign * (first + label) - start + HALO
        own_to_other = distance_to_row(own_row[here], other_row, there)
        other_to_own = distance_to_row(other_row[there], own_row, here)
        wanted = round(robust(min(own_to_other, other_to_own), 0.01, 8))
        assert field.costs[y, x, label] == (wanted if own_row[here] and other_row[there] else UNMATCHED)


@pytest.mark.parametrize(("outliers", "scale"), [(0.05, 0.6), (0.01, 3), (0.9, 0.01)])
def test_the_robust_penalty_holds_for_every_step(outliers, scale):
    table = penalty_table(Smoothness(kind="robust", outliers=outliers, scale=scale, flat=1, edge=1))
    steps = np.arange(1, 100)
    assert (table[:-1].take(steps - 1, axis=1, mode="clip") == robust(steps, outliers, scale).round()).all()


def test_penalties_fall_from_flat_ground_to_edges():
    table = penalty_table(Smoothness(steps=(16,), cap=140, edge=0.3, edge_contrast=8))
    assert table[[0, 8, 254, 255]].tolist() == [[21, 182], [11, 94], [5, 42], [0, 0]]
