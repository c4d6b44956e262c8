"""The two tasks of ingest: `scan` reads and measures a part of an image, and `copy` quantises one."""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import border, digests, radiometry, sample
from tilestereo.stereo.ingest.decoded import Decoded
from tilestereo.stereo.ingest.image_copy import ImageCopy, Layers
from tilestereo.stereo.ingest.pieces import CHROMA_LAYERS
from tilestereo.stereo.ingest.windowing import Windowing
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.images import bayer
from tilestereo.storage.images.raster import Image, Reader
from tilestereo.storage.scratch import Scratch


class Source(NamedTuple):
    """An image, and how it is scanned."""

    image: Image
    windowing: Windowing
    decoded: Decoded | None  # where its pixels are to be kept
    density: int  # how many times the usual number of radiometric samples to take
    tells_all_runs: bool = False  # whether the driver has asked for the zero runs that were left out


class PartStats(NamedTuple):
    """What `scan` measures in one part of an image."""

    digest: int  # of the grey
    chroma_digest: int  # zero if the bands are all equal
    points: sample.Sample
    runs: border.PartRuns
    mosaic_votes: Array  # as `bayer.mosaic_votes` gives them


class Target(NamedTuple):
    """Where an image is copied to, and through which tone curve."""

    scratch: Scratch
    copy: ImageCopy
    knots: list[float]


class CopyRequest(NamedTuple):
    """Units of a copy that one task writes."""

    part: Box
    fill: list[Array] | None  # in the part, as `border.crop_fill` gives it, unless there is none


def _grey_and_chroma(window: Array) -> tuple[Array, list[Array]]:
    """Splits what an image's reader returns into the grey and the planes of chroma, if there are any."""
    if window.ndim == 3:
        return window[0], list(window[1:])
    return window, []


def _relative_to(box: Box, part: Box) -> Box:
    """Returns a box with the top left of `part` as the origin."""
    return Box.of_slices(box.within(part))


def keep(image: Image, decoded: Decoded, part: Box) -> None:
    """Reads a part of an image into scratch, without measuring it."""
    with image.open() as read:
        for window in decoded.windowing.windows(part):
            decoded.keep(window, read(*window.slices))


def scan(source: Source, part: Box) -> PartStats:
    """Reads a part of an image through, measures it, and keeps its pixels if there is a place for them."""
    shape = source.image.shape
    stride = sample.spacing(source.windowing.image.area, source.density)
    digest = 0
    chroma_digest = 0
    samples = []
    votes = []
    outline = border.Outline(part.shape)
    with source.image.open() as read:
        for window in source.windowing.windows(part):
            values = read(*window.slices)
            if source.decoded:
                source.decoded.keep(window, values)
            grey, chroma = _grey_and_chroma(values)
            digest += digests.grey_digest(grey, window)
            chroma_digest += digests.chroma_digest(chroma, window)
            samples.append(sample.of_unit(grey, window, stride))
            outline.add(_relative_to(window, part), border.zero_runs(grey))
            votes.append(bayer.mosaic_votes(grey, window, shape))
            del values, grey, chroma  # frees them before the next window is read
    runs = dict(enumerate(outline.sides)) if source.tells_all_runs else outline.worth_telling(part, shape)
    return PartStats(digest, chroma_digest, sample.joined(samples), runs, np.sum(votes, axis=0))


def _layers_of(target: Target, request: CopyRequest, read: Reader, chunk: Box) -> Layers | None:
    """Returns a chunk on the model's grey scale, or None if it is known to have no data."""
    fill = request.fill and border.crop_fill(
        request.fill, _relative_to(chunk, request.part), request.part.shape
    )
    if fill and border.covers(fill, chunk.shape):
        return None
    grey, chroma = _grey_and_chroma(read(*chunk.slices))
    if not any(grey.strides) and np.isnan(grey[0, 0]):
        return None

    layers = {"grey": radiometry.quantise(grey, target.knots)}
    if target.copy.colour:
        for layer, plane in zip(CHROMA_LAYERS, chroma, strict=True):
            layers[layer] = radiometry.quantise_chroma(plane, grey, layers["grey"], target.knots)
    if fill and border.reaches(fill):
        is_fill = border.fill_mask(fill, chunk.shape)
        for levels in layers.values():
            np.copyto(levels, NO_DATA, where=is_fill)
    return layers


def copy(target: Target, decoded: Image | None, request: CopyRequest) -> bool:
    """Writes those units of the copy that scratch lacks, at full size and reduced.

    Returns:
        Whether they are all there now, which without the decoded image they may not be.
    """
    units = target.copy.units.touching(request.part)
    lacking = [unit for unit in units if not target.copy.has(target.scratch, unit)]
    if decoded is None:
        return not lacking
    with decoded.open() as read:
        for unit in lacking:
            target.copy.write_by_chunk(
                target.scratch, unit, functools.partial(_layers_of, target, request, read)
            )
    return True
