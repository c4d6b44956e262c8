"""The hand-made steps of refinement: the check, the fill, the median, the means and the subpixel step.

The check and the fill work on a wide window, and all later steps on the frame. `halo.py` defines both.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Mean, Settings
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import HOLE
from tilestereo.stereo.matching.kernels.cross_check import average_views
from tilestereo.stereo.refine import cross_check, halo, subpixel, texture, tuning
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.kernels import fill, filters

_HOLE = np.uint8(HOLE)


class _Smoothed(NamedTuple):
    """A frame's disparity before the subpixel step, and its texture."""

    disparity: Array
    pair: subpixel.WarpedPair | None  # warped by that disparity, if it is at hand
    texture: texture.Texture


def _check_and_fill(inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int) -> Frame:
    """Returns the frame as the check and the fill leave it. Averages the views into `inputs.views.left`."""
    views = inputs.views
    rows, columns = inputs.frame
    flags = cross_check.flags_of(views, settings)
    support = cross_check.support(views.margin, flags, settings)

    # From here on only the frame's rows matter, but the fill reads all of the window's columns.
    left = views.left[rows]
    flags = flags[rows]
    support = support[rows]
    if settings.solver.right_passes and settings.solver.subpixel:
        average_views(left, views.right[rows], views.offset, flags)
    solved = left[:, columns]
    filled = solved.copy()
    if settings.fill.enabled:
        lowest, highest = inputs.searched
        fill.fill_rows(
            left,
            flags,
            support,
            least_support=settings.fill.least_margin,
            reach=halo.of_fill(settings, labels),
            nearer_sign=nearer_sign,
            # The median filter smooths the edges of holes just as well.
            edge_step=0 if settings.median.enabled else halo.SLOPE_SKIP,
            shown=inputs.shown,
            lowest=lowest * SUBPIXEL,
            highest=highest * SUBPIXEL,
            start=columns.start,
            filled=filled,
        )
    return Frame(
        solved=solved,
        filled=filled,
        final=filled,
        flags=flags[:, columns].copy(),
        support=support[:, columns].copy(),
        grey=inputs.grey,
    )


def _median(frame: Frame, margin: Array, spare: Array) -> Array:
    """Returns the weighted median of the filled disparity. Overwrites `spare`, an array like it."""
    is_sure = (margin >= tuning.MEDIAN_SURE_MARGIN) & ((frame.flags & _HOLE) == 0)
    sure = is_sure.view(np.uint8)
    along_rows = np.array(halo.MEDIAN_TAPS)
    down_columns = along_rows * spare.shape[1]
    work = np.empty(2 * len(halo.MEDIAN_TAPS) * LANES, np.int16)
    result = np.empty_like(spare)
    # The pass down the columns comes first, as it removes the streaks of the fill.
    filters.weighted_median(frame.filled, frame.grey, frame.support, sure, down_columns, work, spare)
    filters.weighted_median(spare, frame.grey, frame.support, sure, along_rows, work, result)
    return result


def _wide_mean(disparity: Array, frame: Frame, mean: Mean, spare: Array) -> Array:
    """Returns the disparity with its weak matches smoothed along their surfaces. Overwrites `spare`."""
    looseness = round(mean.looseness * SUBPIXEL)
    result = np.empty_like(spare)
    filters.wide_mean(disparity, frame.grey, frame.support, spare.shape[1], looseness, spare)
    filters.wide_mean(spare, frame.grey, frame.support, 1, looseness, result)
    return result


def _warp(disparity: Array, inputs: RefineInputs) -> subpixel.WarpedPair:
    """Returns the frame's two views, with RIGHT warped by `disparity`."""
    return subpixel.warp(inputs.grey, inputs.right_grey, disparity, inputs.grey_offset)


def _smooth(
    frame: Frame, inputs: RefineInputs, settings: Settings, spare: Array, for_planes: bool
) -> _Smoothed:
    """Runs the median and the wide mean, and measures the texture. Overwrites `spare`."""
    median = frame.filled
    if settings.median.enabled:
        median = _median(frame, inputs.views.margin[inputs.frame], spare)
    wide = _wide_mean(median, frame, settings.mean, spare)
    pair = _warp(wide, inputs)
    blocks = texture.measure(
        pair, frame.support, inputs.faint, settings.solver.right_passes > 0, inputs.learned is not None
    )
    # The texture always needs the wide mean. The planes do better without it.
    if settings.mean.radius == 0 or for_planes:
        return _Smoothed(median.copy(), None, blocks)
    return _Smoothed(wide, pair, blocks)


def _mean(disparity: Array, mean: Mean, spare: Array) -> Array:
    """Returns the mean of each pixel's neighbours of like disparity. Overwrites `spare`."""
    along_rows = np.arange(-mean.radius, mean.radius + 1)
    tolerance = round(mean.tolerance * SUBPIXEL)
    result = np.empty_like(spare)
    filters.close_mean(disparity, along_rows * spare.shape[1], tolerance, spare)
    filters.close_mean(spare, along_rows, tolerance, result)
    return result


def filtered(
    inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int
) -> tuple[Frame, Array, texture.Texture]:
    """Runs the steps up to the mean, without the planes.

    Returns:
        The frame with its flags, the disparity before the mean, and the texture.
    """
    frame = _check_and_fill(inputs, settings, labels, nearer_sign)
    spare = np.empty_like(frame.filled)
    before_mean, pair, blocks = _smooth(frame, inputs, settings, spare, for_planes=False)
    frame = texture.with_flag(frame, blocks)
    if settings.solver.subpixel:
        subpixel.correct(before_mean, pair or _warp(before_mean, inputs), inputs.searched)
    return frame._replace(final=_mean(before_mean, settings.mean, spare)), before_mean, blocks


def before_planes(
    inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int
) -> tuple[Frame, texture.Texture]:
    """Returns the frame as the census's planes start from it, and its texture."""
    frame = _check_and_fill(inputs, settings, labels, nearer_sign)
    spare = np.empty_like(frame.filled)
    median, _, blocks = _smooth(frame, inputs, settings, spare, for_planes=True)
    return texture.with_flag(frame, blocks)._replace(final=_mean(median, settings.mean, spare)), blocks


def after_planes(disparity: Array, inputs: RefineInputs, settings: Settings) -> tuple[Array, Array]:
    """Returns the planes' disparity after the subpixel step, and after the mean too."""
    before_mean = disparity.copy()
    if settings.solver.subpixel:
        subpixel.correct(before_mean, _warp(before_mean, inputs), inputs.searched)
    return before_mean, _mean(before_mean, settings.mean, np.empty_like(before_mean))
