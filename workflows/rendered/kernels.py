"""The surface, its light, and the rays that meet it.

x and y are metres east and north of the scene's centre, and z is the height. All that is compiled is in this
one file, since Numba's cache notices an edit of no other.
"""

import math
from typing import NamedTuple, TypeVar, cast

import numba
import numpy as np

from tilestereo.arrays import Array

NOISE_PERIOD = 256  # of the table of gradients
LOT = 56  # ground samples: the side of the square in which one building may stand
TALLEST = 64  # ground samples from the ground up to any roof
BUILDING = "x y half_length half_width cos sin roof albedo"  # a lot's numbers; without a building, all are 0
SUN = 0.38, -0.55  # metres east and north for each metre up: 56 degrees high, in the south-east
GROUND, WATER, WALL, ROOF = range(4)

_FINEST_RELIEF = 14  # ground samples: the least wavelength of the ground's noise
_WAVELENGTH = 2.9  # of the mountains, over their relief
_ROUGHNESS = 0.37  # an octave's amplitude over that of the one before
_RIDGE = 0.03  # how round the ridges are, in units of the noise
_RIDGED = 3  # octaves that are folded into ridges
_RIDGE_GAIN = 1.6  # on their amplitude, which folding halves
_SHORE = 1.3  # radii of the lake over which the ground rises from it
_TEXTURE = (1.9, 0.2), (3.7, 0.2), (8.3, 0.17), (19.0, 0.15), (47.0, 0.15), (131.0, 0.2), (523.0, 0.2)
_SKY = 0.3  # the light in a shadow; the sun adds up to 1
_WATER_LIGHT = 0.07
_CLOUD_LIGHT = 1.6
_SETTLED = 0.02  # ground samples: after a Newton step this small, the error is far smaller
_MOST_STEPS = 200
_EDGE_SAMPLES = 4  # a side, in a pixel at an edge

Function = TypeVar("Function")


def compiled(function: Function) -> Function:
    """Compiles a function that Python calls."""
    return cast(Function, numba.njit(function, cache=True, fastmath=True, error_model="numpy"))


def inlined(function: Function) -> Function:
    """Compiles a helper that does not count references to arrays, which would take most of its time."""
    options = {"fastmath": True, "error_model": "numpy", "forceinline": True, "_nrt": False}
    return cast(Function, numba.njit(function, **options))


class World(NamedTuple):
    """The numbers of a scene, in metres."""

    ground_sample: float  # the scene's, which sizes its features
    pixel: float  # the view's own ground sample
    height: float
    relief: float
    lake_x: float
    lake_y: float
    lake_radius: float  # 0 for no lake
    lake_level: float
    cloud_x: float
    cloud_y: float
    cloud_z: float
    cloud_radius: float  # 0 for no cloud


@inlined
def _noise(gradients: Array, x: float, y: float) -> tuple[float, float, float]:
    """Returns Perlin's noise, within about ±0.7, and its derivatives in x and y."""
    column = math.floor(x)
    row = math.floor(y)
    u = x - column
    v = y - row
    left, right = column & (NOISE_PERIOD - 1), (column + 1) & (NOISE_PERIOD - 1)
    low, high = row & (NOISE_PERIOD - 1), (row + 1) & (NOISE_PERIOD - 1)
    # The gradient at each corner, as a complex number, and the value of that corner's plane here.
    ga, gb, gc, gd = (
        gradients[low, left],
        gradients[low, right],
        gradients[high, left],
        gradients[high, right],
    )
    a = ga.real * u + ga.imag * v
    b = gb.real * (u - 1) + gb.imag * v
    c = gc.real * u + gc.imag * (v - 1)
    d = gd.real * (u - 1) + gd.imag * (v - 1)
    s = u * u * u * (u * (6 * u - 15) + 10)
    t = v * v * v * (v * (6 * v - 15) + 10)
    twist = a - b - c + d
    blend = ga + s * (gb - ga) + t * (gc - ga) + s * t * (ga - gb - gc + gd)
    by_x = blend.real + 30 * (u * (u - 1)) ** 2 * (b - a + t * twist)
    by_y = blend.imag + 30 * (v * (v - 1)) ** 2 * (c - a + s * twist)
    return a + s * (b - a) + t * (c - a) + s * t * twist, by_x, by_y


