"""Which matcher a run's settings ask for, if they do not leave that to the survey."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tilestereo.errors import InputError
from tilestereo.settings.model import Cost
from tilestereo.settings.schema import Settings

CENSUS_SETTINGS = ("census_weight", "gradient_weight", "gradient_cut", "ceiling")  # of the group `cost`

_USUAL_COST = Cost()

# What the networks replace, or were trained with.
_NEEDS_OF_LEARNED: dict[str, Callable[[Settings], bool]] = {
    "inference = max-sum": lambda settings: settings.inference == "max-sum",
    "solver.schedule = reweighted": lambda settings: settings.solver.schedule == "reweighted",
    "solver.right_passes above 0": lambda settings: settings.solver.right_passes > 0,
    "solver.backtrack = false": lambda settings: not settings.solver.backtrack,
    "solver.subpixel = true": lambda settings: settings.solver.subpixel,
    "fill.enabled = true": lambda settings: settings.fill.enabled,
    "median.enabled = true": lambda settings: settings.median.enabled,
    "mean.radius above 0": lambda settings: settings.mean.radius > 0,
}


class MatcherChoice(NamedTuple):
    """The cost with which a pair is matched, and why. The learned one brings its own refinement."""

    kind: Literal["learned", "census", "birchfield-tomasi"]
    reason: str  # a clause that can follow "since"


def _unmet_needs(settings: Settings) -> str:
    """Returns in words what the learned matcher needs and these settings lack, or "" if they suit it."""
    return " and ".join(need for need, is_met in _NEEDS_OF_LEARNED.items() if not is_met(settings))


def may_use_census(settings: Settings) -> bool:
    """Returns whether the census has been asked for, or is one of the costs that may be chosen."""
    return settings.cost.kind == "census" or (settings.cost.kind == "auto" and settings.model.weights is None)


def asked_matcher(settings: Settings) -> MatcherChoice | None:
    """Returns the matcher that the settings decide on, or None if the survey chooses one for each pair."""
    cost = settings.cost
    if cost.kind != "auto":
        return MatcherChoice(cost.kind, "the settings ask for it")
    if settings.model.weights is not None:
        return MatcherChoice("learned", "model.weights is given")
    if any(getattr(cost, name) != getattr(_USUAL_COST, name) for name in CENSUS_SETTINGS):
        return MatcherChoice("census", "the settings ask for it")
    if settings.preset == "fast":
        return MatcherChoice("census", "the preset is fast")
    if needs := _unmet_needs(settings):
        return MatcherChoice("census", f"the learned matcher needs {needs}")
    return None


def check_matcher(settings: Settings) -> None:
    """Raises InputError if the learned matcher or its weights are asked for with what rules them out."""
    has_weights = settings.model.weights is not None
    if has_weights and settings.cost.kind not in ("auto", "learned"):
        raise InputError("model.weights would have no effect: it needs cost.kind = learned or auto")
    if (has_weights or settings.cost.kind == "learned") and (needs := _unmet_needs(settings)):
        asked = "model.weights is for the learned matcher, which" if has_weights else "cost.kind = learned"
        preset = "" if settings.preset in ("balanced", "accurate") else f" (the preset is {settings.preset})"
        raise InputError(f"{asked} needs {needs}{preset}")
