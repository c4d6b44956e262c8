"""Interpolates a map between its nodes, and an image between its pixels."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import NO_DATA

NODE_STEP = 64  # pixels between nodes. A scene's curvature then costs under a thousandth of a pixel.
_BRIGHTEST = 65535


@kernel("void(f4[:,:,:,::1], f4[:,::1], f4[:,:,::1])")
def between_nodes(nodes: Array, third: Array, out: Array) -> None:
    """Evaluates at each pixel the cubic that is bilinear between the nodes.

    Args:
        nodes: float32 (4 powers, outputs, rows, columns). The first lies on the first pixel.
        third: float32 (height, width): the cubic's argument.
        out: float32 (outputs, height, width).
    """
    outputs, height, width = out.shape
    for output in range(outputs):
        for y in range(height):
            row = y // NODE_STEP
            down = np.float32(y % NODE_STEP / NODE_STEP)
            for start in range(0, width, NODE_STEP):
                column = start // NODE_STEP
                constant, constant_slope = _along_row(nodes[0, output], row, column, down)
                linear, linear_slope = _along_row(nodes[1, output], row, column, down)
                square, square_slope = _along_row(nodes[2, output], row, column, down)
                cube, cube_slope = _along_row(nodes[3, output], row, column, down)
                arguments = third[y, start : start + NODE_STEP]
                values = out[output, y, start : start + NODE_STEP]
                for x in range(values.size):
                    across = np.float32(x)
                    value = (cube + cube_slope * across) * arguments[x] + square + square_slope * across
                    value = value * arguments[x] + linear + linear_slope * across
                    values[x] = value * arguments[x] + constant + constant_slope * across


@inline
def _along_row(nodes: Array, row: int, column: int, down: np.float32) -> tuple[np.float32, np.float32]:
    """Returns the value at a cell's left side, a share `down` of the way down it, and its rise a pixel."""
    left = nodes[row, column] + down * (nodes[row + 1, column] - nodes[row, column])
    right = nodes[row, column + 1] + down * (nodes[row + 1, column + 1] - nodes[row, column + 1])
    return left, (right - left) / np.float32(NODE_STEP)


@inline
def _cubic_weights(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Returns the weights of the pixels -1, 0, 1 and 2 for a fraction (Keys, 1981)."""
    half = np.float32(0.5) * t
    rest = np.float32(1) - t
    first = -half * rest * rest
    last = -half * t * rest
    third = t - np.float32(2) * last + first
    return first, np.float32(1) - first - third - last, third, last


@kernel("void(u2[:,::1], f4[:,:,::1], u2[:,::1])")
def sample_cubic(image: Array, pixels: Array, out: Array) -> None:
    """Interpolates an image. The result has NO_DATA wherever one of its 4 x 4 pixels has, or lies outside.

    Args:
        image: uint16.
        pixels: float32 (2, height, width): the rows and columns at which to sample. They may be NaN.
        out: uint16 (height, width).
    """
    rows, columns = image.shape
    flat = image.reshape(-1)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            row = pixels[0, y, x]
            column = pixels[1, y, x]
            if not (1 <= row < rows - 2 and 1 <= column < columns - 2):
                out[y, x] = NO_DATA
                continue
            top = np.int32(row)
            left = np.int32(column)
            down = _cubic_weights(row - np.float32(top))
            a, b, c, d = _cubic_weights(column - np.float32(left))
            total = np.float32(0.5)  # so that the result is rounded
            least = np.uint16(_BRIGHTEST)
            for tap in range(4):
                at = np.uint64((top - 1 + tap) * columns + left - 1)
                first = flat[at]
                second = flat[at + np.uint64(1)]
                third = flat[at + np.uint64(2)]
                last = flat[at + np.uint64(3)]
                least = min(least, min(first, second), min(third, last))
                near = a * np.float32(first) + b * np.float32(second)
                total += down[tap] * (near + (c * np.float32(third) + d * np.float32(last)))
            level = min(max(np.int32(total), NO_DATA + 1), _BRIGHTEST)
            out[y, x] = NO_DATA if least == NO_DATA else level
