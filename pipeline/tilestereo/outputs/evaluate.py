"""Scoring a store against ground truth: a match's disparities, or a surface model's heights."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.datasets.manifest import Truth
from tilestereo.errors import InputError
from tilestereo.metrics import Tally
from tilestereo.outputs.heights.comparison import Comparison, Scoring
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader, is_surface_model
from tilestereo.storage.images.truth import open_raster, open_truth
from tilestereo.storage.paths import Location, location

# The name of each set of pixels that can be scored, and its description. The widest comes first.
MASKS = {
    "all": "all pixels with truth",
    "nonocc": "the pixels that are not occluded",
    "disc": "the pixels near depth edges that are not occluded",
    "masked": "the white pixels of the list's masks",
}

# A photograph that is given as truth by mistake is recognised by its roughness: the share of its second
# differences along a row that are jumps. That is 0.47 to 0.86 in photographs, and up to 0.2 in real truth.
_ROUGHNESS_ROW_STEP = 8  # rows from one sampled row to the next
_JUMP = 1  # px; a larger second difference is a jump
_PHOTOGRAPH_ROUGHNESS = 0.35
_MIN_ROUGHNESS_SAMPLES = 100  # a smaller sample is counted as this many
_PHOTOGRAPH_BAD_4 = 80  # percent; rough truth is refused only if the result's bad-4 is also over this


@dataclass
class _Scorer:
    """Adds up the errors against one truth, chunk by chunk, and measures that truth's roughness.

    Only the white pixels of a mask are scored, since Middlebury's grey means occluded. White is the mask's
    brightest value, which may be 1, 255 or 65535, so the tally starts again when a brighter one appears.
    """

    white: float = 0
    tally: Tally = field(default_factory=Tally)
    roughness_samples: int = 0
    jumps: int = 0

    def add(self, disparity: Array, truth: Array, mask: Array | None) -> None:
        """Scores one chunk. All three arrays are (y, x); unknown truth is not finite."""
        self._measure_roughness(truth)
        if mask is None:
            self.tally.add(disparity, truth)
            return
        brightest = float(np.nanmax(mask, initial=0))
        if brightest > self.white:
            self.white = brightest
            self.tally = Tally()
        self.tally.add(disparity, truth, mask == self.white)

    def _measure_roughness(self, truth: Array) -> None:
        """Counts the known second differences in some rows of `truth`, and the jumps among them."""
        rows = truth[::_ROUGHNESS_ROW_STEP]
        rows = np.where(np.isfinite(rows), rows, np.nan)
        second_differences = np.abs(np.diff(rows, n=2))
        self.roughness_samples += int(np.count_nonzero(~np.isnan(second_differences)))
        self.jumps += int(np.count_nonzero(second_differences > _JUMP))

    def scores(self, truth: Truth) -> dict[str, Any]:
        """Returns the scores of all the chunks so far.

        Raises:
            InputError: No pixel was scored, or the truth looks like a photograph.
        """
        if truth.mask and not self.white:
            raise InputError(f"the mask {truth.mask} is black all over, so there is nothing to score")
        if not self.tally.pixels:
            where = " inside the mask" if truth.mask else ""
            raise InputError(f"{truth.file} has no known disparity{where}, so there is nothing to score")
        is_rough = self.jumps > _PHOTOGRAPH_ROUGHNESS * max(self.roughness_samples, _MIN_ROUGHNESS_SAMPLES)
        if is_rough and self.tally.bad(4) > _PHOTOGRAPH_BAD_4:
            raise InputError(
                f"{truth.file} looks like a photograph, or like disparities that need a larger --divisor: "
                f"it jumps at {100 * self.jumps / self.roughness_samples:.0f} % of its pixels"
            )
        return {**self.tally.scores(), "D1": self.tally.d1()}


def check_divisor(divisor: float | None) -> None:
    """Raises InputError if a divisor is given that is not a positive, finite number."""
    if divisor is not None and not 0 < divisor < np.inf:
        raise InputError(f"the divisor must be a positive number, not {divisor:g}")


def _check_not_an_input_image(truth_file: str, reader: StoreReader) -> None:
    """Raises InputError if `truth_file` is one of the two images that the store was matched from."""
    for view, image in reader.attributes["inputs"].items():
        if image.get("location") and location(image["location"]).resolve() == location(truth_file).resolve():
            raise InputError(f"{truth_file} is the {view} image of this store, not its ground truth")


def _open_model(path: Location) -> Surface:
    """Opens the heights that are to be scored. A file that holds none may have been meant as a match."""
    try:
        return Surface.open(path)
    except InputError as error:
        if path.is_file():
            raise InputError(f"{path} is not a tilestereo store, nor a raster of heights: {error}") from None
        raise


def compare(model: Surface, truth: Truth, scoring: Scoring | None) -> Comparison:
    """Returns a surface model's comparison with a truth, or raises InputError if that cannot be made."""
    if truth.divisor is not None:
        raise InputError(f"--divisor is for disparities, but {model.name} holds heights")
    return Comparison(model, Surface.open(location(truth.file)), scoring or Scoring())


