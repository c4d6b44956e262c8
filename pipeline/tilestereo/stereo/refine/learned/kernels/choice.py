"""Turns the network's outputs into a disparity and a confidence."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.halo import BLOCK, FRAME
from tilestereo.stereo.refine.learned import layout, tuning

# The rows of the work array.
_BEST_SCORE = 0
_BEST_OFFSET = 1
_WEIGHTS = 2
_MOMENTS = 3
WORK_ROWS = 4

_NO_DATA = int(Flag.NO_DATA)
_OCCLUDED = int(Flag.OCCLUDED)
_NO_TEXTURE = int(Flag.NO_TEXTURE)
_I = np.int32
_F = np.float32


@inline
def _byte(word: np.uint32, channel: int) -> np.float32:
    """Returns one channel of its group's word."""
    return _F(_I(np.uint32(word >> np.uint32(8 * (channel & 3))) & np.uint32(255)))


@routine
def _note_best(scores: Array, candidate: int, offsets: Array, best_score: Array, best_offset: Array) -> None:
    """Notes a candidate wherever its score is the highest so far."""
    for x in range(len(best_score)):
        score = _byte(scores[x], candidate)
        offset = _F(offsets[x])
        best_offset[x] = offset if score > best_score[x] else best_offset[x]
        best_score[x] = max(score, best_score[x])


@routine
def _add(scores: Array, candidate: int, offsets: Array, work: Array) -> None:
    """Adds a candidate to the weighted mean, wherever it lies on the best one's surface."""
    for x in range(work.shape[1]):
        apart = _F(offsets[x]) - work[_BEST_OFFSET, x]
        # exp(-lag) as (1 - lag / 32) ** 32, which every processor rounds alike.
        lag = (work[_BEST_SCORE, x] - _byte(scores[x], candidate)) * _F(layout.SCORE_UNIT)
        weight = max(_F(1) - lag * _F(1 / 32), _F(0.5))
        for _ in range(5):
            weight *= weight
        weight = weight if abs(apart) <= _F(layout.SAME_SURFACE) else _F(0)
        work[_WEIGHTS, x] += weight
        work[_MOMENTS, x] += weight * apart


@inline
def _beyond_dead_zone(move: np.float32, support: np.uint8) -> np.float32:
    """Returns a move, or less if it is small and the match is clear. From twice the zone it is whole."""
    clearness = (_F(support) - _F(tuning.UNCLEAR_SUPPORT)) / _F(tuning.CLEAR_SUPPORT - tuning.UNCLEAR_SUPPORT)
    zone = _F(tuning.DEAD_ZONE) * min(max(clearness, _F(0)), _F(1))
    size = min(abs(move), max(_F(2) * (abs(move) - zone), _F(0)))
    return size if move > 0 else -size


@routine
def _choose_row(
    outputs: Array,
    row: int,
    offsets: Array,
    left: int,
    support: Array,
    is_blank: Array,
    work: Array,
    moves: Array,
    confidence: Array,
) -> None:
    """Does the work of `choose` for one row of the outputs."""
    for x in range(len(moves)):
        work[_BEST_SCORE, x] = -1
        work[_WEIGHTS, x] = 0
        work[_MOMENTS, x] = 0
    for candidate in range(layout.CANDIDATES):
        scores = outputs[candidate // 4, row]
        _note_best(scores, candidate, offsets[candidate, left:], work[_BEST_SCORE], work[_BEST_OFFSET])
    for candidate in range(layout.CANDIDATES):
        _add(outputs[candidate // 4, row], candidate, offsets[candidate, left:], work)
    last = outputs[layout.RESIDUAL // 4, row]
    for x in range(len(moves)):
        mean = work[_BEST_OFFSET, x] + work[_MOMENTS, x] / work[_WEIGHTS, x]
        limit = _F(0) if is_blank[x] else _F(tuning.LARGEST_RESIDUAL)
        residual = min(max(_byte(last[x], layout.RESIDUAL) - _F(SQUASHED_ZERO), -limit), limit)
        moves[x] = _I(np.rint(_beyond_dead_zone(mean + residual, support[x])))
        confidence[x] = np.uint8(_I(_byte(last[x], layout.CONFIDENCE)))


@kernel("void(u4[:,:,::1], i4[:,:,::1], i8, i8, u1[:,::1], b1[:,::1], f4[:,::1], i4[:,::1], u1[:,::1])")
def choose(
    outputs: Array,
    offsets: Array,
    top: int,
    left: int,
    support: Array,
    is_blank: Array,
    work: Array,
    moves: Array,
    confidence: Array,
) -> None:
    """Writes by how much the network moves each pixel of a strip, and its confidence.

    The move is the weighted mean of the offsets near the best candidate's, plus the residual. `tuning`
    limits the residual, and drops small moves of clear matches.

    Args:
        outputs: The network's planes, from the strip's first pixel on.
        offsets: (slots, CANDIDATES, columns), in SUBPIXEL steps. Its rows wrap around.
        top: The first pixel's row in `offsets`.
        left: Its column there.
        support: (rows, width).
        is_blank: (rows, width). Where no residual is added.
        work: (WORK_ROWS, width).
        moves: (rows, width), in SUBPIXEL steps.
        confidence: (rows, width). Gets the byte of the log odds.
    """
    for row in range(len(moves)):
        own = offsets[(top + row) % len(offsets)]
        _choose_row(outputs, row, own, left, support[row], is_blank[row], work, moves[row], confidence[row])


@kernel("void(u1[:,::1], u1[:,::1], u1[:,::1], f4[::1], f4, f4, f4[:,::1])")
def probabilities(
    log_odds: Array,
    flags: Array,
    shares_nothing: Array,
    table: Array,
    no_texture_cap: float,
    occluded_cap: float,
    confidence: Array,
) -> None:
    """Fills `confidence`, which lacks the outer FRAME px of `log_odds` and `flags`, with probabilities.

    `table` has the probability for each byte. NO_TEXTURE is capped in the blocks of `confidence` that are set
    in `shares_nothing`, unless the network is sure that it is a bare surface.
    """
    height, width = confidence.shape
    for y in range(height):
        row = confidence[y]
        odds = log_odds[y + FRAME, FRAME:]
        flagged = flags[y + FRAME, FRAME:]
        blocks = shares_nothing[y // BLOCK]
        for x in range(width):
            row[x] = table[odds[x]]
        for block in range(width // BLOCK):
            if blocks[block]:
                for x in range(block * BLOCK, (block + 1) * BLOCK):
                    if flagged[x] & _NO_TEXTURE and row[x] < _F(tuning.BARE_SURFACE):
                        row[x] = min(row[x], _F(no_texture_cap))
        for x in range(width):
            cap = _F(occluded_cap) if flagged[x] & _OCCLUDED else _F(1)
            row[x] = _F(0) if flagged[x] & _NO_DATA else min(row[x], cap)
