"""What a surface model's store says about itself."""

from collections.abc import Sequence
from typing import Any

from tilestereo.api.record import match_record
from tilestereo.arrays import Array
from tilestereo.runtime.pipeline import Record
from tilestereo.runtime.stage import AnyStage
from tilestereo.satellite.alignment.stage import AlignmentStage
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.layers import KIND
from tilestereo.satellite.pairs import days_apart
from tilestereo.satellite.plan import DsmPlan, Pair, PairPlan
from tilestereo.satellite.site import Site
from tilestereo.satellite.surface.stage import SurfaceStage
from tilestereo.storage.projection import metres_per_unit


def attributes(site: Site, plan: DsmPlan) -> dict[str, Any]:
    """Returns the attributes that a surface model adds to those of every store."""
    inputs = [
        {
            "name": image.camera.name,
            "location": str(image.pixels.location),
            "shape": list(image.window.shape),
            "origin": list(image.window[:2]),
            "digest": own.stats and own.stats.digest,
            "date": own.date,
            "off_nadir": round(image.look.off_nadir, 2),
            "azimuth": round(image.look.azimuth, 2),
            "ground_sample": own.ground_sample,
        }
        for image, own in zip(site.images, plan.images, strict=True)
    ]
    return {
        "kind": KIND,
        "vertical_datum": site.datum,
        "resolution": plan.resolution,
        "settings": plan.settings.model_dump(mode="json"),
        "inputs": inputs,
    }


def _numbers(images: Pair) -> list[int]:
    """Returns a pair's images as users count them."""
    return [image + 1 for image in images]


def _geometry(site: Site, pair: PairPlan) -> dict[str, Any]:
    """Returns what the cameras and the tie points say of a pair."""
    assert pair.frame and pair.pointing
    left, right = (site.images[image] for image in pair.images)
    days = days_apart(left, right)
    return {
        "images": _numbers(pair.images),
        "angle": round(left.look.angle_to(right.look), 2),
        "days_apart": None if days is None else round(days, 2),
        "metres_per_pixel": round(pair.frame.metres_per_pixel, 3),
        "pointing_shift": list(pair.pointing.shift),
        "pointing_residual": pair.pointing.residual,
        "tie_points": pair.pointing.ties,
        "tie_heights": list(pair.pointing.heights),
        "row_error": round(pair.frame.row_error, 3),
    }


def pair_lines(site: Site, plan: DsmPlan) -> list[str]:
    """Returns the lines of progress that say which pairs are matched."""
    lines = []
    for pair in plan.pairs:
        found = _geometry(site, pair)
        days = "" if found["days_apart"] is None else f" and {found['days_apart']:.0f} days"
        lines.append(
            f"pair {pair.name}: {found['angle']:.1f} degrees{days} apart, "
            f"{found['metres_per_pixel']:.2f} m a pixel; "
            "pointing moved by {:z.1f}, {:z.1f} px, ".format(*found["pointing_shift"])
            + f"to within {found['pointing_residual']:.2f} px at {found['tie_points']} tie points"
        )
    return lines


def _fit_to_reference(site: Site, plan: DsmPlan, alignment: AlignmentStage) -> dict[str, Any] | None:
    """Returns how well the model fits the reference once it is moved, and the geoid's height there."""
    if alignment.fit is None:
        return None
    separation = None
    if site.geoid:
        separation = round(float(site.geoid.on_grid(*plan.cells.lattice(plan.grid.image, 2)).mean()), 2)
    return {
        "misfit": round(alignment.fit.misfit, 2),
        "spread": round(alignment.fit.spread, 2),
        "sideways": alignment.fit.is_sideways,
        "geoid_height": separation,
    }


def dsm_record(site: Site, plan: DsmPlan, stages: Sequence[AnyStage]) -> Record:
    """Returns the record of a surface model whose stages have ended."""
    (alignment,) = (stage for stage in stages if isinstance(stage, AlignmentStage))
    (surface,) = (stage for stage in stages if isinstance(stage, SurfaceStage))
    unit = metres_per_unit(plan.crs)

    def in_metres(shift: Array) -> list[float]:
        north, east, up = shift.tolist()
        return [round(metres, 3) + 0.0 for metres in (east * unit, north * unit, up)]

    pairs = []
    for number, kept in enumerate(stage for stage in stages if isinstance(stage, DisparityStage)):
        own_stages = [stage for stage in stages if stage.folder == kept.folder]
        shift = None if number in alignment.unaligned else in_metres(alignment.between_pairs[number])
        match = match_record(kept.pair.match, [*own_stages, kept.refine])
        pairs.append({**_geometry(site, kept.pair), "alignment": shift, "match": match})
    used = {image for pair in plan.pairs for image in pair.images}
    return {
        "vertical_datum": site.datum,
        "crs": plan.crs,
        "transform": list(plan.cells.georeference.transform[:6]),
        "images": [image.camera.name for image in site.images],
        "pairs": pairs,
        "left_out": [{"images": _numbers(pair.images), "reason": pair.reason} for pair in plan.left_out],
        "unused_images": [image + 1 for image in range(len(plan.images)) if image not in used],
        "offset_to_reference": in_metres(alignment.to_reference) if site.reference else None,
        "fit_to_reference": _fit_to_reference(site, plan, alignment),
        "cells": surface.cell_counts(),
    }
