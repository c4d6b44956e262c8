"""The survey of the inputs, their copy in scratch, and windows of that copy."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import xxhash

from tilestereo.plan.frozen import View
from tilestereo.plan.stages import image_grids
from tilestereo.stereo import intensity
from tilestereo.stereo.units import NO_DATA, Array
from tilestereo.storage.images import PIECE, Image
from tilestereo.tasks.job import Job, tile_key
from tilestereo.tasks.patches import patch_name, read_patches
from tilestereo.tiling.grid import Box, Grid

_SAMPLES = 2**16  # at most about this many from an image of any size


class Reading(NamedTuple):
    """Units of an image that one reader takes in order."""

    view: View
    image: Image
    grid: Grid
    units: range

    def __str__(self) -> str:
        return f"{self.image.name} from {self.grid.core(self.units[0])}"


class Readings:
    """All those of one image, each made when it is asked for."""

    def __init__(self, view: View, image: Image, grid: Grid) -> None:
        self._subject, self._step = (view, image, grid), len(grid) if image.sequential else 1
        self.count = len(grid) // self._step

    def __getitem__(self, number: int) -> Reading:
        return Reading(*self._subject, range(number * self._step, (number + 1) * self._step))


def combined(digests: Iterable[int]) -> int:
    """A sum, so that the digest of an image does not depend on the units in which it was read."""
    return sum(digests) % 2**128


def _pieces(unit: Box) -> Iterator[Box]:
    for top in range(unit.top, unit.bottom, PIECE[0]):
        for left in range(unit.left, unit.right, PIECE[1]):
            yield Box(top, left, top + PIECE[0], left + PIECE[1]).clipped(unit)


def _digest(grey: Array, unit: Box) -> int:
    digests = []
    for piece in _pieces(unit):
        digest = xxhash.xxh3_128(np.ascontiguousarray(grey[piece.within(unit)]).data)
        digest.update(patch_name("grey", piece).encode())
        digests.append(digest.intdigest())
    return combined(digests)


def survey(reading: Reading) -> tuple[int, intensity.Sample]:
    """Reads the units through, and writes nothing."""
    # Even, so that a lattice point's neighbours lie in its own unit.
    stride = 2 * math.ceil(math.sqrt(reading.grid.image.area / _SAMPLES) / 2)
    digests, samples = [], []
    with reading.image.open() as read:
        for unit in map(reading.grid.core, reading.units):
            grey = read(*unit.slices)
            digests.append(_digest(grey, unit))
            samples.append(intensity.sample(grey, -unit.top % stride, -unit.left % stride, stride))
    return combined(digests), intensity.joined(samples)


def copy(job: Job, reading: Reading) -> int:
    """Returns the digest of what was copied, now or before."""
    finding = job.plan.findings[reading.view]
    digests = []
    with reading.image.open() as read:
        for number in reading.units:
            key, unit = tile_key(f"copy/{reading.view}", reading.grid, number), reading.grid.core(number)
            if not job.scratch.exists(key):
                grey = read(*unit.slices)
                levels = intensity.quantise(grey, intensity.Scale(finding.black, finding.gain))
                patches = {patch_name("grey", piece): levels[piece.within(unit)] for piece in _pieces(unit)}
                job.scratch.write(
                    key, {**patches, "digest": np.frombuffer(_digest(grey, unit).to_bytes(16), np.uint8)}
                )
            with job.scratch.open(key) as copied:
                digests.append(int.from_bytes(copied["digest"].tobytes()))
    return combined(digests)


def read_grey(job: Job, view: View, box: Box) -> Array:
    """A window of the copy; outside the image there is no data."""
    grid = image_grids(job.plan)[view]
    keys = [tile_key(f"copy/{view}", grid, unit) for unit in grid.touching(box)]
    return read_patches(job.scratch, keys, "grey", box, grid.image, np.uint16, NO_DATA)
