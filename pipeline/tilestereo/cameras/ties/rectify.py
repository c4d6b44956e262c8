"""From two raw images in scratch to their rectification."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.ties import tuning
from tilestereo.cameras.ties.frame import Units, framed
from tilestereo.cameras.ties.rows import Rows, fit_rows
from tilestereo.cameras.ties.stage import TieStage, windows_around
from tilestereo.errors import GeometryError
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.stereo.ingest.image_copy import ImageCopy

_FLAT = "the views show no parallax: they were taken from one place, or the scene is flat"


class Tied(NamedTuple):
    """What the tie points give."""

    rectification: Rectification
    ties: int  # how many agree
    warnings: list[str]


def _agreeing(rows: Rows | None, ties: Array, noise: float) -> Array:
    """Returns those of (4, n) ties that are in line."""
    return ties[:, np.abs(rows.errors(ties)) <= tuning.INLIER * noise] if rows else ties[:, :0]


def rectify(copies: Sequence[ImageCopy], scheduler: Scheduler, storage: Storage) -> Tied:
    """Finds tie points between both views' copies, and the rectification that puts them in line.

    Raises:
        GeometryError: They are too few, or the camera has moved towards the scene.
    """
    left, right = units = [Units.of(copy.units.shape) for copy in copies]
    middles = np.vstack([left.middle, right.middle])
    lengths = np.repeat([[left.length], [right.length]], 2, axis=0)

    def searched(stage: TieStage) -> tuple[Array, float]:
        """Returns a stage's tie points, and their noise in the view whose searched pixels are larger."""
        scheduler.run([stage], storage)
        pixel = max(window.factor / each.length for window, each in zip(stage.windows[0], units, strict=True))
        return (stage.ties() - middles) / lengths, tuning.NOISE * pixel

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
        scale = right.length / left.length / np.hypot(*rows.right_homography()[0, :2])
        fine, fine_noise = searched(
            TieStage(copies, windows_around(inliers * lengths + middles, copies, scale))
        )
        fine = _agreeing(rows, fine, 2 * noise)
        fine_rows = fit_rows(fine, fine_noise)
        fine = _agreeing(fine_rows, fine, fine_noise)
        if fine_rows and fine.shape[1] >= tuning.FEWEST_FINE * inliers.shape[1]:
            rows = fine_rows
            inliers = fine

    rectification, parallax = framed(rows, inliers, units)
    return Tied(rectification, inliers.shape[1], [_FLAT] if parallax < tuning.LEAST_PARALLAX else [])
