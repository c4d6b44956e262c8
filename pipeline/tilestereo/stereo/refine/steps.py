"""Refines one chunk: turns the solved views into the public layers.

`filtering` comes first. Then come the network or the census's confidence, any planes, and any surface step.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.grid import Box
from tilestereo.settings import Settings
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine import (
    filtering,
    halo,
    photo_check,
    tuning,
    variance,
)
from tilestereo.stereo.refine.confidence import features, network
from tilestereo.stereo.refine.depth_order import Nearer
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.kernels import filters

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
    flags: Array = frame.flags[inputs.chunk] | inputs.at_range_end.view(np.uint8) * np.uint8(Flag.RANGE_END)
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

        frame, blocks = filtering.before_planes(inputs, settings, labels, nearer_sign)
        frame, plane_features, settled = on_planes(frame, inputs, settings, nearer_sign)
        before_mean, final = filtering.after_planes(frame.filled, inputs, settings)
        frame = frame._replace(final=final)
    else:
        frame, before_mean, blocks = filtering.filtered(inputs, settings, labels, nearer_sign)

    model = network.model_of(settings)
    strips = features.in_strips(frame, inputs, blocks, plane_features, model, nearer_sign)
    confidence = network.estimate(strips, frame.flags, model, inputs.tempered_for)
    photo_check.flag_differences(frame, inputs, confidence)
    return _Finished(frame, before_mean, confidence, settled)


def _by_network(inputs: RefineInputs, settings: Settings, labels: int, nearer_sign: int) -> _Finished:
    """Refines a frame with the filters, the network and any planes. The network gives the confidence."""
    from tilestereo.stereo.refine.learned import step  # has kernels that no other run need compile

    frame, _, blocks = filtering.filtered(inputs, settings, labels, nearer_sign)
    wanted = Box.of_slices(_grown(inputs.chunk, halo.of_network_output(settings)))
    refined, log_odds = step.on_network(frame, inputs, wanted, nearer_sign)
    settled = np.empty(0)
    if settings.planes.enabled:
        from tilestereo.stereo.refine.learned.with_planes import where_unsure

        chosen = frame._replace(final=refined)
        refined, log_odds, settled = where_unsure(chosen, log_odds, inputs, wanted, settings, nearer_sign)
    confidence = step.confidence_of(log_odds, frame.flags, blocks, inputs.tempered_for)
    # On the filters' disparity, since the network's is not known far enough around the chunk.
    photo_check.flag_differences(frame, inputs, confidence)
    frame = step.with_moves_flagged(frame, refined, wanted, settings.check.tolerance)
    return _Finished(frame, refined, confidence, settled)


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
    # It starts FRAME px into the frame. A view would keep all of the frame's alive.
    layers["confidence"] = confidence[_moved(inputs.chunk, -halo.FRAME)].copy()
    return RefinedChunk(layers, settled)
