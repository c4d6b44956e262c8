"""From the arguments of a Python call to the settings of a run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tilestereo.errors import InputError
from tilestereo.settings import Settings, resolve
from tilestereo.settings.sources import flatten
from tilestereo.storage.arrays import is_array

_MASKS = ("left_mask", "right_mask")


class Given(NamedTuple):
    """What a call's arguments come to."""

    settings: Settings
    masks: list[Any]  # LEFT's and RIGHT's if they are arrays, which settings cannot hold, and else None


def given(settings: Mapping[str, Any] | None, named: Mapping[str, Any]) -> Given:
    """Resolves a call's `settings`, and those of its arguments that are settings, which win.

    Raises:
        InputError: a name is unknown, or a value is bad.
    """
    if not isinstance(settings, Mapping | None):
        raise InputError(f"settings must be a dict, not {type(settings).__name__}")
    layers = [dict(flatten(layer)) for layer in (settings or {}, named)]
    masks = []
    for name in _MASKS:
        sources = [source for layer in layers if (source := layer.pop(name, None)) is not None]
        mask = sources[-1] if sources else None
        masks.append(mask if is_array(mask) else None)
        layers[-1][name] = None if is_array(mask) else mask
    return Given(resolve(*layers), masks)
