"""`tilestereo train`, for a few steps on tiny data sets."""

import signal
import subprocess
import sys
from unittest import mock

import filelock
import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs PyTorch: pip install '.[train]'")

import torch

from support.batches import scene
from support.command import call, refusal
from support.data_sets import write_pair
from support.pairs import plane, texture
from support.stores import stored
from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes
from tilestereo.training import run

SHAPE = (40, 100)  # smaller than a crop of either network

# Trains as the fixture `only_real` does, with a checkpoint after each step, and is killed within the third.
KILLED = """
import os, signal
from tilestereo.cli import main
from tilestereo.training import loop, run

def gradient(loss, layers, crop, gradient=loop._gradient):
    if crop == 2 * loop.CROPS_A_STEP + 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return gradient(loss, layers, crop)

loop._gradient = gradient
loop._CHECKPOINT_SECONDS = 0
run.FINE_TUNING = run.FINE_TUNING._replace(real_share=1)
main()
"""


@pytest.fixture(autouse=True)
def only_real(monkeypatch):
    """Leaves generated scenes out of fine-tuning, since they take most of its time."""
    monkeypatch.setattr(run, "FINE_TUNING", run.FINE_TUNING._replace(real_share=1))


@pytest.fixture
def data_set(tmp_path):
    return scene(tmp_path / "set" / "one", shape=SHAPE).parent


@pytest.fixture
def weights(tmp_path):
    return tmp_path / "out" / "own.npz"


def train(*arguments, steps=1):
    """Trains, and asserts that every loss is finite."""
    said = call("train", *arguments, "--steps", steps).stderr
    losses = [float(line.split()[-1]) for line in said.splitlines() if ": loss " in line]
    assert losses
    assert np.isfinite(losses).all()
    return said


def refused(*arguments):
    """Asserts that training exits 2, and returns its last line."""
    return call("train", *arguments, status=2).stderr.splitlines()[-1]


@pytest.mark.usefixtures("in_thread")
def test_a_match_uses_the_trained_weights(data_set, weights, tmp_path):
    assert f"--set model.weights={weights}" in train(data_set, weights, steps=2)
    assert list(weights.parent.iterdir()) == [weights]

    match = "match", data_set / "one/im0.png", data_set / "one/im1.png"
    for name, file in ("own", weights), ("shipped", SHIPPED):
        call(*match, tmp_path / f"{name}.zarr", "--range", 0, 11, "--set", f"model.weights={file}")
    assert np.any(
        stored(tmp_path / "own.zarr").confidence[:] != stored(tmp_path / "shipped.zarr").confidence[:]
    )


@pytest.mark.slow
def test_from_scratch_it_needs_no_data_set(weights):
    train(weights, "--from-scratch")
    from_bytes(weights.read_bytes())


def test_the_seed_and_the_start_decide_the_weights(data_set, tmp_path):
    files = [tmp_path / f"{number}.npz" for number in range(3)]
    for file, options in zip(files, [(), ("--seed", 1), ("--start", files[0])], strict=True):
        train(data_set, file, *options)
    assert len({file.read_bytes() for file in files}) == 3


@pytest.mark.slow
def test_a_killed_training_goes_on_to_the_same_bytes(data_set, weights, tmp_path):
    words = ["train", str(data_set), str(weights), "--steps", "4"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, *words], capture_output=True, text=True, timeout=300
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert not weights.exists()
    assert torch.load(f"{weights}.training/refiner.pt")["step"] == 2

    for option, value, name in ("--steps", 5, "steps"), ("--seed", 1, "draws (--seed)"):
        assert f"a stopped training with other {name}" in call(*words, option, value, status=2).stderr
    assert "descriptor" not in train(data_set, weights, steps=4)
    train(data_set, tmp_path / "unbroken.npz", steps=4)
    assert weights.read_bytes() == (tmp_path / "unbroken.npz").read_bytes()


