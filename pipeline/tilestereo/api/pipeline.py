"""The match of one pair, as a pipeline for the runtime."""

import contextlib
import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tilestereo.api import diagnostics, metadata, stages
from tilestereo.api.record import match_record
from tilestereo.errors import GeometryError, InputError
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.pipeline import Attributes, Pipeline, Record, Sample
from tilestereo.runtime.resources import Budget, Projection
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.sizing import fit_tile
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.settings import Dsm, Settings
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.descriptor.given import GivenWeights, read_given
from tilestereo.stereo.ingest.image_copy import COPY_UNIT, copy_of
from tilestereo.stereo.ingest.run import Scanned, copy_images, scan_images
from tilestereo.stereo.ingest.stage import ingest_stages
from tilestereo.stereo.plan import VIEWS, MatchPlan, RangeEstimate, View, check_job
from tilestereo.stereo.survey.run import possible_stages, survey
from tilestereo.storage.images.array import ImageArray
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.rpc_files import has_rpc
from tilestereo.storage.images.sampled import Sampled, bands_of
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.store import Store

# The least that the search can find.
_NARROWEST_RANGE = RangeEstimate(range=(0, 0), labels=LANES, local=False)
_MOST_SCRATCH_A_PIXEL = 512  # bytes that default rounds may take; many labels in small tiles take more
_SAMPLE_COLUMNS = 2048  # of a dry run: two default tiles
_SAMPLE_REACHES = 4  # or so many times the largest disparity, so that most pixels have a counterpart
IMAGE_READER = "tilestereo.storage.images.opening"
_TRY_DSM = (
    "; both have RPCs, and `tilestereo dsm LEFT RIGHT STORE` makes a surface model of raw images "
    "(as do tilestereo.dsm, and a batch whose list has the columns image1 and image2)"
)
_TRY_CAMERAS = (
    "; for the raw frames of a calibrated rig give --calibration FILE, and for any other two photos --rectify"
)

_Project = Callable[[MatchPlan], Projection]


