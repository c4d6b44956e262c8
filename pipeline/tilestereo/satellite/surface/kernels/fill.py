"""Finds stray heights, and fills holes. `surface.fill` has the method.

Heights are float32 (rows, columns) in metres, with NaN in holes. Slopes are as `fill.slopes_of` gives
them.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface import tuning
from tilestereo.satellite.surface.tuning import BLOCK
from tilestereo.simd.jit import inline, kernel

# Rows and columns of one step of each ray. Opposite rays follow each other.
_RAYS = (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)
_RAY_COUNT = len(_RAYS)
_APART = tuning.STRAY_DISTANCE


@kernel("void(f4[:,::1], f4[:,:,::1], f4, f4[:,::1], f4[:,::1])")
def drop_strays(heights: Array, slopes: Array, tolerance: np.float32, work: Array, kept: Array) -> None:
    """Copies to `kept` those heights with which enough of eight neighbours agree, but for the outer cells.

    `work` is float32 (4, columns).
    """
    rows, columns = heights.shape
    inner = columns - 2 * _APART
    down = work[0, _APART:]
    across = work[1, _APART:]
    allowed = work[2, _APART:]
    agreeing = work[3]
    for y in range(_APART, rows - _APART):
        if y == _APART or y % BLOCK == 0:
            for x in range(columns):
                work[0, x] = slopes[0, y // BLOCK, x // BLOCK]
                work[1, x] = slopes[1, y // BLOCK, x // BLOCK]
                work[2, x] = max(tolerance, tuning.RUGGED_TOLERANCE * slopes[2, y // BLOCK, x // BLOCK])
        own = heights[y, _APART:]
        for x in range(inner):
            agreeing[x] = 0
        for step_down, step_across in _RAYS:
            other = heights[y + _APART * step_down, _APART + _APART * step_across :]
            rows_away = np.float32(_APART * step_down)
            columns_away = np.float32(_APART * step_across)
            for x in range(inner):
                expected = own[x] + down[x] * rows_away + across[x] * columns_away
                agreeing[x] += np.float32(abs(other[x] - expected) < allowed[x])
        result = kept[y, _APART:]
        for x in range(inner):
            result[x] = own[x] if agreeing[x] >= tuning.LEAST_AGREEING else np.float32(np.nan)


@inline
def _slope_at(slopes: Array, y: int, x: int) -> float:
    """Returns one component of the slope, bilinear between the blocks' middles, away from the outer ones."""
    row, down = divmod(y - BLOCK // 2, BLOCK)
    column, across = divmod(x - BLOCK // 2, BLOCK)
    upper = slopes[row, column] * (BLOCK - across) + slopes[row, column + 1] * across
    lower = slopes[row + 1, column] * (BLOCK - across) + slopes[row + 1, column + 1] * across
    return float(upper * (BLOCK - down) + lower * down) / BLOCK**2


@inline
def _cast_rays(
    heights: Array, down: float, across: float, y: int, x: int, reach: int, met: Array
) -> tuple[int, bool]:
    """Lists in `met`, lowest first, each height that a cell's rays meet, carried along the slope to the cell.

    Returns:
        How many there are, and whether two opposite rays are among them.
    """
    reach = min(reach, y, x, heights.shape[0] - 1 - y, heights.shape[1] - 1 - x)
    count = 0
    is_enclosed = False
    last_hit = -1
    for ray in range(_RAY_COUNT):
        rows, columns = _RAYS[ray]
        for steps in range(1, reach + 1):
            height = heights[np.uint64(y + steps * rows), np.uint64(x + steps * columns)]
            if height != height:
                continue
            height -= steps * (rows * down + columns * across)
            place = count
            while place and met[place - 1, 0] > height:
                met[place, 0] = met[place - 1, 0]
                met[place, 1] = met[place - 1, 1]
                place -= 1
            met[place, 0] = height
            met[place, 1] = 1 / (steps * steps * (rows * rows + columns * columns))
            count += 1
            is_enclosed |= ray % 2 == 1 and last_hit == ray - 1
            last_hit = ray
            break
    return count, is_enclosed


@inline
def _from_rays(met: Array, tolerance: np.float32, slope: float, cell: np.float32) -> tuple[float, float]:
    """Returns the height for a cell on ground of this slope, and the RMS difference of its sorted rays."""
    total = 0.0
    for ray in range(len(met)):
        total += met[ray, 1]
    lowest = 0
    below = met[0, 1]
    while below < tuning.LOW_SHARE * total:
        lowest += 1
        below += met[lowest, 1]
    weight = 0.0
    offset = 0.0
    squares = 0.0
    mean = 0.0
    for ray in range(len(met)):
        difference = met[ray, 0] - met[lowest, 0]
        mean += met[ray, 1] * difference / total
        squares += met[ray, 1] * difference * difference
        if abs(difference) < tolerance:
            weight += met[ray, 1]
            offset += met[ray, 1] * difference
    doubt = np.sqrt(squares / total)
    gentle, steep = tuning.STEEP_SLOPES
    is_hillside = min(max((slope - gentle) / (steep - gentle), 0), 1)
    distance = cell * np.sqrt(len(met) / total)
    share_of_mean = is_hillside / (1 + (doubt / (tuning.WALL_SLOPE * distance)) ** 4)
    return met[lowest, 0] + (1 - share_of_mean) * offset / weight + share_of_mean * mean, doubt


@kernel("void(f4[:,::1], f4[:,:,::1], b1[:,::1], f4, f4, f4[:,::1], f4[:,::1], f4[:,::1])")
def fill_holes(
    heights: Array,
    slopes: Array,
    is_void: Array,
    tolerance: np.float32,
    cell: np.float32,
    met: Array,
    filled: Array,
    doubt: Array,
) -> None:
    """Gives cells in holes, but for those of the outer blocks, a height from eight rays.

    Args:
        heights, slopes: See above.
        is_void: For each block, whether it is in or beside a large hole. There only pinholes are filled.
        tolerance: The metres within which heights belong to one surface.
        cell: The metres along its side.
        met: float32 (8, 2), for work.
        filled: Like `heights`: is given the new heights.
        doubt: Is given the RMS about each of them of what its rays have met.
    """
    rows, columns = heights.shape
    for y in range(BLOCK, rows - BLOCK):
        for x in range(BLOCK, columns - BLOCK):
            if heights[y, x] == heights[y, x]:
                continue
            in_void = is_void[y // BLOCK, x // BLOCK]
            if in_void and not _has_rim_in_row(heights[y], x):  # which spares most of a void its rays
                continue
            reach = tuning.PINHOLE_REACH if in_void else tuning.FILL_REACH
            down = _slope_at(slopes[0], y, x)
            across = _slope_at(slopes[1], y, x)
            count, is_enclosed = _cast_rays(heights, down, across, y, x, reach, met)
            if count == _RAY_COUNT or (is_enclosed and not in_void):
                filled[y, x], doubt[y, x] = _from_rays(
                    met[:count], tolerance, _slope_at(slopes[2], y, x) / float(cell), cell
                )


@inline
def _has_rim_in_row(row: Array, x: int) -> bool:
    """Returns whether a cell's ray to the right would meet a height within the reach of a pinhole."""
    has_rim = False
    for steps in range(1, tuning.PINHOLE_REACH + 1):
        has_rim |= row[np.uint64(x + steps)] == row[np.uint64(x + steps)]
    return has_rim
