"""Rooms, halls and yards, and shapes that float freely."""

import numpy as np

from tilestereo.training.scenes import shapes, things
from tilestereo.training.scenes.cameras import perspective
from tilestereo.training.scenes.chance import log_uniform, pick
from tilestereo.training.scenes.lights import Lighting, direction
from tilestereo.training.scenes.materials import anything, layer, polished, rough
from tilestereo.training.scenes.scene import Frame, Scene, points, rotation
from tilestereo.training.scenes.stage import Stage

SHAPE = (320, 512)
_FURNITURE = {
    things.table: 2.5, things.chair: 2, things.sofa: 1, things.shelves: 2, things.cabinet: 2,
    things.screen: 0.7, things.grid: 1.2, things.wheel: 0.7, things.pipes: 1.5, things.curtain: 0.6,
    things.plant: 1.3, things.heap: 2.5,
}  # fmt: skip


def _wall(frame: Frame, pixel: float, length: float, height: float, bare_share: float) -> None:
    """Places a wall along x that faces -y, with a skirting board and with pictures, doors and pillars."""
    rng = frame.rng
    paint = anything(rng, pixel, bare_share)._replace(albedo=rng.uniform(0.2, 0.8), casts_shadow=False)
    frame.at(pitch=np.pi / 2).add(shapes.SHEET, paint, (length, height, 1), (0, height / 2, 0))
    frame.add(shapes.BOX, anything(rng, pixel, 0.8), (length, 0.04, rng.uniform(0.05, 0.15)))
    for _ in range(rng.poisson(0.8 * length)):
        x = rng.uniform(-0.5, 0.5) * length
        match pick(rng, {"picture": 4, "door": 1, "pillar": 1, "window": 1, "pipe": 1}):
            case "picture":
                size = log_uniform(rng, 0.08, 1.2), log_uniform(rng, 0.005, 0.15), log_uniform(rng, 0.1, 0.9)
                frame.add(shapes.BOX, anything(rng, pixel, 0.15), size, (x, 0, rng.uniform(0.3, 2)))
            case "door":
                frame.add(shapes.BOX, anything(rng, pixel, 0.6), (0.9, rng.uniform(0.02, 0.1), 2), (x, 0, 0))
            case "pillar":
                frame.add(shapes.BOX, paint, (*rng.uniform(0.2, 0.9, 2), height), (x, 0, 0))
            case "window":
                pane = anything(rng, pixel)._replace(glow=log_uniform(rng, 0.1, 6))
                frame.add(shapes.BOX, pane, (1.1, 0.02, 1.1), (x, 0, 0.9))
                things.railing(frame.at((x, -0.03, 0.9)), paint, 1.12, 1.1, 1.1 / rng.integers(1, 5), 0.04)
            case "pipe":
                ends = points(
                    [[-length / 2], [length / 2]], -0.1, rng.uniform(0.2, height) + np.array([0, 0.15])
                )
                frame.rods(anything(rng, pixel), ends[:2], ends[2:], log_uniform(rng, 0.015, 0.12))


def _shell(scene: Scene, pixel: float, depth: float, yaw: float, is_yard: bool) -> None:
    """Places a floor, walls and a ceiling about the camera, whose far wall is `depth` away."""
    rng = scene.rng
    frame = scene.at(yaw=yaw)
    left, right = -rng.uniform(0.45, 1.1) * depth, rng.uniform(0.45, 1.1) * depth
    height = max(rng.uniform(2.4, 3.2), depth * rng.uniform(0.3, 0.7))
    floor = anything(rng, 0.7 * pixel, 0.3)
    if is_yard:
        floor = rough(
            rng,
            rng.uniform(0.1, 0.4),
            0.5 * pixel,
            log_uniform(rng, 0.06, 0.4),
            pick(rng, {"tiles": 1, "patches": 1, "clouds": 1}),
        )
    elif rng.random() < 0.4:
        floor = polished(rng, floor, 0.08)
    frame.add(shapes.SHEET, floor, (8 * depth, 8 * depth, 1))
    if rng.random() < 0.3:
        scene.at((rng.normal(), 0.6 * depth, 0), yaw).add(
            shapes.BOX, anything(rng, pixel, 0.1), (*rng.uniform(0.7, 2.5, 2), 0.01)
        )
    bare_share = 0.25 if is_yard else 0.7
    _wall(frame.at(((left + right) / 2, depth, 0)), pixel, right - left, height, bare_share)
    _wall(frame.at((left, 0.4 * depth, 0), np.pi / 2), pixel, 1.2 * depth, height, bare_share)
    _wall(frame.at((right, 0.4 * depth, 0), -np.pi / 2), pixel, 1.2 * depth, height, bare_share)
    if not is_yard:
        ceiling = anything(rng, pixel, 0.7)._replace(casts_shadow=False)
        frame.add(shapes.SHEET, ceiling, (4 * depth, 4 * depth, 1), (0, 0, height))
        if rng.random() < 0.4:
            beams = points(0, np.arange(0, depth, rng.uniform(0.6, 2)), height - 0.2)
            frame.add(shapes.BOX, ceiling, (2 * depth, 0.15, 0.2), beams)


