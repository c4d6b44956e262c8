"""Readies the kernels where the tasks run. The driver itself has no need of Numba."""

import importlib
import pkgutil

from tilestereo.settings import Settings
from tilestereo.stereo import kernels
from tilestereo.stereo.method import Method


def load(may_compile: bool, settings: Settings | None = None) -> bool:
    """Whether all are ready that every run needs, and those that only these settings do."""
    from tilestereo.stereo.kernels import jit

    planes = settings and settings.planes.enabled
    needed = {
        "family": settings and not Method.of(settings).is_usual(settings.solver.passes),
        "membrane": settings and settings.surface.enabled,
        **dict.fromkeys(("segments", "slanted", "particles", "choice"), planes),
    }
    for module in pkgutil.iter_modules(kernels.__path__):
        if needed.get(module.name, True):
            importlib.import_module(f"{kernels.__name__}.{module.name}")
    return jit.load_all(may_compile)
