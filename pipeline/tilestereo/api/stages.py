"""The list of stages that a match runs once the survey has frozen its plan."""

from collections.abc import Sequence

from tilestereo.runtime.stage import AnyStage
from tilestereo.stereo.descriptor.stage import describing_stages
from tilestereo.stereo.matching.stage import matching_stage
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.refine.stage import DepthOrderStage, RefineStage, SolvedViews
from tilestereo.stereo.window import leave_out_the_rest


def solving_stages(plan: MatchPlan, after: Sequence[AnyStage] = ()) -> tuple[list[AnyStage], RefineStage]:
    """Returns new stages for all that comes before the refinement, and the refinement that follows them."""
    describing = describing_stages(plan)
    left = matching_stage(plan, "left", after, describing=describing)
    right = None
    if plan.settings.solver.right_passes:
        # Side by side, each view fills the other's pauses, but scratch holds the messages of both.
        before_right = [left] if plan.saves_space else after
        right = matching_stage(plan, "right", before_right, describing=describing)
        left.shares_workspace_with = [right]
        right.shares_workspace_with = [left]
    views = SolvedViews(plan, left, right)
    order = DepthOrderStage(views)
    if plan.window:
        leave_out_the_rest(plan.window, views, order, describing)
        views = SolvedViews(plan, left, right, area=plan.window)
    return [*describing, *views.stages, order], RefineStage(views, order)


def match_stages(plan: MatchPlan) -> list[AnyStage]:
    """Returns new stages for a plan. The store lists their layers in this order."""
    solving, refine = solving_stages(plan)
    return [
        *solving,
        refine,
    ]
