"""Colour scales, and the encoding of pictures as text that a page can hold."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor

from tilestereo.arrays import Array
from tilestereo.outputs.report import tuning

# Both grow in lightness throughout, so that they read in grey and to the colour-blind.
DISPARITY_COLOURS = ("#2a1258", "#3b3f9b", "#2673b0", "#1aa0a0", "#4cc26c", "#b5dc3c", "#fff08a")
CONFIDENCE_COLOURS = ("#1a0b2e", "#6b1d6f", "#c23d5a", "#f58a3c", "#fdf3d0")

_TRANSPARENT = (0, 0, 0, 0)


def rgba(colours: Sequence[str]) -> Array:
    """Returns CSS colours as an (n, 4) uint8 array of red, green, blue and alpha."""
    return np.array([ImageColor.getcolor(colour, "RGBA") for colour in colours], np.uint8)


class Tick(NamedTuple):
    """A labelled mark on a colour bar."""

    position: float  # percent of the bar's length
    label: str


@dataclass(frozen=True)
class ColourScale:
    """A linear map from values to colours. Values beyond an end get that end's colour.

    Attributes:
        low: The value of the first colour.
        high: The value of the last colour.
        colours: CSS colours, evenly spaced from `low` to `high`.
        levels: How many distinct colours are painted; at most 255.
        has_whole_ticks: Whether the values are counts, so that no tick lies between two whole numbers.
    """

    low: float
    high: float
    colours: Sequence[str]
    levels: int = 255
    has_whole_ticks: bool = False

    def _normalised(self, values: Array) -> Array:
        """Returns each value's position on the scale, from 0 to 1. NaN stays NaN."""
        positions: Array = np.clip((values - self.low) / (self.high - self.low), 0, 1)
        return positions

    def _palette(self) -> Array:
        """Returns (levels + 1, 4) uint8 RGBA: the colour of each level, then a transparent one."""
        stops = rgba(self.colours)
        positions = np.linspace(0, len(stops) - 1, self.levels)
        channels = [np.interp(positions, range(len(stops)), channel) for channel in stops.T]
        return np.vstack([np.column_stack(channels).round(), _TRANSPARENT]).astype(np.uint8)

    def paint(self, values: Array) -> Array:
        """Returns (y, x) values as (y, x, 4) uint8 RGBA, transparent where they are NaN."""
        levels = self._normalised(values) * (self.levels - 1)
        indices = np.nan_to_num(levels, nan=self.levels).round().astype(np.uint8)
        painted: Array = self._palette()[indices]
        return painted

    def ticks(self) -> list[Tick]:
        """Returns the colour bar's ticks, at the multiples of 1, 2 or 5 times a power of ten."""
        span = self.high - self.low
        power_of_ten = 10.0 ** math.floor(math.log10(span / tuning.MAX_TICK_INTERVALS))
        spacings = [power_of_ten * factor for factor in (1, 2, 5, 10)]
        # The two small terms allow for rounding errors.
        spacing = next(each for each in spacings if span / each <= tuning.MAX_TICK_INTERVALS + 0.001)
        if self.has_whole_ticks:
            spacing = max(spacing, 1)
        first = math.ceil(self.low / spacing)
        last = math.floor(self.high / spacing + 1e-9)
        values = [multiple * spacing for multiple in range(first, last + 1)]
        return [Tick(round(100 * (value - self.low) / span, 2), f"{value:.10g}") for value in values]

    def histogram(self, values: Array) -> list[int]:
        """Returns a histogram of the finite values along the scale, in percent of its tallest bin."""
        positions = self._normalised(values[np.isfinite(values)])
        counts, _ = np.histogram(positions, bins=tuning.HISTOGRAM_BINS, range=(0, 1))
        tallest = max(int(counts.max()), 1)
        return [math.ceil(100 * count / tallest) for count in counts.tolist()]


def bulk_scale(layer: Array, flags: Array) -> ColourScale:
    """Returns a scale over the bulk of the measured values, so that outliers do not flatten a picture.

    Args:
        layer: (y, x) disparities in pixels or heights in metres, with NaN for no data.
        flags: (y, x) uint8, which is 0 where the value is measured.
    """
    measured = flags == 0
    values = layer[measured if np.mean(measured) > tuning.MIN_MEASURED_SHARE else np.isfinite(layer)]
    low, high = np.percentile(values, tuning.COLOUR_PERCENTILES) if values.size else (0, 0)
    return ColourScale(
        math.floor(low - tuning.COLOUR_MARGIN), math.ceil(high + tuning.COLOUR_MARGIN), DISPARITY_COLOURS
    )


def data_uri(picture: Array, quality: int | None) -> str:
    """Returns a picture as a WebP image in a `data:` URI.

    Args:
        picture: (y, x, 4) uint8 RGBA.
        quality: WebP's quality, up to 100, or None for no loss.
    """
    buffer = io.BytesIO()
    Image.fromarray(picture).save(
        buffer,
        "WEBP",
        lossless=quality is None,
        quality=tuning.LOSSLESS_EFFORT if quality is None else quality,
        method=tuning.WEBP_METHOD,
    )
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
