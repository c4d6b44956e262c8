"""What two real cameras make of the light: exposure, optics, noise, 8 bits and JPEG."""

from typing import NamedTuple

import imageio.v3 as iio
import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.training.scenes.chance import log_uniform


class _Cameras(NamedTuple):
    """The ranges from which the cameras of one kind of scene are drawn."""

    exposure: tuple[float, float]
    gamma: tuple[float, float]
    noise: tuple[float, float]  # grey levels, at a middle grey
    blur: tuple[float, float]  # the weight of each neighbour in a filter of three taps
    mismatch: float  # the usual deviation between the views' logarithms of gain
    sharpened_share: float
    dark_share: float  # at dusk, in a tunnel, or with a short exposure


_CAMERAS = {
    "room": _Cameras((0.6, 2.0), (1.3, 2.3), (0.15, 2.5), (-0.03, 0.14), 0.03, 0.15, 0.1),
    "street": _Cameras((0.8, 2.4), (1.0, 1.9), (1.3, 5.0), (0.03, 0.25), 0.06, 0.5, 0.25),
    "aerial": _Cameras((1.0, 2.1), (1.0, 1.8), (0.8, 4.0), (0.08, 0.3), 0.09, 0.3, 0.1),
    "dots": _Cameras((0.8, 2.0), (1.0, 2.0), (0.1, 4.0), (0, 0.05), 0.02, 0, 0.05),
}


def _filtered(image: Array, weight: float) -> Array:
    """Returns the image filtered along both axes by (weight, 1 - 2 weight, weight)."""
    padded = np.pad(image, 1, "edge")
    rows = (1 - 2 * weight) * padded[1:-1] + weight * (padded[:-2] + padded[2:])
    return np.asarray((1 - 2 * weight) * rows[:, 1:-1] + weight * (rows[:, :-2] + rows[:, 2:]))


def _axes(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Returns y (height, 1) and x (width,), each from -1 to 1."""
    return np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None], np.linspace(
        -1, 1, shape[1], dtype=np.float32
    )


def _misaligned(image: Array, rng: np.random.Generator) -> Array:
    """Returns the image moved up or down by a smooth field of under a pixel."""
    y, x = _axes(image.shape)
    a, b, c, d = rng.uniform(-1, 1, 4).tolist()
    shift = a + 0.5 * b * x + (0.4 * c + 0.3 * d * x) * y
    most = rng.uniform(0.3, 0.8) if rng.random() < 0.2 else rng.uniform(0, 0.3)
    shift *= most / max(float(np.abs(shift).max()), 1e-6)
    padded = np.pad(image, ((1, 1), (0, 0)), "edge")
    above, below = padded[:-2], padded[2:]
    return np.asarray(image + 0.5 * shift * (below - above + shift * (below + above - 2 * image)))


def _glare(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns a broad patch of stray light."""
    y, x = _axes(shape)
    centre_y, centre_x, height, width = rng.uniform((-1.2, -1, 0.4, 0.15), (0.5, 1, 1.5, 1.2)).tolist()
    strength = log_uniform(rng, 0.01, 0.2)
    return np.asarray(
        strength * np.exp(-(((y - centre_y) / height) ** 2)) * np.exp(-(((x - centre_x) / width) ** 2))
    )


def _banding(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns the noise that a sensor's amplifiers add to whole columns and rows, with a deviation near 1."""
    height, width = shape
    of_rows = rng.standard_normal((height, 1), np.float32) * rng.uniform(0, 0.7)
    return np.asarray(of_rows + rng.standard_normal(width, np.float32))


def _compressed(grey: Array, quality: int) -> Array:
    """Returns uint8 grey as it comes back from a JPEG file."""
    return np.asarray(iio.imread(iio.imwrite("<bytes>", grey, extension=".jpg", quality=quality)))


def photograph(left: Array, right: Array, kind: str, rng: np.random.Generator) -> tuple[Array, Array]:
    """Returns uint8 views, as a random pair of cameras takes views of linear light with a mean near 0.2."""
    if kind not in _CAMERAS:
        raise InputError(f"There is no kind of scene {kind!r}. The kinds are {', '.join(_CAMERAS)}.")
    cameras = _CAMERAS[kind]
    exposure, gamma = log_uniform(rng, *cameras.exposure), rng.uniform(*cameras.gamma)
    noise, blur = log_uniform(rng, *cameras.noise), rng.uniform(*cameras.blur)
    if rng.random() < cameras.dark_share:
        exposure *= log_uniform(rng, 0.04, 0.6)
        noise *= rng.uniform(1, 1.5)
    mismatch = cameras.mismatch * (6 if rng.random() < 0.12 else 1)
    vignette = rng.uniform(0, 0.7 if rng.random() < 0.25 else 0.15)
    read_share = log_uniform(rng, 0.02, 0.4)
    banding = rng.uniform(0.05, 0.4) if rng.random() < 0.15 else 0
    quality = int(rng.integers(70, 98)) if rng.random() < 0.1 else None
    correlation = rng.uniform(0.08, 0.3) if rng.random() < 0.5 else 0
    sharpening = rng.uniform(0.05, 0.3) if rng.random() < cameras.sharpened_share else 0
    focus = 0.1 if kind == "aerial" or rng.random() < 0.12 else 0.015
    y, x = _axes(left.shape)

    def expose(view: Array) -> Array:
        gain, tilt_x, tilt_y, bend = rng.normal(
            0, min(mismatch, 0.4) * np.array([0.7, 0.25, 0.15, 0.2])
        ).tolist()
        light = _filtered(view, min(blur + abs(rng.normal(0, focus)), 0.36))
        light *= exposure * np.exp(gain + tilt_x * x - (vignette + bend) * x * x)
        light *= np.exp(tilt_y * y - 0.5 * vignette * y * y)
        if rng.random() < (0.12 if kind == "street" else 0.04):
            light += _glare(light.shape, rng)
        np.clip(light, 1e-4, 1.5, out=light)
        grain: Array = rng.standard_normal(light.shape, np.float32)
        if correlation:
            grain = _filtered(grain, correlation) / (1 - 4 * correlation + 6 * correlation**2)
        if banding:
            grain = grain + banding * _banding(light.shape, rng)
        # Shot and read noise, scaled by the slope of the response at a middle grey.
        middle = 0.5**gamma
        level = noise / 255 * gamma * 2 * middle
        light += grain * level * np.sqrt(light * ((1 - read_share) / middle) + read_share * middle)
        grey = (np.maximum(light, 0) + 0.002) ** (1 / (gamma * rng.lognormal(0, 0.25 * mismatch)))
        grey = _filtered(np.minimum(grey, 1), -sharpening) if sharpening else grey
        recorded = np.asarray(np.clip(255 * grey + 0.5, 0, 255), np.uint8)
        return _compressed(recorded, quality) if quality else recorded

    return expose(left.astype(np.float32)), expose(_misaligned(right.astype(np.float32), rng))
