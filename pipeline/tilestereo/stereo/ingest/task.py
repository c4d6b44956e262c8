"""The two tasks that read an input image: `survey` measures it, and `copy` writes it to scratch.

An image is read in units, whose shape suits its file. A request covers one unit, or all of them if the file
can only be read in order. Units are cut into pieces on fixed lines, so that neither the digests nor the copy
depend on the file's layout.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.stereo.ingest import border, radiometry, sample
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
_BYTES = frozenset(range(256))
_EMPTY_PATCH = np.full((1, 1), NO_DATA, np.uint16)


class _Cuts(NamedTuple):
    """The rows and the columns of every chunk at which pieces begin."""

    rows: Sequence[int]
    columns: Sequence[int]


_DIGEST_CUTS = _Cuts(rows=range(0, CHUNK, PIECE[0]), columns=range(0, CHUNK, PIECE[1]))
# A piece is read whole. Most tasks want one chunk and the edges of those around it, so pieces shrink there.
_COPY_CUTS = _Cuts(rows=(0, 64, 512, 960), columns=(0, 64, 256, 768, 960))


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

    view: View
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

    def __init__(self, view: View, image: Image, grid: Grid, empty: EmptyParts | None = None) -> None:
        self._view = view
        self._image = image
        self._grid = grid
        self._empty = empty
        self._units_each = len(grid) if image.sequential else 1
        self.count = len(grid) // self._units_each

    def __getitem__(self, number: int) -> ReadRequest:
        units = range(number * self._units_each, (number + 1) * self._units_each)
        request = ReadRequest(self._view, self._image, self._grid, units)
        if self._empty is None:
            return request
        fill, blanks = self._empty
        cropped = fill and border.crop_fill(fill, request.part, self._grid.shape)
        own_blanks = {unit: blanks[unit] for unit in units if unit in blanks}
        return request._replace(empty=EmptyParts(cropped, own_blanks))


class PartStats(NamedTuple):
    """What `survey` measures in one part of an image."""

    digest: int  # of the grey
    chroma_digest: int  # zero if the bands are all equal
    points: sample.Sample
    part: Box
    runs: list[border.ZeroRuns]  # from each side of the part
    blanks: dict[int, BlankUnit]  # by the unit's number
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


def _canonical(piece: Array) -> Array:
    """Returns a piece as bytes, which are quickest to digest, if they hold its values, and else as floats."""
    if piece.dtype == np.uint8:
        return np.ascontiguousarray(piece)
    if piece.item(0) in _BYTES:  # which rules most other pieces out at once
        with np.errstate(invalid="ignore"):
            as_bytes = piece.astype(np.uint8, order="C")
        if (as_bytes == piece).all():
            return as_bytes
    return np.ascontiguousarray(piece, np.result_type(piece, np.float32))


def _piece_digest(name: str, piece: Array) -> int:
    """Returns the digest of a piece's values and of its name."""
    digest = xxhash.xxh3_128(_canonical(piece).data)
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
            digests = _grey_digest(grey, unit), _chroma_digest(chroma, unit)
            digest += digests[0]
            chroma_digest += digests[1]
            samples.append(sample.of_unit(grey, unit, stride))
            extremes = samples[-1].extremes
            if not extremes.any():
                blanks[number] = BlankUnit(*digests, has_zeros=bool(extremes.size))
            outline.add(_relative_to(unit, request.part), border.zero_runs(grey))
            votes.append(bayer.mosaic_votes(grey, unit, request.grid.shape))
            del grey, chroma  # frees them before the next unit is read
    points = sample.joined(samples)
    return PartStats(
        digest, chroma_digest, points, request.part, outline.sides, blanks, np.sum(votes, axis=0)
    )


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


def _fill_of(request: ReadRequest, unit: Box) -> list[Array] | None:
    """Returns the border fill in one unit, if the image has any."""
    fill = request.empty.fill
    return fill and border.crop_fill(fill, _relative_to(unit, request.part), request.part.shape)


