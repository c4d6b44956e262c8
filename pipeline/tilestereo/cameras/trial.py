"""Tries the readings of a calibration on the images, and takes the one that suits them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilestereo.cameras.agreement import depth_gap
from tilestereo.cameras.files.readings import RECTIFIED_ALREADY, Reading
from tilestereo.cameras.plan import RawPlan
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.rows import Rows
from tilestereo.errors import GeometryError
from tilestereo.stereo.geometry.misfit import most_row_error
from tilestereo.stereo.plan import PairGeometry

# These are in px of `PairGeometry.row_error`.
_CONVINCING = 0.5  # no less likely reading of its kind is tried
_DOUBTFUL = 1  # it is warned of
_NOISE = 0.05

_LESS_LIKELY = 2  # times the row error of a reading counts, beside one of an earlier group of its kind
_ALIKE = 1.25  # the ratio of row errors below which two readings cannot be told apart
# Most rigs have drifted by a few tenths of a pixel, which the wrong kind of reading may happen to undo.
_DRIFT_WEIGHT = 0.25
_DECISIVE = 1.5  # the ratio of strains from which the better kind of reading is seldom the wrong one
_SAME_DEPTH = 0.01  # the share by which the depths of two readings may differ unsaid
_FEW_TIES = 0.5  # of those of another reading: its rows are then in line only where it is nearly right
_PARALLAX_NOISE = 2  # px by which a scene at infinity may seem to lie behind the cameras

_FOR_RAW_FRAMES = "if they are raw, give their lenses and poses too: M1, D1, M2, D2, R and T"
_FOR_RECTIFIED_ONES = "if they are rectified, set geometry.images to rectified"

_Check = Callable[[Rectification], Rows]


class _Refusal(NamedTuple):
    """Why a calibration is not that of the images, and what to do about it."""

    cause: str
    remedy: str


class _Trial(NamedTuple):
    """A reading, with the rows that it gives."""

    rows: Rows
    reading: Reading
    group: int

    @property
    def geometry(self) -> PairGeometry:
        """What the check has found."""
        return self.rows.geometry

    @property
    def strain(self) -> float:
        """The px by which its rows are out of line, where what a rig's drift explains counts less."""
        return self.rows.bend + _DRIFT_WEIGHT * self.geometry.row_error

    def is_out_of_line(self, limit: float) -> bool:
        """Returns whether its rows speak against it, by a row error of over `limit` px."""
        return self.geometry.row_error > limit and not self.reading.is_known_rectified

    @property
    def fault(self) -> str | None:
        """Why the reading cannot be right."""
        cameras = self.reading.rectification.cameras
        assert cameras
        geometry = self.geometry
        if geometry.refusal:
            return geometry.refusal
        if self.is_out_of_line(most_row_error(cameras.focal)):
            return f"a quarter of the matched points are over {geometry.row_error:.1f} px out of line"
        if geometry.median_disparity is not None:
            furthest = 0 if self.reading.starts_at_zero else -cameras.doffs
            if (geometry.median_disparity - furthest) * math.copysign(1, cameras.baseline) < -_PARALLAX_NOISE:
                return "most of the scene lies behind the cameras"
        return None


def _best(trials: Sequence[_Trial], handicap: Callable[[_Trial], float]) -> _Trial:
    """Returns the trial with the least `handicap` of those that are sound, or the first if none is."""
    sound = [trial for trial in trials if not trial.fault]
    if not sound:
        return trials[0]
    enough = _FEW_TIES * max(trial.geometry.ties for trial in sound)
    return min((trial for trial in sound if trial.geometry.ties >= enough), key=handicap)


def _best_of_kind(groups: Sequence[Sequence[Reading]], check: _Check) -> tuple[_Trial, list[_Trial]]:
    """Tries one group after the other until a reading convinces. Returns the best, and all of its group."""
    trials: list[_Trial] = []
    for number, group in enumerate(groups):
        trials += [_Trial(check(reading.rectification), reading, number) for reading in group]
        best = _best(
            trials, lambda each: (each.geometry.row_error + _NOISE) * (_LESS_LIKELY if each.group else 1)
        )
        if not best.fault and best.geometry.row_error <= _CONVINCING:
            break
    return best, [trial for trial in trials if trial.group == best.group]


def _is_as_good(trial: _Trial, other: _Trial) -> bool:
    """Returns whether the images suit a trial about as well as another, or better."""
    has_ties = trial.geometry.ties >= _FEW_TIES * other.geometry.ties
    is_in_line = trial.geometry.row_error <= _ALIKE * other.geometry.row_error + _NOISE
    return not trial.fault and has_ties and is_in_line


def _rules_out(trial: _Trial, other: _Trial) -> bool:
    """Returns whether a trial is sound, while another is far out of line."""
    limit = max(_DOUBTFUL, _LESS_LIKELY * trial.geometry.row_error)
    has_ties = trial.geometry.ties >= _FEW_TIES * other.geometry.ties
    return not trial.fault and has_ties and bool(other.fault or other.geometry.row_error > limit)


def _depth_gap(trial: _Trial, other: _Trial) -> float:
    """Returns the share by which the scene's depth differs between two trials."""
    rectifications = trial.reading.rectification, other.reading.rectification
    return depth_gap(*rectifications, trial.geometry.median_disparity or 0)


def _fits_too(trial: _Trial, best: _Trial) -> bool:
    """Returns whether a sound trial may be the right one, although the best of the other kind fits better."""
    return trial.geometry.row_error <= _CONVINCING or trial.strain <= _DECISIVE * best.strain


