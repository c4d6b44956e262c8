"""Runs the refinement network on one chunk."""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets import unet
from tilestereo.nets.schedule import STRIP
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.nets.weights import UNet
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine.confidence import tuning
from tilestereo.stereo.refine.confidence.log_odds import probability, tempering
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.halo import BLOCK, FRAME, TEXTURE_RADIUS
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.candidates import Candidates
from tilestereo.stereo.refine.learned.context import MARGIN, Context, context_of
from tilestereo.stereo.refine.learned.kernels import choice
from tilestereo.stereo.refine.learned.kernels.median import median
from tilestereo.stereo.refine.learned.tuning import BLANK_DISTANCE
from tilestereo.stereo.refine.texture import Texture
from tilestereo.stereo.units import NO_DATA

_KEPT_ROWS = layout.NETWORK_REACH + 2 * STRIP  # of candidates, from their inputs until their outputs


class Choice(NamedTuple):
    """What the network gives for some pixels."""

    moves: Array  # int32, in SUBPIXEL steps: from the filtered disparity
    log_odds: Array  # uint8: that the error is at most 1 px, as the network's byte


def _is_blank(grey: Array, box: Box) -> Array:
    """Returns which pixels of a box have the grey of the four that lie BLANK_DISTANCE away diagonally."""
    reach = BLANK_DISTANCE
    around = grey[box.grown(reach, reach).slices]
    is_blank = np.ones(box.shape, bool)
    for rows in np.s_[: -2 * reach], np.s_[2 * reach :]:
        for columns in np.s_[: -2 * reach], np.s_[2 * reach :]:
            is_blank &= around[rows, columns] == grey[box.slices]
    return is_blank


def choose(context: Context, network: UNet, wanted: Box) -> Choice:
    """Returns the network's choice within a box, which is counted from the corner of the context's area."""
    candidates = Candidates(context)
    offsets = aligned_empty((_KEPT_ROWS, layout.CANDIDATES, candidates.shape[1]), np.int32)

    def write_inputs(top: int, _: int, planes: Array) -> None:
        candidates.write(top, offsets[top % _KEPT_ROWS :][:STRIP], planes)

    result = Choice(np.empty(wanted.shape, np.int32), np.empty(wanted.shape, np.uint8))
    work = aligned_empty((choice.WORK_ROWS, wanted.shape[1]), np.float32)
    for rows, outputs in unet.run(network, candidates.shape, write_inputs, wanted.slices):
        strip = slice(rows.start - wanted.top, rows.stop - wanted.top)
        box = wanted._replace(top=rows.start, bottom=rows.stop)
        pixels = box.within(Box(0, 0, *candidates.shape).grown(MARGIN, MARGIN))
        support = np.ascontiguousarray(context.left.support[pixels])
        is_blank = _is_blank(context.left.grey, Box.of_slices(pixels))
        moves, log_odds = result.moves[strip], result.log_odds[strip]
        choice.choose(outputs, offsets, rows.start, wanted.left, support, is_blank, work, moves, log_odds)
    return result


def on_network(frame: Frame, inputs: RefineInputs, wanted: Box, nearer_sign: int) -> tuple[Array, Array]:
    """Runs the network on a box of the frame, and then a median of 3 x 3 pixels.

    Args:
        frame: After the filters. The network starts from `final`.
        inputs: All that the chunk's refinement is given.
        wanted: Counted from the frame's corner. It may reach outside the image.
        nearer_sign: 1 if nearer things have larger disparities, else -1.

    Returns:
        The frame's disparity and the bytes of the log odds, with the network's in that box.
    """
    assert inputs.learned is not None
    top, left = inputs.corner
    in_image = Box(wanted.top + top, wanted.left + left, wanted.bottom + top, wanted.right + left)
    in_image = in_image.clipped(inputs.learned.image)
    area = layout.area_for(in_image, inputs.learned.image)
    whole_frame = Box(top, left, top + len(frame.grey), left + frame.grey.shape[1])
    context = context_of(frame, inputs, Box.of_slices(area.within(whole_frame)))

    chosen = in_image.grown(1, 1).clipped(inputs.learned.image)  # for the median
    box = Box.of_slices(chosen.within(area))
    if nearer_sign < 0:
        width = area.shape[1]
        box = box._replace(left=width - box.right, right=width - box.left)
        context = context.mirrored()
    moves, chosen_odds = choose(context, inputs.learned.network, box)
    del context

    pixels = chosen.within(whole_frame)
    lowest, highest = inputs.searched
    disparity = frame.final.copy()
    moved = moves if nearer_sign > 0 else -moves[:, ::-1]
    moved += disparity[pixels]
    moved.clip(lowest * SUBPIXEL, highest * SUBPIXEL, out=moved)
    np.copyto(disparity[pixels], moved, where=frame.grey[pixels] != NO_DATA)
    log_odds = np.zeros(disparity.shape, np.uint8)
    log_odds[pixels] = chosen_odds[:, ::nearer_sign]
    result = frame.final.copy()
    rows, columns = in_image.within(whole_frame)
    median(disparity, frame.grey, (rows.start, columns.start, rows.stop, columns.stop), result)
    return result, log_odds


@functools.cache
def _probabilities(strength: float) -> Array:
    """Returns the float32 probability for each of the network's bytes, in a pair of this strength."""
    gain, shift = tempering(strength, *tuning.TEMPERING)
    log_odds = (np.arange(256) - SQUASHED_ZERO) * layout.CONFIDENCE_UNIT
    return np.array([probability(gain * each + shift) for each in log_odds.tolist()], np.float32)


def confidence_of(log_odds: Array, flags: Array, texture: Texture, strength: float) -> Array:
    """Returns the float32 confidence over a frame without its outer FRAME px, from the network's bytes.

    It is tempered for `strength`, has the caps of `confidence.tuning`, and is 0 without data.
    """
    border = FRAME // BLOCK - 2 * TEXTURE_RADIUS
    shares_nothing = np.ascontiguousarray(inner(texture.likeness, border) < tuning.CHANCE_LIKENESS)
    confidence = np.empty(inner(flags, FRAME).shape, np.float32)
    caps = tuning.NO_TEXTURE_CAP, tuning.OCCLUDED_CAP
    table = _probabilities(strength)
    choice.probabilities(log_odds, flags, shares_nothing.view(np.uint8), table, *caps, confidence)
    return confidence


def with_moves_flagged(frame: Frame, disparity: Array, box: Box, tolerance: float) -> Frame:
    """Returns the frame with a new disparity, and FILLED in `box` where that overrules the solver's match."""
    flags = frame.flags.copy()
    moves = disparity[box.slices] - frame.solved[box.slices]
    is_moved = np.abs(moves, out=moves) > round(tolerance * SUBPIXEL)
    flags[box.slices] |= is_moved.view(np.uint8) * np.uint8(Flag.FILLED)
    return frame._replace(final=disparity, flags=flags)
