"""The generated pairs show what their disparities say."""

import numpy as np
import pytest
from scipy import ndimage

from tilestereo.errors import InputError
from tilestereo.training.scenes import render, shapes
from tilestereo.training.scenes.cameras import affine, perspective
from tilestereo.training.scenes.lights import Lighting, direction
from tilestereo.training.scenes.materials import Layer, Material, layer
from tilestereo.training.scenes.scene import Scene
from tilestereo.training.scenes.stage import Stage, draw_pair
from tilestereo.training.scenes.textures import texture_bank

pytestmark = pytest.mark.slow

SHAPE = (48, 96)
UP = direction(0, 1.5)
EVEN_LIGHT = Lighting(1, 0, 0, 0, 1, 0, Layer(), Layer(), 1, UP, UP, UP, np.zeros(3), 10, 16, 0)
AHEAD = perspective(np.zeros(3), np.eye(3), focal=100, centre=(48, 24), baseline=0.2)
ABOVE = affine(pixel=0.04, lean=(0.2, 0.1), gain=10, centre=(48, 24))


def draw(scene, camera):
    return draw_pair(Stage(scene, camera, SHAPE, EVEN_LIGHT, widest_span=99), texture_bank(scene.rng, []))


def warp(image, shift, order):
    """Returns the image at each pixel's x plus `shift`, and NaN where that is outside."""
    y, x = np.indices(image.shape)
    return ndimage.map_coordinates(image, [y, np.nan_to_num(x + shift, nan=-1)], order=order, cval=np.nan)


def add_upright_sheet(scene, material, distance, width=99):
    scene.at((0, distance, 0), pitch=np.pi / 2).add(shapes.SHEET, material, (width, 99, 1))


@pytest.mark.parametrize(("camera", "origin", "pitch"), [(AHEAD, (0, 4, 0), 1.1), (ABOVE, (0, 0, 0), 0.3)])
def test_both_disparities_align_the_views_of_a_slanted_plane(camera, origin, pitch):
    scene = Scene(np.random.default_rng(0))
    # Texels of several pixels, so that the interpolation of the views adds little error of its own.
    material = Material(0.3, layer(scene.rng, "grain", 0.3, 0.2))
    scene.at(origin, 0.4, pitch).add(shapes.SHEET, material, (50, 50, 1))
    left, right, disparity, right_disparity = draw(scene, camera)
    assert np.ptp(disparity) > 2
    for view, other, shift in ((left, right, -disparity), (right, left, right_disparity)):
        errors = (warp(other, shift, 3) - view) / np.gradient(view, axis=1)
        assert abs(np.nanmedian(errors)) < 0.005
        assert np.nanmedian(np.abs(errors)) < 0.03


def test_an_edge_is_mixed_in_the_view_but_not_in_the_truth():
    scene = Scene(np.random.default_rng(0))
    add_upright_sheet(scene, Material(0.9), distance=2, width=0.408)  # out to x = 58.2
    left, _, disparity, _ = draw(scene, AHEAD)
    np.testing.assert_allclose(left[20, 57:60], [0.9, 0.6, 0], atol=1e-5)
    np.testing.assert_allclose(disparity[20, 57:60], [10, 10, np.nan], atol=1e-5)


def test_glass_shows_what_is_behind_it_but_has_its_own_disparity():
    scene = Scene(np.random.default_rng(0))
    add_upright_sheet(scene, Material(0.8), distance=4)
    add_upright_sheet(scene, Material(0.1, transparency=0.5), distance=2)
    left, _, disparity, _ = draw(scene, AHEAD)
    np.testing.assert_allclose(left, 0.5, atol=1e-5)
    np.testing.assert_allclose(disparity, 10, atol=1e-5)


@pytest.mark.parametrize("kind", ["room", "street", "aerial"])
def test_a_scene_is_repeatable_and_its_two_truths_agree(kind):
    photos = [np.random.default_rng(0).random((90, 300), np.float32)]
    pair, again = (render(kind, np.random.default_rng(1), photos) for _ in range(2))
    for name in ("left", "right", "disparity", "right_disparity"):
        values = getattr(pair, name)
        np.testing.assert_array_equal(values, getattr(again, name))
        assert (values.dtype, values.shape) == (np.float32, pair.left.shape)
    assert pair.left[np.isfinite(pair.disparity)].mean() == pytest.approx(0.2, rel=1e-3)
    assert pair.right.min() >= 0
    difference = warp(pair.right_disparity, -pair.disparity, 1) - pair.disparity
    assert np.nanmedian(np.abs(difference)) < 1e-3


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="no kind of scene 'cave'"):
        render("cave", np.random.default_rng(0))
    with pytest.raises(InputError, match="grey image"):
        render("room", np.random.default_rng(0), [np.zeros((9, 9, 3))])
