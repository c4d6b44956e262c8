"""`Settings`, which holds all the settings of a run, and the groups that concern the input."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, field_validator, model_validator

from tilestereo.limits import MAX_OVERLAP, MAX_SIDE, MAX_WORKERS
from tilestereo.settings.group import Address, SettingsGroup, Verbatim
from tilestereo.settings.model import Cost, Exchange, Model, Smoothness, Solver
from tilestereo.settings.refine import Check, Fill, Mean, Median, Planes, Surface
from tilestereo.settings.sources import flatten

Disparity = Annotated[int, Field(ge=-MAX_SIDE, le=MAX_SIDE)]
Position = Annotated[int, Field(ge=0)]
Length = Annotated[int, Field(ge=1)]
ImageNumber = Annotated[int, Field(ge=1)]


class Geometry(SettingsGroup):
    """What is done about a pair whose rows are out of line."""

    correct: bool = True  # whether a measured vertical offset is taken out of the right image
    tolerance: Annotated[float, Field(ge=0, le=1)] = 0.1  # pixels of offset that are left in
    refuse: bool = True  # whether an unrectified or unrelated pair is refused
    # Degrees of a raw frame's view, across and down, that its rectified image holds at most.
    view: Annotated[float, Field(ge=1, le=160)] = 120
    images: Literal["auto", "raw", "rectified"] = "auto"  # what a calibration takes them for


class Input(SettingsGroup):
    """How the images' pixels are read."""

    # The bands to match on, numbered from 1. None is all but alpha.
    bands: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Field(min_length=1)] | None = None
    nodata: float | Literal["auto", "nan", "none"] = "auto"  # the pixel value that means no data
    split: Literal["side-by-side", "top-bottom"] | None = None  # how one frame holds both views, left first
    bayer: bool | Literal["auto"] = "auto"  # whether the images are raw mosaics; "auto" looks at each


