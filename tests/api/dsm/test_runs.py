"""A surface model has the same bits wherever it is made, and however often its run is killed."""

import signal
import subprocess
import sys

import pytest

import tilestereo
from support.command import info, refusal
from support.models import assert_same_layers, stored_layers
from support.processes import having, running, stop

pytestmark = [pytest.mark.slow, pytest.mark.cluster]
SETTINGS = {"tile": 200}
SCRIPT = f"""
import sys, tilestereo
workers, store, truth, *images = sys.argv[1:]
tilestereo.dsm(images, store, align_to=truth, workers=int(workers), settings={SETTINGS})
print(*sys.modules)
"""
PROGRAM = sys.executable, "-c", SCRIPT
KILLED_AT = """
import signal, unittest.mock
unittest.mock.patch("tilestereo.{}", lambda *_: signal.raise_signal(signal.SIGKILL)).start()
"""


@pytest.fixture(scope="module")
def undisturbed(badly_pointed):
    """Three views on a reference, in tiles, from a run in memory."""
    return tilestereo.dsm(badly_pointed.images, align_to=badly_pointed.truth, settings=SETTINGS)


def test_two_workers_give_the_same_bits_and_spare_the_driver_numba(badly_pointed, undisturbed, tmp_path):
    words = *PROGRAM, "2", tmp_path / "out", badly_pointed.truth, *badly_pointed.images
    modules = set(subprocess.check_output(words, text=True).split())
    assert "distributed" in modules
    assert not modules & {"llvmlite", "cv2", "pyproj"}
    assert_same_layers(stored_layers(tmp_path / "out"), undisturbed.layers)


def test_a_run_killed_before_and_after_its_plan_is_frozen(badly_pointed, undisturbed, tmp_path, capsys):
    store = tmp_path / "out"
    images, truth = badly_pointed.images, badly_pointed.truth
    words = "1", store, truth, *images

    def kill_at(step):
        done = subprocess.run([sys.executable, "-c", KILLED_AT.format(step) + SCRIPT, *words])
        assert done.returncode == -signal.SIGKILL
        assert not info(store)["complete"]

    kill_at("satellite.pointing.task.find_ties")
    kill_at("runtime.lifecycle.begin")
    assert not (store / "height").exists()
    solving = having(store, ".scratch/*/pair-*/solve-left/pixels/*/*/[0-9]*", 5)
    with running(words, solving, PROGRAM) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    kill_at("satellite.alignment.task.compare")
    kill_at("storage.store.store.Store.complete")
    assert "unfinished" in refusal("export", store, tmp_path / "dsm.tif")
    assert "the reference surface was" in refusal("dsm", *images, store, "--tile", 200)

    model = tilestereo.dsm(images, store, align_to=truth, settings=SETTINGS, progress=True)
    assert f"resuming the unfinished run in {store}" in capsys.readouterr().err
    assert_same_layers(model.layers, undisturbed.layers)
    for pair in model.record["pairs"]:
        assert pair["match"]["tile_solves_reused"] == pair["match"]["tile_solves"]
    assert not list(store.rglob(".*"))
