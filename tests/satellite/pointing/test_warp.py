"""The kernel that cuts out turned windows, against NumPy."""

import numpy as np
import pytest

from tilestereo.satellite.pointing.kernels.warp import warp


def keys(distances):
    d = np.abs(distances)
    return np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)


def reference(grey, starts, steps, is_cubic, shape):
    places = starts[..., None, None] + np.tensordot(steps, np.indices(shape), 1)[:, None]
    is_inside = ((places >= 1) & (places < np.reshape(grey.shape, (2, 1, 1, 1)) - 2)).all(axis=0)
    taps = np.floor(places).astype(int)[..., None] + (np.arange(-1, 3) if is_cubic else np.arange(2))
    distances = taps - places[..., None]
    weights = keys(distances) if is_cubic else 1 - np.abs(distances)
    values = grey[taps[0, ..., None] % grey.shape[0], taps[1, ..., None, :] % grey.shape[1]]
    levels = np.rint(np.einsum("...i,...j,...ij", *weights, values)).clip(1, 65535)
    return np.where(is_inside & values.all(axis=(-1, -2)), levels, 0)


@pytest.mark.parametrize("is_cubic", [False, True])
def test_the_warp_equals_its_reference(is_cubic):
    rng = np.random.default_rng(0)
    grey = rng.choice(np.array([0, 1, 900, 65535], np.uint16), (40, 50), p=[0.01, 0.33, 0.33, 0.33])
    starts = rng.uniform(-10, 50, (2, 30))
    steps = rng.uniform(-1.5, 1.5, (2, 2))
    windows = np.empty((30, 9, 14), np.uint16)
    warp(grey, starts, steps, is_cubic, windows)
    assert 0.2 < np.mean(windows > 0) < 0.8
    np.testing.assert_array_equal(windows, reference(grey, starts, steps, is_cubic, (9, 14)))
