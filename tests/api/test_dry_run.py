"""What a dry run says, and that it writes nothing."""

import contextlib
import os
import re
from unittest import mock

import numpy as np
import pytest
import tifffile

import tilestereo
from support.command import call, refusal
from support.pairs import plane
from tilestereo.grid import Box
from tilestereo.runtime import backends, planner
from tilestereo.runtime.resources import BASELINE, MIB
from tilestereo.storage.images.image_file import ImageFile


@pytest.fixture
def small(tmp_path):
    files = tmp_path / "left.tif", tmp_path / "right.tif"
    for file, view in zip(files, plane(100, 300, 5), strict=True):
        tifffile.imwrite(file, view)
    return files


@contextlib.contextmanager
def windows_read():
    """Yields a list that gets each box that is read from an image file."""
    windows = []

    @contextlib.contextmanager
    def watched(image, usual=ImageFile.open):
        with usual(image) as read:
            yield lambda *window: windows.append(Box.of_slices(window)) or read(*window)

    with mock.patch.object(ImageFile, "open", watched):
        yield windows


def test_it_prints_the_plan_of_the_run_and_what_becomes_of_the_store(small, tmp_path):
    command = ["match", *small, tmp_path / "new" / "out", "--preset", "fast"]
    before = set(tmp_path.rglob("*"))
    printed = call(*command, "--dry-run").stdout
    assert set(tmp_path.rglob("*")) == before
    assert re.search(r"memory \d+MiB.*scratch \d+MiB.*\ntime: about [\d.]+ s.*\n.*would be created", printed)
    assert printed.splitlines()[0] in call(*command).stderr.splitlines()
    assert "only checked" in call(*command, "--dry-run").stdout
    assert "holds another run" in refusal(*command, "--range", 0, 9, "--dry-run")
    assert "would be replaced" in call(*command, "--range", 0, 9, "--dry-run", "--overwrite").stdout
    assert "never replaced" in refusal("match", *small, small[0], "--dry-run")


def test_the_memory_is_that_of_all_threads_that_fit(small, tmp_path, monkeypatch):
    command = ["match", *small, tmp_path / "out", "--preset", "fast", "--range", 0, 9]
    monkeypatch.setattr(planner, "usable_threads", lambda: 1)
    task = int(re.search(r"memory (\d+)MiB a worker", call(*command, "--dry-run").stdout)[1]) * MIB - BASELINE
    monkeypatch.setattr(planner, "usable_threads", lambda: 8)
    monkeypatch.setattr(backends, "usable_memory", lambda: BASELINE + 3 * task)
    for printed in call(*command, "--dry-run").stdout, call(*command).stderr:
        memory = int(re.search(r"memory (\d+)MiB for 3 threads", printed)[1])
        assert memory == pytest.approx((BASELINE + 3 * task) / MIB, abs=3)


def test_a_store_that_cannot_be_written_is_refused(small, tmp_path, monkeypatch):
    assert "cannot write a store" in refusal("match", *small, small[0] / "out", "--dry-run")
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)  # root may write anywhere
    assert "cannot write a store" in refusal("match", *small, tmp_path / "new" / "out", "--dry-run")


def test_a_large_pair_is_only_sampled(tmp_path):
    files = tmp_path / "left.tif", tmp_path / "right.tif"
    for file, view in zip(files, plane(256, 256, 0), strict=True):
        tile = np.roll(view, -5 * (file.stem == "right"), axis=1)
        tiles = (tile for _ in range(32 * 32))
        tifffile.imwrite(file, tiles, shape=(8192, 8192), dtype=np.uint8, tile=(256, 256))
    job = {"disparity_range": (0, 31), "preset": "fast", "dry_run": True}
    with windows_read() as windows:
        whole = tilestereo.match(*files, tmp_path / "out", workers=2, **job)
    assert sum(window.area for window in windows) < 0.04 * 2 * 8192**2
    assert "8192 x 8192 px, 32 labels, 8 x 8 tiles of 1024 px, 2 workers" in str(whole)
    assert (whole.workers, whole.store_bytes) == (2, 9 * 8192**2)
    assert whole.seconds > 0
    part = tilestereo.match(*files, tmp_path / "out", window=(3000, 3000, 500, 400), **job)
    assert part.store_bytes == 9 * 500 * 400
    assert part.scratch_bytes < whole.scratch_bytes
    assert not (tmp_path / "out").exists()


def test_a_sample_without_data_leaves_only_the_time_unknown():
    empty = np.broadcast_to(np.float32("nan"), (5000, 5000))
    estimate = tilestereo.match(empty, empty, "nowhere", (0, 31), "fast", dry_run=True)
    assert estimate.seconds is None
    assert "time: unknown, since a sample" in str(estimate)
    with pytest.raises(tilestereo.InputError, match="needs at least"):
        tilestereo.match(empty, empty, "nowhere", (0, 31), settings={"memory": "100MiB"}, dry_run=True)


def test_a_cluster_is_not_even_asked(small, tmp_path):
    printed = call(
        "match", *small, tmp_path / "out", "--scheduler-file", tmp_path / "none", "--dry-run"
    ).stdout
    assert "which the cluster's workers share" in printed


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--tile", 128]], ids=["whole", "sampled"])
def test_a_surface_model(options, small_site, small_model, tmp_path):
    printed = call("dsm", *small_site.images, tmp_path / "out", "--dry-run", *options).stdout
    width, height = map(int, re.match(r"plan: (\d+) x (\d+) cells", printed).groups())
    assert (height, width) == pytest.approx(small_model.height.shape, abs=4)
    assert "time: about" in printed
    assert not list(tmp_path.iterdir())
