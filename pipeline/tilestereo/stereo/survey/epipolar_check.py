"""Decides from the chunks' evidence whether a pair is rectified, and what vertical offset it has.

A pair is refused only on positive evidence. Offsets are in full-size pixels, and positive where RIGHT lies
lower than LEFT.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.stereo.ingest import offset_grid
from tilestereo.stereo.survey import local_offsets, strength, tuning


class ChunkEvidence(NamedTuple):
    """What one chunk of LEFT shows of the pair's geometry."""

    textured: int  # reduced pixels with texture, in the view that has fewer
    matched: int  # reduced pixels with a coarse match
    disparities: Array  # an even sample of those matches, in whole pixels
    ties: Array  # a row (y, x in RIGHT, offset, weight) for each tie point
    misfits: Array  # of those points, as `tie_points.TieOffsets` has them
    dense_ties: Array  # like `ties`, if some part of the chunk is out of line with the rest, or far out
    wide_offsets: Array  # of the points that were sought far up and down, if there were few ties or matches
    slopes: Array  # from `strength.slope_sums`

    @classmethod
    def empty(cls) -> Self:
        """Returns the evidence of a chunk that has no reduced pixels."""
        return cls(
            textured=0,
            matched=0,
            disparities=np.empty(0, np.int32),
            ties=np.empty((0, 4)),
            dense_ties=np.empty((0, 4)),
            misfits=np.empty(0),
            wide_offsets=np.empty(0),
            slopes=np.zeros(strength.SLOPE_SUMS_SHAPE),
        )


class EpipolarCheck(NamedTuple):
    """The result of the check."""

    grid: Array  # of `offset_grid`; zero if the rows are in line
    ties: int  # how many tie points agree on it
    fault: str | None  # why the pair should be refused


def _count_out_of_line(offsets: Array) -> int:
    """Returns how many offsets are too large for a rectified pair."""
    return int(np.count_nonzero(np.abs(offsets) > tuning.MAX_ROW_OFFSET))


def _describe_offset(offset: float) -> str:
    """Returns an offset in words."""
    direction = "higher" if offset < 0 else "lower"
    return f"{abs(offset):.0f} px {direction}"


def _out_of_line_message(offsets: Array) -> str:
    """Returns the message that refuses a pair for these offsets."""
    low, median, high = np.percentile(offsets, [10, 50, 90])
    if high - low < tuning.SAME_OFFSET_SPREAD:
        amount = _describe_offset(median)
    else:
        amount = f"{_describe_offset(low)} to {_describe_offset(high)}"
    return (
        f"the pair is not rectified: RIGHT lies {amount} than LEFT, and more than {tuning.MAX_ROW_OFFSET} px "
        f"out of line at {_count_out_of_line(offsets)} of {len(offsets)} matched points"
    )


def _out_of_line_error(close: Array, wide: Array, grid: Array) -> str | None:
    """Returns a message if the offsets from the close and the wide search show rows far out of line."""
    close_out = _count_out_of_line(close)
    wide_out = _count_out_of_line(wide)
    wide_beats_chance = wide_out >= tuning.CHANCE_POINTS
    wide_has_majority = wide_out > tuning.WIDE_MAJORITY * (len(wide) - wide_out)
    if wide_beats_chance and wide_has_majority and wide_out > len(close) - close_out:
        return _out_of_line_message(wide)
    if close_out >= max(tuning.CHANCE_POINTS, tuning.OUT_OF_LINE_SHARE * len(close)):
        return _out_of_line_message(close)

    # Where the rows are far out of line nothing is tied, but the trend of the last ties shows it.
    runs_away = np.mean(np.abs(grid) > tuning.RUNAWAY_OFFSET) > tuning.RUNAWAY_SHARE
    if runs_away and wide_beats_chance:
        return _out_of_line_message(wide)
    if runs_away and np.any(np.abs(close) > tuning.UNUSUAL_OFFSET):
        return (
            f"the pair is not rectified: {len(close)} matched points are {close.min():+.1f} to "
            f"{close.max():+.1f} px out of line, with a trend that passes {tuning.RUNAWAY_OFFSET} px "
            "beyond them"
        )
    return None


