"""A run's identity includes its method: the package's code and weights."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest

import tilestereo
from support.command import call, info, refusal
from support.pairs import plane
from support.paths import FORMAT_1
from support.stores import contents, stored
from tilestereo.identity import method_digest

PACKAGE = Path(tilestereo.__file__).parent


@pytest.fixture
def images(tmp_path):
    """The pair of the store of format 1, as files."""
    files = tmp_path / "left.png", tmp_path / "right.png"
    for file, view in zip(files, plane(24, 40, 5), strict=True):
        iio.imwrite(file, view)
    return files


def keys_of(folder):
    """Returns the method and the kernel cache's folder of the package that lies in `folder`."""
    code = "from tilestereo.simd import cache; print(cache.method_digest(), cache.folder(), sep='\\n')"
    environment = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).splitlines()


@pytest.mark.slow
def test_any_code_or_weights_change_the_method_and_the_kernel_cache(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "tilestereo")
    (copy / ".DS_Store").touch()
    seen = [keys_of(tmp_path)]
    assert seen[0][0] == method_digest()
    for name in "stereo/refine/confidence/weights.json", "stereo/survey/tuning.py", "stereo/new-weights.npz":
        with (copy / name).open("a") as file:
            file.write("\n")
        seen.append(keys_of(tmp_path))
    assert len({key for keys in seen for key in keys}) == 2 * len(seen)


def recorded_as_other_method(store, complete):
    """Makes a store say that other code began it."""
    metadata = json.loads((store / "zarr.json").read_text())
    metadata["attributes"]["plan"]["method"] = "0123456789abcdef"
    metadata["attributes"]["complete"] = complete
    (store / "zarr.json").write_text(json.dumps(metadata))


@pytest.mark.parametrize("complete", [True, False])
def test_a_store_of_another_method_is_neither_complete_nor_resumed(complete, images, tmp_path):
    store = tmp_path / "out"
    words = "match", *images, store, "--range", 0, 9
    call(*words)
    recorded_as_other_method(store, complete)
    before = contents(store)
    assert f"code and weights, was 0123456789abcdef and is now {method_digest()}" in refusal(*words)
    assert contents(store) == before
    call(*words, "--overwrite")
    assert info(store)["method"] == method_digest()


def test_a_store_that_records_no_method_still_exports_and_scores(images, tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "old.zarr")
    before = contents(store)
    assert "code and weights, was not recorded" in refusal("match", *images, store)
    assert contents(store) == before
    assert info(store)["method"] is None
    call("export", store, tmp_path / "old.pfm")
    scores = json.loads(call("evaluate", store, tmp_path / "old.pfm", "--json").stdout)
    assert scores["pixels"] == 24 * 40
    assert np.median(stored(store).disparity) == 5


@pytest.mark.slow
@pytest.mark.cluster
def test_a_batch_of_another_method_is_not_continued(images, tmp_path):
    (tmp_path / "pairs.csv").write_text("name,left,right\none,left.png,right.png\n")
    words = "batch", tmp_path / "pairs.csv", tmp_path / "out", "--range", 0, 9
    call(*words)
    (manifest,) = (tmp_path / "out").glob("*.jsonl")
    manifest.write_text(manifest.read_text().replace(method_digest(), "0123456789abcdef"))
    assert "code and weights, was 0123456789abcdef" in refusal(*words)
