"""The sums over blocks from which `stereo.refine.texture` tells detail from noise, and the flag itself.

A sample is one pixel of a `WarpedPair`, and so one column of two rows. A loop's last vector is moved back to
end with the data, so it may repeat some pixels.
"""

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.matching.kernels.census import DEAD_ZONE
from tilestereo.stereo.refine.halo import BLOCK, LAG
from tilestereo.stereo.units import CENSUS_REACH

SAMPLES_PER_BLOCK = BLOCK**2 // 2

# The sums over a block's samples.
ALIKE = 0  # +1 where the two views' second differences have the same sign, and -1 where opposite ones
COMPARED = 1  # 1 where both views have data
FINE = 2  # LEFT's absolute second difference between neighbours
COARSE = 3  # LEFT's absolute second difference between pixels LAG columns apart
PRESENT = 4  # 1 where LEFT has data
SUMS = 5

_SIGN_LAG = 2  # columns between the pixels of the second differences whose signs are compared
_MAX_CURVATURE = (2**15 - 1) // SAMPLES_PER_BLOCK  # so that a block's sum fits int16
_NO_DATA = Flag.NO_DATA.value
_NO_TEXTURE = Flag.NO_TEXTURE.value


@inline
def _second_difference(grey: Array, at: int, lag: int) -> tuple[v.Vector, v.Vector]:
    """Returns the second differences of the samples from flat index `at`, and 1 or 0 for having all data."""
    before = v.load(grey, at - lag)
    centre = v.load(grey, at)
    after = v.load(grey, at + lag)
    zero = v.splat(0)
    present = v.where_below(zero, centre, v.splat(1), zero)
    present = v.where_below(zero, before, present, zero)
    present = v.where_below(zero, after, present, zero)
    return before + after - centre - centre, present


@inline
def _sign(value: v.Vector) -> v.Vector:
    """Returns -1, 0 or 1 in each lane."""
    return v.maximum(v.minimum(value, v.splat(1)), v.splat(-1))


@inline
def _curvature(difference: v.Vector) -> v.Vector:
    """Returns the size of second differences, up to _MAX_CURVATURE."""
    size = v.absolute(difference)
    return size - v.excess(size, v.splat(_MAX_CURVATURE))


@inline
def _add_neighbours(values: Array, at: int) -> v.Vector:
    """Returns the sums of each two neighbours among the 2 * LANES values from flat index `at`."""
    first = v.load(values, at)
    second = v.load(values, at + LANES)
    return v.evens(first, second) + v.odds(first, second)


@kernel("void(u2[:,::1], u2[:,::1], i2[:,::1], i2[:,:,::1])")
def sum_blocks(left: Array, right: Array, terms: Array, sums: Array) -> None:
    """Fills `sums` with the sums of each block's samples. The first and last block of a row get 0.

    Args:
        left: uint16 (2 * block rows, width): `WarpedPair.left`, of whole blocks.
        right: uint16, of the same shape: `WarpedPair.right`.
        terms: int16 (SUMS, BLOCK * the width of `sums`), all zero.
        sums: int16 (SUMS, block rows, width / BLOCK rounded up to whole vectors).
    """
    width = left.shape[1]
    row_size = terms.shape[1]
    for block_row in range(sums.shape[1]):
        for start in range(LAG, width - LAG, LANES):
            x = min(start, width - LAG - LANES)
            alike = compared = fine = coarse = present = v.splat(0)
            for y in range(2 * block_row, 2 * block_row + 2):
                at = y * width + x
                own_fine, has_fine = _second_difference(left, at, 1)
                own_middle, has_middle = _second_difference(left, at, _SIGN_LAG)
                own_coarse, has_coarse = _second_difference(left, at, LAG)
                other_middle, has_other = _second_difference(right, at, _SIGN_LAG)
                has_own = has_fine * has_middle * has_coarse
                has_both = has_own * has_other
                alike = alike + has_both * _sign(own_middle) * _sign(other_middle)
                compared = compared + has_both
                fine = fine + has_own * _curvature(own_fine)
                coarse = coarse + has_own * _curvature(own_coarse)
                present = present + has_own
            v.store(terms, ALIKE * row_size + x, alike)
            v.store(terms, COMPARED * row_size + x, compared)
            v.store(terms, FINE * row_size + x, fine)
            v.store(terms, COARSE * row_size + x, coarse)
            v.store(terms, PRESENT * row_size + x, present)

        for kind in range(SUMS):
            result = sums[kind, block_row]
            for block in range(0, result.size, LANES):
                at = kind * row_size + BLOCK * block
                first = _add_neighbours(terms, at)
                second = _add_neighbours(terms, at + 2 * LANES)
                v.store(result, block, v.evens(first, second) + v.odds(first, second))


@inline
def _range_of_grey(grey: Array, at: int) -> v.Vector:
    """Returns the range of the grey in the census windows from flat index `at`, over the pixels with data."""
    own = v.load(grey, at)
    lowest = v.splat(0)
    highest = v.splat(0)
    for row in range(-CENSUS_REACH, CENSUS_REACH + 1):
        for column in range(-CENSUS_REACH, CENSUS_REACH + 1):
            near = v.load(grey, at + row * grey.shape[1] + column)
            step = v.where_below(v.splat(0), near, near - own, v.splat(0))
            lowest = v.minimum(lowest, step)
            highest = v.maximum(highest, step)
    return highest - lowest


@kernel("void(u2[:,::1], i2[:,::1], u1[:,::1], u1[:,::1], u1[:,::1], u1[:,::1])")
def flag_no_texture(
    grey: Array, noise: Array, sure: Array, support: Array, flags: Array, result: Array
) -> None:
    """Fills `result` with `flags`, plus NO_TEXTURE where the census window is constant or within the noise.

    Args:
        grey: uint16 (height, width).
        noise: int16 (height / BLOCK, width): for each block, a quarter of the widest range of grey that is
            noise. It is averaged over 4 x 4 px.
        sure: uint8 (height / BLOCK, width): the support from which a match is not put down to the noise.
        support: uint8 (height, width).
        flags: uint8 (height, width), without NO_TEXTURE. A pixel without data gets no further flag.
        result: uint8 (height, width). The outer CENSUS_REACH px are not written.
    """
    height, width = grey.shape
    for y in range(CENSUS_REACH, height - CENSUS_REACH):
        upper_block, lower_rows = divmod(y - CENSUS_REACH, BLOCK)
        upper = noise[upper_block]
        lower = noise[upper_block + 1]
        for start in range(CENSUS_REACH, width - CENSUS_REACH, LANES):
            x = min(start, width - CENSUS_REACH - LANES)
            above = v.splat(0)
            below = v.splat(0)
            for column in range(x - CENSUS_REACH, x + CENSUS_REACH):
                above = above + v.load(upper, column)
                below = below + v.load(lower, column)
            limit = above + v.halve(v.halve(below - above)) * v.splat(lower_rows)

            at = y * width + x
            limit = v.where_below(
                v.load(support, at), v.load(sure, y // BLOCK * width + x), limit, v.splat(0)
            )
            limit = limit + v.splat(DEAD_ZONE)
            old_flags = v.load(flags, at)
            has_data = v.absolute(old_flags - v.splat(_NO_DATA))
            flagged = v.where_positive(has_data, old_flags + v.splat(_NO_TEXTURE), old_flags)
            v.store(result, at, v.where_below(limit, _range_of_grey(grey, at), old_flags, flagged))
