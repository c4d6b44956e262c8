"""A z-buffer rasteriser in homogeneous coordinates, which needs no clipping (Olano and Greer, 1997)."""

import math

from tilestereo.arrays import Array
from tilestereo.simd.jit import kernel

OVERLAP = 1e-6  # samples by which spans are widened, so that rounding leaves no crack between triangles


@kernel("void(f4[:,:,::1], f8[:,::1], i8, i8, f8[:,::1], f8[:,:,::1], i4[:,::1])")
def set_up(
    corners: Array, matrix: Array, height: int, width: int, work: Array, planes: Array, rows: Array
) -> None:
    """Projects triangles.

    Args:
        corners: float32 (triangles, 3 corners, 3).
        matrix: float64 (4, 4): takes a point to (x w, y w, w, nearness w).
        height: The rows of samples.
        width: The columns of samples.
        work: float64 (3, 4).
        planes: float64 (triangles, 4, 3). Filled with the coefficients of (x, y, 1) in each corner's
            barycentric weight over w, and in the nearness.
        rows: int32 (triangles, 2). Filled with the first row and the end row that the triangle may cover.
    """
    for index in range(len(corners)):
        left = top = math.inf
        right = bottom = -math.inf
        in_front = 0
        for corner in range(3):
            x, y, z = corners[index, corner, 0], corners[index, corner, 1], corners[index, corner, 2]
            for row in range(4):
                work[corner, row] = (
                    matrix[row, 0] * x + matrix[row, 1] * y + matrix[row, 2] * z + matrix[row, 3]
                )
            if work[corner, 2] > 0:
                in_front += 1
                x, y = work[corner, 0] / work[corner, 2], work[corner, 1] / work[corner, 2]
                left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        if 0 < in_front < 3:
            left, right, top, bottom = 0.0, width, 0.0, height
        rows[index, 0] = rows[index, 1] = 0
        if right < 0 or left > width or bottom < 0 or top > height:
            continue
        for corner in range(3):
            a, b = (corner + 1) % 3, (corner + 2) % 3
            for axis in range(3):
                i, j = (axis + 1) % 3, (axis + 2) % 3
                planes[index, corner, axis] = work[a, i] * work[b, j] - work[a, j] * work[b, i]
        determinant = 0.0
        for axis in range(3):
            determinant += planes[index, 0, axis] * work[0, axis]
        if abs(determinant) < 1e-9:
            continue
        for axis in range(3):
            planes[index, 3, axis] = 0
            for corner in range(3):
                planes[index, corner, axis] /= determinant
                planes[index, 3, axis] += planes[index, corner, axis] * work[corner, 3]
        rows[index, 0] = math.ceil(max(top - OVERLAP, 0.0))
        rows[index, 1] = math.floor(min(bottom + OVERLAP, height - 1.0)) + 1


@kernel("void(f8[:,:,::1], i4[:,::1], b1[::1], f4[:,::1], i4[:,::1])")
def fill(planes: Array, rows: Array, is_drawn: Array, nearness: Array, owners: Array) -> None:
    """Writes each drawn triangle's nearness and index into the samples at which it is the nearest so far."""
    width = nearness.shape[1]
    for index in range(len(planes)):
        if not is_drawn[index]:
            continue
        for y in range(rows[index, 0], rows[index, 1]):
            first, last = 0.0, width - 1.0
            for corner in range(3):
                slope = planes[index, corner, 0]
                start = planes[index, corner, 1] * y + planes[index, corner, 2]
                if slope > 0:
                    first = max(first, -start / slope - OVERLAP)
                elif slope < 0:
                    last = min(last, -start / slope + OVERLAP)
                elif start < 0:
                    last = -1.0
            if first > last:
                continue
            begin, end = math.ceil(first), math.floor(last) + 1
            slope = planes[index, 3, 0]
            start = slope * begin + planes[index, 3, 1] * y + planes[index, 3, 2]
            span, span_owners = nearness[y, begin:end], owners[y, begin:end]
            for x in range(len(span)):
                value = start + slope * x
                if value > span[x]:
                    span[x] = value
                    span_owners[x] = index
