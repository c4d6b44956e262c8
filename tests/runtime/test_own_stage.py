"""Stages that are not stereo get workers, resuming and a checked store from the runtime."""

import contextlib
import os
import signal
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import zarr

from support import blur
from support.servers import wait_until
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.call import run_pipeline
from tilestereo.runtime.output import Chunk

EXPECTED = blur.blurred(blur.noise(blur.CHUNKS.image))


def times_blurred(signals):
    return Counter(int(file.name.split("-")[1]) for file in signals.glob("blurred-*"))


@contextlib.contextmanager
def held_part_way(store, signals):
    """Yields the pipeline's process, once both its workers wait, and their process ids."""
    (signals / "hold").touch()
    for file in signals.glob("waiting-*"):
        file.unlink()
    command = [sys.executable, blur.__file__, store, signals]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as child:
        try:
            wait_until(lambda: len(list(signals.glob("waiting-*"))) == 2)
            yield child, [int(file.name.split("-")[1]) for file in signals.glob("waiting-*")]
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.cluster
def test_a_killed_run_on_dask_resumes_and_outlives_a_killed_worker(tmp_path):
    store = tmp_path / "blurred.zarr"
    with held_part_way(store, tmp_path) as (first, _):
        os.killpg(first.pid, signal.SIGKILL)
    assert not zarr.open_group(store, mode="r").attrs["complete"]
    assert 0 < len(times_blurred(tmp_path)) < len(blur.CHUNKS)

    with held_part_way(store, tmp_path) as (second, workers):
        os.kill(workers[0], signal.SIGKILL)
        (tmp_path / "hold").unlink()
        said = second.communicate(timeout=200)[1]
    assert second.returncode == 0, said
    assert "resuming the unfinished run" in said
    assert "a worker was lost" in said
    assert times_blurred(tmp_path) == dict.fromkeys(range(len(blur.CHUNKS)), 1)
    group = zarr.open_group(store, mode="r")
    np.testing.assert_allclose(group["blurred"][:], EXPECTED, rtol=1e-6)
    assert group.attrs["run"]["chunks"] == len(blur.CHUNKS)
    assert not list(store.rglob(".*"))


def test_the_same_stages_run_in_memory(tmp_path):
    layers, _ = run_pipeline(blur.BlurPipeline(tmp_path), RunOptions())
    np.testing.assert_allclose(layers["blurred"], EXPECTED, rtol=1e-6)
    assert layers["blurred"].dtype == np.float32


def test_a_damaged_chunk_is_found_and_repaired(tmp_path):
    pipeline = blur.BlurPipeline(tmp_path)
    run_pipeline(pipeline, RunOptions(), tmp_path / "out")
    (tmp_path / "out/blurred/c/2/3").write_bytes(b"damaged")
    layers, _ = run_pipeline(pipeline, RunOptions(), tmp_path / "out")
    np.testing.assert_allclose(layers["blurred"], EXPECTED, rtol=1e-6)


def test_a_layer_of_the_wrong_shape_is_never_broadcast(tmp_path, monkeypatch):
    monkeypatch.setattr(blur, "_blur_chunk", lambda *_: Chunk({"blurred": np.zeros((1, 50))}))
    with pytest.raises(RuntimeError, match=r"blurred has shape \(1, 50\), not \(50, 50\)"):
        run_pipeline(blur.BlurPipeline(tmp_path), RunOptions())