@inlined
def _ground(world: World, gradients: Array, x: float, y: float) -> tuple[float, float, float, bool]:
    """Returns the ground's height, its slopes in x and y, and whether it is the lake."""
    z, by_x, by_y = world.height, 0.0, 0.0
    amplitude = world.relief
    wavelength = _WAVELENGTH * world.relief
    cos, sin = 0.96, 0.28
    octave = 0
    while wavelength > _FINEST_RELIEF * world.ground_sample:
        u = (cos * x + sin * y) / wavelength + 17.3 * octave + 0.1
        v = (cos * y - sin * x) / wavelength + 0.3
        value, by_u, by_v = _noise(gradients, u, v)
        gain = amplitude / wavelength
        if octave < _RIDGED:
            folded = math.sqrt(value * value + _RIDGE * _RIDGE)
            gain *= -_RIDGE_GAIN * value / folded
            value = _RIDGE_GAIN * (0.22 - folded)
        z += amplitude * value
        by_x += gain * (cos * by_u - sin * by_v)
        by_y += gain * (sin * by_u + cos * by_v)
        amplitude *= _ROUGHNESS
        wavelength /= 2
        cos, sin = 0.8 * cos - 0.6 * sin, 0.6 * cos + 0.8 * sin
        octave += 1

    radius = world.lake_radius
    u, v = x - world.lake_x, y - world.lake_y
    distance = math.sqrt(u * u + v * v) + 1e-9
    if distance >= (1.5 + _SHORE) * radius:
        return z, by_x, by_y, False
    bay, by_u, by_v = _noise(gradients, 0.8 * u / radius + 0.5, 0.8 * v / radius + 90.5)
    inland = (distance / radius + 0.5 * bay - 1) / _SHORE
    if inland <= 0:
        return world.lake_level, 0.0, 0.0, True
    if inland >= 1:
        return z, by_x, by_y, False
    weight = inland * inland * (3 - 2 * inland)
    rise = (z - world.lake_level) * 6 * inland * (1 - inland) / (_SHORE * radius)
    by_x = weight * by_x + rise * (u / distance + 0.4 * by_u)
    by_y = weight * by_y + rise * (v / distance + 0.4 * by_v)
    return world.lake_level + weight * (z - world.lake_level), by_x, by_y, False


@inlined
def _opacity(world: World, gradients: Array, x: float, y: float) -> float:
    """Returns how much light the cloud stops at a point of its layer, from 0 to 1."""
    u, v = x - world.cloud_x, y - world.cloud_y
    if u * u + v * v >= (2 * world.cloud_radius) ** 2:
        return 0.0
    u /= world.cloud_radius
    v /= world.cloud_radius
    depth = 1.2 - math.sqrt(u * u + v * v)
    for octave in range(3):
        depth += 0.5 / 2**octave * _noise(gradients, u * 2**octave + 40.5, v * 2**octave + 7.5)[0]
    depth = min(max(depth / 0.6, 0.0), 1.0)
    return depth * depth * (3 - 2 * depth)


@inlined
def _lot(world: World, lots: Array, coordinate: float) -> int:
    """Returns the row or column of the lot at a coordinate. The outermost lots are empty."""
    index = math.floor(coordinate / (LOT * world.ground_sample) + len(lots) / 2)
    return min(max(index, 0), len(lots) - 1)


@inlined
def _between_walls(position: float, lean: float, half: float) -> tuple[float, float]:
    """Returns the least and the greatest rise at which a line lies within ±`half`."""
    lean = math.copysign(max(abs(lean), 1e-12), lean)
    first, second = (-half - position) / lean, (half - position) / lean
    return min(first, second), max(first, second)