def _write_unit(
    job: Job,
    request: ReadRequest,
    number: int,
    patches: dict[str, Array],
    small: dict[str, Array],
    digest: int,
) -> None:
    """Writes a unit's reduced patches, and then its full-size ones, which mark it as done."""
    job.scratch.write(small_copy_key(request.view, request.grid, number), small)
    as_bytes = np.frombuffer(combined([digest]).to_bytes(_DIGEST_BYTES), np.uint8)
    job.scratch.write(copy_key(request.view, request.grid, number), {**patches, "digest": as_bytes})


def _copy_unit(job: Job, request: ReadRequest, number: int, window: Array) -> None:
    """Writes one unit to scratch, with its digest. `window` is the unit as the image's reader returns it."""
    stats = job.plan.image_stats[request.view]
    unit = request.grid.core(number)
    grey, chroma = _grey_and_chroma(window)

    digest = _grey_digest(grey, unit)
    layers = {"grey": radiometry.quantise(grey, stats.knots)}
    if stats.colour:
        digest += _chroma_digest(chroma, unit)
        for layer, plane in zip(CHROMA_LAYERS, chroma, strict=True):
            layers[layer] = radiometry.quantise_chroma(plane, grey, layers["grey"], stats.knots)
    fill = _fill_of(request, unit)
    if fill and any(depth.max() > 0 for depth in fill):
        is_fill = border.fill_mask(fill, unit.shape)
        for levels in layers.values():
            np.copyto(levels, NO_DATA, where=is_fill)

    patches: dict[str, Array] = {}
    for layer, levels in layers.items():
        for name, piece in _pieces(layer, levels, unit, _COPY_CUTS).items():
            has_data = piece[0, 0] != NO_DATA or piece.max() != NO_DATA
            patches[name] = piece if has_data else _EMPTY_PATCH
    _write_unit(
        job, request, number, patches, _reduced_patches(layers["grey"], unit, job.plan.factors), digest
    )


def _is_empty(request: ReadRequest, number: int) -> bool:
    """Returns whether a unit is known to have no data."""
    blank = request.empty.blanks.get(number)
    if blank is None or not blank.has_zeros:
        return blank is not None
    unit = request.grid.core(number)
    fill = _fill_of(request, unit)
    return fill is not None and border.covers(fill, unit.shape)


def _copy_empty_unit(job: Job, request: ReadRequest, number: int) -> None:
    """Writes a unit without data to scratch, as one empty patch for each layer."""
    has_colour = job.plan.image_stats[request.view].colour
    unit = request.grid.core(number)
    blank = request.empty.blanks[number]
    layers = ("grey", *CHROMA_LAYERS) if has_colour else ("grey",)
    patches = {patch_name(layer, unit): _EMPTY_PATCH for layer in layers}
    small = {patch_name("grey", unit.reduced(job.plan.factors)): _EMPTY_PATCH}
    digest = blank.digest + blank.chroma_digest if has_colour else blank.digest
    _write_unit(job, request, number, patches, small, digest)


def copy(job: Job, request: ReadRequest) -> int:
    """Copies the units to scratch on the model's grey scale, at full size and reduced.

    Units that are there already are kept.

    Returns:
        The digest of the pixels from which the units in scratch were made.
    """
    digests = []
    with contextlib.ExitStack() as stack:
        reader = functools.cache(lambda: stack.enter_context(request.image.open()))  # opens it if need be
        for number in request.units:
            key = copy_key(request.view, request.grid, number)
            if job.scratch.exists(key):
                pass
            elif _is_empty(request, number):
                _copy_empty_unit(job, request, number)
            else:
                _copy_unit(job, request, number, reader()(*request.grid.core(number).slices))
            with job.scratch.open(key) as copied:
                digests.append(int.from_bytes(copied["digest"].tobytes()))
    return combined(digests)
