"""The other stereo solvers: sum-product, backtracking, the synchronous schedule, and Sun's model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import scenes
import tilestereo
from benchmarks.accuracy import TimedResults, mean_bad, run, run_timed
from benchmarks.confidence import Outcome, pooled
from benchmarks.report import paragraphs, prose, table
from scenes import Scene

_CENSUS = "`cost.kind=census`"
_SUM_PRODUCT = "`--inference sum-product`"
_SOLVERS: dict[str, dict[str, Any]] = {
    "default": {},
    _CENSUS: {"cost.kind": "census"},
    _SUM_PRODUCT: {"inference": "sum-product"},
    "`solver.backtrack`": {"solver.backtrack": True},
    "`solver.schedule` synchronous": {"solver.schedule": "synchronous"},
    "`--preset sun2003`": {"preset": "sun2003"},
}

_SUN_SCENES = "tsukuba", "venus"
_SUN_TILE = 128  # px
_SUN_RUNS: dict[str, dict[str, Any]] = {
    "one tile": {},
    f"{_SUN_TILE} px tiles": {"tile": _SUN_TILE},
    "the same, `--rounds exact`": {"tile": _SUN_TILE, "rounds": "exact"},
    "one tile, sum-product": {"inference": "sum-product"},
    "one tile, reweighted": {"solver.schedule": "reweighted"},
}


def _solver_row(name: str, group: Sequence[Scene], timed: TimedResults) -> list[object]:
    """Returns a solver's errors, calibration and time on a group of scenes."""
    maps = [result.disparity for result in timed.results]
    outcomes = [Outcome.of(scene, result) for scene, result in zip(group, timed.results, strict=True)]
    return [
        name,
        mean_bad(group, maps, 0.5, visible_only=True),
        mean_bad(group, maps, 1, visible_only=True),
        mean_bad(group, maps, 2, visible_only=False),
        f"{pooled(outcomes).calibration_error():.3f}",
        timed.seconds,
    ]


def _sun_rows() -> list[list[object]]:
    """Runs `sun2003` in several ways, and returns bad-1 on each of its scenes, and the time."""
    by_name = {scene.name: scene for scene in scenes.middlebury_classic()}
    group = [by_name[name] for name in _SUN_SCENES]
    rows: list[list[object]] = []
    for name, settings in _SUN_RUNS.items():
        results, seconds = run_timed(group, {"preset": "sun2003", **settings})
        errors = [
            mean_bad([scene], [result.disparity], 1, visible_only=True)
            for scene, result in zip(group, results, strict=True)
        ]
        rows.append([name, *errors, seconds])
    return rows


def _within_sigmas(group: Sequence[Scene], results: Sequence[tilestereo.Result], sigmas: int) -> float:
    """Returns the percentage of all unflagged pixels whose error is at most `sigmas` times `sigma`."""
    is_within = []
    for scene, result in zip(group, results, strict=True):
        scored = np.isfinite(scene.truth) & (result.flags == 0)
        errors = np.abs(result.disparity - scene.truth)
        is_within.append(errors[scored] <= sigmas * result.sigma[scored])
    return 100 * float(np.concatenate(is_within).mean())


def family() -> str:
    """Measures the section "Family"."""
    group = scenes.middlebury()
    for name in "default", _CENSUS, _SUM_PRODUCT:
        run(group[0], _SOLVERS[name])  # compiles the kernels
    runs = {name: run_timed(group, settings) for name, settings in _SOLVERS.items()}
    rows = [_solver_row(name, group, timed) for name, timed in runs.items()]
    within_one = _within_sigmas(group, runs[_SUM_PRODUCT].results, 1)
    within_two = _within_sigmas(group, runs[_SUM_PRODUCT].results, 2)
    return paragraphs(
        prose("""
            `make bench-family`. The data are Middlebury 2014's 15 scenes, as under [Accuracy](#accuracy). The
            time is processor time for all of them, for the whole of `tilestereo.match`. "Calibration" is the
            expected calibration error of `confidence`. Only the default has the networks, which learnt from
            most of these scenes, so compare the other solvers with the census.
        """),
        table(["solver", "bad-0.5", "bad-1", "bad-2, all pixels", "calibration", "seconds"], rows),
        prose(f"""
            With sum-product, {within_one:.0f} % of the unflagged pixels are within one `sigma` of the truth,
            and {within_two:.0f} % within two. The next table has `--preset sun2003` on two scenes of its
            paper, as bad-1 where not occluded.
        """),
        table(["run", *(name.title() for name in _SUN_SCENES), "seconds"], _sun_rows()),
    )
