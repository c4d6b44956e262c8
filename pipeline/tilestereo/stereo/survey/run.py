"""Runs the survey's stages side by side, and completes a plan from what they find."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import GeometryError
from tilestereo.limits import MAX_LABELS
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.stereo.plan import VIEWS, MatchPlan, PairGeometry, RangeEstimate, possible_part
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.survey.range_stage import RangeStage, WindowsStage
from tilestereo.stereo.survey.stage import GeometryStage, StrengthStage


class Survey:
    """The stages that find a pair's geometry, strength and range. What a frozen plan has already is kept.

    They leave any local label windows in scratch.
    """

    def __init__(self, plan: MatchPlan, threads: int = 1) -> None:
        self._geometry = GeometryStage(plan)
        self._strength = StrengthStage(self._geometry)
        self._range = RangeStage(self._geometry)
        self._windows = [WindowsStage(self._range, view, threads) for view in VIEWS]
        self.geometry_stages: list[AnyStage] = [self._geometry, self._strength]
        self.stages: list[AnyStage] = [*self.geometry_stages, self._range, *self._windows]

    def geometry(self, may_refuse: bool = True) -> PairGeometry:
        """Returns the pair's geometry, once `geometry_stages` have ended.

        Raises:
            GeometryError: the pair is not rectified, or its views are unrelated, and it `may_refuse`.
        """
        geometry = self._geometry.plan.geometry
        assert geometry
        if self._geometry.refuses and may_refuse:
            raise GeometryError(f"{geometry.refusal}; --force matches it all the same")
        return geometry.model_copy(update=self._strength.measured)

    def ties(self) -> Array:
        """Returns the rows of `ChunkEvidence.ties` of all chunks, once `geometry_stages` have ended."""
        return np.concatenate([chunk.ties for _, chunk in sorted(self._geometry.results.items())])

    def completed(self) -> MatchPlan:
        """Returns the plan with all that `stages` have found. It may need a smaller tile to fit its memory.

        Raises:
            GeometryError: as `geometry` does.
        """
        plan = self._geometry.plan.with_geometry(self.geometry())
        if plan.settings.range or plan.range_estimate:
            return plan
        return plan.with_range(self._local_windows() or self._one_window(plan))

    def _local_windows(self) -> RangeEstimate | None:
        """Returns the estimate with a label window for each cell, if those were made and save enough."""
        chosen = [part for stage in self._windows for part in stage.results.values()]
        if not chosen:
            return None
        low, high = self._range.one_window
        all_labels = sum(part.labels for part in chosen)
        all_cells = sum(part.cells for part in chosen)
        if high - low + 1 <= min(tuning.LITTLE_SAVED * all_labels / all_cells, MAX_LABELS):
            return None
        return RangeEstimate(
            range=(min(part.low for part in chosen), max(part.high for part in chosen)),
            labels=max(part.widest for part in chosen),
            local=True,
        )

    def _one_window(self, plan: MatchPlan) -> RangeEstimate:
        """Returns the estimate that gives every cell the possible part of one window."""
        low, high = possible_part(self._range.one_window, plan.shapes)
        return RangeEstimate(range=(low, high), labels=high - low + 1, local=False)


def survey(plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> MatchPlan:
    """Runs the `Survey` of one pair, and returns its `completed` plan."""
    pair = Survey(plan, scheduler.executor.threads())
    scheduler.run(pair.stages, storage)
    return pair.completed()


def possible_stages(plan: MatchPlan) -> list[AnyStage]:
    """Returns the stages that the survey may run, for their resources and kernels."""
    return Survey(plan).stages
