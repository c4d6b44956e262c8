"""Refuses a geoid or a reference surface that does not cover the site, before any work is done."""

import numpy as np

from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.satellite.alignment.task import Reference
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.site import Site
from tilestereo.storage.projection import metres_per_unit

_SAMPLES = 32  # on a side
_HIGHEST_GEOID = 120  # metres: the geoid is nowhere further from the ellipsoid
_STEEPEST_GEOID = 2e-3  # several times its slope in the highest mountains
_ROUNDING = 0.02  # metres, of a grid in centimetres


def check_heights(site: Site, cells: MapGrid, is_draft: bool = False) -> None:
    """Raises InputError unless the geoid covers all of a grid, and the reference some of it.

    A draft's grid is wider than the site, so there the geoid too need only cover some.
    """
    if site.geoid:
        box = Reference(site.geoid, None).box_on(cells) if is_draft else Box(0, 0, *cells.shape)
        separations = site.geoid.on_grid(*cells.lattice(box, _SAMPLES)) if box.area else np.array(np.nan)
        if np.isnan(separations).all() if is_draft else np.isnan(separations).any():
            raise InputError(
                f"the geoid {site.geoid.name} does not cover the site, so heights cannot be converted"
            )
        if (furthest := np.nanmax(np.abs(separations))) > _HIGHEST_GEOID:
            raise InputError(
                f"{site.geoid.name} is no geoid in metres: it lies {furthest:.0f} m from the ellipsoid"
            )
        spacing = max(box.shape) * cells.cell * metres_per_unit(cells.crs) / (_SAMPLES - 1)
        rises = np.concatenate([np.diff(separations, axis=axis).ravel() for axis in range(2)])
        if (np.abs(rises) > _STEEPEST_GEOID * spacing + _ROUNDING).any():
            raise InputError(
                f"{site.geoid.name} is too rough for a geoid: an elevation model goes with --align-to"
            )
    if site.reference:
        box = Reference(site.reference, site.geoid).box_on(cells)
        if not box.area or np.isnan(site.reference.on_grid(*cells.lattice(box, _SAMPLES), "nearest")).all():
            raise InputError(
                f"{site.reference.name} has no heights at the site, so the model cannot be aligned to it"
            )
