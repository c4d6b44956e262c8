"""The inputs of `mrf.solve`: their checks, and how a part of one is read."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid, Shape
from tilestereo.limits import MAX_LABELS, MAX_SIDE, MAX_STEPS
from tilestereo.storage import arrays
from tilestereo.storage.probes import VisibilityProbe

# The inputs, by their names in messages.
COSTS = "costs"
VERTICAL = "vertical weights"
HORIZONTAL = "horizontal weights"

PART_VALUES = 2**22  # the most that are read at once
_LARGEST_PART = 512  # rows


@dataclass(frozen=True)
class Source:
    """One input, which is read in parts: the costs (y, x, label), or the weights (y, x) of some edges."""

    name: str
    shape: tuple[int, ...]
    values: Any  # an array, or a function of a box

    @property
    def is_function(self) -> bool:
        """Whether the values are computed for each box."""
        return not arrays.is_array(self.values)

    @property
    def is_portable(self) -> bool:
        """Whether a worker can read it without the values being sent there."""
        return self.is_function or arrays.is_portable(self.values)

    @property
    def parts(self) -> Grid:
        """The parts in which it is read. They depend on its shape alone, and so does its digest."""
        height, width, *labels = self.shape
        pixels = min(PART_VALUES // math.prod(labels), _LARGEST_PART**2)
        side = 2 ** int(math.log2(pixels) / 2)
        rows = min(height, side)
        return Grid((height, width), (rows, side * (side // rows)))

    @property
    def part_values(self) -> int:
        """The number of values in the largest part."""
        return self.parts.core(0).area * math.prod(self.shape[2:])

    def probes(self) -> list[VisibilityProbe]:
        """Returns what a worker must see in order to read it."""
        return [arrays.probe_of(self.values, self.name)] if arrays.is_portable(self.values) else []

    def read(self, box: Box) -> Array:
        """Returns the values in a box, in their own type. The caller must not change them.

        Raises:
            InputError: they have another shape, are no real numbers, or are masked.
        """
        values = arrays.loaded(self.values(box) if self.is_function else self.values[box.slices])
        expected = (*box.shape, *self.shape[2:])
        if values.shape != expected:
            axes = "(y, x, label)" if self.name == COSTS else "(y, x)"
            raise InputError(f"the {self.name} of {box} have shape {values.shape}, not {axes} = {expected}")
        if values.dtype.kind not in "buif":
            raise InputError(f"the {self.name} must be real numbers, not {values.dtype}")
        if np.ma.is_masked(values):
            raise InputError(f"the {self.name} of {box} have masked values: fill them")
        return np.asarray(values)


def _as_array(values: Any, name: str) -> Any:
    """Returns an array as it is, and anything else, such as nested lists, as a NumPy array."""
    if isinstance(values, str | os.PathLike):
        raise InputError(f"the {name} must be an array, not a path: open it first, as with zarr.open_array")
    try:
        return values if arrays.is_array(values) else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"the {name} are not an array: {error}") from None


def _shape_of_function(costs: Callable[[Box], Any], shape: Sequence[int] | None) -> tuple[int, ...]:
    """Returns the shape of a function's volume. If need be, its first pixel tells the number of labels."""
    if shape is None:
        raise InputError("costs is a function, so give shape=(height, width)")
    if len(shape) == 3:
        return tuple(shape)
    first_pixel = np.shape(costs(Box(0, 0, 1, 1)))
    if len(first_pixel) != 3:
        raise InputError(f"costs must return (y, x, label), but gives shape {first_pixel} for one pixel")
    return (*shape, first_pixel[2])


def cost_source(costs: Any, shape: Sequence[int] | None) -> Source:
    """Returns the source of the costs, and raises InputError if its shape is wrong or past a limit."""
    if callable(costs) and not arrays.is_array(costs):
        full_shape = _shape_of_function(costs, shape)
    else:
        costs = _as_array(costs, COSTS)
        full_shape = tuple(costs.shape)
        if shape is not None and tuple(shape) != full_shape[: len(shape)]:
            raise InputError(f"shape is {tuple(shape)}, but the costs have shape {full_shape}")
    if len(full_shape) != 3 or not all(side > 0 for side in full_shape):
        raise InputError(f"the costs must have the shape (y, x, label), and no empty axis, not {full_shape}")
    height, width, labels = full_shape
    if max(height, width) > MAX_SIDE:
        raise InputError(f"the grid is {width} x {height} px, and the limit is {MAX_SIDE:,} px a side")
    if labels > MAX_LABELS:
        raise InputError(f"the costs have {labels:,} labels, and the limit is {MAX_LABELS:,}")
    return Source(COSTS, full_shape, costs)


def weight_sources(edge_weights: Any, grid_shape: Shape) -> list[Source]:
    """Returns a source for each direction that has edges. The shapes say which array is which.

    Raises:
        InputError: the weights are not two arrays with one value for each edge.
    """
    if edge_weights is None:
        return []
    height, width = grid_shape
    shapes = {VERTICAL: (height - 1, width), HORIZONTAL: (height, width - 1)}
    wanted = (
        f"edge_weights must be two arrays: {shapes[VERTICAL]} for the vertical edges "
        f"and {shapes[HORIZONTAL]} for the horizontal ones"
    )
    if not isinstance(edge_weights, tuple | list) or len(edge_weights) != 2:
        raise InputError(wanted)
    given = [_as_array(weights, "edge weights") for weights in edge_weights]
    by_shape = {tuple(weights.shape): weights for weights in given}
    if by_shape.keys() != set(shapes.values()):
        raise InputError(f"{wanted}, not {given[0].shape} and {given[1].shape}")
    return [Source(name, shape, by_shape[shape]) for name, shape in shapes.items() if math.prod(shape)]


def checked_penalties(penalties: Any, labels: int) -> list[float]:
    """Returns the penalties for a step of 1, 2, ... labels, up to the first that holds for all larger ones.

    Raises:
        InputError: they are not a list that the kernels can take.
    """
    given = np.atleast_1d(_as_array(penalties, "penalties"))
    if given.ndim != 1 or not given.size or given.dtype.kind not in "uif":
        raise InputError("penalties must be a list of numbers: the price of a step of 1, 2, ... labels")
    if not (np.isfinite(given).all() and given.min() >= 0):
        raise InputError("the penalties must be finite, and none may be negative")
    steps: list[float] = given[: max(labels - 1, 1)].astype(float).tolist()  # no larger step can occur
    cap = steps[-1]
    if max(steps) > cap:
        raise InputError(
            f"no penalty may exceed the last that the labels allow, which is {cap:g} "
            f"for a step of {len(steps)}, but one is {max(steps):g}"
        )
    while len(steps) > 1 and steps[-2] == cap:
        steps.pop()
    if len(steps) > MAX_STEPS + 1:
        raise InputError(
            f"the penalties change up to a step of {len(steps)} labels, and the limit is {MAX_STEPS + 1}"
        )
    return steps
