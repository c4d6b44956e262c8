"""The inputs of the plane step, and their layout for the matching cost in `kernels.cost`."""

from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.refine.planes import tuning
from tilestereo.stereo.refine.planes.kernels import cost
from tilestereo.stereo.refine.planes.kernels.cost import CostInputs
from tilestereo.stereo.refine.planes.tuning import CELL_SIDE, ShadingScale
from tilestereo.stereo.units import ABSENT, CENSUS_REACH, NO_DATA

_MAX_GREY = 0x7FFF  # fits int16
_MAX_BLURRED_ONCE = 2**21  # keeps the second box sum of a shading within int32
_MAX_SHADING = 30000  # fits int16
# The taps of cubic interpolation in 256ths, for the pixels at -1, 0, 1 and 2, at each of `cost.PHASES`.
_CUBIC_TAPS = ((0, 256, 0, 0), (-27, 225, 67, -9), (-24, 152, 152, -24), (-9, 67, 225, -27))


class PlaneInputs(NamedTuple):
    """A region of both views, with what the solver found there. Both views have the same rows.

    Attributes:
        grey: (height, width), in intensity steps. LEFT's grey, or NO_DATA.
        chroma: int16 (2, height, width), in intensity steps. LEFT's red and blue, less its grey.
        right: (height, right width), in intensity steps. RIGHT's grey, or NO_DATA.
        offset: At disparity d, column x of `grey` meets column x + offset - d of `right`.
        disparity: Integer (height, width), in SUBPIXEL steps. The solver's, filled and filtered, or ABSENT.
        margin: uint8 (height, width). The solver's margin: at least 1 at a consistent pixel, and else 0.
        unseen: bool (height, width). Where the left-right check found that RIGHT does not show the pixel.
        kept: bool (height, width), or None for no pixel. Where `disparity` stays, whatever the planes.
    """

    grey: Array
    chroma: Array
    right: Array
    offset: int
    disparity: Array
    margin: Array
    unseen: Array
    kept: Array | None = None

    @property
    def matched(self) -> Array:
        """Returns the mask of the consistent pixels."""
        return self.margin > 0


def extend_data(grey: Array) -> Array:
    """Returns the grey as int32, continued into the pixels without data for more than a census window.

    Each of those takes a neighbour's grey, so that the edge of the data is no feature to match.
    """
    grey = np.minimum(grey, _MAX_GREY).astype(np.int32)
    if not (grey == NO_DATA).any():
        return grey
    for _ in range(CENSUS_REACH + 1):
        # The four views of the array spread the data by one pixel up, down, left and right.
        for view in grey, grey[::-1], grey.T, grey.T[::-1]:
            np.copyto(view[:-1], view[1:], where=view[:-1] == NO_DATA)
    return grey


def _softened(grey: Array) -> Array:
    """Returns the grey under a (1, 14, 1) / 16 filter down the columns."""
    padded = np.pad(grey, ((1, 1), (0, 0)), "edge")
    soft: Array = (padded[:-2] + 14 * grey + padded[2:] + 8) >> 4
    return soft


