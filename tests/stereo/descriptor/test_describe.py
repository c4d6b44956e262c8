"""The learned descriptor's kernels against NumPy."""

import tracemalloc

import numpy as np
import pytest

from support.networks import random_grey, random_weights
from tilestereo.nets.reference import from_planes
from tilestereo.nets.weights import Layer
from tilestereo.stereo.descriptor import reference
from tilestereo.stereo.descriptor.describe import describe, input_planes
from tilestereo.stereo.units import DESCRIPTOR_REACH, GREY_LEVEL, NO_DATA, NO_DESCRIPTOR

LAYERS = random_weights().descriptor
HALOS = 2 * DESCRIPTOR_REACH


@pytest.mark.parametrize(
    "grey",
    [
        random_grey(0, 17, 17),
        random_grey(1, 40, 117),
        np.random.default_rng(2).choice([0, 1, 65535], (40, 60), p=[0.01, 0.01, 0.98]).astype(np.uint16),
        np.random.default_rng(3).choice([0, 1, 65535], (40, 60), p=[0.9, 0.05, 0.05]).astype(np.uint16),
    ],
    ids=["one pixel", "texture", "bright", "sparse"],
)
def test_the_inputs_equal_the_reference(grey):
    np.testing.assert_array_equal(from_planes(input_planes(grey)), reference.input_channels(grey))


def test_the_inputs_take_sixteen_steps_for_each_octave():
    y, x = np.mgrid[:17, :17]
    ramp = (2000 + GREY_LEVEL * (x - 3 * y)).astype(np.uint16)
    assert from_planes(input_planes(ramp)).ravel().tolist() == [128, 128, 128 + 16, 128 - 32]


def test_the_inputs_leave_out_pixels_without_data():
    grey = np.where(random_grey(0, 40, 40) == NO_DATA, NO_DATA, 3000).astype(np.uint16)
    assert (from_planes(input_planes(grey)) == 128).all()


@pytest.mark.parametrize(("height", "width"), [(1, 1), (150, 3), (2, 43), (70, 131), (2, 8200)])
def test_descriptors_equal_the_reference(height, width):
    grey = random_grey(width, height + HALOS, width + HALOS)
    np.testing.assert_array_equal(describe(grey, LAYERS), reference.describe(grey, LAYERS))


def test_a_read_only_window_gives_the_bits_of_the_whole():
    grey = random_grey(0, 90, 150)
    grey.flags.writeable = False
    window = describe(grey[13 : 40 + HALOS, 31 : 100 + HALOS], LAYERS)
    np.testing.assert_array_equal(window, describe(grey, LAYERS)[13:40, 31:100])


def test_brightness_does_not_matter():
    grey = random_grey(0, 50, 60)
    brighter = np.where(grey == NO_DATA, grey, grey + 30000)
    np.testing.assert_array_equal(describe(brighter, LAYERS), describe(grey, LAYERS))


def test_only_a_pixel_without_data_has_the_top_byte_of_no_descriptor():
    only_the_top_bit = np.array([127] * 31 + [128], np.int32)
    last = Layer(np.zeros_like(LAYERS[-1].weights), only_the_top_bit, np.ones(32, np.float32))
    grey = random_grey(0, 40, 60)
    is_missing = grey[DESCRIPTOR_REACH:-DESCRIPTOR_REACH, DESCRIPTOR_REACH:-DESCRIPTOR_REACH] == NO_DATA
    expected = np.where(is_missing, NO_DESCRIPTOR, 0x81000000)
    np.testing.assert_array_equal(describe(grey, [*LAYERS[:-1], last]), expected)


@pytest.mark.parametrize(("height", "width"), [(300, 1), (300, 128), (4, 20000)])
def test_the_memory_is_as_documented(height, width):
    grey = random_grey(0, height + HALOS, width + HALOS)
    describe(grey[:30, :30], LAYERS)  # loads the kernels
    tracemalloc.start()
    try:
        result = describe(grey, LAYERS)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes < 2e6 + 320 * width


def test_grey_without_its_halo_or_layers_of_another_reach_are_refused():
    with pytest.raises(ValueError, match="no pixel within its halo of 11 px"):
        describe(random_grey(0, HALOS, 50), LAYERS)
    with pytest.raises(ValueError, match="must reach 3 px and give 32 channels"):
        describe(random_grey(0, 30, 30), LAYERS[:2])
