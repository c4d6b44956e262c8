"""Streets and country roads, seen from a car."""

import numpy as np

from tilestereo.training.scenes import shapes, things
from tilestereo.training.scenes.cameras import perspective
from tilestereo.training.scenes.cars import car
from tilestereo.training.scenes.chance import log_uniform, pick
from tilestereo.training.scenes.lights import Lighting, direction
from tilestereo.training.scenes.materials import Material, anything, layer, polished, rough
from tilestereo.training.scenes.scene import Frame, Scene, points, rotation
from tilestereo.training.scenes.stage import Stage

SHAPE = (288, 640)
LENGTH = 300  # metres of road
FOCAL = 720  # px, about which the focal length varies


def _road(frame: Frame, left: float, right: float) -> None:
    """Places asphalt between two x, with its markings and repairs."""
    rng = frame.rng
    family = pick(rng, {"clouds": 3, "wood": 2, "patches": 1.5, "tiles": 0.6, "specks": 1})
    albedo = log_uniform(rng, 0.08, 0.3)
    pattern = layer(
        rng, family, log_uniform(rng, 0.015, 0.08), log_uniform(rng, 0.015, 0.16), is_upright=True
    )
    asphalt = Material(
        albedo, pattern, layer(rng, "grain", log_uniform(rng, 0.008, 0.025), log_uniform(rng, 0.02, 0.25))
    )
    if rng.random() < 0.3:
        asphalt = asphalt._replace(
            gloss=log_uniform(rng, 0.05, 0.5),
            shininess=8,
            mirror=log_uniform(rng, 0.002, 0.02),
            mirror_blur=4,
        )
    frame.add(shapes.SHEET, asphalt, (right - left, 2 * LENGTH, 1), ((left + right) / 2, 0, 0.002))
    paint = rough(rng, rng.uniform(0.4, 0.8), 0.015, 0.08)
    for x in np.linspace(left + 0.3, right - 0.3, max(round((right - left) / 3.4), 1) + 1):
        period = rng.uniform(3, 12)
        if rng.random() < 0.65:
            dashes = points(x, np.arange(-rng.uniform(0, period), 120, period), 0.005)
            frame.add(shapes.SHEET, paint, (rng.uniform(0.1, 0.28), period * rng.choice([0.4, 1]), 1), dashes)
    for _ in range(rng.integers(5)):
        repair = asphalt._replace(albedo=albedo * rng.uniform(0.6, 1.3)) if rng.random() < 0.7 else paint
        size = log_uniform(rng, 0.1, 2), log_uniform(rng, 0.4, 6), 1
        frame.add(
            shapes.SHEET,
            repair,
            size,
            (rng.uniform(left, right), rng.uniform(6, 30), rng.uniform(0.003, 0.004)),
        )


def _building(frame: Frame, pixel: float, depth: float, length: float) -> None:
    """Places a house, centred on the frame, with windows in its walls."""
    rng = frame.rng
    height = rng.uniform(3, 14)
    wall = anything(rng, pixel, 0.55)._replace(albedo=rng.uniform(0.15, 0.8), mirror=0)
    if is_painted := rng.random() < 0.35:
        wall = wall._replace(
            pattern=layer(rng, "windows", rng.uniform(0.06, 0.1), rng.uniform(0.3, 0.8), True)
        )
    frame.add(shapes.BOX, wall, (depth, length, height))
    frame.add(
        shapes.GABLE,
        rough(rng, 0.12, pixel, 0.2, "tiles"),
        (depth + 0.8, length + 0.5, rng.uniform(0.3, 4)),
        (0, 0, height),
    )
    if is_painted:
        return
    glass, trim = polished(rng, rough(rng, 0.04, pixel, 0.3), 0.3), anything(rng, pixel, 0.8)
    gap, width, tall = rng.uniform((2, 0.7, 1.1), (3.5, 1.7, 1.8))
    floors = np.arange(0.9, height - tall, 2.9)[:, None]
    for wall_frame, across, along in ((frame, depth, length), (frame.at(yaw=np.pi / 2), length, depth)):
        origins = points(0, np.arange(-along / 2 + 1.3, along / 2 - 1, gap), floors)
        wall_frame.add(shapes.BOX, glass, (across + 0.06, width, tall), origins, variety=0.6)
        wall_frame.add(shapes.BOX, trim, (across + 0.25, width + 0.2, 0.1), origins)
        wall_frame.add(shapes.BOX, trim, (across + 0.1, 0.08, tall), origins)


