"""From two raw images in scratch to their rectification."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.framing import Turned, with_shared_rows
from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.ties import tuning
from tilestereo.cameras.ties.rows import Rows, fit_rows
from tilestereo.cameras.ties.stage import TieStage, windows_around
from tilestereo.errors import GeometryError
from tilestereo.grid import Box, Shape
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.plan import VIEWS, View

_CORNERS = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])
_FLAT = "the views show no parallax: they were taken from one place, or the scene is flat"


class Tied(NamedTuple):
    """What the tie points give."""

    rectification: Rectification
    ties: int  # how many agree
    warnings: list[str]


class _Units(NamedTuple):
    """The middle of each image and half its diagonal, in which `Rows` measures. Each is (4, 1)."""

    middles: Array
    lengths: Array

    @classmethod
    def of(cls, shapes: Sequence[Shape]) -> "_Units":
        """Returns those of both images."""
        sides = np.array(shapes)[:, ::-1]
        return cls((sides.reshape(4, 1) - 1) / 2, np.hypot(*sides.T).repeat(2)[:, None] / 2)

    def lens(self, side: int, distortion: float) -> Lens:
        """Returns the lens whose rays are `Rows.rays`, for LEFT (0) or RIGHT (1)."""
        x, y = self.middles[2 * side : 2 * side + 2, 0]
        length = self.lengths[2 * side, 0]
        matrix = as_matrix(np.array([length, 0, x, 0, length, y, 0, 0, 1]))
        return Lens(model="division", matrix=matrix, parameters=(distortion,))


def rectify(copies: Sequence[ImageCopy], scheduler: Scheduler, storage: Storage) -> Tied:
    """Finds tie points between both views' copies, and the rectification that puts them in line.

    Raises:
        GeometryError: They are too few, or the camera has moved towards the scene.
    """
    shapes = [copy.units.shape for copy in copies]
    units = _Units.of(shapes)

    def searched(stage: TieStage) -> tuple[Array, float]:
        """Returns a stage's tie points, and their noise in the view whose searched pixels are larger."""
        scheduler.run([stage], storage)
        factors = np.array([window.factor for window in stage.windows[0]])
        noise = tuning.NOISE * (factors / units.lengths[::2, 0]).max()
        return (stage.ties() - units.middles) / units.lengths, noise

    overviews = TieStage(copies)
    ties, noise = searched(overviews)
    rows = fit_rows(ties, noise)
    inliers = _agreeing(rows, ties, noise)
    if rows is None or inliers.shape[1] < tuning.FEWEST_INLIERS:
        raise GeometryError(
            f"--rectify found too few tie points: {inliers.shape[1]} agree, and it needs "
            f"{tuning.FEWEST_INLIERS}; the views must show the same textured scene, from similar angles"
        )
    if min(window.factor for window in overviews.windows[0]) > 1:
        scale = units.lengths[2, 0] / units.lengths[0, 0] / np.hypot(*rows.right_homography()[0, :2])
        windows = windows_around(inliers * units.lengths + units.middles, copies, scale)
        fine, fine_noise = searched(TieStage(copies, windows))
        fine = _agreeing(rows, fine, 2 * noise)
        fine_rows = fit_rows(fine, fine_noise)
        if fine_rows and (fine := _agreeing(fine_rows, fine, fine_noise)).shape[1] >= inliers.shape[1] / 4:
            rows = fine_rows
            inliers = fine
    return _framed(rows, inliers, units, shapes)


def _agreeing(rows: Rows | None, ties: Array, noise: float) -> Array:
    """Returns those of (4, n) ties that are in line."""
    return ties[:, np.abs(rows.errors(ties)) <= tuning.INLIER * noise] if rows else ties[:, :0]


def _right_homography(rows: Rows, columns: Array, points: Array) -> tuple[Array, Array]:
    """Chooses the first row of RIGHT's homography, which the epipolar geometry leaves open.

    Args:
        rows: The other two.
        columns: (n,), of the tie points in the rectified LEFT.
        points: (2, n), the same in the raw RIGHT.

    Returns:
        The homography, and the (n,) disparities beside the scene's main plane.
    """
    homography = rows.right_homography()
    rays = rows.rays(points)
    design = (rays / (homography[2] @ rays)).T
    kept = np.ones(len(columns), bool)
    for _ in range(2):  # the second time without the false ties that lie on their row
        level = np.linalg.lstsq(design[kept], columns[kept])[0]
        parallax = columns - design @ level
        kept = np.abs(parallax) <= np.percentile(np.abs(parallax), tuning.PLANE_PERCENT)
    slope = level[:2] - level[2] * homography[2, :2] - homography[0, :2]
    if np.hypot(*slope) > tuning.STEEPEST_PLANE * np.hypot(*homography[0, :2]):
        homography[0] = level
    # The disparities then start near zero.
    homography[0] += homography[2] * np.percentile(columns - design @ homography[0], tuning.STRAY_PERCENT)
    return homography, parallax


def _framed(rows: Rows, ties: Array, units: _Units, shapes: Sequence[Shape]) -> Tied:
    """Returns the rectification at LEFT's scale, of what both views show."""
    left = rows.left_homography()
    columns, _, weights = left @ rows.rays(ties[:2])
    right, parallax = _right_homography(rows, columns / weights, ties[2:])
    length = units.lengths[0, 0]
    turned: dict[View, Turned] = {}
    for side, homography in enumerate([left, right]):
        corners = _CORNERS * (units.middles / units.lengths)[2 * side : 2 * side + 2]
        if (homography[2] @ Rows(*rows[:-1]).rays(corners)).min() < 1 / tuning.MOST_PERSPECTIVE:
            raise GeometryError(
                "--rectify cannot make rows of these views: the camera has moved towards the scene, or "
                "turned too far; take the second view from a step to the side"
            )
        in_pixels = np.diag([length, length, 1]) @ homography
        turned[VIEWS[side]] = Turned(shapes[side], units.lens(side, rows.distortion), in_pixels)

    boxes = with_shared_rows({view: each.extent(tuning.FURTHEST * length) for view, each in turned.items()})
    relief = length * np.ptp(np.percentile(parallax, [100 - tuning.PLANE_PERCENT, tuning.PLANE_PERCENT]))
    right_columns, _, right_weights = right @ rows.rays(ties[2:])
    widest = length * np.percentile(
        columns / weights - right_columns / right_weights, 100 - tuning.STRAY_PERCENT
    )
    spare = round(2 * widest + tuning.SPARE_WIDTH * shapes[0][1])
    box = boxes["left"].clipped(boxes["right"]).grown(0, spare).clipped(Box.around(boxes.values()))
    rectification = Rectification.of({view: each.within(box) for view, each in turned.items()})
    return Tied(rectification, ties.shape[1], [_FLAT] if relief < tuning.LEAST_PARALLAX else [])
