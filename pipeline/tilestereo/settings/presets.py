"""Layers between the defaults and the user's own settings: first the preset's, then the schedule's."""

from typing import Any

from tilestereo.settings.limits import NAT

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "geometry.tolerance": 0.25,
        "solver.passes": 2,
        "solver.right_passes": 0,
        "check.speckle": 0,
        "fill.reach": 64,
        "fill.least_margin": 25,
        "median.enabled": False,
    },
    # The planes would magnify the small differences that rounds leave.
    "accurate": {"planes.enabled": True, "rounds": "exact"},
    "sun2003": {
        "cost.kind": "birchfield-tomasi",
        "smoothness.kind": "robust",
        "smoothness.flat": 1,
        "smoothness.edge": 1,
        "smoothness.strength": 1,
        "solver.schedule": "synchronous",
        "solver.subpixel": False,
        "solver.temperature": NAT,
        "fill.enabled": False,
        "median.enabled": False,
        "mean.radius": 0,
    },
}
SCHEDULES = {"synchronous": {"solver.passes": 64, "solver.right_passes": 64}}
