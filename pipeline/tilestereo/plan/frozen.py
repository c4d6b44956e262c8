"""The plan as it is frozen in the store, and what makes two runs the same run."""

import hashlib
from importlib import metadata
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from tilestereo.errors import InputError
from tilestereo.settings import MAX_LABELS, MAX_SIDE, Settings, flatten

View = Literal["left", "right"]
VIEWS: tuple[View, View] = ("left", "right")
Shape = tuple[int, int]


class Finding(BaseModel):
    """What the survey learnt about one image."""

    digest: str  # of the pixels, whatever file held them
    black: float
    gain: float


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    settings: Settings  # as they were asked for
    shapes: dict[View, Shape]
    units: dict[View, Shape]  # in which the images are read and copied
    tile: int
    version: str = metadata.version("tilestereo")
    findings: dict[View, Finding] = {}  # empty before the survey

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]

    @property
    def searched(self) -> tuple[int, int]:
        return searched_range(self.settings, self.shapes)

    @property
    def labels(self) -> int:
        return self.searched[1] - self.searched[0] + 1

    def differences(self, settings: Settings, shapes: dict[View, Shape]) -> list[str]:
        """How a new run differs from this one, in all that is known before its images are read."""
        old: dict[str, Any] = {
            "the version of tilestereo": self.version,
            **dict(flatten(self.settings.model_dump())),
        }
        new = {
            "the version of tilestereo": metadata.version("tilestereo"),
            **dict(flatten(settings.model_dump())),
        }
        if settings.tile == self.tile:
            old["tile"] = self.tile
        for view in VIEWS:
            old[f"the size of {view.upper()}"], new[f"the size of {view.upper()}"] = (
                self.shapes[view],
                shapes[view],
            )
        return [
            f"{name} was {_shown(old[name])} and is now {_shown(new[name])}"
            for name in new
            if old[name] != new[name]
        ]

    def changed_images(self, findings: dict[View, Finding]) -> list[str]:
        changed = [view for view in VIEWS if self.findings[view].digest != findings[view].digest]
        return [f"the content of {view.upper()} differs" for view in changed]


def _shown(value: object) -> str:
    return "the default" if value is None else str(value)


def searched_range(settings: Settings, shapes: dict[View, Shape]) -> tuple[int, int]:
    """The range, less the disparities at which no column of one view meets the other."""
    low, high = settings.range
    return max(low, 1 - shapes["right"][1]), min(high, shapes["left"][1] - 1)


def check_job(settings: Settings, shapes: dict[View, Shape]) -> None:
    heights = shapes["left"][0], shapes["right"][0]
    if heights[0] != heights[1]:
        raise InputError(
            f"LEFT is {heights[0]} px high and RIGHT {heights[1]}: a rectified pair has equal heights"
        )
    for view, shape in shapes.items():
        if max(shape) > MAX_SIDE:
            raise InputError(
                f"{view.upper()} is {shape[1]} x {shape[0]} px, and the limit is {MAX_SIDE:,} px a side"
            )
    low, high = searched_range(settings, shapes)
    name = "the range {}..{}".format(*settings.range)
    if low > high:
        raise InputError(f"{name} lies wholly outside these images, which are {shapes['left'][1]} px wide")
    if high - low >= MAX_LABELS:
        raise InputError(f"{name} has {high - low + 1:,} labels, and the limit is {MAX_LABELS:,}")
