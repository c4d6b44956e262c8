"""Finds ground that shows only noise, where the solver merely spreads the values from around.

Ground without texture is either blank, or featureless but noisy, as water and cloud are. Noise looks the same
as a fine texture in one image, but the two views do not share it. Two measures are used:

- *Curvature* is the absolute second difference of LEFT along a row. The fine one is between neighbours, and
  the coarse one between pixels LAG columns apart.
- *Likeness* is the correlation between the signs of the two views' second differences at matched pixels: the
  share that agree, less the share that disagree. The matches are the smoothed ones. The solver's own follow
  the noise, and so would show a likeness even on water.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.lanes import whole_vectors
from tilestereo.stereo.neighbourhoods import inner, over_square
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.halo import BLOCK, TEXTURE_RADIUS
from tilestereo.stereo.refine.kernels import texture as kernels
from tilestereo.stereo.refine.subpixel import WarpedPair
from tilestereo.stereo.units import GREY_LEVEL

_NARROW_BLOCKS = 3**2  # in the narrow square, over which curvature is measured
_WIDE_BLOCKS = (2 * TEXTURE_RADIUS + 1) ** 2  # in the wide square, over which likeness is measured
_MAX_NOISE = 2**13 - 1  # so that four times as much fits int16


class Texture(NamedTuple):
    """The texture of each block of a frame, except the outer 2 * TEXTURE_RADIUS blocks on each side."""

    noise: Array  # int16: near ground that shows only noise, its mean coarse curvature; elsewhere 0
    sure: Array  # uint8: the support that a match needs there to count as one
    likeness: Array  # uint8: 128 + 127 * the likeness over the wide square, so 128 is chance
    contrast: Array  # uint8: the mean coarse curvature over the narrow square, in grey levels


def _block_sums(pair: WarpedPair) -> Array:
    """Returns the sums of `kernels.sum_blocks`, as int16 (SUMS, block rows, block columns)."""
    pairs, width = pair.left.shape
    padded_width = whole_vectors(width // BLOCK)
    sums = np.empty((kernels.SUMS, 2 * pairs // BLOCK, padded_width), np.int16)
    terms = np.zeros((kernels.SUMS, BLOCK * padded_width), np.int16)
    kernels.sum_blocks(pair.left, pair.right, terms, sums)
    return sums[:, :, : width // BLOCK]


def _narrow_sum(blocks: Array) -> Array:
    """Sums over 3 x 3 blocks, in int32. The result is TEXTURE_RADIUS smaller on each side."""
    return over_square(np.add, inner(blocks, TEXTURE_RADIUS - 1).astype(np.int32), 1)


def _wide_sum(blocks: Array) -> Array:
    """Sums int16 over the wide square. The result is TEXTURE_RADIUS smaller on each side."""
    return over_square(np.add, blocks, TEXTURE_RADIUS)


def _spread(values: Array) -> Array:
    """Returns the highest value in an octagon around each block. The result is TEXTURE_RADIUS smaller."""
    square = over_square(np.maximum, values, TEXTURE_RADIUS - 1)
    up_or_down = np.maximum(square[:-2, 1:-1], square[2:, 1:-1])
    sideways = np.maximum(square[1:-1, :-2], square[1:-1, 2:])
    highest: Array = np.maximum(up_or_down, sideways)
    return highest


def _sure_support(shortfall: Array, curvature: Array, unit: float) -> Array:
    """Returns `Texture.sure`, which is TEXTURE_RADIUS smaller than the float32 arguments on each side.

    Args:
        shortfall: How far the evidence for texture falls short, and 0 where there is enough.
        curvature: The mean coarse curvature.
        unit: How much support false matches have, as a multiple of that with a right view.
    """
    loudness = np.minimum(curvature / np.float32(GREY_LEVEL * tuning.TEXTURE_LOUD), 1)
    loudness[curvature < tuning.TEXTURE_SILENT] = tuning.TEXTURE_SILENT_LOUDNESS
    extra = shortfall * np.square(loudness) * np.float32(tuning.TEXTURE_SURE_PER_SHORTFALL)
    mean_extra = _wide_sum(extra.astype(np.int16)) // _WIDE_BLOCKS
    sure: Array = (tuning.TEXTURE_SURE_SUPPORT + mean_extra) * np.float32(unit)
    return np.minimum(sure, 255).astype(np.uint8)


def measure(
    pair: WarpedPair, support: Array, faint: float, has_right_view: bool, is_learned: bool = False
) -> Texture:
    """Measures the texture of a frame, block by block.

    Only a wide square can show that the views share nothing. What is found at its centre is then spread over
    it, so that on water it extends to the shore.

    Args:
        pair: The views over a frame of whole blocks, warped by the smoothed disparity.
        support: uint8 (height, width): the mean belief margin around each pixel.
        faint: A contrast that is no sign of texture in the left image, in grey levels.
        has_right_view: Whether the matches were checked against a solved right view.
        is_learned: Whether the cost was the learned one.
    """
    support_unit = 1 if has_right_view else tuning.TEXTURE_UNCHECKED_SUPPORT
    sums = _block_sums(pair)
    coarse = _narrow_sum(sums[kernels.COARSE])
    curvature = coarse.astype(np.float32) / np.maximum(_narrow_sum(sums[kernels.PRESENT]), 1).astype(
        np.float32
    )
    is_white = 100 * coarse <= tuning.TEXTURE_WHITE_PERCENT * _narrow_sum(sums[kernels.FINE])
    is_soft = curvature <= GREY_LEVEL * max(tuning.TEXTURE_SOFT, tuning.TEXTURE_SOFT_GAIN * faint)

    compared = _wide_sum(sums[kernels.COMPARED])
    likeness = _wide_sum(sums[kernels.ALIKE]).astype(np.float32) / np.maximum(compared, 1)
    margins = _wide_sum(support[BLOCK // 2 :: BLOCK, BLOCK // 2 :: BLOCK].astype(np.int16))
    margins[curvature < tuning.TEXTURE_SILENT] = 0
    evidence = likeness + margins * np.float32(
        tuning.TEXTURE_LIKENESS_PER_MARGIN / support_unit / _WIDE_BLOCKS
    )
    shortfall = np.float32(tuning.TEXTURE_LEAST_EVIDENCE) - evidence
    # Unless most of a square could be compared, the views get the benefit of the doubt.
    mostly_compared = 2 * compared > _WIDE_BLOCKS * kernels.SAMPLES_PER_BLOCK
    only_noise = (is_white | is_soft) & mostly_compared & (shortfall > 0)
    contrast = inner(coarse, TEXTURE_RADIUS) // (_NARROW_BLOCKS * kernels.SAMPLES_PER_BLOCK * GREY_LEVEL)
    loud_as = curvature
    if is_learned:
        is_pure = 100 * coarse <= tuning.TEXTURE_PURE_PERCENT * _narrow_sum(sums[kernels.FINE])
        loud_as = np.where(is_pure, curvature * np.float32(tuning.TEXTURE_LEARNED_LOUDNESS), curvature)
        loud_as[curvature < tuning.TEXTURE_SILENT] = 0
    return Texture(
        noise=_spread(curvature.astype(np.int16) * only_noise),
        sure=_sure_support(shortfall * only_noise, loud_as, support_unit),
        likeness=(128 + 127 * inner(likeness, TEXTURE_RADIUS)).astype(np.uint8),
        contrast=np.minimum(contrast, 255).astype(np.uint8),
    )


def _by_column(blocks: Array) -> Array:
    """Returns a map of `Texture` with a value for each column of the frame, and 0 in its border."""
    border = 2 * TEXTURE_RADIUS
    height, width = blocks.shape
    # Multiplying copies a value into each part of a wider integer, far faster than `np.repeat` does.
    padded = np.zeros((height + 2 * border, width + 2 * border), f"u{BLOCK * blocks.itemsize}")
    inner(padded, border)[:] = blocks
    padded *= np.ones(BLOCK, blocks.dtype).view(padded.dtype)
    return padded.view(blocks.dtype)


def with_flag(frame: Frame, texture: Texture) -> Frame:
    """Returns the frame with NO_TEXTURE set where LEFT is blank or varies only by the noise."""
    quarter_range = texture.noise * np.float32(tuning.TEXTURE_RANGE_PER_CURVATURE / 4)
    noise = _by_column(np.minimum(quarter_range, _MAX_NOISE).astype(np.int16))
    flags = frame.flags.copy()
    kernels.flag_no_texture(frame.grey, noise, _by_column(texture.sure), frame.support, frame.flags, flags)
    return frame._replace(flags=flags)
