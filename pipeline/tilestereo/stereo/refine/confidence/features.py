"""Computes the features from which confidence is estimated. docs/design/confidence.md describes each one.

A feature is a map of bytes, with a value either for each pixel or for each square of 2 x 2 pixels. It may
look FRAME px far. The subpixel step and the mean take up to 11 px of that, so a feature that looks further
than 21 px reads the filled disparity instead of the final one. Only differences of disparities count, so
disparities are cut to int16.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from tilestereo.arrays import Array
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine.confidence import agreement, tuning
from tilestereo.stereo.refine.confidence.kernels import features as kernels
from tilestereo.stereo.refine.confidence.network import ConfidenceFeatures, FeatureMaps
from tilestereo.stereo.refine.confidence.regions import Regions
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.halo import FRAME, TEXTURE_RADIUS
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.texture import Texture

_UNMATCHED = np.uint8(Flag.NO_DATA | Flag.NO_COUNTERPART | Flag.OCCLUDED | Flag.MISMATCH)
_STRIP_ROWS = 96  # fresh memory for whole maps of pixels would cost more than computing them


class _Ring(NamedTuple):
    """A set of neighbours that a pixel is compared with."""

    name: str
    distances: tuple[int, ...]
    kept: tuple[str, ...]  # the fields of `RingFeatures` that are worth their time in the network


_TOUCHING = _Ring("touching", tuning.TOUCHING_RING, ("backing", "sag", "drop", "peak", "bend"))
_CLOSE = _Ring("close", tuning.CLOSE_RING, ("backing", "sag", "drop", "bend"))
_NEAR = _Ring("near", tuning.NEAR_RING, ("margin", "backing", "sag", "drop"))
_FAR = _Ring("far", tuning.FAR_RING, kernels.RingFeatures._fields)


def _subsample(pixels: Array, dtype: DTypeLike | None = None) -> Array:
    """Returns the first pixel of each square. `dtype` cuts it to fewer bits."""
    # Truncating pairs of pixels is far faster than a strided copy.
    pairs = pixels[::2].view(f"<u{2 * pixels.itemsize}")
    return pairs.astype(dtype or pixels.dtype)


def _blocks_to_squares(blocks: Array) -> Array:
    """Returns a uint8 map of `Texture` with a value for each square of the frame, and 0 in its border."""
    border = 2 * TEXTURE_RADIUS
    height, width = blocks.shape
    padded = np.zeros((height + 2 * border, width + 2 * border), np.uint16)
    inner(padded, border)[:] = blocks
    doubled_columns = (padded * 0x0101).view(np.uint8)  # each value in both bytes
    return doubled_columns.repeat(2, axis=0)


def _matched_margin(margin: Array, flags: Array) -> Array:
    """Returns `margin`, with 0 where a pixel has no data or fails the check."""
    matched: Array = margin * ((flags & _UNMATCHED) == 0).view(np.uint8)
    return matched


def _ring_features(ring: _Ring, own: Array, others: Array, grey: Array, margin: Array) -> FeatureMaps:
    """Returns the features that compare the disparities `own` with the `others` on each pixel's ring."""
    offsets = [(distance * y, distance * x) for distance in ring.distances for y, x in kernels.COMPASS]
    found = kernels.ring(own, others, grey, margin, kernels.flat_offsets(offsets, grey))
    return {f"{ring.name} {kind}": getattr(found, kind) for kind in ring.kept}


def _slope(disparity: Array, neighbour: int) -> Array:
    """Returns the size of the step to the square at the flat offset `neighbour`, in 256ths of SLOPE_CUT."""
    slope = np.empty(disparity.shape, np.uint8)
    kernels.absolute_difference(disparity, disparity, neighbour, tuning.SLOPE_CUT, slope)
    return slope


def _wide_mean(squares: Array) -> Array:
    """Returns the mean of a uint8 map within WIDE_RADIUS squares."""
    return kernels.box_mean(squares, tuning.WIDE_RADIUS)


