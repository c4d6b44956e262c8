"""What surfaces are made of."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.training.scenes.chance import log_uniform, pick
from tilestereo.training.scenes.textures import FAMILIES, VARIANTS

BOTH, LEFT, RIGHT = 0, 1, 2


class Layer(NamedTuple):
    """A texture on a surface."""

    texture: int = 0
    density: float = 1  # texels a metre
    turn: float = 0  # the sine of its angle
    contrast: float = 0  # the deviation of the logarithm of albedo


class Material(NamedTuple):
    """How a surface looks. The shading kernel reads the fields in this order."""

    albedo: float
    pattern: Layer = Layer()
    grain: Layer = Layer()
    gloss: float = 0  # the strength of highlights
    shininess: float = 0  # their narrowness
    mirror: float = 0  # the share of the surroundings that is mirrored head-on
    mirror_blur: int = 0  # a level of their mip map
    transparency: float = 0
    glow: float = 0
    casts_shadow: bool = True
    seen_by: int = BOTH


def layer(
    rng: np.random.Generator, family: str, texel: float, contrast: float, is_upright: bool = False
) -> Layer:
    """Returns a random texture of a family, with texels of `texel` metres."""
    texture = FAMILIES.index(family) * VARIANTS + int(rng.integers(VARIANTS))
    turn = float(rng.integers(2)) if is_upright or rng.random() < 0.6 else rng.uniform(-1, 1)
    return Layer(texture, 1 / texel, turn, contrast)


def rough(
    rng: np.random.Generator, albedo: float, texel: float, contrast: float, family: str = "clouds"
) -> Material:
    """Returns a matt material with a fine grain under a coarser pattern, each of about `contrast`."""
    pattern = layer(rng, family, texel * log_uniform(rng, 1, 5), contrast * log_uniform(rng, 0.5, 1.6))
    return Material(albedo, pattern, layer(rng, "grain", texel, contrast * log_uniform(rng, 0.5, 1.6)))


def polished(rng: np.random.Generator, material: Material, most_mirror: float = 0.15) -> Material:
    """Returns the material with highlights and reflections."""
    shininess = log_uniform(rng, 5, 300)
    return material._replace(
        gloss=log_uniform(rng, 0.02, 0.2) * shininess**0.5,
        shininess=shininess,
        mirror=log_uniform(rng, 0.05, 1) * most_mirror,
        mirror_blur=int(rng.integers(5)),
    )


_PATTERNS = {
    "grain": 2, "clouds": 2, "wood": 2.5, "patches": 1, "leaves": 1.5, "specks": 1.5,
    "stripes": 1, "tiles": 1.5, "print": 1.5, "windows": 0.3, "photo": 4,
}  # fmt: skip


def anything(rng: np.random.Generator, pixel: float, bare_share: float = 0.38) -> Material:
    """Returns a material of any kind, for a surface on which a pixel spans about `pixel` metres."""
    albedo = log_uniform(rng, 0.02, 0.15) if rng.random() < 0.22 else rng.uniform(0.12, 0.8)
    if rng.random() < bare_share:
        family = pick(rng, {"clouds": 3, "specks": 2, "wood": 1})
        pattern = layer(rng, family, pixel * log_uniform(rng, 0.7, 5), log_uniform(rng, 0.003, 0.05))
        grain = log_uniform(rng, 0.0015, 0.03)
    else:
        family = pick(rng, _PATTERNS)
        is_bold = family in ("photo", "print", "leaves")
        contrast = log_uniform(rng, 0.15, 0.9) if is_bold else log_uniform(rng, 0.06, 0.55)
        pattern = layer(rng, family, pixel * log_uniform(rng, 0.4, 2.2), contrast)
        grain = log_uniform(rng, 0.01, 0.16)
    material = Material(albedo, pattern, layer(rng, "grain", pixel * log_uniform(rng, 0.6, 2), grain))
    return polished(rng, material, 0.1) if rng.random() < 0.35 else material


def table(materials: list[Material]) -> Array:
    """Returns float64 (materials, columns), with the layers' fields in line."""
    return np.array([(each.albedo, *each.pattern, *each.grain, *each[3:]) for each in materials], np.float64)
