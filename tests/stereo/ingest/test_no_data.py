"""Border fill and sentinels, which are no data although no tag says so."""

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import tilestereo
from support import runs
from support.marks import allow_few_consistent
from support.pairs import plane, texture
from support.stores import assert_same_bits
from support.survey import border_fill, in_grey
from tilestereo.api.diagnostics import summary
from tilestereo.grid import Box, Grid
from tilestereo.stereo.ingest import border
from tilestereo.stereo.ingest.windows import read_chroma, read_grey
from tilestereo.stereo.survey.reading import read_small
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import MemoryScratch


@pytest.fixture(scope="module")
def scene(motorcycle):
    return in_grey(motorcycle)


@allow_few_consistent
def test_border_fill_is_no_data(scene):
    fills = [border_fill(scene.left.shape, variant) for variant in (0, 2)]
    pair = [np.where(fill, 0, view) for view, fill in zip((scene.left, scene.right), fills, strict=True)]
    pair[0][200:230, 300:330] = 0  # does not reach the edge
    result = tilestereo.match(*pair)
    np.testing.assert_array_equal(np.isnan(result.disparity), fills[0])
    declared = tilestereo.match(*np.ma.array(pair, mask=fills))
    assert np.nanmean(np.abs(result.disparity - declared.disparity) > 1) < 0.01
    for nodata in "none", 999:
        kept = tilestereo.match(pair[0][:99, :99], pair[1][:99, :99], settings={"input.nodata": nodata})
        assert np.isfinite(kept.disparity).all()


@pytest.mark.parametrize(
    ("value", "dtype", "white", "bands"),
    [
        (-9999, np.int16, 10000, 1),
        (-32768, np.int16, 2047, 3),
        (65535, np.uint16, 2047, 1),
        (np.finfo(np.float32).min, np.float32, 1, 3),
        (np.finfo(np.float64).max, np.float64, 1, 1),
        (-1, np.float32, 1, 5),
    ],
)
@allow_few_consistent
def test_an_untagged_sentinel_is_no_data(value, dtype, white, bands):
    fill = border_fill((100, 260), 0)
    pair = [
        np.dstack([(view * (white / 255)).astype(dtype)] * bands).squeeze() for view in plane(100, 260, 4)
    ]
    masked = [np.ma.array(view, mask=np.dstack([fill] * bands).squeeze()) for view in pair]
    filled = [view.filled(value) for view in masked]
    result = tilestereo.match(*filled)
    np.testing.assert_array_equal(np.isnan(result.disparity), fill)
    assert_same_bits(result, tilestereo.match(*masked))
    kept = tilestereo.match(*filled, settings={"input.nodata": "none", "geometry.refuse": False})
    assert np.isfinite(kept.disparity).all()


