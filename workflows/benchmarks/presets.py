"""Time against error for the presets and the peers, as a table and as the README's picture."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks import speed
from benchmarks.accuracy import FINE, GROSS, MATCHERS, PRESETS, error
from benchmarks.report import DOCS, bars, prose, table

_PICTURE = "presets.png"
# The peer that a preset is timed against, and the most that its time, bad-0.5 and bad-2 may be.
_BARS = {
    "fast": ("OpenCV 3WAY", 0.75, 25, 16.5),
    "balanced": ("OpenCV HH", 0.55, 20, 13.3),
    "accurate": ("OpenCV HH", 15, 16.5, 11),
}
_OURS, _THEIRS = "#0b62b4", "#6b6b6b"


class Point(NamedTuple):
    seconds: float
    fine: float
    gross: float


def draw(points: Mapping[str, Point], file: Path) -> None:
    figure = Figure(figsize=(8.4, 3.2), layout="constrained")
    titles = {
        "fine": "over 0.5 px wrong, % of unoccluded pixels",
        "gross": "over 2 px wrong, % of all pixels",
    }
    for axes, (score, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        places = {name: (point.seconds, getattr(point, score)) for name, point in points.items()}
        axes.plot(*zip(*map(places.get, PRESETS), strict=True), "o-", color=_OURS)
        for name, place in places.items():
            if name in PRESETS:
                shift = (-48, -15) if name == PRESETS[-1] else (6, 4)
                axes.annotate(f"tilestereo {name}", place, shift, textcoords="offset points", color=_OURS)
            else:
                axes.plot(*place, "s", color=_THEIRS)
                shift = (32 if name == "OpenCV HH" else -4), 7  # OpenCV's two lie close together
                axes.annotate(name, place, shift, textcoords="offset points", ha="center", color=_THEIRS)
        axes.set(xscale="log", xlabel="seconds on one core, 1482 x 1000 px, 128 labels")
        axes.set_title(title, fontsize="medium", loc="left")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.2, 0.15)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.savefig(file, dpi=100, metadata={"Software": None})


def presets() -> str:
    seconds = speed.in_memory()
    points = {name: Point(seconds[name], error(name, FINE), error(name, GROSS)) for name in MATCHERS}
    draw(points, DOCS / _PICTURE)
    rows = [
        (f"`{name}`" if name in PRESETS else name, time, time / seconds["OpenCV 3WAY"], *errors)
        for name, (time, *errors) in points.items()
    ]
    verdicts = []
    for preset, (rival, time, fine, gross) in _BARS.items():
        verdicts += [
            (f"`{preset}`: time / {rival}'s", seconds[preset] / seconds[rival], time),
            (f"`{preset}`: bad-0.5, not occluded", points[preset].fine, fine),
            (f"`{preset}`: bad-2, all pixels", points[preset].gross, gross),
        ]
    return "\n\n".join([
        f"![Time against error for the presets, OpenCV and Pandora]({_PICTURE})",
        prose(f"""
            `make bench`. Time is for the whole of `tilestereo.match`, pinned to one core, with the kernels
            compiled. The timing pair is Motorcycle in grey, enlarged twice (1482 x 1000), with 128 labels.
            The matchers take turns; times are medians of {speed.TURNS * speed.REPEATS} runs, {speed.TURNS}
            for `accurate` and one for Pandora. Errors are on Middlebury 2014's 15 scenes at quarter size,
            with the range given. bad-T is the percentage of scored pixels that are wrong by more than T px,
            as a plain mean over scenes.
        """),
        table(["matcher", "seconds", "time / 3WAY's", "bad-0.5, not occluded", "bad-2, all pixels"], rows),
        bars(verdicts),
        prose(f"""
            OpenCV's SGBM has block size 3 and penalties of 72 and 288 a channel. For errors it runs in
            colour, padded so that it loses no margin. Pandora {metadata.version("pandora")} runs in grey
            with `pandora_plugin_libsgm`: census 5 x 5, SGM with penalties of 8 and 32, a V-fit, a 3 x 3
            median and the cross-check. The holes of both are filled from the background, which is not timed.
        """),
    ])  # fmt: skip
