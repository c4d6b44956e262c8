"""The scores of disparities, added up over windows in an order that does not depend on the workers."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.metrics import Tally
from tilestereo.outputs.disparities.estimate import Estimate
from tilestereo.outputs.disparities.kitti import background_filled
from tilestereo.outputs.workers import Workers
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.truth import DisparityMap, open_values
from tilestereo.storage.store.layers import CHUNK

# A photograph that is given as truth by mistake is recognised by its roughness: the share of its second
# differences along a row that are jumps. That is 0.47 to 0.86 in photographs, and up to 0.2 in real truth.
_ROUGHNESS_ROW_STEP = 8  # rows from one sampled row to the next
_JUMP = 1  # px; a larger second difference is a jump
_PHOTOGRAPH_ROUGHNESS = 0.35
_MIN_ROUGHNESS_SAMPLES = 100  # a smaller sample is counted as this many
MOSTLY_WRONG = 80  # percent of bad-4; rough truth is refused only above it


class MaskedTruth(NamedTuple):
    """Ground truth, of which only the pixels are scored where the mask is white."""

    disparities: DisparityMap
    mask: Image | None = None

    @property
    def images(self) -> list[Image]:
        """The truth's, and any mask."""
        return [self.disparities.image, *([self.mask] if self.mask else [])]


class _WindowScore(NamedTuple):
    """One window's errors against one truth.

    Middlebury's grey means occluded, so only white is scored. That is the mask's brightest value, which may
    be 1, 255 or 65535. A window therefore counts only if no other has a brighter one.
    """

    white: float
    tally: Tally
    second_differences: int  # that are known, in some rows of the truth
    jumps: int  # among those


def _score_window(disparity: Array, truth: Array, mask: Array | None) -> _WindowScore:
    """Scores one window. All three arrays are (y, x); unknown truth is not finite."""
    rows = truth[::_ROUGHNESS_ROW_STEP]
    second_differences = np.abs(np.diff(np.where(np.isfinite(rows), rows, np.nan), n=2))
    white = 1 if mask is None else float(np.nanmax(mask, initial=0))
    return _WindowScore(
        white,
        Tally().add(disparity, truth, None if mask is None else mask == white),
        int(np.count_nonzero(~np.isnan(second_differences))),
        int(np.count_nonzero(second_differences > _JUMP)),
    )


@contextlib.contextmanager
def _scoring(
    estimate: Estimate, truths: Sequence[MaskedTruth], filled: bool
) -> Iterator[Callable[[Box], list[_WindowScore]]]:
    """Is the job that scores a window against each truth. One that several masks share is read once."""
    with contextlib.ExitStack() as files:
        read_estimate = files.enter_context(estimate.open())
        maps = dict.fromkeys(truth.disparities for truth in truths)
        readers = {each: files.enter_context(each.open()) for each in maps}
        masks = [files.enter_context(open_values(truth.mask)) if truth.mask else None for truth in truths]

        def score(box: Box) -> list[_WindowScore]:
            disparity = background_filled(read_estimate(box)) if filled else read_estimate(box)
            true = {each: read(*box.slices) for each, read in readers.items()}
            return [
                _score_window(
                    disparity, true[truth.disparities], read_mask(*box.slices) if read_mask else None
                )
                for truth, read_mask in zip(truths, masks, strict=True)
            ]

        yield score


def _total(windows: Sequence[_WindowScore], truth: MaskedTruth) -> dict[str, Any]:
    """Returns the scores of all the windows.

    Raises:
        InputError: No pixel was scored, or the truth looks like a photograph.
    """
    name = truth.disparities.image.name
    white = max(window.white for window in windows)
    if truth.mask and not white:
        raise InputError(f"the mask {truth.mask.name} is black all over, so there is nothing to score")
    tally = sum((window.tally for window in windows if window.white == white), Tally())
    if not tally.pixels:
        where = " inside the mask" if truth.mask else ""
        raise InputError(f"{name} has no known disparity{where}, so there is nothing to score")
    jumps = sum(window.jumps for window in windows)
    samples = sum(window.second_differences for window in windows)
    is_rough = jumps > _PHOTOGRAPH_ROUGHNESS * max(samples, _MIN_ROUGHNESS_SAMPLES)
    if is_rough and tally.bad(4) > MOSTLY_WRONG:
        raise InputError(
            f"{name} looks like a photograph, or like disparities that need a larger --divisor: "
            f"it jumps at {100 * jumps / samples:.0f} % of its pixels"
        )
    return {**tally.scores(), "D1": tally.d1()}


def score_disparities(
    estimate: Estimate, truths: Sequence[MaskedTruth], workers: Workers, filled: bool = False
) -> list[dict[str, Any]]:
    """Returns `Tally.scores` and `D1` against each truth, from one pass over every file.

    With `filled`, the holes are first filled as KITTI does. The whole image is then one window.
    """
    sources = [*estimate.sources, *(image for truth in truths for image in truth.images)]
    windows = Box(0, 0, *estimate.shape).cut(estimate.shape if filled else (CHUNK, CHUNK))
    found = workers.map_windows(
        "scoring", functools.partial(_scoring, estimate, truths, filled), windows, sources
    )
    return [_total([window[number] for window in found], truth) for number, truth in enumerate(truths)]
