"""Raw frames of a colour camera, saved as grey: telling their Bayer mosaic, and making grey of it.

The mosaic is fixed to the sensor, so as it is, it matches itself at every even disparity.
"""

import contextlib
import math
from collections.abc import Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.storage.images.raster import Image, Reader
from tilestereo.storage.images.views import View

_BLOCK = 16  # pixels on a side; it divides `PIECE`, so no block lies in two units
_BLOCKS_AN_IMAGE = 256  # about, at most
_STRIP_HEIGHT = 16  # rows that are filtered at once

# In a block that shows a mosaic, the mean step between green and its neighbours is:
_STEP_OVER_GREENS = 4  # this many times the difference between the two greens,
_STEP_OVER_TEXTURE = 1  # and this many times the mean difference between neighbours of one colour.
# A grey sensor's fixed pattern reaches neither of these. A black level dilutes the first, but not the second.
_STEP_OVER_LEVEL = 0.02  # the step, as a share of the block's mean
_LEAST_GAIN = 1.25  # the ratio between the contrasts of green and of its neighbours
_LEAST_SHOWING = 0.1  # share of an image's blocks; grey things show no mosaic once the white is balanced
_FEWEST_SHOWING = 4


def _blocks(grey: Array, unit: Box, shape: tuple[int, int]) -> Array:
    """Returns those blocks of an image's fixed lattice that lie in a unit, as (y, x, block) floats."""
    stride = _BLOCK * math.ceil(math.sqrt(math.prod(shape) / _BLOCKS_AN_IMAGE) / _BLOCK)
    if min(grey.shape) < _BLOCK:
        return np.zeros((_BLOCK, _BLOCK, 0))
    everywhere = np.lib.stride_tricks.sliding_window_view(grey, (_BLOCK, _BLOCK))
    lattice = everywhere[-unit.top % stride :: stride, -unit.left % stride :: stride]
    return lattice.transpose(2, 3, 0, 1).astype(np.float64, order="C").reshape(_BLOCK, _BLOCK, -1)


def _gains_differ(cells: Array, is_first_brighter: Array) -> Array:
    """Returns for each block whether its brighter diagonal has more contrast too, as under colour filters.

    Args:
        cells: The blocks, as (y, row of a cell, x, column of a cell, block).
        is_first_brighter: For each, whether that is the diagonal from the top left.
    """
    (a, b), (c, d) = cells.std((0, 2))
    first, second = a + d, b + c
    brighter, darker = np.where(is_first_brighter, [first, second], [second, first])
    rounding = (cells == cells.round()).all((0, 1, 2, 3))  # whole counts add up to 1 to a flat diagonal
    return np.asarray(brighter > _LEAST_GAIN * darker + rounding)


@np.errstate(over="ignore", invalid="ignore")  # a sentinel may be the largest float, and then shows no mosaic
def mosaic_votes(grey: Array, unit: Box, shape: tuple[int, int]) -> Array:
    """Returns how many sampled blocks of a unit show a mosaic, and how many could. Units' votes add up.

    Args:
        grey: The unit, (y, x), with NaN for no data.
        unit: Where it lies.
        shape: The image's height and width.
    """
    blocks = _blocks(grey, unit, shape)
    is_between = (blocks.min((0, 1)) < blocks) & (blocks < blocks.max((0, 1)))
    is_judged = is_between.any((0, 1))  # neither flat nor a dither
    cells = blocks.reshape(_BLOCK // 2, 2, _BLOCK // 2, 2, -1)
    (a, b), (c, d) = cells.sum(0).sum(1) / (_BLOCK // 2) ** 2
    across = (abs(a - b) + abs(c - d)) / 2
    down = (abs(a - c) + abs(b - d)) / 2
    step = np.minimum(across, down)  # interlacing and striping step only one way
    greens = np.minimum(abs(a - d), abs(b - c))
    shows = is_judged & (step > _STEP_OVER_GREENS * greens)
    if not shows.any():  # as in most images
        return np.array([0, np.count_nonzero(is_judged)])
    faint = shows & (step <= _STEP_OVER_LEVEL * abs(a + b + c + d) / 4)
    shows[faint] = _gains_differ(cells[..., faint], (a + d > b + c)[faint])
    texture = sum(abs(np.diff(cells[..., shows], axis=axis)).mean((0, 1, 2, 3)) for axis in (0, 2)) / 2
    return np.array(
        [np.count_nonzero(step[shows] > _STEP_OVER_TEXTURE * texture), np.count_nonzero(is_judged)]
    )


def is_mosaic(votes: Array, beside_a_mosaic: bool = False) -> bool:
    """Returns whether an image is a Bayer mosaic, given the sum of its units' `mosaic_votes`.

    It takes less if the other view is one, so that two like views are not told apart by chance.
    """
    showing, judged = votes
    least = max(_LEAST_SHOWING * judged, _FEWEST_SHOWING)
    return bool(showing >= (least / 2 if beside_a_mosaic else least))


def _blurred_down(values: Array) -> Array:
    """Returns the rows but the first and last, blurred 1-2-1. A neighbour that is NaN is mirrored."""
    above, middle, below = values[:-2], values[1:-1], values[2:]
    neighbours = above / 2 + below / 2
    for stand_in in above, below, middle:
        np.copyto(neighbours, stand_in, where=np.isnan(neighbours))
    blurred: Array = middle / 2 + neighbours / 2
    return blurred


class Demosaiced(View[Image]):
    """The grey of a Bayer mosaic: a 1-2-1 blur both ways gives (R + 2 G + B) / 4, whatever the pattern."""

    def __init__(self, mosaic: Image) -> None:
        super().__init__(mosaic)
        self.colour = False  # the bands of a mosaic that was saved as RGB are equal

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window of the grey."""
        whole = Box(0, 0, *self.shape)
        with self._source.open() as read_mosaic:

            def read(rows: slice, columns: slice) -> Array:
                wanted = Box(rows.start, columns.start, rows.stop, columns.stop).grown(1, 1)
                known = wanted.clipped(whole)
                mosaic = read_mosaic(*known.slices)
                padded = np.full(wanted.shape, np.nan, np.result_type(mosaic, np.float32))
                padded[known.within(wanted)] = mosaic[0] if self._source.colour else mosaic
                del mosaic  # with the strips, this keeps to the memory of reading the mosaic
                grey = np.empty_like(padded[1:-1, 1:-1])
                for top in range(0, len(grey), _STRIP_HEIGHT):
                    strip = _blurred_down(padded[top : top + _STRIP_HEIGHT + 2])
                    grey[top : top + _STRIP_HEIGHT] = _blurred_down(strip.T).T
                return grey

            yield read
