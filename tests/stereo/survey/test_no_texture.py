"""How a run finds where there is no texture."""

import numpy as np
import pytest
from scipy import ndimage

import scenes
import tilestereo
from support.marks import allow_same_image
from tilestereo import Flag


@pytest.mark.parametrize(
    "make",
    [
        lambda noise: 0 * noise,
        lambda noise: 128 + noise,
        lambda noise: (5 + 2 * noise).round().clip(0),
        lambda noise: 3000 + 30 * noise + 5 * np.arange(300),
    ],
)
@allow_same_image
def test_a_blank_pair_runs_with_its_pixels_flagged(make):
    with pytest.warns(tilestereo.TilestereoWarning, match="have no texture"):
        result = tilestereo.match(*make(np.random.default_rng(0).normal(size=(2, 260, 300))))
    assert np.mean(result.flags & Flag.NO_TEXTURE > 0) > 0.97
    assert np.isfinite(result.disparity).all()


@pytest.mark.parametrize(("noise", "cloud"), [(1, 0), (8, 0), (2, 30)])
def test_water_and_cloud_have_no_texture(noise, cloud, scene, clean):
    rng = np.random.default_rng(0)
    pair = [scene.left.copy(), scene.right.copy()]
    ground = 130 + cloud * np.sin(np.arange(300) / 40) * np.cos(np.arange(200) / 50)[:, None]
    for view, start in zip(pair, (200, 180), strict=True):
        view[100:300, start : start + 300] = (ground + rng.normal(0, noise, ground.shape)).round()
    result = tilestereo.match(*pair)
    inside = np.s_[108:292, 208:492]
    assert np.mean(result.flags[inside] & Flag.NO_TEXTURE > 0) > 0.95
    assert result.confidence[inside].mean() < 0.4
    assert np.mean(clean.flags & Flag.NO_TEXTURE > 0) < 0.03


def test_random_dots_are_no_noise():
    dots = np.random.default_rng(0).integers(0, 2, (200, 310)) * 255
    result = tilestereo.match(dots[:, :300], dots[:, 10:])
    assert not (result.flags[:, 20:] & (Flag.NO_TEXTURE | Flag.NO_DATA)).any()


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize(("noise", "blur"), [(0, 0), (0.5, 0), (1, 0), (3, 0), (4, 0.8)])
def test_a_round_lake_is_flagged_and_its_shore_is_not(noise, blur, preset):
    rng = np.random.default_rng(0)
    y, x = np.indices((240, 310))
    from_centre = np.hypot(y - 120, x - 160)
    land = 128 + 150 * ndimage.gaussian_filter(rng.normal(size=x.shape), 1)
    views = [
        np.where(from_centre < 90, 60 + ndimage.gaussian_filter(rng.normal(0, noise, x.shape), blur), land)
        for _ in range(2)
    ]
    left, right = (view.round().clip(1, 255).astype(np.uint8) for view in views)
    result = tilestereo.match(left[:, :300], right[:, 10:], None, (0, 63), preset)
    flagged = result.flags & Flag.NO_TEXTURE > 0
    from_centre = from_centre[:, :300]
    assert flagged[from_centre < 70].mean() > (0.8 if blur else 0.95)
    assert np.median(result.confidence[from_centre < 70]) < 0.35
    assert not flagged[from_centre > 92].any()


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.data
def test_good_surfaces_indoors_are_not_flagged(preset, data):
    for scene in scenes.middlebury():
        if scene.name in ("Piano", "Recycle", "Shelves"):
            result = tilestereo.match(scene.left, scene.right, None, scene.range, preset)
            is_right = np.abs(result.disparity - scene.truth) <= 2
            assert np.mean(is_right & (result.flags == Flag.NO_TEXTURE)) <= 0.02