@pytest.mark.parametrize(
    "expose",
    [
        lambda view: np.where(border_fill(view.shape, 0), 255, view // 8),
        lambda view: np.where(border_fill(view.shape, 0), 65535, view * 200),
        lambda view: ((view / 255) ** 4 * 3e5).clip(0, 65535).round(),
        lambda view: (view - 90).clip(-1),
        lambda view: (50 * view - 14000).clip(-9999),
        lambda view: np.sign(view // 16 - 8) * 127,
    ],
)
@allow_few_consistent
def test_an_extreme_value_that_belongs_to_the_picture_is_no_sentinel(expose):
    pair = (expose(view.astype(int).clip(1)) for view in plane(100, 260, 4))
    assert np.isfinite(tilestereo.match(*pair).disparity).all()


@pytest.mark.parametrize("order", [1, 3, 5])
@pytest.mark.parametrize(
    ("value", "white", "tagged"),
    [(-9999, 1, True), (-9999, 1, False), (-9999, 4000, False), (65535, 2047, False), (-3e38, 255, False)],
)
@allow_few_consistent
def test_a_resampled_sentinel_is_no_data(value, white, tagged, order):
    fill = border_fill((160, 300), 0)
    rows, columns = np.indices(fill.shape)
    places = [rows + 0.3, 0.999 * columns + 0.4]
    pair = []
    for view in plane(160, 300, 4):
        filled = np.where(fill, value, view * (white / 255))
        resampled = ndimage.map_coordinates(filled, places, order=order, mode="nearest", prefilter=False)
        inexact = resampled * np.random.default_rng(0).choice([1, 1 + 1e-6], fill.shape)
        pair.append(np.ma.masked_equal(inexact.astype(np.float32), value if tagged else np.inf))
    disparity = tilestereo.match(*pair).disparity
    assert np.isnan(disparity[ndimage.binary_erosion(fill, iterations=2)]).all()
    assert np.mean(np.abs(disparity[~ndimage.binary_dilation(fill, iterations=12)] - 4) < 1) > 0.99


@allow_few_consistent
def test_a_saturated_lamp_with_a_soft_edge_is_data():
    lamp = ndimage.gaussian_filter(np.pad(np.ones((40, 40)), [(30, 30), (100, 120)]), 1.5)
    pair = ((view * 8.0 + 7e4 * lamp).clip(1, 65535).astype(np.uint16) for view in plane(100, 260, 4))
    assert np.isfinite(tilestereo.match(*pair).disparity).all()


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("colour", [False, True])
def test_a_part_without_data_takes_no_room_in_the_copy(fill, colour, monkeypatch):
    monkeypatch.setattr(MemoryScratch, "reads_whole_arrays", True)  # so that chunks are cut as for files
    bands = [plane(200, 2500, 4, seed) for seed in range(3)]
    pair = [np.dstack(view).astype(np.float32).clip(1) for view in zip(*bands, strict=True)]
    for view in pair:
        view[:, 300:] = fill
    job = runs.surveyed(pair, {"range": (0, 15), "planes.enabled": colour})
    whole = Box(0, 0, 200, 2500)
    has_data = np.broadcast_to(np.arange(2500) < 300, whole.shape)
    np.testing.assert_array_equal(read_grey(job, "left", whole) != NO_DATA, has_data)
    small = read_small(job, "left", whole.reduced(job.plan.factors))
    assert small[:, :37].all()
    assert not small[:, 38:].any()
    assert not read_chroma(job, "left", whole)[:, :, 300:].any()
    units = [arrays for key, arrays in job.scratch.objects.items() if key.startswith("copy/left")]
    stored = sum(patch.size for arrays in units for name, patch in arrays.items() if name.startswith("grey"))
    assert stored < whole.area / 3


def test_clipped_shadows_and_saturated_sky_are_data(scene):
    pair = [(2 * view.astype(int) - 120).clip(0, 255) for view in (scene.left, scene.right)]
    assert np.mean(pair[0][:, [0, -1]] == 0) > 0.05
    assert np.isfinite(tilestereo.match(*pair).disparity).all()


@pytest.mark.slow
@given(st.integers(1, 200), st.integers(1, 200))
def test_the_fill_does_not_depend_on_the_units_read(height, width):
    fill = border_fill((150, 400), 1)
    image = np.where(fill, 0, texture(150, 400).clip(1))
    grid = Grid(fill.shape, (height + 10, width + 30))
    outline = border.Outline(fill.shape)
    for unit in map(grid.core, reversed(range(len(grid)))):
        outline.add(unit, border.zero_runs(image[unit.slices]))
    depths = outline.fill(5)
    found = np.zeros_like(fill)
    for unit in map(grid.core, range(len(grid))):
        found[unit.slices] = border.fill_mask(border.crop_fill(depths, unit, fill.shape), unit.shape)
    np.testing.assert_array_equal(found, fill)


def test_the_closing_line_does_not_hide_missing_data():
    left, right = plane(80, 80, 2)
    record = tilestereo.match(np.ma.array(left, mask=np.indices(left.shape)[0] < 20), right).record
    assert "pixels with data (75.0 % of LEFT)" in summary(record)


@pytest.mark.parametrize(
    "values", [(-9999, -32768), (-32768, -32767, -9999), (65535, 65534), (-9999, -32768, 32767, 65535)]
)
@allow_few_consistent
def test_several_sentinels_are_all_no_data(values, tmp_path):
    pair = [8 * view.astype(np.int32).clip(1) for view in plane(100, 260, 4)]
    for view, name in zip(pair, ("l.tif", "r.tif"), strict=True):
        for number, value in enumerate(values):
            view[20:40, 30 + 50 * number : 50 + 50 * number] = value
        tifffile.imwrite(tmp_path / name, view)
    masked = [np.ma.array(view, mask=np.isin(view, values)) for view in pair]
    assert_same_bits(tilestereo.match(tmp_path / "l.tif", tmp_path / "r.tif"), tilestereo.match(*masked))
