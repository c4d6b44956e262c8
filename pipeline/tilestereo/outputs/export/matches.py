"""The layer `matches`: where each pixel and its counterpart lie in the images that were given."""

from collections.abc import Mapping

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.lattice import Lattice
from tilestereo.grid import Box
from tilestereo.outputs.reader import StoreReader
from tilestereo.stereo.plan import View

BANDS = ("x in LEFT", "y in LEFT", "x in RIGHT", "y in RIGHT")


def matches(reader: StoreReader, maps: Mapping[View, Lattice], box: Box, disparity: Array) -> Array:
    """Returns float32 (y, x, 4), which is NaN without a disparity and where it leads out of RIGHT.

    Args:
        reader: The store.
        maps: From each view to its raw image, if they were resampled.
        box: Of the store's pixels.
        disparity: (y, x) in that box.
    """
    rows, columns = np.mgrid[box.moved(*reader.window[:2]).slices]
    right_rows = rows + reader.vertical_offset(box.slices, disparity)
    right_columns = columns - disparity
    height, width = reader.attributes["inputs"]["right"]["shape"]
    known = (right_rows > -1) & (right_rows < height) & (right_columns > -1) & (right_columns < width)
    places: dict[View, tuple[Array, Array]] = {
        "left": (rows[known], columns[known]),
        "right": (right_rows[known], right_columns[known]),
    }
    bands = np.full((*box.shape, len(BANDS)), np.nan, np.float32)
    bands[known] = np.vstack([maps[view].at(y, x) if maps else (x, y) for view, (y, x) in places.items()]).T
    return bands
