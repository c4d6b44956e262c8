"""A match of only a window of LEFT."""

import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray

import tilestereo
from support.command import call, info, refusal
from support.pairs import plane, square_before_a_wall, texture

PAIR = square_before_a_wall()
WINDOW = (83, 21, 70, 50)
PART = np.s_[21:71, 83:153]


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "fast"}, {"inference": "sum-product", "surface.enabled": True}], ids=str
)
def test_within_one_tile_it_has_the_bits_of_the_whole_match(settings):
    whole = tilestereo.match(*PAIR, settings=settings)
    part = tilestereo.match(*PAIR, window=WINDOW, settings=settings)
    assert part.record["survey"] == whole.record["survey"]
    assert part.record["pixels"]["all"] == 70 * 50
    for name, layer in whole.layers.items():
        np.testing.assert_array_equal(part.layers[name], layer[PART])


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["balanced", "accurate"])
@pytest.mark.parametrize("disparity", [5, -300])
def test_only_the_tiles_around_it_are_solved(preset, disparity):
    left, right = plane(64, 6000, disparity)
    left[10:50, 3100:3150] = right[10:50, 3090 - disparity : 3140 - disparity] = texture(40, 50, seed=1)
    settings = {"tile": 256, "cost.kind": "learned", "range": (disparity - 4, disparity + 27)}
    part = tilestereo.match(left, right, preset=preset, window=(3050, 3, 200, 55), settings=settings)
    truth = np.full(left.shape, disparity)
    truth[10:50, 3100:3150] += 10
    assert np.mean(np.abs(part.disparity - truth[3:58, 3050:3250]) < 1) > 0.93
    assert all(stage["tiles_by_round"][0] <= 12 for stage in part.record["stages"].values())


def test_the_store_has_the_windows_size_and_place(tmp_path):
    transform = rasterio.Affine(2, 0, 1000, 0, -2, 5000)
    files = tmp_path / "left.tif", tmp_path / "right.tif"
    for file, view in zip(files, PAIR, strict=True):
        with rasterio.open(file, "w", "GTiff", 200, 120, 1, "EPSG:32617", transform, "uint8") as image:
            image.write(view, 1)
    store = tmp_path / "out"
    call("match", *files, store, "--preset", "fast", "--window", *WINDOW)
    stored = xarray.open_zarr(store).disparity
    assert stored.shape == (50, 70)
    assert stored.rio.transform() == rasterio.Affine(2, 0, 1000 + 2 * 83, 0, -2, 5000 - 2 * 21)
    assert info(store)["settings"]["window"] == list(WINDOW)
    assert "window was (83, 21, 70, 50)" in refusal("match", *files, store, "--preset", "fast")


def test_a_window_without_data_is_warned_of():
    left = PAIR[0] / 1
    left[PART] = np.nan
    with pytest.warns(tilestereo.TilestereoWarning, match="no data in the window"):
        assert np.isnan(tilestereo.match(left, PAIR[1], preset="fast", window=WINDOW).disparity).all()


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ((150, 0, 51, 10), "columns 150-200, but LEFT is only 200 x 120 px"),
        ((0, 120, 5, 1), "rows 120-120"),
        ((-1, 0, 5, 5), "give four whole numbers"),
        ((0, 0, 0, 5), "give four whole numbers"),
        ((0, 0, 5), "give four whole numbers"),
    ],
)
def test_a_bad_window_is_refused(window, cause):
    with pytest.raises(tilestereo.InputError, match=cause):
        tilestereo.match(*PAIR, window=window)
