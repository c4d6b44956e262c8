"""The units, the types and the base class that all groups of settings share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_BYTE = 255
NAT = 48  # units of cost in a robust penalty of 1, which is one nat

Byte = Annotated[int, Field(ge=0, le=MAX_BYTE)]
Verbatim = str | None  # a path or an address, whose letter case matters


class SettingsGroup(BaseModel):
    """An immutable group of settings, which refuses unknown names, infinities and NaN."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
