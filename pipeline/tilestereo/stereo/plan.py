"""The plan of a match: its settings, and what the survey has found out about the pair."""

import bisect
from collections.abc import Hashable, Mapping
from typing import ClassVar, Literal, Self

from pydantic import BaseModel, Field

from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid, Shape
from tilestereo.limits import MAX_LABELS, MAX_SIDE
from tilestereo.mrf.tiled.tiling import Rounds, default_tile
from tilestereo.runtime.plan import RunPlan
from tilestereo.settings import Cost, MatcherChoice, Settings, asked_matcher
from tilestereo.stereo.choice import chosen_matcher, for_heights
from tilestereo.storage.store.layers import CHUNK

View = Literal["left", "right"]
VIEWS: tuple[View, View] = ("left", "right")
USUAL_RANGE = (-64, 63)  # assumed before the search, and kept if that finds nothing

# For the coarse search, an image is halved once for each of these sizes that it reaches.
_HALVING_HEIGHTS = (24, 64, 160)
_HALVING_WIDTHS = (48, 128, 256)


class ImageStats(BaseModel):
    """What ingest has learnt about one image."""

    digest: str  # of the pixels, whatever file held them
    knots: list[float]  # of the tone curve from input values to grey levels, as in `ingest.tone_curve`
    faint: float  # a contrast, in grey levels, that is no sign of texture
    is_random_dots: bool = False  # whether its texture is mostly of single pixels
    colour: bool = False  # whether the copy holds chroma, as it does of both views or of neither


class PairGeometry(BaseModel):
    """What the check of the pair's epipolar geometry has found."""

    offsets: list[list[float]]  # rows by which RIGHT lies lower, on the nodes of `ingest.offset_grid`
    ties: int  # how many tie points they rest on
    misfit: float | None = None  # the median share of their variance that the views do not share
    row_error: float = 0  # px: the offset, up or down, within which three quarters of all tie points lie
    refusal: str | None  # why the pair would be refused
    seen_range: tuple[int, int] | None  # of nearly all coarse matches
    median_disparity: float | None = None  # of them
    has_both_signs: bool = False  # whether many of them lie clearly to each side of zero
    outside: float  # the share of them that lie outside a given range
    matched_chunks: list[int] = Field(default_factory=list)  # the checked ones that hold many of them
    tilt: float | None = None  # this and the rest are from `survey.strength`
    mismatch: float | None = None
    strength: float = 1


class RangeEstimate(BaseModel):
    """What the search for the range has found."""

    range: tuple[int, int]
    labels: int  # in the widest label window
    local: bool  # whether cells have label windows of their own, which are then in scratch


