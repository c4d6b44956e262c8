"""Fits a plane around each node of a lattice, by reweighted least squares, and blends the planes at pixels.

The sums run in the order that is written, with one node in each lane, so every processor gives the same bits.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd.jit import inline, kernel, routine

# The samples at the nodes. Outside the lattice they have no weight.
DISPARITY = 0  # px
WEIGHT = 1
GREY = 2  # grey levels
DIFFERENCE = 3  # LEFT less RIGHT at that disparity, in grey levels
SAMPLES = 4

# A node's plane. Slopes are in px for each step of the lattice.
VALUE = 0
ACROSS = 1
DOWN = 2
FIT = 3  # the mean weight of the samples around it, after reweighting
BIAS = 4  # their weighted mean DIFFERENCE
PLANE = 5

_RUN = 320  # nodes whose sums are made at once: a chunk's row, and they stay in L1
_SUMS = 10
WORK = _SUMS * _RUN

_UNLIKE = 32  # grey levels: a sample that differs by so much has the least weight,
_LEAST_LIKENESS = 0.25  # which is this share
_PRIOR = 0.05  # the weight that holds a plane where it was

_F = np.float32


@inline
def _gentler(before: np.float32, after: np.float32) -> np.float32:
    """Returns the smaller of two slopes, or 0 if their signs differ, so that an edge is no slope."""
    return max(min(before, after), min(max(before, after), _F(0)))


@inline
def _start(samples: Array, row: int, column: int, planes: Array, y: int, x: int) -> None:
    """Starts the plane of the node (y, x) from the samples beside its own, which is at (row, column)."""
    own = samples[DISPARITY, row, column]
    planes[VALUE, y, x] = own
    left = samples[DISPARITY, row, column - 1]
    right = samples[DISPARITY, row, column + 1]
    planes[ACROSS, y, x] = _gentler(own - left, right - own)
    above = samples[DISPARITY, row - 1, column]
    below = samples[DISPARITY, row + 1, column]
    planes[DOWN, y, x] = _gentler(own - above, below - own)


@inline
def _add_samples(
    samples: Array, planes: Array, radius: int, y: int, x: int, count: int, tolerance: np.float32, sums: Array
) -> None:
    """Sums the normal equations of `count` nodes from (y, x) on, with Tukey's weights."""
    for at in range(WORK):
        sums[at] = 0
    value = planes[VALUE, y, x:]
    across = planes[ACROSS, y, x:]
    down = planes[DOWN, y, x:]
    own_grey = samples[GREY, y + radius, x + radius :]
    inverse = _F(1) / (tolerance * tolerance)
    for row in range(2 * radius + 1):
        v = _F(row - radius)
        for column in range(2 * radius + 1):
            u = _F(column - radius)
            disparity = samples[DISPARITY, y + row, x + column :]
            weight = samples[WEIGHT, y + row, x + column :]
            grey = samples[GREY, y + row, x + column :]
            difference = samples[DIFFERENCE, y + row, x + column :]
            for node in range(count):
                residual = disparity[node] - value[node] - u * across[node] - v * down[node]
                closeness = max(_F(1) - residual * residual * inverse, _F(0))
                likeness = max(
                    _F(1) - abs(grey[node] - own_grey[node]) * _F(1 / _UNLIKE), _F(_LEAST_LIKENESS)
                )
                w = weight[node] * likeness * closeness * closeness
                wu = w * u
                wv = w * v
                sums[node] += w
                sums[_RUN + node] += wu
                sums[2 * _RUN + node] += wv
                sums[3 * _RUN + node] += wu * u
                sums[4 * _RUN + node] += wu * v
                sums[5 * _RUN + node] += wv * v
                sums[6 * _RUN + node] += w * residual
                sums[7 * _RUN + node] += wu * residual
                sums[8 * _RUN + node] += wv * residual
                sums[9 * _RUN + node] += w * difference[node]


@inline
def _solve(sums: Array, node: int, radius: int, planes: Array, y: int, x: int) -> None:
    """Moves the plane of the node (y, x) by the solution of its normal equations."""
    w = sums[node] + _F(_PRIOR)
    mean_u = sums[_RUN + node] / w
    mean_v = sums[2 * _RUN + node] / w
    mean_residual = sums[6 * _RUN + node] / w
    uu = sums[3 * _RUN + node] - w * mean_u * mean_u + _F(_PRIOR * radius)
    uv = sums[4 * _RUN + node] - w * mean_u * mean_v
    vv = sums[5 * _RUN + node] - w * mean_v * mean_v + _F(_PRIOR * radius)
    ur = sums[7 * _RUN + node] - w * mean_u * mean_residual
    vr = sums[8 * _RUN + node] - w * mean_v * mean_residual
    determinant = uu * vv - uv * uv
    across = (ur * vv - vr * uv) / determinant
    down = (vr * uu - ur * uv) / determinant
    planes[VALUE, y, x] += mean_residual - across * mean_u - down * mean_v
    planes[ACROSS, y, x] += across
    planes[DOWN, y, x] += down
    planes[FIT, y, x] = sums[node] / _F((2 * radius + 1) ** 2)
    planes[BIAS, y, x] = sums[9 * _RUN + node] / w


