"""Cuts out all that the network's inputs are made from, mirrored if need be so that nearer is larger."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.neighbourhoods import window_of
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.learned.layout import CANDIDATE_REACH
from tilestereo.stereo.units import NO_DATA

MARGIN = CANDIDATE_REACH
# The disparity of a pixel without data, in SUBPIXEL steps. It meets nothing and is on no surface. Unlike
# ABSENT, it leaves sums room in int32.
NOWHERE = -(2**26)


class Left(NamedTuple):
    """The left view over the network's area, and MARGIN around it. Disparities are NOWHERE without data."""

    filtered: Array  # int32, in SUBPIXEL steps
    grey: Array
    descriptors: Array
    margin: Array
    support: Array
    flags: Array


class Right(NamedTuple):
    """The right view over the same rows, and every column that these can match."""

    disparity: Array
    grey: Array
    descriptors: Array


class Context(NamedTuple):
    """Both views around the network's area."""

    left: Left
    solved: Array  # as `left.filtered`, before the fill and the filters
    right: Right
    offset: int  # column x of `left` is column x + offset of `right`

    def mirrored(self) -> "Context":
        """Returns the mirror image, whose disparities have the other sign. Overwrites the arrays."""
        for values in *self.left, self.solved, *self.right:
            values[:] = values[:, ::-1]
        for disparity in self.left.filtered, self.solved, self.right.disparity:
            np.negative(disparity, out=disparity, where=disparity != NOWHERE)
        return self._replace(offset=self.right.disparity.shape[1] - self.solved.shape[1] - self.offset)


def context_of(frame: Frame, inputs: RefineInputs, area: Box) -> Context:
    """Returns the context of an area, which is counted from the frame's corner."""
    assert inputs.learned is not None
    box = area.grown(MARGIN, MARGIN)
    assert inputs.learned.left.shape == box.shape
    rows, columns = inputs.frame
    grey = window_of(frame.grey, box, NO_DATA)
    is_absent = grey == NO_DATA
    filtered = window_of(frame.final, box, 0)
    solved = window_of(frame.solved, box, 0)
    np.copyto(filtered, NOWHERE, where=is_absent)
    np.copyto(solved, NOWHERE, where=is_absent)
    left = Left(
        filtered=filtered,
        grey=grey,
        descriptors=inputs.learned.left,
        margin=window_of(inputs.views.margin[rows, columns], box, 0),
        support=window_of(frame.support, box, 0),
        flags=window_of(frame.flags, box, Flag.NO_DATA.value),
    )

    met = Box(box.top, 0, box.bottom, inputs.right_grey.shape[1])
    # The solved right view starts at another row and column than its grey.
    shift = columns.start + inputs.views.offset - inputs.grey_offset
    in_solved = Box(met.top + rows.start, shift, met.bottom + rows.start, met.right + shift)
    right = Right(
        disparity=window_of(inputs.views.right, in_solved, 0),
        grey=window_of(inputs.right_grey, met, NO_DATA),
        descriptors=inputs.learned.right,
    )
    return Context(left, solved, right, box.left + inputs.grey_offset)
