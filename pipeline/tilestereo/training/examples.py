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
from tilestereo.training import scenes
from tilestereo.training.data_sets import RealPair

_KINDS: dict[scenes.Kind, float] = {
    "room": 0.44,
    "street": 0.31,
    "aerial": 0.17,
    "dots": 0.08,
}  # with their shares
# The survey finds a strength of 1 for most pairs. For the rest it is drawn up to these.
_HIGHEST_STRENGTH = {"room": 1.8, "street": 1.2, "aerial": 3, "dots": 2}
_RELIEF_SHARE = {"room": 0.15, "street": 0.1, "aerial": 0.5, "dots": 0.5}  # of the pairs that get `_warped`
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


class _Views(NamedTuple):
    """A pair in any units, with NaN for no data, and LEFT's true disparities."""

    left: Array
    right: Array
    truth: Array

    def mirrored(self) -> "_Views":
        """Returns the pair's mirror image, in which the other side is nearer."""
        return _Views(self.left[:, ::-1], self.right[:, ::-1], -self.truth[:, ::-1])

    def upside_down(self) -> "_Views":
        """Returns the pair with its rows reversed."""
        return _Views(*(values[::-1] for values in self))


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


def _photographed(views: _Views, kind: scenes.Kind, rng: np.random.Generator) -> _Views:
    """Returns linear light as a camera records it. What had no data has none."""
    recorded = scenes.photograph(np.nan_to_num(views.left), np.nan_to_num(views.right), kind, rng)
    left, right = (
        np.where(np.isnan(light), np.float32(np.nan), grey)
        for light, grey in zip(views, recorded, strict=False)
    )
    return _Views(left, right, views.truth)


def _smooth_field(shape: tuple[int, ...], spacing: float, rng: np.random.Generator) -> Array:
    """Returns float32 noise with a standard deviation near 1, which varies over about `spacing` px."""
    nodes = rng.normal(size=np.ceil(np.divide(shape, spacing)).astype(int) + 1).astype(np.float32)
    # A spline is separable, so each axis is enlarged by a small matrix.
    down, across = (
        ndimage.zoom(np.eye(count, dtype=np.float32), (side / count, 1), mode="nearest")
        for side, count in zip(shape, nodes.shape, strict=True)
    )
    field: Array = np.einsum("yj,xj->yx", np.einsum("yi,ij->yj", down, nodes), across)
    return field


def _tilt(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns a random plane of disparities, in px."""
    height, width = shape
    rows, columns = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
    plane: Array = rng.normal(0, 0.04) * columns + rng.normal(0, 0.05) * rows + rng.uniform(-1, 1)
    return plane


def _relief(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns gentle hills, in px of disparity. Without them, a network learns that all surfaces are flat."""
    spacing = rng.uniform(10, 50)
    return _smooth_field(shape, spacing, rng) * spacing * math.exp(rng.uniform(-5.8, -3.8))


def _warped(views: _Views, shifts: Array) -> _Views:
    """Returns a pair in which RIGHT's pixels show what lay `shifts` further right, with the new truth."""
    rows, columns = np.indices(shifts.shape)
    places = rows, columns + shifts
    # A spline's prefilter would spread a NaN over its whole row.
    known = views.right[np.isfinite(views.right)]
    whole = np.nan_to_num(views.right, nan=known.mean() if known.size else 0)
    right = ndimage.map_coordinates(whole, places, mode="nearest")
    is_missing = ndimage.map_coordinates(views.right, places, order=1, cval=np.nan)
    right[np.isnan(is_missing)] = np.nan
    before = columns - np.nan_to_num(views.truth)
    met = before
    for _ in range(3):  # solves met + shifts[met] = before
        met = before - shifts[rows, np.rint(met).astype(int).clip(0, shifts.shape[1] - 1)]
    met[np.isnan(views.truth)] = np.nan
    return _Views(views.left, right, (columns - met).astype(np.float32))


def _real_views(pair: RealPair, rng: np.random.Generator) -> _Views:
    """Returns a varied window of a real pair."""
    box = random_box(pair.shape, _REAL_WINDOW, rng).clipped(Box(0, 0, *pair.shape))
    truth = pair.truth(box)
    # A window's own margin is then no wider than its relief, whatever the disparities of the whole pair.
    shift = math.floor(np.nanmin(truth)) if np.isfinite(truth).any() else 0
    met = box._replace(left=box.left - shift, right=box.right - shift)
    views = _Views(pair.left(box), pair.right(met), truth - shift)
    if not pair.survey.nearer_is_larger:
        views = views.mirrored()
    if rng.random() < 0.75:
        views = _warped(views, _tilt(views.right.shape, rng))
    if rng.random() < 0.3:
        left, right = _brightness(np.array([views.left, views.right])) ** _GAMMA
        views = _photographed(_Views(left, right, views.truth), "room", rng)
    return views.upside_down() if rng.random() < 0.3 else views


def _as_scanned(truth: Array) -> Array:
    """Returns a street's disparities as a laser scanner has them, to which foliage and fences are solid.

    The sky is at infinity.
    """
    return np.asarray(ndimage.grey_closing(np.nan_to_num(truth), (_CLOSED_GAP, _CLOSED_GAP)))


def _with_gaps(views: _Views, rng: np.random.Generator) -> _Views:
    """Returns a pair in which a few blobs and bands of each view have no data."""
    gapped = []
    for grey in views.left, views.right:
        rows, columns = np.ogrid[: grey.shape[0], : grey.shape[1]]
        for _ in range(rng.integers(3)):
            top, left = rng.uniform(0, grey.shape)
            half_height, half_width = np.exp(rng.uniform(0, 5, 2))
            is_gap = np.hypot((rows - top) / half_height, (columns - left) / half_width) < 1
            grey = np.where(is_gap, np.float32(np.nan), grey)
        gapped.append(grey)
    return _Views(gapped[0], gapped[1], views.truth)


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
        kind = list(_KINDS)[rng.choice(len(_KINDS), p=list(_KINDS.values()))]
        return scenes.render(kind, rng, self._photos)

    def _generated_views(self, number: int, rng: np.random.Generator) -> tuple[_Views, scenes.Kind]:
        """Returns a varied picture of a generated scene, and its kind."""
        scene = self._scene(number // _USES_OF_A_SCENE)
        views = _Views(scene.left, scene.right, scene.disparity)
        if number % 2:  # in a mirror, RIGHT is the left view
            views = _Views(scene.right[:, ::-1], scene.left[:, ::-1], scene.right_disparity[:, ::-1])
        if scene.kind == "street":
            views = views._replace(truth=_as_scanned(views.truth))
        if rng.random() < _RELIEF_SHARE[scene.kind]:
            views = _warped(views, _relief(views.right.shape, rng))
        if rng.random() < (0.5 if scene.kind == "aerial" else 0.08):
            views = views.upside_down()
        return _photographed(views, scene.kind, rng), scene.kind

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
            strength = 1 if is_usual else round(rng.uniform(1, _HIGHEST_STRENGTH[kind]), 1)
            drift = rng.uniform(*_DRIFT) if kind == "street" else 0
        if rng.random() < 0.15:
            views = _with_gaps(views, rng)
        example = as_example(*views, _searched(views.truth, rng), strength)
        # The two tone curves of a match can differ, as when a cloud is in one view.
        gain = math.exp(rng.normal(0, 0.3)) if rng.random() < 0.15 else 1
        right = np.ceil(example.right * np.float32(gain)).clip(0, _BRIGHTEST).astype(np.uint16)
        return example._replace(right=right, drift=drift)
