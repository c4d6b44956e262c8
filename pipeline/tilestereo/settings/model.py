"""The settings of the energy, and of the solver that lowers it."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tilestereo.settings.limits import MAX_PENALTY, MAX_STEPS, NAT, Byte, Group

Outliers = Annotated[float, Field(ge=0.005, lt=1)]  # any fewer, and the penalty would not fit a byte


def robust(size: float, outliers: float, scale: float) -> int:
    """Sun, Zheng and Shum's penalty. Rounding twice keeps this machine's exp() from deciding a tie."""
    return round(round(-NAT * math.log((1 - outliers) * math.exp(-size / scale) + outliers), 6))


class Cost(Group):
    kind: Literal["census", "birchfield-tomasi"] = "census"
    census_weight: Byte = 4
    gradient_weight: Byte = 6
    gradient_cut: Annotated[int, Field(ge=0, le=127)] = 6
    ceiling: Byte = 72
    outliers: Outliers = 0.05
    scale: Annotated[float, Field(gt=0, le=255)] = 4
    blur: Annotated[int, Field(ge=0, le=5)] = 2
    unmatched: Byte = 58

    @property
    def highest(self) -> int:
        """Of the census kind."""
        return max(
            min(24 * self.census_weight + self.gradient_weight * self.gradient_cut, self.ceiling),
            self.unmatched,
        )

    @model_validator(mode="after")
    def _fits_a_byte(self) -> Self:
        if (highest := 24 * self.census_weight + self.gradient_weight * self.gradient_cut) > 255:
            raise ValueError(f"24 * census_weight + gradient_weight * gradient_cut is {highest}, above 255")
        return self


class Smoothness(Group):
    kind: Literal["table", "robust"] = "table"
    steps: Annotated[tuple[Byte, ...], Field(min_length=1, max_length=16)] = (14,)
    cap: Byte = 116
    outliers: Outliers = 0.05
    scale: Annotated[float, Field(gt=0)] = 0.6
    flat: Annotated[float, Field(ge=0)] = 1.3
    edge: Annotated[float, Field(ge=0)] = 0.2
    edge_contrast: Annotated[float, Field(gt=0)] = 10
    strength: Annotated[float, Field(ge=0.25, le=4)] | Literal["auto"] = "auto"

    @property
    def penalties(self) -> tuple[int, ...]:
        """For steps of 1, 2, ..., and last the cap."""
        if self.kind == "table":
            return *self.steps, self.cap
        *steps, cap = (
            robust(step, self.outliers, self.scale) for step in (*range(1, MAX_STEPS + 2), math.inf)
        )
        return steps[0], *(step for step in steps[1:] if step < cap), cap

    @property
    def highest(self) -> float:
        return self.penalties[-1] * max(self.flat, self.edge)

    @model_validator(mode="after")
    def _fits_a_byte(self) -> Self:
        if max(self.steps) > self.cap:
            raise ValueError(f"a step costs {max(self.steps)}, more than the cap of {self.cap}")
        if len(self.penalties) > MAX_STEPS + 1:
            raise ValueError(f"at a scale of {self.scale:g} the penalty still rises after {MAX_STEPS} steps")
        if self.highest >= MAX_PENALTY + 0.5:
            raise ValueError(
                f"cap times the larger of flat and edge is {self.highest:g}, above {MAX_PENALTY}"
            )
        return self


def _room(cost: Cost) -> int:
    """The highest penalty with which half of a cost and of two messages is still a byte."""
    return (255 - (cost.highest + 1) // 2) // 2 * 2


def fits_bytes(cost: Cost, smoothness: Smoothness) -> bool:
    """Whether the byte kernel can solve the model, at half its scale. No strength makes a model unfit."""
    return cost.kind == "census" and len(smoothness.penalties) == 2 and smoothness.highest <= _room(cost)


def at_strength(cost: Cost, smoothness: Smoothness, strength: float) -> tuple[Cost, Smoothness]:
    """The model with `strength` times the penalties for steps, and times the contrast that makes an edge.

    The cap follows a fifth as fast, as far as the model's kernel has room: noise makes small false steps
    far more often than large ones. A robust penalty has one shape, and grows as the cap does.
    """
    if strength == 1:
        return cost, smoothness
    room = _room(cost) if fits_bytes(cost, smoothness) else MAX_PENALTY
    grow = min(1 + (strength - 1) / 5, room / max(smoothness.highest, 1))
    changes = {
        "flat": smoothness.flat * grow,
        "edge": smoothness.edge * grow,
        "steps": tuple(min(round(step * strength / grow), smoothness.cap) for step in smoothness.steps),
        "edge_contrast": smoothness.edge_contrast * strength,
    }
    return cost, smoothness.model_copy(update=changes)


class Solver(Group):
    backend: Literal["numba", "numpy"] = "numba"
    schedule: Literal["reweighted", "synchronous"] = "reweighted"
    passes: Annotated[int, Field(ge=1, le=512)] = 4
    right_passes: Annotated[int, Field(ge=0, le=512)] = 2
    backtrack: bool = False
    subpixel: bool = True
    temperature: Annotated[float, Field(ge=1, le=64)] = 16


class Exchange(Group):
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.04
    share: Annotated[float, Field(ge=0, lt=1)] = 0.02
