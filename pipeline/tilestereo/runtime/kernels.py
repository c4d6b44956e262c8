"""Readies compiled kernels where the tasks run. The driver itself has no need of Numba."""

import importlib
import pkgutil
from collections.abc import Sequence

from tilestereo.runtime.stage import AnyStage

_ready: set[tuple[str, ...]] = set()  # the lists of modules that this process has loaded


def modules_of(stages: Sequence[AnyStage]) -> tuple[str, ...]:
    """Returns the modules and packages whose kernels these stages call."""
    return tuple(dict.fromkeys(module for stage in stages for module in stage.kernels))


def load(modules: Sequence[str], may_compile: bool) -> bool:
    """Imports modules, and every module of those that are packages, and readies their kernels.

    Returns:
        False if a kernel is not in the cache and may not be compiled.
    """
    if tuple(modules) in _ready:
        return True
    from tilestereo.simd import jit

    for name in modules:
        module = importlib.import_module(name)
        for member in pkgutil.iter_modules(getattr(module, "__path__", [])):
            importlib.import_module(f"{name}.{member.name}")
    if jit.load_all(may_compile):
        _ready.add(tuple(modules))
    return tuple(modules) in _ready
