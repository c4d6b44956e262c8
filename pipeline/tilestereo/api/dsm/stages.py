"""The lists of stages that a surface model runs for its pairs."""

from collections.abc import Sequence

from tilestereo.api.stages import solving_stages
from tilestereo.runtime.stage import AnyStage
from tilestereo.satellite.alignment.stage import AlignmentStage
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.plan import DsmPlan, PairPlan
from tilestereo.satellite.rectify import EpipolarStage
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface.stage import SurfaceStage
from tilestereo.stereo.plan import VIEWS


def in_folder(pair: PairPlan, stages: Sequence[AnyStage]) -> Sequence[AnyStage]:
    """Gives the stages of a match a pair's part of scratch, and its name in messages."""
    folder = pair.folder
    for stage in stages:
        stage.folder = folder
        stage.label = f"pair {pair.name}, "
    return stages


def rectifying_stages(plan: DsmPlan) -> list[AnyStage]:
    """Returns the resampling of both views of every pair."""
    return [EpipolarStage(plan, pair, view) for pair in plan.pairs for view in VIEWS]


def dsm_stages(site: Site, plan: DsmPlan) -> list[AnyStage]:
    """Returns new stages for all that follows the freezing of the plan."""
    stages: list[AnyStage] = []
    pairs = []
    earlier: Sequence[AnyStage] = ()
    for pair in plan.pairs:
        solving, refine = solving_stages(pair.match, after=earlier)
        if len(pair.match.grid) > 1:  # so that scratch holds the messages of only one pair
            earlier = [refine.order]
        pairs.append(DisparityStage(pair, refine))
        stages += in_folder(pair, [*solving, pairs[-1]])
    alignment = AlignmentStage(site, plan, pairs)
    return [*stages, alignment, SurfaceStage(site, plan, pairs, alignment)]
