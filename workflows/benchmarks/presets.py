"""Time against error for the presets and the peers, as a table and as the README's picture."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

import scenes
from benchmarks import speed
from benchmarks.accuracy import FINE, GROSS, MATCHERS, PRESETS, error, label
from benchmarks.report import DOCS, paragraphs, prose, table

_PICTURE = "presets.png"
_PRESET_COLOUR = "#0b62b4"
_PEER_COLOUR = "#6b6b6b"


def _draw_panel(axes: Axes, title: str, seconds: Mapping[str, float], errors: Mapping[str, float]) -> None:
    """Plots one score of each matcher against its time."""
    preset_seconds = [seconds[preset] for preset in PRESETS]
    preset_errors = [errors[preset] for preset in PRESETS]
    axes.plot(preset_seconds, preset_errors, "o-", color=_PRESET_COLOUR)
    for name in MATCHERS:
        place = seconds[name], errors[name]
        if name in PRESETS:
            shift = (-48, -15) if name == PRESETS[-1] else (6, 4)
            axes.annotate(
                f"tilestereo {name}", place, shift, textcoords="offset points", color=_PRESET_COLOUR
            )
        else:
            axes.plot(*place, "s", color=_PEER_COLOUR)
            shift = (32, 7) if name == "OpenCV HH" else (-4, 7)  # OpenCV's two lie close together
            axes.annotate(name, place, shift, textcoords="offset points", ha="center", color=_PEER_COLOUR)
    axes.set(xscale="log", xlabel="seconds on one core, 1482 x 1000 px, 128 labels")
    axes.set_title(title, fontsize="medium", loc="left")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.2, 0.15)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


class Figures(NamedTuple):
    """The time and the errors of each matcher, by its name."""

    seconds: Mapping[str, float]  # on the timing pair
    fine: Mapping[str, float]  # the score FINE, in percent
    gross: Mapping[str, float]  # the score GROSS, in percent


def draw(figures: Figures, file: Path) -> None:
    """Draws the two scores against time, side by side."""
    picture = Figure(figsize=(8.4, 3.2), layout="constrained")
    left, right = picture.subplots(1, 2)
    _draw_panel(left, "over 0.5 px wrong, % of unoccluded pixels", figures.seconds, figures.fine)
    _draw_panel(right, "over 2 px wrong, % of all pixels", figures.seconds, figures.gross)
    picture.savefig(file, dpi=100, metadata={"Software": None})


def presets() -> str:
    """Measures the section "Presets", and draws its picture."""
    seconds = speed.in_memory()
    fine = {name: error(name, FINE, scenes.held_out) for name in MATCHERS}
    gross = {name: error(name, GROSS, scenes.held_out) for name in MATCHERS}
    draw(Figures(seconds, fine, gross), DOCS / _PICTURE)
    rows = [
        [label(name), seconds[name], seconds[name] / seconds["OpenCV 3WAY"], fine[name], gross[name]]
        for name in MATCHERS
    ]
    return paragraphs(
        f"![Time against error for the presets, OpenCV and Pandora]({_PICTURE})",
        prose(f"""
            `make bench`. Time is for the whole of `tilestereo.match`, pinned to one core, with the kernels
            compiled. The timing pair is Motorcycle in grey, enlarged twice (1482 x 1000), with 128 labels.
            The matchers take turns; times are medians of {speed.TURNS * speed.REPEATS} runs, {speed.TURNS}
            for `accurate` and one for Pandora. Errors are on the six scenes of Middlebury 2014 that nothing
            was trained on (ArtL, Pipes, Playroom, Playtable, PlaytableP and Vintage), at quarter size and
            with the range given. bad-T is the percentage of scored pixels that are wrong by more than T px,
            as a plain mean over scenes.
        """),
        table(["matcher", "seconds", "time / 3WAY's", "bad-0.5, not occluded", "bad-2, all pixels"], rows),
        prose(f"""
            OpenCV's SGBM has block size 3 and penalties of 72 and 288 a channel. For errors it runs in
            colour, padded so that it loses no margin. Pandora {metadata.version("pandora")} runs in grey
            with `pandora_plugin_libsgm`: census 5 x 5, SGM with penalties of 8 and 32, a V-fit, a 3 x 3
            median and the cross-check. The holes of both are filled from the background, which is not timed.
        """),
    )
