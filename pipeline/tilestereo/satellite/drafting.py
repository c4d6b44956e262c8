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
from tilestereo.satellite.geometry.ground import Area, common_ground, footprints, is_torn
from tilestereo.satellite.geometry.map_grid import MapGrid, default_resolution
from tilestereo.satellite.pairs import best_pairs, given_pairs, weight_of
from tilestereo.satellite.plan import DsmPlan, ImagePlan, LeftOut, Pair, PairPlan
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.site import Site
from tilestereo.settings import Settings
from tilestereo.stereo.plan import VIEWS, MatchPlan
from tilestereo.storage.images.raster import SQUARE_UNIT
from tilestereo.storage.projection import crs_name
from tilestereo.storage.store.layers import CHUNK

_FINEST_CELL = 1 / 4  # ground samples
_MOST_PARTS = 64  # of a cell's side
_PAIRS_IN_A_WHOLE_CHUNK = 3  # with more, chunks have half the side, since a task holds all pairs' heights
_LEVELS = 5  # heights at which the common ground is sought


def draft(site: Site, settings: Settings, weights: str | None = None) -> DsmPlan:
    """Returns the plan as far as the headers give it. Its pairs' sizes are estimates.

    Its grid holds the ground at whatever height that proves to lie, and so holds the complete plan's.
    `weights` is the digest of the file that `model.weights` names.

    Raises:
        InputError: the images make no pair, or the resolution or the CRS does not suit them.
    """
    wanted = settings.dsm
    chosen = given_pairs(site.images, wanted.pairs) if wanted.pairs else best_pairs(site.images)
    samples = [max(site.images[image].look.ground_sample for image in pair) for pair in chosen]
    ground_sample = min(samples)
    resolution = wanted.resolution or default_resolution(ground_sample)
    if resolution < _FINEST_CELL * ground_sample:
        raise InputError(
            f"cells of {resolution:g} m are far finer than the images' {ground_sample:.2f} m pixels: "
            "the resolution is in metres, whatever the CRS"
        )
    parts = int(np.clip(resolution // ground_sample, 1, _MOST_PARTS))
    ground = _possible_ground(site, chosen)
    if is_torn(site.crs, ground):
        raise InputError(
            f"the map of {crs_name(site.crs)} ends at this site, as a world map does at the date line: "
            "leave out --crs, or give one that is made for this place"
        )
    cells = _grid(site, resolution, ground)
    side = CHUNK if len(chosen) <= _PAIRS_IN_A_WHOLE_CHUNK else CHUNK // 2
    return DsmPlan(
        shape=cells.shape,
        tile=side // parts,
        settings=settings,
        weights=weights,
        images=[
            ImagePlan(
                window=image.window,
                rpc=image.camera.rpc,
                ground_sample=round(image.look.ground_sample, 4),
                date=image.date.isoformat() if image.date else None,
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
                weight=weight_of(site.images, pair, chosen),
                match=_match(settings, weights, site.images[pair[0]].window.shape),
            )
            for pair in chosen
        ],
        cells=cells,
    )


def height_limits(pointing: Pointing) -> tuple[float, float]:
    """Returns the lowest and the highest height that a pair is searched for. The ground may pass its ties."""
    low, _, high = pointing.heights
    between = min(pointing.spacing, tuning.MOST_TIE_SPACING)
    return low - between - tuning.BELOW_TIES, high + between + tuning.ABOVE_TIES


def with_pointing(site: Site, plan: DsmPlan, images: Pair, pointing: Pointing) -> tuple[PairPlan, Array]:
    """Returns a pair's plan with its frame, and (2, n): longitudes and latitudes around its ground.

    Raises:
        InputError: at the tie points' heights, the pair shows nothing of the bounds.
    """
    left, right = (site.images[image].camera for image in images)
    right = right._replace(rpc=right.rpc.corrected(pointing.correction))
    low, median, high = pointing.heights
    area = _matched_area(site, plan, images)
    levels = np.linspace(low, high, _LEVELS).tolist()
    ground = common_ground(left, right, levels, area)
    if ground.shape[1] < 3 * _LEVELS or (area and not common_ground(left, right, levels, site.area).size):
        cause = "the bounds lie outside what both show" if area else "they have no overlap"
        raise InputError(
            f"{left.name} and {right.name} show ground at about {median:.0f} m, and there {cause}"
        )
    lowest, highest = height_limits(pointing)
    scale = plan.frame_sample(images) / plan.images[images[0]].ground_sample
    frame = frame_of(left.rpc, right.rpc, ground, (lowest, median, highest), plan.crs, scale)
    match = _match(plan.settings, plan.weights, frame.shape).model_copy(update={"limits": frame.limits})
    stats = [plan.images[image].stats for image in images]
    match = match.with_image_stats({view: own for view, own in zip(VIEWS, stats, strict=True) if own})
    return PairPlan(
        images=images,
        weight=weight_of(site.images, images, plan.chosen),
        match=match,
        pointing=pointing,
        frame=frame,
    ), ground[:2]


def misplaced(pairs: Sequence[PairPlan]) -> list[LeftOut]:
    """Returns the pairs whose RPCs disagree so much more than another's that they cannot be aligned."""
    if min(pair.shift for pair in pairs) > tuning.LARGE_SHIFT:
        return []
    reason = "its RPCs disagree by {:.0f} px, as when an image is a crop whose RPC was not moved with it"
    strays = [pair for pair in pairs if pair.shift > tuning.STRAY_SHIFT]
    return [LeftOut(images=pair.images, reason=reason.format(pair.shift)) for pair in strays]


def with_grid(site: Site, plan: DsmPlan, grounds: Sequence[Array]) -> DsmPlan:
    """Returns the plan whose grid holds the ground of every pair, as far as the bounds go."""
    # Room for the move on to a reference.
    margin = tuning.ALIGNMENT_REACH * plan.frame_sample(plan.chosen[0]) if site.reference else 0
    cells = _grid(site, plan.resolution, np.hstack(grounds), margin)
    return plan.model_copy(update={"cells": cells, "shape": cells.shape})


def _possible_ground(site: Site, pairs: Sequence[Pair]) -> Array:
    """Returns (2, n): longitudes and latitudes around what the left images show, at any height they allow."""
    cameras = [site.images[left].camera for left, _ in pairs]
    return np.hstack([footprints(camera, camera.heights).reshape(2, -1) for camera in cameras])


def _match(settings: Settings, weights: str | None, shape: Shape) -> MatchPlan:
    """Returns the plan of a rectified pair's match. The tie points have already vouched for the pair."""
    known = {
        "window": None,
        "fill": settings.fill.model_copy(update={"nearer": "larger"}),
        "geometry": settings.geometry.model_copy(update={"refuse": False}),
    }
    shapes = dict.fromkeys(VIEWS, shape)
    plan = MatchPlan.draft(
        settings.model_copy(update=known), shapes, dict.fromkeys(VIEWS, SQUARE_UNIT), weights
    )
    return plan.model_copy(update={"gives_heights": True})


def _matched_area(site: Site, plan: DsmPlan, images: Pair) -> Area | None:
    """Returns the bounds with what is matched around them, which is more if the pair is to be moved."""
    if site.area is None:
        return None
    sample = plan.frame_sample(images)
    if site.reference is None and len(plan.chosen) == 1:
        return site.area.grown(tuning.CONTEXT * sample)
    return site.area.grown((tuning.CONTEXT + tuning.ALIGNMENT_REACH) * sample, tuning.LEAST_SIDE * sample / 2)


def _grid(site: Site, resolution: float, place: Array, margin: float = 0) -> MapGrid:
    """Returns the grid around longitudes and latitudes, (2, n), and a margin in metres, in the bounds."""
    y, x = on_map(site.crs, place[0], place[1])
    west, south, east, north = site.area.bounds if site.area else (-math.inf, -math.inf, math.inf, math.inf)
    around = Area(site.crs, (x.min(), y.min(), x.max(), y.max())).grown(margin).bounds
    bounds = max(west, around[0]), max(south, around[1]), min(east, around[2]), min(north, around[3])
    cells = MapGrid.around(site.crs, resolution, bounds)
    if max(cells.shape) > MAX_SIDE:
        height, width = cells.shape
        raise InputError(
            f"the model would be {width:,} x {height:,} cells, and the limit is {MAX_SIDE:,} a side"
        )
    return cells