class MatchPlan(RunPlan):
    """All that decides the bits of a match."""

    settled_late: ClassVar[set[str]] = {"tile", "geometry", "range_estimate", "saves_space"}
    takes_masks: ClassVar[bool] = True

    kind: str = "match"
    settings: Settings  # as they were asked for
    weights: str | None = None  # the digest of the file that `model.weights` names, which is then in scratch
    calibration: str | None = None  # the digest of what it says, if one was given
    shapes: dict[View, Shape]
    units: dict[View, Shape]  # the windows of whole chunks in which the images' copies are written
    image_stats: dict[View, ImageStats] = Field(default_factory=dict)  # once the images have been read
    limits: tuple[int, int] | None = None  # disparities beyond which the search for the range believes none
    geometry: PairGeometry | None = None
    range_estimate: RangeEstimate | None = None  # only without a given range
    gives_heights: bool = False  # whether the pair is one of a surface model
    saves_space: bool = False  # whether the rounds are exact since default ones would take too much room

    @classmethod
    def draft(
        cls,
        settings: Settings,
        shapes: Mapping[View, Shape],
        units: Mapping[View, Shape],
        weights: str | None = None,
    ) -> Self:
        """Returns the plan for images that have not been read yet."""
        plan = cls(
            shape=Box.of_window(*settings.window).shape if settings.window else shapes["left"],
            tile=1,
            given_tile=settings.tile,
            settings=settings,
            weights=weights,
            shapes=dict(shapes),
            units=dict(units),
        )
        return plan._with_default_tile()

    def with_image_stats(self, stats: Mapping[View, ImageStats]) -> Self:
        """Returns the plan once the images have been read."""
        digests = {view.upper(): stats[view].digest for view in VIEWS}
        return self.model_copy(update={"image_stats": dict(stats), "digests": digests})

    def with_geometry(self, geometry: PairGeometry) -> Self:
        """Returns the plan once the pair has been checked."""
        return self.model_copy(update={"geometry": geometry})

    def with_range(self, estimate: RangeEstimate) -> Self:
        """Returns the plan once the range has been found, with the default tile for its labels."""
        return self.model_copy(update={"range_estimate": estimate})._with_default_tile()

    def surveyed_as(self, sample: "MatchPlan") -> Self:
        """Returns the plan with what the survey has found in a sample of the pair, for an estimate."""
        geometry = sample.geometry and sample.geometry.model_copy(update={"matched_chunks": []})
        plan = self.model_copy(update={"image_stats": sample.image_stats, "geometry": geometry})
        return plan.with_range(sample.range_estimate) if sample.range_estimate else plan

    def _with_default_tile(self) -> Self:
        """Returns the plan with the tile that was asked for, or else the default for the larger view."""
        tile = self.given_tile or default_tile(max(self.shapes.values()), self.labels)
        return self.model_copy(update={"tile": tile})

    def tiles(self, view: View) -> Grid:
        """Returns the tiles in which a view is solved."""
        return Grid(self.shapes[view], (self.tile, self.tile))

    @property
    def grid(self) -> Grid:
        """The tiles of all LEFT."""
        return self.tiles("left")

    @property
    def sizes(self) -> Hashable:
        """The sizes, the tile, the labels and the matcher. No other finding changes what a stage needs."""
        matcher = None if self.awaits_matcher else self.matcher.kind
        labels = self.searched, self.labels, self.has_local_windows
        colour = any(stats.colour for stats in self.image_stats.values())
        return self.shape, *self.shapes.values(), self.tile, self.saves_space, labels, matcher, colour

    @property
    def window(self) -> Box | None:
        """The part of LEFT that the layers cover, if one was asked for."""
        return Box.of_window(*self.settings.window) if self.settings.window else None

    @property
    def rounds(self) -> Rounds:
        """The cap on the rounds, or "exact", or None for the default."""
        return "exact" if self.saves_space else self.settings.rounds

    @property
    def searched(self) -> tuple[int, int]:
        """The lowest and the highest disparity that any pixel may take."""
        if self.range_estimate:
            return self.range_estimate.range
        return possible_part(self.settings.range or USUAL_RANGE, self.shapes)

    @property
    def labels(self) -> int:
        """The number of disparities in the widest label window."""
        if self.range_estimate:
            return self.range_estimate.labels
        low, high = self.searched
        return high - low + 1

    @property
    def has_local_windows(self) -> bool:
        """Whether cells have label windows of their own."""
        return bool(self.range_estimate and self.range_estimate.local)

    @property
    def factors(self) -> Shape:
        """The factors by which the rows and the columns are reduced for the coarse search."""
        return reduction_factors(min(self.shapes.values()))

    @property
    def strength(self) -> float:
        """The strength of the smoothness term, as `settings.at_strength` takes it."""
        given = self.settings.smoothness.strength
        if given != "auto":
            return given
        return self.measured_strength

    @property
    def measured_strength(self) -> float:
        """The strength that the survey has found, which grows as the views differ; or else 1."""
        return self.geometry.strength if self.geometry else 1

    def _settled_matcher(self) -> MatcherChoice | None:
        """Returns the matcher, unless it depends on what the survey finds."""
        return asked_matcher(self.settings) or (for_heights(self.settings) if self.gives_heights else None)

    @property
    def matcher(self) -> MatcherChoice:
        """The matcher that the settings ask for, or else the one that suits the pair's geometry."""
        tilt = self.geometry.tilt if self.geometry else None
        has_ties = self.geometry is None or self.geometry.ties > 0
        is_random_dots = any(stats.is_random_dots for stats in self.image_stats.values())
        return self._settled_matcher() or chosen_matcher(
            self.shapes.values(), self.measured_strength, tilt, has_ties, is_random_dots
        )

    @property
    def is_learned(self) -> bool:
        """Whether the networks give the cost and the refinement."""
        return self.matcher.kind == "learned"

    @property
    def cost(self) -> Cost:
        """The settings of the cost, with the matcher's kind in place of "auto"."""
        return self.settings.cost.model_copy(update={"kind": self.matcher.kind})

    @property
    def awaits_matcher(self) -> bool:
        """Whether the survey has yet to choose the matcher."""
        return self.geometry is None and self._settled_matcher() is None

    def outcomes(self) -> list[Self]:
        """Returns the plan with each matcher that it may end up with."""
        if not self.awaits_matcher:
            return [self]
        costs = [self.settings.cost.model_copy(update={"kind": kind}) for kind in ("census", "learned")]
        settings = [self.settings.model_copy(update={"cost": cost}) for cost in costs]
        return [self.model_copy(update={"settings": each}) for each in settings]

    @property
    def applied_offsets(self) -> list[list[float]] | None:
        """The vertical offsets that are taken out of RIGHT, or None if its rows stay where they are."""
        if self.geometry is None or not self.settings.geometry.correct:
            return None
        return self.geometry.offsets if any(map(any, self.geometry.offsets)) else None

    def summary(self) -> str:
        """Returns the size of the images and of the range in words."""
        labels = f"up to {self.labels}" if self.has_local_windows else self.labels
        rounds = ", exact rounds to save space" if self.saves_space else ""
        height, width = self.shapes["left"]
        whole = f" of {width} x {height}" if self.window else ""
        return f"{super().summary()}{whole}, {labels} labels{rounds}"

    def identity(self) -> dict[str, object]:
        """Returns every setting, and the sizes of the images."""
        sizes = {f"the size of {view.upper()}": self.shapes[view] for view in VIEWS}
        cameras = {"the digest of the calibration": self.calibration} if self.calibration else {}
        return {**self.settings.identity(self.weights), **sizes, **cameras}


