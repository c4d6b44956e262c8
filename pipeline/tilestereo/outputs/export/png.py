"""Values as the 16-bit codes of a PNG file, where 0 means no data."""

import dataclasses

import numpy as np

from tilestereo.errors import InputError
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.values import Window

_MAX_CODE = 65535
CODES_PER_UNIT = {
    "disparity": 256,
    "depth": 256,
    "depth-mm": 1,
    "sigma": 256,
    "rectified": 256,
    "confidence": _MAX_CODE,
}
# Values from here to 0 get the smallest code, 1: they are far points, measured a little beyond infinity.
_MIN_VALUE = -1
# Of the unflagged pixels, this share may not fit. A range that was found reaches below zero, where a few
# false matches lie, mostly in the sky. More than this are a part of the scene.
_MOST_OUTSIDE = 0.05
# Depth has no end, and RGB-D tools expect no data beyond a range. Only a file without most of it is refused.
_MOST_TOO_FAR = 0.5


def png_codes(window: Window, content: str) -> Window:
    """Returns a window of one of `CODES_PER_UNIT` as uint16 codes. A value that does not fit is no data."""
    values = window.values
    codes = np.rint(values.astype(np.float64) * CODES_PER_UNIT[content])
    known = ~np.isnan(values)
    fits = (values >= _MIN_VALUE) & (codes <= _MAX_CODE)
    is_measured = known & (window.flags == 0)
    counts = dataclasses.replace(
        window.counts,
        outside=int(np.count_nonzero(known & ~fits)),
        measured=int(np.count_nonzero(is_measured)),
        measured_outside=int(np.count_nonzero(is_measured & ~fits)),
        lowest=float(values.min(where=known, initial=np.inf)),
        highest=float(values.max(where=known, initial=-np.inf)),
    )
    return Window(np.where(fits, np.clip(codes, 1, _MAX_CODE), 0).astype(np.uint16), window.flags, counts)


def misfit_warning(counts: Counts, content: str) -> str | None:
    """Returns a warning if some of a whole image's values did not fit.

    Raises:
        InputError: They are more than strays.
    """
    if not counts.outside:
        return None
    capacity = "a KITTI PNG holds values from 0 to 255.99"
    if content == "depth-mm":
        capacity = f"a PNG holds up to {_MAX_CODE:,} mm"
    misfit = (
        f"{capacity}, but this {content.removesuffix('-mm')} runs from {counts.lowest:.6g} to "
        f"{counts.highest:.6g}, with {counts.outside:,} pixels outside"
    )
    most = _MOST_TOO_FAR if content.startswith("depth") else _MOST_OUTSIDE
    if counts.measured_outside > most * counts.measured:
        raise InputError(f"{misfit}: {_remedy(content, counts.lowest)}")
    return f"{misfit}, which are written as no data"


def _remedy(content: str, lowest: float) -> str:
    """Returns what the user can do about values from `lowest` up that do not fit a PNG."""
    other_format = "export a .tif or .pfm file"
    if content == "depth-mm":
        return f"check the baseline's unit, give a --max-depth, or {other_format}"
    if content != "depth":
        return other_format
    limit = "--max-depth 255 or " if lowest < 255 else ""
    return f"give {limit}--layer depth-mm, or {other_format}"
