"""Scoring against ground truth: disparities or heights, from a store or from another program's raster."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tilestereo import python_calls
from tilestereo.datasets.manifest import Truth
from tilestereo.errors import InputError
from tilestereo.outputs.disparities.estimate import RasterEstimate, RasterForm, StoredEstimate, check_divisor
from tilestereo.outputs.disparities.scoring import MOSTLY_WRONG, MaskedTruth, score_disparities
from tilestereo.outputs.heights.comparison import Comparison, Scoring
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.workers import Workers
from tilestereo.storage.arrays import is_array
from tilestereo.storage.images.masks import require_same_order
from tilestereo.storage.images.opening import is_same_file
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.truth import DisparityMap, as_mask, as_truth, open_mask, require_shape
from tilestereo.storage.images.views import Cropped
from tilestereo.storage.paths import Location, location

# The name of each set of pixels that can be scored, and its description. The widest comes first.
MASKS = {
    "all": "all pixels with truth",
    "nonocc": "the pixels that are not occluded",
    "disc": "the pixels near depth edges that are not occluded",
    "masked": "the white pixels of the list's masks",
}

_MOST_PIXELS_FILLED = 2**21  # which one task holds; a frame of KITTI has under a quarter of them


def check_no_scoring(name: object, scoring: Scoring | None) -> None:
    """Raises InputError if disparities are given an option that only suits a surface model."""
    if scoring and (given := scoring.given_options()):
        raise InputError(f"{given[0]} is for a surface model, but {name} holds a match")


def compare(model: Surface, truth: Truth, scoring: Scoring | None, workers: Workers) -> Comparison:
    """Returns a surface model's comparison with a truth, or raises InputError if that cannot be made."""
    if truth.divisor is not None:
        raise InputError(f"--divisor is for disparities, but {model.name} holds heights")
    return Comparison(model, Surface.open(location(truth.file)), scoring or Scoring(), workers)


def truth_of_match(reader: StoreReader, truth: Any, mask: Any, divisor: float | None) -> MaskedTruth:
    """Opens a match's truth and mask, of its size or of all LEFT's, or raises InputError."""
    for view, recorded in reader.attributes["inputs"].items():
        if is_same_file(recorded.get("location"), truth):
            raise InputError(f"{truth} is the {view} image of this store, not its ground truth")
    # RIGHT may be much wider than LEFT, and the truth may lie beyond the range that was searched.
    reach = 2 * max(map(abs, reader.attributes.get("range", [0])))
    disparities = DisparityMap(truth, divisor=divisor, reach=reach)
    mask_image: Image | None = None if mask is None else open_mask(mask)
    for given in disparities.image, mask_image:
        if given and given.georeference:
            require_same_order(given, given.name, reader.georeference(), str(reader.path))
    if reader.grid.shape != reader.left_shape:  # the store is of a window
        if disparities.image.shape == reader.left_shape:
            disparities = disparities.cropped(reader.window)
        if mask_image and mask_image.shape == reader.left_shape:
            mask_image = Cropped(mask_image, reader.window)
    opened = MaskedTruth(disparities, mask_image)
    for image in opened.images:
        require_shape(image, reader.grid.shape)
    return opened


def score(
    reader: StoreReader,
    truths: Mapping[str, Truth],
    scoring: Scoring | None,
    workers: Workers,
    warn: Callable[[str], None],
) -> dict[str, dict[str, Any]]:
    """Scores a store against several truths, each under the name in `MASKS` of the pixels that it is for.

    `warn` is told of what makes the scores doubtful.

    Returns:
        The scores under the same names: for heights, those of `Comparison.scores`. For a match they are
        those of `Tally.scores`, `D1`, and `mask`, which is the mask's file or else its text in `MASKS`.

    Raises:
        InputError: The store is damaged, or a truth or a mask cannot be used.
    """
    if reader.is_surface_model:
        model = Surface.of_store(reader)
        return {
            name: compare(model, truth, scoring, workers).scores(truth.mask, warn)
            for name, truth in truths.items()
        }
    check_no_scoring(reader.path, scoring)
    opened = []
    shared: dict[tuple[str, float | None], Any] = {}
    for truth in truths.values():
        own = truth_of_match(reader, truth.file, truth.mask, truth.divisor)
        opened.append(
            own._replace(disparities=shared.setdefault((truth.file, truth.divisor), own.disparities))
        )
    found = score_disparities(StoredEstimate(reader), opened, workers)
    return {
        name: {"mask": truth.mask or MASKS[name], **scores}
        for (name, truth), scores in zip(truths.items(), found, strict=True)
    }


