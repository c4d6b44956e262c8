"""Makes a surface model's plan: from the headers alone, and then with each pair's tie points."""

import math
from collections.abc import Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Shape
from tilestereo.limits import MAX_SIDE
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.epipolar import frame_of, on_map
from tilestereo.satellite.geometry.ground import Area, common_ground, footprints
from tilestereo.satellite.geometry.map_grid import MapGrid, default_resolution
from tilestereo.satellite.pairs import best_pairs, given_pairs, weight_of
from tilestereo.satellite.plan import DsmPlan, ImagePlan, Pair, PairPlan
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.site import Site
from tilestereo.settings import Settings
from tilestereo.stereo.plan import VIEWS, MatchPlan
from tilestereo.storage.images.raster import SQUARE_UNIT
from tilestereo.storage.projection import metres_per_unit
from tilestereo.storage.store.layers import CHUNK

_FINEST_CELL = 1 / 4  # ground samples
_MOST_PARTS = 64  # of a cell's side
_PAIRS_IN_A_WHOLE_CHUNK = 3  # with more, chunks have half the side, since a task holds all pairs' heights
_LEVELS = 5  # heights at which the common ground is sought


def draft(site: Site, settings: Settings) -> DsmPlan:
    """Returns the plan as far as the headers give it. Its grid and its pairs' sizes are estimates.

    Raises:
        InputError: the images make no pair, or the resolution does not suit them.
    """
    wanted = settings.dsm
    chosen = given_pairs(site.images, wanted.pairs) if wanted.pairs else best_pairs(site.images)
    samples = [max(site.images[image].look.ground_sample for image in pair) for pair in chosen]
    ground_sample = float(np.median(samples))
    resolution = wanted.resolution or default_resolution(ground_sample)
    if resolution < _FINEST_CELL * min(samples):
        raise InputError(
            f"cells of {resolution:g} m are far finer than the images' {min(samples):.2f} m pixels: "
            "the resolution is in metres, whatever the CRS"
        )
    parts = int(np.clip(resolution // ground_sample, 1, _MOST_PARTS))
    cameras = [site.images[left].camera for left, _ in chosen]
    place = np.hstack([footprints(camera, [camera.rpc.height_off])[:, 0] for camera in cameras])
    cells = _grid(site, resolution, place)
    side = CHUNK if len(chosen) <= _PAIRS_IN_A_WHOLE_CHUNK else CHUNK // 2
    return DsmPlan(
        shape=cells.shape,
        tile=side // parts,
        settings=settings,
        images=[
            ImagePlan(
                window=image.window,
                rpc=image.camera.rpc,
                unit=image.pixels.unit,
                ground_sample=round(image.look.ground_sample, 4),
            )
            for image in site.images
        ],
        chosen=chosen,
        resolution=resolution,
        parts=parts,
        crs=site.crs,
        bounds=site.area.bounds if site.area else None,
        geoid=site.geoid.identity if site.geoid else None,
        reference=site.reference.identity if site.reference else None,
        pairs=[
            PairPlan(
                images=pair,
                weight=weight_of(site.images, pair),
                match=_match(settings, site.images[pair[0]].window.shape),
            )
            for pair in chosen
        ],
        cells=cells,
    )


def with_pointing(site: Site, plan: DsmPlan, images: Pair, pointing: Pointing) -> tuple[PairPlan, Array]:
    """Returns a pair's plan with its frame, and (2, n): longitudes and latitudes around its ground.

    Raises:
        InputError: at the tie points' heights, the pair shows nothing of the bounds.
    """
    left, right = (site.images[image].camera for image in images)
    right = right._replace(rpc=right.rpc.corrected(pointing.correction))
    low, median, high = pointing.heights
    area = site.area and _grown(site.area, tuning.CONTEXT * plan.frame_sample(images))
    ground = common_ground(left, right, np.linspace(low, high, _LEVELS).tolist(), area)
    if ground.shape[1] < 3 * _LEVELS:
        cause = "the bounds lie outside what both show" if area else "they have no overlap"
        raise InputError(
            f"{left.name} and {right.name} show ground at about {median:.0f} m, and there {cause}"
        )
    lowest = low - pointing.spacing - tuning.BELOW_TIES
    highest = high + pointing.spacing + tuning.ABOVE_TIES
    scale = plan.frame_sample(images) / plan.images[images[0]].ground_sample
    frame = frame_of(left.rpc, right.rpc, ground, (lowest, median, highest), plan.crs, scale)
    match = _match(plan.settings, frame.shape).model_copy(update={"limits": frame.limits})
    stats = [plan.images[image].stats for image in images]
    match = match.with_image_stats({view: own for view, own in zip(VIEWS, stats, strict=True) if own})
    return PairPlan(
        images=images, weight=weight_of(site.images, images), match=match, pointing=pointing, frame=frame
    ), ground[:2]


def with_grid(site: Site, plan: DsmPlan, grounds: Sequence[Array]) -> DsmPlan:
    """Returns the plan whose grid holds the ground of every pair, or else the bounds."""
    if site.area:
        cameras = [site.images[pair.images[0]].camera for pair in plan.pairs]
        grounds = [footprints(camera, camera.heights).reshape(2, -1) for camera in cameras]
    cells = _grid(site, plan.resolution, np.hstack(grounds))
    return plan.model_copy(update={"cells": cells, "shape": cells.shape})


def _match(settings: Settings, shape: Shape) -> MatchPlan:
    """Returns the plan of a rectified pair's match. The tie points have already vouched for the pair."""
    known = {
        "fill": settings.fill.model_copy(update={"nearer": "larger"}),
        "geometry": settings.geometry.model_copy(update={"refuse": False}),
    }
    shapes = dict.fromkeys(VIEWS, shape)
    return MatchPlan.draft(settings.model_copy(update=known), shapes, dict.fromkeys(VIEWS, SQUARE_UNIT))


def _grown(area: Area, metres: float) -> Area:
    """Returns an area with a margin."""
    margin = metres / metres_per_unit(area.crs)
    west, south, east, north = area.bounds
    return area._replace(bounds=(west - margin, south - margin, east + margin, north + margin))


def _grid(site: Site, resolution: float, place: Array) -> MapGrid:
    """Returns the grid around some longitudes and latitudes, (2, n), as far as the site's bounds go."""
    y, x = on_map(site.crs, place[0], place[1])
    west, south, east, north = site.area.bounds if site.area else (-math.inf, -math.inf, math.inf, math.inf)
    bounds = max(west, x.min()), max(south, y.min()), min(east, x.max()), min(north, y.max())
    cells = MapGrid.around(site.crs, resolution, bounds)
    if max(cells.shape) > MAX_SIDE:
        height, width = cells.shape
        raise InputError(
            f"the model would be {width:,} x {height:,} cells, and the limit is {MAX_SIDE:,} a side"
        )
    return cells
