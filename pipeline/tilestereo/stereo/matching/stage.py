"""The stage that solves one view, with `mrf`'s tiles and rounds."""

from collections.abc import Sequence

from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.tiled.stage import SolveStage
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime.stage import AnyStage
from tilestereo.stereo.matching.problem import MatchingProblem
from tilestereo.stereo.plan import MatchPlan, View


def matching_stage(
    plan: MatchPlan, view: View, after: Sequence[AnyStage] = (), windows: LabelWindows | None = None
) -> SolveStage:
    """Returns the solve of one view. Without `windows`, cells have the label windows of the plan."""
    settings = plan.settings
    problem = MatchingProblem(plan, view, windows)
    tolerance = Tolerance(settings.exchange.threshold, settings.exchange.share)
    tiling = Tiling.choose(
        plan.tiles(view), problem.schedule, problem.passes, plan.rounds, settings.overlap, tolerance
    )
    return SolveStage(f"solve-{view}", problem, tiling, after)
