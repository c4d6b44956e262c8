"""Checks the rows of a pair under one rectification."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.plan import RawPlan
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.stereo.plan import PairGeometry
from tilestereo.stereo.survey.run import Survey

_FEWEST_TIES = 12  # that show more than a plane
_FITS = 4  # of the plane, each without the outliers of the one before
_OUTLIER = 3  # times the median residual


class Rows(NamedTuple):
    """What the survey has found of a rectified pair's rows."""

    plan: RawPlan  # with its geometry
    bend: float  # px: what is left of the row error without its plane

    @property
    def geometry(self) -> PairGeometry:
        """That of the plan."""
        assert self.plan.geometry
        return self.plan.geometry


def checked_rows(plan: RawPlan, scheduler: Scheduler, storage: Storage) -> Rows:
    """Runs the survey of a rectified pair as far as its geometry, without refusing it."""
    survey = Survey(plan)
    scheduler.run(survey.geometry_stages, storage)
    geometry = survey.geometry(may_refuse=False)
    ties = survey.ties()
    bend = _bend(ties) if len(ties) >= _FEWEST_TIES else geometry.row_error
    return Rows(plan.with_geometry(geometry), bend)


def _bend(ties: Array) -> float:
    """Returns the distance from their plane within which three quarters of the tie points' offsets lie.

    A rig that has drifted in pitch, roll or focus tilts that plane, whereas a wrong lens or yaw bends it.
    """
    ys, xs, offsets, _ = ties.T
    design = np.column_stack([ys, xs, np.ones(len(ties))])
    is_kept = np.ones(len(ties), bool)
    for _ in range(_FITS):
        residuals = np.abs(offsets - design @ np.linalg.lstsq(design[is_kept], offsets[is_kept])[0])
        is_kept = residuals <= _OUTLIER * np.median(residuals)
    return round(float(np.quantile(residuals, 0.75)), 3)
