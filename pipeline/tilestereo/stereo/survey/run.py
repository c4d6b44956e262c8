"""Runs the survey's stages, and reduces their results to the pair's geometry, strength and range."""

from collections.abc import Mapping

import numpy as np

from tilestereo.errors import GeometryError
from tilestereo.limits import MAX_LABELS
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Storage
from tilestereo.simd.lanes import DEEP
from tilestereo.stereo.neighbourhoods import nearest_known
from tilestereo.stereo.plan import USUAL_RANGE, VIEWS, MatchPlan, PairGeometry, RangeEstimate, possible_part
from tilestereo.stereo.survey import label_windows, strength, tuning
from tilestereo.stereo.survey.epipolar_check import ChunkEvidence, judge, misfit_of, row_error_of
from tilestereo.stereo.survey.stage import GeometryStage, RangeStage, StrengthStage, WindowsStage


def survey(plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> MatchPlan:
    """Returns the plan with its geometry and range, and leaves any local label windows in scratch.

    What a frozen plan already has is kept. A new one may need a smaller tile to fit its memory.

    Raises:
        GeometryError: the pair is not rectified, or its views are unrelated.
    """
    if plan.geometry is None:
        plan = plan.with_geometry(check_geometry(plan, scheduler, storage))
    if plan.settings.range or (plan.range_estimate and not plan.has_local_windows):
        return plan
    estimate = find_range(plan, scheduler, storage)
    return plan if plan.range_estimate else plan.with_range(estimate)


def check_geometry(
    plan: MatchPlan, scheduler: Scheduler, storage: Storage, may_refuse: bool = True
) -> PairGeometry:
    """Measures the vertical offset, the coarse range and the model's strength."""
    stage = GeometryStage(plan)
    scheduler.run([stage], storage)
    chunks = stage.tiles()
    geometry = _geometry_from(plan, {chunk: stage.results[chunk] for chunk in chunks})
    settings = plan.settings
    if geometry.refusal and settings.geometry.refuse:
        if may_refuse:
            raise GeometryError(f"{geometry.refusal}; --force matches it all the same")
        return geometry
    sets_strength = settings.smoothness.strength == "auto" and settings.cost.kind != "birchfield-tomasi"
    is_wanted = sets_strength or plan.awaits_matcher
    if not (is_wanted and strength.may_rise(geometry.tilt)):
        return geometry
    matched = [chunk for chunk in chunks if stage.results[chunk].matched]
    sampled = matched[:: -(-len(matched) // tuning.STRENGTH_CHUNKS)]
    for block_rows in tuning.STRENGTH_BLOCK_ROWS:
        costs = StrengthStage(plan.with_geometry(geometry), sampled, block_rows)
        scheduler.run([costs], storage)
        mismatch = strength.mismatch_of(np.concatenate([costs.results[chunk] for chunk in sampled]))
        if mismatch is not None and strength.chosen(tuning.ROUGH_MISMATCH * mismatch, geometry.tilt) == 1:
            break
    measured = {"mismatch": mismatch, "strength": strength.chosen(mismatch, geometry.tilt)}
    return geometry.model_copy(update=measured)


def _geometry_from(plan: MatchPlan, by_chunk: Mapping[int, ChunkEvidence]) -> PairGeometry:
    """Returns what the checked chunks say of the pair."""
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
    many = max(chunk.matched for chunk in evidence) // tuning.MATCHED_CHUNK_RATIO
    return PairGeometry(
        offsets=offsets.tolist(),
        ties=ties,
        misfit=misfit_of(evidence),
        row_error=row_error_of(evidence),
        refusal=refusal,
        seen_range=seen_range,
        median_disparity=float(np.median(matches)) if matches.size else None,
        outside=round(outside / max(tuning.LEAST_MATCHES_FOR_SHARE, len(matches)), 4),
        matched_chunks=[number for number, chunk in by_chunk.items() if chunk.matched > many],
        tilt=strength.tilt_of([chunk.slopes for chunk in evidence]),
    )


def find_range(plan: MatchPlan, scheduler: Scheduler, storage: Storage) -> RangeEstimate:
    """Searches every chunk, and chooses one label window for all cells, or one for each."""
    search = RangeStage(plan)
    scheduler.run([search], storage)
    grid = search.grid
    spans = np.zeros((2, grid.rows, grid.columns), np.int32)
    known = np.zeros((grid.rows, grid.columns), bool)
    for chunk, span in search.results.items():
        if span:
            spans[:, *grid.place(chunk)] = span
            known[grid.place(chunk)] = True
    if not known.any():
        return _one_window(plan, *USUAL_RANGE)
    low = spans[0][known].min()
    high = spans[1][known].max()
    first, count = map(int, label_windows.with_margins(low, high, DEEP, 2 * MAX_LABELS))
    if count <= min(max(tuning.FEW_LABELS, tuning.SMALL_VOLUME // grid.image.area), MAX_LABELS):
        return _one_window(plan, first, first + count - 1)

    nearest_spans = np.stack([nearest_known(bound, known) for bound in spans])
    windows = [WindowsStage(plan, view, (int(low), int(high)), nearest_spans) for view in VIEWS]
    scheduler.run(windows, storage)
    chosen = [chunk for stage in windows for chunk in stage.results.values()]
    all_labels = sum(chunk.labels for chunk in chosen)
    all_cells = sum(chunk.cells for chunk in chosen)
    if count <= min(tuning.LITTLE_SAVED * all_labels / all_cells, MAX_LABELS):
        return _one_window(plan, first, first + count - 1)
    return RangeEstimate(
        range=(min(chunk.low for chunk in chosen), max(chunk.high for chunk in chosen)),
        labels=max(chunk.widest for chunk in chosen),
        local=True,
    )


def _one_window(plan: MatchPlan, low: int, high: int) -> RangeEstimate:
    """Returns the estimate that gives every cell the possible part of this range."""
    low, high = possible_part((low, high), plan.shapes)
    return RangeEstimate(range=(low, high), labels=high - low + 1, local=False)