def _pole(frame: Frame, pixel: float) -> None:
    """Places a bollard, a lamp post or a sign."""
    rng = frame.rng
    height, width = log_uniform(rng, 0.9, 8), log_uniform(rng, 0.05, 0.22)
    frame.add(shapes.ROD, anything(rng, pixel, 0.8), (width, width, height))
    if 1.8 < height < 5:
        size = rng.uniform((0.35, 0.4, 0.03), (1.2, 1, 0.2))
        face = frame.at((0, -width / 2, height - 0.3), rng.normal(0, 0.3), np.pi / 2)
        face.add(pick(rng, {shapes.BOX: 2, shapes.CYLINDER: 1}), anything(rng, pixel, 0.2), size)


def _roadside(frame: Frame, side: int, is_town: bool) -> None:
    """Places all that lies beside the road's edge at x = 0. `side` is -1 on the left and 1 on the right."""
    rng = frame.rng
    verge = rng.uniform(1, 4.5)
    if is_town:
        paving = rough(rng, rng.uniform(0.12, 0.4), 0.012, log_uniform(rng, 0.04, 0.2), "tiles")
        frame.add(shapes.BOX, paving, (verge, 2 * LENGTH, 0.11), (side * verge / 2, 0, 0))
        frame.add(
            shapes.BOX,
            rough(rng, 0.35, 0.015, 0.1),
            (0.18, 0.98, 0.12),
            points(0, np.arange(2, 60), 0),
            variety=0.1,
        )
    elif rng.random() < 0.5:
        bank = rough(rng, log_uniform(rng, 0.1, 0.35), 0.04, 0.45)
        frame.add(shapes.GABLE, bank, (20, 2 * LENGTH, rng.uniform(0.5, 6)), (side * (verge + 10), 0, 0))
    metal = anything(rng, 0.02, 0.7)
    match pick(rng, {"nothing": 3, "rail": 0.4 if is_town else 3, "fence": 1.5, "wall": 1}):
        case "rail":
            frame.add(shapes.BOX, metal, (0.08, 2 * LENGTH, 0.11), points(side * 0.6, 0, [0.45, 0.62]))
            frame.add(shapes.BOX, metal, (0.05, 2 * LENGTH, 0.25), (side * 0.63, 0, 0.46))
            frame.add(
                shapes.BOX, metal, (0.1, 0.1, 0.7), points(side * 0.7, np.arange(2, 90, rng.uniform(2, 4)), 0)
            )
        case "fence":
            fence = frame.at((side * verge, rng.uniform(12, 25), 0), np.pi / 2)
            things.railing(
                fence, metal, 25, rng.uniform(0.9, 2), log_uniform(rng, 0.12, 1.5), rng.uniform(0.025, 0.07)
            )
        case "wall":
            frame.add(
                shapes.BOX,
                anything(rng, 0.02, 0.2),
                (0.3, rng.uniform(8, 50), log_uniform(rng, 0.5, 3)),
                (side * verge, 25, 0),
            )
    y = rng.uniform(0, 15)
    while is_town and y < 110:
        depth, length = rng.uniform(7, 12), rng.uniform(8, 25)
        x = side * (verge + depth / 2 + log_uniform(rng, 0.2, 8))
        _building(frame.at((x, y + length / 2, 0)), (y + length / 2) / FOCAL, depth, length)
        y += length + log_uniform(rng, 0.3, 15)
    for _ in range(rng.integers(6) if is_town else rng.integers(2, 13)):
        y, is_bush = log_uniform(rng, 9, 70), rng.random() < 0.45
        height = rng.uniform(1, 3.5) if is_bush else rng.uniform(5, 12)
        place = frame.at((side * (1.2 + rng.uniform(0, 2 + 0.15 * y)), y, 0))
        things.tree(place, y / FOCAL, height, 0 if is_bush else height * rng.uniform(0.15, 0.4))
    for _ in range(rng.integers(6)):
        y = log_uniform(rng, 7, 50)
        _pole(frame.at((side * rng.uniform(0.2, verge), y, 0)), y / FOCAL)
    if is_town:
        things.clutter(frame.at((side * verge / 2, 20, 0.1)), 0.025, verge, 25, 1.3, int(rng.integers(5)))


