"""What a run and its store say of the rectification."""

from collections.abc import Mapping
from typing import Any

from tilestereo.cameras.plan import RawPlan
from tilestereo.cameras.rectification import Rectification, raw_map
from tilestereo.storage.store.georeference import Georeference, as_attributes, from_attributes
from tilestereo.storage.store.store import SURVEY, Store

_ATTRIBUTE = "rectification"
_MAP_COMMENT = (
    "node (i, j) lies at row (i - 1) * step and column (j - 1) * step of the rectified view; "
    "between nodes, take the cubic through the nearest four"
)


def attributes(plan: RawPlan, calibration: str | None, place: Georeference | None) -> dict[str, Any]:
    """Returns the store's attribute: the rectification, its calibration's name, and the raw LEFT's place."""
    assert plan.rectification
    georeference = as_attributes(place) if place else {}
    stored = plan.rectification.model_dump(mode="json")
    return {_ATTRIBUTE: {**stored, "calibration": calibration, "raw_georeference": georeference}}


def raw_georeference(store_attributes: Mapping[str, Any]) -> Georeference | None:
    """Returns the raw LEFT's CRS and transform, if it had any."""
    return from_attributes(store_attributes[_ATTRIBUTE]["raw_georeference"])


def stored_rectification(store_attributes: Mapping[str, Any]) -> Rectification | None:
    """Returns the rectification that a store's attributes hold, if any."""
    stored = store_attributes.get(_ATTRIBUTE)
    return Rectification.model_validate(stored) if stored else None


def annotate(store: Store, plan: RawPlan) -> None:
    """Writes the map of each view back to its raw image, if the store lacks it."""
    assert plan.rectification
    for name, view in plan.rectification.views.items():
        array = f"{SURVEY}/{name}_map"
        if store.get(array) is None:
            lattice = raw_map(view).lattice
            described = {
                "long_name": f"x and y in the raw {name.upper()}",
                "units": "pixel",
                "step": lattice.step,
                "comment": _MAP_COMMENT,
            }
            store.put(array, lattice.nodes, ("xy", f"{name}_row", f"{name}_column"), described)


def outcome(plan: RawPlan) -> dict[str, Any]:
    """Returns what the run's record holds."""
    assert plan.geometry
    return {
        "row_error": plan.geometry.row_error,
        "tie_points": plan.rectifying_ties,
        "warnings": plan.warnings,
    }


def remarks(plan: RawPlan) -> list[str]:
    """Returns the line of progress that says how the images were rectified, or that they are taken to be."""
    assert plan.rectification and plan.geometry
    rows = f"the rows are within {plan.geometry.row_error:.2f} px"
    if not plan.is_resampled:
        return [f"taken as rectified: {rows}"]
    height, width = plan.shapes["left"]
    cameras = plan.rectification.cameras
    means = f"by {plan.rectifying_ties:,} tie points" if plan.rectifying_ties else ""
    if cameras:
        baseline = " ".join(filter(None, [f"{cameras.baseline:.4g}", cameras.unit]))
        lens = plan.rectification.views["left"].lens.model
        means = (
            f"from {lens} lenses, with a focal length of {cameras.focal:.1f} px and a baseline of {baseline}"
        )
    return [f"rectified: {width} x {height} px, {means}; {rows}"]
