"""The other stereo solvers: Sun's model, the synchronous schedule and sum-product."""

import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import scenes
import tilestereo
from benchmarks.accuracy import mean_bad, run
from benchmarks.confidence import Outcome, pooled
from benchmarks.report import bars, prose, table
from scenes import Scene

SUN_TILE = 128
SUN_BARS = {"tsukuba": 2.5, "venus": 1.2}
SOLVERS: dict[str, dict[str, Any]] = {
    "default": {},
    "`--inference sum-product`": {"inference": "sum-product"},
    "`solver.backtrack`": {"solver.backtrack": True},
    "`solver.schedule` synchronous": {"solver.schedule": "synchronous"},
    "`--preset sun2003`": {"preset": "sun2003"},
}


def timed(group: Sequence[Scene], settings: dict[str, Any]) -> tuple[list[tilestereo.Result], float]:
    started = time.process_time()
    return [run(scene, settings) for scene in group], time.process_time() - started


def sun_rows() -> list[tuple[Any, ...]]:
    by_name = {scene.name: scene for scene in scenes.middlebury_classic()}
    group = [by_name[name] for name in SUN_BARS]
    ways: dict[str, dict[str, Any]] = {
        "one tile": {},
        f"{SUN_TILE} px tiles": {"tile": SUN_TILE},
        "the same, `--rounds exact`": {"tile": SUN_TILE, "rounds": "exact"},
        "one tile, sum-product": {"inference": "sum-product"},
        "one tile, reweighted": {"solver.schedule": "reweighted"},
    }
    rows = []
    for way, settings in ways.items():
        results, seconds = timed(group, {"preset": "sun2003", **settings})
        pairs = zip(group, results, strict=True)
        rows.append(
            (way, *(mean_bad([scene], [found.disparity], 1, True) for scene, found in pairs), seconds)
        )
    return rows


def within_sigma(group: Sequence[Scene], results: Sequence[tilestereo.Result]) -> list[float]:
    """Of the unflagged pixels, the percentages whose error is within one and two sigma."""
    errors, sigmas = [], []
    for scene, result in zip(group, results, strict=True):
        scored = np.isfinite(scene.truth) & (result.flags == 0)
        errors.append(np.abs(result.disparity - scene.truth)[scored])
        sigmas.append(result.sigma[scored])
    return [100 * np.mean(np.concatenate(errors) <= times * np.concatenate(sigmas)) for times in (1, 2)]


def family() -> str:
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    group, rows = scenes.middlebury(), list[tuple[Any, ...]]()
    for settings in SOLVERS["default"], {"inference": "sum-product"}:  # compiling is no part of the times
        run(group[0], settings)
    for name, settings in SOLVERS.items():
        results, seconds = timed(group, settings)
        maps = [result.disparity for result in results]
        scores = [mean_bad(group, maps, *score) for score in ((0.5, True), (1, True), (2, False))]
        calibration = pooled(list(map(Outcome.of, group, results))).calibration_error()
        rows.append((name, *scores, f"{calibration:.3f}", seconds))
        if "inference" in settings:
            one, two = within_sigma(group, results)
    (default, summed, *_), sun = rows, sun_rows()
    return "\n\n".join([
        prose("""
            `make bench-family`. Middlebury 2014's 15 scenes, as under [Accuracy](#accuracy). The time is
            processor time for all of them, for the whole of `tilestereo.match`. "Calibration" is the expected
            calibration error of `confidence`.
        """),
        table(["solver", "bad-0.5", "bad-1", "bad-2, all pixels", "calibration", "seconds"], rows),
        prose(f"""
            With sum-product, {one:.0f} % of the unflagged pixels are within one `sigma` of the truth, and
            {two:.0f} % within two. `--preset sun2003` on two scenes of its paper, as bad-1 where not
            occluded:
        """),
        table(["run", *map(str.title, SUN_BARS), "seconds"], sun),
        bars([
            *(
                (f"sun2003 in {SUN_TILE} px tiles: bad-1 on {name.title()}", score, bar)
                for (name, bar), score in zip(SUN_BARS.items(), sun[1][1:], strict=False)
            ),
            ("sum-product: bad-1 less the default's", summed[2] - default[2], 1),
            ("sum-product: time / the default's", summed[-1] / default[-1], 6),
        ]),
    ])  # fmt: skip
