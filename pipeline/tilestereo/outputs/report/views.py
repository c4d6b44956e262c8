"""The pictures that a report makes from the two images: the left one, and both laid over each other.

A reduced picture has each cell's mean, since single pixels would show a photograph's noise, not its content.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.cells import Cells, SampledBox
from tilestereo.outputs.workers import Workers
from tilestereo.stereo.flags import Flag
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.store.layers import CHUNK


@contextlib.contextmanager
def _summing(image: RgbImage, cells: SampledBox) -> Iterator[Callable[[Box], Cells]]:
    """Is the job that sums a window's colours over the cells."""
    with image.open() as read:
        yield lambda window: cells.summed(window, read(*window.slices)[..., : image.channels])


def _mean_colours(image: RgbImage, box: Box, step: int, workers: Workers) -> Array:
    """Returns (y, x, 3) means over the cells of any box, in the file's units, with NaN for no data."""
    cells = SampledBox(box, step)
    windows = box.clipped(Box(0, 0, *image.shape)).cut((CHUNK, CHUNK))
    sums = workers.map_windows("images", functools.partial(_summing, image, cells), windows, [image.grey])
    return cells.means(sums, image.channels) * np.ones(3)


def _moved_right(sampled: SampledBox, right: RgbImage, window: Box, workers: Workers) -> Array:
    """Returns RIGHT's grey, (y, x), where each cell's disparity leads along its row; NaN if outside."""
    disparity = sampled.layers["disparity"]
    step = sampled.step
    known = disparity[np.isfinite(disparity)]
    # Whole cells before and after the box, so that the cells of both images lie alike.
    before = math.ceil(known.max(initial=0) / step)
    after = math.ceil(-known.min(initial=0) / step) + 1
    top, left, bottom, stop = sampled.box.moved(window.top, window.left)
    box = Box(top, left - before * step, bottom, stop + after * step)
    grey = _mean_colours(right, box, step, workers).mean(axis=2)
    columns = before + np.arange(disparity.shape[1]) - disparity / step
    return np.array([np.interp(at, np.arange(len(row)), row) for at, row in zip(columns, grey, strict=True)])


def _overlaid(left: Array, right: Array) -> Array:
    """Returns two (y, x) greys as (y, x, 4) uint8 RGBA, in red and in cyan, each stretched on its own."""
    has_both = np.isfinite(left) & np.isfinite(right)
    picture = np.zeros((*left.shape, 4), np.uint8)
    if has_both.any():
        for channels, grey in ((slice(0, 1), left[has_both]), (slice(1, 3), right[has_both])):
            # By rank, so that the views agree whatever their exposures.
            levels = np.percentile(grey, np.linspace(0, 100, tuning.ALIGNMENT_LEVELS))
            picture[has_both, channels] = np.interp(grey, levels, np.linspace(0, 255, len(levels)))[:, None]
        picture[has_both, 3] = 255
    return picture


def add_left(sampled: SampledBox, left: RgbImage, workers: Workers) -> Array:
    """Adds the layer `left` from an image of the store's size, and returns its grey as (y, x) floats."""
    colours = _mean_colours(left, sampled.box, sampled.step, workers)
    colours[(sampled.layers["flags"] & Flag.NO_DATA.value) > 0] = np.nan
    sampled.layers["left"] = left.as_bytes(colours, left.levels(colours))
    return np.asarray(colours.mean(axis=2))


def add_alignment(sampled: SampledBox, left: Array, right: RgbImage, window: Box, workers: Workers) -> None:
    """Adds the layer `alignment`.

    Args:
        sampled: A box of a match.
        left: What `add_left` has returned.
        right: The whole right view.
        window: The pixels of the whole left view that the store covers.
        workers: Who reads the right view.
    """
    sampled.layers["alignment"] = _overlaid(left, _moved_right(sampled, right, window, workers))
