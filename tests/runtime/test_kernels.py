"""The kernels that a run loads before its first task."""

import os
import subprocess
import sys

import numpy as np
import pytest

from support.pairs import plane


@pytest.mark.slow
def test_no_kernel_is_left_for_the_tasks_to_compile(tmp_path):
    np.save(tmp_path / "pair.npy", plane(60, 90, 7))
    script = """
import sys, numpy as np, tilestereo
from tilestereo.runtime import kernels

def imported():
    return {name for name in sys.modules if name.startswith("tilestereo.") and ".kernels" in name}

def load(*arguments, usual=kernels.load, **options):
    global readied
    ready = usual(*arguments, **options)
    readied = imported()
    return ready

kernels.load = load
for settings in {}, {"planes.enabled": True}, {"inference": "sum-product"}, {"surface.enabled": True}:
    tilestereo.match(*np.load("pair.npy"), settings=settings)
    assert imported() == readied, (settings, imported() - readied)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_other_processes_compile_what_is_named_or_not_optional(tmp_path):
    (tmp_path / "few").mkdir()
    (tmp_path / "few" / "kernels.py").write_text("""
from tilestereo.simd.jit import kernel

@kernel("i8()")
def usual(): return 1

@kernel("i8()", optional=True)
def rare(): return 2
""")
    script = """
import sys
from tilestereo.runtime import kernels
from tilestereo.simd import jit

for modules, cached in (["few"], [True, False]), (["few.kernels"], [True, True]):
    assert not kernels.load(modules, may_compile=False)
    assert kernels.load(modules, may_compile=True)
    assert [kernel.file.exists() for kernel in jit.imported] == cached
assert sys.modules["few.kernels"].rare() == 2
assert "numba" not in sys.modules
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