def reduction_factors(shape: Shape) -> Shape:
    """Returns the factors by which the rows and the columns of an image are reduced for a coarse search."""
    height, width = shape
    return 2 ** bisect.bisect(_HALVING_HEIGHTS, height), 2 ** bisect.bisect(_HALVING_WIDTHS, width)


def possible_part(wanted: tuple[int, int], shapes: Mapping[View, Shape]) -> tuple[int, int]:
    """Returns a range less the disparities at which no column of one view meets the other."""
    low, high = wanted
    return max(low, 1 - shapes["right"][1]), min(high, shapes["left"][1] - 1)


def check_window(settings: Settings, shape: Shape, name: str) -> None:
    """Raises InputError for a window that leaves an image of this shape and name."""
    if settings.window is None:
        return
    window = Box.of_window(*settings.window)
    height, width = shape
    if window.bottom > height or window.right > width:
        raise InputError(f"the window has {window}, but {name} is only {width} x {height} px")


def check_job(settings: Settings, shapes: Mapping[View, Shape]) -> None:
    """Raises InputError if images of these shapes cannot be matched with these settings."""
    left_height, left_width = shapes["left"]
    right_height = shapes["right"][0]
    if left_height != right_height:
        raise InputError(
            f"LEFT is {left_height} px high and RIGHT {right_height}: a rectified pair has equal heights"
        )
    for view, (height, width) in shapes.items():
        if max(height, width) > MAX_SIDE:
            raise InputError(
                f"{view.upper()} is {width} x {height} px, and the limit is {MAX_SIDE:,} px a side"
            )
    check_window(settings, shapes["left"], "LEFT")
    if settings.range is None:
        return
    low, high = possible_part(settings.range, shapes)
    name = "the range {}..{}".format(*settings.range)
    if low > high:
        raise InputError(f"{name} lies wholly outside these images, which are {left_width} px wide")
    if high - low >= MAX_LABELS:
        raise InputError(f"{name} has {high - low + 1:,} labels, and the limit is {MAX_LABELS:,}")


def chunk_grid(plan: MatchPlan, view: View = "left") -> Grid:
    """Returns a view's grid of chunks. LEFT's are the store's."""
    return Grid(plan.shapes[view], (CHUNK, CHUNK))