@dataclass(frozen=True)
class Evaluation:
    """The scoring of one result against one truth.

    Attributes:
        truth: The true disparities, as anything that `as_image` takes, or where a reference surface is.
        mask: An image that is white where pixels are to be scored.
        divisor: What `truth` holds for one pixel of disparity. By default its type decides.
        scoring: How heights are scored.
        form: How a raster holds its disparities.
        placement: Where the work is done.
        warn: Is told of what makes the scores doubtful.
    """

    truth: Any
    mask: Any = None
    divisor: float | None = None
    scoring: Scoring = field(default_factory=Scoring)
    form: RasterForm = field(default_factory=RasterForm)
    placement: Placement = field(default_factory=Placement)
    warn: Callable[[str], None] = python_calls.warn

    def __post_init__(self) -> None:
        check_divisor(self.divisor)

    def of_store(self, reader: StoreReader) -> dict[str, Any]:
        """Returns the scores of a match or of a surface model, with the keys that `score` gives."""
        if given := self.form.given_options():
            raise InputError(f"{given[0]} is for a raster of disparities, but {reader.path} is a store")
        if reader.is_surface_model:
            return self._of_heights(Surface.of_store(reader))
        check_no_scoring(reader.path, self.scoring)
        truth = truth_of_match(reader, self.truth, self.mask, self.divisor)
        with Workers(self.placement, reader.grid.image.area, [__name__]) as workers:
            (scores,) = score_disparities(StoredEstimate(reader), [truth], workers)
        return {"mask": truth.mask.name if truth.mask else MASKS["all"], **scores}

    def of_raster(self, source: Any) -> dict[str, Any]:
        """Returns the scores of a raster, which holds disparities unless it and the truth are both on a map.

        An option for one of the two kinds decides otherwise, and so does a sign that the file states.
        """
        if self.scoring.given_options():
            if given := self.form.given_options():
                raise InputError(
                    f"{given[0]} is for disparities, and {self.scoring.given_options()[0]} for heights"
                )
            return self._of_heights(_as_surface(source))
        try:
            estimate = RasterEstimate(source, self.form)
        except InputError as error:
            raise InputError(
                f"{error}: it is not a tilestereo store, nor a raster of heights or disparities"
            ) from None
        if not (estimate.sign or self.form.given_options() or self.divisor):
            try:
                model = _as_surface(source)
                _as_surface(self.truth)
            except InputError as error:
                if estimate.sources[0].georeference and self._has_another_shape(estimate):
                    raise error from None
            else:
                return self._of_heights(model)
        return self._of_disparity_raster(estimate)

    def _has_another_shape(self, estimate: RasterEstimate) -> bool:
        """Returns whether the truth cannot be that of these disparities."""
        return DisparityMap(self.truth).image.shape != estimate.shape

    def _of_disparity_raster(self, estimate: RasterEstimate) -> dict[str, Any]:
        """Returns a raster's scores and, against KITTI's truth, those with its holes filled too."""
        disparities = as_truth(self.truth, estimate.shape, self.divisor, estimate.name)
        mask = None if self.mask is None else as_mask(self.mask, estimate.shape, estimate.name)
        truths = [MaskedTruth(disparities, mask)]
        pixels = math.prod(estimate.shape)
        with Workers(self.placement, pixels, [__name__]) as workers:
            (scores,) = score_disparities(estimate, truths, workers)
            if disparities.is_kitti_png and pixels <= _MOST_PIXELS_FILLED:
                (scores["filled"],) = score_disparities(estimate, truths, workers, filled=True)
        if scores["bad-4"] - scores["missing"] > MOSTLY_WRONG / 100 * (100 - scores["missing"]):
            self.warn(
                f"most of {estimate.name} is over 4 px wrong: it may need --raster-divisor 16, "
                "as OpenCV's results do, or --sign x+d, as Pandora's do"
            )
        return {"mask": mask.name if mask else MASKS["all"], **scores}

    def _of_heights(self, model: Surface) -> dict[str, Any]:
        """Returns the scores of a surface model."""
        reference = Truth(str(_map_location(self.truth)), divisor=self.divisor)
        with Workers(self.placement, model.grid.image.area, [__name__]) as workers:
            return compare(model, reference, self.scoring, workers).scores(self.mask, self.warn)


def _map_location(source: Any) -> Location:
    """Returns where some heights are, or raises InputError for an array."""
    if is_array(source):
        raise InputError("heights are compared on the map, so give a store or a GeoTIFF, not an array")
    return location(source)


def _as_surface(source: Any) -> Surface:
    """Opens the heights in a store or a georeferenced raster, or raises InputError."""
    return Surface.open(_map_location(source))
