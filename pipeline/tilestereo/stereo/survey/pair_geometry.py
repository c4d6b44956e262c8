"""Reduces the evidence of the checked chunks to the pair's geometry."""

from collections.abc import Mapping

import numpy as np

from tilestereo.stereo.plan import MatchPlan, PairGeometry
from tilestereo.stereo.survey import strength, tuning
from tilestereo.stereo.survey.epipolar_check import ChunkEvidence, judge, misfit_of, row_error_of


def geometry_from(plan: MatchPlan, by_chunk: Mapping[int, ChunkEvidence]) -> PairGeometry:
    """Returns what the checked chunks, in their order, say of the pair. The strength is left at 1."""
    settings = plan.settings
    evidence = list(by_chunk.values())
    offsets, ties, refusal = judge(evidence, plan.shapes["right"], settings.geometry.tolerance)
    matches = np.sort(np.concatenate([chunk.disparities for chunk in evidence]))
    low, high = settings.range or (-np.inf, np.inf)
    outside = np.count_nonzero((matches < low - tuning.COARSE_ERROR) | (matches > high + tuning.COARSE_ERROR))
    seen_range = None
    if matches.size:
        stray = len(matches) // tuning.STRAY_MATCHES
        seen_range = matches[stray] - tuning.COARSE_ERROR, matches[-1 - stray] + tuning.COARSE_ERROR
    rarer_sign = min(np.count_nonzero(sign * matches > tuning.COARSE_ERROR // 2) for sign in (1, -1))
    many = max(chunk.matched for chunk in evidence) // tuning.MATCHED_CHUNK_RATIO
    return PairGeometry(
        offsets=offsets.tolist(),
        ties=ties,
        misfit=misfit_of(evidence),
        row_error=row_error_of(evidence),
        refusal=refusal,
        seen_range=seen_range,
        median_disparity=float(np.median(matches)) if matches.size else None,
        has_both_signs=bool(100 * rarer_sign > tuning.ONE_SIDED_STRAY_PERCENT * len(matches)),
        outside=round(outside / max(tuning.LEAST_MATCHES_FOR_SHARE, len(matches)), 4),
        matched_chunks=[number for number, chunk in by_chunk.items() if chunk.matched > many],
        tilt=strength.tilt_of([chunk.slopes for chunk in evidence]),
    )