class MatchPipeline(Pipeline[MatchPlan]):
    """Ingest, the survey, and then the stages of `stages.match_stages`."""

    def __init__(
        self, images: Mapping[View, Image], settings: Settings, weights: GivenWeights | None = None
    ) -> None:
        """Reads the file that `model.weights` names, unless the caller has done so.

        Raises:
            InputError: the images' sizes, the range or that file rule the job out.
        """
        if changed := [name for name, value in settings.dsm if value != getattr(Dsm(), name)]:
            raise InputError(
                f"dsm.{changed[0]} would have no effect: it is for a surface model, not for a match"
            )
        self._shapes = {view: image.shape for view, image in images.items()}
        self._images = images
        self._settings = settings
        self._check_sizes()
        self._weights = weights or read_given(settings)
        self._scanned: dict[View, Scanned] = {}

    def for_next(self, images: Mapping[View, Image]) -> Self | None:
        """Returns a pipeline for the next frame that shares this one's set-up, if its images are alike."""
        if any(_form_of(images[view]) != _form_of(self._images[view]) for view in VIEWS):
            return None
        following = copy.copy(self)
        following._images = images
        return following

    def _check_sizes(self) -> None:
        """Raises InputError if images of these sizes cannot be matched with these settings."""
        try:
            check_job(self._settings, self._shapes)
        except InputError as error:
            if self._shapes["left"][0] != self._shapes["right"][0]:
                raise InputError(f"{error}{self._way_to_rectify()}") from None
            raise

    def _way_to_rectify(self) -> str:
        """Returns the advice for a pair that is refused as raw. A rectified one may have RPCs too."""
        return _TRY_DSM if all(has_rpc(image.location) for image in self._images.values()) else _TRY_CAMERAS

    def draft(self) -> MatchPlan:
        """Returns the plan from the settings and the images' sizes."""
        units = dict.fromkeys(VIEWS, COPY_UNIT)
        return MatchPlan.draft(
            self._settings, self._shapes, units, self._weights.digest if self._weights else None
        )

    def identify(self, plan: MatchPlan, scheduler: Scheduler, scratch: Scratch | None = None) -> MatchPlan:
        """Reads both images through, for their digests and their intensity scale."""
        self._scanned = scan_images(self._images, self._settings, scheduler, scratch)
        return plan.with_image_stats({view: scanned.stats for view, scanned in self._scanned.items()})

    def prepare(self, plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> MatchPlan:
        """Copies the images and any weights to scratch, and surveys the pair's geometry and range."""
        if self._weights:
            self._weights.put(storage.scratch)
        self._copy_images(plan, scheduler, storage)
        try:
            return survey(plan, scheduler, storage)
        except GeometryError as error:
            cause, _, way_out = str(error).rpartition("; ")
            raise GeometryError(f"{cause}{self._way_to_rectify()}; {way_out}") from None

    def _copy_images(self, plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> None:
        """Writes whatever scratch lacks of both images' copies."""
        copy_images({copy_of(plan, view): self._scanned[view] for view in VIEWS}, scheduler, storage)

    def preparing_stages(self, plan: MatchPlan) -> Sequence[AnyStage]:
        """Returns the stages of ingest and of the survey."""
        return [*self._ingest_stages(plan), *possible_stages(plan)]

    def _ingest_stages(self, plan: MatchPlan) -> list[AnyStage]:
        """Returns the stages that bring both views into scratch."""
        return [stage for view in VIEWS for stage in ingest_stages(copy_of(plan, view), self._images[view])]

    def stages(self, plan: MatchPlan) -> Sequence[AnyStage]:
        """Returns any descriptors, the solves and the refinement."""
        return stages.match_stages(plan)

    def outcomes(self, plan: MatchPlan) -> Sequence[MatchPlan]:
        """Returns the plan with each matcher that the survey may choose."""
        return plan.outcomes()

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns the probes of both images and their masks."""
        return [probe for image in self._images.values() for probe in image.probes()]

    def preload(self, plan: MatchPlan) -> Sequence[str]:
        """Returns the image readers and the kernels."""
        return [IMAGE_READER, *self.kernels(plan)]

    def fit(self, plan: MatchPlan, budget: Budget) -> tuple[MatchPlan, Projection]:
        """Fits the tile."""
        return fit_match(plan, self.project, budget)

    def sample(self, plan: MatchPlan) -> Sample[MatchPlan]:
        """Returns the match of a few bands of rows, unless the images are small themselves."""
        if len(plan.grid) == 1:
            return Sample(self)
        sequential = [view for view in VIEWS if self._images[view].sequential]
        columns = max(_SAMPLE_COLUMNS, _SAMPLE_REACHES * max(map(abs, plan.searched)))
        bands = bands_of(min(self._shapes.values()), columns, bool(sequential))
        images = {view: Sampled(self._images[view], bands) for view in VIEWS}
        # The bands may well look unrectified, and only the whole pair's survey can tell.
        geometry = self._settings.geometry.model_copy(update={"refuse": False})
        changes = {"window": None, "tile": plan.tile, "geometry": geometry}
        return Sample(
            MatchPipeline(images, self._settings.model_copy(update=changes), self._weights),
            [image.reading_seconds for image in images.values()],
            [images[view].reading_seconds for view in sequential],
        )

    def like_sample(self, plan: MatchPlan, found: MatchPlan) -> MatchPlan:
        """Returns the plan with the sample's matcher and range."""
        return plan.surveyed_as(found)

    def remarks(self, plan: MatchPlan) -> Sequence[str]:
        """Returns the line that says what the survey has found."""
        return [diagnostics.survey_line(plan)]

    def attributes(self, plan: MatchPlan) -> Attributes:
        """Returns the range, the settings and the inputs."""
        side_files = metadata.side_files(self._settings)  # a frozen plan has no paths
        return {**metadata.attributes(plan, self._images), "side_files": side_files}

    def georeference(self, plan: MatchPlan) -> Georeference | None:
        """Returns LEFT's, or that of its window."""
        return metadata.place_of(plan, self._images["left"])

    def annotate(self, store: Store, plan: MatchPlan) -> None:
        """Writes the vertical offset and the georeferencing, where the store lacks them."""
        metadata.annotate(store, plan, self._images["left"])

    def record(self, plan: MatchPlan, stages: Sequence[AnyStage]) -> Record:
        """Returns what the survey found, the rounds, and the counts of flags."""
        return match_record(plan, stages)


def _form_of(image: Image) -> tuple[object, ...]:
    """Returns what a pipeline's set-up takes from an image. Its folder may say which camera it is from."""
    return image.shape, image.unit, image.block, image.reading_bytes, image.location and image.location.parent


def fit_match(plan: MatchPlan, project: _Project, budget: Budget) -> tuple[MatchPlan, Projection]:
    """Fits the tile. While the range is unknown, it only refuses a job that no range would let fit."""
    if plan.settings.range or plan.range_estimate:
        return _fit_known_range(plan, project, budget)
    try:
        _, projection = _fit_known_range(plan.with_range(_NARROWEST_RANGE), project, budget)
    except InputError as error:
        raise InputError(f"{error}; that is for the narrowest range, so allow more") from None
    return plan, projection


def _fit_known_range(plan: MatchPlan, project: _Project, budget: Budget) -> tuple[MatchPlan, Projection]:
    """Fits the tile. Default rounds give way to exact ones, which save far fewer messages, if need be."""
    if plan.rounds is not None or plan.given_tile or plan.frozen:
        return fit_tile(plan, project, budget)
    with contextlib.suppress(InputError):
        fitted, projection = fit_tile(plan, project, budget)
        if len(fitted.grid) == 1 or projection.scratch_bytes <= _MOST_SCRATCH_A_PIXEL * plan.grid.image.area:
            return fitted, projection
    return fit_tile(plan.model_copy(update={"saves_space": True}), project, budget)


def run_options(settings: Settings) -> RunOptions:
    """Returns those settings that say where a run is done."""
    return RunOptions(
        **{field.name: getattr(settings, field.name) for field in dataclasses.fields(RunOptions)}
    )


def match_pipeline(
    left: Any,
    right: Any,
    settings: Settings,
    warn: Callable[[str], None],
    weights: GivenWeights | None = None,
    masks: Sequence[Any] = (None, None),
    earlier: MatchPipeline | None = None,
) -> MatchPipeline:
    """Opens both views, as `open_pair` takes them and their masks, and returns the pipeline for them.

    What an `earlier` pipeline with these settings has set up is used again, if its images were like these.
    """
    images = open_pair(left, right, settings, warn, masks)
    if earlier and (again := earlier.for_next(images)):
        return again
    if settings.calibration or settings.rectify:
        from tilestereo.api.raw import RawPipeline  # which builds on this module

        return RawPipeline(images, settings, weights)
    return MatchPipeline(images, settings, weights)


def modules_for(settings: Settings, weights: GivenWeights | None = None) -> Sequence[str]:
    """Returns the modules, with their kernels, that these settings need for any ordinary pair."""
    blank = np.zeros((2, 2), np.uint8)
    images: dict[View, Image] = {view: ImageArray(blank, view) for view in VIEWS}
    pipeline = MatchPipeline(images, settings.model_copy(update={"range": None, "window": None}), weights)
    return pipeline.preload(pipeline.draft())
