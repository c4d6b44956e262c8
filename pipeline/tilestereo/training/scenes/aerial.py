"""Towns and open land, seen from a satellite on one date or on two."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from tilestereo.arrays import Array
from tilestereo.training.scenes import shapes
from tilestereo.training.scenes.cameras import affine
from tilestereo.training.scenes.chance import log_uniform, pick
from tilestereo.training.scenes.lights import Lighting, direction
from tilestereo.training.scenes.materials import BOTH, LEFT, RIGHT, Layer, Material, layer, rough
from tilestereo.training.scenes.scene import Frame, Scene, points
from tilestereo.training.scenes.stage import Stage
from tilestereo.training.scenes.textures import VARIANTS, fractal

SHAPE = (320, 512)
CELLS = 64  # along a side of the terrain
Ground = Callable[[Array], Array]  # takes points (n, 3) and raises them by the terrain's height


def _terrain(frame: Frame, reach: float, pixel: float, relief: float, roughness: float) -> Ground:
    """Places land out to `reach` from the origin, whose heights deviate by `relief`."""
    rng = frame.rng
    heights = relief * fractal(rng, roughness, side=CELLS)
    axis = np.linspace(-reach, reach, CELLS)
    family = pick(rng, {"clouds": 1, "patches": 2, "photo": 0.4})
    soil = rough(
        rng, rng.uniform(0.1, 0.3), pixel * rng.uniform(0.8, 1.6), log_uniform(rng, 0.08, 0.3), family
    )
    frame.add(shapes.smooth(axis, axis[:, None], heights), soil)

    def ground(places: Array) -> Array:
        cells = (places[:, 1::-1].T + reach) * (CELLS - 1) / (2 * reach)
        return np.asarray(
            places + np.outer(ndimage.map_coordinates(heights, cells, order=1, mode="nearest"), (0, 0, 1))
        )

    return ground


def _drape(
    frame: Frame, ground: Ground, material: Material, centre: Array, size: tuple[float, float], lift: float
) -> None:
    """Lays a rectangle over the terrain."""
    x, y = (
        middle + side * np.linspace(-0.5, 0.5, int(side / 12) + 2)
        for middle, side in zip(centre[:2], size, strict=True)
    )
    frame.add(
        shapes.smooth(x, y[:, None], ground(points(x, y[:, None], lift))[:, 2].reshape(len(y), -1)), material
    )


def _building(frame: Frame, pixel: float, width: float, length: float, height: float) -> None:
    """Places a building with a gabled roof, or a flat one with a parapet and things on it."""
    rng = frame.rng
    walls = Material(
        rng.uniform(0.15, 0.6), layer(rng, "windows", rng.uniform(0.1, 0.2), log_uniform(rng, 0.1, 0.6), True)
    )
    family = pick(rng, {"clouds": 3, "specks": 2, "patches": 1, "stripes": 1, "tiles": 0.5})
    roof = rough(rng, log_uniform(rng, 0.07, 0.8), 0.7 * pixel, log_uniform(rng, 0.025, 0.2), family)
    if rng.random() < 0.2:
        roof = roof._replace(gloss=log_uniform(rng, 0.1, 1), shininess=15)
    frame.add(shapes.BOX, walls, (width, length, height + 3), (0, 0, -3))
    if rng.random() < (0.85 if width < 15 else 0.15):
        rise = min(width * rng.uniform(0.12, 0.35), 5)
        frame.add(shapes.GABLE, roof, (width + 1, length + 1, rise), (0, 0, height))
        if rng.random() < 0.5:
            wing = frame.at((0.3 * width, rng.uniform(-0.2, 0.2) * length, height), np.pi / 2)
            wing.add(shapes.GABLE, roof, (0.5 * length, 0.8 * width, 0.85 * rise))
        return
    frame.add(shapes.BOX, roof, (width, length, 0.1), (0, 0, height))
    rim = roof._replace(albedo=rng.uniform(0.2, 0.7))
    sizes = [(0.5, length, 0.7)] * 2 + [(width, 0.5, 0.7)] * 2
    frame.add(
        shapes.BOX,
        rim,
        sizes,
        [(-width / 2, 0, height), (width / 2, 0, height), (0, -length / 2, height), (0, length / 2, height)],
    )
    count = rng.integers(1, 14)
    origins = points(width * rng.uniform(-0.4, 0.4, count), length * rng.uniform(-0.4, 0.4, count), height)
    frame.add(shapes.BOX, rim, rng.uniform((0.8, 0.8, 0.5), (3.5, 3.5, 2), (count, 3)), origins, variety=0.5)
    if min(width, length) > 14 and rng.random() < 0.5:
        upper = frame.at((width * rng.uniform(-0.2, 0.2), length * rng.uniform(-0.2, 0.2), height))
        _building(
            upper,
            pixel,
            width * rng.uniform(0.3, 0.6),
            length * rng.uniform(0.3, 0.6),
            height * rng.uniform(0.2, 0.7),
        )


def _trees(frame: Frame, pixel: float, places: Array, tallest: float) -> None:
    """Places a crown of several lumps above each place (n, 3)."""
    rng = frame.rng
    leaves = rough(rng, log_uniform(rng, 0.08, 0.22), pixel * rng.uniform(1.2, 2.5), rng.uniform(0.25, 0.55))
    heights = np.repeat(tallest * rng.uniform(0.45, 1, (len(places), 1)), 5, axis=0)
    origins = np.repeat(places, 5, axis=0) + heights * rng.normal(
        (0, 0, 0.42), (0.16, 0.16, 0.1), (len(heights), 3)
    )
    frame.add(shapes.LUMP, leaves, heights * rng.uniform(0.3, 0.6, (len(heights), 3)), origins, variety=0.18)


def _cars(frame: Frame, places: Array, share: float, is_same_day: bool) -> None:
    """Puts cars on a share of the places. They are low, as a true surface model leaves them out."""
    for seen_by in (BOTH,) if is_same_day else (BOTH, LEFT, RIGHT):
        taken = places[frame.rng.random(len(places)) < (share if is_same_day else share / 2)]
        frame.add(shapes.BOX, Material(0.22, seen_by=seen_by), (1.8, 4.4, 0.5), taken, variety=1)
        frame.add(
            shapes.BOX, Material(0.05, seen_by=seen_by), (1.5, 0.8, 0.55), taken + np.array([0, 0.8, 0])
        )


def _water(frame: Frame, pixel: float, centre: Array, size: tuple[float, float]) -> None:
    """Places level water, whose waves differ between the views."""
    rng = frame.rng
    for seen_by in (LEFT, RIGHT):
        waves = rough(rng, log_uniform(rng, 0.04, 0.12), pixel, log_uniform(rng, 0.01, 0.15), "wood")
        frame.add(shapes.SHEET, waves._replace(seen_by=seen_by), (*size, 1), centre)


def _block(
    frame: Frame,
    ground: Ground,
    use: str,
    centre: Array,
    size: tuple[float, float],
    pixel: float,
    tallest: float,
    is_same_day: bool,
) -> None:
    """Fills one block between the roads."""
    rng = frame.rng

    def scattered(count: float) -> Array:
        return ground(centre + rng.uniform(-0.5, 0.5, (int(count), 3)) * (*size, 0))

    def rows(across: float, along: float) -> Array:
        x, y = (
            np.arange(step - side, side - step + 1e-3, 2 * step) / 2
            for side, step in zip(size, (across, along), strict=True)
        )
        return ground(centre + points(x, y[:, None], 0))

    area, tree = size[0] * size[1], min(rng.uniform(8, 20), tallest)
    if use in ("large", "parking"):
        paving = rough(rng, log_uniform(rng, 0.08, 0.45), pixel, log_uniform(rng, 0.03, 0.15), "patches")
        _drape(frame, ground, paving, centre, size, 0.1)
    if use != "water":  # drives, paths, sheds' floors and bare soil
        marks = scattered(area * log_uniform(rng, 0.001, 0.01)) + np.array([0, 0, 0.15])
        sizes = np.exp(rng.uniform(-0.5, 2.4, (len(marks), 3)))
        frame.add(shapes.SHEET, rough(rng, 0.22, pixel, 0.1), sizes, marks, variety=0.5)
    match use:
        case "houses":
            for place in rows(rng.uniform(14, 24), rng.uniform(19, 30)):
                house = frame.at(place + rng.normal(0, (1.5, 1.5, 0)), rng.integers(2) * np.pi / 2)
                _building(house, pixel, *rng.uniform((7, 9, 2.8), (11, 16, 6)))
            _trees(frame, pixel, scattered(area * log_uniform(rng, 0.0005, 0.005)), tree)
        case "large":
            width, length = size[0] / rng.integers(1, 3), size[1] / rng.integers(1, 3)
            for place in rows(width, length):
                _building(
                    frame.at(place),
                    pixel,
                    width * rng.uniform(0.5, 0.95),
                    length * rng.uniform(0.5, 0.95),
                    log_uniform(rng, 4, tallest),
                )
        case "parking":
            bays = rows(2.7, rng.uniform(7, 10))
            frame.add(shapes.SHEET, Material(0.5), (0.15, 5, 1), bays + np.array([1.35, 0, 0.2]))
            _cars(frame, bays, rng.uniform(0.1, 0.7), is_same_day)
        case "wood":
            _trees(frame, pixel, scattered(min(area / tree**2 * rng.uniform(0.8, 2.5), 45)), tree)
        case "field":
            crop = rough(
                rng,
                rng.uniform(0.08, 0.35),
                pixel,
                log_uniform(rng, 0.03, 0.2),
                pick(rng, {"stripes": 1, "wood": 1, "patches": 2}),
            )
            _drape(frame, ground, crop, centre, size, 0.1)
        case "water":
            _water(frame, pixel, np.array([*centre[:2], scattered(20)[:, 2].max()]), size)
        case "open":
            _trees(frame, pixel, scattered(int(rng.integers(12))), tree * rng.uniform(0.2, 1))


def _lighting(rng: np.random.Generator, pixel: float, azimuth: float, change: float) -> Lighting:
    """Returns daylight, under which the albedo varies in patches by `change`."""
    return Lighting(
        ambient=rng.uniform(0.1, 0.3),
        key=rng.uniform(0.7, 1.5),
        fill=rng.uniform(0.1, 0.25),
        lamp=0,
        lamp_reach=1,
        sky=0.2,
        dapple=layer(rng, pick(rng, {"patches": 1, "clouds": 1}), pixel * log_uniform(rng, 1, 4), change),
        surroundings=Layer(),
        mirror_reach=1,
        key_direction=direction(azimuth, rng.uniform(0.55, 1.3)),
        fill_direction=direction(0, 1.55),
        lamp_position=np.zeros(3),
        shadow_centre=np.zeros(3),
        shadow_radius=0.65 * SHAPE[1] * pixel,
        shadow_side=512,
        softness=0,
    )


def _aged(rng: np.random.Generator, material: Material, change: float) -> Material:
    """Returns the material on another date."""
    grain = material.grain
    if rng.random() < (0.5 if grain.contrast > 0.3 else 0.1):  # mostly plants, which grow anew
        grain = grain._replace(texture=int(rng.integers(VARIANTS)))
    pattern = material.pattern._replace(contrast=material.pattern.contrast * rng.lognormal(0, change))
    return material._replace(albedo=material.albedo * rng.lognormal(0, change), pattern=pattern, grain=grain)


_LAND_USES: list[dict[str, float]] = [
    {"large": 5, "parking": 2.5, "houses": 1, "open": 1, "water": 0.4},
    {"houses": 6, "wood": 1.5, "large": 1, "parking": 0.7, "open": 1, "water": 0.4},
    {"field": 3, "wood": 3, "open": 2, "houses": 1, "large": 0.5, "water": 1},
]


def aerial(rng: np.random.Generator) -> Stage:
    """Returns random land from above."""
    scene = Scene(rng)
    frame = scene.at(yaw=rng.uniform(0, 6.3))
    pixel, gain = rng.uniform(0.3, 0.5), log_uniform(rng, 0.3, 2)
    reach, tallest = 0.75 * SHAPE[1] * pixel, min(30 / gain, 60)
    is_wild, is_same_day = rng.random() < 0.15, rng.random() < 0.45
    if is_wild:
        ground = _terrain(frame, reach, pixel, min(rng.uniform(2, 9) / gain, 14), rng.uniform(1.9, 2.6))
    else:
        ground = _terrain(frame, reach, pixel, log_uniform(rng, 0.15, 2), 3.2)
    uses = {"open": 3.0, "wood": rng.uniform(0, 2)} if is_wild else _LAND_USES[pick(rng, {0: 4, 1: 4, 2: 2})]
    pitch, road = rng.uniform((50, 55), (110, 130)), rng.uniform(6, 14)
    xs, ys = (np.arange(-reach - rng.uniform(0, step), reach + step, step) for step in pitch)
    for centre in points(xs, ys[:, None], 0):
        x, y, _ = np.abs(frame.axes @ centre) - 0.55 * pitch.max()
        if x < 0.55 * SHAPE[1] * pixel and y < 0.55 * SHAPE[0] * pixel:
            _block(
                frame,
                ground,
                pick(rng, uses),
                centre,
                (pitch[0] - road - 2, pitch[1] - road - 2),
                pixel,
                tallest,
                is_same_day,
            )
    if not is_wild:
        asphalt = rough(rng, log_uniform(rng, 0.08, 0.35), pixel, log_uniform(rng, 0.03, 0.12))
        for x in xs + pitch[0] / 2:
            _drape(frame, ground, asphalt, np.array([x, 0]), (road, 2 * reach), 0.12)
            frame.add(
                shapes.SHEET, Material(0.6), (0.2, 3, 1), ground(points(x, np.arange(-reach, reach, 8), 0.25))
            )
            _cars(
                frame,
                ground(points([[x - 0.3 * road], [x + 0.3 * road]], np.arange(-reach, reach, 6), 0)),
                0.08,
                False,
            )
        for y in ys + pitch[1] / 2:
            _drape(frame, ground, asphalt, np.array([0, y]), (2 * reach, road), 0.14)

    azimuth, change = rng.uniform(0, 6.3), log_uniform(rng, 0.08, 0.35)
    lighting = _lighting(rng, pixel, azimuth, 0.3 * change)
    lean = gain * pixel * rng.uniform(0, 1) + rng.normal(0, 0.12), rng.normal(0, 0.2)
    camera = affine(pixel, lean, gain, (SHAPE[1] / 2, SHAPE[0] / 2))
    other = None if is_same_day else _lighting(rng, pixel, azimuth + rng.normal(0, 0.4), 0.3 * change)
    aged = None if is_same_day else [_aged(rng, each, change) for each in scene.materials]
    return Stage(scene, camera, SHAPE, lighting, 46, rng.uniform(-20, 2), other, aged)
