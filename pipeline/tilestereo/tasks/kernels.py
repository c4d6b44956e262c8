"""Readies the kernels where the tasks run. The driver itself has no need of Numba."""

import importlib

from tilestereo.settings import Settings
from tilestereo.stereo.method import Method


def load(may_compile: bool, settings: Settings | None = None) -> bool:
    """Whether all are ready that every run needs, and those that only these settings do."""
    from tilestereo.stereo.kernels import jit

    modules = [
        "costs",
        "banded",
        "sweep",
        "consistency",
        "filters",
        "smoothing",
        "odds",
        "survey",
        "probe",
        "texture",
    ]
    if settings and not Method.of(settings).is_usual(settings.solver.passes):
        modules.append("family")
    if settings and settings.surface.enabled:
        modules.append("membrane")
    if settings and settings.planes.enabled:
        modules += ["segments", "particles", "choice"]
    for module in modules:
        importlib.import_module(f"tilestereo.stereo.kernels.{module}")
    return jit.load_all(may_compile)
