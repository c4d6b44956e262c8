"""Turns the network's outputs into a disparity and a confidence."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.stereo.refine.learned import layout

# The rows of the work array.
_BEST_SCORE = 0
_BEST_OFFSET = 1
_WEIGHTS = 2
_MOMENTS = 3
WORK_ROWS = 4

_ZERO = 128  # of an output's byte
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


@kernel("void(u4[:,:,::1], i8, i4[:,::1], i8, f4[:,::1], i4[::1], u1[::1])")
def choose(
    outputs: Array, row: int, offsets: Array, left: int, work: Array, moves: Array, confidence: Array
) -> None:
    """Writes by how much the network moves each pixel of a row, and its confidence.

    The move is the weighted mean of the offsets near the best candidate's, plus the residual.

    Args:
        outputs: The network's planes. Their first column is the first pixel.
        row: The row in them.
        offsets: (CANDIDATES, columns), in SUBPIXEL steps.
        left: The first pixel's column in `offsets`.
        work: (WORK_ROWS, pixels).
        moves: (pixels,), in SUBPIXEL steps.
        confidence: (pixels,). Gets the byte of the log odds.
    """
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
        moves[x] = _I(np.rint(mean + _byte(last[x], layout.RESIDUAL) - _F(_ZERO)))
        confidence[x] = np.uint8(_I(_byte(last[x], layout.CONFIDENCE)))
