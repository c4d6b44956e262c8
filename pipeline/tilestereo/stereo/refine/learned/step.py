"""Runs the refinement network on one chunk."""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets import unet
from tilestereo.nets.schedule import STRIP
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.nets.weights import UNet
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.candidates import Candidates
from tilestereo.stereo.refine.learned.context import Context, context_of
from tilestereo.stereo.refine.learned.kernels import choice

_KEPT_ROWS = layout.NETWORK_REACH + 2 * STRIP  # of candidates, from their inputs until their outputs


class Choice(NamedTuple):
    """What the network gives for some pixels."""

    moves: Array  # int32, in SUBPIXEL steps: from the filtered disparity
    log_odds: Array  # uint8: that the error is at most 1 px, as the network's byte


def choose(context: Context, network: UNet, wanted: Box) -> Choice:
    """Returns the network's choice within a box, which is counted from the corner of the context's area."""
    candidates = Candidates(context)
    offsets = np.empty((_KEPT_ROWS, layout.CANDIDATES, candidates.shape[1]), np.int32)

    def write_inputs(top: int, _: int, planes: Array) -> None:
        candidates.write(top, offsets[top % _KEPT_ROWS :][:STRIP], planes)

    result = Choice(np.empty(wanted.shape, np.int32), np.empty(wanted.shape, np.uint8))
    work = np.empty((choice.WORK_ROWS, wanted.shape[1]), np.float32)
    for rows, outputs in unet.run(network, candidates.shape, write_inputs, wanted.slices):
        for row, y in enumerate(range(rows.start, rows.stop)):
            at = y - wanted.top
            choice.choose(outputs, row, offsets[y % _KEPT_ROWS], wanted.left, work, result.moves[at], result.log_odds[at])
    return result
