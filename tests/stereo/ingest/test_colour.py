"""The chroma in the copy of a colour pair."""

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import tilestereo
from support import runs
from support.pairs import plane, texture
from tilestereo import InputError
from tilestereo.grid import Box
from tilestereo.stereo.ingest.tone_curve import KNOT_SPACING
from tilestereo.stereo.ingest.windows import read_chroma, read_grey
from tilestereo.stereo.units import GREY_LEVEL

SHAPE = 130, 1100
BANDS = [plane(*SHAPE, 5, seed) for seed in range(3)]
LEFT = np.dstack([left for left, _ in BANDS])
RIGHT = np.dstack([right for _, right in BANDS])
WHOLE = Box(0, 0, *SHAPE)


def surveyed(left, right=RIGHT, **settings):
    """Returns a job whose scratch holds the copy of this pair."""
    return runs.surveyed((left, right), {"range": (0, 15), "planes.enabled": True, **settings})


def test_chroma_is_on_the_scale_of_grey_and_zero_without_data():
    left = np.ma.array(LEFT.copy())
    left[50:60, 1000:1050] = np.ma.masked
    left[:, :20] = 0  # border fill
    job = surveyed(left)
    knots = job.plan.image_stats["left"].knots
    levels = KNOT_SPACING * GREY_LEVEL * np.arange(len(knots))
    bands = np.interp(LEFT[:, :, ::2].transpose(2, 0, 1), knots, levels)
    expected = bands - np.interp(LEFT @ [77, 150, 29] / 256, knots, levels)
    expected[:, 50:60, 1000:1050] = 0
    expected[:, :, :20] = 0
    chroma = read_chroma(job, "left", WHOLE.grown(2, 2))
    assert chroma.dtype == np.int16
    np.testing.assert_allclose(chroma, np.pad(expected, [(0, 0), (2, 2), (2, 2)]), atol=1.01)


def test_the_chroma_of_right_moves_with_its_grey():
    job = surveyed(LEFT, np.roll(RIGHT, 2, 0))
    in_right = Box(10, 900, 120, 1090)
    in_left = in_right._replace(left=905, right=1095)
    for read in read_grey, read_chroma:
        left = read(job, "left", in_left).astype(float)
        right = read(job, "right", in_right)
        assert np.std(left - right) < 0.1 * np.std(left)


def test_the_file_does_not_matter(tmp_path):
    indexed = Image.fromarray(LEFT).quantize(200)
    indexed.save(tmp_path / "palette.png")
    left = np.asarray(indexed.convert("RGB"))
    tifffile.imwrite(tmp_path / "striped.tif", left, rowsperstrip=7)
    zarr.save(tmp_path / "bands.zarr", left.transpose(2, 0, 1).astype(np.float32))
    clean = surveyed(left)
    for name in "palette.png", "striped.tif", "bands.zarr":
        job = surveyed(tmp_path / name)
        assert job.plan.image_stats == clean.plan.image_stats
        np.testing.assert_array_equal(read_chroma(job, "left", WHOLE), read_chroma(clean, "left", WHOLE))


@pytest.mark.parametrize("bands", [1, 3, 5])
def test_one_grey_view_makes_the_pair_grey(bands):
    left = np.stack([LEFT[:, :, 1] / np.float32(7)] * bands)
    job = surveyed(left)
    assert not read_chroma(job, "right", WHOLE).any()
    assert job.plan.image_stats == surveyed(left, **{"planes.colour": False}).plan.image_stats


def test_a_changed_colour_is_a_changed_input(tmp_path):
    left = LEFT[:, :200] // 2 + 30
    right = RIGHT[:, :200]
    left[70, 70] = 100
    other = left.copy()
    other[70, 70] = 129, 100, 23  # the same grey
    iio.imwrite(tmp_path / "mask.png", np.pad(texture(129, 200).clip(1), [(1, 0), (0, 0)]))
    job = {
        "store": tmp_path / "out",
        "settings": {"planes.enabled": True, "left_mask": str(tmp_path / "mask.png")},
    }
    tilestereo.match(left, right, **job)
    with pytest.raises(InputError, match="the content of LEFT differs"):
        tilestereo.match(other, right, **job)
    greys = [surveyed(view, right, **{"planes.colour": False}).plan.image_stats for view in (left, other)]
    assert greys[0] == greys[1]
