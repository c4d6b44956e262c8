"""The streaming U-Net against NumPy, its reach and its memory."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from support.networks import random_bytes, random_layer, random_weights, run_unet
from tilestereo.arrays import aligned_empty
from tilestereo.nets import reference, ring, schedule, unet
from tilestereo.nets.weights import UNet

NET = random_weights().refiner


@pytest.fixture(autouse=True)
def _dirty_rings(monkeypatch):
    """Fills new rings with ones, since fresh memory is often zeros, which would pass for padding."""

    def dirty(shape, dtype):
        words = aligned_empty(shape, dtype)
        words.fill(0xFFFFFFFF)
        return words

    monkeypatch.setattr(ring, "aligned_empty", dirty)


@pytest.fixture(scope="module")
def frame():
    """Returns the inputs and the reference's output for a frame that is taller than every ring."""
    channels = random_bytes(0, 80, 192, 176)
    return channels, reference.unet(NET, channels)


@pytest.mark.parametrize("shape", [(16, 16), (16, 112), (80, 16), (48, 48)])
def test_small_frames_equal_the_reference(shape):
    channels = random_bytes(1, 80, *shape)
    np.testing.assert_array_equal(run_unet(NET, channels), reference.unet(NET, channels))


@pytest.mark.parametrize(
    "wanted",
    [
        np.s_[:, :],
        np.s_[64:128, 64:112],
        np.s_[33:150, 21:70],
        np.s_[:1, :1],
        np.s_[191:, 175:],
        np.s_[1:191, 1:175],
        np.s_[97:98, 2:],
    ],
)
def test_any_wanted_part_equals_the_reference(frame, wanted):
    channels, expected = frame
    np.testing.assert_array_equal(run_unet(NET, channels, wanted), expected[:, *wanted])


def test_the_reach_is_exact():
    channels = random_bytes(2, 80, 208, 208)
    # With gains this high, no trace of the edge is rounded away.
    rng = np.random.default_rng(0)
    down, up = ([[amplified(rng, layer) for layer in level] for level in part] for part in (NET.down, NET.up))
    net = UNet(down, up)
    window = np.s_[:, 16:192, 16:192]
    differs = (run_unet(net, channels)[window] != run_unet(net, channels[window])).any(axis=0)
    reach = schedule.reach(net)
    assert reach == 63
    assert not differs[reach:-reach, reach:-reach].any()
    assert differs[reach - 1, reach:-reach].any()
    assert differs[reach:-reach, -reach].any()


def amplified(rng, like):
    layer = random_layer(rng, like.size, like.inputs, like.outputs)
    return type(layer)(layer.weights, layer.bias // 4, layer.scale * 4)


def test_strips_come_in_order_and_inputs_stop_once_they_are_not_needed():
    asked = []
    strips = unet.run(NET, (320, 32), lambda top, bottom, _: asked.append((top, bottom)), np.s_[20:60, 3:9])
    given = [(rows, planes.flags.c_contiguous, len(planes)) for rows, planes in strips]
    assert asked == [(top, top + 16) for top in range(0, 128, 16)]
    assert given == [(rows, True, 4) for rows in (slice(20, 33), slice(33, 49), slice(49, 60))]


def test_nothing_is_run_if_nothing_is_wanted():
    assert not list(unet.run(NET, (16, 16), None, np.s_[4:4, :]))


@pytest.mark.parametrize("shape", [(0, 16), (16, 24), (17, 16)])
def test_a_frame_must_be_whole_strips(shape):
    with pytest.raises(ValueError, match="positive multiples of 16"):
        next(unet.run(NET, shape, None, np.s_[:, :]))


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (UNet(NET.down, NET.up[1:]), "one fewer up"),
        (UNet([NET.down[1], *NET.down[1:]], NET.up), "only 1 x 1"),
        (UNet(NET.down, [NET.down[4], *NET.up[1:]]), "80 channels cannot be added"),
    ],
)
def test_levels_that_do_not_fit_together_are_refused(net, cause):
    with pytest.raises(ValueError, match=cause):
        schedule.steps_of(net)


@pytest.mark.parametrize("shape", [(16, 16), (96, 1024)])
def test_the_projected_memory_is_a_close_upper_bound(shape):
    run_unet(NET, random_bytes(0, 80, 16, 16))  # loads the kernels
    net = random_weights(1).refiner  # whose weights are not packed yet
    tracemalloc.start()
    try:
        for _ in unet.run(net, shape, lambda *_: None, np.s_[:, :]):
            pass
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak <= schedule.peak_bytes(net, shape) <= 1.2 * peak


def test_planning_needs_no_numba():
    modules = "tilestereo.nets.schedule, tilestereo.stereo.descriptor.weights"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; assert 'llvmlite' not in sys.modules"], check=True
    )
