"""A mask hides what its writer means it to, or is warned of."""

import numpy as np
import pytest
import tifffile
import xarray
from PIL import Image

import tilestereo
from support.images import views
from support.pairs import plane
from tilestereo.settings import resolve
from tilestereo.storage.images.opening import open_pair

LEFT, RIGHT = plane(200, 300, 3)
HOLE = np.zeros(LEFT.shape, bool)
HOLE[50:120, 30:170] = True
SPECK = np.zeros(LEFT.shape, bool)
SPECK[0, 0] = True  # which no sample meets
X = np.indices(LEFT.shape)[1]
VIRIDIS = np.uint8([[68, 1, 84, 255], [253, 231, 36, 255]])


def tagged(path, values, tag, dtype=np.uint8):
    tifffile.imwrite(path, values.astype(dtype), extratags=[(42113, "s", 0, str(tag))])


def with_palette(path, indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    image.save(path, "PNG")


def as_netcdf(path, hidden):
    mask = xarray.DataArray(np.where(hidden, np.nan, 1), dims=("y", "x"), name="mask")
    mask.to_netcdf(path, engine="scipy", encoding={"mask": {"dtype": "int8", "_FillValue": -1}})


MASKS = {
    "1, tagged 255": lambda path, hidden: tagged(path, np.where(hidden, 255, 1), 255),
    "1, tagged -9999": lambda path, hidden: tagged(path, np.where(hidden, -9999, 1), -9999, np.float32),
    "1, tagged -3.4e38": lambda path, hidden: tagged(path, np.where(hidden, -3.4e38, 1), -3.4e38, np.float32),
    "1, with a fill value": as_netcdf,
    "0 and 1, tagged 255": lambda path, hidden: tagged(path, np.where(hidden, 255 * (X < 99), 1), 255),
    "0 and 255, tagged 255": lambda path, hidden: tagged(path, 255 * ~hidden, 255),
    "0 and 255, tagged 0": lambda path, hidden: tagged(path, 255 * ~hidden, 0),
    "with grey, tagged 255": lambda path, hidden: tagged(path, np.where(X < 9, 128, 255) * ~hidden, 255),
    "palette": lambda path, hidden: with_palette(path, ~hidden, [68, 1, 84, 253, 231, 36]),
    "palette, red on white": lambda path, hidden: with_palette(path, ~hidden, [255, 255, 255, 200, 0, 0]),
    "palette, white first": lambda path, hidden: with_palette(path, hidden, [255, 255, 255, 0, 0, 0]),
    "imsave": lambda path, hidden: Image.fromarray(VIRIDIS[1 - hidden]).save(path, "PNG"),
    "two colours and black": lambda path, hidden: np.save(path, VIRIDIS[X // 150, :3] * ~hidden[..., None]),
}


@pytest.mark.parametrize("hidden", [HOLE, SPECK], ids=["hole", "speck"])
@pytest.mark.parametrize("form", MASKS)
def test_a_mask_hides_what_is_meant(form, hidden, tmp_path):
    path = tmp_path / "mask.npy"
    MASKS[form](path, hidden)
    left, _ = views(LEFT, RIGHT, left_mask=path)
    np.testing.assert_array_equal(np.isnan(left), hidden)
    open_pair(LEFT, RIGHT, resolve({"left_mask": path}), warn=pytest.fail)


@pytest.mark.parametrize("form", ["0 and 255, tagged 255", "1, tagged 255", "palette", "imsave"])
def test_an_all_clear_mask_needs_no_warning(form, tmp_path):
    MASKS[form](tmp_path / "mask", np.zeros_like(HOLE))
    result = tilestereo.match(LEFT, RIGHT, None, (0, 7), left_mask=tmp_path / "mask")
    assert np.isfinite(result.disparity).all()


def test_a_mask_that_marks_areas_but_hides_nothing_is_warned_of(tmp_path):
    tagged(tmp_path / "mask", 1 + HOLE, 0)
    with pytest.warns(tilestereo.TilestereoWarning, match="hides nothing of LEFT"):
        result = tilestereo.match(LEFT, RIGHT, None, (0, 7), left_mask=tmp_path / "mask")
    assert np.isfinite(result.disparity).all()


@pytest.mark.parametrize("bayer", ["auto", True])
def test_a_mask_that_hides_everything_is_blamed(bayer, tmp_path):
    np.save(tmp_path / "mask.npy", np.zeros_like(HOLE))
    with (
        pytest.warns(tilestereo.TilestereoWarning, match="is it inverted"),
        pytest.raises(tilestereo.InputError, match=r"no data in any pixel that the mask .*mask\.npy leaves"),
    ):
        tilestereo.match(LEFT, RIGHT, right_mask=tmp_path / "mask.npy", settings={"input.bayer": bayer})


def test_a_changed_mask_is_named_as_a_cause_of_another_run(tmp_path):
    tilestereo.match(LEFT, RIGHT, tmp_path / "out", (0, 7), "fast", left_mask=~HOLE)
    with pytest.raises(tilestereo.InputError, match="the content of LEFT differs; a view's mask counts"):
        tilestereo.match(LEFT, RIGHT, tmp_path / "out", (0, 7), "fast", left_mask=~SPECK)


def test_a_class_map_that_lacks_its_class_for_no_data_keeps_both_others(tmp_path):
    with_palette(tmp_path / "mask", 1 + HOLE, [0, 0, 0, 0, 100, 0, 255, 187, 34])
    with pytest.warns(tilestereo.TilestereoWarning, match="hides nothing of LEFT"):
        result = tilestereo.match(LEFT, RIGHT, None, (0, 7), left_mask=tmp_path / "mask")
    assert np.isfinite(result.disparity).all()


@pytest.mark.parametrize("form", ["0 and 255, tagged 255", "1, tagged 255", "0 and 1, tagged 255"])
def test_the_tag_counts_alike_in_a_mask_for_scoring(form, tmp_path):
    MASKS[form](tmp_path / "mask", HOLE)
    truth = np.full(LEFT.shape, 3.0)
    assert tilestereo.evaluate(truth, truth, tmp_path / "mask")["pixels"] == np.count_nonzero(~HOLE)
