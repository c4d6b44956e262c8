"""Refines one chunk: turns the solved views into the public layers.

The steps are the check, the fill, the flag for no texture, the median, the mean, any planes, confidence, and
any surface step. The check and the fill work on a wide window, and all later steps on the frame. `halo.py`
defines both.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Mean, Settings
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.matching.kernels.cross_check import average_views
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine import cross_check, halo, photo_check, texture, tuning, variance
from tilestereo.stereo.refine.confidence import features, network
from tilestereo.stereo.refine.depth_order import Nearer
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.kernels import fill, filters

_DISAGREED = np.uint8(Flag.OCCLUDED | Flag.MISMATCH)
_HOLE = np.uint8(HOLE)


class RefinedChunk(NamedTuple):
    """The result of refining one chunk."""

    layers: dict[str, Array]  # the public layers over the chunk, by name
    settled: Array  # the planes that the chunk hands on to its neighbours; empty if the planes are off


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


def _measure_texture(frame: Frame, inputs: RefineInputs) -> texture.Texture:
    """Returns the texture of the frame's blocks."""
    holes = (frame.flags[:: halo.BLOCK, :: halo.BLOCK] & _DISAGREED) != 0
    return texture.measure(
        frame.filled, holes, frame.grey, inputs.right_grey, inputs.grey_offset, inputs.faint
    )


def _flag_no_texture(frame: Frame, blocks: texture.Texture) -> Frame:
    """Returns the frame with NO_TEXTURE set where the left image is blank or only noise."""
    by_block = np.pad(blocks.only_noise.view(np.uint8), 2 * halo.TEXTURE_RADIUS)
    by_column = by_block.repeat(halo.BLOCK, axis=1)
    flags = frame.flags.copy()
    filters.flag_no_texture(frame.grey, by_column, frame.flags, flags)
    return frame._replace(flags=flags)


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


def _mean(disparity: Array, mean: Mean, result: Array) -> Array:
    """Fills `result` with the mean of each pixel's neighbours of like disparity, and returns it."""
    offsets = np.arange(-mean.radius, mean.radius + 1)
    taps = np.add.outer(offsets * disparity.shape[1], offsets).ravel()
    filters.close_mean(disparity, taps, round(mean.tolerance * SUBPIXEL), result)
    return result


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


def refine(inputs: RefineInputs, settings: Settings, labels: int, nearer: Nearer) -> RefinedChunk:
    """Runs every step of refinement on one chunk.

    Args:
        inputs: What was read for the chunk. `inputs.views.left` is overwritten.
        settings: The run's settings.
        labels: The number of labels in the widest label window.
        nearer: Which disparities the nearer things have.
    """
    nearer_sign = 1 if nearer == "larger" else -1
    frame = _check_and_fill(inputs, settings, labels, nearer_sign)
    blocks = _measure_texture(frame, inputs)
    frame = _flag_no_texture(frame, blocks)

    spare = np.empty_like(frame.filled)
    before_mean = frame.filled
    if settings.median.enabled:
        before_mean = _median(frame, inputs.views.margin[inputs.frame], spare)
    frame = frame._replace(final=_mean(before_mean, settings.mean, spare))

    plane_features: network.FeatureMaps = {}
    settled = np.empty(0)
    if settings.planes.enabled:
        # The planes have kernels that no other run need compile.
        from tilestereo.stereo.refine.planes.step import on_planes

        frame, plane_features, settled = on_planes(frame, inputs, settings, nearer_sign)
        before_mean = frame.filled
        frame = frame._replace(final=_mean(before_mean, settings.mean, spare))

    model = network.model_of(settings)
    strips = features.in_strips(frame, inputs, blocks, plane_features, model, nearer_sign)
    confidence = network.estimate(strips, frame.flags, model, inputs.strength)
    photo_check.flag_differences(frame, inputs, confidence)

    layers = _disparity_and_sigma(inputs, frame, before_mean, settings)
    layers["flags"] = _chunk_flags(frame, inputs)
    layers["confidence"] = confidence[_moved(inputs.chunk, -halo.FRAME)]  # it starts FRAME px into the frame
    return RefinedChunk(layers, settled)
