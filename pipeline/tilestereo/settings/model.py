"""The settings of the energy, and of the solver that minimises it.

Costs and penalties are in one unit of energy, in which each of them must fit a byte.
"""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tilestereo.limits import MAX_PASSES, MAX_PENALTY, MAX_STEPS
from tilestereo.settings.group import MAX_BYTE, NAT, Byte, SettingsGroup, Verbatim

Outliers = Annotated[float, Field(ge=0.005, lt=1)]  # any fewer, and the penalty would not fit a byte

# The learned cost, with which the descriptor is trained
BIT_COST = 4  # for each bit in which two descriptors differ
CEILING = 80  # the most that a match costs

_CENSUS_BITS = 24  # a 5 x 5 window without its centre
# The cap grows this many times more slowly with the strength than the penalties for steps do: noise makes
# small false steps far more often than large ones.
_CAP_GROWTH_DIVISOR = 5


def robust(size: float, outliers: float, scale: float) -> int:
    """Returns the robust penalty -ln((1 - e) exp(-size / sigma) + e), in units of energy.

    See Sun, Zheng and Shum, "Stereo matching using belief propagation", IEEE Transactions on Pattern Analysis
    and Machine Intelligence, 2003.

    Args:
        size: The absolute difference, in grey levels or pixels of disparity. Infinity gives the cap.
        outliers: e, the share of outliers.
        scale: sigma, in the unit of `size`.
    """
    likelihood = (1 - outliers) * math.exp(-size / scale) + outliers
    penalty = -NAT * math.log(likelihood)
    return round(round(penalty, 6))  # rounding twice keeps the last bit of exp() from deciding a tie


class Cost(SettingsGroup):
    """The data term: the cost of matching a left pixel with a right one."""

    # "auto" is the learned kind or the census: see `settings.matcher`.
    kind: Literal["auto", "learned", "census", "birchfield-tomasi"] = "auto"

    # For the census kind
    census_weight: Byte = 4  # cost of each census bit that differs
    gradient_weight: Byte = 6  # cost of each grey level between the x-gradients
    gradient_cut: Annotated[int, Field(ge=0, le=127)] = 6  # grey levels beyond which that cost stops rising
    ceiling: Byte = 72  # the most that a match costs

    # For the Birchfield-Tomasi kind
    outliers: Outliers = 0.05  # e of the robust penalty
    scale: Annotated[float, Field(gt=0, le=255)] = 4  # its sigma, in grey levels

    # Sixteenths of the row above and of the row below mixed into each row, for the census cost and the edges.
    blur: Annotated[int, Field(ge=0, le=5)] = 2
    unmatched: Byte = 58  # cost where either pixel has no data or lies outside its image

    @property
    def highest(self) -> int:
        """Returns the highest cost that any label can have under the learned kind, or else the census."""
        highest_match = (
            CEILING if self.kind == "learned" else min(_highest_before_ceiling(self), self.ceiling)
        )
        return max(highest_match, self.unmatched)

    @model_validator(mode="after")
    def _fits_a_byte(self) -> Self:
        """Refuses weights with which the census cost overflows before the ceiling is applied."""
        highest = _highest_before_ceiling(self)
        if highest > MAX_BYTE:
            raise ValueError(f"24 * census_weight + gradient_weight * gradient_cut is {highest}, above 255")
        return self


def _highest_before_ceiling(cost: Cost) -> int:
    """Returns the census cost of a match in which every bit and the gradients differ."""
    return _CENSUS_BITS * cost.census_weight + cost.gradient_weight * cost.gradient_cut


class Model(SettingsGroup):
    """The networks of the learned matcher."""

    weights: Verbatim = None  # their file; None is the one that comes with the package