def test_a_stopped_training_does_not_go_on_with_other_pixels(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(run, "descend", mock.Mock(side_effect=KeyboardInterrupt))
    left, right = plane(*SHAPE, 5)
    listed = write_pair(tmp_path, left, right, np.full(SHAPE, 5))
    call("train", listed, weights, status=1)
    assert "with other pixels" in refused(listed, weights, "--nodata", left[0, 0])
    write_pair(tmp_path, left, right, np.full(SHAPE, 6))
    assert "with other pixels" in refused(listed, weights)


def test_nothing_is_replaced_without_leave(data_set, weights):
    train(data_set, weights)
    first = weights.read_bytes()
    assert "exists: give --overwrite" in refused(data_set, weights)

    stopped = weights.with_name("own.npz.training")
    stopped.mkdir()
    (stopped / "training.json").write_text("{}")
    (stopped / "refiner.pt").write_text("of another training")
    with filelock.FileLock(stopped / "lock"):
        assert "another training is writing" in refused(data_set, weights, "--overwrite")
    weights.write_text("older")
    train(data_set, weights, "--overwrite")
    assert weights.read_bytes() == first


def test_wrong_arguments_are_refused(data_set, weights, tmp_path):
    (tmp_path / "folder.npz").mkdir()
    (tmp_path / "file").write_text("")
    for arguments, reason in [
        ((data_set, tmp_path / "own.pt"), "must end in .npz"),
        ((data_set,), "must end in .npz"),
        ((weights,), "give a DATASET"),
        ((data_set, weights, "--seed", 2**64), "--seed"),
        ((data_set, tmp_path / "folder.npz"), "is a folder"),
        ((data_set, weights, "--start", SHIPPED, "--from-scratch"), "exclude each other"),
        ((data_set, weights, "--start", tmp_path / "missing.npz"), "missing.npz"),
        ((data_set, weights, "--start", data_set / "one/im0.png"), "im0.png"),
        ((data_set, tmp_path / "file/own.npz"), "cannot write"),
        ((tmp_path / "missing", weights), "missing"),
    ]:
        assert reason in refused(*arguments, "--steps", 1)
    assert not weights.parent.exists()


def test_pairs_without_truth_are_left_out_and_a_data_set_of_them_is_refused(data_set, weights):
    (scene(data_set / "two", shape=SHAPE) / "disp0GT.pfm").unlink()
    assert "two is left out: it has no truth" in train(data_set, weights)
    (data_set / "one/disp0GT.pfm").unlink()
    assert "has no pair with ground truth" in refused(data_set, weights, "--overwrite")


def test_a_pair_that_a_match_refuses_is_left_out_before_any_training(tmp_path, weights):
    left, right = (texture(200, 200, seed) for seed in (1, 2))
    listed = write_pair(tmp_path, left, right, np.zeros(left.shape))
    first, last = call("train", listed, weights, "--steps", 1, status=2).stderr.splitlines()
    assert first.startswith("made is left out: the views seem unrelated")
    assert first.endswith("along the rows")  # and gives no advice that only a match can follow
    assert "has no pair" in last
    assert not weights.parent.exists()


@pytest.mark.parametrize(("truth", "error"), [(-5, 10), (20, 15), (5, None), (np.nan, None)])
def test_truth_that_is_far_from_a_match_gets_a_warning(truth, error, tmp_path, weights, monkeypatch):
    monkeypatch.setattr(run, "train", lambda *_: None)
    said = call("train", write_pair(tmp_path, *plane(*SHAPE, 5), np.full(SHAPE, truth)), weights).stderr
    assert f"warning: made: its truth is typically {error} px" in said if error else "warning" not in said


def test_a_list_of_sites_is_refused(tmp_path, weights):
    write_pair(tmp_path, *plane(*SHAPE, 5), np.zeros(SHAPE))
    listed = tmp_path / "sites.csv"
    listed.write_text("site,image1,image2,truth\nhill,left.tif,right.tif,truth.tif\n")
    assert "training needs rectified pairs" in refusal("train", listed, weights)


@pytest.mark.parametrize("name", ["im0.png", "im1.png", "disp0GT.pfm"])
def test_a_truncated_file_is_named_before_any_training(name, data_set, weights):
    file = data_set / "one" / name
    file.write_bytes(file.read_bytes()[:1500])
    assert name in refusal("train", data_set, weights, "--steps", 1)
    assert not weights.parent.exists()


def test_truth_of_another_size_is_refused(tmp_path, weights):
    listed = write_pair(tmp_path, *plane(*SHAPE, 5), np.zeros((33, 77)))
    assert "truth.tif" in refusal("train", listed, weights, "--steps", 1)


@pytest.mark.parametrize(
    "case", ["16-bit", "float", "negative", "narrow RIGHT", "no known truth", "half empty", "tiny"]
)
def test_odd_pairs_are_learned_from(case, tmp_path, weights):
    shape = {"half empty": (24, 1400), "tiny": (3, 20)}.get(case, SHAPE)
    disparity = -5 if case == "negative" else 5
    left, right = plane(*shape, disparity)
    truth = np.full(shape, np.inf if case == "no known truth" else disparity)
    if case == "16-bit":
        left, right = left * np.uint16(200) + 1, right * np.uint16(200) + 1
    if case in ("float", "half empty"):
        left, right = np.float32(left / 1e4 - 3), np.float32(right / 1e4 - 3)
    if case == "half empty":  # most windows then have no data
        left[:, :600] = left[:, 800:] = right[:, :600] = right[:, 800:] = np.nan
    if case == "narrow RIGHT":
        right = right[:, :60]
    train(write_pair(tmp_path, left, right, truth), weights)
    from_bytes(weights.read_bytes())