def check_no_scoring(store: Location, scoring: Scoring | None) -> None:
    """Raises InputError if a match's store is given an option that only suits a surface model."""
    if scoring and (given := scoring.given_options()):
        raise InputError(f"{given[0]} is for a surface model, but {store} holds a match")


def score(
    store: Location, truths: Mapping[str, Truth], scoring: Scoring | None = None
) -> dict[str, dict[str, Any]]:
    """Scores a store against several truths.

    Args:
        store: A complete store, or a raster file of heights.
        truths: The truth for each set of pixels, under that set's name in `MASKS`.
        scoring: How heights are scored.

    Returns:
        The scores under the same names: for heights, those of `Comparison.scores`. For a match they are
        those of `Tally.scores`, `D1`, and `mask`, which is the mask's file or else its text in `MASKS`.

    Raises:
        InputError: The store is unfinished or damaged, or a truth or a mask cannot be used.
    """
    if store.is_file() or is_surface_model(store):
        model = _open_model(store)
        return {
            name: compare(model, truth, scoring).scores(location(truth.mask) if truth.mask else None)
            for name, truth in truths.items()
        }
    reader = StoreReader(store)
    check_no_scoring(store, scoring)
    return _score_disparities(reader, truths)


def _score_disparities(reader: StoreReader, truths: Mapping[str, Truth]) -> dict[str, dict[str, Any]]:
    """Scores a match as `score` says, in one pass over the store and over each file."""
    shape = reader.grid.shape
    for truth in truths.values():
        _check_not_an_input_image(truth.file, reader)
    scorers = {name: _Scorer() for name in truths}
    # Several masks may share one truth file, which is then read once.
    sources = dict.fromkeys((truth.file, truth.divisor) for truth in truths.values())
    with contextlib.ExitStack() as files:
        truth_readers = {
            (file, divisor): files.enter_context(open_truth(location(file), shape, divisor))
            for file, divisor in sources
        }
        mask_readers = {
            name: files.enter_context(open_raster(location(truth.mask), shape))
            for name, truth in truths.items()
            if truth.mask
        }
        for window, layers in reader.chunks():
            true_disparities = {source: read(*window) for source, read in truth_readers.items()}
            for name, truth in truths.items():
                mask = mask_readers[name](*window) if truth.mask else None
                scorers[name].add(layers["disparity"], true_disparities[truth.file, truth.divisor], mask)
    return {
        name: {"mask": truth.mask or MASKS[name], **scorers[name].scores(truth)}
        for name, truth in truths.items()
    }


def evaluate(
    store: Location,
    truth: Location,
    mask: Location | None = None,
    divisor: float | None = None,
    scoring: Scoring | None = None,
) -> dict[str, Any]:
    """Returns a store's scores against one truth file, with the keys that `score` gives.

    Args:
        store: A complete store, or a raster file of heights.
        truth: An image of the true disparities, or a reference surface.
        mask: An image that is white where pixels are to be scored.
        divisor: What `truth` holds for one pixel of disparity. By default the file's type decides.
        scoring: How heights are scored.
    """
    check_divisor(divisor)
    mask_file = str(mask) if mask else None
    return score(store, {"all": Truth(str(truth), mask_file, divisor)}, scoring)["all"]
