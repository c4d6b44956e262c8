"""The stage that solves one view, with `mrf`'s tiles and rounds."""

from collections.abc import Sequence

from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.tiled.stage import SolveStage
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime.stage import AnyStage, Need
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.matching.problem import MatchingProblem
from tilestereo.stereo.plan import MatchPlan, View


class _MatchingStage(SolveStage):
    """A solve whose tiles also wait for their descriptors, if stages make any."""

    describing: Sequence[AnyStage] = ()
    reach = 0  # the columns between a pixel and the farthest that it can meet in the other view

    def needs(self, tile: int) -> list[Need]:
        """Returns the tiles that must send first, and the descriptors that the tile can meet."""
        needs = super().needs(tile)
        if self.describing and not self.tiles_by_round:
            met = self.tiling.window(tile).grown(0, self.reach)
            needs += [Need(stage, met) for stage in self.describing]
        return needs


def matching_stage(
    plan: MatchPlan,
    view: View,
    after: Sequence[AnyStage] = (),
    windows: LabelWindows | None = None,
    describing: Sequence[AnyStage] = (),
) -> SolveStage:
    """Returns the solve of one view.

    Args:
        plan: of the match.
        view: the one to solve.
        after: the stages that must have ended before it starts.
        windows: the cells' label windows, in place of those of the plan.
        describing: the stages that make the descriptors, which the learned cost needs.
    """
    settings = plan.settings
    problem = MatchingProblem(plan, view, windows)
    tolerance = Tolerance(settings.exchange.threshold, settings.exchange.share)
    tiling = Tiling.choose(
        plan.tiles(view), problem.schedule, problem.passes, plan.rounds, settings.overlap, tolerance
    )
    stage = _MatchingStage(f"solve-{view}", problem, tiling, after)
    stage.describing = describing
    stage.reach = max(map(abs, plan.searched)) + LANES
    return stage
