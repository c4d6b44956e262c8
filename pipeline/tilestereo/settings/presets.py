"""The layers of settings between the defaults and the user's own: the preset's, and above it the schedule's.

The preset "balanced" and the schedule "reweighted" are the defaults, and so have no layer.
"""

from typing import Any

from tilestereo.settings.group import NAT

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {
        "geometry.tolerance": 0.25,
        # Two passes carry less evidence than four, so the model is stiffer.
        "smoothness.cap": 124,
        "smoothness.edge": 0.3,
        "smoothness.edge_contrast": 10,
        "solver.passes": 2,
        "solver.right_passes": 0,
        "check.speckle": 0,
        "fill.reach": 64,
        "fill.least_margin": 25,
        "median.enabled": False,
        "mean.looseness": 85,
    },
    # The planes would magnify the small differences that any other number of rounds leaves.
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
# Under the synchronous schedule a message travels only one pixel in a pass.
SCHEDULES = {"synchronous": {"solver.passes": 64, "solver.right_passes": 64}}