class Dsm(SettingsGroup):
    """What only a surface model has: its grid, its pairs, and the files that go with its images."""

    resolution: Annotated[float, Field(gt=0)] | None = None  # metres a cell; None goes by the images
    crs: Verbatim = None  # None is the site's UTM zone
    bounds: tuple[float, float, float, float] | None = None  # west, south, east, north
    pairs: tuple[tuple[ImageNumber, ImageNumber], ...] | None = None  # None goes by angle and date
    geoid: Verbatim = None  # a grid of the geoid's heights, above which the model's are to be
    align_to: Verbatim = None  # a surface to which the model is moved
    masks: tuple[Verbatim, ...] = ()  # for each image, one that is 0 where it has no data, or None

    @field_validator("crs", "geoid", "align_to", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """Takes a path, an EPSG code or a library's CRS by its text."""
        return value if value is None else str(value)

    @field_validator("masks", mode="before")
    @classmethod
    def _masks_as_text(cls, masks: object) -> object:
        """Takes paths by their text, and "none" for no mask."""
        if not isinstance(masks, list | tuple):
            return masks
        if not all(isinstance(mask, str | os.PathLike | None) for mask in masks):
            raise ValueError("each mask must be a file, or None")
        return [None if str(mask).lower() == "none" else str(mask) for mask in masks]

    @field_validator("pairs", mode="before")
    @classmethod
    def _split_pairs(cls, pairs: object) -> object:
        """Takes pairs as text too: "1-2,1-3", or a list of "1-2" and "1-3"."""
        if isinstance(pairs, str):
            if not re.fullmatch(r"\W*([1-9]\d*\s*-\s*[1-9]\d*\b[\s,;\]]*)+", pairs):
                raise ValueError(
                    f"{pairs!r} will not do: give pairs of image numbers, from 1, such as 1-2,1-3"
                )
            pairs = re.split(r"[,;\s]+", re.sub(r"\s*-\s*", "-", pairs).strip("[],; "))
        if not isinstance(pairs, list | tuple):
            return pairs
        return [pair.split("-") if isinstance(pair, str) else pair for pair in pairs] or "none"


class Settings(SettingsGroup):
    """All the settings of a run, as docs/reference/settings.md describes them.

    Build them with `resolve`, which applies the preset; this class only records its name.
    """

    # The lowest and the highest disparity, in pixels. With None the survey finds them.
    range: tuple[Disparity, Disparity] | None = None
    # The part of LEFT that is matched and stored: its first column and row, its width and its height.
    window: tuple[Position, Position, Length, Length] | None = None
    preset: Literal["fast", "balanced", "accurate", "sun2003"] = "balanced"
    inference: Literal["max-sum", "sum-product"] = "max-sum"  # sum-product also gives `sigma`
    tile: Annotated[int, Field(ge=1)] | None = None  # pixels of the side of a tile's core; None goes by size
    overlap: Annotated[int, Field(ge=0, le=MAX_OVERLAP)] = 32  # pixels that a tile reaches past its core
    # The cap on the rounds in which tiles exchange messages. None is passes x (rows + columns of tiles).
    rounds: Annotated[int, Field(ge=1)] | Literal["exact"] | None = None
    rectify: bool = False  # whether the images are raw, and are to be rectified from tie points

    input: Input = Input()
    geometry: Geometry = Geometry()
    cost: Cost = Cost()
    model: Model = Model()
    smoothness: Smoothness = Smoothness()
    solver: Solver = Solver()
    exchange: Exchange = Exchange()
    check: Check = Check()
    fill: Fill = Fill()
    median: Median = Median()
    mean: Mean = Mean()
    planes: Planes = Planes()
    surface: Surface = Surface()

    # Where a run is done is no part of its identity, so these are left out of dumps, and so of the store.

    # The number of local worker processes.
    workers: Annotated[int, Field(ge=1, le=MAX_WORKERS)] | None = Field(default=None, exclude=True)
    # The bytes that each worker may use.
    memory: Annotated[ByteSize, Field(ge=2**20)] | None = Field(default=None, exclude=True)
    scratch: Verbatim = Field(default=None, exclude=True)  # a folder that every worker sees
    scheduler: Verbatim = Field(default=None, exclude=True)  # the address of a running Dask cluster
    scheduler_file: Verbatim = Field(default=None, exclude=True)  # the file that its scheduler wrote
    # The number of worker jobs to keep in SLURM's queue.
    slurm: Annotated[int, Field(ge=1, le=10_000)] | None = Field(default=None, exclude=True)
    # Seconds for which a run waits while its cluster has no workers.
    wait: Annotated[float, Field(ge=0)] = Field(default=1800, exclude=True)
    # Seconds for which a worker may make no progress before its tasks are given to others.
    stall: Annotated[float, Field(ge=1, allow_inf_nan=False)] = Field(default=30, exclude=True)

    # Images that are 0 where there is no data. Their paths are left out of dumps too, since what a mask hides
    # shows in the digest of the pixels.
    left_mask: Verbatim = Field(default=None, exclude=True)
    right_mask: Verbatim = Field(default=None, exclude=True)

    # The cameras: files, or arrays by the names that they have in a file. What they say is in the plan.
    calibration: tuple[Address | dict[str, Any], ...] = Field(default=(), exclude=True)

    # A match has no use for these, and a surface model's plan holds what they come to.
    dsm: Dsm = Field(default=Dsm(), exclude=True)

    @property
    def reads_colour(self) -> bool:
        """Returns whether any step needs the images' colour as well as their grey."""
        return self.planes.enabled and self.planes.colour

    @property
    def has_sigma(self) -> bool:
        """Returns whether the run gives the array `sigma`."""
        return self.inference == "sum-product" or self.surface.enabled

    def identity(self, weights: str | None, mode: str = "python") -> dict[str, object]:
        """Returns the settings that decide a run's bits, by the names that messages use.

        Args:
            weights: The digest of the file that `model.weights` names. Its content counts, and not its path.
            mode: "json" for values as JSON holds them.
        """
        values = dict(flatten(self.model_dump(mode=mode, exclude={"model": {"weights"}})))
        return {**values, "the digest of model.weights": weights} if weights else values

    @field_validator("calibration", mode="before")
    @classmethod
    def _as_sources(cls, given: object) -> object:
        """Takes one source as well as a list, and paths by their text."""
        sources = given if isinstance(given, list | tuple) else [given]
        return [str(each) if isinstance(each, os.PathLike) else each for each in sources]

    @model_validator(mode="after")
    def _has_one_way_to_rectify(self) -> Self:
        """Refuses tie points beside a calibration."""
        if self.rectify and self.calibration:
            raise ValueError("--rectify is for images without a calibration: give it or --calibration")
        return self

    @model_validator(mode="after")
    def _can_backtrack(self) -> Self:
        """Refuses backtracking with any solver but reweighted max-sum."""
        is_reweighted_max_sum = self.inference == "max-sum" and self.solver.schedule == "reweighted"
        if self.solver.backtrack and not is_reweighted_max_sum:
            raise ValueError("solver.backtrack needs max-sum and the reweighted schedule")
        return self

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        """Refuses a range that gives the larger disparity first."""
        if self.range is not None:
            low, high = self.range
            if low > high:
                raise ValueError(f"the range {low}..{high} is reversed: give the smaller disparity first")
        return self