def _doubt(margin: Array) -> Array:
    """Returns how far the margins around each square fall short of DOUBT_MARGIN."""
    enough = np.full_like(margin, tuning.DOUBT_MARGIN)
    shortfall = enough - np.minimum(margin, enough)
    return _wide_mean(tuning.DOUBT_GAIN * shortfall)


def _square_features(frame: Frame, margin: Array, is_fast: bool) -> tuple[FeatureMaps, Regions]:
    """Returns the squares' features that come from the left view alone, and the frame's regions."""
    filled = _subsample(frame.filled, np.int16)
    grey = _subsample(frame.grey)
    margin = _matched_margin(_subsample(margin), _subsample(frame.flags))
    slope_across = _slope(filled, 1)
    slope_down = _slope(filled, filled.shape[1])
    regions = Regions(filled, grey, margin, unevenness=slope_across // 2 + slope_down // 2)

    squares = regions.of_squares()
    squares["slope across"] = _wide_mean(slope_across)
    squares["support"] = _subsample(frame.support)
    squares["doubt"] = _doubt(margin)
    if not is_fast:
        final = _subsample(frame.final, np.int16)
        squares |= _ring_features(_CLOSE, final, final, grey, margin)
        squares |= _ring_features(_NEAR, final, filled, grey, margin)
        squares |= _ring_features(_FAR, final, filled, grey, margin)
        squares["slope down"] = _wide_mean(slope_down)
    return squares, regions


def in_strips(
    frame: Frame,
    inputs: RefineInputs,
    texture: Texture,
    plane_features: FeatureMaps,
    model: str,
    nearer_sign: int,
) -> Iterator[ConfidenceFeatures]:
    """Yields the frame's features in strips of rows, from the top.

    The strips are as wide as the frame, and leave out its first and last FRAME rows.

    Args:
        frame: The frame after the filters and any planes.
        inputs: What was read for the chunk.
        texture: The texture of the frame's blocks.
        plane_features: The features that the planes add, over the frame. Empty if the planes are off.
        model: The network that the features are for. That of "fast" has no rings and does not read RIGHT.
        nearer_sign: 1 if nearer things have larger disparities, else -1.
    """
    is_fast = model == "fast"
    margin = inputs.views.margin[inputs.frame]
    disparity = frame.final
    if nearer_sign < 0:
        # Errors are not symmetric, since near things grow. So the networks always see nearer as larger.
        frame = frame._replace(filled=-frame.filled, final=-frame.final)

    squares, regions = _square_features(frame, margin, is_fast)
    squares["contrast"] = _blocks_to_squares(texture.contrast)
    squares["likeness"] = _blocks_to_squares(texture.likeness)
    for name, values in plane_features.items():
        squares[f"{name} around"] = _wide_mean(_subsample(values))
    if not is_fast:
        warped = np.empty_like(frame.grey)
        kernels.warp(inputs.right_grey, disparity, inputs.grey_offset, warped)
        squares |= agreement.of_squares(frame.grey, warped)

    halo = 0 if is_fast else agreement.HALO
    end = len(margin) - FRAME
    for top in range(FRAME, end, _STRIP_ROWS):
        bottom = min(top + _STRIP_ROWS, end)
        rows = slice(top - halo, bottom + halo)
        final = frame.final[rows].astype(np.int16)
        grey = frame.grey[rows]
        flags = frame.flags[rows]
        pixels = regions.of_pixels(final, grey, rows.start)
        pixels["no texture"] = flags & Flag.NO_TEXTURE.value
        pixels |= {name: values[rows] for name, values in plane_features.items()}
        if not is_fast:
            pixels |= _ring_features(_TOUCHING, final, final, grey, _matched_margin(margin[rows], flags))
            pixels |= agreement.of_pixels(grey, warped[rows])
        yield ConfidenceFeatures(
            pixels={name: values[halo : len(values) - halo] for name, values in pixels.items()},
            squares={name: values[top // 2 : bottom // 2] for name, values in squares.items()},
        )
