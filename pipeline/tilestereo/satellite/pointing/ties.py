"""What a search for tie points is asked, and what it finds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box


class Search(NamedTuple):
    """The request of one task. Lengths but the block's are in pixels of the frame."""

    block: Box  # of the left image
    step: int  # by which the images are reduced for the coarse search
    reach: int  # how far the pointing may be off
    spacing: int  # between the points that are tried


class Ties(NamedTuple):
    """Matched points, as float64 with the point on the last axis. Some may be false."""

    left: Array  # (2, count): the row and the column
    right: Array  # (2, count)
    weights: Array  # up to 1: how sharply the place across the epipolar curve is known
    greys: Array  # the mean intensity around the point in the left image

    @classmethod
    def joined(cls, parts: Iterable["Ties"]) -> "Ties":
        """Returns all the ties of these parts, in their order."""
        none = cls(np.empty((2, 0)), np.empty((2, 0)), np.empty(0), np.empty(0))
        return cls(*(np.concatenate(field, axis=-1) for field in zip(none, *parts, strict=True)))

    def chosen(self, which: Array) -> "Ties":
        """Returns the ties that a mask or an array of indices picks."""
        return Ties(*(field[..., which] for field in self))
