"""The two loops over all cells that `surface.planes` needs. Heights are float32 (rows, columns)."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface.tuning import PATCH
from tilestereo.simd.jit import kernel

_MIDDLE = (PATCH - 1) / 2
_SPREAD = (PATCH**2 - 1) / 12  # the variance of a row's number in a patch
_LEAST_SHARE = 1e-4  # of the way to a plane: less is only the rounding of sums


@kernel("void(f4[:,::1], f8[:,:,::1])")
def fit_patches(heights: Array, fits: Array) -> None:
    """Gives each patch's mean height, rise a row, rise a column and variance about that plane, or NaN."""
    for row in range(fits.shape[1]):
        for column in range(fits.shape[2]):
            total = down = across = squares = 0.0
            for y in range(PATCH):
                cells = heights[row * PATCH + y, column * PATCH :]
                line = line_across = line_squares = 0.0
                for x in range(PATCH):
                    height = np.float64(cells[x])
                    line += height
                    line_across += height * (x - _MIDDLE)
                    line_squares += height * height
                total += line
                down += line * (y - _MIDDLE)
                across += line_across
                squares += line_squares
            mean = total / PATCH**2
            down /= _SPREAD * PATCH**2
            across /= _SPREAD * PATCH**2
            fits[0, row, column] = mean
            fits[1, row, column] = down
            fits[2, row, column] = across
            fits[3, row, column] = (
                squares / PATCH**2 - mean * mean - _SPREAD * (down * down + across * across)
            )


@kernel("void(f8[:,:,::1], f8[:,::1], f4[:,::1])")
def move_to_planes(moves: Array, reach: Array, heights: Array) -> None:
    """Moves each height part of the way to its plane, with both bilinear between the patches' middles.

    `moves` is (4, patches down, patches across): the share of the way, and times it the plane's height at the
    first cell's corner, its rise a row and its rise a column. A patch's plane does not draw a height that is
    further from it than its `reach`, since that lies beyond a wall.
    """
    for row in range(moves.shape[1] - 1):
        for column in range(moves.shape[2] - 1):
            shares = moves[0, row : row + 2, column : column + 2]
            if max(shares[0, 0], shares[0, 1], shares[1, 0], shares[1, 1]) < _LEAST_SHARE:
                continue
            for down in range(PATCH):
                y = row * PATCH + PATCH // 2 + down
                for across in range(PATCH):
                    x = column * PATCH + PATCH // 2 + across
                    move = 0.0
                    for lower in range(2):
                        for later in range(2):
                            nearness = abs((1 - lower) * PATCH - down - 0.5) * abs(
                                (1 - later) * PATCH - across - 0.5
                            )
                            own = moves[:, row + lower, column + later]
                            plane = own[1] + own[2] * (y + 0.5) + own[3] * (x + 0.5)
                            pull = plane - own[0] * heights[y, x]
                            if abs(pull) <= own[0] * reach[row + lower, column + later]:
                                move += nearness * pull
                    heights[y, x] += move / PATCH**2
