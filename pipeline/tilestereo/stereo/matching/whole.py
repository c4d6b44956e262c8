"""Solves a small view under the learned cost in one field, with no tiles and no scratch, as training does."""

import numpy as np

from tilestereo.arrays import Array, aligned_empty
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Settings, at_strength
from tilestereo.settings.model import fits_bytes
from tilestereo.stereo.matching.energy import Descriptors, build_skewed_field, columns_met
from tilestereo.stereo.matching.kernels import fused_trws
from tilestereo.stereo.matching.skewed_field import SkewedField
from tilestereo.stereo.plan import View
from tilestereo.stereo.units import ABSENT, IMAGE_REACH, NO_DATA, NO_DESCRIPTOR


def _columns(descriptors: Array, start: int, stop: int) -> Array:
    """Returns some columns of a view's descriptors, with NO_DESCRIPTOR outside the image."""
    before = max(0, -start)
    after = max(0, stop - descriptors.shape[1])
    padded = np.pad(descriptors, [(0, 0), (before, after)], constant_values=NO_DESCRIPTOR)
    return padded[:, start + before : stop + before]


def solve_view(
    own_grey: Array,
    own_descriptors: Array,
    other_descriptors: Array,
    view: View,
    searched: tuple[int, int],
    settings: Settings,
    strength: float,
) -> tuple[Array, Array]:
    """Returns what the solver of a match gives for a view that is one tile.

    Args:
        own_grey: uint16 (height, width), with no halo.
        own_descriptors: uint32 (height, width).
        other_descriptors: uint32 (height, the other view's width).
        view: The view that is solved.
        searched: The lowest and the highest disparity.
        settings: They must suit the fused kernel. The cost is the learned one, whatever their `cost.kind`.
        strength: That of the smoothness term.

    Returns:
        The disparity, int32 in SUBPIXEL steps, and the beliefs' margin, uint8. Both are (height, width), and
        are ABSENT and 0 without data.
    """
    passes = settings.solver.passes if view == "left" else settings.solver.right_passes
    cost = settings.cost.model_copy(update={"kind": "learned"})
    if not passes or passes % 2 or not fits_bytes(cost, settings.smoothness):
        raise ValueError("the fused kernel needs whole pairs of passes, and a model that fits bytes")
    height, width = own_grey.shape
    low, high = searched
    labels = high - low + 1
    sign = -1 if view == "left" else 1
    met = _columns(other_descriptors, *columns_met(0, width, low, labels, sign))
    field = build_skewed_field(
        np.pad(own_grey, IMAGE_REACH, constant_values=NO_DATA),
        Descriptors(own_descriptors, met),
        sign,
        labels,
        *at_strength(cost, settings.smoothness, strength),
        aligned_empty((SkewedField.bytes_needed(height, width, labels, passes),), np.uint8),
        passes,
    )
    for number in range(passes):
        for axis in DOWN, ACROSS:  # no message enters from outside the image
            field.border(DEFAULT.is_backward(number, axis), number)[axis][:] = 0
        position, margin = fused_trws.sweep(field, number, settings.solver.subpixel)
    is_absent = own_grey == NO_DATA
    return np.where(is_absent, ABSENT, position + low * SUBPIXEL), np.where(is_absent, 0, margin)
