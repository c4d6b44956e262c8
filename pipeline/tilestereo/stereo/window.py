"""A match of only a window of LEFT. Its stages keep the whole pair's coordinates, and leave tiles out."""

from collections.abc import Sequence

from tilestereo.grid import Box
from tilestereo.runtime.stage import AnyStage
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.plan import chunk_grid
from tilestereo.stereo.refine import halo
from tilestereo.stereo.refine.stage import DepthOrderStage, SolvedViews


def leave_out_the_rest(
    window: Box, views: SolvedViews, order: DepthOrderStage, describing: Sequence[AnyStage]
) -> None:
    """Holds the stages before the refinement to the tiles that it reads around a window.

    The window's chunks vote on the depth order in place of the survey's, which would all have to be solved.
    """
    plan = views.plan
    if all(len(stage.grid) == 1 for stage in views.stages):
        return
    chunks = chunk_grid(plan)
    voters = chunks.touching(window) if order.tiles() else []
    order.only = frozenset(voters)
    in_left = Box.around([window.grown(*views.chunking.halo), *map(chunks.core, voters)])
    solved = [in_left]
    for stage, box in zip(views.stages, [in_left, views.chunking.met_in_right(in_left)], strict=False):
        stage.only = frozenset(stage.grid.touching(box))
        solved += map(stage.tiling.window, stage.only)
    reach = max(map(abs, plan.searched)) + LANES + halo.DRIFT + halo.LAG
    for described in describing:
        described.only = frozenset(described.grid.touching(Box.around(solved).grown(0, reach)))
