"""The two tasks that read an input image: `survey` measures it, and `copy` writes it to scratch.

An image is read in units, whose shape suits its file. A request covers one unit, or all of them if the file
can only be read in order. Units are cut into pieces on fixed lines, so that neither the digests nor the copy
depend on the file's layout.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.stereo.ingest import border, radiometry, sample, tuning
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.images import bayer
from tilestereo.storage.images.raster import PIECE, Image
from tilestereo.storage.patches import patch_name, tile_key
from tilestereo.storage.store.layers import CHUNK

COPY = "copy"  # the folder in scratch
CHROMA_LAYERS = ("red", "blue")
_DIGEST_BYTES = 16


class _Cuts(NamedTuple):
    """The rows and the columns of every chunk at which pieces begin."""

    rows: Sequence[int]
    columns: Sequence[int]


_DIGEST_CUTS = _Cuts(rows=range(0, CHUNK, PIECE[0]), columns=range(0, CHUNK, PIECE[1]))
# A piece is read whole. Most tasks want one chunk and the edges of those around it, so pieces shrink there.
_COPY_CUTS = _Cuts(rows=(0, 64, 512, 960), columns=(0, 64, 256, 768, 960))


class ReadRequest(NamedTuple):
    """Units of an image that one task reads in order."""

    view: View
    image: Image
    grid: Grid  # of all the image's units
    units: range
    fill: list[Array] | None = None  # the border fill in `part`, as `border.crop_fill` gives it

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

    def __init__(self, view: View, image: Image, grid: Grid, fill: list[Array] | None = None) -> None:
        self._view = view
        self._image = image
        self._grid = grid
        self._fill = fill
        self._units_each = len(grid) if image.sequential else 1
        self.count = len(grid) // self._units_each

    def __getitem__(self, number: int) -> ReadRequest:
        units = range(number * self._units_each, (number + 1) * self._units_each)
        request = ReadRequest(self._view, self._image, self._grid, units)
        if not self._fill:
            return request
        return request._replace(fill=border.crop_fill(self._fill, request.part, self._grid.shape))


class PartStats(NamedTuple):
    """What `survey` measures in one part of an image."""

    digest: int  # of the grey
    chroma_digest: int  # zero if the bands are all equal
    points: sample.Sample
    part: Box
    runs: list[border.ZeroRuns]  # from each side of the part
    mosaic_votes: Array  # as `bayer.mosaic_votes` gives them


def copy_key(view: View, grid: Grid, unit: int) -> str:
    """Returns the key in scratch of one unit's full-size copy."""
    return tile_key(f"{COPY}/{view}", grid, unit)


def small_copy_key(view: View, grid: Grid, unit: int) -> str:
    """Returns the key in scratch of one unit's reduced grey."""
    return tile_key(f"{COPY}/small-{view}", grid, unit)


def combined(digests: Iterable[int]) -> int:
    """Returns the digest of several parts. It is a sum, so their order and grouping do not matter."""
    return sum(digests) % (1 << (8 * _DIGEST_BYTES))


