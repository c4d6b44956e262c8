"""The tone curve: one bright or dark thing must not spoil the rest."""

import numpy as np
import pytest
import tifffile

import tilestereo
from support import runs
from support.marks import allow_few_consistent, allow_range_end, allow_warning
from support.pairs import plane
from support.survey import in_grey
from tilestereo import Flag
from tilestereo.grid import Box
from tilestereo.stereo.ingest import exposure, radiometry
from tilestereo.stereo.ingest.tone_curve import KNOT_SPACING
from tilestereo.stereo.ingest.windows import read_grey
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

# Where the views show nothing, any disparity may win.
pytestmark = [allow_few_consistent, allow_range_end, allow_warning("the range .* is too narrow")]

ROWS, COLUMNS = np.indices((260, 740))
CLEAR = ROWS >= 150  # no thing below reaches here
NOISE = np.random.default_rng(0).normal(size=(2, *ROWS.shape))


@pytest.fixture(scope="module")
def scene(motorcycle):
    grey = in_grey(motorcycle)
    return [view[120:380, :740].astype(float) for view in (grey.left, grey.right, grey.truth)]


def figures(views, truth, where):
    """Returns bad-3 in percent, and the mean confidence."""
    result = tilestereo.match(*views, None, (0, 63))
    where = where & np.isfinite(truth)
    return 100 * np.mean(np.abs(result.disparity - truth)[where] > 3), result.confidence[where].mean()


def clouded(view, rows, columns, light, noise):
    billows = 1 + 0.1 * np.sin(ROWS / 9) * np.cos(COLUMNS / 13) + 0.002 * noise
    return np.where((rows > ROWS) & (columns > COLUMNS), light * billows, view)


@pytest.mark.parametrize("covered", [1, 2])
@pytest.mark.parametrize(
    ("rows", "columns", "light"), [(30, 130, 3000), (130, 740, 3000), (60, 320, 1e7), (60, 320, -2000)]
)
def test_a_cloud_leaves_the_clear_ground_as_it_was(rows, columns, light, covered, scene):
    *views, truth = scene
    before = figures(views, truth, CLEAR)
    for view in range(covered):
        views[view] = clouded(views[view], rows, columns, light, NOISE[view])
    bad, confidence = figures(views, truth, CLEAR)
    assert bad <= before[0] + 0.5
    assert confidence == pytest.approx(before[1], abs=0.05)


@pytest.mark.parametrize(
    "light",
    [
        lambda view: 50 + view * np.where(CLEAR, 0.5, 12),  # deep shadow
        lambda view: (view / 255) ** 2.2 * 10 ** (ROWS / 100),  # linear, over many stops
        lambda view: view * 16 / (1 + ((COLUMNS - 370) / 250) ** 2) ** 2,  # vignetting
    ],
)
def test_uneven_light_costs_little(light, scene):
    *views, truth = scene
    assert figures(map(light, views), truth, CLEAR)[0] <= figures(views, truth, CLEAR)[0] + 1


@pytest.mark.parametrize(("brightness", "noise"), [(3, 0.7), (3000, 8)])
def test_a_gain_of_its_own_makes_no_texture_of_noise(brightness, noise, scene):
    views = [np.where(CLEAR, scene[view] + 100, brightness + noise * NOISE[view]) for view in (0, 1)]
    flags = tilestereo.match(*views, None, (0, 63)).flags
    assert np.mean(flags[:135, 64:] & Flag.NO_TEXTURE > 0) > 0.95


@pytest.mark.parametrize("hidden", [0, 0.02, 0.3, 0.5])
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1.3, -20), (1 / 257, 0)])
def test_the_exposures_are_compared_on_what_both_views_show(gain, offset, hidden, scene):
    ground = np.random.default_rng(0).choice(scene[0].ravel(), (2, 10000)) + NOISE.ravel()[:10000]
    cloud = ground[0, : round(hidden * 10000)]
    cloud[:] = 3000 + 100 * NOISE.ravel()[: cloud.size]
    found = exposure.between(np.sort(ground[0]), np.sort((ground[1] - offset) / gain))
    assert found.gain == pytest.approx(gain, rel=0.15 if hidden > 0.1 else 0.05)
    assert found.offset == pytest.approx(offset, abs=10 if hidden > 0.1 else 4)


@pytest.mark.parametrize(
    ("scale", "dtype"), [(1e-300, np.float64), (1e200, np.float64), (1e-30, np.float32), (-1e36, np.float32)]
)
def test_the_unit_does_not_matter(scale, dtype):
    views = [(view * scale).astype(dtype) for view in plane(100, 260, 4)]
    assert np.mean(np.abs(tilestereo.match(*views, None, (0, 15)).disparity[:, 8:] - 4) < 0.5) > 0.99


def test_the_grey_does_not_depend_on_the_file(tmp_path):
    left, right = (view.astype(np.uint16) for view in plane(1100, 1100, 5))
    left[1000:1060, 990:1080] *= 40
    tifffile.imwrite(tmp_path / "striped.tif", left, rowsperstrip=7)
    tifffile.imwrite(tmp_path / "tiled.tif", left.astype(np.float32), tile=(256, 256))
    greys = [
        read_grey(runs.surveyed((source, right), {"range": (0, 15)}), "left", Box(0, 0, *left.shape))
        for source in (left, tmp_path / "striped.tif", tmp_path / "tiled.tif")
    ]
    np.testing.assert_array_equal(greys[1], greys[0])
    np.testing.assert_array_equal(greys[2], greys[0])


@pytest.mark.parametrize(
    ("dtype", "centre"), [(np.uint8, 128), (np.uint16, 128), (np.float32, 0), (np.float64, 1e9)]
)
def test_the_kernel_follows_the_curve(dtype, centre):
    rng = np.random.default_rng(0)
    knots = centre + np.sort(rng.choice(np.arange(-100, 100), 40, replace=False)).astype(float)
    values = np.sort(centre + rng.uniform(-128, 127, 300 * 700)).reshape(300, 700).astype(dtype)
    if values.dtype.kind == "f":
        values[::7, ::5] = np.nan
        values[:100] = np.nan
        values[150, :2] = -3e38, 3e38
    expected = 1 + np.interp(values, knots, KNOT_SPACING * GREY_LEVEL * np.arange(40))
    expected[np.isnan(expected)] = NO_DATA
    np.testing.assert_allclose(radiometry.quantise(values, knots), expected, atol=0.51)
