"""What lies outside the range is not passed off as measured, and good ground is left alone."""

import numpy as np
import pytest
from scipy import ndimage

import tilestereo
from support.pairs import texture
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.refine import photo_check, tuning
from tilestereo.stereo.refine.kernels import photo_check as kernels


def soft_texture(height, width, seed):
    """Returns a texture so soft that the solver smooths over a thing that does not match."""
    noise = np.random.default_rng(seed).normal(size=(height, width))
    return (128 + 170 * ndimage.gaussian_filter(noise, 1.5) + 300 * ndimage.gaussian_filter(noise, 6)).clip(
        1, 255
    )


@pytest.mark.filterwarnings("ignore:the range")
@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize("thing", [np.s_[20:180, 300:312], np.s_[90:114, 300:324], np.s_[90:100, 250:380]])
def test_a_thing_outside_the_range_is_flagged(thing, preset):
    ground = soft_texture(200, 410, seed=0)
    left = ground[:, :400].copy()
    right = ground[:, 10:].copy()
    rows, columns = thing
    surface = soft_texture(200, 400, seed=1)[thing]
    left[thing] = surface
    right[rows, columns.start - 200 : columns.stop - 200] = surface
    result = tilestereo.match(left, right, None, (0, 31), preset)
    is_unflagged = result.flags[thing] == 0
    assert np.mean(is_unflagged) < 0.05
    assert np.mean(result.confidence[thing] > 0.9) < 0.1
    assert np.mean(result.flags[:, 20:50] == 0) > 0.99


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize("noise", [0, 1])
def test_ground_that_a_cloud_hides_from_right_is_flagged(noise, preset, motorcycle):
    left, right = (view[..., 1].clip(1) for view in (motorcycle.left, motorcycle.right))
    right[100:400, 200:550] = np.random.default_rng(0).normal(240, noise, (300, 350)).round()
    result = tilestereo.match(left, right, None, motorcycle.range, preset)
    assert np.mean(result.flags[110:390, 270:550] == 0) < 0.015


@pytest.mark.parametrize("spoil", ["nothing", "light", "noise"])
def test_good_ground_is_left_alone(spoil, motorcycle, monkeypatch):
    left = motorcycle.left[:250, :, 1].clip(1)
    right = motorcycle.right[:250, :, 1].clip(1).astype(float)
    if spoil == "light":
        right *= 0.7 + 0.3 * np.sin(np.arange(right.shape[1]) / 15)
    if spoil == "noise":
        right += np.random.default_rng(0).normal(0, 8, right.shape)
    checked = tilestereo.match(left, right, None, motorcycle.range, "fast")
    monkeypatch.setattr(photo_check, "flag_differences", lambda *_: None)
    unchecked = tilestereo.match(left, right, None, motorcycle.range, "fast")
    assert np.mean(checked.flags != unchecked.flags) < 0.005


def test_the_kernel_equals_numpy():
    rng = np.random.default_rng(0)
    left = texture(24, 72).astype(np.uint16) * 4 * (rng.random((24, 72)) > 0.02)
    right = texture(24, 100, seed=1).astype(np.uint16) * 256 * (rng.random((24, 100)) > 0.02)
    whole = rng.integers(0, 20, left.shape)
    flags = rng.choice(np.array([0, 0, Flag.NO_TEXTURE, Flag.OCCLUDED], np.uint8), left.shape)

    def gradients(grey):
        after = np.stack([np.roll(grey, -1, axis) for axis in (0, 1)]).astype(int)
        before = np.stack([np.roll(grey, 1, axis) for axis in (0, 1)]).astype(int)
        return (after - before).clip(-kernels.STEEPEST, kernels.STEEPEST) * (after * before > 0)

    rows, columns = np.indices(left.shape)
    own = gradients(left)
    other = gradients(right)[:, rows, columns + 22 - whole]
    weights = np.minimum(abs(own), abs(other)) * (flags & HOLE == 0)
    shown = np.minimum(tuning.PHOTO_LOST_FACTOR * abs(other), kernels.STEEPEST)
    lost = (abs(own) - shown - tuning.PHOTO_NOISE) * (flags & HOLE == 0)
    terms = np.stack([weights, weights * (own * other < 0), lost]).sum(axis=1)
    expected = terms[:, ::2].reshape(3, 6, 2, 18, 4).sum(axis=(2, 4))

    sums = photo_check.block_sums(left, right, (64 * whole - 20).astype(np.int32), flags, 22)
    np.testing.assert_array_equal(sums[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1])
