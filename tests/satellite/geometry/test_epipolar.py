"""The epipolar frame of whole scenes, against GDAL's RPC transformer."""

import numpy as np
import pytest

import rendered
from rendered import Scene, View, cameras
from tilestereo.rpc import Rpc
from tilestereo.satellite.geometry.epipolar import frame_of
from tilestereo.satellite.geometry.ground import Camera, common_ground, look_of, may_overlap
from tilestereo.storage.projection import utm_zone_at

SCENE = Scene(side=40_000, relief=1000, height=1500)
FORE, AFT = View(11, 25), View(14, 160, scan=170)


def own(rpc):
    return Rpc(**{name: value for name, value in rpc.to_dict().items() if not name.startswith("err")})


def whole(view, shape=(40_000, 40_000), corner=(20_000, 20_000)):
    """Returns GDAL's camera of a crop of a whole scene, and the package's."""
    rpc = cameras.moved(cameras.pushbroom(SCENE, view), -corner[0], -corner[1])
    return rpc, Camera("image", own(rpc), shape)


def assert_frame_is_true(left, right, heights):
    """Goes from the frame's pixels and disparities to the ground, and with GDAL on to both images."""
    (left_rpc, left_camera), (right_rpc, right_camera) = left, right
    crs = utm_zone_at(*look_of(left_camera).place)
    ground = common_ground(left_camera, right_camera, np.linspace(heights[0], heights[2], 5), None)
    frame = frame_of(left_camera.rpc, right_camera.rpc, ground, heights, crs, 1)
    rng = np.random.default_rng(0)
    corners = frame.used.points
    pixels = np.hstack([corners @ rng.dirichlet(np.full(corners.shape[1], 0.03), 500).T, corners])
    disparities = rng.uniform(*frame.limits, pixels.shape[1])

    y, x, height = frame.to_ground(*pixels, disparities)
    places = cameras.reproject(crs, cameras.GEOGRAPHIC, x, y)
    in_left, in_right = (cameras.project(rpc, *places, height) for rpc in (left_rpc, right_rpc))
    is_seen = left_camera.sees(in_left) & right_camera.sees(in_right)
    assert is_seen.sum() > 100
    assert np.abs(frame.to_images[0](*pixels) - in_left).max() < 0.02
    assert np.abs(frame.from_ground[0](y, x, height) - in_left).max() < 0.02
    assert np.abs(frame.from_ground[1](y, x, height) - in_right).max() < 0.02
    misses = np.hypot(*frame.to_images[1](pixels[0], pixels[1] - disparities) - in_right)[is_seen]
    assert misses.max() < 0.03 + 1.2 * frame.row_error

    lowest, level, highest = (
        frame.to_ground(*pixels, each)[2] for each in (frame.limits[0], 0, frame.limits[1])
    )
    assert lowest.max() < heights[0] + 0.01
    assert highest.min() > heights[2] - 0.01
    np.testing.assert_allclose(level, heights[1], atol=0.02, rtol=0)
    assert (corners >= 0).all()
    assert (corners.max(axis=1) <= np.subtract(frame.shape, 1)).all()
    # Every part of the common ground is in the frame, to within a pixel.
    angles = np.linspace(0, 2 * np.pi, 721)
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    reach = (directions @ frame.to_images[0](*corners)).max(axis=1)
    assert ((directions @ left_camera.rpc.project(*ground[:, ::5])).max(axis=1) - reach).max() < 1
    return frame


@pytest.mark.parametrize("right", [AFT, View(20, 95, scan=250, mirrored=True)], ids=["along", "across"])
def test_a_whole_scene(right):
    frame = assert_frame_is_true(whole(FORE), whole(right), (600, 1500, 2400))
    assert frame.row_error < 0.3  # scans that are not parallel have no exact rows


def test_a_long_strip_that_lies_across_the_epipolar_curves_diagonally():
    strip = {"shape": (40_000, 1500), "corner": (20_000, 39_250)}
    frame = assert_frame_is_true(
        whole(View(12, 45), **strip), whole(View(12, 230), **strip), (1300, 1500, 1900)
    )
    assert frame.row_error < 0.1
    assert min(frame.shape) > 20_000


@pytest.mark.parametrize("name", ["gizeh", "nice"])
def test_whole_real_scenes(name, data):
    rpcs = [view.rpc for view in rendered.real_scene(data, name).views]
    pair = [(rpc, Camera(name, own(rpc), (round(2 * rpc.line_off), round(2 * rpc.samp_off)))) for rpc in rpcs]
    middle = rpcs[0].height_off
    assert assert_frame_is_true(*pair, (middle - 300, middle, middle + 500)).row_error < 0.1


def test_a_look_gives_the_direction_of_view_and_the_ground_sample():
    look = look_of(whole(View(20, 95, ground_sample=0.8), (1, 1), (25_000, 25_000))[1])
    assert (look.off_nadir, look.azimuth) == pytest.approx((20, 95), abs=0.1)
    assert look.ground_sample == pytest.approx(0.8, abs=0.01)
    fore, aft = (look_of(whole(view, (1, 1), (40_000, 40_000))[1]) for view in (View(11, 10), View(9, 190)))
    assert fore.angle_to(aft) == pytest.approx(20, abs=0.1)


def test_crops_may_overlap_only_along_the_epipolar_curve():
    def crop(view, *corner):
        return whole(view, (300, 300), np.add(corner, 40_000))[1]

    left = crop(View(10, 184), 0, 0)
    assert may_overlap(left, crop(View(10, 4), 900, 0))
    assert not may_overlap(left, crop(View(10, 4), 9000, 0))
    assert not may_overlap(left, crop(View(10, 4), 0, 900))
