"""The two passes over the input images: one that reads them through, and one that copies them to scratch."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tilestereo.errors import NoDataError, RunError
from tilestereo.grid import Grid
from tilestereo.runtime.executor import Result
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.settings import Settings
from tilestereo.stereo.ingest import border, sample, task, tone_curve, tuning
from tilestereo.stereo.ingest.task import BlankUnit, EmptyParts, PartStats, ReadRequest, ReadRequests
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import VIEWS, ImageStats, MatchPlan, View, image_grids
from tilestereo.storage.images.bayer import Demosaiced, is_mosaic
from tilestereo.storage.images.nodata import WithoutSentinel, find_sentinel
from tilestereo.storage.images.raster import Image

_LOOSE_SAMPLES = 256  # that the driver keeps before it joins them
_GREY_BYTES = 2.25  # for each pixel of the copy, with its reduced image
_CHROMA_BYTES = 4
_FILES_A_UNIT = 2
_EMPTY_ADVICE = "if its last band is no alpha, or its tag is wrong, give --nodata none"


class PairStats(NamedTuple):
    """What reading both images through has shown."""

    images: dict[View, Image]  # without any sentinel
    image_stats: dict[View, ImageStats]
    empty: dict[View, EmptyParts]


class _ReadingStage(Stage[ReadRequest, Result]):
    """A pass over one image: a task for each of its units, or one for all if they must be read in order."""

    unit = "parts"

    def __init__(
        self, name: str, view: View, image: Image, units: Grid, empty: EmptyParts | None = None
    ) -> None:
        super().__init__(name, Grid(units.shape, units.shape) if image.sequential else units)
        self.in_driver = not image.portable  # rather than send an array's pixels through Dask's scheduler
        self.image = image
        self._requests = ReadRequests(view, image, units, empty)

    def request(self, tile: int) -> ReadRequest:
        """Returns the units that a task reads."""
        return self._requests[tile]

    def describe(self, tile: int) -> str:
        """Names the image, and where the task starts in it."""
        return f"{self.title} of {self.request(tile)}"


class ScanStage(_ReadingStage[PartStats]):
    """Reads an image through for its digest, a sample of its values and its border. It writes nothing."""

    def __init__(self, view: View, image: Image, settings: Settings) -> None:
        super().__init__("survey", view, image, Grid(image.shape, image.unit))
        self._density = 1 if settings.cost.kind == "census" else tuning.DENSITY_WITHOUT_CENSUS
        self.digest = 0
        self.chroma_digest = 0
        self.mosaic_votes = np.zeros(2, int)
        self.blanks: dict[int, BlankUnit] = {}
        self.samples: list[sample.Sample] = []

    @functools.cached_property
    def outline(self) -> border.Outline:
        """The runs of equal values at the image's borders."""
        return border.Outline(self.image.shape)

    def task(self, storage: Storage) -> Callable[[ReadRequest], PartStats]:
        """Returns the reading of one part."""
        return functools.partial(task.survey, density=self._density)

    def done(self, tile: int, result: PartStats) -> None:
        """Adds a part's statistics to the image's."""
        self.digest += result.digest
        self.chroma_digest += result.chroma_digest
        self.mosaic_votes += result.mosaic_votes
        self.outline.add(result.part, result.runs)
        self.blanks |= result.blanks
        self.samples.append(result.points)
        if len(self.samples) > _LOOSE_SAMPLES:
            self.samples = [sample.joined(self.samples)]

    def resources(self) -> Resources:
        """Returns the memory to read one unit."""
        return Resources(self.image.reading_bytes)


class CopyStage(_ReadingStage[int]):
    """Copies an image to scratch on the model's intensity scale, at full size and reduced."""

    kernels = ("tilestereo.stereo.ingest.kernels",)

    def __init__(self, plan: MatchPlan, view: View, image: Image, empty: EmptyParts | None = None) -> None:
        self._units = image_grids(plan)[view]
        super().__init__(task.COPY, view, image, self._units, empty)
        self._plan = plan
        self.digest = 0

    def task(self, storage: Storage) -> Callable[[ReadRequest], int]:
        """Returns the copying of one part, which gives the digest of what it has copied."""
        return functools.partial(task.copy, Job(self._plan, storage.scratch))

    def done(self, tile: int, result: int) -> None:
        """Adds a part's digest to the image's."""
        self.digest += result

    def resources(self) -> Resources:
        """Returns the memory to read one unit, and the size of the copy."""
        a_pixel = _GREY_BYTES + _CHROMA_BYTES if self._plan.settings.reads_colour else _GREY_BYTES
        return Resources(
            task_memory=self.image.reading_bytes,
            scratch_bytes=int(a_pixel * self.grid.image.area),
            scratch_files=_FILES_A_UNIT * len(self._units),
        )


