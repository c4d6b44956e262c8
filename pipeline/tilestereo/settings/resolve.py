"""Merges the defaults, a preset and the user's layers of settings into one validated `Settings`."""

import difflib
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from tilestereo.errors import InputError
from tilestereo.settings.dependencies import DEPENDENCIES
from tilestereo.settings.group import Verbatim
from tilestereo.settings.matcher import CENSUS_SETTINGS, check_matcher
from tilestereo.settings.presets import PRESETS, SCHEDULES
from tilestereo.settings.schema import Dsm, Settings
from tilestereo.settings.sources import flatten

# For these settings pydantic's own message would not tell the user what to give.
_ADVICE = {
    "range": "give two whole numbers, MIN and MAX, within a million of zero",
    "window": "give four whole numbers: the first column and row, from 0, and then the width and the height",
    "rounds": "give a whole number from 1, or 'exact'",
    "input.bands": "give band numbers, from 1, such as 3,2,1",
    "input.nodata": "give a number, 'auto' or 'none'",
    "input.bayer": "give true, false or 'auto'",
    "dsm.resolution": "give the side of a cell in metres, above 0",
    "dsm.bounds": "give four numbers: west, south, east and north",
    "dsm.pairs": "give pairs of image numbers, from 1, such as 1-2,1-3",
    "dsm.masks": "give a list with a file, or none, for each image",
    "calibration": "give a file, a dict of arrays such as M1, D1, M2, D2, R and T, or a list of two",
    "memory": "give a size such as 2GiB, with its unit",
    "smoothness.steps": "give a list of 1 to 16 whole numbers from 0 to 255",
}
_AUTO_SWITCHES = ["input.bayer"]  # whose default is "auto"


class _UserSettings(NamedTuple):
    """The user's layers, merged. Both members are by dotted name."""

    values: dict[str, Any]
    layer_numbers: dict[str, int]  # of the last layer that gave each value


def _dotted_values(settings: Settings) -> dict[str, Any]:
    """Returns the values by dotted name, without those that are left out of dumps."""
    return dict(flatten(settings.model_dump()))


@functools.cache
def _defaults() -> dict[str, Any]:
    """Returns the default values by dotted name, which must not be changed."""
    return _dotted_values(Settings())


def setting_names() -> list[str]:
    """Returns the dotted name of every setting."""
    not_dumped = [name for name, field in Settings.model_fields.items() if field.exclude]
    not_dumped.remove("dsm")
    return [*_defaults(), *not_dumped, *(f"dsm.{name}" for name in Dsm.model_fields)]


def resolve(*layers: Mapping[str, Any]) -> Settings:
    """Builds the settings of a run.

    Below the user's layers lie the schedule's settings, below those the preset's, and lowest the defaults.

    Args:
        *layers: Values by nested or dotted names. Later layers win, and None means not given.

    Returns:
        The validated settings. A change whose effect a later layer has taken away is dropped.

    Raises:
        InputError: A name is unknown, a value is bad, any other change would have no effect, or the
            learned matcher is asked for with settings that rule it out.
    """
    known = setting_names()
    defaults = _defaults()
    user = _merge_layers(layers, known, defaults)
    preset = PRESETS.get(str(user.values.get("preset")), {})
    base = _cost_layer(user.values) | preset | _schedule_layer(preset, user.values)

    settings = _validated(base | user.values, known)
    overridden = _overridden_changes(settings, user, preset, defaults)
    if overridden:
        kept = {name: value for name, value in user.values.items() if name not in overridden}
        settings = _validated(base | kept, known)
    check_matcher(settings)
    return settings


def _merge_layers(
    layers: Sequence[Mapping[str, Any]], known: list[str], defaults: dict[str, Any]
) -> _UserSettings:
    """Merges the user's layers, and refuses an unknown name, or a boolean for what is not a switch."""
    switches = [name for name, default in defaults.items() if isinstance(default, bool)] + _AUTO_SWITCHES
    user = _UserSettings(values={}, layer_numbers={})
    for number, layer in enumerate(layers):
        for name, value in flatten(layer):
            if name not in known:
                raise InputError(f"unknown setting {name!r}{_suggestion(name, known)}")
            if isinstance(value, bool) and name not in switches:  # it would pass for 0 or 1
                raise InputError(f"bad value {value} for {name}: it is not a switch")
            if value is not None:
                user.values[name] = _normalised(name, value)
                user.layer_numbers[name] = number
    return user


