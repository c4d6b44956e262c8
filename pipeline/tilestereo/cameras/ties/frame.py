"""From the fitted rows to the rectified images: RIGHT's columns, and the part that both views show."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.framing import Turned, with_shared_rows
from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.ties import tuning
from tilestereo.cameras.ties.rows import Rows
from tilestereo.errors import GeometryError
from tilestereo.grid import Box, Shape
from tilestereo.stereo.plan import VIEWS

_CORNERS = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])


class Units(NamedTuple):
    """How `Rows` measures one image: from its middle, in half diagonals."""

    shape: Shape
    middle: Array  # (2, 1): x and y in pixels
    length: float  # in pixels

    @classmethod
    def of(cls, shape: Shape) -> Self:
        """Returns those of an image."""
        height, width = shape
        return cls(shape, np.array([[width - 1], [height - 1]]) / 2, float(np.hypot(width, height)) / 2)

    def lens(self, distortion: float) -> Lens:
        """Returns the lens whose rays are `Rows.rays`."""
        x, y = self.middle[:, 0]
        matrix = as_matrix(np.array([self.length, 0, x, 0, self.length, y, 0, 0, 1]))
        return Lens(model="division", matrix=matrix, parameters=(distortion,))


class _Columns(NamedTuple):
    """RIGHT's whole homography, and what it leaves of (n,) tie points."""

    homography: Array
    disparities: Array
    parallax: Array  # beside the scene's main plane


def _columns(rows: Rows, ties: Array) -> _Columns:
    """Chooses the first row of RIGHT's homography, which the epipolar geometry leaves open."""
    left = rows.left_homography() @ rows.rays(ties[:2])
    columns = left[0] / left[2]
    homography = rows.right_homography()
    rays = rows.rays(ties[2:])
    design = (rays / (homography[2] @ rays)).T
    kept = np.ones(len(columns), bool)
    for _ in range(2):  # the second time without the false ties that lie on their row
        level = np.linalg.lstsq(design[kept], columns[kept])[0]
        parallax = columns - design @ level
        kept = np.abs(parallax) <= np.percentile(np.abs(parallax), tuning.PLANE_PERCENT)
    slope = level[:2] - level[2] * homography[2, :2] - homography[0, :2]
    if np.hypot(*slope) > tuning.STEEPEST_PLANE * np.hypot(*homography[0, :2]):
        homography[0] = level
    disparities = columns - design @ homography[0]
    lowest = np.percentile(disparities, tuning.STRAY_PERCENT)
    homography[0] += lowest * homography[2]
    return _Columns(homography, disparities - lowest, parallax)


def _turned(homography: Array, distortion: float, units: Units, scale: float) -> Turned:
    """Returns a view on the rectified plane, where half a diagonal has `scale` pixels.

    Raises:
        GeometryError: Its epipole lies in the image, or near it.
    """
    corners = np.vstack([_CORNERS * units.middle / units.length, np.ones(4)])
    if (homography[2] @ corners).min() < 1 / tuning.MOST_PERSPECTIVE:
        raise GeometryError(
            "--rectify cannot make rows of these views: the camera has moved towards the scene, or turned "
            "too far; take the second view from a step to the side"
        )
    return Turned(units.shape, units.lens(distortion), np.diag([scale, scale, 1]) @ homography)


def framed(rows: Rows, ties: Array, units: Sequence[Units]) -> tuple[Rectification, float]:
    """Returns the rectification at LEFT's scale, and the pixels of parallax that (4, n) true ties show."""
    scale = units[0].length
    right, disparities, parallax = _columns(rows, ties)
    turned = {
        view: _turned(homography, rows.distortion, own_units, scale)
        for view, homography, own_units in zip(VIEWS, [rows.left_homography(), right], units, strict=True)
    }
    boxes = with_shared_rows({view: each.extent(tuning.FURTHEST * scale) for view, each in turned.items()})
    # What has no tie point may be nearer than all of them.
    nearest = 2 * scale * np.percentile(disparities, 100 - tuning.STRAY_PERCENT)
    spare = round(nearest + tuning.SPARE_WIDTH * units[0].shape[1])
    box = boxes["left"].clipped(boxes["right"]).grown(0, spare).clipped(Box.around(boxes.values()))
    relief = np.ptp(np.percentile(parallax, [100 - tuning.PLANE_PERCENT, tuning.PLANE_PERCENT]))
    return Rectification.of({view: each.within(box) for view, each in turned.items()}), float(scale * relief)