def _spans(start: int, stop: int, cuts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Returns the (start, stop) of the spans into which the cuts of each chunk divide an interval."""
    chunk_starts = range(start - start % CHUNK, stop, CHUNK)
    lines = [chunk_start + cut for chunk_start in chunk_starts for cut in cuts]
    inside = [line for line in lines if start < line < stop]
    return itertools.pairwise([start, *inside, stop])


def _pieces(layer: str, plane: Array, unit: Box, cuts: _Cuts) -> dict[str, Array]:
    """Cuts one layer of a unit into views, each under its name as a patch."""
    pieces = {}
    for top, bottom in _spans(unit.top, unit.bottom, cuts.rows):
        for left, right in _spans(unit.left, unit.right, cuts.columns):
            box = Box(top, left, bottom, right)
            pieces[patch_name(layer, box)] = plane[box.within(unit)]
    return pieces


def _piece_digest(name: str, piece: Array) -> int:
    """Returns the digest of a piece's values, as floats, and of its name."""
    as_floats = np.ascontiguousarray(piece, np.result_type(piece, np.float32))
    digest = xxhash.xxh3_128(as_floats.data)
    digest.update(name.encode())
    return digest.intdigest()


def _grey_digest(grey: Array, unit: Box) -> int:
    """Returns the digest of a unit's grey."""
    pieces = _pieces("grey", grey, unit, _DIGEST_CUTS)
    return combined(_piece_digest(name, piece) for name, piece in pieces.items())


def _chroma_digest(chroma: Sequence[Array], unit: Box) -> int:
    """Returns the digest of those pieces of a unit's chroma that have any colour."""
    pieces: dict[str, Array] = {}
    for layer, plane in zip(CHROMA_LAYERS, chroma, strict=False):
        pieces |= _pieces(layer, plane, unit, _DIGEST_CUTS)
    return combined(_piece_digest(name, piece) for name, piece in pieces.items() if (np.abs(piece) > 0).any())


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
    stride = sample.spacing(request.grid.image.area, density * tuning.SAMPLES_PER_IMAGE)
    digest = 0
    chroma_digest = 0
    samples = []
    votes = []
    outline = border.Outline(request.part.shape)
    with request.image.open() as read:
        for number in request.units:
            unit = request.grid.core(number)
            grey, chroma = _grey_and_chroma(read(*unit.slices))
            digest += _grey_digest(grey, unit)
            chroma_digest += _chroma_digest(chroma, unit)
            samples.append(sample.of_unit(grey, unit, stride))
            outline.add(_relative_to(unit, request.part), border.zero_runs(grey))
            votes.append(bayer.mosaic_votes(grey, unit, request.grid.shape))
            del grey, chroma  # frees them before the next unit is read
    points = sample.joined(samples)
    return PartStats(digest, chroma_digest, points, request.part, outline.sides, np.sum(votes, axis=0))


def _reduced_patches(grey: Array, unit: Box, factors: tuple[int, int]) -> dict[str, Array]:
    """Reduces a unit's quantised grey, and cuts it into patches that are at most a piece wide."""
    from tilestereo.stereo.ingest.resample import reduced  # loads Numba, which the driver can do without

    small = reduced(grey, factors)
    small_unit = unit.reduced(factors)
    patches = {}
    for left in range(small_unit.left, small_unit.right, PIECE[1]):
        box = Box(small_unit.top, left, small_unit.bottom, left + PIECE[1]).clipped(small_unit)
        patches[patch_name("grey", box)] = small[box.within(small_unit)]
    return patches


def _copy_unit(job: Job, request: ReadRequest, number: int, window: Array) -> None:
    """Writes one unit to scratch, with its digest. `window` is the unit as the image's reader returns it."""
    stats = job.plan.image_stats[request.view]
    unit = request.grid.core(number)
    grey, chroma = _grey_and_chroma(window)

    digests = [_grey_digest(grey, unit)]
    layers = {"grey": radiometry.quantise(grey, stats.knots)}
    if stats.colour:
        digests.append(_chroma_digest(chroma, unit))
        for layer, plane in zip(CHROMA_LAYERS, chroma, strict=True):
            layers[layer] = radiometry.quantise_chroma(plane, grey, layers["grey"], stats.knots)
    if request.fill:
        fill = border.crop_fill(request.fill, _relative_to(unit, request.part), request.part.shape)
        is_fill = border.fill_mask(fill, unit.shape)
        for levels in layers.values():
            levels[is_fill] = NO_DATA

    # The full-size copy goes last, because it marks the unit as done.
    small_patches = _reduced_patches(layers["grey"], unit, job.plan.factors)
    job.scratch.write(small_copy_key(request.view, request.grid, number), small_patches)
    patches: dict[str, Array] = {}
    for layer, levels in layers.items():
        patches |= _pieces(layer, levels, unit, _COPY_CUTS)
    patches["digest"] = np.frombuffer(combined(digests).to_bytes(_DIGEST_BYTES), np.uint8)
    job.scratch.write(copy_key(request.view, request.grid, number), patches)


def copy(job: Job, request: ReadRequest) -> int:
    """Copies the units to scratch on the model's grey scale, at full size and reduced.

    Units that are there already are kept.

    Returns:
        The digest of the pixels from which the units in scratch were made.
    """
    digests = []
    with request.image.open() as read:
        for number in request.units:
            key = copy_key(request.view, request.grid, number)
            if not job.scratch.exists(key):
                _copy_unit(job, request, number, read(*request.grid.core(number).slices))
            with job.scratch.open(key) as copied:
                digests.append(int.from_bytes(copied["digest"].tobytes()))
    return combined(digests)
