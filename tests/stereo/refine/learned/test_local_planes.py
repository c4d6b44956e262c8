"""The planes around the nodes of a lattice, against NumPy's least squares in float64."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.contexts import AREA, inputs_of, random_context
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.kernels import local_planes

PRIOR = 0.05


def gentler(before, after):
    return np.where(before * after > 0, np.sign(before) * np.minimum(abs(before), abs(after)), 0)


def reference_fit(samples, radius, tolerances):
    """Returns what `local_planes.fit` writes."""
    side = 2 * radius + 1
    windows = sliding_window_view(samples.astype(float), (side, side), axis=(1, 2))
    disparity, weight, grey, difference = windows.reshape(*windows.shape[:3], -1)
    middle = side**2 // 2
    down, across = np.indices((side, side)).reshape(2, -1) - radius
    terms = np.stack([np.ones(side**2), across, down], axis=1)

    own = disparity[..., middle]
    slopes = [
        gentler(own - disparity[..., middle - by], disparity[..., middle + by] - own) for by in (1, side)
    ]
    plane = np.stack([own, *slopes], axis=-1)
    likeness = np.maximum(1 - abs(grey - grey[..., middle, None]) / 32, 0.25)
    for tolerance in tolerances:
        residual = disparity - plane @ terms.T
        weights = weight * likeness * np.maximum(1 - (residual / tolerance) ** 2, 0) ** 2
        normal = terms.T @ (weights[..., None] * terms) + PRIOR * np.diag([1, radius, radius])
        plane += np.linalg.solve(normal, ((weights * residual) @ terms)[..., None])[..., 0]
    bias = (weights * difference).sum(axis=-1) / (weights.sum(axis=-1) + PRIOR)
    return np.array([*np.moveaxis(plane, -1, 0), weights.mean(axis=-1), bias])


def reference_blend(planes, step, own):
    """Returns the blended offset in px, FIT and BIAS, for pixels whose disparities in px are `own`."""
    rows, columns = (np.indices(own.shape) + step // 2) / step
    total = 0
    sums = 0
    for below, beside in np.ndindex(2, 2):
        y = rows.astype(int) + below
        x = columns.astype(int) + beside
        value, across, down, fit, bias = planes[:, y, x]
        offset = value + (columns - x) * across + (rows - y) * down - own
        weight = (1.05 - abs(columns - x)) * (1.05 - abs(rows - y)) / (1 + offset**2) ** 2
        total = total + weight
        sums = sums + weight * np.array([offset, fit, bias])
    return sums / total


@pytest.mark.parametrize(("radius", "tolerances"), [(3, (2, 1)), (6, (4, 2, 1.25))])
def test_the_fit_is_reweighted_least_squares(radius, tolerances):
    rng = np.random.default_rng(radius)
    shape = 5 + 2 * radius, 70 + 2 * radius  # more than one run of nodes
    rows, columns = np.indices(shape)
    disparity = 0.3 * columns - 0.2 * rows - 20 + 6 * (columns > 40) + rng.normal(0, 0.3, shape)
    weight = rng.random(shape) * (abs(columns - 20) > 7)
    samples = np.float32([disparity, weight, rng.uniform(80, 130, shape), rng.normal(3, 9, shape)])
    planes = np.empty((local_planes.PLANE, 5, 70), np.float32)
    local_planes.fit(samples, radius, np.float32(tolerances), np.empty(local_planes.WORK, np.float32), planes)
    np.testing.assert_allclose(planes, reference_fit(samples, radius, tolerances), atol=1e-3)


@pytest.mark.parametrize("step", [4, 8])
def test_the_blend_weighs_four_planes_by_their_distance_and_their_disparity(step):
    rng = np.random.default_rng(step)
    planes = rng.normal(size=(local_planes.PLANE, 32 // step + 2, 48 // step + 2)).astype(np.float32)
    filtered = rng.integers(-200, 200, (35, 53), np.int32)
    corners = np.empty((local_planes.CORNERS, local_planes.PLANE, 48), np.float32)
    offsets = np.zeros((16, 2, 48), np.int32)
    blended = np.empty((16, local_planes.BLENDED, 48), np.float32)
    local_planes.blend(planes, step, 16, filtered, 19, 5, corners, 1, offsets, blended)

    expected = reference_blend(planes, step, filtered[3:, 5:] / SUBPIXEL)[:, 16:]
    np.testing.assert_allclose(offsets[:, 1], expected[0] * SUBPIXEL, atol=0.501)
    np.testing.assert_allclose(blended.transpose(1, 0, 2), expected[1:], atol=1e-4)
    assert not offsets[:, 0].any()


@pytest.mark.parametrize("level", [7, -900])
def test_a_plane_is_found_exactly_and_mends_an_outlier(level):
    context = random_context(0, 32, 48)
    rows, columns = np.indices(context.solved.shape)
    plane = level * SUBPIXEL + 9 * columns - 14 * rows
    context.left.grey[:] = 1000
    context.left.filtered[:] = plane
    context.left.filtered[AREA][11, 21] += 5 * SUBPIXEL
    offsets = inputs_of(context).offsets
    for candidate in layout.NARROW_PLANE, layout.WIDE_PLANE:
        np.testing.assert_array_equal(context.left.filtered[AREA] + offsets[candidate], plane[AREA])