def _suggestion(name: str, known: list[str]) -> str:
    """Returns " (did you mean ...?)" for an unknown name, or "" if no setting is like it."""
    last_part = name.rpartition(".")[2]
    similar = [other for other in known if last_part in other.split(".")]
    if not similar:
        similar = difflib.get_close_matches(name, known, 1)
    return f" (did you mean {' or '.join(similar)}?)" if similar else ""


def _normalised(name: str, value: Any) -> Any:
    """Returns a value as the schema spells it: a path as text, NaN as "nan", and other text in lower case."""
    if name.startswith("dsm.") or name == "calibration":  # which the schema spells
        return value
    field = Settings.model_fields.get(name)
    if name == "model.weights" or (field and field.annotation == Verbatim):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    if name == "input.nodata" and value != value:  # NaN, of whatever type
        return "nan"
    return value.strip().lower() if isinstance(value, str) else value


def _cost_layer(given: dict[str, Any]) -> dict[str, Any]:
    """Returns the census as the cost for a user who gives one of its settings, even at its default."""
    names_census = any(f"cost.{name}" in given for name in CENSUS_SETTINGS)
    return {"cost.kind": "census"} if names_census and "model.weights" not in given else {}


def _schedule_layer(preset: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Returns the settings that come with the schedule that the user or the preset chose."""
    schedule = (preset | given).get("solver.schedule")
    layer = SCHEDULES.get(str(schedule), {})
    if preset.get("solver.right_passes") == 0:  # a schedule brings back no view that the preset leaves out
        return layer | {"solver.right_passes": 0}
    return layer


def _overridden_changes(
    settings: Settings, user: _UserSettings, preset: dict[str, Any], defaults: dict[str, Any]
) -> set[str]:
    """Finds the user's changes that have no effect. A default or the preset's value is no change.

    Returns:
        The names of those whose effect a later layer has taken away.

    Raises:
        InputError: A change has no effect, and no later layer is the cause.
    """
    values = _dotted_values(settings)
    preset_values = defaults | preset
    # What the preset sets counts as given by the layer that chose the preset.
    layer_numbers = dict.fromkeys(preset, user.layer_numbers.get("preset", 0)) | user.layer_numbers
    overridden = set()
    for dependency in DEPENDENCIES:
        if dependency.is_met(settings):
            continue
        deciding_layer = max(layer_numbers.get(control, 0) for control in dependency.controls)
        for name in dependency.dependents:
            if values[name] in (preset_values[name], defaults[name]):
                continue
            if layer_numbers[name] >= deciding_layer:
                raise InputError(f"{name} would have no effect: it needs {dependency.requirement}")
            overridden.add(name)
    return overridden


def _validated(values: Mapping[str, Any], known: list[str]) -> Settings:
    """Builds `Settings` from values by dotted name, and turns pydantic's error into an InputError."""
    nested: dict[str, Any] = {}
    for name, value in values.items():
        group, _, field = name.rpartition(".")
        table = nested.setdefault(group, {}) if group else nested
        table[field] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        raise InputError(_describe_first_error(error, known)) from None


def _describe_first_error(error: ValidationError, known: list[str]) -> str:
    """Returns one sentence on the first of pydantic's errors, which names the setting or its group."""
    first = error.errors()[0]
    # The location may go on past the setting, to an item of a list or an alternative of a union.
    location = ".".join(map(str, first["loc"][:2]))
    name = location if location in known else location.partition(".")[0]
    if first["type"] == "value_error":  # from a validator of a group or, without a name, of `Settings`
        cause = str(first["ctx"]["error"])
        return f"bad {name} settings: {cause}" if name else cause
    message = first["msg"]
    advice = _ADVICE.get(name, message[0].lower() + message[1:])
    return f"bad value {first['input']!r} for {name}: {advice}"
