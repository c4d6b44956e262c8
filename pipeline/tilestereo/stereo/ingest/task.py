"""The two tasks that read an input image: `survey` measures it, and `copy` writes it to scratch.

An image is read in units, whose shape suits its file. A request covers one unit, or all of them if the file
can only be read in order.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.stereo.ingest import border, digests, radiometry, sample
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.ingest.pieces import CHROMA_LAYERS
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.images import bayer
from tilestereo.storage.images.raster import Image
from tilestereo.storage.scratch import Scratch


class BlankUnit(NamedTuple):
    """A unit in which no pixel has data, other than zeros. The copy need not read it again."""

    digest: int
    chroma_digest: int
    has_zeros: bool  # which are data, unless they are border fill


class EmptyParts(NamedTuple):
    """Where reading an image through has shown it to have no data."""

    fill: list[Array] | None = None  # the border fill, as `border.Outline` or `border.crop_fill` gives it
    blanks: Mapping[int, BlankUnit] = {}  # by the unit's number


class ReadRequest(NamedTuple):
    """Units of an image that one task reads in order."""

    image: Image
    grid: Grid  # of all the image's units
    units: range
    empty: EmptyParts = EmptyParts()  # in `part`

    @property
    def part(self) -> Box:
        """The part of the image that the units cover."""
        first = self.grid.core(self.units[0])
        last = self.grid.core(self.units[-1])
        return Box(first.top, first.left, last.bottom, last.right)

    def __str__(self) -> str:
        return f"{self.image.name} from {self.grid.core(self.units[0])}"


class ReadRequests:
    """The `count` requests that cover one image. Each is made when it is asked for."""

    def __init__(self, image: Image, grid: Grid, empty: EmptyParts | None = None) -> None:
        self._image = image
        self._grid = grid
        self._empty = empty
        self._units_each = len(grid) if image.sequential else 1
        self.count = len(grid) // self._units_each

    def __getitem__(self, number: int) -> ReadRequest:
        units = range(number * self._units_each, (number + 1) * self._units_each)
        request = ReadRequest(self._image, self._grid, units)
        if self._empty is None:
            return request
        fill, blanks = self._empty
        cropped = fill and border.crop_fill(fill, request.part, self._grid.shape)
        own_blanks = {unit: blanks[unit] for unit in units if unit in blanks}
        return request._replace(empty=EmptyParts(cropped, own_blanks))


class Target(NamedTuple):
    """Where an image is copied to, and through which tone curve."""

    scratch: Scratch
    copy: ImageCopy
    knots: Sequence[float]


class PartStats(NamedTuple):
    """What `survey` measures in one part of an image."""

    digest: int  # of the grey
    chroma_digest: int  # zero if the bands are all equal
    points: sample.Sample
    part: Box
    runs: list[border.ZeroRuns]  # from each side of the part
    blanks: dict[int, BlankUnit]  # by the unit's number
    mosaic_votes: Array  # as `bayer.mosaic_votes` gives them


def _grey_and_chroma(window: Array) -> tuple[Array, list[Array]]:
    """Splits what an image's reader returns into the grey and the planes of chroma, if there are any."""
    if window.ndim == 3:
        return window[0], list(window[1:])
    return window, []


def _relative_to(unit: Box, part: Box) -> Box:
    """Returns a unit's box with the top left of `part` as the origin."""
    return Box(unit.top - part.top, unit.left - part.left, unit.bottom - part.top, unit.right - part.left)


def survey(request: ReadRequest, density: int = 1) -> PartStats:
    """Reads the units through and measures them. It writes nothing.

    Args:
        request: The units.
        density: How many times the usual number of radiometric samples to take.
    """
    stride = sample.spacing(request.grid.image.area, density)
    digest = 0
    chroma_digest = 0
    samples = []
    votes = []
    blanks = {}
    outline = border.Outline(request.part.shape)
    with request.image.open() as read:
        for number in request.units:
            unit = request.grid.core(number)
            grey, chroma = _grey_and_chroma(read(*unit.slices))
            both = digests.grey_digest(grey, unit), digests.chroma_digest(chroma, unit)
            digest += both[0]
            chroma_digest += both[1]
            samples.append(sample.of_unit(grey, unit, stride))
            extremes = samples[-1].extremes
            if not extremes.any():
                blanks[number] = BlankUnit(*both, has_zeros=bool(extremes.size))
            outline.add(_relative_to(unit, request.part), border.zero_runs(grey))
            votes.append(bayer.mosaic_votes(grey, unit, request.grid.shape))
            del grey, chroma  # frees them before the next unit is read
    points = sample.joined(samples)
    return PartStats(
        digest, chroma_digest, points, request.part, outline.sides, blanks, np.sum(votes, axis=0)
    )


def _fill_of(request: ReadRequest, unit: Box) -> list[Array] | None:
    """Returns the border fill in one unit, if the image has any."""
    fill = request.empty.fill
    return fill and border.crop_fill(fill, _relative_to(unit, request.part), request.part.shape)


def _copy_unit(target: Target, request: ReadRequest, number: int, window: Array) -> None:
    """Writes one unit to scratch, with its digest. `window` is the unit as the image's reader returns it."""
    unit = request.grid.core(number)
    grey, chroma = _grey_and_chroma(window)

    digest = digests.grey_digest(grey, unit)
    layers = {"grey": radiometry.quantise(grey, target.knots)}
    if target.copy.colour:
        digest += digests.chroma_digest(chroma, unit)
        for layer, plane in zip(CHROMA_LAYERS, chroma, strict=True):
            layers[layer] = radiometry.quantise_chroma(plane, grey, layers["grey"], target.knots)
    fill = _fill_of(request, unit)
    if fill and any(depth.max() > 0 for depth in fill):
        is_fill = border.fill_mask(fill, unit.shape)
        for levels in layers.values():
            np.copyto(levels, NO_DATA, where=is_fill)

    target.copy.write(target.scratch, number, layers, digest)


def _is_empty(request: ReadRequest, number: int) -> bool:
    """Returns whether a unit is known to have no data."""
    blank = request.empty.blanks.get(number)
    if blank is None or not blank.has_zeros:
        return blank is not None
    unit = request.grid.core(number)
    fill = _fill_of(request, unit)
    return fill is not None and border.covers(fill, unit.shape)


def copy(target: Target, request: ReadRequest) -> int:
    """Copies the units to scratch on the model's grey scale, at full size and reduced.

    Units that are there already are kept.

    Returns:
        The digest of the pixels from which the units in scratch were made.
    """
    parts = []
    with contextlib.ExitStack() as stack:
        reader = functools.cache(lambda: stack.enter_context(request.image.open()))  # opens it if need be
        for number in request.units:
            if target.copy.has(target.scratch, number):
                pass
            elif _is_empty(request, number):
                blank = request.empty.blanks[number]
                digest = blank.digest + blank.chroma_digest if target.copy.colour else blank.digest
                target.copy.write_empty(target.scratch, number, digest)
            else:
                _copy_unit(target, request, number, reader()(*request.grid.core(number).slices))
            parts.append(target.copy.digest(target.scratch, number))
    return digests.combined(parts)
