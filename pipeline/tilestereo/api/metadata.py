"""What the store of a match says about itself: its attributes and its small arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tilestereo.settings import Settings
from tilestereo.stereo.layers import SIGN_CONVENTION
from tilestereo.stereo.plan import VIEWS, MatchPlan, View
from tilestereo.storage.images.raster import Image
from tilestereo.storage.paths import location
from tilestereo.storage.store import georeference
from tilestereo.storage.store.store import SURVEY, Store

_OFFSET = f"{SURVEY}/vertical_offset"
_OFFSET_ATTRIBUTES = {
    "long_name": "rows by which RIGHT lies lower than LEFT, as it was corrected",
    "units": "pixel",
    "comment": "bilinear between nodes that are evenly spread from RIGHT's first row and column to its last",
}


def attributes(plan: MatchPlan, images: Mapping[View, Image]) -> dict[str, Any]:
    """Returns the attributes that a match adds to those of every store."""

    def described(view: View) -> dict[str, Any]:
        image = images[view]
        return {
            "name": image.name,
            "location": image.location and str(image.location),
            "shape": list(plan.shapes[view]),
            "digest": plan.image_stats[view].digest,
        }

    return {
        "sign_convention": SIGN_CONVENTION,
        "range": list(plan.settings.range or plan.searched),
        "settings": {**plan.settings.model_dump(mode="json"), "tile": plan.tile},
        **({"window": list(plan.settings.window)} if plan.settings.window else {}),
        "inputs": {view: described(view) for view in VIEWS},
    }


def side_files(settings: Settings) -> list[str]:
    """Returns where the masks, the calibration and the weights were, as far as they are files."""
    given = [settings.left_mask, settings.right_mask, *settings.calibration, settings.model.weights]
    return [str(location(source).absolute()) for source in given if isinstance(source, str)]


def place_of(plan: MatchPlan, left: Image) -> georeference.Georeference | None:
    """Returns the georeference of the layers, if LEFT has one."""
    if left.georeference and plan.window:
        return georeference.regridded(left.georeference, plan.window[:2])
    return left.georeference


def annotate_offset(store: Store, plan: MatchPlan) -> None:
    """Writes the vertical offset, if it is missing."""
    if store.get(_OFFSET) is None:
        offsets = np.array(plan.applied_offsets or np.zeros((2, 2)), np.float32)
        store.put(_OFFSET, offsets, ("node_row", "node_column"), _OFFSET_ATTRIBUTES)


def annotate(store: Store, plan: MatchPlan, left: Image) -> None:
    """Writes the small arrays that are missing. Georeferencing, no part of a run's identity, may be new."""
    annotate_offset(store, plan)
    place = place_of(plan, left) or georeference.read(store)
    if place and not georeference.is_written(store, place):
        georeference.write(store, place)
