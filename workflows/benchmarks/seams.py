"""What tiling does to each preset's result."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import scenes
import tilestereo
from benchmarks.accuracy import (
    INDOOR,
    PRESETS,
    SATELLITE,
    SEAM_TILE,
    STREET,
    groups,
    result,
    run,
    seam_figures,
)
from benchmarks.report import bars, prose, table
from scenes import Scene
from tilestereo.metrics import Tally

_THREADS = 2  # nothing is timed here
_NO_MESSAGES = {"rounds": 1}


def _tiled(group: Sequence[Scene], preset: str, settings: dict[str, Any]) -> list[tilestereo.Result]:
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda one: run(one, {"preset": preset, "tile": SEAM_TILE, **settings}), group))


def _figures(data: str, preset: str, settings: dict[str, Any]) -> tuple[float, float, float]:
    """Pixels apart, as a mean and in the worst scene, and the mean extra bad-1 at seams."""
    group = groups()[data]
    apart, extra = np.array([
        seam_figures(scene, result(scene, preset).disparity, tiled.disparity)
        for scene, tiled in zip(group, _tiled(group, preset, settings), strict=True)
    ]).T  # fmt: skip
    return apart.mean(), apart.max(), extra.mean()


def _changed_when_exact(group: Sequence[Scene], preset: str) -> int:
    return sum(
        getattr(tiled, layer).tobytes() != getattr(result(scene, preset), layer).tobytes()
        for scene, tiled in zip(group, _tiled(group, preset, {"rounds": "exact"}), strict=True)
        for layer in ("disparity", "flags", "confidence")
    )


def _wrong_in_square(settings: dict[str, Any]) -> float:
    square = scenes.blank_square(128)
    found = run(square, {"tile": 128, "fill.enabled": False, **settings})
    return Tally().add(found.disparity, square.truth).bad(1)


def seams() -> str:
    ways = {f"`{preset}`": (preset, dict[str, Any]()) for preset in PRESETS}
    ways["`balanced`, no messages"] = "balanced", _NO_MESSAGES
    figures = {
        (data, way): _figures(data, *how) for data in (INDOOR, STREET, SATELLITE) for way, how in ways.items()
    }
    in_exact = [groups()[data][0] for data in (INDOOR, STREET)]
    verdicts: list[tuple[str, float, float]] = []
    for preset in PRESETS:
        apart, _, extra = figures[INDOOR, f"`{preset}`"]
        verdicts += [
            (f"`{preset}`, {INDOOR}: pixels over 1 px apart", apart, 0.5),
            (f"`{preset}`, {INDOOR}: extra bad-1 at seams", extra, 0.3),
            (f"`{preset}`, blank square: wrong pixels", _wrong_in_square({"preset": preset}), 1),
            (f"`{preset}`, exact: arrays with a changed bit", _changed_when_exact(in_exact, preset), 0),
        ]
    return "\n\n".join([
        prose(f"""
            `make bench`. `--tile {SEAM_TILE}` against one tile, in percent of pixels and as means over
            scenes. "At seams" is within 2 px of one. "No messages" is `--rounds 1`, which leaves only the
            overlap. The blank square is six 128 px tiles wide, inside a textured plane, with the fill off;
            without messages {_wrong_in_square(_NO_MESSAGES):.0f} % of it is wrong. `--rounds exact` runs on
            {in_exact[0].name} and KITTI's {in_exact[1].name}.
        """),
        table(
            ["data", "preset", "over 1 px apart", "in the worst scene", "extra bad-1 at seams"],
            ((*which, *row) for which, row in figures.items()),
        ),
        bars(verdicts),
    ])  # fmt: skip