def _unrelated_error(chunks: Sequence[ChunkEvidence], close: Array, wide: Array) -> str | None:
    """Returns a message if both views have texture, but no chunk matches and next to no point is tied."""
    textured = sum(chunk.textured for chunk in chunks)
    matched = sum(chunk.matched for chunk in chunks)
    some_chunk_matches = any(
        chunk.matched > tuning.UNRELATED_SHARE * max(chunk.textured, tuning.MIN_TEXTURED) for chunk in chunks
    )
    tied = len(close) + len(wide) - _count_out_of_line(wide)
    if textured < tuning.MIN_TEXTURED or some_chunk_matches or tied >= tuning.CHANCE_POINTS * len(chunks):
        return None
    return (
        "the views seem unrelated, or far from rectified: both have texture, "
        f"but only {100 * matched / textured:.0f} % of it matches along the rows"
    )


def _trend_error(ys: Array, xs: Array, offsets: Array) -> str | None:
    """Returns a message if a plane through the tie points is far out of line, and chance would not give it.

    In a turned or rescaled view each tie is too rough to agree with the others, but together they show that.
    """
    if len(offsets) < tuning.MIN_TREND_POINTS or not offsets.std():
        return None
    design = np.column_stack([ys, xs, np.ones(len(offsets))])
    plane = design @ np.linalg.lstsq(design, offsets)[0]
    # The p-value of the F-test for a plane's two slopes.
    unexplained = (offsets - plane).var() / offsets.var()
    p_value = unexplained ** ((len(offsets) - 3) / 2)
    if p_value < tuning.TREND_SIGNIFICANCE and np.abs(plane).max() > tuning.UNUSUAL_OFFSET:
        return (
            f"the pair is not rectified: {len(offsets)} matched points go from {plane.min():+.1f} to "
            f"{plane.max():+.1f} px out of line, as if one view were turned or rescaled"
        )
    return None


def misfit_of(chunks: Sequence[ChunkEvidence]) -> float | None:
    """Returns the median misfit of the tie points, or None if they are too few."""
    misfits = np.sort(np.concatenate([chunk.misfits for chunk in chunks]))
    if len(misfits) <= tuning.CHANCE_POINTS:
        return None
    return round(max(0.0, float(misfits[len(misfits) // 2])), 5)


def row_error_of(chunks: Sequence[ChunkEvidence]) -> float:
    """Returns the offset, up or down, within which three quarters of the tie points lie, or 0 without any."""
    offsets = np.concatenate([chunk.ties[:, 2] for chunk in chunks])
    return round(float(np.quantile(np.abs(offsets), 0.75)), 3) if offsets.size else 0


def judge(chunks: Sequence[ChunkEvidence], shape: tuple[int, int], tolerance: float) -> EpipolarCheck:
    """Fits the vertical offset to all tie points, and says why the pair should be refused, if it should.

    Args:
        chunks: The evidence of every chunk that was checked.
        shape: RIGHT's shape.
        tolerance: The offset in pixels that is not worth a resampling.
    """
    ys, xs, offsets, weights = np.concatenate([chunk.ties for chunk in chunks]).T
    grid, agreeing = offset_grid.fit(ys, xs, offsets, weights, shape, tolerance)
    half_agree = 2 * agreeing.sum() >= len(offsets)
    close = offsets[agreeing] if half_agree else np.empty(0)
    wide = np.concatenate([chunk.wide_offsets for chunk in chunks])
    error = _out_of_line_error(close, wide, grid) or _unrelated_error(chunks, close, wide)
    if error is None and not grid.any():
        error = _trend_error(ys, xs, offsets)

    densest = [max(chunk.ties, chunk.dense_ties, key=len) for chunk in chunks]
    local = local_offsets.fit(densest, grid, shape, tolerance)
    if local is None:
        return EpipolarCheck(grid, len(close), error)
    if local.in_line >= tuning.IN_LINE_SHARE:
        return EpipolarCheck(local.grid, local.ties, None)
    # The denser ties may show a rotation that the first ones were too few for.
    _, _, dense_offsets, _ = np.concatenate(densest).T
    return EpipolarCheck(local.grid, local.ties, error or _out_of_line_error(dense_offsets, wide, grid))
