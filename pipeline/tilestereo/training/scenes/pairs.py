"""Renders a random pair of each kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.training.scenes.aerial import aerial
from tilestereo.training.scenes.dots import dots
from tilestereo.training.scenes.rooms import room
from tilestereo.training.scenes.stage import draw_pair
from tilestereo.training.scenes.streets import street
from tilestereo.training.scenes.textures import texture_bank

Kind = Literal["room", "street", "aerial", "dots"]
MEAN = 0.2  # of the left view's surfaces
_STAGES = {"room": room, "street": street, "aerial": aerial}


@dataclass(frozen=True)
class Rendered:
    """A rectified pair without noise. All arrays are float32 (height, width).

    The views are linear in light. A disparity is in pixels, of the surface at the pixel's centre, and NaN in
    the sky. The left pixel x shows what the right pixel x - disparity shows, and the right pixel x what the
    left pixel x + right_disparity shows. Nearer surfaces have larger disparities.
    """

    left: Array
    right: Array
    disparity: Array
    right_disparity: Array
    kind: Kind


def render(kind: Kind, rng: np.random.Generator, photos: Sequence[Array] = ()) -> Rendered:
    """Returns a random pair. `photos` are grey images from 0 to 1, from which some textures are cut."""
    if kind == "dots":
        return Rendered(*dots(rng), kind)
    if kind not in _STAGES:
        raise InputError(f"There is no kind of scene {kind!r}. The kinds are {', '.join(get_args(Kind))}.")
    if any(photo.ndim != 2 or photo.size == 0 for photo in photos):
        raise InputError("Each photograph must be a grey image of shape (height, width).")
    left, right, disparity, right_disparity = draw_pair(_STAGES[kind](rng), texture_bank(rng, list(photos)))
    surfaces = left[np.isfinite(disparity)]
    gain = np.float32(MEAN / surfaces.mean() if surfaces.size else 1)
    return Rendered(left * gain, right * gain, disparity, right_disparity, kind)