def _traffic(frame: Frame, left: float, right: float, is_town: bool) -> None:
    """Places parked cars and driving ones."""
    rng = frame.rng
    places = [(rng.uniform(left + 1, right - 1), log_uniform(rng, 8, 45)) for _ in range(rng.integers(1, 5))]
    for x in (left + 0.3, right - 0.3):
        if is_town and rng.random() < 0.55:
            places += [
                (x + rng.normal(0, 0.2), y)
                for y in np.arange(rng.uniform(5, 12), 36, 5.8)
                if rng.random() < 0.75
            ]
    taken = [(0.0, 1.5)]
    for x, y in places:
        if all(abs(x - other_x) > 2 or abs(y - other_y) > 5 for other_x, other_y in taken):
            taken.append((x, y))
            yaw = rng.uniform(0, 6.3) if rng.random() < 0.15 else rng.normal(0, 0.05) + np.pi * (x < -2)
            car(frame.at((x, y, 0), yaw), y / FOCAL)


def _lighting(rng: np.random.Generator, is_tunnel: bool) -> Lighting:
    """Returns sunshine or an overcast sky."""
    is_sunny = rng.random() < 0.65
    return Lighting(
        ambient=log_uniform(rng, 0.05, 0.2),
        key=log_uniform(rng, 1, 4) if is_sunny else 0.15,
        fill=rng.uniform(0.3, 0.6),
        lamp=log_uniform(rng, 0.1, 0.6) if is_tunnel else 0,
        lamp_reach=10,
        sky=log_uniform(rng, 0.8, 3.5),
        dapple=layer(rng, "clouds", log_uniform(rng, 0.1, 0.5), log_uniform(rng, 0.02, 0.12)),
        surroundings=layer(
            rng,
            pick(rng, {"patches": 2, "leaves": 1, "windows": 1, "photo": 1}),
            log_uniform(rng, 0.06, 0.3),
            0.8,
        ),
        mirror_reach=log_uniform(rng, 4, 20),
        key_direction=direction(rng.uniform(0, 6.3), rng.uniform(0.4, 1.1)),
        fill_direction=direction(0, 1.5),
        lamp_position=np.array([0, rng.uniform(0, 20), 3]),
        shadow_centre=np.array([0, 26, 0]),
        shadow_radius=26,
        shadow_side=640,
        softness=0,
    )


def street(rng: np.random.Generator) -> Stage:
    """Returns a random street, country road or tunnel."""
    scene = Scene(rng)
    frame = scene.at(yaw=rng.normal(0, 0.35 if rng.random() < 0.2 else 0.04))
    style = pick(rng, {"town": 6, "country": 3.3, "tunnel": 0.7})
    left, right = -rng.uniform(2.5, 9), rng.uniform(2, 6)
    grass = rough(
        rng, log_uniform(rng, 0.07, 0.3), log_uniform(rng, 0.015, 0.04), log_uniform(rng, 0.12, 0.45)
    )
    frame.add(shapes.SHEET, grass, (2 * LENGTH, 2 * LENGTH, 1))
    _road(frame, left, right)
    _traffic(frame, left, right, style == "town")
    if style == "tunnel":
        concrete, length, middle = anything(rng, 0.025, 0.5), rng.uniform(15, 80), rng.uniform(10, 45)
        frame.add(shapes.BOX, concrete, (1, length, 5), points([left - 1.5, right + 1.5], middle, 0))
        frame.add(shapes.BOX, concrete, (40, length, 1.5), (0, middle, 4.5))
    else:
        _roadside(frame.at((left, 0, 0)), -1, style == "town")
        _roadside(frame.at((right, 0, 0)), 1, style == "town")
    woods = rough(rng, log_uniform(rng, 0.08, 0.3), 0.3, 0.5)
    distant = points(rng.uniform(-130, 130, 60), rng.uniform(85, 160, 60), -3)
    frame.add(shapes.LUMP, woods, rng.uniform(7, 20, (60, 3)), distant, variety=0.3)

    # The view is a window of an image twice as wide.
    centre = rng.uniform(20, SHAPE[1] - 20), rng.uniform(75, 150)
    axes = rotation(0, rng.normal(0, 0.015), rng.normal(0, 0.02))
    position = np.array([0, 0, rng.uniform(1.45, 1.85)])
    camera = perspective(position, axes, FOCAL * rng.uniform(0.85, 1.15), centre, rng.uniform(0.42, 0.6))
    return Stage(scene, camera, SHAPE, _lighting(rng, style == "tunnel"), widest_span=92)
