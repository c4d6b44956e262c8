"""Encoding values as the 16-bit codes of KITTI's PNG files, where 0 means no data."""

from collections.abc import Callable, Iterator

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.errors import InputError

_MAX_CODE = 65535
CODES_PER_UNIT = {"disparity": 256, "depth": 256, "sigma": 256, "confidence": _MAX_CODE}
# Values from here to 0 get the smallest code, 1: they are far points, measured a little beyond infinity.
_MIN_VALUE = -1
# Of the unflagged pixels, this share may not fit. A range that was found reaches below zero, where a few
# false matches lie, mostly in the sky. More than this are a part of the scene.
_MOST_OUTSIDE = 0.05


def png_codes(
    chunks: Iterator[tuple[Slices, Array, Array]], content: str, on_left_out: Callable[[int, str], None]
) -> Iterator[tuple[Slices, Array]]:
    """Yields each chunk's window with its values as uint16 codes. A value that does not fit is no data.

    Args:
        chunks: Windows with their float values, of which NaN means no data, and with their flags.
        content: What the values are: disparity, depth, sigma or confidence.
        on_left_out: Called after the last chunk if some values did not fit, with their number and a warning.

    Raises:
        InputError: Instead of that call, if they are more than strays.
    """
    scale = CODES_PER_UNIT[content]
    outside = 0
    measured = 0
    measured_outside = 0
    lowest = np.inf
    highest = -np.inf
    for window, values, flags in chunks:
        codes = np.rint(values.astype(np.float64) * scale)
        known = ~np.isnan(values)
        fits = (values >= _MIN_VALUE) & (codes <= _MAX_CODE)
        is_measured = known & (flags == 0)
        outside += int(np.count_nonzero(known & ~fits))
        measured += int(np.count_nonzero(is_measured))
        measured_outside += int(np.count_nonzero(is_measured & ~fits))
        lowest = min(lowest, values.min(where=known, initial=np.inf))
        highest = max(highest, values.max(where=known, initial=-np.inf))
        yield window, np.where(fits, np.clip(codes, 1, _MAX_CODE), 0).astype(np.uint16)
    if not outside:
        return
    misfit = (
        f"a KITTI PNG holds values from 0 to 255.99, but this {content} runs from {lowest:.6g} to "
        f"{highest:.6g}, with {outside:,} pixels outside"
    )
    if measured_outside > _MOST_OUTSIDE * measured:
        raise InputError(f"{misfit}: {_remedy(content, lowest)}")
    on_left_out(outside, f"{misfit}, which are written as no data")


def _remedy(content: str, lowest: float) -> str:
    """Returns what the user can do about values from `lowest` up that do not fit a PNG."""
    other_format = "export a .tif or .pfm file"
    if content == "depth" and lowest < 255:
        return f"give --max-depth 255, or {other_format}"
    return other_format
