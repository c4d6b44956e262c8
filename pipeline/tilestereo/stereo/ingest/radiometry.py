"""Takes an image's values through its tone curve to the model's intensities."""

from collections.abc import Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest.tone_curve import KNOT_SPACING
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

_KNOT_STEPS = KNOT_SPACING * GREY_LEVEL  # intensity steps from one knot to the next
_NEUTRAL_CHROMA = 2**15  # chroma is kept unsigned, so that it has a NO_DATA and is resampled as grey is
_PIXELS_AT_ONCE = 2**16  # so many stay in the cache while they are converted
_LARGEST = float(np.finfo(np.float32).max) / 4  # so that no difference between knots overflows


def _through_curve(values: Array, knots: Array) -> Array:
    """Returns the intensities of (height, width) values. It works in float32."""
    from tilestereo.stereo.ingest.kernels import pixels  # a kernel, which the driver can do without

    # Wider types, and values near float32's limit, are first moved to where it holds their detail.
    fits = np.can_cast(values.dtype, np.float32) and np.abs(knots).max() < _LARGEST
    centre = 0 if fits else knots[len(knots) // 2]
    unit = 1 if fits else max(np.diff(knots).min(), np.ptp(knots) / _LARGEST) or 1
    knots = ((knots - centre) / unit).astype(np.float32)
    spans = np.diff(knots, append=knots[-1])
    with np.errstate(over="ignore"):
        gains = np.divide(_KNOT_STEPS, spans, np.zeros_like(spans), where=spans > 0).clip(0, _LARGEST)
    levels = np.empty(values.shape, np.uint16)
    for rows in _strips(values.shape):
        with np.errstate(over="ignore"):
            strip = values[rows] if fits else (values[rows] - centre) / unit
            strip = np.require(strip, np.float32, ["C", "W"]).ravel()  # a kernel takes no read-only array
        ends = [np.fmin.reduce(strip), np.fmax.reduce(strip)]
        first, last = (np.searchsorted(knots, ends, "right") - 1).clip(0).tolist()
        pixels.apply_curve(strip, knots, gains, first, last, _KNOT_STEPS, levels[rows].ravel())
    return levels


def _through_table(values: Array, knots: Array) -> Array:
    """Returns what `_through_curve` does for uint8 or uint16 values, from a table of all of them."""
    from tilestereo.stereo.ingest.kernels import pixels

    (table,) = _through_curve(np.arange(np.iinfo(values.dtype).max + 1, dtype=np.float32)[None], knots)
    levels = np.empty(values.shape, np.uint16)
    for rows in _strips(values.shape):
        pixels.look_up(table, values[rows].astype(np.uint16).ravel(), levels[rows].ravel())
    return levels


def _strips(shape: tuple[int, ...]) -> list[slice]:
    """Cuts the rows of an array of this shape into strips that stay in the cache."""
    height, width = shape
    rows = max(1, _PIXELS_AT_ONCE // width)
    return [slice(top, top + rows) for top in range(0, height, rows)]


def quantise(values: Array, knots: Sequence[float]) -> Array:
    """Converts input values to the model's intensities, rounded to the nearest.

    Args:
        values: (height, width) of any number type, with NaN for no data.
        knots: The image's tone curve. Values beyond its ends are clipped.

    Returns:
        uint16 (height, width), in steps of which GREY_LEVEL make a grey level, with NO_DATA for no data.
    """
    convert = _through_table if values.dtype in (np.uint8, np.uint16) else _through_curve
    return convert(values, np.array(knots))


def in_input_units(levels: Array, knots: Sequence[float]) -> Array:
    """Undoes `quantise`: returns float32 values, with NaN for no data."""
    steps = np.arange(int(levels.max(initial=0)) + 1) - (NO_DATA + 1)
    table = np.interp(steps / _KNOT_STEPS, np.arange(len(knots)), knots).astype(np.float32)
    table[NO_DATA] = np.nan
    return table.take(levels)


def quantise_chroma(chroma: Array, grey: Array, grey_levels: Array, knots: Sequence[float]) -> Array:
    """Returns a colour band's intensity less the grey's, as uint16 with neutral at mid-range.

    Args:
        chroma: The band less the grey, in the input's units.
        grey: In the input's units.
        grey_levels: The result of `quantise` for `grey`.
        knots: The image's tone curve.
    """
    levels = quantise(grey + chroma, knots)
    levels += np.uint16(_NEUTRAL_CHROMA)
    levels -= grey_levels
    levels[grey_levels == NO_DATA] = NO_DATA
    return levels


def signed_chroma(levels: Array) -> Array:
    """Converts the result of `quantise_chroma` to int16, with zero for neutral and for no data."""
    signed: Array = (levels - np.uint16(_NEUTRAL_CHROMA)).view(np.int16)
    signed[levels == NO_DATA] = 0
    return signed