def _raw_or_rectified(finalists: Sequence[_Trial], name: str) -> tuple[_Trial, list[str]]:
    """Returns the better of the best raw and the best rectified trial, and what to warn of with it."""
    best = _best(finalists, lambda trial: trial.strain)
    other = next((trial for trial in finalists if trial is not best and not trial.fault), None)
    if other is None or not _fits_too(other, best):
        return best, list(best.reading.warnings)
    gap = _depth_gap(best, other)
    if gap <= _SAME_DEPTH:  # then there is nothing to say of lenses that are not applied
        return finalists[0], list(finalists[0].reading.warnings)
    undecided = (
        f"{name} fits these images both as raw frames and as rectified ones, with depths that differ by "
        f"{100 * gap:.0f} %: they are taken as {'raw' if best.reading.is_raw else 'rectified'}; "
        "set geometry.images to raw or rectified"
    )
    return best, [undecided, *(each for each in best.reading.warnings if each != RECTIFIED_ALREADY)]


def _rivalry(best: _Trial, other: _Trial, name: str) -> str | None:
    """Returns a warning if another reading of the same group suits the images as well."""
    if other is best or not _is_as_good(other, best):
        return None
    model, other_model = (trial.reading.rectification.views["left"].lens.model for trial in (best, other))
    if model != other_model:
        return (
            f"{name} names no lens model, and the images do not tell: it is taken as {model}; "
            "add distortion_model: fisheye, or distortion_model: plumb_bob"
        )
    if _depth_gap(best, other) > _SAME_DEPTH:
        return f"{name} has several pairs of cameras that fit these images: give only the two that took them"
    return None


def _judged_size(best: _Trial, check: _Check) -> tuple[Sequence[str], bool]:
    """Returns the doubts that the rows leave, and whether they confirm that the frames were resized."""
    reading = best.reading
    if reading.resized is None:
        return reading.doubts, False
    rival = _Trial(check(reading.resized), reading._replace(rectification=reading.resized), best.group)
    if best.geometry.row_error <= _DOUBTFUL and _rules_out(best, rival):
        return (), False
    return reading.doubts, _rules_out(rival, best)


def _out_of_line(best: _Trial, name: str) -> str | None:
    """Returns a warning if the rows are out of line."""
    if not best.is_out_of_line(_DOUBTFUL):
        return None
    error = best.geometry.row_error
    if best.reading.is_raw:
        return (
            f"{name} leaves the rows {error:.1f} px out of line: disparities may be off by as much, "
            "so calibrate the rig again"
        )
    return (
        f"the images are taken as rectified, but their rows are {error:.1f} px out of line: "
        f"{_FOR_RAW_FRAMES}; {_FOR_RECTIFIED_ONES}"
    )


def _refusal(best: _Trial, name: str, doubts: Sequence[str], is_resized: bool) -> _Refusal | None:
    """Returns why even the best trial cannot be right, given what `_judged_size` has found."""
    if is_resized:
        return _Refusal(
            f"{name} is for images of another size, as its principal points and the rows show",
            "give the images at their own size",
        )
    if not best.fault:
        return None
    taken = "" if best.reading.is_raw else ", which are taken as rectified"
    remedy = "calibrate the rig again" if best.reading.is_raw else _FOR_RAW_FRAMES
    if doubts:
        remedy = f"if the images were resized give them at their own size, or else {remedy}"
    return _Refusal(
        f"{name} does not fit these images{taken}, in either order of its cameras: {best.fault}", remedy
    )


def _would_pass_as_rectified(trial: _Trial) -> bool:
    """Returns whether a trial would be sound if the user said that the images are rectified."""
    vouched = trial._replace(reading=trial.reading._replace(is_known_rectified=True))
    return not trial.reading.rectification.views and not vouched.fault


def chosen_plan(groups: Sequence[Sequence[Reading]], check: _Check, name: str) -> RawPlan:
    """Returns the plan with the reading that suits the images, and with its geometry.

    Args:
        groups: The readings, from the likeliest.
        check: Rectifies the images, and checks their geometry without refusing it.
        name: Of the calibration, in messages.

    Raises:
        GeometryError: None suits them.
    """
    # Both kinds are always tried: on a well-mounted rig, the wrong one leaves the rows in line too.
    kinds = [[group for group in groups if group[0].is_raw == is_raw] for is_raw in (True, False)]
    finals = [_best_of_kind(kind, check) for kind in kinds if kind]
    finalists = [finalist for finalist, _ in finals]
    best, warnings = _raw_or_rectified(finalists, name)
    doubts, is_resized = _judged_size(best, check)
    refusal = _refusal(best, name, doubts, is_resized)
    if refusal and best.rows.plan.settings.geometry.refuse:
        way_out = f"{_FOR_RECTIFIED_ONES}; " if any(map(_would_pass_as_rectified, finalists)) else ""
        raise GeometryError(
            f"{refusal.cause}; {refusal.remedy}, or give --rectify in place of the calibration; "
            f"{way_out}--force matches them all the same"
        )
    rivals = next(group for finalist, group in finals if finalist is best)
    found = [
        *warnings,
        *(f"{name} {doubt}" for doubt in doubts),
        _out_of_line(best, name),
        *(_rivalry(best, rival, name) for rival in rivals),
    ]
    geometry = best.geometry.model_copy(update={"refusal": refusal.cause if refusal else None})
    plan = best.rows.plan.with_geometry(geometry)
    return plan.model_copy(update={"warnings": list(dict.fromkeys(filter(None, found)))})
