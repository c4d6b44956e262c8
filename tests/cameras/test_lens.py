"""The lens models against OpenCV and their papers, and the lattice that stands for them."""

import cv2
import numpy as np
import pytest

from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.rectification import raw_map
from tilestereo.cameras.rig import Camera, Rig, rectified
from tilestereo.errors import InputError
from tilestereo.grid import Box

K = np.array([[460.0, 0, 370], [0, 455, 245], [0, 0, 1]])
RATIONAL = (0.5, 0.1, 1e-3, -2e-3, 0.01, 0.7, 0.12, 0.02, 1e-3, 0, -1e-3, 0, 0.01, -0.01)
LENSES = {
    "EuRoC's": {"distortion": (-0.283, 0.074, 2e-4, 2e-5)},
    "rational, with a prism and a tilt": {"distortion": RATIONAL},
    "fisheye": {"model": "fisheye", "distortion": (-0.01, 0.04, -0.04, 0.007)},
    "omni": {"model": "omni", "parameters": (0.6,), "distortion": (-0.1, 0.05, 1e-3, 0)},
    "eucm": {"model": "eucm", "parameters": (0.6, 1.1)},
    "ds": {"model": "ds", "parameters": (-0.2, 0.58)},
    "division": {"model": "division", "parameters": (-0.2,)},
}
RAYS = np.random.default_rng(0).uniform([-0.8, -0.5, 1], [0.8, 0.5, 1.5], (200, 3))


def lens(name):
    return Lens(matrix=as_matrix(K), **LENSES[name])


def rig(name, translation=(-0.1, 0.002, 0.001)):
    turn = as_matrix(cv2.Rodrigues(np.array([0.02, -0.04, 0.03]))[0])
    return Rig(Camera(lens(name)), Camera(lens(name)), turn, translation)


@pytest.mark.parametrize("name", list(LENSES)[:3])
def test_a_lens_projects_as_opencv_does(name):
    project = cv2.fisheye.projectPoints if name == "fisheye" else cv2.projectPoints
    expected, _ = project(RAYS[None], np.zeros(3), np.zeros(3), K, np.array(LENSES[name]["distortion"]))
    np.testing.assert_allclose(lens(name).project(RAYS.T).T, expected.reshape(-1, 2), atol=1e-6)


def test_the_double_sphere_agrees_with_its_closed_inverse():
    """Usenko, Demmel and Cremers, "The double sphere camera model" (2018)."""
    xi, alpha = LENSES["ds"]["parameters"]
    x, y = 0.7, -0.3
    square = x * x + y * y
    z = (1 - alpha**2 * square) / (alpha * np.sqrt(1 - (2 * alpha - 1) * square) + 1 - alpha)
    factor = (z * xi + np.sqrt(z * z + (1 - xi**2) * square)) / (z * z + square)
    ray = np.array([[factor * x], [factor * y], [factor * z - xi]])
    np.testing.assert_allclose(lens("ds").project(ray)[:, 0], (K @ [x, y, 1])[:2], atol=1e-6)


@pytest.mark.parametrize("name", LENSES)
def test_rays_undo_the_projection(name):
    rays = lens(name).rays(lens(name).project(RAYS.T))
    np.testing.assert_allclose(rays.T, RAYS / np.linalg.norm(RAYS, axis=1, keepdims=True), atol=1e-5)


def test_a_polynomial_that_turns_back_shows_nothing_twice():
    folding = Lens(matrix=as_matrix(K), distortion=(-0.3, 0, 0, 0))
    x = np.array([1.0, 1.1, 1.7])  # it turns at 1.054, and the last is back near the middle
    assert np.isnan(folding.project(np.stack([x, 0 * x, 1 + 0 * x]))[0]).tolist() == [False, True, True]


@pytest.mark.parametrize("name", LENSES)
@pytest.mark.parametrize(
    "translation", [(-0.1, 0.002, 0.001), (0.1, 0, 0.01), (0.003, -0.1, 0), (0.05, 0.06, 0)]
)
def test_a_point_lies_on_one_row_and_comes_back_in_the_raw_frame(name, translation):
    cameras = rig(name, translation)
    rectification = rectified(cameras, (480, 752), (480, 752), 120)
    points = 2 * RAYS.T * [[0.6], [0.6], [1]]
    in_right = np.array(cameras.rotation) @ points + np.array(translation)[:, None]
    left, right = (
        view.to_rectified(view.lens.project(seen))
        for view, seen in zip(rectification.views.values(), [points, in_right], strict=True)
    )
    (x, y), (right_x, right_y) = left[:2] / left[2], right[:2] / right[2]
    np.testing.assert_allclose(y, right_y, atol=0.01)
    found = rectification.cameras.points(y, x, rectification.cameras.depth(x - right_x))
    np.testing.assert_allclose(found, points.T, atol=2e-3)


@pytest.mark.parametrize("name", LENSES)
def test_the_lattice_is_within_a_fiftieth_of_a_pixel(name):
    view = rectified(rig(name), (480, 752), (480, 752), 120).views["left"]
    rows, columns = raw_map(view).pixels(Box(0, 0, *view.shape), 1, Box(0, 0, 480, 752))[:, ::7, ::7]
    x, y = view.to_raw(np.indices(view.shape)[::-1, ::7, ::7].reshape(2, -1)).reshape(2, *rows.shape)
    inside = (x > 0) & (x < 751) & (y > 0) & (y < 479)
    assert inside.mean() > 0.5
    assert np.hypot(columns - x, rows - y)[inside].max() < 0.02


def test_a_rig_whose_cameras_are_in_line_with_their_axes_is_refused():
    with pytest.raises(InputError, match="in front of the other"):
        rectified(rig("EuRoC's", (0.01, 0, -0.1)), (480, 752), (480, 752), 120)
