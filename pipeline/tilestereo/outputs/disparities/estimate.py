"""The disparities that are scored: a match's, or those in another program's raster."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Shape
from tilestereo.outputs.numbers import check_number
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.workers import Source
from tilestereo.storage.images.truth import DisparityMap

SIGNS = ("x-d", "x+d")


def check_divisor(divisor: float | None, option: str = "--divisor") -> None:
    """Raises InputError if a divisor is given that is not a positive, finite number."""
    check_number(option, divisor)
    if divisor is not None and not 0 < divisor < math.inf:
        raise InputError(f"the divisor must be a positive number, not {divisor:g}")


@dataclass(frozen=True)
class RasterForm:
    """How a raster holds its disparities, with None for the default. Construction checks the values.

    Attributes:
        raster_divisor: What it holds for one pixel.
        raster_nodata: A value that means no disparity, beside the usual ones.
        sign: One of `SIGNS`: where column x of LEFT is in RIGHT.
    """

    raster_divisor: float | None = None
    raster_nodata: float | None = None
    sign: str | None = None

    def __post_init__(self) -> None:
        check_divisor(self.raster_divisor, "--raster-divisor")
        check_number("--raster-nodata", self.raster_nodata)
        if self.sign not in (None, *SIGNS):
            raise InputError(f"--sign takes {' or '.join(SIGNS)}, not {self.sign!r}")

    def given_options(self) -> list[str]:
        """Returns the command line's names for the values that are given."""
        return [f"--{name.replace('_', '-')}" for name, value in vars(self).items() if value is not None]


class Estimate(Protocol):
    """Disparities to score. It is cheap to send to a worker, if its sources are portable."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def shape(self) -> Shape:
        """Its height and width."""

    @property
    def sources(self) -> Sequence[Source]:
        """What it is read from."""

    def open(self) -> contextlib.AbstractContextManager[Callable[[Box], Array]]:
        """Yields a function that reads a box as (y, x) in pixels, not finite where there is no disparity."""


class StoredEstimate:
    """The `Estimate` of a match, whose every layer is checked as it is read."""

    name = "the store"

    def __init__(self, reader: StoreReader) -> None:
        self._reader = reader
        self.shape = reader.grid.shape
        self.sources = [reader]

    @contextlib.contextmanager
    def open(self) -> Iterator[Callable[[Box], Array]]:
        """Yields the function that reads a box."""
        yield lambda box: self._reader.layers(box)["disparity"]


class RasterEstimate:
    """The `Estimate` in anything that `as_image` takes.

    Attributes:
        sign: The one that was given, or else that the file states, if either.
    """

    def __init__(self, source: Any, form: RasterForm) -> None:
        self._map = DisparityMap(
            source, "result", form.raster_divisor, "--raster-divisor", form.raster_nodata, form.sign
        )
        self.sign = self._map.sign
        self.name = self._map.image.name
        self.shape = self._map.image.shape
        self.sources = [self._map.image]

    @contextlib.contextmanager
    def open(self) -> Iterator[Callable[[Box], Array]]:
        """Yields the function that reads a box, in the sign x - d."""
        with self._map.open() as read:
            yield lambda box: read(*box.slices)
