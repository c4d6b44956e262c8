"""A surface model, as a pipeline for the runtime."""

from collections.abc import Callable, Sequence
from typing import cast

from tilestereo.api.dsm import record
from tilestereo.api.dsm.stages import dsm_stages, in_folder, rectifying_stages
from tilestereo.api.pipeline import IMAGE_READER, fit_match, run_options
from tilestereo.api.stages import match_stages
from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.runtime import sizing
from tilestereo.runtime.backends import Backend
from tilestereo.runtime.pipeline import Attributes, Pipeline, Record, Sample
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import Budget, Projection
from tilestereo.runtime.run import Run
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.satellite import drafting
from tilestereo.satellite.checks import check_heights
from tilestereo.satellite.plan import DsmPlan, LeftOut, Pair, PairPlan, pair_name
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.pointing.stage import TiePointStage, pointing_of
from tilestereo.satellite.site import Site, held_to_window, middle_of, open_site
from tilestereo.satellite.views import RawView
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.given import GivenWeights, read_given
from tilestereo.stereo.ingest.run import Scanned, copy_images, scan_images
from tilestereo.stereo.ingest.stage import ingest_stages
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.survey.run import Survey, possible_stages
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.store import Store


class DsmPipeline(Pipeline[DsmPlan]):
    """Ingest; each pair's pointing, rectification and survey; and then the stages of `dsm_stages`."""

    def __init__(self, site: Site, settings: Settings, weights: GivenWeights | None = None) -> None:
        """Reads the file that `model.weights` names, unless the caller has done so.

        Raises:
            InputError: the headers or that file rule the job out.
        """
        self._weights = weights or read_given(settings)
        self._site = site
        self._pairs_are_given = settings.dsm.pairs is not None
        self._draft = drafting.draft(site, settings, self._weights.digest if self._weights else None)
        self._used = list(dict.fromkeys(image for pair in self._draft.chosen for image in pair))
        self._scanned: dict[int, Scanned] = {}
        check_heights(site, self._draft.cells, is_draft=True)

    def draft(self) -> DsmPlan:
        """Returns the plan from the settings and the headers."""
        return self._draft

    def identify(self, plan: DsmPlan, scheduler: Scheduler, scratch: Scratch | None = None) -> DsmPlan:
        """Reads the images through, for their digests and their intensity scale."""
        pixels = {image: self._site.images[image].pixels for image in self._used}
        self._scanned = scan_images(pixels, plan.settings, scheduler, scratch)
        images = list(plan.images)
        for image, scanned in self._scanned.items():
            images[image] = images[image].model_copy(update={"stats": scanned.stats})
        digests = {f"image {image + 1}": scanned.stats.digest for image, scanned in self._scanned.items()}
        return plan.model_copy(update={"images": images, "digests": digests})

    def prepare(self, plan: DsmPlan, scheduler: Scheduler, storage: Storage) -> DsmPlan:
        """Copies the images to scratch, and rectifies and surveys each pair."""
        copy_images({plan.copy_of(image): self._scanned[image] for image in self._used}, scheduler, storage)
        if plan.pairs[0].frame is None:
            plan = self._pointed(plan, scheduler, storage)
        scheduler.run(rectifying_stages(plan), storage)
        if self._weights:
            for pair in plan.pairs:
                self._weights.put(storage.scratch.within(pair.folder))
        surveys = [(pair, Survey(pair.match, scheduler.executor.threads())) for pair in plan.pairs]
        scheduler.run(
            [stage for pair, survey in surveys for stage in in_folder(pair, survey.stages)], storage
        )
        pairs = [pair.model_copy(update={"match": survey.completed()}) for pair, survey in surveys]
        return plan.model_copy(update={"pairs": pairs})

    def _pointed(self, plan: DsmPlan, scheduler: Scheduler, storage: Storage) -> DsmPlan:
        """Finds each pair's tie points, and returns the plan `_with_pointings`."""
        stages = {images: self._tie_points(plan, images) for images in plan.chosen}
        scheduler.run(list(stages.values()), storage)
        return self._with_pointings(plan, lambda images: pointing_of(stages[images]))

    def _with_pointings(self, plan: DsmPlan, pointing_for: Callable[[Pair], Pointing]) -> DsmPlan:
        """Returns the plan with each pair's frame, and with its grid. A chosen pair may be left out."""
        site = self._site
        found: list[tuple[PairPlan, Array]] = []
        left_out = []
        for images in plan.chosen:
            try:
                pointing = pointing_for(images)
                if plan.settings.window and not found:  # only now is it known where that ground lies
                    site = held_to_window(self._site, Box.of_window(*plan.settings.window), pointing.heights)
                found.append(drafting.with_pointing(site, plan, images, pointing))
            except InputError as error:
                if self._pairs_are_given:
                    raise
                left_out.append(LeftOut(images=images, reason=str(error)))
        if not found:
            others = "; nor can any other pair be used" if len(left_out) > 1 else ""
            raise InputError(left_out[0].reason + others)
        if not self._pairs_are_given:
            left_out += drafting.misplaced([pair for pair, _ in found])
        kept = [
            (pair, ground) for pair, ground in found if all(pair.images != out.images for out in left_out)
        ]
        plan = plan.model_copy(update={"pairs": [pair for pair, _ in kept], "left_out": left_out})
        plan = drafting.with_grid(site, plan, [ground for _, ground in kept])
        check_heights(self._site, plan.cells)
        return plan

    def _tie_points(self, plan: DsmPlan, images: Pair) -> TiePointStage:
        """Returns the search for a pair's tie points."""
        left, right = (
            RawView(self._site.images[image].camera.name, plan.images[image].rpc, plan.copy_of(image))
            for image in images
        )
        stage = TiePointStage("tie points", left, right)
        stage.label = f"pair {pair_name(images)}, "
        return stage

    def preparing_stages(self, plan: DsmPlan) -> Sequence[AnyStage]:
        """Returns the stages of ingest, of the pointing, of rectification and of the survey."""
        stages: list[AnyStage] = [self._tie_points(plan, plan.chosen[0]), *rectifying_stages(plan)]
        for image in self._used:
            stages += ingest_stages(plan.copy_of(image), self._site.images[image].pixels)
        for pair in plan.pairs:
            stages += in_folder(pair, possible_stages(pair.match))
        return stages

    def stages(self, plan: DsmPlan) -> Sequence[AnyStage]:
        """Returns each pair's match, the alignment, and the stage that writes the model."""
        return dsm_stages(self._site, plan)

    def outcomes(self, plan: DsmPlan) -> Sequence[DsmPlan]:
        """Returns the plan with each matcher that the survey may choose, for all the pairs at once."""
        by_pair = [
            [pair.model_copy(update={"match": match}) for match in pair.match.outcomes()]
            for pair in plan.pairs
        ]
        return [plan.model_copy(update={"pairs": list(pairs)}) for pairs in zip(*by_pair, strict=True)]

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns the probes of the images, their masks, the geoid and the reference."""
        site = self._site
        inputs = [*(site.images[image].pixels for image in self._used), site.geoid, site.reference]
        return [probe for each in inputs if each for probe in each.probes()]

    def preload(self, plan: DsmPlan) -> Sequence[str]:
        """Returns the image readers and the kernels."""
        return [IMAGE_READER, *self.kernels(plan)]

    def fit(self, plan: DsmPlan, budget: Budget) -> tuple[DsmPlan, Projection]:
        """Fits each pair's tile. The store's chunks stay as they are, since they decide bits."""

        def project(match: MatchPlan) -> Projection:
            return sizing.project_any(
                [*possible_stages(each), *match_stages(each)] for each in match.outcomes()
            )

        pairs = []
        for pair in plan.pairs:
            match, _ = fit_match(pair.match.model_copy(update={"frozen": plan.frozen}), project, budget)
            pairs.append(pair.model_copy(update={"match": match}))
        plan = plan.model_copy(update={"pairs": pairs})
        return plan, sizing.within(self.project(plan), budget)

    def sample(self, plan: DsmPlan) -> Sample[DsmPlan]:
        """Returns the model of a small area in the middle of the site, unless the site is small itself."""
        if all(len(pair.match.grid) == 1 for pair in plan.pairs):
            return Sample(self)
        pairs = tuple((left + 1, right + 1) for left, right in plan.chosen)
        own = plan.settings.dsm.model_copy(update={"pairs": pairs, "resolution": plan.resolution})
        settings = plan.settings.model_copy(update={"dsm": own, "window": None})
        pipeline = DsmPipeline(middle_of(self._site, plan.chosen[0][0]), settings, self._weights)
        pipeline._pairs_are_given = self._pairs_are_given
        return Sample(pipeline)

    def like_sample(self, plan: DsmPlan, found: DsmPlan) -> DsmPlan:
        """Returns the plan with frames and a grid for ground at the sample's heights, and with its ranges."""
        both = zip(plan.images, found.images, strict=True)
        images = [own.model_copy(update={"stats": sampled.stats}) for own, sampled in both]
        plan = plan.model_copy(update={"images": images, "chosen": [pair.images for pair in found.pairs]})
        pointings = {pair.images: pair.pointing for pair in found.pairs}
        plan = self._with_pointings(plan, lambda pair: cast(Pointing, pointings[pair]))
        matches = {pair.images: pair.match for pair in found.pairs}
        pairs = [
            pair.model_copy(update={"match": pair.match.surveyed_as(matches[pair.images])})
            for pair in plan.pairs
        ]
        return plan.model_copy(update={"pairs": pairs})

    def remarks(self, plan: DsmPlan) -> Sequence[str]:
        """Returns a line for each pair."""
        return record.pair_lines(self._site, plan)

    def attributes(self, plan: DsmPlan) -> Attributes:
        """Returns the datum, the settings and the inputs."""
        return record.attributes(self._site, plan)

    def georeference(self, plan: DsmPlan) -> Georeference:
        """Returns that of the model's cells."""
        return plan.cells.georeference

    def annotate(self, store: Store, plan: DsmPlan) -> None:
        """Writes the georeferencing, if the store lacks it."""
        if not georeference.is_written(store, plan.cells.georeference):
            georeference.write(store, plan.cells.georeference)

    def record(self, plan: DsmPlan, stages: Sequence[AnyStage]) -> Record:
        """Returns what was found of each pair, and the counts of flags."""
        return record.dsm_record(self._site, plan, stages)


def dsm_run(
    images: Sequence[Location], settings: Settings, progress: Progress, backend: Backend | None = None
) -> Run[DsmPlan]:
    """Returns the run that makes a surface model, on a backend or else where the settings say."""
    site = open_site(images, settings, lambda message: progress.say(f"warning: {message}"))
    return Run(DsmPipeline(site, settings), run_options(settings), progress, backend)
