"""The weights of a network. This module needs no Numba, so planning can use it."""

from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array

GROUP = 4  # channels in a word of the planes
OUTPUT_MULTIPLE = 16
LARGEST_WEIGHT = 63  # so that a few products of a byte and a weight can be summed in int16
LARGEST_BIAS = 2**30  # so that no sum leaves int32


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution that gives the bytes `clip(rint(float32(sum + bias) * scale), 0, 255)`.

    The sum is a correlation, as in PyTorch, and halves round to even. The arrays must not change later.

    Attributes:
        weights: int8 (outputs, inputs, k, k), within LARGEST_WEIGHT of zero. The size k is 1 or 3, the inputs
            are a multiple of GROUP, and the outputs a multiple of OUTPUT_MULTIPLE.
        bias: int32 (outputs,), within LARGEST_BIAS of zero.
        scale: float32 (outputs,), finite.

    Raises:
        ValueError: If an array is not as described.
    """

    weights: Array
    bias: Array
    scale: Array

    def __post_init__(self) -> None:
        self._check_types_and_shapes()
        if np.abs(self.weights.astype(np.int64)).max() > LARGEST_WEIGHT:
            raise ValueError(f"a weight is outside -{LARGEST_WEIGHT} to {LARGEST_WEIGHT}")
        if np.abs(self.bias.astype(np.int64)).max() > LARGEST_BIAS:
            raise ValueError(f"a bias is outside -{LARGEST_BIAS} to {LARGEST_BIAS}")
        if not np.isfinite(self.scale).all():
            raise ValueError("a scale is not finite")

    def _check_types_and_shapes(self) -> None:
        """Raises ValueError if the kernel could not read the arrays."""
        for name, dtype in (("weights", "int8"), ("bias", "int32"), ("scale", "float32")):
            if getattr(self, name).dtype != dtype:
                raise ValueError(f"the {name} must be {dtype}, not {getattr(self, name).dtype}")
        shape = self.weights.shape
        if shape[2:] not in ((1, 1), (3, 3)) or 0 in shape or shape[0] % OUTPUT_MULTIPLE or shape[1] % GROUP:
            raise ValueError(f"the weights cannot have the shape {shape}")
        if self.bias.shape != shape[:1] or self.scale.shape != shape[:1]:
            raise ValueError(f"each of the {shape[0]} outputs needs one bias and one scale")

    @property
    def outputs(self) -> int:
        """The number of channels that the layer gives."""
        return int(self.weights.shape[0])

    @property
    def inputs(self) -> int:
        """The number of channels that the layer takes."""
        return int(self.weights.shape[1])

    @property
    def size(self) -> int:
        """The side of the window in px: 1 or 3."""
        return int(self.weights.shape[2])


@dataclass(frozen=True, eq=False)
class UNet:
    """A U-Net whose skip connections are sums. Its 3 x 3 layers pad with zeros.

    Attributes:
        down: The layers of each level. The first level has the full size, and only 1 x 1 layers. Each further
            one runs on the 2 x 2 means, `(a + b + c + d + 2) // 4`, of the level before.
        up: The layers of each level but the smallest, from small to full size. Each runs on the level below,
            with every pixel repeated 2 x 2, plus the result of `down` at its own size. Sums stop at 255.
    """

    down: list[list[Layer]]
    up: list[list[Layer]]
