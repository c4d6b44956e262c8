"""A ring buffer of rows, through which planes stream. This module needs no Numba."""

import numpy as np

from tilestereo.arrays import aligned_empty
from tilestereo.nets.weights import GROUP
from tilestereo.simd.lanes import WIDEST_TILE, WORDS

MARGIN = WORDS  # words before a row: one of padding is enough, but a cache line keeps the vectors aligned


def ring_shape(channels: int, rows: int, width: int) -> tuple[int, int, int]:
    """Returns the shape of the words of a ring that holds at least `rows` rows of `width` px.

    Kernels work in whole vectors, so each row ends in words that they may overrun. A row and a plane each
    have an odd number of cache lines, so that the rows that a convolution reads fall in different cache sets.
    """
    lines = -(-(MARGIN + width + 1 + WIDEST_TILE) // WORDS)
    return channels // GROUP, rows | 1, (lines | 1) * WORDS


class Ring:
    """The latest rows of some columns of a frame's planes.

    Attributes:
        words: uint32 (groups, slots, pitch). Pixel (y, x) is at `[:, (y - top) % slots, x - left]`.
        columns: The frame's columns that it holds.
        top: A row of the frame that has the first slot.
        left: The frame's column of the first word of a row.
    """

    def __init__(self, channels: int, rows: int, columns: range, is_padded: bool = True) -> None:
        """Allocates the ring. If it `is_padded`, zeros lie before its first column; if not, nothing does."""
        self.words = aligned_empty(ring_shape(channels, rows, len(columns)), np.uint32)
        self.columns = columns
        self.top = 0
        self.left = columns.start - (MARGIN if is_padded else 0)
        if is_padded:
            self.words[:, :, MARGIN - 1] = 0

    def clear(self, row: int) -> None:
        """Fills a row with zeros."""
        self.words[:, (row - self.top) % self.words.shape[1]] = 0
