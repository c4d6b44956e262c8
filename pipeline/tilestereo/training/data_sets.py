"""Reads windows of the pairs of real data sets, with their truth."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from tilestereo.api.match import match
from tilestereo.arrays import Array
from tilestereo.datasets.find import find_items
from tilestereo.datasets.manifest import Pair, Truth
from tilestereo.errors import GeometryError, InputError, NoDataError, TilestereoWarning
from tilestereo.grid import Box, Shape
from tilestereo.settings import Settings
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.truth import as_truth
from tilestereo.storage.paths import Location

_SURVEYED = (1024, 2048)  # px: of a larger pair, only so much of the middle is surveyed
_WRONG_TRUTH = 3  # px from the match, beyond which KITTI counts a disparity as wrong


class Survey(NamedTuple):
    """What a match has found out about a pair."""

    strength: float
    nearer_is_larger: bool
    warnings: list[str]
    digest: str  # of the views and the truth, as they were read for it


def _read(image: Image, box: Box) -> Array:
    """Returns float32 grey over a box, with NaN for no data and outside the image."""
    grey = np.full(box.shape, np.nan, np.float32)
    whole = Box(0, 0, *image.shape)
    if box.meets(whole):
        inside = box.clipped(whole)
        with image.open() as read:
            grey[inside.within(box)] = read(*inside.slices)
    return grey


def _last_pixel(shape: Shape) -> Box:
    """Returns the box of an image's bottom right pixel."""
    height, width = shape
    return Box(height - 1, width - 1, height, width)


class RealPair:
    """A pair with truth. Its files are read whenever a window is asked for."""

    def __init__(self, pair: Pair, truth: Truth, settings: Settings, divisor: float | None) -> None:
        """Reads the end of each file and surveys the pair, so that a bad one is known before any training.

        Raises:
            GeometryError, NoDataError: If a match would refuse the pair.
            InputError: If a file cannot be used.
        """
        self.name = pair.name
        masks = {"left_mask": pair.left_mask, "right_mask": pair.right_mask}
        self._images = open_pair(pair.left, pair.right, settings.model_copy(update=masks))
        self._truth = truth
        self._divisor = divisor or truth.divisor
        self.shape = self._images["left"].shape
        self.identity = [pair.left, pair.right, truth.file, self._divisor, *self.shape]
        for image in self._images.values():
            _read(image, _last_pixel(image.shape))
        self.truth(_last_pixel(self.shape))
        self.survey = self._survey()

    def left(self, box: Box) -> Array:
        """Returns LEFT's float32 grey in its own units, with NaN for no data and outside the image."""
        return _read(self._images["left"], box)

    def right(self, box: Box) -> Array:
        """Returns RIGHT's grey, as `left` does."""
        return _read(self._images["right"], box)

    def truth(self, box: Box) -> Array:
        """Returns float32 disparities over a box inside LEFT, with NaN where they are unknown."""
        with as_truth(self._truth.file, self.shape, self._divisor).open() as read:
            truth = read(*box.slices)
        return np.where(np.isfinite(truth), truth, np.nan).astype(np.float32)

    def _survey(self) -> Survey:
        """Matches the middle of the pair."""
        height, width = np.minimum(self.shape, _SURVEYED).tolist()
        top = (self.shape[0] - height) // 2
        left = (self.shape[1] - width) // 2
        box = Box(top, left, top + height, left + width)
        views = self.left(box), self.right(box)
        truth = self.truth(box)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TilestereoWarning)
            result = match(*views, settings={"cost.kind": "census"})
        doubts = [str(warning.message) for warning in caught]
        errors = np.abs(result.disparity - truth)[result.flags == 0]
        if np.count_nonzero(errors > _WRONG_TRUTH) > np.count_nonzero(errors <= _WRONG_TRUTH):
            doubts.append(
                f"its truth is typically {np.nanmedian(errors):.0f} px from a match: "
                "check the truth's sign, its divisor, and which view is LEFT"
            )
        found = result.record["survey"]
        digest = xxhash.xxh3_64_hexdigest(np.array([*views, truth]).tobytes())
        return Survey(found["strength"], found["nearer"] == "larger", doubts, digest)


def pairs_with_truth(
    data_sets: Sequence[Location], settings: Settings, divisor: float | None, say: Callable[[str], None]
) -> list[RealPair]:
    """Returns the pairs of some data sets that have truth and can be matched, and says which are left out.

    Args:
        data_sets: Folders or lists, as `batch` takes them.
        settings: They say how the images are read.
        divisor: What the truth holds for one pixel, unless that is its format's default.
        say: Takes each warning.

    Raises:
        InputError: If a data set has no such pair, or if a file of one cannot be used.
    """
    pairs: list[RealPair] = []
    for data_set in data_sets:
        before = len(pairs)
        for item in find_items(data_set, say):
            if not isinstance(item, Pair):
                raise InputError(f"{data_set} lists raw satellite images, but training needs rectified pairs")
            if item.fault or not item.truths:
                say(f"{item.name} is left out: {item.fault or 'it has no truth'}")
                continue
            truth = item.truths.get("all") or next(iter(item.truths.values()))
            try:
                pair = RealPair(item, truth, settings, divisor)
            except (GeometryError, NoDataError) as error:
                cause, _, _ = str(error).partition("; ")  # the rest is advice for a match
                say(f"{item.name} is left out: {cause}")
                continue
            for warning in pair.survey.warnings:
                say(f"warning: {item.name}: {warning}")
            pairs.append(pair)
        if len(pairs) == before:
            raise InputError(f"{data_set} has no pair with ground truth to learn from")
    return pairs
