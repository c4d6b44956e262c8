"""The settings that have an effect only while others allow it. `resolve` refuses idle changes to them."""

from collections.abc import Callable
from typing import NamedTuple

from tilestereo.settings.matcher import CENSUS_SETTINGS, may_use_census
from tilestereo.settings.schema import Settings


class Dependency(NamedTuple):
    """A condition without which some settings are not read. Names are dotted, as in "fill.reach"."""

    dependents: tuple[str, ...]  # the settings that need the condition
    controls: tuple[str, ...]  # the settings that decide it
    is_met: Callable[[Settings], bool]
    requirement: str  # the condition in words, for the error message


def _needs_kind(group: str, kind: str, names: list[str]) -> Dependency:
    """Returns the dependency of some of a group's settings on the group being of one `kind`."""
    return Dependency(
        dependents=tuple(f"{group}.{name}" for name in names),
        controls=(f"{group}.kind",),
        is_met=lambda settings: bool(getattr(settings, group).kind == kind),
        requirement=f"{group}.kind = {kind}",
    )


def _needs_switch(group: str, switch: str, names: list[str]) -> Dependency:
    """Returns the dependency of some of a group's settings on one of its switches being on."""
    return Dependency(
        dependents=tuple(f"{group}.{name}" for name in names),
        controls=(f"{group}.{switch}",),
        is_met=lambda settings: bool(getattr(getattr(settings, group), switch)),
        requirement=f"{group}.{switch} = true",
    )


def _uses_edges(settings: Settings) -> bool:
    """Returns whether the penalties depend on the image's edges."""
    return settings.smoothness.flat != settings.smoothness.edge


_CENSUS_CONTROLS = ("cost.kind", "model.weights")
_EDGE_CONTROLS = ("smoothness.flat", "smoothness.edge")
_EDGE_REQUIREMENT = "smoothness.edge unlike smoothness.flat"

DEPENDENCIES = (
    Dependency(
        dependents=tuple(f"cost.{name}" for name in CENSUS_SETTINGS),
        controls=_CENSUS_CONTROLS,
        is_met=may_use_census,
        requirement="cost.kind = census",
    ),
    _needs_kind("cost", "birchfield-tomasi", ["outliers", "scale"]),
    _needs_kind("smoothness", "table", ["steps", "cap"]),
    _needs_kind("smoothness", "robust", ["outliers", "scale"]),
    _needs_switch("geometry", "correct", ["tolerance"]),
    _needs_switch("fill", "enabled", ["reach", "least_margin"]),
    _needs_switch("planes", "enabled", ["rounds", "colour"]),
    _needs_switch("surface", "enabled", ["cut", "reach"]),
    Dependency(
        dependents=("smoothness.edge_contrast",),
        controls=_EDGE_CONTROLS,
        is_met=_uses_edges,
        requirement=_EDGE_REQUIREMENT,
    ),
    Dependency(
        dependents=("cost.blur",),
        controls=(*_CENSUS_CONTROLS, *_EDGE_CONTROLS),
        is_met=lambda settings: may_use_census(settings) or _uses_edges(settings),
        requirement=f"cost.kind = census, or {_EDGE_REQUIREMENT}",
    ),
    Dependency(
        dependents=("solver.temperature",),
        controls=("inference",),
        is_met=lambda settings: settings.inference == "sum-product",
        requirement="inference = sum-product",
    ),
    Dependency(
        dependents=("fill.nearer",),
        controls=("fill.enabled", "planes.enabled"),
        is_met=lambda settings: settings.fill.enabled or settings.planes.enabled,
        requirement="fill.enabled or planes.enabled = true",
    ),
    Dependency(
        dependents=("mean.tolerance", "mean.looseness"),
        controls=("mean.radius",),
        is_met=lambda settings: settings.mean.radius > 0,
        requirement="mean.radius above 0",
    ),
)
