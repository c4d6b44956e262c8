"""Refines one chunk: turns the solved views into the public layers.

The steps are the check, the fill, the median, the wide mean, the flag for no texture, any planes, the
subpixel step, the mean, confidence, and any surface step. The check and the fill work on a wide window, and
all later steps on the frame. `halo.py` defines both.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Mean, Settings
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.matching.kernels.cross_check import average_views
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine import cross_check, halo, photo_check, subpixel, texture, tuning, variance
from tilestereo.stereo.refine.confidence import features, network
from tilestereo.stereo.refine.depth_order import Nearer
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.kernels import fill, filters

_HOLE = np.uint8(HOLE)


class RefinedChunk(NamedTuple):
    """The result of refining one chunk."""

    layers: dict[str, Array]  # the public layers over the chunk, by name
    settled: Array  # the planes that the chunk hands on to its neighbours; empty if the planes are off


class _Smoothed(NamedTuple):
    """A frame's disparity before the subpixel step, and its texture."""

    disparity: Array
    pair: subpixel.WarpedPair | None  # warped by that disparity, if it is at hand
    texture: texture.Texture


def _grown(slices: Slices, radius: int) -> Slices:
    """Returns `slices` with `radius` more px on each side."""
    rows, columns = slices
    return (
        slice(rows.start - radius, rows.stop + radius),
        slice(columns.start - radius, columns.stop + radius),
    )


def _moved(slices: Slices, distance: int) -> Slices:
    """Returns `slices` moved down and to the right by `distance` px."""
    rows, columns = slices
    return (
        slice(rows.start + distance, rows.stop + distance),
        slice(columns.start + distance, columns.stop + distance),
    )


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
    blocks = texture.measure(pair, frame.support, inputs.faint, settings.solver.right_passes > 0)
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


def _own_variance(frame: Frame, sigma: Array | None, area: Slices) -> Array:
    """Returns the variance of each pixel's own disparity over `area`, as float32 in px².

    `sigma` is the standard deviation of sum-product's marginals, if there are any. A marginal says too little
    of a flagged pixel, and nothing of a filled one, so those get the other terms on top.
    """
    flags = frame.flags[area]
    own = variance.of_support(np.where(flags & Flag.NO_TEXTURE.value, 0, frame.support[area]))
    if sigma is not None:
        own = np.where(flags != 0, own, 0) + variance.of_marginal(sigma[area])
    around = _grown(area, tuning.VARIANCE_SPREAD_RADIUS)
    of_hole = variance.of_hole(frame.filled[around], frame.solved[area])
    return np.where(flags & _HOLE, own + of_hole, own)


def _in_pixels(disparity: Array, chunk: Slices) -> Array:
    """Returns the chunk's part of `disparity` as float32 in px, and NaN without data."""
    rows, columns = chunk
    result = np.empty(disparity[chunk].shape, np.float32)
    filters.in_pixels(disparity, rows.start, columns.start, result)
    return result


def _disparity_and_sigma(
    inputs: RefineInputs, frame: Frame, before_mean: Array, settings: Settings
) -> dict[str, Array]:
    """Returns the chunk's layer `disparity` and, if the run has it, `sigma`.

    The surface step takes the place of the mean, so it starts from the disparity `before_mean`.
    """
    chunk = inputs.chunk
    if not settings.has_sigma:
        return {"disparity": _in_pixels(frame.final, chunk)}
    area = _grown(chunk, halo.of_surface(settings))
    own_variance = _own_variance(frame, inputs.sigma, area)
    if settings.surface.enabled:
        from tilestereo.stereo.refine import surface  # has a kernel that no other run need compile

        rows, columns = chunk
        colour = (rows.start + columns.start) % 2  # the frame starts on an even row and column
        fitted = surface.fit(before_mean[area], own_variance, frame.grey[area], colour, settings.surface)
        disparity = fitted.disparity
        # Neighbours err together, so the pixel's own variance, which the posterior pools away, is added back.
        total_variance = fitted.variance + inner(own_variance, settings.surface.reach)
    else:
        disparity = _in_pixels(frame.final, chunk)
        total_variance = own_variance
    has_data = frame.flags[chunk] != Flag.NO_DATA.value
    return {"disparity": disparity, "sigma": variance.as_sigma(total_variance, has_data)}


