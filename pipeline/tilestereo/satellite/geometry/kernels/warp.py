"""Interpolates a map between its nodes."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel

NODE_STEP = 64  # pixels between nodes. A scene's curvature then costs under a thousandth of a pixel.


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
