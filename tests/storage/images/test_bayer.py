"""A raw mosaic is matched as its grey, and nothing else is taken for one."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import tilestereo
from support.images import peak_bytes, pixels
from support.stores import assert_same_bits
from tilestereo.grid import Box, Grid
from tilestereo.metrics import Tally
from tilestereo.storage.images.bayer import Demosaiced, is_mosaic, mosaic_votes
from tilestereo.storage.images.opening import as_image

PATTERNS = ["RGGB", "BGGR", "GRBG", "GBRG"]


def mosaic(image, pattern="RGGB", gains=(0.55, 1, 0.65)):
    raw = np.empty(image.shape[:2])
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        band = "RGB".index(colour)
        raw[row::2, column::2] = gains[band] * image[row::2, column::2, band]
    return raw.round().astype(np.uint8)


def votes(grey):
    return mosaic_votes(grey, Box(0, 0, *grey.shape), grey.shape)


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("gains", [(0.55, 1, 0.65), (1, 1, 1)], ids=["raw", "white balanced"])
def test_every_pattern_is_found(pattern, gains, motorcycle):
    raw = mosaic(motorcycle.left, pattern, gains)
    assert is_mosaic(votes(raw))
    assert is_mosaic(votes(raw.astype(np.uint16) * 16 + 2048))


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize(("exposure", "noise"), [(0.5, 0), (0.5, 2), (0.2, 1)])
def test_a_dark_frame_on_a_black_level_is_found(pattern, exposure, noise, motorcycle):
    raw = exposure * mosaic(motorcycle.left, pattern)
    raw += np.random.default_rng(0).normal(2048, noise, raw.shape)
    assert is_mosaic(votes(raw.round().astype(np.uint16)))


def ordered_dither(grey):
    return grey > np.tile([[32, 160], [224, 96]], (250, 371))[:, :741]


Y, X = np.indices((500, 741))
NOISE = np.random.default_rng(0).normal(size=X.shape)
GREYS = {
    "as it is": lambda grey: grey,
    "noisy": lambda grey: grey / 20 + 9 * NOISE,
    "random dots": lambda grey: NOISE > 0,
    "flat": lambda grey: 0 * grey,
    "a ramp": lambda grey: (X + Y) % 256,
    "doubled": lambda grey: grey.repeat(2, 0).repeat(2, 1),
    "sharpened": lambda grey: 4 * grey - 3 * ndimage.uniform_filter(grey, 3),
    "interlaced": lambda grey: np.where(Y % 2, grey, 0.7 * np.roll(grey, 9, axis=1)),
    "striped": lambda grey: grey + 20 * (X % 2),
    "with a fixed pattern": lambda grey: ndimage.gaussian_filter(grey, 9) * (1 + 0.01 * ((X + Y) % 2)),
    "with a rounded fixed pattern": lambda grey: np.round(2048 + X / 200 + 1.5 * ((X + Y) % 2) + NOISE / 5),
    "with a noisy fixed pattern": lambda grey: 2048 + grey / 20 + 9 * ((X + Y) % 2) + 3 * NOISE,
    "dithered": lambda grey: np.asarray(Image.fromarray(np.uint8(grey)).convert("1")),
    "in an ordered dither": ordered_dither,
    "a few pixels": lambda grey: grey[:9, :40],
}


@pytest.mark.parametrize("kind", GREYS)
def test_grey_is_never_taken_for_a_mosaic(kind, motorcycle):
    assert not is_mosaic(votes(GREYS[kind](motorcycle.left.mean(axis=2))))


def test_neither_the_votes_nor_the_grey_depend_on_the_units(motorcycle):
    raw = np.tile(mosaic(motorcycle.left)[:, :740], (3, 2))
    for unit in (64, 1480), (1024, 1024):
        boxes = map(Grid(raw.shape, unit).core, range(len(Grid(raw.shape, unit))))
        summed = sum(mosaic_votes(raw[box.slices], box, raw.shape) for box in boxes)
        np.testing.assert_array_equal(summed, votes(raw))
    image = Demosaiced(as_image(raw, "raw"))
    blurred = ndimage.convolve(raw / 16, np.outer([1, 2, 1], [1, 2, 1]), mode="mirror")
    np.testing.assert_array_equal(pixels(image), blurred)
    assert peak_bytes(image) <= image.reading_bytes


def test_missing_pixels_neither_spread_nor_tint():
    raw = mosaic(np.full((20, 20, 3), 200)).astype(np.float32)
    raw[5:10, 6:13] = np.nan
    grey = pixels(Demosaiced(as_image(raw, "raw")))
    np.testing.assert_array_equal(grey, np.where(np.isnan(raw), np.nan, (110 + 2 * 200 + 130) / 4))


def test_a_raw_pair_is_matched(motorcycle):
    pair = [mosaic(view[120:380], "GBRG") for view in (motorcycle.left, motorcycle.right)]

    def match(bayer, kind="auto"):
        return tilestereo.match(*pair, None, (0, 69), settings={"input.bayer": bayer, "cost.kind": kind})

    def bad(result):
        return Tally().add(result.disparity, motorcycle.truth[120:380], None).bad(0.5)

    found = match("auto")
    assert_same_bits(found, match(True))
    # The networks suffer less from a mosaic, so the census sets the bar.
    assert max(bad(found), bad(match(True, "census"))) < 0.8 * bad(match(False, "census"))
