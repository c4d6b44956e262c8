"""Draws the pairs that the networks learn from: generated scenes, and windows of real ones.

Each is varied at random, and then goes through the tone curve, as the images of a match do. In all of them
nearer things have larger disparities.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tilestereo.arrays import Array
from tilestereo.grid import Box, Shape
from tilestereo.stereo.ingest import radiometry, sample, tone_curve
from tilestereo.training import scenes, variations
from tilestereo.training.data_sets import RealPair
from tilestereo.training.variations import Views


class _Mix(NamedTuple):
    """How one kind of generated scene is drawn."""

    share: float  # of all generated scenes
    highest_strength: float  # most pairs get 1, as from the survey, and the rest up to this
    with_relief: float  # the share of its pairs to which gentle hills are added


_KINDS: dict[scenes.Kind, _Mix] = {
    "room": _Mix(0.44, 1.8, 0.15),
    "street": _Mix(0.31, 1.2, 0.1),
    "aerial": _Mix(0.17, 3, 0.5),
    "dots": _Mix(0.08, 2, 0.5),
}
_USES_OF_A_SCENE = 3
_CLOSED_GAP = 7  # px: the narrowest gap that the truth of a street keeps
_DRIFT = (0.4, 1.1)  # px: the span of `Example.drift` on streets

_REAL_WINDOW = (384, 512)  # px
_MOST_LABELS = 160
_GAMMA = 2.2
_BRIGHTEST = 2**15 - 1
_PHOTO_SIDE = 512  # px: of the windows that serve as textures
_MOST_PHOTOS = 32


class Example(NamedTuple):
    """A pair as the solver gets it, and its truth."""

    left: Array  # uint16 grey, with NO_DATA
    right: Array
    truth: Array  # float32, in px, and NaN where unknown
    searched: tuple[int, int]
    strength: float
    faint: float  # as `ImageStats.faint`, of LEFT
    # px: the standard deviation of errors that no matcher can see, but that its confidence must allow for.
    # A rig on a vehicle drifts after it has been calibrated.
    drift: float = 0


def random_box(shape: Shape, wanted: Shape, rng: np.random.Generator) -> Box:
    """Returns a box of the wanted shape in an image, or at its corner if the image is smaller.

    Boxes often touch the border, or its pixels would hardly ever be drawn.
    """
    size = np.array(wanted)
    room = np.maximum(np.array(shape) - size, 0)
    top, left = rng.integers(-size // 3, room + size // 3 + 1).clip(0, room).tolist()
    return Box(top, left, top + wanted[0], left + wanted[1])


def _brightness(grey: Array) -> Array:
    """Returns grey in any units as 0 to about 1, with its NaNs."""
    known = np.append(grey[np.isfinite(grey)][::7], 0)
    black, white = np.percentile(known, [0, 99.5])
    scaled: Array = ((grey - black) / (white - black or 1)).clip(0, 1.5).astype(np.float32)
    return scaled


def _real_views(pair: RealPair, rng: np.random.Generator) -> Views:
    """Returns a varied window of a real pair."""
    box = random_box(pair.shape, _REAL_WINDOW, rng).clipped(Box(0, 0, *pair.shape))
    truth = pair.truth(box)
    # A window's own margin is then no wider than its relief, whatever the disparities of the whole pair.
    shift = math.floor(np.nanmin(truth)) if np.isfinite(truth).any() else 0
    met = box._replace(left=box.left - shift, right=box.right - shift)
    views = Views(pair.left(box), pair.right(met), truth - shift)
    if not pair.survey.nearer_is_larger:
        views = views.mirrored()
    if rng.random() < 0.6:  # or a long training learns a few pairs by heart
        across = rng.uniform(0.75, 1.25)
        views = variations.rescaled(views, across * rng.uniform(0.93, 1.15), across)
    if rng.random() < 0.75:
        views = variations.warped(views, variations.tilt(views.right.shape, rng))
    if rng.random() < 0.3:
        left, right = _brightness(np.array([views.left, views.right])) ** _GAMMA
        views = variations.photographed(Views(left, right, views.truth), "room", rng)
    return views.upside_down() if rng.random() < 0.3 else views


def _as_scanned(truth: Array) -> Array:
    """Returns a street's disparities as a laser scanner has them, to which foliage and fences are solid.

    The sky is at infinity.
    """
    return np.asarray(ndimage.grey_closing(np.nan_to_num(truth), (_CLOSED_GAP, _CLOSED_GAP)))


def _searched(truth: Array, rng: np.random.Generator) -> tuple[int, int]:
    """Returns a range that holds nearly all of the truth, and more, as users' and the survey's do."""
    known = truth[np.isfinite(truth)][::5]
    low, high = np.percentile(known, [0, 99.95]) if known.size else (0, 0)
    lowest = math.floor(low - rng.uniform(0, 12))
    highest = math.ceil(high + rng.uniform(2, 32))
    return lowest, min(highest, lowest + _MOST_LABELS - 1)


def as_example(
    left: Array, right: Array, truth: Array, searched: tuple[int, int], strength: float
) -> Example:
    """Takes a pair in any units, with NaN for no data, through its tone curve."""
    samples = []
    for grey in left, right:
        points = sample.of_unit(grey, Box(0, 0, *grey.shape), sample.spacing(grey.size))
        extremes = np.sort(np.append(points.extremes, 0))  # a view without data has none
        samples.append(sample.varied(points._replace(extremes=extremes)))
    left_knots, right_knots = tone_curve.of_views(*samples)
    return Example(
        left=radiometry.quantise(np.ascontiguousarray(left), left_knots),
        right=radiometry.quantise(np.ascontiguousarray(right), right_knots),
        truth=np.where(np.isnan(left), np.float32(np.nan), truth),
        searched=searched,
        strength=strength,
        faint=tone_curve.faint(samples[0], left_knots),
    )


class Examples:
    """An endless list of examples, each of which follows from the seed and its number."""

    def __init__(self, pairs: Sequence[RealPair], real_share: float, seed: int) -> None:
        """Takes the real pairs, and the share of the examples that come from them."""
        self._pairs = pairs
        self._real_share = real_share if pairs else 0
        self._seed = seed
        rng = np.random.default_rng(seed)
        self._photos = []
        for pair in pairs[:_MOST_PHOTOS]:
            box = random_box(pair.shape, (_PHOTO_SIDE, _PHOTO_SIDE), rng).clipped(Box(0, 0, *pair.shape))
            self._photos.append(np.nan_to_num(_brightness(pair.left(box))).clip(0, 1))
        self._scene = functools.lru_cache(128)(self._render)

    def _render(self, number: int) -> scenes.Rendered:
        """Returns the generated scene with this number."""
        rng = np.random.default_rng([self._seed, number, 1])
        kind = list(_KINDS)[rng.choice(len(_KINDS), p=[mix.share for mix in _KINDS.values()])]
        return scenes.render(kind, rng, self._photos)

    def _generated_views(self, number: int, rng: np.random.Generator) -> tuple[Views, scenes.Kind]:
        """Returns a varied picture of a generated scene, and its kind."""
        scene = self._scene(number // _USES_OF_A_SCENE)
        views = Views(scene.left, scene.right, scene.disparity)
        if number % 2:  # in a mirror, RIGHT is the left view
            views = Views(scene.right[:, ::-1], scene.left[:, ::-1], scene.right_disparity[:, ::-1])
        if scene.kind == "street":
            views = views._replace(truth=_as_scanned(views.truth))
        if rng.random() < _KINDS[scene.kind].with_relief:
            views = variations.warped(views, variations.relief(views.right.shape, rng))
        if rng.random() < (0.5 if scene.kind == "aerial" else 0.08):
            views = views.upside_down()
        return variations.photographed(views, scene.kind, rng), scene.kind

    def draw(self, number: int) -> Example:
        """Returns the example with this number."""
        rng = np.random.default_rng([self._seed, number, 2])
        drift = 0.0
        if rng.random() < self._real_share:
            pair = self._pairs[int(rng.integers(len(self._pairs)))]
            views = _real_views(pair, rng)
            strength = pair.survey.strength
        else:
            views, kind = self._generated_views(number, rng)
            is_usual = rng.random() < (0.3 if kind == "aerial" else 0.7)
            strength = 1 if is_usual else round(rng.uniform(1, _KINDS[kind].highest_strength), 1)
            drift = rng.uniform(*_DRIFT) if kind == "street" else 0
        if rng.random() < 0.15:
            views = variations.with_gaps(views, rng)
        example = as_example(*views, _searched(views.truth, rng), strength)
        # The two tone curves of a match can differ, as when a cloud is in one view.
        gain = math.exp(rng.normal(0, 0.3)) if rng.random() < 0.15 else 1
        right = np.ceil(example.right * np.float32(gain)).clip(0, _BRIGHTEST).astype(np.uint16)
        return example._replace(right=right, drift=drift)
