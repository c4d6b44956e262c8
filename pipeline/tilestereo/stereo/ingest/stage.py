"""The two passes over the input images: one that reads them through, and one that copies them to scratch."""

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from tilestereo.errors import NoDataError, RunError
from tilestereo.grid import Grid
from tilestereo.runtime.executor import Result
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.settings import Settings
from tilestereo.stereo.ingest import border, sample, task, tone_curve, tuning
from tilestereo.stereo.ingest.digests import as_text
from tilestereo.stereo.ingest.image_copy import COPY, ImageCopy
from tilestereo.stereo.ingest.task import BlankUnit, EmptyParts, PartStats, ReadRequest, ReadRequests
from tilestereo.stereo.plan import ImageStats
from tilestereo.storage.images.bayer import Demosaiced, is_mosaic
from tilestereo.storage.images.nodata import WithoutSentinel, find_sentinel
from tilestereo.storage.images.raster import Image

Key = TypeVar("Key")  # of an image among several

_LOOSE_SAMPLES = 256  # that the driver keeps before it joins them
_EMPTY_ADVICE = "if its last band is no alpha, or its tag is wrong, give --nodata none"


class Scanned(NamedTuple):
    """What reading an image through has shown."""

    image: Image  # without any sentinel
    stats: ImageStats
    empty: EmptyParts


class _ReadingStage(Stage[ReadRequest, Result]):
    """A pass over one image: a task for each of its units, or one for all if they must be read in order."""

    unit = "parts"

    def __init__(self, name: str, image: Image, units: Grid, empty: EmptyParts | None = None) -> None:
        super().__init__(name, Grid(units.shape, units.shape) if image.sequential else units)
        self.in_driver = not image.portable  # rather than send an array's pixels through Dask's scheduler
        self.image = image
        self._requests = ReadRequests(image, units, empty)

    def request(self, tile: int) -> ReadRequest:
        """Returns the units that a task reads."""
        return self._requests[tile]

    def describe(self, tile: int) -> str:
        """Names the image, and where the task starts in it."""
        return f"{self.title} of {self.request(tile)}"


class ScanStage(_ReadingStage[PartStats]):
    """Reads an image through for its digest, a sample of its values and its border. It writes nothing."""

    def __init__(self, image: Image, settings: Settings) -> None:
        super().__init__("survey", image, Grid(image.shape, image.unit))
        self._density = tuning.DENSITY_WITHOUT_CENSUS if settings.cost.kind == "birchfield-tomasi" else 1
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

    def __init__(self, copy: ImageCopy, image: Image, scanned: Scanned | None = None) -> None:
        """Makes the stage. Without `scanned`, it can only tell its resources."""
        super().__init__(COPY, image, copy.units, scanned.empty if scanned else None)
        self._copy = copy
        self._knots = scanned.stats.knots if scanned else []
        self.digest = 0

    def task(self, storage: Storage) -> Callable[[ReadRequest], int]:
        """Returns the copying of one part, which gives the digest of what it has copied."""
        return functools.partial(task.copy, task.Target(storage.scratch, self._copy, self._knots))

    def done(self, tile: int, result: int) -> None:
        """Adds a part's digest to the image's."""
        self.digest += result

    def resources(self) -> Resources:
        """Returns the memory to read one unit, and the size of the copy."""
        return self._copy.resources(self.image.reading_bytes, self.image.colour)


def scan_images(images: Mapping[Key, Image], settings: Settings, scheduler: Scheduler) -> dict[Key, Scanned]:
    """Reads the views of one scene through, so that a damaged one is found before anything is written.

    Raises:
        NoDataError: an image has no data in any pixel.
    """
    scans = {view: ScanStage(image, settings) for view, image in images.items()}
    scheduler.run(list(scans.values()))
    samples = {view: sample.joined(scan.samples) for view, scan in scans.items()}
    for view, image in images.items():
        if not samples[view].extremes.size:
            raise NoDataError(f"{image.name} has no data in any pixel; {_EMPTY_ADVICE}")
    finds_no_data = settings.input.nodata == "auto"
    if finds_no_data and (cleaned := _without_sentinels(scans, samples, scheduler.progress.say)):
        return scan_images({**images, **cleaned}, settings, scheduler)
    if settings.input.bayer == "auto" and (greys := _demosaiced(scans, scheduler.progress.say)):
        return scan_images({**images, **greys}, settings, scheduler)

    scanned = {}
    has_colour = all(scan.chroma_digest for scan in scans.values())
    varied = {view: sample.varied(points) for view, points in samples.items()}
    for (view, scan), knots in zip(scans.items(), tone_curve.of_views(*varied.values()), strict=True):
        stats = ImageStats(
            digest=as_text(scan.digest + scan.chroma_digest if has_colour else scan.digest),
            knots=knots,
            faint=tone_curve.faint(varied[view], knots),
            is_random_dots=tone_curve.is_random_dots(varied[view]),
            colour=has_colour,
        )
        fill = scan.outline.fill(tone_curve.dim(varied[view])) if finds_no_data else None
        scanned[view] = Scanned(scan.image, stats, EmptyParts(fill, scan.blanks))
    return scanned


def copy_images(images: Mapping[ImageCopy, Scanned], scheduler: Scheduler, storage: Storage) -> None:
    """Writes whatever scratch lacks of each copy.

    Raises:
        RunError: an image no longer has the content that it had when it was read through.
    """
    stages = [CopyStage(copy, scanned.image, scanned) for copy, scanned in images.items()]
    scheduler.run(stages, storage)
    for stage, scanned in zip(stages, images.values(), strict=True):
        if as_text(stage.digest) != scanned.stats.digest:
            storage.scratch.remove_folder(COPY)
            raise RunError(f"{stage.image.name} changed while it was being read")


def _without_sentinels(
    scans: Mapping[Key, ScanStage], samples: Mapping[Key, sample.Sample], say: Callable[[str], None]
) -> dict[Key, Image]:
    """Returns those images that use a value far from all others for no data, with that value masked."""
    cleaned: dict[Key, Image] = {}
    for view, scan in scans.items():
        image = scan.image
        points = samples[view]
        edge = np.concatenate([side.end for side in scan.outline.sides])
        if sentinel := find_sentinel(points.extremes, points.values, points.contrast, edge):
            say(f"{image.name}: {sentinel.value:g} is far from all other values, so it is no data")
            cleaned[view] = WithoutSentinel(image, sentinel)
    return cleaned


def _demosaiced(scans: Mapping[Key, ScanStage], say: Callable[[str], None]) -> dict[Key, Image]:
    """Returns the grey of those images that are Bayer mosaics."""
    greys: dict[Key, Image] = {}
    has_a_mosaic = any(is_mosaic(scan.mosaic_votes) for scan in scans.values())
    for view, scan in scans.items():
        if is_mosaic(scan.mosaic_votes, has_a_mosaic) and not isinstance(scan.image, Demosaiced):
            say(f"{scan.image.name} is a raw Bayer mosaic, so its colours are mixed into grey")
            greys[view] = Demosaiced(scan.image)
    return greys
