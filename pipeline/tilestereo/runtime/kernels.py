"""Readies compiled kernels where the tasks run. The driver itself has no need of them.

Run as a program with the names of modules, this compiles those of their kernels that no other process is at.
"""

import contextlib
import gc
import importlib
import os
import pkgutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from tilestereo import cancellation
from tilestereo.runtime.machine import usable_cores, usable_memory

if TYPE_CHECKING:
    from tilestereo.runtime.stage import AnyStage
    from tilestereo.simd.jit import Kernel

_COMPILER_BYTES = 800 * 2**20  # that one process takes
_BYTES_BEFORE_COLLECTING = 550 * 2**20
_POLL_SECONDS = 0.05
_MOST_COMPILERS = 8  # the largest kernel alone takes about this share of the time

_ready: set[tuple[str, ...]] = set()  # the lists of modules that this process has readied


def modules_of(stages: Sequence["AnyStage"]) -> tuple[str, ...]:
    """Returns the modules and packages whose kernels these stages call."""
    return tuple(dict.fromkeys(module for stage in stages for module in stage.kernels))


def _lacking(modules: Sequence[str]) -> list["Kernel"]:
    """Imports modules, and every module of those that are packages, and returns the kernels to compile."""
    from tilestereo.simd import jit

    for name in modules:
        module = importlib.import_module(name)
        for member in pkgutil.iter_modules(getattr(module, "__path__", [])):
            importlib.import_module(f"{name}.{member.name}")
    wanted = [each for each in jit.imported if not each.is_optional or each.function.__module__ in modules]
    return [each for each in wanted if not each.file.exists()]


def load(modules: Sequence[str], may_compile: bool) -> bool:
    """Imports modules, and sees to it that their kernels are in the cache. Each is linked when it is called.

    Returns:
        False if a kernel is not in the cache and may not be compiled.
    """
    from tilestereo.simd import cache

    if tuple(modules) in _ready:
        return True
    cache.remove_unused()
    if lacking := _lacking(modules):
        if not may_compile:
            return False
        if cache.is_writable():
            _compile_side_by_side(modules, len(lacking))
        for kernel in lacking:  # any that is still lacking is compiled here, which shows why
            kernel.linked()
            cancellation.checkpoint()  # the wait for another process's compiler is no stall
    _ready.add(tuple(modules))
    return True


def _compile_side_by_side(modules: Sequence[str], kernels: int) -> None:
    """Compiles in a process for each core. This one so stays small, and goes on answering its cluster."""
    count = min(usable_cores(), usable_memory() // _COMPILER_BYTES, _MOST_COMPILERS, kernels)
    command = [sys.executable, "-P", "-m", __name__, *modules]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    with contextlib.ExitStack() as started:
        compilers = []
        for _ in range(count):
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            started.enter_context(process)  # which waits for it
            started.push(lambda error, *_, process=process: process.kill() if error else None)
            compilers.append(process)
        for process in compilers:
            _await(process)


def _await(process: "subprocess.Popen[bytes]") -> None:
    """Waits for a process. As long as that computes, this thread's task counts as making progress."""
    last_seconds = 0.0
    while process.poll() is None:
        seconds = psutil.Process(process.pid).cpu_times().user
        if seconds > last_seconds:
            cancellation.checkpoint()
        last_seconds = seconds
        time.sleep(_POLL_SECONDS)


def _compile_unclaimed(modules: Sequence[str]) -> None:
    """Compiles kernels, those in long files first, since they tend to take longest."""
    gc.disable()
    for kernel in sorted(_lacking(modules), key=lambda each: -Path(each.source).stat().st_size):
        kernel.code(waits=False)
        if psutil.Process().memory_info().rss > _BYTES_BEFORE_COLLECTING:
            gc.collect()
            gc.freeze()  # Numba keeps what is left, so it need not be searched again
    os._exit(0)  # nor taken apart


if __name__ == "__main__":
    _compile_unclaimed(sys.argv[1:])
