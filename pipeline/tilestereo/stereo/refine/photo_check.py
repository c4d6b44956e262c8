"""The check of photo-consistency: pixels whose two views plainly differ are no measurement.

A small thing whose disparity was not searched takes that of the ground around it. It does so in both views,
so the left-right check passes it. But there the views' gradients point opposite ways as often as not.

How much of that is plain depends on the pair. Between two dates, or under another light, good ground differs
as much, so such pairs are not checked for that.

In any pair, a cloud or a glare may hide the ground from RIGHT alone. RIGHT then lacks LEFT's gradients.
"""

import math

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.neighbourhoods import inner, over_square
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.halo import BLOCK, FRAME
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.kernels import photo_check as kernels

_GRADIENTS = 2 * (3 * BLOCK) ** 2 // kernels.ROW_STEP  # in a square of 3 x 3 blocks


def _opposed_percent(misfit: float | None) -> int | None:
    """Returns the share of opposed gradients that good ground hardly reaches, in a pair with such ties.

    It is None if there are no ties, or if that share is too near to chance.
    """
    if misfit is None:
        return None
    percent = round(tuning.PHOTO_OPPOSED_PERCENT + tuning.PHOTO_PERCENT_PER_ROOT * math.sqrt(misfit))
    return percent if percent <= tuning.PHOTO_MOST_OPPOSED_PERCENT else None


def block_sums(left: Array, right: Array, disparity: Array, flags: Array, offset: int) -> Array:
    """Returns the sums of `kernels.sum_blocks`, as int16 (SUMS, block rows, block columns)."""
    height, width = left.shape
    sums = np.zeros((kernels.SUMS, height // BLOCK, width // BLOCK + LANES), np.int16)
    work = np.zeros((kernels.WORK_ROWS, max(width, right.shape[1]) + BLOCK * LANES), np.int16)
    kernels.sum_blocks(left, right, disparity, flags, offset, np.empty(width, np.int32), work, sums)
    return sums[:, :, :-LANES]


def _differing_blocks(frame: Frame, inputs: RefineInputs) -> Array:
    """Returns which blocks lie in a square of 3 x 3 in which RIGHT lacks or opposes too many gradients.

    The result lacks the frame's outer two blocks on each side.
    """
    sums = block_sums(frame.grey, inputs.right_grey, frame.final, frame.flags, inputs.grey_offset)
    differs = over_square(np.add, sums[kernels.LOST], 1) > tuning.PHOTO_LEAST_LOST
    percent = _opposed_percent(inputs.misfit)
    if percent is not None:
        weight = over_square(np.add, sums[kernels.WEIGHT], 1).astype(np.int32)
        opposed = over_square(np.add, sums[kernels.OPPOSED], 1).astype(np.int32)
        differs |= 100 * opposed > percent * (weight + _GRADIENTS * tuning.PHOTO_NOISE)
    return over_square(np.logical_or, differs, 1)


def flag_differences(frame: Frame, inputs: RefineInputs, confidence: Array) -> None:
    """Flags as MISMATCH the matches around which the views plainly differ, and caps the confidence there.

    Args:
        frame: The frame after the filters. Its flags are changed in place.
        inputs: What was read for the chunk.
        confidence: float32, over the frame without its outer FRAME px. It is changed in place.
    """
    blocks = np.ascontiguousarray(inner(_differing_blocks(frame, inputs), FRAME // BLOCK - 2))
    kernels.flag_blocks(blocks, tuning.PHOTO_CONFIDENCE_CAP, frame.flags, confidence)