def scan_pair(images: Mapping[View, Image], settings: Settings, scheduler: Scheduler) -> PairStats:
    """Reads both images through, so that a damaged one is found before anything is written.

    Raises:
        NoDataError: an image has no data in any pixel.
    """
    scans = {view: ScanStage(view, images[view], settings) for view in VIEWS}
    scheduler.run(list(scans.values()))
    samples = {view: sample.joined(scans[view].samples) for view in VIEWS}
    for view in VIEWS:
        if not samples[view].extremes.size:
            raise NoDataError(f"{images[view].name} has no data in any pixel; {_EMPTY_ADVICE}")
    finds_no_data = settings.input.nodata == "auto"
    if finds_no_data and (cleaned := _without_sentinels(scans, samples, scheduler.progress.say)):
        return scan_pair({**images, **cleaned}, settings, scheduler)
    if settings.input.bayer == "auto" and (greys := _demosaiced(scans, scheduler.progress.say)):
        return scan_pair({**images, **greys}, settings, scheduler)

    pair = PairStats(dict(images), {}, {})
    has_colour = all(scan.chroma_digest for scan in scans.values())
    varied = {view: sample.varied(samples[view]) for view in VIEWS}
    for view, knots in zip(VIEWS, tone_curve.of_pair(varied["left"], varied["right"]), strict=True):
        scan = scans[view]
        pair.image_stats[view] = ImageStats(
            digest=_as_text(scan.digest + scan.chroma_digest if has_colour else scan.digest),
            knots=knots,
            faint=tone_curve.faint(varied[view], knots),
            colour=has_colour,
        )
        fill = scan.outline.fill(tone_curve.dim(varied[view])) if finds_no_data else None
        pair.empty[view] = EmptyParts(fill, scan.blanks)
    return pair


def copy_pair(pair: PairStats, plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> None:
    """Copies to scratch whatever it lacks of both images.

    Raises:
        RunError: an image no longer has the content that the plan knows.
    """
    copies = {view: CopyStage(plan, view, pair.images[view], pair.empty[view]) for view in VIEWS}
    scheduler.run(list(copies.values()), storage)
    for view, copy in copies.items():
        if _as_text(copy.digest) != plan.image_stats[view].digest:
            storage.scratch.remove_folder(task.COPY)
            raise RunError(f"{copy.image.name} changed while it was being read")


def _without_sentinels(
    scans: Mapping[View, ScanStage], samples: Mapping[View, sample.Sample], say: Callable[[str], None]
) -> dict[View, Image]:
    """Returns those images that use a value far from all others for no data, with that value masked."""
    cleaned: dict[View, Image] = {}
    for view, scan in scans.items():
        image = scan.image
        points = samples[view]
        edge = np.concatenate([side.end for side in scan.outline.sides])
        if sentinel := find_sentinel(points.extremes, points.values, points.contrast, edge):
            say(f"{image.name}: {sentinel.value:g} is far from all other values, so it is no data")
            cleaned[view] = WithoutSentinel(image, sentinel)
    return cleaned


def _demosaiced(scans: Mapping[View, ScanStage], say: Callable[[str], None]) -> dict[View, Image]:
    """Returns the grey of those images that are Bayer mosaics."""
    greys: dict[View, Image] = {}
    has_a_mosaic = any(is_mosaic(scan.mosaic_votes) for scan in scans.values())
    for view, scan in scans.items():
        if is_mosaic(scan.mosaic_votes, has_a_mosaic) and not isinstance(scan.image, Demosaiced):
            say(f"{scan.image.name} is a raw Bayer mosaic, so its colours are mixed into grey")
            greys[view] = Demosaiced(scan.image)
    return greys


def _as_text(digest_sum: int) -> str:
    """Returns the digest of a whole image in hex, from the sum of its parts' digests."""
    return f"{task.combined([digest_sum]):032x}"