@kernel("void(f4[:,:,::1], i8, f4[::1], f4[::1], f4[:,:,::1])")
def fit(samples: Array, radius: int, tolerances: Array, sums: Array, planes: Array) -> None:
    """Fits each node's plane to the samples around it that lie near its own surface.

    Args:
        samples: (SAMPLES, rows + 2 * radius, columns + 2 * radius).
        radius: In nodes.
        tolerances: For each iteration, the distance from the plane in px at which a sample has no weight.
        sums: WORK floats.
        planes: (PLANE, rows, columns).
    """
    _, rows, columns = planes.shape
    for y in range(rows):
        for x in range(0, columns, _RUN):
            count = min(_RUN, columns - x)
            for node in range(count):
                _start(samples, y + radius, x + node + radius, planes, y, x + node)
            for tolerance in tolerances:
                _add_samples(samples, planes, radius, y, x, count, tolerance, sums)
                for node in range(count):
                    _solve(sums, node, radius, planes, y, x + node)


CORNERS = 4
# What `blend` gives for each pixel, beside the offset.
FITS = 0
BIASES = 1
BLENDED = 2


@inline
def _spread(planes: Array, row: int, step: int, corners: Array) -> None:
    """Writes, for each pixel between two rows of nodes, the planes of the four nodes around it.

    Args:
        planes: (PLANE, rows, columns). Node 0 lies half a step before the first pixel, on both axes.
        row: The upper row of nodes.
        step: Pixels between nodes, a power of two.
        corners: (CORNERS, PLANE, width). VALUE is at the pixel's column, DOWN is for each px, and ACROSS
            holds the weight by the distance along the row.
    """
    width = corners.shape[2]
    inverse = _F(1 / step)
    for corner in range(CORNERS):
        y = row + corner // 2
        side = corner % 2
        for node in range(width // step + 1):
            value = planes[VALUE, y, node + side]
            across = planes[ACROSS, y, node + side]
            down = planes[DOWN, y, node + side] * inverse
            fitted = planes[FIT, y, node + side]
            bias = planes[BIAS, y, node + side]
            start = node * step - step // 2
            for x in range(max(start, 0), min(start + step, width)):
                at = np.uint64(x)
                u = _F(x - start - side * step) * inverse
                corners[corner, VALUE, at] = value + u * across
                corners[corner, ACROSS, at] = _F(1.05) - abs(u)
                corners[corner, DOWN, at] = down
                corners[corner, FIT, at] = fitted
                corners[corner, BIAS, at] = bias


@inline
def _corner(
    corners: Array, corner: int, x: int, v: np.float32, share: np.float32, own: np.float32
) -> tuple[np.float32, np.float32]:
    """Returns the weight of one node's plane at a pixel `v` rows below it, and its offset from `own`."""
    offset = corners[corner, VALUE, x] + v * corners[corner, DOWN, x] - own
    apart = _F(1) + offset * offset
    return corners[corner, ACROSS, x] * share / (apart * apart), offset


@inline
def _mixed(corners: Array, field: int, x: int, weights: tuple[np.float32, ...]) -> np.float32:
    """Returns the weighted sum of one field of a pixel's four planes."""
    upper = weights[0] * corners[0, field, x] + weights[1] * corners[1, field, x]
    return _F(upper + weights[2] * corners[2, field, x] + weights[3] * corners[3, field, x])


@routine
def _blend_row(
    corners: Array, below: int, step: int, disparity: Array, offsets: Array, blended: Array
) -> None:
    """Does the work of `blend` for a row that lies `below` rows under the upper nodes."""
    lower_share = _F(0.05) + _F(below) / _F(step)
    upper_share = _F(1.1) - lower_share
    for x in range(corners.shape[2]):
        own = _F(disparity[x]) * _F(1 / SUBPIXEL)
        w0, offset0 = _corner(corners, 0, x, _F(below), upper_share, own)
        w1, offset1 = _corner(corners, 1, x, _F(below), upper_share, own)
        w2, offset2 = _corner(corners, 2, x, _F(below - step), lower_share, own)
        w3, offset3 = _corner(corners, 3, x, _F(below - step), lower_share, own)
        inverse = _F(1) / (w0 + w1 + w2 + w3 + _F(1e-12))
        offset = (w0 * offset0 + w1 * offset1 + w2 * offset2 + w3 * offset3) * inverse
        offsets[x] = np.int32(np.rint(offset * _F(SUBPIXEL)))
        blended[FITS, x] = _mixed(corners, FIT, x, (w0, w1, w2, w3)) * inverse
        blended[BIASES, x] = _mixed(corners, BIAS, x, (w0, w1, w2, w3)) * inverse


@kernel("void(f4[:,:,::1], i8, i8, i4[:,::1], i8, i8, f4[:,:,::1], i8, i4[:,:,::1], f4[:,:,::1])")
def blend(
    planes: Array,
    step: int,
    first_row: int,
    filtered: Array,
    top: int,
    left: int,
    corners: Array,
    candidate: int,
    offsets: Array,
    blended: Array,
) -> None:
    """Blends the four planes around each pixel of a strip. Those near the pixel's own disparity count most.

    Args:
        planes: (PLANE, rows, columns). Node 0 lies half a step before the first pixel, on both axes.
        step: Pixels between nodes.
        first_row: The strip's first row, counted from that pixel.
        filtered: The pixels' own disparities, in SUBPIXEL steps.
        top: The strip's first row in `filtered`.
        left: Its first column there.
        corners: (CORNERS, PLANE, width), as work space.
        candidate: Where in `offsets` to write.
        offsets: (rows, CANDIDATES, width). Gets the blended plane less `filtered`.
        blended: (rows, BLENDED, width). Gets the blended FIT and BIAS.
    """
    for row in range(len(offsets)):
        nodes, below = divmod(first_row + row + step // 2, step)
        if row == 0 or below == 0:
            _spread(planes, nodes, step, corners)
        _blend_row(corners, below, step, filtered[top + row, left:], offsets[row, candidate], blended[row])
