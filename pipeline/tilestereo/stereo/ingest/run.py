"""Runs the stages of ingest, and reduces what they measure to each image's digest, tone curve and fill."""

import functools
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import NoDataError, RunError
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.settings import Settings
from tilestereo.stereo.ingest import sample, tone_curve, tuning
from tilestereo.stereo.ingest.decoded import Decoded
from tilestereo.stereo.ingest.digests import as_text
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.ingest.stage import CopyStage, KeepStage, RemovalStage, ScanStage
from tilestereo.stereo.plan import ImageStats
from tilestereo.storage.images.bayer import Demosaiced, is_mosaic
from tilestereo.storage.images.changes import fingerprint
from tilestereo.storage.images.nodata import WithoutSentinel, find_sentinel
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.views import Cropped, Half
from tilestereo.storage.scratch import Scratch

Key = TypeVar("Key")  # of an image among several
_Filter = Callable[[Image], Image]

_EMPTY_ADVICE = "if its last band is no alpha, or its tag is wrong, give --nodata none"


class _Kept(NamedTuple):
    """An image's pixels in scratch."""

    decoded: Decoded
    filtered: Image  # what is to be copied of them


class _Read(NamedTuple):
    """An image that has been read through."""

    image: Image
    kept: _Kept | None
    scan: ScanStage


@dataclass
class Scanned:
    """What reading an image through has shown."""

    image: Image  # without any sentinel or mosaic
    stats: ImageStats
    fill: list[Array] | None  # at its borders, as `border.Outline` gives it
    kept: _Kept | None  # until it has been copied


def scan_images(
    images: Mapping[Key, Image], settings: Settings, scheduler: Scheduler, scratch: Scratch | None = None
) -> dict[Key, Scanned]:
    """Reads the views of one scene through, so that a damaged one is found before any result is touched.

    Args:
        images: The views.
        settings: Of the run.
        scheduler: Runs the stages.
        scratch: Where to keep the pixels for `copy_images`. Without it nothing is written.

    Raises:
        NoDataError: an image has no data in any pixel.
        RunError: an image changed meanwhile.
    """
    _say_guessed_alpha(images, scheduler.progress.say)
    density = tuning.DENSITY_WITHOUT_CENSUS if settings.cost.kind == "birchfield-tomasi" else 1
    reads = _read_through(images, scheduler, scratch, density)
    while filters := _filters_for({view: read.scan for view, read in reads.items()}, settings, scheduler):
        filtered = {view: _filtered(reads[view], each, density, scheduler) for view, each in filters.items()}
        scheduler.run([read.scan for read in filtered.values()])
        reads |= filtered

    scanned = {}
    has_colour = all(read.scan.chroma_digest for read in reads.values())
    varied = {view: sample.varied(sample.joined(read.scan.samples)) for view, read in reads.items()}
    for (view, read), knots in zip(reads.items(), tone_curve.of_views(*varied.values()), strict=True):
        stats = ImageStats(
            digest=_digest(read.scan, has_colour),
            knots=knots,
            faint=tone_curve.faint(varied[view], knots),
            is_random_dots=tone_curve.is_random_dots(varied[view]),
            colour=has_colour,
        )
        finds_fill = settings.input.nodata == "auto"
        fill = read.scan.outline.fill(tone_curve.dim(varied[view])) if finds_fill else None
        scanned[view] = Scanned(read.image, stats, fill, read.kept)
    return scanned


def copy_images(images: Mapping[ImageCopy, Scanned], scheduler: Scheduler, storage: Storage) -> None:
    """Writes whatever scratch lacks of each copy. An image is read again only if its pixels were not kept.

    Raises:
        RunError: such an image no longer has the content that it had when it was read through.
    """
    lacking = _copy(images, scheduler, storage)
    if not lacking:
        return
    sources = {copy: scanned.image for copy, scanned in lacking.items()}
    for copy, read in _read_through(sources, scheduler, storage.scratch).items():
        if _digest(read.scan, images[copy].stats.colour) != images[copy].stats.digest:
            raise _changed(read.image)
        images[copy].kept = read.kept
    _copy(lacking, scheduler, storage)


def _say_guessed_alpha(images: Mapping[Key, Image], say: Callable[[str], None]) -> None:
    """Names each band that hides pixels although its format does not declare it to be alpha."""
    for image in images.values():
        for alpha in image.alphas:
            if alpha.is_guess:
                say(
                    f"{image.name}: band {alpha.band + 1} looks like alpha, so its zeros are no data; "
                    "if it is none, give --nodata none"
                )


def _changed(image: Image) -> RunError:
    """Returns the error for an image that has not stayed the same."""
    return RunError(f"{image.name} changed while it was being read")


def _digest(scan: ScanStage, with_colour: bool) -> str:
    """Returns the digest of a scanned image."""
    return as_text(scan.digest + scan.chroma_digest if with_colour else scan.digest)


