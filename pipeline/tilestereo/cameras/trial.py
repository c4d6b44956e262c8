"""Tries the readings of a calibration on the images, and takes the one that suits them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilestereo.cameras.files.readings import Reading
from tilestereo.cameras.plan import RawPlan
from tilestereo.cameras.rectification import Rectification
from tilestereo.errors import GeometryError
from tilestereo.stereo.plan import PairGeometry

# These are in px of `PairGeometry.row_error`.
_CONVINCING = 0.5  # no other reading is tried
_DOUBTFUL = 1  # it is warned of
_WRONG = 2  # the calibration is refused
_WRONG_ANGLE = 0.001  # radians, if that is more pixels
_NOISE = 0.05

_LESS_LIKELY = 2  # times the row error of a reading counts, beside one of an earlier group
_ALIKE = 1.25  # the ratio of row errors below which two lens models cannot be told apart
_FEW_TIES = 0.5  # of those of another reading: its rows are then in line only where it is nearly right
_PARALLAX_NOISE = 2  # px by which a scene at infinity may seem to lie behind the cameras


class _Trial(NamedTuple):
    """A reading, with the plan whose geometry has been checked under it."""

    plan: RawPlan
    reading: Reading
    group: int

    @property
    def geometry(self) -> PairGeometry:
        """What the check has found."""
        assert self.plan.geometry
        return self.plan.geometry

    @property
    def fault(self) -> str | None:
        """Why the reading cannot be right."""
        cameras = self.reading.rectification.cameras
        assert cameras
        geometry = self.geometry
        if geometry.refusal:
            return geometry.refusal
        is_resampled = bool(self.reading.rectification.views)
        if is_resampled and geometry.row_error > max(_WRONG, _WRONG_ANGLE * cameras.focal):
            return f"a quarter of the matched points are over {geometry.row_error:.1f} px out of line"
        if geometry.median_disparity is not None:
            furthest = 0 if self.reading.starts_at_zero else -cameras.doffs
            if (geometry.median_disparity - furthest) * math.copysign(1, cameras.baseline) < -_PARALLAX_NOISE:
                return "most of the scene lies behind the cameras"
        return None


def _best(trials: Sequence[_Trial]) -> _Trial:
    """Returns the trial whose rows are most in line, or the first if all have a fault."""
    sound = [trial for trial in trials if not trial.fault]
    if not sound:
        return trials[0]
    enough = _FEW_TIES * max(trial.geometry.ties for trial in sound)
    return min(
        (trial for trial in sound if trial.geometry.ties >= enough),
        key=lambda trial: (trial.geometry.row_error + _NOISE) * (_LESS_LIKELY if trial.group else 1),
    )


def _warnings(best: _Trial, trials: Sequence[_Trial], name: str) -> list[str]:
    """Returns what the user should know of the reading that is taken."""
    warnings = [best.reading.warning]
    error = best.geometry.row_error
    views = best.reading.rectification.views
    if views and error > _DOUBTFUL:
        warnings.append(
            f"{name} leaves the rows {error:.1f} px out of line: disparities may be off by as much, "
            "so calibrate the rig again"
        )
    for other in trials:
        is_rival = other.group == best.group and not other.fault and views
        if is_rival and other.geometry.row_error <= _ALIKE * error + _NOISE:
            model = views["left"].lens.model
            if other.reading.rectification.views["left"].lens.model != model:
                warnings.append(
                    f"{name} names no lens model, and the images do not tell: it is taken as {model}; "
                    "add distortion_model: fisheye, or distortion_model: plumb_bob"
                )
    return list(dict.fromkeys(filter(None, warnings)))


def chosen_plan(
    groups: Sequence[Sequence[Reading]], check: Callable[[Rectification], RawPlan], name: str
) -> RawPlan:
    """Returns the plan with the reading that suits the images, and with its geometry.

    Args:
        groups: The readings, from the likeliest.
        check: Rectifies the images, and checks their geometry without refusing it.
        name: Of the calibration, in messages.

    Raises:
        GeometryError: None suits them.
    """
    trials: list[_Trial] = []
    for number, group in enumerate(groups):
        trials += [_Trial(check(reading.rectification), reading, number) for reading in group]
        best = _best(trials)
        if not best.fault and best.geometry.row_error <= _CONVINCING:
            break
    fault = best.fault and f"{name} does not fit these images, in either order of its cameras: {best.fault}"
    if fault and best.plan.settings.geometry.refuse:
        raise GeometryError(
            f"{fault}; calibrate the rig again, or give --rectify in place of the calibration; "
            "--force matches them all the same"
        )
    geometry = best.geometry.model_copy(update={"refusal": fault})
    return best.plan.with_geometry(geometry).model_copy(update={"warnings": _warnings(best, trials, name)})
