"""Chooses which part of the rectified plane each view shows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.rectification import RawView
from tilestereo.errors import InputError
from tilestereo.grid import Box, Shape
from tilestereo.stereo.plan import View

_POINTS_A_SIDE = 33  # of the raw pixels whose rectified places give a view's extent
_LEAST_SHARED_ROWS = 0.1  # of those of the view that has fewer


class Turned(NamedTuple):
    """A raw image on the rectified plane, whose pixels have no origin yet."""

    raw_shape: Shape
    lens: Lens
    from_ray: Array  # 3 x 3: takes a ray in the raw camera's frame to a place (x, y, 1) on the plane

    def extent(self, reach: float = np.inf) -> Box:
        """Returns the box of the plane that the image covers, up to `reach` pixels from the origin."""
        height, width = self.raw_shape
        pixels = np.mgrid[0 : width - 1 : _POINTS_A_SIDE * 1j, 0 : height - 1 : _POINTS_A_SIDE * 1j]
        places = self.from_ray @ self.lens.rays(pixels.reshape(2, -1))
        in_front = places[:, places[2] > 0]
        if not in_front.size:
            return Box(0, 0, 0, 0)
        # Rounded, so that the last bits of a place at a whole pixel add no row.
        x, y = (in_front[:2] / in_front[2]).clip(-reach, reach).round(3)
        return Box(*map(int, np.floor([y.min(), x.min()])), *map(int, np.ceil([y.max(), x.max()]) + 1))

    def within(self, box: Box) -> RawView:
        """Returns the view that shows a box of the plane."""
        to_plane = np.array([[1, 0, box.left], [0, 1, box.top], [0, 0, 1]])
        to_ray = as_matrix(np.linalg.solve(self.from_ray, to_plane))
        return RawView(shape=box.shape, raw_shape=self.raw_shape, lens=self.lens, to_ray=to_ray)


def with_shared_rows(extents: Mapping[View, Box]) -> dict[View, Box]:
    """Returns each view's box, less the rows that the other lacks.

    Raises:
        InputError: The views have next to no row in common.
    """
    top = max(box.top for box in extents.values())
    bottom = min(box.bottom for box in extents.values())
    if bottom - top <= _LEAST_SHARED_ROWS * min(box.shape[0] for box in extents.values()):
        raise InputError("the two cameras see next to nothing in common")
    return {view: box._replace(top=top, bottom=bottom) for view, box in extents.items()}
