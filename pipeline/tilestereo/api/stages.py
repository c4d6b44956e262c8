"""The list of stages that a match runs once the survey has frozen its plan."""

from collections.abc import Sequence

from tilestereo.runtime.stage import AnyStage
from tilestereo.stereo.matching.stage import matching_stage
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.refine.stage import DepthOrderStage, RefineStage, SolvedViews


def solving_stages(plan: MatchPlan, after: Sequence[AnyStage] = ()) -> tuple[SolvedViews, DepthOrderStage]:
    """Returns new stages for all that comes before the refinement."""
    left = matching_stage(plan, "left", after)
    right = None
    if plan.settings.solver.right_passes:
        # One view at a time, so that scratch holds the messages of only one.
        right = matching_stage(plan, "right", after=[left])
    views = SolvedViews(plan, left, right)
    return views, DepthOrderStage(views)


def match_stages(plan: MatchPlan) -> list[AnyStage]:
    """Returns new stages for a plan. The store lists their layers in this order."""
    views, order = solving_stages(plan)
    refine = RefineStage(views, order)
    return [
        *views.stages,
        order,
        refine,
    ]
