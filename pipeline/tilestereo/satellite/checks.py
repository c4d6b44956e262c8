"""Refuses a geoid or a reference surface that does not cover the site, before any work is done."""

import numpy as np

from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.satellite.alignment.task import Reference
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.site import Site

_SAMPLES = 32  # on a side
_HIGHEST_GEOID = 120  # metres: the geoid is nowhere further from the ellipsoid


def check_heights(site: Site, cells: MapGrid) -> None:
    """Raises InputError unless the geoid covers all of a grid, and the reference some of it."""
    if site.geoid:
        separations = site.geoid.on_grid(*cells.lattice(Box(0, 0, *cells.shape), _SAMPLES))
        if np.isnan(separations).any():
            raise InputError(
                f"the geoid {site.geoid.name} does not cover the site, so heights cannot be converted"
            )
        if (furthest := np.abs(separations).max()) > _HIGHEST_GEOID:
            raise InputError(
                f"{site.geoid.name} is no geoid in metres: it lies {furthest:.0f} m from the ellipsoid"
            )
    if site.reference:
        box = Reference(site.reference, site.geoid).box_on(cells)
        if not box.area or np.isnan(site.reference.on_grid(*cells.lattice(box, _SAMPLES), "nearest")).all():
            raise InputError(
                f"{site.reference.name} has no heights at the site, so the model cannot be aligned to it"
            )
