"""NumPy operations on the neighbourhoods of pixels: box filters, and filling from the nearest value."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box


def inner(array: Array, radius: int) -> Array:
    """Returns a view of `array` without `radius` rows and columns on each side."""
    return array[radius : array.shape[0] - radius, radius : array.shape[1] - radius]


def over_square(combine: np.ufunc, padded: Array, radius: int) -> Array:
    """Reduces the square around each pixel to one value.

    Args:
        combine: An associative operation, such as `np.add` or `np.maximum`.
        padded: (height + 2 * radius, width + 2 * radius). Its dtype must hold the result.
        radius: The square has 2 * radius + 1 pixels a side.

    Returns:
        (height, width), of the dtype of `padded`.
    """
    height, width = padded.shape
    flat = padded.ravel()  # as one long row, which is far faster; what wraps around is cut off
    for stride in width, 1:
        result = flat.copy()
        reduced = result[: max(flat.size - 2 * radius * stride, 0)]
        for shift in range(stride, (2 * radius + 1) * stride, stride or 1):
            combine(reduced, flat[shift : shift + reduced.size], out=reduced)
        flat = result
    return flat.reshape(height, width)[: height - 2 * radius, : width - 2 * radius].copy()


def _nearest_known_columns(known: Array) -> Array:
    """Returns the column of the nearest known entry in each entry's row. A tie goes to the left."""
    width = known.shape[1]
    columns = np.arange(width)
    far = 2 * width
    before = np.maximum.accumulate(np.where(known, columns, -far), axis=1)
    after = np.minimum.accumulate(np.where(known, columns, far)[:, ::-1], axis=1)[:, ::-1]
    nearest: Array = np.where(columns - before <= after - columns, before, after)
    return nearest.clip(0, width - 1)


def nearest_known(values: Array, known: Array) -> Array:
    """Returns `values` with each gap filled from the nearest known value in its row.

    A row with no known value copies the nearest row that has one.

    Args:
        values: (height, width).
        known: bool, of the same shape. At least one entry must be true.
    """
    # Each pass works along the rows and then transposes, so the second fills the empty rows.
    for _ in range(2):
        values = np.take_along_axis(values, _nearest_known_columns(known), axis=1).T
        known = np.broadcast_to(known.any(axis=1), values.shape)
    return values


def window_of(image: Array, box: Box, outside: float) -> Array:
    """Returns a copy of a box of an array's first two axes, with the value `outside` beyond the array."""
    inside = box.clipped(Box(0, 0, *image.shape[:2]))
    if inside == box:
        return image[box.slices].copy()
    window = np.empty((*box.shape, *image.shape[2:]), image.dtype)
    if not inside.area:
        window[:] = outside
        return window
    rows, columns = inside.within(box)
    window[: rows.start] = window[rows.stop :] = outside
    window[rows, : columns.start] = window[rows, columns.stop :] = outside
    window[rows, columns] = image[inside.slices]
    return window