def _chunk_flags(frame: Frame, inputs: RefineInputs) -> Array:
    """Returns the chunk's layer `flags`.

    RANGE_END is known only over the chunk, so it is set after every step that reads the neighbours' flags.
    """
    flags = frame.flags[inputs.chunk].copy()
    flags[inputs.at_range_end] |= np.uint8(Flag.RANGE_END)
    return flags


class _Finished(NamedTuple):
    """A frame before the surface step."""

    frame: Frame
    for_surface: Array  # the disparity that the surface step starts from
    confidence: Array  # float32, over the frame without its outer FRAME px
    settled: Array  # as `RefinedChunk.settled`


def _by_filters(inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int) -> _Finished:
    """Refines a frame with the filters and any planes, and estimates the confidence from their traces."""
    plane_features: network.FeatureMaps = {}
    settled = np.empty(0)
    if settings.planes.enabled:
        # The planes have kernels that no other run need compile.
        from tilestereo.stereo.refine.planes.step import on_planes

        frame = _check_and_fill(inputs, settings, labels, nearer_sign)
        spare = np.empty_like(frame.filled)
        median, _, blocks = _smooth(frame, inputs, settings, spare, for_planes=True)
        frame = texture.with_flag(frame, blocks)._replace(final=_mean(median, settings.mean, spare))
        frame, plane_features, settled = on_planes(frame, inputs, settings, nearer_sign)
        before_mean = frame.filled.copy()
        if settings.solver.subpixel:
            subpixel.correct(before_mean, _warp(before_mean, inputs), inputs.searched)
        frame = frame._replace(final=_mean(before_mean, settings.mean, spare))
        del spare
    else:
        frame, before_mean, blocks = filtered(inputs, settings, labels, nearer_sign)

    model = network.model_of(settings)
    strips = features.in_strips(frame, inputs, blocks, plane_features, model, nearer_sign)
    confidence = network.estimate(strips, frame.flags, model, inputs.strength)
    photo_check.flag_differences(frame, inputs, confidence)
    return _Finished(frame, before_mean, confidence, settled)


def _by_network(inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int) -> _Finished:
    """Refines a frame with the filters, and then with the network, which also gives the confidence."""
    from tilestereo.stereo.refine.learned import step  # has kernels that no other run need compile

    frame, _, blocks = filtered(inputs, settings, labels, nearer_sign)
    wanted = Box.of_slices(_grown(inputs.chunk, halo.of_surface(settings)))
    refined, log_odds = step.on_network(frame, inputs, wanted, nearer_sign)
    confidence = step.confidence_of(log_odds, frame.flags, blocks)
    # On the filters' disparity, since the network's is known only over the chunk.
    photo_check.flag_differences(frame, inputs, confidence)
    frame = step.with_moves_flagged(frame, refined, wanted, settings.check.tolerance)
    return _Finished(frame, refined, confidence, np.empty(0))


def refine(inputs: RefineInputs, settings: Settings, labels: int, nearer: Nearer) -> RefinedChunk:
    """Runs every step of refinement on one chunk.

    Args:
        inputs: What was read for the chunk. `inputs.views.left` is overwritten.
        settings: The run's settings.
        labels: The number of labels in the widest label window.
        nearer: Which disparities the nearer things have.
    """
    nearer_sign = 1 if nearer == "larger" else -1
    finish = _by_network if inputs.learned else _by_filters
    frame, for_surface, confidence, settled = finish(inputs, settings, labels, nearer_sign)
    layers = _disparity_and_sigma(inputs, frame, for_surface, settings)
    layers["flags"] = _chunk_flags(frame, inputs)
    layers["confidence"] = confidence[_moved(inputs.chunk, -halo.FRAME)]  # it starts FRAME px into the frame
    return RefinedChunk(layers, settled)