def _shading(grey: Array, scale: ShadingScale) -> Array:
    """Returns the x-gradient under two box blurs, as int32. On a bare wall it is all there is to match."""
    has_data = grey != NO_DATA
    gradient = np.zeros(grey.shape, np.int32)
    has_both_sides = has_data[:, 2:] & has_data[:, :-2]
    gradient[:, 1:-1] = np.where(has_both_sides, grey[:, 2:].astype(np.int32) - grey[:, :-2], 0)
    sums = over_square(np.add, np.pad(gradient, 2 * scale.radius), scale.radius)
    sums = over_square(np.add, sums.clip(-_MAX_BLURRED_ONCE, _MAX_BLURRED_ONCE), scale.radius)
    area = (2 * scale.radius + 1) ** 2
    return (sums // (area * area // scale.gain)).clip(-_MAX_SHADING, _MAX_SHADING)


def _upsampled(grey: Array) -> Array:
    """Returns the grey at `cost.PHASES` samples for each column, as int16, by cubic interpolation."""
    height, width = grey.shape
    padded = np.pad(grey, ((0, 0), (1, 2)), "edge")
    samples = np.empty((height, width, cost.PHASES), np.int16)
    for phase, taps in enumerate(_CUBIC_TAPS):
        total: Any = sum(tap * padded[:, shift : shift + width] for shift, tap in enumerate(taps))
        samples[..., phase] = ((total + 128) >> 8).clip(0, _MAX_GREY)
    return samples.reshape(height, -1)


def _sure_matches(pair: PlaneInputs, nearer: int) -> Array:
    """Returns for each pixel of RIGHT the disparity of the nearest sure match that leads to it.

    The result is int32 in SUBPIXEL steps: NO_SURE_MATCH where none does, and ABSENT where RIGHT has no data.
    """
    sure = np.flatnonzero(pair.margin >= tuning.SURE_MARGIN)
    ys, xs = np.divmod(sure, pair.margin.shape[1])
    disparities = pair.disparity[ys, xs]
    whole_pixels = (disparities + SUBPIXEL // 2) // SUBPIXEL
    right_xs = (xs - whole_pixels).clip(0, pair.right.shape[1] - 1)

    # Times `nearer`, the nearest match is the largest.
    nearest = np.full(pair.right.shape, ABSENT, np.int32)
    places = ys * pair.right.shape[1] + right_xs  # NumPy is far quicker with one index, and one type
    np.maximum.at(nearest.ravel(), places, (nearer * disparities).astype(np.int32))
    matches = np.where(nearest == ABSENT, np.int32(cost.NO_SURE_MATCH), nearer * nearest)
    matches[pair.right == NO_DATA] = ABSENT
    return matches


def _right_fields(pair: PlaneInputs, nearer: int) -> Array:
    """Returns RIGHT's sure matches and shadings, packed as `CostInputs.right_fields` holds them."""
    height, width = pair.right.shape
    packed = np.full((height, width + 2), ABSENT << 32)
    broad = _shading(pair.right, tuning.BROAD_SHADING)
    broader = _shading(pair.right, tuning.BROADER_SHADING)
    inside = packed[:, 1:-1]
    inside[:] = _sure_matches(pair, nearer)
    inside <<= 32
    inside |= ((broad << 16) | (broader & 0xFFFF)).view(np.uint32)
    return packed


def _cell_sums(values: Array) -> Array:
    """Returns the sum of `values` over each cell, as int64."""
    by_cell = values.reshape(len(values) // CELL_SIDE, CELL_SIDE, -1, CELL_SIDE)
    sums: Array = by_cell.sum(axis=(1, 3), dtype=np.int64)
    return sums


def local_mean(sums: Array, counts: Array, default: int) -> Array:
    """Returns for each pixel the mean of a quantity over the cells around its own.

    Args:
        sums: int64 (rows, columns) of cells. The sum of the quantity over those pixels that count.
        counts: int64 (rows, columns) of cells. The number of those pixels.
        default: The value that the mean tends to where few pixels count.

    Returns:
        int32 (height, width), constant over each cell.
    """
    radius = tuning.LOCAL_MEAN_RADIUS
    sums = over_square(np.add, np.pad(sums, radius), radius) + tuning.LOCAL_MEAN_PRIOR * default
    counts = over_square(np.add, np.pad(counts, radius), radius) + tuning.LOCAL_MEAN_PRIOR
    mean: Array = (sums // counts).astype(np.int32)
    return mean.repeat(CELL_SIDE, 0).repeat(CELL_SIDE, 1)


def _brightness_offset(pair: PlaneInputs, left: Array, upsampled_right: Array) -> Array:
    """Returns by how many intensity steps LEFT is brighter than RIGHT, over the matches around each pixel."""
    xs = np.arange(left.shape[1], dtype=np.int32)
    samples = (xs * SUBPIXEL - pair.disparity) // (SUBPIXEL // cost.PHASES)
    samples = samples.clip(0, upsampled_right.shape[1] - 1)
    matched = pair.matched
    differences = np.where(matched, left - np.take_along_axis(upsampled_right, samples, 1), 0)
    counts = _cell_sums(matched)
    first_estimate = local_mean(_cell_sums(differences), counts, 0)

    # A second pass with clipped residuals takes out most of what outliers did to the first.
    residuals = (differences - first_estimate).clip(-tuning.BRIGHTNESS_OUTLIER, tuning.BRIGHTNESS_OUTLIER)
    return first_estimate + local_mean(_cell_sums(np.where(matched, residuals, 0)), counts, 0)


def cost_inputs(pair: PlaneInputs, labels: Array, nearer: int) -> CostInputs:
    """Returns both views as the matching cost reads them.

    The pulls and HIDDEN_COST are left at zero, for `fit` and `pixels` to set.

    Args:
        pair: A region of whole cells, whose `offset` is 0.
        labels: int32 (height, width). Each pixel's segment.
        nearer: 1 if nearer things have larger disparities, else -1.
    """
    left = _softened(extend_data(pair.grey))
    right = _upsampled(_softened(extend_data(pair.right)))
    right = np.pad(right, ((CENSUS_REACH, CENSUS_REACH), (0, 0)), "edge")
    right_fields = _right_fields(pair, nearer)

    left_fields = np.zeros((*left.shape, cost.LEFT_FIELDS), np.int32)
    left_fields[..., cost.SOLVED] = pair.disparity
    left_fields[..., cost.BROAD_SHADING] = _shading(pair.grey, tuning.BROAD_SHADING)
    left_fields[..., cost.BROADER_SHADING] = _shading(pair.grey, tuning.BROADER_SHADING)
    right_without_padding = right[CENSUS_REACH:-CENSUS_REACH]
    left_fields[..., cost.BRIGHTNESS_OFFSET] = _brightness_offset(pair, left, right_without_padding)

    padded_left = np.pad(left.astype(np.int16), CENSUS_REACH, "edge")
    return CostInputs(padded_left, right, left_fields, right_fields, labels)
