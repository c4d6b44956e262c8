"""Chooses which pairs of a site's images to match."""

import itertools
import math
from collections.abc import Sequence

from tilestereo.errors import InputError
from tilestereo.limits import MAX_PAIRS
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.ground import may_overlap
from tilestereo.satellite.plan import Pair, pair_name
from tilestereo.satellite.site import RawImage

_SECONDS_A_DAY = 86_400
_DAYS_A_YEAR = 365.25


def days_apart(first: RawImage, second: RawImage) -> float | None:
    """Returns the time between two images, or None unless both have a date."""
    if first.date is None or second.date is None:
        return None
    return abs((first.date - second.date).total_seconds()) / _SECONDS_A_DAY


def _fault(first: RawImage, second: RawImage) -> str | None:
    """Says why two images cannot be a pair, if they cannot."""
    names = f"{first.camera.name} and {second.camera.name}"
    for image in first, second:
        if not image.window.area:
            return f"the bounds lie outside {image.camera.name}"
    if not may_overlap(first.camera, second.camera):
        places = " and ".join("{:.4f} {:.4f}".format(*image.look.place) for image in (first, second))
        return f"{names} have no overlap: their centres lie at {places} degrees east and north"
    fine, coarse = sorted(image.look.ground_sample for image in (first, second))
    if coarse > tuning.MOST_UNLIKE_SAMPLES * fine:
        return f"{names} have pixels of {fine:.2f} and {coarse:.2f} m, which are too unlike to be matched"
    angle = first.look.angle_to(second.look)
    if angle < tuning.LEAST_ANGLE:
        return (
            f"{names} have no baseline: their directions of view are {angle:.1f} degrees apart, "
            f"and heights need at least {tuning.LEAST_ANGLE}"
        )
    return None


def _change(first: RawImage, second: RawImage) -> float:
    """Returns how much the ground and its light may have changed between two images: 1 for not at all."""
    days = days_apart(first, second)
    if days is None:
        days = tuning.UNKNOWN_DAYS
    # The sun and the plants come back each year, but building goes on.
    out_of_season = abs((days + _DAYS_A_YEAR / 2) % _DAYS_A_YEAR - _DAYS_A_YEAR / 2)
    return 1 + (out_of_season + tuning.DAYS_FOR_A_YEAR * round(days / _DAYS_A_YEAR)) / tuning.HALVING_DAYS


def weight_of(images: Sequence[RawImage], pair: Pair, chosen: Sequence[Pair]) -> float:
    """Returns a pair's weight in the fusion: 1 for images of one date that are about as fine as any."""

    def ground_sample(of: Pair) -> float:
        return max(images[image].look.ground_sample for image in of)

    fineness = min(tuning.LIKE_SAMPLES * min(map(ground_sample, chosen)) / ground_sample(pair), 1)
    return round(fineness**2 / _change(images[pair[0]], images[pair[1]]), 4)


def _drawback(first: RawImage, second: RawImage) -> float:
    """Returns how poor a pair promises to be. A narrow one is noisy, and a wide or oblique one sees less."""
    width = first.look.angle_to(second.look) / tuning.BEST_ANGLE
    obliqueness = max(first.look.off_nadir, second.look.off_nadir) / tuning.OBLIQUE_ANGLE
    return math.sqrt(_change(first, second)) * (width + 1 / width + obliqueness**2)


def _steeper_first(images: Sequence[RawImage], pair: Pair) -> Pair:
    """Returns a pair whose left image is the one nearer to the nadir, which sees more of the ground."""
    left, right = sorted(pair, key=lambda image: (round(images[image].look.off_nadir, 3), image))
    return left, right


def given_pairs(images: Sequence[RawImage], numbers: Sequence[tuple[int, int]]) -> list[Pair]:
    """Returns the pairs that the user has named, by numbers from 1.

    Raises:
        InputError: one of them cannot be matched.
    """
    pairs = []
    for first, second in numbers:
        pair = first - 1, second - 1
        if max(pair) >= len(images) or first == second:
            raise InputError(f"the pair {pair_name(pair)} does not name two of the {len(images)} images")
        if fault := _fault(images[pair[0]], images[pair[1]]):
            raise InputError(fault)
        pairs.append(_steeper_first(images, pair))
    if len(set(pairs)) > MAX_PAIRS:
        raise InputError(f"{len(set(pairs))} pairs are given, and the limit is {MAX_PAIRS}")
    return list(dict.fromkeys(pairs))


def best_pairs(images: Sequence[RawImage]) -> list[Pair]:
    """Returns each image's best few pairs, the best first.

    Raises:
        InputError: no two images can be matched.
    """
    faults = {
        pair: _fault(images[pair[0]], images[pair[1]])
        for pair in itertools.combinations(range(len(images)), 2)
    }
    # A copy of an earlier image, or another band of it, would vote twice.
    takes = [(image.camera.rpc, image.camera.shape, image.date) for image in images]
    repeats = {image for image, take in enumerate(takes) if take in takes[:image]}
    possible = [pair for pair, fault in faults.items() if fault is None and repeats.isdisjoint(pair)]
    if not possible:
        first = str(faults[0, 1])
        raise InputError(
            first if len(faults) == 1 else f"no two of the images make a pair: {first}, and so on"
        )
    possible.sort(key=lambda pair: round(_drawback(images[pair[0]], images[pair[1]]), 6))
    chosen = set()
    for image in range(len(images)):
        chosen.update([pair for pair in possible if image in pair][: tuning.PAIRS_AN_IMAGE])
    _check_one_site(images, {image for pair in chosen for image in pair})
    return [_steeper_first(images, pair) for pair in possible if pair in chosen]


def _check_one_site(images: Sequence[RawImage], used: set[int]) -> None:
    """Raises InputError unless overlaps join all the images that are used."""
    joined = [min(used)]
    for image in joined:
        others = sorted(used.difference(joined))
        joined.extend(other for other in others if may_overlap(images[image].camera, images[other].camera))
    if apart := used.difference(joined):
        first, other = (images[min(group)].camera.name for group in (used, apart))
        raise InputError(
            f"the images show separate places: no overlap joins {first} to {other}; "
            "make a model of each place, or a batch of them"
        )