@inlined
def _building(
    world: World, lots: Array, x: float, y: float, z: float, lean_x: float, lean_y: float
) -> tuple[float, int, float, float, float]:
    """Follows a line up from a point, and finds where it last leaves a building.

    Returns:
        The rise to there, or 0; ROOF, WALL or GROUND; the face's albedo; and a wall's normal in x and y.
    """
    found = 0.0, GROUND, 0.0, 0.0, 0.0
    reach = TALLEST * world.ground_sample
    far_x, far_y = x + reach * lean_x, y + reach * lean_y
    for row in range(_lot(world, lots, min(y, far_y)), _lot(world, lots, max(y, far_y)) + 1):
        for column in range(_lot(world, lots, min(x, far_x)), _lot(world, lots, max(x, far_x)) + 1):
            if not lots[row, column, 2]:
                continue
            centre_x, centre_y, half_length, half_width, cos, sin, roof, albedo = lots[row, column]
            u, v = x - centre_x, y - centre_y
            lean_u, lean_v = cos * lean_x + sin * lean_y, cos * lean_y - sin * lean_x
            enters_u, leaves_u = _between_walls(cos * u + sin * v, lean_u, half_length)
            enters_v, leaves_v = _between_walls(cos * v - sin * u, lean_v, half_width)
            rise = min(leaves_u, leaves_v, roof - z)
            if rise <= max(enters_u, enters_v, found[0]):
                continue
            if roof - z <= min(leaves_u, leaves_v):
                found = rise, ROOF, albedo, 0.0, 0.0
            elif leaves_u < leaves_v:
                side = math.copysign(1, lean_u)
                found = rise, WALL, albedo, side * cos, side * sin
            else:
                side = math.copysign(1, lean_v)
                found = rise, WALL, albedo, -side * sin, side * cos
    return found


@inlined
def _texture(world: World, gradients: Array, x: float, y: float) -> float:
    """Returns the logarithm of the albedo's variation, which has detail from a few pixels up."""
    u, v = x / world.ground_sample, y / world.ground_sample
    total = 0.0
    for wavelength, amplitude in _TEXTURE:
        u, v = 0.8 * u + 0.6 * v + 311, 0.8 * v - 0.6 * u
        resolved = min(wavelength * world.ground_sample / (_TEXTURE[0][0] * world.pixel), 1.0)
        amplitude *= resolved**4  # finer detail would alias in a coarse view
        total += amplitude * _noise(gradients, u / wavelength, v / wavelength)[0]
    return 1.6 * total


@inlined
def _meet_ground(
    world: World, gradients: Array, ray: tuple[float, ...], z: float
) -> tuple[float, float, float, float, float, bool]:
    """Returns x, y and z where a ray meets the ground, from a guess of z, and the rest of `_ground`."""
    x0, x1, x2, y0, y1, y2 = ray
    below, above = -1e6, 1e6
    for _ in range(_MOST_STEPS):
        up = z - world.height
        height, by_x, by_y, is_lake = _ground(
            world, gradients, x0 + up * (x1 + up * x2), y0 + up * (y1 + up * y2)
        )
        step = (height - z) / max(1 - by_x * x1 - by_y * y1, 0.1)
        if abs(step) < _SETTLED * world.ground_sample:
            z += step
            break
        below, above = (z, above) if step > 0 else (below, z)
        z = z + step if below < z + step < above else (below + above) / 2
    up = z - world.height
    return x0 + up * (x1 + up * x2), y0 + up * (y1 + up * y2), z, by_x, by_y, is_lake


@inlined
def _ray(nodes: Array, down: float, across: float) -> tuple[float, ...]:
    """Interpolates a ray between the four at a block's corners, (2, 2, 6), at shares of the block's side."""

    def term(index: int) -> float:
        top = nodes[0, 0, index] + across * (nodes[0, 1, index] - nodes[0, 0, index])
        bottom = nodes[1, 0, index] + across * (nodes[1, 1, index] - nodes[1, 0, index])
        return float(top + down * (bottom - top))

    return term(0), term(1), term(2), term(3), term(4), term(5)


