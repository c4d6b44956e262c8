"""The kernels, compiled for other processors."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import tilestereo
from support.pairs import plane

SETTINGS = {
    "learned": {"cost.kind": "learned"},
    "census": {"cost.kind": "census"},
    "sum-product": {"inference": "sum-product"},
}
SCRIPT = f"""
import sys, numpy as np, tilestereo
for name, settings in {SETTINGS}.items():
    assert "tilestereo.mrf.kernels.general" not in sys.modules, "the default compiles too much"
    found = tilestereo.match(*np.load("pair.npy"), None, (-3, 70), settings=settings)
    np.save(name, [found.disparity, found.flags, found.confidence])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "processor", ["generic", "haswell"] if platform.machine() == "x86_64" else ["generic"]
)
def test_other_vector_widths_give_the_same_bits(processor, tmp_path):
    pair = plane(60, 90, 7)
    np.save(tmp_path / "pair.npy", pair)
    environment = {**os.environ, "NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, check=True)
    for name, settings in SETTINGS.items():
        here = tilestereo.match(*pair, None, (-3, 70), settings=settings)
        layers = [here.disparity, here.flags, here.confidence]
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), layers)
