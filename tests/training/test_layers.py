"""The networks in floats, and the same networks in integers."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs PyTorch: pip install '.[train]'")

import torch

from support.contexts import inputs_of, random_context
from support.networks import random_grey
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.descriptor.describe import describe
from tilestereo.stereo.descriptor.weights import Weights, from_bytes, to_bytes
from tilestereo.stereo.refine.learned import layout, step
from tilestereo.stereo.units import NO_DESCRIPTOR
from tilestereo.training import descriptor, layers, refiner


@pytest.fixture(params=[torch.float32, torch.bfloat16], ids=str)
def precision(request, monkeypatch):
    monkeypatch.setattr(layers, "PRECISION", request.param)


def with_biases(network):
    generator = torch.Generator().manual_seed(0)
    for bias in network.biases:
        bias += 0.2 * torch.randn(bias.shape, generator=generator)
    return network


def test_taking_over_undoes_the_conversion_to_integers():
    chain, unet = (with_biases(module.new_network(0)).in_integers() for module in (descriptor, refiner))
    weights = from_bytes(to_bytes(Weights(chain, refiner.as_unet(unet))))
    for module, given in (descriptor, weights.descriptor), (refiner, refiner.layers_of(weights.refiner)):
        network = module.new_network(1)
        network.take_over(given)
        for before, after in zip(given, network.in_integers(), strict=True):
            np.testing.assert_array_equal(after.weights, before.weights)
            np.testing.assert_allclose(after.bias, before.bias, rtol=1e-6)
            np.testing.assert_allclose(after.scale, before.scale, rtol=1e-6)


@pytest.mark.usefixtures("precision")
def test_the_descriptor_in_integers_gives_nearly_the_same_bits():
    network = with_biases(descriptor.new_network(0))
    grey = random_grey(0, 50, 90)
    words = describe(grey, network.in_integers())
    bits = words[..., None] >> np.arange(32) & 1
    is_same = (descriptor.signs_of(network.rounded(), grey) > 0).numpy() == bits
    assert 0.3 < bits.mean() < 0.7
    assert is_same[words != NO_DESCRIPTOR].mean() > 0.98


@pytest.mark.usefixtures("precision")
def test_the_refiner_in_integers_gives_nearly_the_same_moves_and_confidence():
    network = with_biases(refiner.new_network(0))
    network.matrices[-1] *= 15  # or the outputs would hardly depend on the inputs
    context = random_context(0, 48, 64)
    # Training knows nothing of the limits on clear matches.
    context.left.support[:] //= 4
    moves, odds = step.choose(context, refiner.as_unet(network.in_integers()), Box(0, 0, 48, 64))

    offsets, channels = inputs_of(context)
    floats = network.rounded()
    with torch.no_grad():
        features = refiner.features_of(floats, layers.as_input(channels.transpose(1, 2, 0).copy()))
        outputs = floats[-1].linear(features)[0].flatten(1).float()
    _, move, log_odds = refiner.predict(outputs, torch.from_numpy(offsets / SUBPIXEL).flatten(1))
    assert len(np.unique(outputs[: layout.CANDIDATES].argmax(0))) > 2
    assert np.mean(np.abs(moves.ravel() / SUBPIXEL - move.numpy()) < 0.06) > 0.9
    np.testing.assert_allclose((odds.ravel() - 128.0) * layout.CONFIDENCE_UNIT, log_odds, atol=0.1)