@inlined
def _look(
    world: World, gradients: Array, lots: Array, ray: tuple[float, ...], guess: float
) -> tuple[float, int, float, float, float, float]:
    """Returns a ray's light; a number for its face and shadow; its point's x, y and z; and the ground's z."""
    x, y, ground_z, by_x, by_y, is_lake = _meet_ground(world, gradients, ray, guess)
    x0, x1, x2, y0, y1, y2 = ray
    lean_x = x1 + 2 * x2 * (ground_z - world.height)
    lean_y = y1 + 2 * y2 * (ground_z - world.height)
    rise, face, albedo, normal_x, normal_y = _building(world, lots, x, y, ground_z, lean_x, lean_y)
    x, y, z = x + rise * lean_x, y + rise * lean_y, ground_z + rise

    sun_x, sun_y = SUN
    sun_length = math.sqrt(1 + sun_x * sun_x + sun_y * sun_y)
    if face == GROUND:
        albedo = 0.35 * math.exp(_texture(world, gradients, x, y))
        sunlight = (1 - by_x * sun_x - by_y * sun_y) / math.sqrt(1 + by_x * by_x + by_y * by_y)
    elif face == ROOF:
        albedo *= math.exp(0.5 * _texture(world, gradients, x + z, y))
        sunlight = 1.0
    else:
        albedo *= math.exp(0.5 * _texture(world, gradients, x * normal_y - y * normal_x, z))
        sunlight = normal_x * sun_x + normal_y * sun_y
    is_shaded = _building(world, lots, x, y, z, sun_x, sun_y)[0] > 1e-3
    to_cloud = world.cloud_z - z
    clear = 1 - 0.85 * _opacity(world, gradients, x + to_cloud * sun_x, y + to_cloud * sun_y)
    light = albedo * (_SKY + (0.0 if is_shaded else clear * max(sunlight, 0.0) / sun_length))
    if is_lake and face == GROUND:
        light, face = _WATER_LIGHT, WATER

    up = world.cloud_z - world.height
    cloud_x, cloud_y = x0 + up * (x1 + up * x2), y0 + up * (y1 + up * y2)
    opacity = _opacity(world, gradients, cloud_x, cloud_y)
    if opacity:
        u, v = (cloud_x - world.cloud_x) / world.cloud_radius, (cloud_y - world.cloud_y) / world.cloud_radius
        billows = _noise(gradients, 3 * u, 3 * v)[0] + 0.4 * _noise(gradients, 7 * v, 7 * u)[0]
        light += opacity * (_CLOUD_LIGHT * (1 + 0.15 * billows) - light)
    return light, 2 * face + is_shaded, x, y, z, ground_z


@compiled
def trace(world: World, gradients: Array, lots: Array, nodes: Array, light: Array, points: Array) -> None:
    """Renders a square block of pixels.

    Args:
        nodes: (2, 2, 6), the rays through the block's first pixel and through those one side further on.
            A ray is the coefficients of x and then of y, as quadratics in the height above the world's.
        light: (side, side), for the result. A pixel at an edge is the mean of many rays.
        points: (side, side, 3), for x, y and z of what each pixel's centre shows, behind any cloud.
    """
    side = len(light)
    faces = np.empty((side, side), np.int64)
    ground = np.empty((side, side))
    for row in range(side):
        for column in range(side):
            if column > 1:
                guess = 2 * ground[row, column - 1] - ground[row, column - 2]
            else:
                guess = ground[row - 1, column] if row else world.height
            ray = _ray(nodes, row / side, column / side)
            value, face, x, y, z, ground_z = _look(world, gradients, lots, ray, guess)
            light[row, column], faces[row, column], ground[row, column] = value, face, ground_z
            points[row, column, 0], points[row, column, 1], points[row, column, 2] = x, y, z

    for row in range(1, side - 1):
        for column in range(1, side - 1):
            face = faces[row, column]
            same_in_row = faces[row, column - 1] == face == faces[row, column + 1]
            if same_in_row and faces[row - 1, column] == face == faces[row + 1, column]:
                continue
            total = 0.0
            for sample in range(_EDGE_SAMPLES**2):
                down = row + (sample // _EDGE_SAMPLES + 0.5) / _EDGE_SAMPLES - 0.5
                across = column + (sample % _EDGE_SAMPLES + 0.5) / _EDGE_SAMPLES - 0.5
                ray = _ray(nodes, down / side, across / side)
                total += _look(world, gradients, lots, ray, ground[row, column])[0]
            light[row, column] = total / _EDGE_SAMPLES**2


@compiled
def surface(world: World, gradients: Array, lots: Array, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Returns at (n,) points the height, the face (GROUND, WATER or ROOF), and the ground's slope."""
    heights, faces, slopes = np.empty(len(x)), np.empty(len(x), np.int64), np.empty(len(x))
    for index in range(len(x)):
        z, by_x, by_y, is_lake = _ground(world, gradients, x[index], y[index])
        rise, face, _, _, _ = _building(world, lots, x[index], y[index], z, 0.0, 0.0)
        heights[index] = z + rise
        faces[index] = WATER if is_lake and face == GROUND else face
        slopes[index] = math.sqrt(by_x * by_x + by_y * by_y)
    return heights, faces, slopes


@compiled
def opacities(world: World, gradients: Array, x: Array, y: Array) -> Array:
    """Returns the cloud's opacity at (n,) points of its layer."""
    result = np.empty(len(x))
    for index in range(len(x)):
        result[index] = _opacity(world, gradients, x[index], y[index])
    return result
