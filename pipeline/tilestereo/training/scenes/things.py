"""Things that stand in rooms, yards and streets. `pixel` is the metres that a pixel spans at the thing."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.training.scenes import shapes
from tilestereo.training.scenes.chance import log_uniform, pick
from tilestereo.training.scenes.materials import Material, anything, polished, rough
from tilestereo.training.scenes.scene import Frame, pointing, points

_SOLIDS = {
    shapes.BOX: 6, shapes.CYLINDER: 2, shapes.BALL: 1.2, shapes.CUSHION: 1.5,
    shapes.BOTTLE: 1, shapes.CONE: 0.5, shapes.GABLE: 0.5, shapes.RING: 0.4,
}  # fmt: skip


def solid(frame: Frame, pixel: float, size: float) -> None:
    """Places one simple solid of about `size`."""
    rng = frame.rng
    frame.add(pick(rng, _SOLIDS), anything(rng, pixel), size * np.exp(rng.uniform(-0.9, 0.4, 3)))


def clutter(frame: Frame, pixel: float, width: float, depth: float, size: float, count: int) -> None:
    """Strews solids of up to about `size` over a rectangle."""
    rng = frame.rng
    for _ in range(count):
        place = rng.uniform(-0.5, 0.5) * width, rng.uniform(-0.5, 0.5) * depth, 0
        tilt = rng.normal(0, 0.6) if rng.random() < 0.25 else 0
        solid(frame.at(place, rng.uniform(0, 6.3), tilt), pixel, size * log_uniform(rng, 0.3, 1))


def heap(frame: Frame, pixel: float) -> None:
    """Places a tangle of solids and pipes, like a machine or a pile of toys."""
    rng = frame.rng
    size = rng.uniform(0.3, 0.9)
    for _ in range(rng.integers(2, 6)):
        count = rng.integers(3, 12)
        origins = rng.uniform((-0.6, -0.4, 0), (0.6, 0.4, 1.1), (count, 3)) * size
        sizes = size * np.exp(rng.uniform(-2.8, -0.7, (count, 3)))
        turns = pointing(*rng.normal(size=(2, count, 3)))
        frame.add(pick(rng, _SOLIDS), anything(rng, pixel), sizes, origins, turns, variety=0.6)
    ends = rng.uniform((-0.7, -0.5, 0), (0.7, 0.5, 1.4), (2, rng.integers(2, 9), 3)) * size
    frame.rods(anything(rng, pixel), ends[0], ends[1], pixel * log_uniform(rng, 1.5, 10))


def _on_legs(frame: Frame, material: Material, width: float, depth: float, height: float) -> None:
    """Places a slab whose top is at `height`, on four legs."""
    rng = frame.rng
    thickness, leg = rng.uniform(0.02, 0.08), log_uniform(rng, 0.015, 0.07)
    frame.add(shapes.BOX, material, (width, depth, thickness), (0, 0, height - thickness))
    feet = points([[-0.45 * width], [0.45 * width]], [-0.45 * depth, 0.45 * depth], 0)
    frame.add(pick(rng, {shapes.BOX: 1, shapes.ROD: 1}), material, (leg, leg, height - thickness), feet)


def table(frame: Frame, pixel: float) -> None:
    """Places a table with things on it."""
    rng = frame.rng
    width, depth, height = rng.uniform((0.6, 0.5, 0.4), (1.8, 1.1, 0.9))
    _on_legs(frame, anything(rng, pixel), width, depth, height)
    clutter(frame.at((0, 0, height)), pixel, 0.9 * width, 0.9 * depth, 0.3, int(rng.integers(10)))


def chair(frame: Frame, pixel: float) -> None:
    """Places a chair with a slatted back."""
    rng = frame.rng
    material, width, back = anything(rng, pixel, 0.5), rng.uniform(0.4, 0.65), rng.uniform(0.35, 0.6)
    _on_legs(frame, material, width, width, 0.45)
    count = rng.integers(2, 8)
    rest = frame.at((0, width / 2, 0.45), 0, -rng.uniform(0, 0.4))
    slat = width / count * rng.uniform(0.15, 0.95)
    rest.add(
        shapes.BOX,
        material,
        (slat, 0.02, back),
        points(np.linspace(-0.43, 0.43, count) * width, 0, 0),
        variety=0.05,
    )
    rest.add(shapes.BOX, material, (width, 0.03, rng.uniform(0.03, 0.2)), (0, 0, back))


def sofa(frame: Frame, pixel: float) -> None:
    """Places a sofa."""
    material, width = anything(frame.rng, pixel), frame.rng.uniform(0.7, 2)
    sizes = [(width, 0.8, 0.45), (width, 0.25, 0.9), (0.2, 0.85, 0.62), (0.2, 0.85, 0.62)]
    frame.add(
        shapes.CUSHION, material, sizes, [(0, 0, 0), (0, 0.4, 0), (-width / 2, 0, 0), (width / 2, 0, 0)]
    )
    clutter(frame.at((0, 0, 0.42)), pixel, width, 0.5, 0.4, int(frame.rng.integers(4)))


def shelves(frame: Frame, pixel: float) -> None:
    """Places shelves of books and other things."""
    rng = frame.rng
    material = anything(rng, pixel, 0.6)
    width, depth, height, gap = rng.uniform((0.6, 0.25, 0.9, 0.28), (1.6, 0.5, 2.2, 0.5))
    levels = np.arange(0.05, height, gap)
    frame.add(shapes.BOX, material, (width, depth, 0.025), points(0, 0, levels))
    frame.add(shapes.BOX, material, (0.025, depth, height), points([-width / 2, width / 2], 0, 0))
    if rng.random() < 0.5:
        frame.add(shapes.BOX, material, (width, 0.01, height), (0, depth / 2, 0))
    for level in levels + 0.025:
        if rng.random() < 0.5:
            clutter(
                frame.at((0, 0, level)), pixel, 0.85 * width, 0.5 * depth, 0.7 * gap, int(rng.integers(5))
            )
            continue
        sizes = rng.uniform(
            (0.015, 0.5 * depth, 0.5 * gap), (0.06, depth, 0.9 * gap), (int(width * rng.uniform(6, 24)), 3)
        )
        origins = points(np.cumsum(sizes[:, 0]) - sizes[:, 0] / 2 - width / 2, 0, level)
        frame.add(shapes.BOX, anything(rng, pixel), sizes, origins, variety=0.8)


def cabinet(frame: Frame, pixel: float) -> None:
    """Places a large box with panels on its front and things on its top."""
    rng = frame.rng
    material = anything(rng, pixel, 0.5)
    width, depth, height = rng.uniform((0.3, 0.3, 0.3), (1.3, 0.7, 1.7))
    frame.add(shapes.BOX, material, (width, depth, height))
    count = rng.integers(1, 5)
    origins = points(0, -depth / 2, (np.arange(count) + 0.04) * height / count)
    frame.add(shapes.BOX, material, (0.92 * width, 0.03, 0.92 * height / count), origins, variety=0.05)
    frame.add(
        shapes.BOX,
        anything(rng, pixel),
        (0.12, 0.08, 0.015),
        origins + np.array([0, 0, 0.5 * height / count]),
    )
    clutter(frame.at((0, 0, height)), pixel, width, depth, 0.3, int(rng.integers(4)))


def screen(frame: Frame, pixel: float) -> None:
    """Places a dark, glossy panel on a stand."""
    rng = frame.rng
    width, height, stand = rng.uniform((0.3, 0.25, 0.3), (1, 0.7, 1.1))
    frame.add(shapes.ROD, anything(rng, pixel), (0.04, 0.04, stand))
    frame.add(shapes.BOX, anything(rng, pixel, 0.9), (width + 0.05, 0.04, height + 0.05), (0, 0, stand))
    glass = polished(rng, Material(log_uniform(rng, 0.01, 0.06)), 0.15)
    frame.add(shapes.BOX, glass, (width, 0.045, height), (0, 0, stand + 0.025))


def railing(frame: Frame, material: Material, length: float, height: float, gap: float, width: float) -> None:
    """Places bars `gap` apart along x, with a few rails across them or as many as make a grid."""
    rng = frame.rng
    frame.add(
        shapes.BOX, material, (width, width, height), points(np.arange(-length / 2, length / 2, gap), 0, 0)
    )
    levels = (
        np.arange(height, 0, -gap) if rng.random() < 0.3 else np.linspace(height, 0.1, rng.integers(1, 4))
    )
    frame.add(shapes.BOX, material, (length, width, width * rng.uniform(1, 2)), points(0, 0, levels))


def grid(frame: Frame, pixel: float) -> None:
    """Places a railing, a ladder or a rack."""
    rng = frame.rng
    width = pixel * log_uniform(rng, 1, 8)
    gap = max(width * log_uniform(rng, 2.5, 14), 7 * pixel)
    railing(frame, anything(rng, pixel, 0.7), rng.uniform(0.4, 2), rng.uniform(0.5, 1.8), gap, width)


def wheel(frame: Frame, pixel: float) -> None:
    """Places an upright wheel with spokes."""
    rng = frame.rng
    size = rng.uniform(0.4, 0.9)
    hub = frame.at((0, 0, size / 2), 0, np.pi / 2)
    hub.add(shapes.RING, anything(rng, pixel), (size, size, rng.uniform(0.03, 0.14)), (0, 0, -0.03))
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 24), endpoint=False)
    rim = 0.45 * size * points(np.cos(angles), np.sin(angles), 0)
    hub.rods(anything(rng, pixel, 0.9), np.zeros(3), rim, pixel * log_uniform(rng, 0.6, 4))


def pipes(frame: Frame, pixel: float) -> None:
    """Places pipes that rise and turn at right angles, or cables that wander."""
    rng = frame.rng
    for _ in range(rng.integers(1, 5)):
        if rng.random() < 0.5:
            steps = np.eye(3)[[2, int(rng.integers(2)), 2, 0]] * rng.uniform(
                (-1.5, -0.7, 0.3), (1.5, 0.7, 1.3), (4, 3)
            )
            width, shape = pixel * log_uniform(rng, 3, 30), shapes.CYLINDER
        else:
            steps = np.cumsum(rng.normal(0, 0.025, (16, 3)), axis=0) + np.array([0, 0, 0.1])
            width, shape = pixel * log_uniform(rng, 0.8, 4), shapes.ROD
        path = np.cumsum(np.vstack([rng.normal(0, (0.3, 0.2, 0.01)), steps]), axis=0)
        frame.rods(anything(rng, pixel, 0.6), path[:-1], path[1:], width, shape)


def curtain(frame: Frame, pixel: float) -> None:
    """Places hanging cloth with folds."""
    rng = frame.rng
    x, z = np.linspace(-0.5, 0.5, 48), np.linspace(0, 1, 6)[:, None]
    folds = sum(np.sin(rng.uniform(8, 55) * x + rng.normal(0, 2) * z + rng.uniform(0, 6)) for _ in range(3))
    cloth = shapes.smooth(x, folds * rng.uniform(0.008, 0.03), z)
    frame.add(cloth, anything(rng, pixel), (rng.uniform(0.5, 1.6), 1, rng.uniform(0.8, 2.5)))


def foliage(frame: Frame, material: Material, centres: Array, spread: float, leaf: float, count: int) -> None:
    """Places `count` leaves of about the length `leaf`, in clumps about the centres (n, 3)."""
    rng = frame.rng
    origins = centres[rng.integers(len(centres), size=count)] + rng.normal(0, spread, (count, 3))
    sizes = leaf * rng.uniform(0.6, 1.4, (count, 1)) * np.array([rng.uniform(0.3, 1), 1, 1])
    shape = shapes.LEAF if count < 400 else shapes.FLAKE
    frame.add(shape, material, sizes, origins, pointing(*rng.normal(size=(2, count, 3))), variety=0.35)


def plant(frame: Frame, pixel: float) -> None:
    """Places a plant in a pot."""
    rng = frame.rng
    height, leaf = rng.uniform(0.5, 1.6), log_uniform(rng, 0.04, 0.25)
    frame.add(shapes.CYLINDER, anything(rng, pixel), (0.28, 0.28, 0.25))
    tips = height * rng.uniform((-0.35, -0.35, 0.4), (0.35, 0.35, 1), (rng.integers(4, 14), 3))
    green = rough(rng, log_uniform(rng, 0.05, 0.35), pixel, log_uniform(rng, 0.02, 0.15))
    frame.rods(green, np.array([0, 0, 0.2]), tips, pixel * log_uniform(rng, 1, 5))
    leaves = polished(rng, green, 0.03) if rng.random() < 0.5 else green
    foliage(frame, leaves, tips, 0.07 * height, leaf, int(rng.uniform(0.5, 1.5) * height / leaf**2) + 10)


def tree(frame: Frame, pixel: float, height: float, trunk: float) -> None:
    """Places a tree whose crown starts at `trunk`, or a bush if that is 0."""
    rng = frame.rng
    radius = (height - trunk) * rng.uniform(0.35, 0.6)
    middle = np.array([0, 0, (height + trunk) / 2])
    tips = rng.normal(size=(24, 3))
    tips = (
        middle
        + tips / np.linalg.norm(tips, axis=1, keepdims=True) * (radius, radius, (height - trunk) / 2) * 0.75
    )
    bark = rough(rng, log_uniform(rng, 0.03, 0.2), pixel, 0.25, "wood")
    frame.add(shapes.ROD, bark, (0.045 * height, 0.045 * height, middle[2]))
    frame.rods(bark, np.array([0, 0, trunk]), tips[:10], 0.012 * height)
    albedo = log_uniform(rng, 0.08, 0.35)
    if rng.random() < 0.7:
        core = rough(rng, 0.8 * albedo, 1.8 * pixel, 0.7)
        frame.add(
            shapes.LUMP, core, np.full(3, 0.7 * radius), 0.8 * tips[:14] + 0.2 * middle - (0, 0, 0.4 * radius)
        )
    leaf = max(rng.uniform(4, 8) * pixel, 0.07 * radius)
    foliage(
        frame, Material(albedo), tips, 0.16 * radius, leaf, int(np.clip(12 * (radius / leaf) ** 2, 500, 1800))
    )
