"""The record of a match, as the store keeps it in its attribute `run`."""

from collections.abc import Sequence
from typing import Any

from tilestereo.mrf.tiled.stage import SolveStage, record_of
from tilestereo.runtime.pipeline import Record
from tilestereo.runtime.stage import AnyStage
from tilestereo.stereo.descriptor.given import shipped_digest
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.refine.stage import RefineStage


def survey_record(plan: MatchPlan) -> dict[str, Any]:
    """Returns what the survey has found, as the record holds it."""
    record: dict[str, Any] = {
        "range_found": plan.range_estimate is not None,
        "labels": plan.labels,
        "strength": plan.strength,
    }
    if geometry := plan.geometry:
        record |= {
            "seen_range": geometry.seen_range and list(geometry.seen_range),
            "outside_range": geometry.outside,
            "tie_points": geometry.ties,
            "vertical_offset": [min(map(min, geometry.offsets)), max(map(max, geometry.offsets))],
            "row_error": geometry.row_error,
            "corrected": plan.applied_offsets is not None,
            "mismatch": geometry.mismatch,
            "tilt": geometry.tilt,
            "fault": geometry.refusal,
            "same_image": plan.image_stats["left"].digest == plan.image_stats["right"].digest,
        }
    return record


def _matcher_record(plan: MatchPlan) -> dict[str, Any]:
    """Returns which matcher has run and why, with the digest of its weights if it has any."""
    weights = (plan.weights or shipped_digest()) if plan.is_learned else None
    return {**plan.matcher._asdict(), "weights": weights}


def match_record(plan: MatchPlan, stages: Sequence[AnyStage]) -> Record:
    """Returns the record of a match whose stages have ended."""
    (refine,) = (stage for stage in stages if isinstance(stage, RefineStage))
    solves = record_of([stage for stage in stages if isinstance(stage, SolveStage)])
    by_stage = solves.pop("stages")
    return {
        "range": list(plan.settings.range or plan.searched),
        "matcher": _matcher_record(plan),
        "survey": {**survey_record(plan), "nearer": refine.order.nearer()},
        **solves,
        "pixels": refine.pixel_counts(),
        "stages": by_stage,
    }
