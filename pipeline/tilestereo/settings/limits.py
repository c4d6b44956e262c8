"""What all groups of settings share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_SIDE = 1_000_000
MAX_LABELS = 8192
MAX_TILES = 4_000_000  # the driver keeps about 2 kB for each
MAX_PENALTY = 255  # a message is one byte
MAX_STEPS = 32  # the kernels look one vector to each side
NAT = 48  # units of cost in a robust penalty of 1

Byte = Annotated[int, Field(ge=0, le=255)]


class Group(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
