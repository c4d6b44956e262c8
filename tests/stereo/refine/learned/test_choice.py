"""From the network's outputs to a disparity and a confidence, against plain NumPy."""

import numpy as np

from support.contexts import inputs_of, random_context
from support.networks import random_bytes, random_weights
from tilestereo.grid import Box
from tilestereo.nets import reference
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine.halo import BLOCK, FRAME
from tilestereo.stereo.refine.learned import layout, step, tuning
from tilestereo.stereo.refine.learned.context import MARGIN
from tilestereo.stereo.refine.learned.kernels import choice

ROUNDING = 0.501


def reference_moves(outputs, offsets, support, is_blank):
    """Returns the moves before they are rounded, for bytes (OUTPUTS, ...) and offsets (CANDIDATES, ...)."""
    scores = outputs[: layout.CANDIDATES].astype(float)
    best = np.take_along_axis(offsets, scores.argmax(axis=0)[None], 0)
    lag = (scores.max(axis=0) - scores) * layout.SCORE_UNIT
    weights = np.maximum(1 - lag / 32, 0.5) ** 32 * (abs(offsets - best) <= layout.SAME_SURFACE)
    limit = np.where(is_blank, 0, tuning.LARGEST_RESIDUAL)
    moves = np.average(offsets, 0, weights) + np.clip(outputs[layout.RESIDUAL] - 128.0, -limit, limit)
    zone = np.interp(support, [tuning.UNCLEAR_SUPPORT, tuning.CLEAR_SUPPORT], [0, tuning.DEAD_ZONE])
    return np.sign(moves) * np.clip(2 * (abs(moves) - zone), 0, abs(moves))


def test_the_move_is_the_weighted_mean_near_the_best_candidate_plus_the_residual():
    outputs = random_bytes(0, layout.OUTPUTS, 3, 500)
    outputs[: layout.CANDIDATES, :, :250] //= 32  # close scores, with ties
    outputs[:, :, 0] = 0
    outputs[:, :, 1] = 255
    offsets = np.random.default_rng(0).integers(-300, 300, (layout.CANDIDATES, 507), np.int32)
    work = np.full((choice.WORK_ROWS, 500), np.nan, np.float32)
    moves = np.empty(500, np.int32)
    log_odds = np.empty(500, np.uint8)
    ring = np.stack([offsets * 0, offsets])
    support = random_bytes(1, 1, 500)
    is_blank = random_bytes(2, 1, 500) < 60
    planes = reference.to_planes(outputs[:, 2:])
    choice.choose(planes, ring, 5, 7, support, is_blank, work, moves[None], log_odds[None])
    expected = reference_moves(outputs[:, 2], offsets[:, 7:], support[0], is_blank[0])
    np.testing.assert_allclose(moves, expected, atol=ROUNDING)
    np.testing.assert_array_equal(log_odds, outputs[layout.CONFIDENCE, 2])


def test_streaming_keeps_each_rows_candidates_until_its_outputs_come():
    context = random_context(6, 208, 32)
    context.left.grey[100:120, 60:75] = 900
    network = random_weights().refiner
    offsets, channels = inputs_of(context)
    outputs = reference.unet(network, channels)
    grey = context.left.grey
    is_blank = np.all([np.roll(grey, (y, x), (0, 1)) == grey for y in (-2, 2) for x in (-2, 2)], axis=0)
    assert inner(is_blank & (grey > 0), MARGIN).any()
    expected = reference_moves(outputs, offsets, inner(context.left.support, MARGIN), inner(is_blank, MARGIN))
    for wanted in Box(0, 0, 208, 32), Box(67, 5, 141, 30), Box(207, 31, 208, 32):
        moves, log_odds = step.choose(context, network, wanted)
        np.testing.assert_allclose(moves, expected[wanted.slices], atol=ROUNDING)
        np.testing.assert_array_equal(log_odds, outputs[layout.CONFIDENCE][wanted.slices])


def test_the_confidence_is_the_tables_under_the_caps():
    log_odds, flags = random_bytes(1, 2, 8 + 2 * FRAME, 40 + 2 * FRAME)
    shares_nothing = random_bytes(2, 8 // BLOCK, 40 // BLOCK) % 2
    table = np.linspace(0, 1, 256, dtype=np.float32)
    confidence = np.empty((8, 40), np.float32)
    choice.probabilities(log_odds, flags, shares_nothing, table, 0.25, 0.5, confidence)

    flags = inner(flags, FRAME)
    is_blank = (flags & Flag.NO_TEXTURE.value) * shares_nothing.repeat(BLOCK, 0).repeat(BLOCK, 1)
    probabilities = table[inner(log_odds, FRAME)]
    is_doubtful = probabilities < np.float32(0.9)
    assert is_blank[~is_doubtful].any()
    cases = [flags & Flag.NO_DATA.value, is_blank * is_doubtful, flags & Flag.OCCLUDED.value]
    caps = np.select([case > 0 for case in cases], [0, 0.25, 0.5], 1)
    np.testing.assert_array_equal(confidence, np.minimum(probabilities, caps))
