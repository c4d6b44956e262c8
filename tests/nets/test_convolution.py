"""The convolution kernel, by each method of multiplying, against NumPy."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import llvmlite.binding
import numba
import numpy as np
import pytest

from support import networks
from support.networks import random_bytes, random_grey, random_layer, random_weights, run_layer
from tilestereo.nets import convolution, reference
from tilestereo.nets.kernels.convolve import convolve_rows
from tilestereo.nets.ring import Ring
from tilestereo.nets.weights import LARGEST_BIAS, LARGEST_WEIGHT, Layer
from tilestereo.simd import byte_products
from tilestereo.simd import convolution as simd_convolution
from tilestereo.simd.lanes import WEIGHT_BLOCK, WIDEST_TILE
from tilestereo.stereo.descriptor import reference as descriptor_reference

HOST_FEATURES = llvmlite.binding.get_host_cpu_features()


def extreme_case():
    """Returns a layer and bytes with the largest products, and with biases and scales at their limits."""
    rng = np.random.default_rng(1)
    weights = rng.choice([-LARGEST_WEIGHT, LARGEST_WEIGHT], (32, 64, 3, 3)).astype(np.int8)
    weights[0], weights[1] = LARGEST_WEIGHT, -LARGEST_WEIGHT
    bias = np.zeros(32, np.int32)
    bias[:2] = 100 - 255 * weights[:2].sum(axis=(1, 2, 3))  # one saturated product would show
    bias[2:6] = LARGEST_BIAS, -LARGEST_BIAS, LARGEST_BIAS, -LARGEST_BIAS
    scale = np.full(32, 1e-3, np.float32)
    scale[:10] = 1, 1, 1e-7, -1e-7, 3e38, 3e38, 0, -1e-3, 1e-45, 1e9
    channels = rng.choice([0, 255], (64, 4, 70)).astype(np.uint8)
    channels[:, :, :35] = 255
    return Layer(weights, bias, scale), channels


@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize(
    ("inputs", "outputs", "height", "width"),
    [(4, 16, 1, 1), (12, 48, 3, 47), (80, 32, 2, 48), (20, 16, 5, 49), (64, 64, 1, 131)],
)
def test_the_kernel_equals_the_reference(size, inputs, outputs, height, width):
    layer = random_layer(np.random.default_rng(width), size, inputs, outputs)
    channels = random_bytes(width, inputs, height + size - 1, width + size - 1)
    np.testing.assert_array_equal(run_layer(layer, channels), reference.convolve(layer, channels))


def test_extreme_values_neither_saturate_nor_wrap():
    layer, channels = extreme_case()
    output = run_layer(layer, channels)
    np.testing.assert_array_equal(output, reference.convolve(layer, channels))
    assert output[:7, 0, 0].tolist() == [100, 100, 107, 107, 255, 0, 0]


def test_a_layer_is_a_correlation_whose_halves_round_to_even():
    weights = np.zeros((16, 4, 3, 3), np.int8)
    weights[5, 2, 0, 2] = 1  # the pixel above and to the right
    channels = np.zeros((4, 3, 8), np.uint8)
    channels[2, 0] = np.arange(8)
    output = run_layer(Layer(weights, np.zeros(16, np.int32), np.full(16, 0.5, np.float32)), channels)
    assert output[5, 0].tolist() == [1, 2, 2, 2, 3, 4]
    assert not np.delete(output, 5, axis=0).any()


def test_a_layer_refuses_rings_of_other_channels():
    layer = random_layer(np.random.default_rng(0), 1, 8, 16)
    with pytest.raises(ValueError, match="8 inputs cannot follow 4 channels"):
        convolution.Convolution(layer, Ring(4, 1, range(1)), Ring(16, 1, range(1)))


def method_among(features):
    codegen = SimpleNamespace(magic_tuple=lambda: ("", "", features))
    return byte_products.method_for(SimpleNamespace(codegen=lambda: codegen))


def test_the_best_method_among_the_features_is_chosen():
    assert method_among("+avx2,+avx512bw,+avx512vnni") is byte_products._X86_METHODS["avx512vnni"]
    assert method_among("+avx2,-avx512bw,-avx512vnni,+ssse3") is byte_products._X86_METHODS["avx2"]
    assert method_among("+neon,+dotprod") is method_among("") is byte_products._PORTABLE


def test_every_tile_fits_the_rings_and_the_blocks_of_weights():
    for method in (*byte_products._X86_METHODS.values(), byte_products._PORTABLE):
        assert method.lanes * method.vectors <= WIDEST_TILE
        assert method.outputs % 4 == WEIGHT_BLOCK % method.outputs == 0


@pytest.mark.slow
@pytest.mark.parametrize("feature", [f for f in ("avx512bw", "avxvnni", "ssse3") if HOST_FEATURES.get(f)])
def test_the_other_methods_of_this_processor_give_the_same_bits(feature, monkeypatch):
    monkeypatch.setattr(simd_convolution, "method_for", lambda _: method_among(f"+{feature}"))
    uncached = numba.njit(error_model="numpy", _nrt=False)(convolve_rows.__wrapped__)
    monkeypatch.setattr(convolution, "convolve_rows", uncached)
    layer, channels = extreme_case()
    np.testing.assert_array_equal(run_layer(layer, channels), reference.convolve(layer, channels))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("processor", "features"),
    [("generic", ""), *([("haswell", "+avx2")] if platform.machine() == "x86_64" else [])],
)
def test_other_processors_give_the_same_bits(processor, features, tmp_path):
    script = """
import numpy as np
from support.networks import *
from tilestereo.stereo.descriptor.describe import describe
weights, case = random_weights(), np.load("case.npz")
np.savez(
    "found.npz",
    extreme=run_layer(Layer(case["weights"], case["bias"], case["scale"]), case["channels"]),
    descriptors=describe(random_grey(0, 30, 99), weights.descriptor),
    refined=run_unet(weights.refiner, random_bytes(0, 80, 32, 80)),
)
"""
    layer, channels = extreme_case()
    np.savez(tmp_path / "case.npz", channels=channels, **vars(layer))
    folders = [str(Path(networks.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    environment["PYTHONPATH"] = os.pathsep.join(folders)
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | environment, check=True)
    weights = random_weights()
    expected = {
        "extreme": reference.convolve(layer, channels),
        "descriptors": descriptor_reference.describe(random_grey(0, 30, 99), weights.descriptor),
        "refined": reference.unet(weights.refiner, random_bytes(0, 80, 32, 80)),
    }
    with np.load(tmp_path / "found.npz") as found:
        np.testing.assert_equal(dict(found), expected)
