"""The units, the types and the base class that all groups of settings share."""

from collections.abc import Callable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, WrapValidator

from tilestereo.signed_urls import in_full, with_hidden_query

MAX_BYTE = 255
NAT = 48  # units of cost in a robust penalty of 1, which is one nat

Byte = Annotated[int, Field(ge=0, le=MAX_BYTE)]


def _with_hidden_query(value: object, validate: Callable[[object], str]) -> str:
    """Validates a text. A web address keeps its query, but no dump of the settings shows it."""
    return with_hidden_query(validate(in_full(value) if isinstance(value, str) else value))


Address = Annotated[str, WrapValidator(_with_hidden_query)]  # or a path
Verbatim = Address | None  # whose letter case matters


class SettingsGroup(BaseModel):
    """An immutable group of settings, which refuses unknown names, infinities and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
