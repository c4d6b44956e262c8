"""The kernel that samples an image, against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilestereo.stereo.rectify import task
from tilestereo.stereo.units import NO_DATA

generators = st.integers(0, 2**32).map(np.random.default_rng)


def keys(distance):
    """The cubic convolution kernel, with a = -0.5."""
    d = np.abs(distance)
    return np.where(d <= 1, 1.5 * d**3 - 2.5 * d**2 + 1, -0.5 * d**3 + 2.5 * d**2 - 4 * d + 2)


def sampled(image, pixels):
    padded = np.pad(np.where(image == NO_DATA, np.nan, image), 8, constant_values=np.nan)
    rows, columns = np.floor(pixels).astype(int)[..., None] + np.arange(-1, 3)
    taps = padded[rows[..., None] + 8, columns[..., None, :] + 8]
    down, across = keys(rows - pixels[0, ..., None]), keys(columns - pixels[1, ..., None])
    values = np.einsum("...r,...c,...rc->...", down, across, taps)
    return np.where(np.isnan(values), NO_DATA, values.round().clip(NO_DATA + 1, 65535))


@given(generators)
def test_sampling_is_cubic_convolution_and_needs_all_sixteen_pixels(rng):
    image = rng.choice([1, 2, 30_000, 65_535], rng.integers(1, 30, 2)).astype(np.uint16)
    image[rng.random(image.shape) < 0.01] = NO_DATA
    pixels = (rng.uniform(0, 1, (2, 20, 30)) * np.add(image.shape, 6)[:, None, None] - 3).astype(np.float32)
    pixels[:, :5] = pixels[:, :5].round()
    found, expected = task.interpolated(image, pixels), sampled(image, pixels)
    np.testing.assert_array_equal(found == NO_DATA, expected == NO_DATA)
    np.testing.assert_allclose(found, expected, atol=1, rtol=0)


@pytest.mark.parametrize("shape", [(0, 0), (0, 9), (3, 3), (9, 9)])
def test_points_that_are_far_off_or_no_numbers_have_no_data(shape):
    wild = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 2**31, 2**32 + 4, -4, 7], np.float32)
    pixels = np.array([[wild, np.full(9, 4), wild], [np.full(9, 4), wild, wild]], np.float32)
    assert (task.sampled(np.full(shape, 500, np.uint16), pixels) == NO_DATA).all()


@given(generators)
def test_a_narrow_gap_keeps_its_size_and_the_values_beside_it(rng):
    rows, columns = np.indices((40, 50))
    image = (1000 + 30 * rows + 20 * columns).astype(np.uint16)
    image[10:-10, 10:-10][rng.random((20, 30)) < 0.05] = NO_DATA
    image[25] = NO_DATA
    pixels = rng.uniform(2, 37, (2, 20, 30)).astype(np.float32)
    is_in_gap = image[tuple(np.rint(pixels).astype(int))] == NO_DATA
    expected = np.where(is_in_gap, NO_DATA, 1000 + 30 * pixels[0] + 20 * pixels[1])
    np.testing.assert_allclose(task.sampled(image, pixels), expected, atol=1, rtol=0)
