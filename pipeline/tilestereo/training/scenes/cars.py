"""Cars, whose glossy bodies mirror their surroundings and whose windows show what lies behind them."""

import numpy as np

from tilestereo.training.scenes import shapes
from tilestereo.training.scenes.chance import log_uniform
from tilestereo.training.scenes.materials import Material, anything, layer, rough
from tilestereo.training.scenes.scene import Frame, points

_TAPER = 0.74  # of the cabin's roof against its base
_CABIN = shapes.lathe([0.5, 0.45, 0.5 * _TAPER], [0, 0.5, 1], 24, 6)


def car(frame: Frame, pixel: float) -> None:
    """Places a car or a van that points along y. A pixel spans `pixel` metres there."""
    rng = frame.rng
    is_van = rng.random() < 0.15
    width, length, waist = rng.uniform((1.6, 3.7, 0.85), (1.9, 4.9, 1.05))
    top = waist + (rng.uniform(0.8, 1.3) if is_van else rng.uniform(0.42, 0.6))
    paint = Material(
        log_uniform(rng, 0.01, 0.1) if rng.random() < 0.5 else rng.uniform(0.1, 0.6),
        layer(rng, "clouds", 0.02, log_uniform(rng, 0.01, 0.08)),
        gloss=log_uniform(rng, 0.5, 6),
        shininess=log_uniform(rng, 60, 800),
        mirror=rng.uniform(0.03, 0.1),
        mirror_blur=int(rng.integers(2)),
    )
    black = rough(rng, log_uniform(rng, 0.01, 0.04), pixel, 0.1)
    frame.add(shapes.CUSHION, paint, (width, length, waist - 0.17), (0, 0, 0.22))
    frame.add(shapes.BOX, black, (0.85 * width, 0.85 * length, 0.15), (0, 0, 0.14))

    cabin = frame.at((0, -length * rng.uniform(0.03, 0.12), waist - 0.05))
    size = np.array([0.93 * width, length * rng.uniform(0.58, 0.74), top - waist])
    transparency = rng.uniform(0.2, 0.7) if rng.random() < 0.7 else 0
    glass = paint._replace(albedo=0.01, mirror=rng.uniform(0.05, 0.2), transparency=transparency)
    cabin.add(_CABIN, paint if is_van and rng.random() < 0.6 else glass, size)
    cabin.add(shapes.CUSHION, paint, (0.78 * size[0], 0.78 * size[1], 0.09), (0, 0, size[2] - 0.04))
    feet = points([[-0.45], [0.45]], [-0.44, 0.44], 0) * size
    feet = np.vstack([feet, points([-0.5, 0.5], 0, 0) * size])
    cabin.rods(paint, feet, _TAPER * feet + (0, 0, size[2]), rng.uniform(0.07, 0.15))
    cabin.add(shapes.LUMP, black, (0.45, 0.25, 0.8), points([[-0.38], [0.38]], [-0.7, 0.3], -0.42))
    cabin.add(shapes.BOX, black, (0.8 * size[0], 0.85 * size[1], 0.11))
    cabin.add(
        shapes.LUMP, paint, (0.22, 0.1, 0.14), points([-0.55 * width, 0.55 * width], 0.35 * size[1], 0.05)
    )

    axles = frame.at(roll=np.pi / 2)
    hubs = points(-0.32, [[-0.3 * length], [0.3 * length]], [-0.5 * width, 0.5 * width - 0.22])
    axles.add(shapes.CYLINDER, black, (0.64, 0.64, 0.22), hubs)
    axles.add(shapes.LUMP, rough(rng, 0.3, 0.015, 0.6), (0.42, 0.42, 0.3), hubs - (0, 0, 0.04))
    ends = np.array([[-0.485 * length], [0.485 * length]])
    lamps = anything(rng, pixel, 0.2)
    frame.add(
        shapes.BOX,
        lamps,
        (0.3, 0.16, rng.uniform(0.08, 0.2)),
        points([-0.3 * width, 0.3 * width], 0.98 * ends, waist - 0.3),
    )
    plate = Material(0.6, layer(rng, "print", 0.008, 0.7, is_upright=True))
    frame.add(shapes.BOX, plate, (0.5, 0.18, 0.11), points(0, ends, rng.uniform(0.42, 0.65)))
    frame.add(shapes.BOX, black, (0.7 * width, 0.14, rng.uniform(0.04, 0.16)), points(0, ends, 0.28))
