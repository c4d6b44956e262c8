"""Fits the coefficients of `confidence` for each preset, and rewrites them in the package.

    python workflows/fit_confidence.py [PRESET]...

It fits whatever features a real run passes to `confidence.estimate`, so a new one needs no change here.
"""

import json
import re
import sys
import warnings
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

import scenes
import tilestereo
from scenes import Scene
from tilestereo.plan.stages import CHUNK
from tilestereo.settings import resolve
from tilestereo.stereo import confidence, reach
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.reach import BLOCK, FRAME
from tilestereo.stereo.units import Array

PRESETS = ("fast", "balanced", "accurate")
_SAMPLES = 30_000  # from each indoor scene
_SATELLITE_SAMPLES = 3_000  # the satellite pair is there for the strength; its truth is rough
# Pixels of one scene err together, so the priors are far stronger than the number of samples suggests.
_SMALL, _SMOOTH = 2.0, 200.0
_STEPS = 10

Sample = tuple[dict[str, Array], Array]  # features by name, and whether the disparity is within 1 px


def _sample(scene: Scene, preset: str, count: int) -> Sample:
    chunks: list[confidence.Features] = []

    def record(features: confidence.Features, model: str) -> Array:
        assert model == preset, f"the preset {preset} uses the coefficients of {model}"
        chunks.append(features)
        return np.zeros(np.multiply(features.blocks["likeness"].shape, BLOCK), np.float32)

    with mock.patch.object(confidence, "estimate", record):
        result = tilestereo.match(scene.left, scene.right, disparity_range=scene.range, preset=preset)
    # The first chunk is enough. Its area reaches equally far beyond it at the top and on the left.
    features, halo = chunks[0], _halo(preset)
    known = np.argwhere(np.isfinite(scene.truth[:CHUNK, :CHUNK]))
    y, x = known[np.random.default_rng(0).permutation(len(known))[:count]].T
    values = {name: inner(plane, FRAME)[y + halo, x + halo] for name, plane in features.pixels.items()}
    values |= {
        name: plane[(y + halo) // BLOCK, (x + halo) // BLOCK] for name, plane in features.blocks.items()
    }
    return values, np.abs(result.disparity - scene.truth)[y, x] <= 1


def _halo(preset: str) -> int:
    return -(-reach.of_area(resolve({"preset": preset})) // BLOCK) * BLOCK


def _prior(name: str) -> Array:
    """Coefficients are small, and those of neighbouring knots are alike."""
    same = np.eye(confidence.basis(name).shape[1])
    steps = np.diff(same, axis=0)
    prior: Array = _SMALL * same + _SMOOTH * (name != "flags") * steps.T @ steps
    return prior


def fit(samples: list[Sample]) -> dict[str, list[int]]:
    """Logistic regression, by Newton's method."""
    names = list(samples[0][0])
    columns = [
        sparse.csr_array(confidence.basis(name) / 256)[
            np.concatenate([values[name] for values, _ in samples])
        ]
        for name in names
    ]
    design: Any = sparse.hstack(columns, "csr")
    right = np.concatenate([right for _, right in samples])
    prior, weights = block_diag(*map(_prior, names)), np.zeros(design.shape[1])
    for _ in range(_STEPS):
        chance = expit(design @ weights)
        curvature = (design.T @ design.multiply((chance * (1 - chance))[:, None]).tocsr()).toarray()
        weights += np.linalg.solve(curvature + prior, design.T @ (right - chance) - prior @ weights)
    parts = np.split(np.rint(weights * confidence.UNIT), np.cumsum([part.shape[1] for part in columns]))
    return {name: part.astype(int).tolist() for name, part in zip(names, parts, strict=False)}


def samples_of(preset: str) -> list[Sample]:
    indoor = scenes.fitting(scenes.middlebury() + scenes.middlebury_classic())
    satellite = scenes.fitting(scenes.us3d())
    return [
        *(_sample(scene, preset, _SAMPLES) for scene in indoor),
        *(_sample(scene, preset, _SATELLITE_SAMPLES) for scene in satellite),
    ]


def write(models: dict[str, dict[str, list[int]]]) -> None:
    """One line for each feature."""
    text = json.dumps(models, indent=2)
    confidence.COEFFICIENTS.write_text(re.sub(r"\s+(?=-?\d|\])", " ", text) + "\n")


def main(presets: list[str]) -> None:
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    models = json.loads(confidence.COEFFICIENTS.read_text())
    write(models | {preset: fit(samples_of(preset)) for preset in presets or PRESETS})


if __name__ == "__main__":
    main(sys.argv[1:])