class Smoothness(SettingsGroup):
    """The smoothness term: the penalty for a step in disparity between neighbouring pixels."""

    kind: Literal["table", "robust"] = "table"

    # For the table kind
    steps: Annotated[tuple[Byte, ...], Field(min_length=1, max_length=16)] = (14,)  # for 1, 2, ... pixels
    cap: Byte = 116  # the penalty for any larger step

    # For the robust kind
    outliers: Outliers = 0.05  # e of the robust penalty, whose cap is -NAT ln e
    scale: Annotated[float, Field(gt=0)] = 0.6  # its sigma, in pixels of disparity

    flat: Annotated[float, Field(ge=0)] = 1.3  # factor on the penalties between pixels of equal grey
    edge: Annotated[float, Field(ge=0)] = 0.15  # the factor across strong edges
    # Grey levels over which the factor falls from `flat` towards `edge` by 1/e.
    edge_contrast: Annotated[float, Field(gt=0)] = 7
    # How much more the penalties weigh against the costs (see `at_strength`); "auto" measures it on the pair.
    strength: Annotated[float, Field(ge=0.25, le=4)] | Literal["auto"] = "auto"

    @property
    def penalties(self) -> tuple[int, ...]:
        """Returns the penalties for steps of 1, 2, ... pixels and last the cap, before `flat` or `edge`."""
        if self.kind == "table":
            return *self.steps, self.cap
        cap = robust(math.inf, self.outliers, self.scale)
        # One step beyond the limit, so that the validator sees a penalty that is still rising there.
        first, *others = [robust(step, self.outliers, self.scale) for step in range(1, MAX_STEPS + 2)]
        below_cap = [penalty for penalty in others if penalty < cap]
        return first, *below_cap, cap

    @property
    def highest(self) -> float:
        """Returns the highest penalty between any two pixels, before rounding."""
        return self.penalties[-1] * max(self.flat, self.edge)

    @model_validator(mode="after")
    def _fits_a_byte(self) -> Self:
        """Refuses a step above the cap, too many steps, and a penalty that would round to over a byte."""
        if max(self.steps) > self.cap:
            raise ValueError(f"a step costs {max(self.steps)}, more than the cap of {self.cap}")
        if len(self.penalties) > MAX_STEPS + 1:
            raise ValueError(f"at a scale of {self.scale:g} the penalty still rises after {MAX_STEPS} steps")
        if self.highest >= MAX_PENALTY + 0.5:
            raise ValueError(
                f"cap times the larger of flat and edge is {self.highest:g}, above {MAX_PENALTY}"
            )
        return self


def _byte_kernel_penalty_limit(cost: Cost) -> int:
    """Returns the highest penalty with which a cost plus two messages, at half scale, still fits a byte."""
    halved_cost = (cost.highest + 1) // 2
    halved_message = (MAX_BYTE - halved_cost) // 2
    return 2 * halved_message


def fits_bytes(cost: Cost, smoothness: Smoothness) -> bool:
    """Returns whether the byte kernel can solve the model, at half its scale.

    A model that fits still does so after `at_strength`, whatever the strength.
    """
    return (
        cost.kind != "birchfield-tomasi"
        and len(smoothness.penalties) == 2  # one step and the cap
        and smoothness.highest <= _byte_kernel_penalty_limit(cost)
    )


def at_strength(cost: Cost, smoothness: Smoothness, strength: float) -> tuple[Cost, Smoothness]:
    """Applies a strength of smoothing to a model.

    The penalties for steps and the contrast that makes an edge are multiplied by `strength`. So is the factor
    across edges, up to that on flat ground, since between two dates many edges are only shadows. The cap
    follows a fifth as fast, as far as the model's kernel has room. A robust penalty keeps its shape, and
    grows as the cap does.

    Args:
        cost: The data term, which decides how much room the kernel has.
        smoothness: The smoothness term at a strength of 1.
        strength: From 0.25 to 4.

    Returns:
        The cost, unchanged, and the scaled smoothness.
    """
    if strength == 1:
        return cost, smoothness
    penalty_limit = _byte_kernel_penalty_limit(cost) if fits_bytes(cost, smoothness) else MAX_PENALTY
    wanted_growth = 1 + (strength - 1) / _CAP_GROWTH_DIVISOR
    cap_growth = min(wanted_growth, penalty_limit / max(smoothness.highest, 1))
    # `flat` and `edge` scale every penalty by the cap's growth, so the steps need only the rest.
    steps = tuple(min(round(step * strength / cap_growth), smoothness.cap) for step in smoothness.steps)
    edge = min(smoothness.edge * strength, max(smoothness.flat, smoothness.edge))
    changes = {
        "flat": smoothness.flat * cap_growth,
        "edge": edge * cap_growth,
        "steps": steps,
        "edge_contrast": smoothness.edge_contrast * strength,
    }
    return cost, smoothness.model_copy(update=changes)


class Solver(SettingsGroup):
    """How belief propagation runs on a tile."""

    backend: Literal["numba", "numpy"] = "numba"  # "numpy" is the slow reference, with the same bits
    schedule: Literal["reweighted", "synchronous"] = "reweighted"  # TRW-S in raster order, or flooding
    passes: Annotated[int, Field(ge=1, le=MAX_PASSES)] = 4  # over the left view
    right_passes: Annotated[int, Field(ge=0, le=MAX_PASSES)] = 2  # over the right view, if any
    backtrack: bool = False  # whether one more pass chooses the labels in turn, for the lowest energy
    subpixel: bool = True  # whether the best label is moved by the V-fit and averaged with the right view's
    # For sum-product, the energy that lowers a probability by the factor e.
    temperature: Annotated[float, Field(ge=1, le=64)] = 16


class Exchange(SettingsGroup):
    """When the messages from its neighbours have changed enough for a block or a tile to be solved again."""

    # A message has changed if some label moved by more than this share of its largest value. For tiles
    # under 1024 px the share is smaller in proportion.
    threshold: Annotated[float, Field(ge=0, lt=1)] = 0.04
    # Another solve is due if more than this share of the messages on one side changed. For the blocks
    # of tiles under 1024 px this too is smaller in proportion.
    share: Annotated[float, Field(ge=0, lt=1)] = 0.02