def _furnish(scene: Scene, focal: float, depth: float, yaw: float, is_yard: bool) -> None:
    """Places things on the floor within the camera's view."""
    rng = scene.rng
    half_view = 0.6 * SHAPE[1] / focal
    nearest = max(1.9, depth * rng.uniform(0.3, 0.6))
    for _ in range(int(log_uniform(rng, 1.6, 4.5) * depth)):
        y = rng.uniform(nearest, depth)
        turn = (
            yaw + rng.integers(-1, 2) * np.pi / 2 * (rng.random() < 0.3)
            if rng.random() < 0.5
            else rng.normal(0, 1)
        )
        frame = scene.at((rng.uniform(-1, 1) * half_view * y, y, 0), turn)
        if is_yard and rng.random() < 0.25:
            height = rng.uniform(0.12, 0.4) * y
            things.tree(frame, y / focal, height, height * rng.choice([0, 0.4]))
        else:
            pick(rng, _FURNITURE)(frame, y / focal)
    middle = (nearest + depth) / 2
    things.clutter(
        scene.at((0, middle, 0)),
        middle / focal,
        2 * half_view * middle,
        depth - nearest,
        0.5,
        int(rng.integers(4, 24)),
    )


def _float_shapes(scene: Scene, camera: Frame, focal: float, depth: float) -> None:
    """Places solids and furniture at every angle in the air."""
    rng = scene.rng
    for _ in range(rng.integers(8, 40)):
        y = depth * rng.uniform(0.4, 0.95)
        x, z = rng.uniform(-0.6, 0.6, 2) * SHAPE[::-1] * y / focal
        frame = camera.at((x, y, z), *rng.uniform(0, 6.3, 3))
        if y > 2.5 and rng.random() < 0.2:
            pick(rng, _FURNITURE)(frame, y / focal)
        else:
            things.solid(frame, y / focal, y / focal * log_uniform(rng, 20, 200))


def _lighting(rng: np.random.Generator, depth: float, is_yard: bool) -> Lighting:
    """Returns random lights for a room."""
    return Lighting(
        ambient=log_uniform(rng, 0.05, 0.35),
        key=log_uniform(rng, 0.1, 2.5 if is_yard else 1),
        fill=rng.uniform(0.3, 0.8),
        lamp=0 if is_yard else log_uniform(rng, 0.15, 1.5),
        lamp_reach=depth * rng.uniform(0.25, 0.8),
        sky=log_uniform(rng, 1, 4) if is_yard else rng.uniform(0.3, 1.2),
        dapple=layer(rng, "clouds", depth * log_uniform(rng, 0.01, 0.05), log_uniform(rng, 0.02, 0.15)),
        surroundings=layer(
            rng,
            pick(rng, {"photo": 2, "leaves": 1, "windows": 1}),
            depth * log_uniform(rng, 0.006, 0.03),
            0.9,
        ),
        mirror_reach=depth * log_uniform(rng, 0.15, 1),
        key_direction=direction(rng.normal(-np.pi / 2, 1.1), rng.uniform(0.3, 1.2)),
        fill_direction=direction(rng.normal(-np.pi / 2, 0.7), rng.uniform(0.5, 1.4)),
        lamp_position=depth * rng.uniform((-0.6, 0, 0.3), (0.6, 0.9, 0.7)),
        shadow_centre=np.array([0, 0.65 * depth, 0.8]),
        shadow_radius=0.85 * depth,
        shadow_side=384 if is_yard else 256,
        softness=0.5 if is_yard else log_uniform(rng, 0.6, 3),
    )


def room(rng: np.random.Generator) -> Stage:
    """Returns a random room, hall or yard."""
    scene = Scene(rng)
    style = pick(rng, {"room": 6, "hall": 1.2, "yard": 1.6, "floating": 1.2})
    is_yard = style == "yard"
    depth = rng.uniform(5, 14) if style in ("hall", "yard") else rng.uniform(3.2, 6)
    focal = log_uniform(rng, 420, 900)
    position = np.array([0, 0, rng.uniform(0.7, 1.8)])
    pitch = np.arctan2(rng.uniform(0.1, 1.3) - position[2], 0.65 * depth) + rng.normal(0, 0.05)
    roll = rng.normal(0, 0.25 if rng.random() < 0.15 else 0.025)
    yaw = rng.normal(0, 0.08) if rng.random() < 0.25 else rng.uniform(-0.8, 0.8)
    _shell(scene, 0.9 * depth / focal, depth, yaw, is_yard)
    if style == "floating":
        _float_shapes(scene, scene.at(position, 0, pitch, roll), focal, depth)
    else:
        _furnish(scene, focal, depth, yaw, is_yard)

    lighting = _lighting(rng, depth, is_yard)
    other = None
    if rng.random() < 0.08:
        moved = _lighting(rng, depth, is_yard)
        other = lighting._replace(key=moved.key, key_direction=moved.key_direction, lamp=moved.lamp)
    span = rng.uniform(*pick(rng, {(5, 20): 2.5, (20, 62): 7, (62, 100): 0.5}))
    centre = SHAPE[1] * rng.uniform(0.35, 0.65), SHAPE[0] * rng.uniform(0.4, 0.6)
    camera = perspective(position, rotation(0, pitch, roll), focal, centre, baseline=0.12 * depth)
    return Stage(scene, camera, SHAPE, lighting, span, rng.uniform(1, 10), other)
