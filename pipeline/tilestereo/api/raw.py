"""The match of a pair with a calibration, or with `rectify`, as a pipeline for the runtime."""

from collections.abc import Mapping, Sequence

from tilestereo.api import metadata, stages
from tilestereo.api.pipeline import MatchPipeline
from tilestereo.cameras import record, trial
from tilestereo.cameras.files.readings import CalibrationFiles, Frames, Reading
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.plan import RawPlan
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.rows import Rows, checked_rows
from tilestereo.cameras.stages import ImageStage, RawStage
from tilestereo.cameras.ties.rectify import rectify
from tilestereo.cameras.ties.stage import TieStage
from tilestereo.errors import GeometryError
from tilestereo.grid import Box
from tilestereo.runtime.pipeline import Attributes, Record, Sample
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.given import GivenWeights
from tilestereo.stereo.ingest.image_copy import ImageCopy, copy_of
from tilestereo.stereo.plan import VIEWS, MatchPlan, View, check_job
from tilestereo.stereo.survey.run import survey
from tilestereo.storage.images.raster import Image
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.layers import CHUNK
from tilestereo.storage.store.store import Store


class RawPipeline(MatchPipeline):
    """Ingest, the rectification, the survey, and then the stages of a match and the rectified image."""

    def __init__(
        self, images: Mapping[View, Image], settings: Settings, weights: GivenWeights | None = None
    ) -> None:
        """Reads the calibration.

        Raises:
            InputError: it cannot be that of these images, or OpenCV is missing.
        """
        self._files = CalibrationFiles(settings.calibration) if settings.calibration else None
        self._readings: list[list[Reading]] = []
        if self._files:
            self._readings = self._files.readings(frames_of(images, settings))
        else:
            opencv()
        super().__init__(images, settings, weights)

    def _check_sizes(self) -> None:
        """Checks the job for the rectified images, if their size is known."""
        if self._readings:
            check_job(self._settings, self._readings[0][0].rectification.shapes)

    def draft(self) -> RawPlan:
        """Returns the plan for the likeliest reading of the calibration, or else for LEFT's size."""
        plain = super().draft()
        digest = self._files.digest if self._files else None
        plan = RawPlan(**{**dict(plain), "calibration": digest}, raw_shapes=plain.shapes)
        if self._readings:
            return plan.with_rectification(self._readings[0][0].rectification)
        left = Box(0, 0, *plain.shapes["left"])
        shape = Box.around([left, plain.window or left]).shape
        return plan.with_rectification(Rectification(shapes=dict.fromkeys(VIEWS, shape)))

    def prepare(self, plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> RawPlan:
        """Copies the raw images to scratch, rectifies them, and surveys the rectified pair."""
        assert isinstance(plan, RawPlan)
        self._copy_images(plan.as_taken(), scheduler, storage)
        if plan.geometry:  # it is frozen
            self._resample(plan, scheduler, storage)
        else:
            plan = self._rectified(plan, scheduler, storage)
            check_job(self._settings, plan.shapes)
        own_storage = storage.within(plan.folder)
        if self._weights:
            self._weights.put(own_storage.scratch)
        surveyed = survey(plan, scheduler, own_storage)
        assert isinstance(surveyed, RawPlan)
        return surveyed

    def _rectified(self, plan: RawPlan, scheduler: Scheduler, storage: Storage) -> RawPlan:
        """Returns the plan with its rectification and geometry, and leaves the rectified views in scratch."""

        def checked(rectification: Rectification) -> Rows:
            tried = plan.with_rectification(rectification)
            self._resample(tried, scheduler, storage)
            return checked_rows(tried, scheduler, storage.within(tried.folder))

        if self._files:
            return trial.chosen_plan(self._readings, checked, self._files.name)
        tied = rectify(_raw_copies(plan), scheduler, storage)
        rows = checked(tied.rectification)
        if rows.geometry.refusal and self._settings.geometry.refuse:
            raise GeometryError(
                f"even after --rectify, {rows.geometry.refusal}; the scene may have moved, or the lens "
                "may need --calibration FILE; --force matches it all the same"
            )
        return rows.plan.model_copy(update={"rectifying_ties": tied.ties, "warnings": tied.warnings})

    def _resample(self, plan: RawPlan, scheduler: Scheduler, storage: Storage) -> None:
        """Writes whatever scratch lacks of the rectified views."""
        if plan.is_resampled:
            scheduler.run([RawStage(plan, view) for view in VIEWS], storage)

    def _may_resample(self) -> bool:
        """Returns whether the images may turn out to be raw."""
        readings = [reading for group in self._readings for reading in group]
        return not readings or any(reading.rectification.views for reading in readings)

    def _ingest_stages(self, plan: MatchPlan) -> list[AnyStage]:
        """Returns the stages that read the raw images, search for tie points, and resample."""
        assert isinstance(plan, RawPlan)
        found = super()._ingest_stages(plan.as_taken())
        if self._may_resample():
            found += [RawStage(plan, view) for view in VIEWS]
        if not self._files:
            found.append(TieStage(_raw_copies(plan)))
        return found

    def stages(self, plan: MatchPlan) -> Sequence[AnyStage]:
        """Returns those of a match, and the one that keeps the rectified image, in the pair's folder."""
        assert isinstance(plan, RawPlan)
        found = stages.match_stages(plan)
        if plan.is_resampled or not self._files:
            found.append(ImageStage(plan))
        folder = plan.folder
        for stage in found:
            stage.folder = folder
        return found

    def sample(self, plan: MatchPlan) -> Sample[MatchPlan]:
        """Returns the match of a window in the middle, since only whole frames can be rectified."""
        if len(plan.grid) == 1:
            return Sample(self)
        height, width = plan.shapes["left"]
        window = (width // 3, height // 3, min(width // 3, CHUNK) or 1, min(height // 3, CHUNK) or 1)
        settings = self._settings.model_copy(update={"window": window})
        return Sample(RawPipeline(self._images, settings, self._weights))

    def like_sample(self, plan: MatchPlan, found: MatchPlan) -> MatchPlan:
        """Returns the sample's plan without its window."""
        shape = plan.window.shape if plan.window else found.shapes["left"]
        return found.model_copy(update={"settings": plan.settings, "shape": shape})

    def georeference(self, plan: MatchPlan) -> Georeference | None:
        """Returns LEFT's, unless it was resampled."""
        assert isinstance(plan, RawPlan)
        return None if plan.is_resampled else super().georeference(plan)

    def remarks(self, plan: MatchPlan) -> Sequence[str]:
        """Returns a line on the rectification, before that of the survey."""
        assert isinstance(plan, RawPlan)
        return [*record.remarks(plan), *super().remarks(plan)]

    def attributes(self, plan: MatchPlan) -> Attributes:
        """Returns those of a match, and the rectification."""
        assert isinstance(plan, RawPlan)
        name = self._files.name if self._files else None
        return {
            **super().attributes(plan),
            **record.attributes(plan, name, self._images["left"].georeference),
        }

    def annotate(self, store: Store, plan: MatchPlan) -> None:
        """Writes the maps too. A raw image's georeferencing does not hold for the rectified one."""
        assert isinstance(plan, RawPlan)
        if plan.is_resampled:
            metadata.annotate_offset(store, plan)
            record.annotate(store, plan)
        else:
            super().annotate(store, plan)

    def record(self, plan: MatchPlan, stages: Sequence[AnyStage]) -> Record:
        """Returns that of a match, and how well the rectification holds."""
        assert isinstance(plan, RawPlan)
        return {**super().record(plan, stages), "rectification": record.outcome(plan)}


def frames_of(images: Mapping[View, Image], settings: Settings) -> Frames:
    """Returns what a calibration needs to know of two images."""
    shapes = {view: image.shape for view, image in images.items()}
    names = [str(images[view].location) for view in VIEWS]
    return Frames(shapes, names, settings.geometry.view, settings.geometry.images)


def _raw_copies(plan: RawPlan) -> list[ImageCopy]:
    """Returns the copies of both raw images."""
    return [copy_of(plan.as_taken(), view) for view in VIEWS]
