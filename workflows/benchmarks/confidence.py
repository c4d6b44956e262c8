"""How well `confidence` is calibrated and ranks the errors, on scenes that it was not fitted to."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.figure import Figure

import scenes
import tilestereo
from benchmarks import accuracy
from benchmarks.report import DOCS, paragraphs, prose, table
from scenes import Scene
from tilestereo.arrays import Array

_BINS = 10  # of equal width in confidence
_SUREST = 0.7  # the share of the pixels that count as the surest
_FEWEST_DRAWN = 300  # pixels in a bin of the reliability diagram


class Histogram(NamedTuple):
    """Sums over the pixels in each bin of confidence. Each is (_BINS,)."""

    pixels: Array
    confidence: Array
    correct: Array


class Outcome(NamedTuple):
    """The confidence of some pixels with truth, and whether they were right. Both are (pixels,)."""

    confidence: Array  # from 0 to 1
    correct: Array  # bool: whether the disparity is within 1 px

    @classmethod
    def of(cls, scene: Scene, result: tilestereo.Result) -> Self:
        """Returns the outcome for all of a scene's pixels that have truth."""
        known = np.isfinite(scene.truth)
        errors = np.abs(result.disparity - scene.truth)
        return cls(result.confidence[known], errors[known] <= 1)

    def histogram(self) -> Histogram:
        """Sorts the pixels into bins by their confidence."""
        bins = np.minimum(self.confidence * _BINS, _BINS - 1).astype(int)
        return Histogram(
            pixels=np.bincount(bins, minlength=_BINS),
            confidence=np.bincount(bins, self.confidence, minlength=_BINS),
            correct=np.bincount(bins[self.correct], minlength=_BINS),
        )

    def calibration_error(self) -> float:
        """Returns the expected calibration error: the mean gap between confidence and the share correct."""
        sums = self.histogram()
        return float(np.abs(sums.confidence - sums.correct).sum() / sums.pixels.sum())

    def surest_error(self) -> float:
        """Returns the error rate of the surest pixels over that of all. Ties at the cut count in part."""
        levels, rank = np.unique(-self.confidence, return_inverse=True)  # the surest have rank 0
        pixels_so_far = np.cumsum([0, *np.bincount(rank)])
        wrong_so_far = np.cumsum([0, *np.bincount(rank[~self.correct], minlength=len(levels))])
        wrong_among_surest = np.interp(_SUREST * pixels_so_far[-1], pixels_so_far, wrong_so_far)
        return float(wrong_among_surest / _SUREST / wrong_so_far[-1])


def pooled(outcomes: Sequence[Outcome]) -> Outcome:
    """Returns the pixels of several outcomes as one."""
    return Outcome(
        confidence=np.concatenate([outcome.confidence for outcome in outcomes]),
        correct=np.concatenate([outcome.correct for outcome in outcomes]),
    )


def _held_out() -> dict[str, list[Scene]]:
    """Returns the held-out scenes of each data set, with both Middlebury sets as one, and both of KITTI."""
    groups = {data: scenes.held_out(group) for data, group in accuracy.all_groups().items()}
    indoor = groups.pop(accuracy.INDOOR) + groups.pop(accuracy.CLASSIC)
    streets = groups[accuracy.STREET] + groups[accuracy.MORE_STREETS]
    others = {data: groups[data] for data in (accuracy.GREY, accuracy.SATELLITE)}
    return {"indoor": indoor, accuracy.STREET: streets, **others}


def _outcomes(group: Sequence[Scene], preset: str) -> list[Outcome]:
    """Returns a preset's outcome on each scene."""
    return [Outcome.of(scene, accuracy.cached_result(scene, preset)) for scene in group]


def _draw_reliability(groups: Mapping[str, Sequence[Scene]]) -> None:
    """Draws a reliability diagram for each data set, with a curve for each preset."""
    figure = Figure((11, 3.2), layout="constrained")
    panels = figure.subplots(1, len(groups), sharey=True)
    for axes, (data, group) in zip(panels, groups.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        for preset in accuracy.PRESETS:
            sums = pooled(_outcomes(group, preset)).histogram()
            drawn = sums.pixels >= _FEWEST_DRAWN
            mean_confidence = sums.confidence[drawn] / sums.pixels[drawn]
            share_correct = sums.correct[drawn] / sums.pixels[drawn]
            axes.plot(mean_confidence, share_correct, ".-", label=preset)
        axes.set(title=f"{data}, held out", xlabel="confidence", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    panels[0].set_ylabel("share within 1 px")
    panels[0].legend(frameon=False)
    figure.savefig(DOCS / "reliability.png", dpi=90)


def _cell(measure: Callable[[Outcome], float], outcomes: Sequence[Outcome]) -> str:
    """Returns a measure of the pooled pixels, and its mean over the scenes."""
    mean = np.mean([measure(outcome) for outcome in outcomes])
    return f"{measure(pooled(outcomes)):.3f} / {mean:.3f}"


def confidence() -> str:
    """Measures the section "Confidence", and draws the reliability diagram."""
    groups = _held_out()
    _draw_reliability(groups)
    rows = []
    for data, group in groups.items():
        for preset in accuracy.PRESETS:
            outcomes = _outcomes(group, preset)
            calibration = _cell(Outcome.calibration_error, outcomes)
            surest = _cell(Outcome.surest_error, outcomes)
            rows.append([data, accuracy.label(preset), calibration, surest])
    return paragraphs(
        prose(f"""
            `make bench`. [Confidence](../design/confidence.md) is scored on the held-out scenes, over all
            pixels with truth; "indoor" is both Middlebury sets, and KITTI is twelve pairs.
            The calibration error is the mean gap between confidence and the share within 1 px, in {_BINS}
            bins. "Surest / all" is the error rate of the
            surest {100 * _SUREST:.0f} % of pixels over that of all. Each cell has the figure for the pooled
            pixels, and then the mean over scenes.
        """),
        table(["data", "preset", "calibration error", "surest / all"], rows),
    )