def _read_through(
    images: Mapping[Key, Image], scheduler: Scheduler, scratch: Scratch | None, density: int = 1
) -> dict[Key, _Read]:
    """Scans images side by side, and keeps their pixels in scratch if that is given."""
    threads = scheduler.executor.threads()
    reads = {}
    keeps: dict[int, KeepStage] = {}  # by the identity of what they read, since two views may share a frame
    for view, image in images.items():
        if scratch is None:
            reads[view] = _Read(image, None, ScanStage(image, density, threads))
            continue
        source = image.frame if isinstance(image, Half) else image
        # A key has one possible content, but what an input holds is not known yet.
        decoded = Decoded(source, scratch.within(uuid.uuid4().hex))
        if source is image and decoded.windowing.has_whole_pieces:
            reads[view] = _Read(image, _Kept(decoded, decoded), ScanStage(image, density, threads, decoded))
            continue
        keep = keeps.setdefault(id(source), KeepStage(source, decoded, threads))
        pixels = Cropped(keep.decoded, image.window) if isinstance(image, Half) else keep.decoded
        reads[view] = _Read(
            image, _Kept(keep.decoded, pixels), ScanStage(pixels, density, threads, after=[keep])
        )
    before = [fingerprint(image) for image in images.values()]
    scheduler.run([*keeps.values(), *(read.scan for read in reads.values())])
    for image, earlier in zip(images.values(), before, strict=True):
        if fingerprint(image) != earlier:
            raise _changed(image)
    return reads


def _filtered(read: _Read, through: _Filter, density: int, scheduler: Scheduler) -> _Read:
    """Returns an image under a filter, with a scan that has yet to run, of any kept pixels."""
    image = through(read.image)
    kept = read.kept and _Kept(read.kept.decoded, through(read.kept.filtered))
    return _Read(
        image, kept, ScanStage(kept.filtered if kept else image, density, scheduler.executor.threads())
    )


def _filters_for(
    scans: Mapping[Key, ScanStage], settings: Settings, scheduler: Scheduler
) -> dict[Key, _Filter]:
    """Returns the filters that some images turn out to need, and raises NoDataError for an empty one."""
    samples = {view: sample.joined(scan.samples) for view, scan in scans.items()}
    for view, scan in scans.items():
        if not samples[view].extremes.size:
            mask = scan.image.mask_name
            cause = f" that the mask {mask} leaves: 0 means no data" if mask else f"; {_EMPTY_ADVICE}"
            raise NoDataError(f"{scan.image.name} has no data in any pixel{cause}")
    say = scheduler.progress.say
    if settings.input.nodata == "auto" and (filters := _for_sentinels(scans, samples, say)):
        return filters
    return _for_mosaics(scans, say) if settings.input.bayer == "auto" else {}


def _for_sentinels(
    scans: Mapping[Key, ScanStage], samples: Mapping[Key, sample.Sample], say: Callable[[str], None]
) -> dict[Key, _Filter]:
    """Returns a filter for each image that uses a value far from all others for no data, which masks it."""
    filters: dict[Key, _Filter] = {}
    for view, scan in scans.items():
        points = samples[view]
        edge = np.concatenate([side.end for side in scan.outline.sides])
        if sentinel := find_sentinel(points.extremes, points.values, points.contrast, edge):
            for value in sentinel.values:
                say(f"{scan.image.name}: {value:g} is far from all other values, so it is no data")
            filters[view] = functools.partial(WithoutSentinel, sentinel=sentinel)
    return filters


def _for_mosaics(scans: Mapping[Key, ScanStage], say: Callable[[str], None]) -> dict[Key, _Filter]:
    """Returns a filter for each image that is a Bayer mosaic, which makes it grey."""
    filters: dict[Key, _Filter] = {}
    has_a_mosaic = any(is_mosaic(scan.mosaic_votes) for scan in scans.values())
    for view, scan in scans.items():
        if is_mosaic(scan.mosaic_votes, has_a_mosaic) and not isinstance(scan.image, Demosaiced):
            say(f"{scan.image.name} is a raw Bayer mosaic, so its colours are mixed into grey")
            filters[view] = Demosaiced
    return filters


def _copy(
    images: Mapping[ImageCopy, Scanned], scheduler: Scheduler, storage: Storage
) -> dict[ImageCopy, Scanned]:
    """Copies the kept pixels and removes them. Returns the images whose copies still lack something."""
    threads = scheduler.executor.threads()
    copies = {}
    readers: dict[Decoded, list[CopyStage]] = {}
    for copy, scanned in images.items():
        kept = scanned.kept
        scanned.kept = None
        copies[copy] = CopyStage(
            copy, scanned.image, kept and kept.filtered, scanned.stats.knots, scanned.fill, threads
        )
        if kept:
            readers.setdefault(kept.decoded, []).append(copies[copy])
    removals = [RemovalStage(decoded, stages) for decoded, stages in readers.items()]
    scheduler.run([*copies.values(), *removals], storage)
    return {copy: images[copy] for copy, stage in copies.items() if not all(stage.results.values())}
