"""Finds the tie points that lie on the ground, among false ones and those on moving clouds.

A tie's miss is how far it lies across its epipolar curve. The misses of the ground lie on one nearly level
plane over the image, and those of a drifting cloud on another.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.pointing import tuning
from tilestereo.satellite.pointing.ties import Ties

_TRIALS = 96  # level planes, and as many sloping ones
_REWEIGHTINGS = 12
_MAD_TO_SIGMA = 1.4826
_TUKEY = 4.685  # standard deviations at which a residual's weight is zero


class Group(NamedTuple):
    """Ties whose misses lie on one plane."""

    members: Array  # their indices
    support: int  # the number of places that hold any
    regions: int  # the same for larger squares
    miss: float  # the median size of their misses
    height: float  # their median, in metres
    greys: tuple[float, float]  # the lower and the upper quartile of their intensities


def places_of(ties: Ties, side: int) -> Array:
    """Returns for each tie the number, from 0, of the square of the left image that holds it."""
    rows, columns = ties.left // side
    places: Array = np.unique(rows + 1j * columns, return_inverse=True)[1]
    return places


def biweights(residuals: Array, limit: float) -> Array:
    """Returns Tukey's weights, which fall from 1 to 0 at `limit`."""
    weights: Array = (1 - (residuals / limit) ** 2).clip(min=0) ** 2
    return weights


def robust_weights(residuals: Array) -> Array:
    """Returns Tukey's weights at the residuals' own scale."""
    sigma = _MAD_TO_SIGMA * float(np.median(np.abs(residuals)))
    return biweights(residuals, max(_TUKEY * sigma, tuning.LEAST_SCATTER))


def _plane_residuals(pixels: Array, misses: Array, weights: Array) -> Array:
    """Returns the misses less the plane that fits most of them, by random sample consensus."""
    terms = np.stack([np.ones(len(misses)), *(tuning.MAX_DRIFT * (pixels - pixels.mean(axis=1)[:, None]))])
    triples = np.random.default_rng(0).integers(len(misses), size=(_TRIALS, 3))
    sloping = (np.linalg.pinv(terms.T[triples]) @ misses[triples, None])[..., 0]
    level = misses[triples[:, :1]] * [1, 0, 0]
    planes = [*level, *sloping[np.abs(sloping[:, 1:]).max(axis=1) < 1]]
    plane = max(planes, key=lambda plane: weights @ biweights(misses - plane @ terms, tuning.TOLERANCE))
    for _ in range(_REWEIGHTINGS):
        weighted = terms * weights * biweights(misses - plane @ terms, 2 * tuning.TOLERANCE)
        # The ridge keeps the plane level in a direction in which the ties do not spread.
        ridge = np.diag([0, 1, 1]) * weighted[0].sum() * tuning.DRIFT_RIDGE
        plane = np.linalg.lstsq(weighted @ terms.T + ridge, weighted @ misses)[0]
    residuals: Array = misses - plane @ terms
    return residuals


def groups_of(ties: Ties, misses: Array, heights: Array) -> list[Group]:
    """Returns the largest groups of ties, by falling support. Misses are in pixels of the coarser image."""
    places = places_of(ties, tuning.PLACE)
    regions = places_of(ties, tuning.REGION)
    rest = np.flatnonzero(np.isfinite(misses))
    groups: list[Group] = []
    while rest.size and len(groups) < tuning.MOST_GROUPS:
        residuals = np.abs(_plane_residuals(ties.left[:, rest], misses[rest], ties.weights[rest]))
        members = rest[residuals <= max(tuning.TOLERANCE, residuals.min())]
        darker, brighter = np.percentile(ties.greys[members], [25, 75])
        group = Group(
            members,
            support=len(set(places[members].tolist())),
            regions=len(set(regions[members].tolist())),
            miss=float(np.median(np.abs(misses[members]))),
            height=float(np.median(heights[members])),
            greys=(darker, brighter),
        )
        groups.append(group)
        rest = rest[residuals > max(tuning.GROUP_GAP, residuals.min())]
    return sorted(groups, key=lambda group: -group.support)


def _may_be_cloud_over(group: Group, other: Group) -> bool:
    """Returns whether a group is clearly brighter than a widespread one, and seems to lie at another height.

    A shadow that has moved is darker than the ground, but it lies at about the same height. Wind along the
    epipolar curves can make a cloud seem lower than the ground.
    """
    is_widespread = other.support >= tuning.LEAST_PLACES and other.regions >= tuning.LEAST_REGIONS
    is_apart = abs(group.height - other.height) > tuning.CLOUD_HEIGHT
    return is_widespread and is_apart and group.greys[0] > other.greys[1]


def _is_cloud_over(group: Group, other: Group) -> bool:
    """Returns whether a group may be a cloud, and is also the smaller or asks for the larger correction."""
    return _may_be_cloud_over(group, other) and (group.support < other.support or group.miss > other.miss)


def ground_of(groups: list[Group]) -> Group | None:
    """Returns the group that is the ground, or None if none is large enough and clearly ahead."""
    clear = [group for group in groups if not any(_is_cloud_over(group, other) for other in groups)]
    if not clear or clear[0].support < tuning.LEAST_PLACES:
        return None
    ground, *rivals = clear
    is_ahead = ground.support >= tuning.LEAD * sum(rival.support for rival in rivals)
    return ground if is_ahead and not any(_may_be_cloud_over(ground, rival) for rival in rivals) else None
