"""Shades each triangle once in each pixel that it covers, and weighs it by its share of the samples."""

import math
from typing import Any

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.training.scenes.textures import LEVELS, SIDE, STEP

SAMPLES = 3  # along each side of a pixel: odd, so that one lies at its centre
MOST_TAPS = 3  # along the long axis of a pixel's footprint in a texture
Vector = tuple[float, float, float]

# The columns of a material, in the order of `materials.Material`.
ALBEDO, PATTERN, GRAIN, GLOSS, SHININESS, MIRROR, MIRROR_BLUR, TRANSPARENCY, GLOW = (
    0,
    1,
    5,
    9,
    10,
    11,
    12,
    13,
    14,
)
# The items of a lighting, in the order of `lights.Lighting`.
AMBIENT, KEY, FILL, LAMP, LAMP_REACH, SKY, DAPPLE, SURROUNDINGS, MIRROR_REACH = 0, 1, 2, 3, 4, 5, 6, 10, 14
KEY_DIRECTION, FILL_DIRECTION, LAMP_POSITION = 15, 18, 21


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _step(a: Vector, b: Vector, length: float) -> Vector:
    """Returns a + length b."""
    return a[0] + length * b[0], a[1] + length * b[1], a[2] + length * b[2]


@inline
def _unit(a: Vector) -> Vector:
    scale = 1 / math.sqrt(a[0] * a[0] + a[1] * a[1] + a[2] * a[2] + 1e-20)
    return a[0] * scale, a[1] * scale, a[2] * scale


@inline
def _vector(values: Array, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@inline
def _mix(values: Array, index: int, axis: int, weights: Vector) -> Any:
    """Returns the weighted sum over a triangle's corners."""
    return (
        values[index, 0, axis] * weights[0]
        + values[index, 1, axis] * weights[1]
        + values[index, 2, axis] * weights[2]
    )


@routine
def _weights(planes: Array, index: int, x: float, y: float) -> Vector:
    """Returns the barycentric weights of a triangle's corners at a sample."""
    a = planes[index, 0, 0] * x + planes[index, 0, 1] * y + planes[index, 0, 2]
    b = planes[index, 1, 0] * x + planes[index, 1, 1] * y + planes[index, 1, 2]
    c = planes[index, 2, 0] * x + planes[index, 2, 1] * y + planes[index, 2, 2]
    w = 1 / max(a + b + c, 1e-9)
    return a * w, b * w, c * w


@routine
def _texel(bank: Array, texture: int, level: int, u: float, v: float) -> Any:
    """Interpolates one level of a mip map, which repeats. u and v are in texels of the finest level."""
    side = SIDE >> level
    start = (SIDE * SIDE - side * side) * 4 // 3
    u, v = u * side * (1 / SIDE) - 0.5, v * side * (1 / SIDE) - 0.5
    column, row = math.floor(u), math.floor(v)
    u, v = u - column, v - row
    left, right = column & (side - 1), (column + 1) & (side - 1)
    top, bottom = start + (row & (side - 1)) * side, start + ((row + 1) & (side - 1)) * side
    upper = bank[texture, top + left] * (1 - u) + bank[texture, top + right] * u
    lower = bank[texture, bottom + left] * (1 - u) + bank[texture, bottom + right] * u
    return (upper + (lower - upper) * v) * STEP


@routine
def _layer(
    bank: Array, material: Array, at: int, uv: Vector, long_axis: Vector, size: float, taps: int
) -> Any:
    """Returns a layer's logarithm of albedo, averaged over `taps` footprints of `size` along `long_axis`."""
    texture, density, turn, contrast = int(material[at]), material[at + 1], material[at + 2], material[at + 3]
    if contrast == 0:
        return 0.0
    cosine, sine = density * math.sqrt(1 - turn * turn), density * turn
    # The blend between two levels is linear in the footprint, which spares a logarithm.
    level, footprint = 0, size * density
    while footprint >= 2 and level < LEVELS - 2:
        level, footprint = level + 1, footprint / 2
    blend = min(max(footprint - 1.3, 0.0) / 0.7, 1.0)
    taps = 1 if size * density * taps < 1 else taps
    total = 0.0
    for tap in range(taps):
        x, y, _ = _step(uv, long_axis, (tap + 0.5) / taps - 0.5)
        u, v = cosine * x + sine * y, cosine * y - sine * x
        total += (1 - blend) * _texel(bank, texture, level, u, v)
        if blend > 0:
            total += blend * _texel(bank, texture, level + 1, u, v)
    return contrast * total / taps


@routine
def _lit(moments: Array, matrix: Array, point: Vector) -> Any:
    """Returns the share of a light that reaches a point, from a variance shadow map (size, size, 2)."""
    x = matrix[0, 0] * point[0] + matrix[0, 1] * point[1] + matrix[0, 2] * point[2] + matrix[0, 3]
    y = matrix[1, 0] * point[0] + matrix[1, 1] * point[1] + matrix[1, 2] * point[2] + matrix[1, 3]
    nearness = matrix[3, 0] * point[0] + matrix[3, 1] * point[1] + matrix[3, 2] * point[2] + matrix[3, 3]
    if not (0 <= x < len(moments) - 1 and 0 <= y < len(moments) - 1):
        return 1.0
    column, row = int(x), int(y)
    x, y = x - column, y - row
    mean = square = 0.0
    for down in range(2):
        for across in range(2):
            weight = (y if down else 1 - y) * (x if across else 1 - x)
            mean += weight * moments[row + down, column + across, 0]
            square += weight * moments[row + down, column + across, 1]
    behind = max(mean - nearness - 1.0, 0.0)  # nearness is in texels
    variance = max(square - mean * mean, 1.0)
    bound = variance / (variance + behind * behind)
    return bound * bound


@routine
def _radiance(
    mesh: Any,
    planes: Array,
    index: int,
    x: float,
    y: float,
    material: Array,
    bank: Array,
    lights: Any,
    eye: Array,
) -> Any:
    """Returns the light that leaves a triangle towards the eye at a sample."""
    corners, normals, uvs, tints = mesh
    lighting, key_map, fill_map, matrices = lights
    weights = _weights(planes, index, x, y)
    point = (
        _mix(corners, index, 0, weights),
        _mix(corners, index, 1, weights),
        _mix(corners, index, 2, weights),
    )
    normal = _unit(
        (_mix(normals, index, 0, weights), _mix(normals, index, 1, weights), _mix(normals, index, 2, weights))
    )
    view = _unit(_step(_vector(eye, 0), point, -eye[3]))
    is_flat = normals[index, 0, 0] == normals[index, 1, 0] == normals[index, 2, 0]
    if is_flat and _dot(normal, view) < 0:
        normal = -normal[0], -normal[1], -normal[2]

    uv = _mix(uvs, index, 0, weights), _mix(uvs, index, 1, weights), 0.0
    weights = _weights(planes, index, x + 1, y)
    long_axis = (
        SAMPLES * (_mix(uvs, index, 0, weights) - uv[0]),
        SAMPLES * (_mix(uvs, index, 1, weights) - uv[1]),
        0.0,
    )
    weights = _weights(planes, index, x, y + 1)
    short_axis = (
        SAMPLES * (_mix(uvs, index, 0, weights) - uv[0]),
        SAMPLES * (_mix(uvs, index, 1, weights) - uv[1]),
        0.0,
    )
    long, short = math.sqrt(_dot(long_axis, long_axis)), math.sqrt(_dot(short_axis, short_axis))
    if long < short:
        long, short, long_axis = short, long, short_axis
    size = max(short, long / MOST_TAPS, 1e-9)
    taps = max(int(long / size + 0.5), 1)
    exponent = _layer(bank, material, PATTERN, uv, long_axis, size, taps)
    exponent += _layer(bank, material, GRAIN, uv, long_axis, size, taps)
    u, v = (
        (point[0] + 0.6 * point[2]) * lighting[DAPPLE + 1],
        (point[1] - 0.7 * point[2]) * lighting[DAPPLE + 1],
    )
    exponent += lighting[DAPPLE + 3] * _texel(bank, int(lighting[DAPPLE]), 0, u, v)
    albedo = min(material[ALBEDO] * tints[index] * math.exp(exponent), 1.2)

    facing = abs(_dot(normal, view))
    reflected = _step((-view[0], -view[1], -view[2]), normal, 2 * facing)
    to_key = _vector(lighting, KEY_DIRECTION)
    key = lighting[KEY] * _lit(key_map, matrices[0], point) if _dot(normal, to_key) > 0 else 0.0
    fill = lighting[FILL] * _lit(fill_map, matrices[1], point)
    to_lamp = _step(_vector(lighting, LAMP_POSITION), point, -1.0)
    lamp = lighting[LAMP] / (1 + _dot(to_lamp, to_lamp) / lighting[LAMP_REACH] ** 2)
    to_lamp = _unit(to_lamp)
    light = lighting[AMBIENT] + material[GLOW] + key * _dot(normal, to_key)
    light += fill * (0.6 + 0.4 * _dot(normal, _vector(lighting, FILL_DIRECTION)))
    light += lamp * max(0.2 + 0.8 * _dot(normal, to_lamp), 0.0)
    radiance = albedo * light

    if material[GLOSS] > 0:
        highlight = key / (1 + material[SHININESS] * (1 - _dot(reflected, to_key))) ** 2
        highlight += lamp / (1 + material[SHININESS] * (1 - _dot(reflected, to_lamp))) ** 2
        radiance += material[GLOSS] * highlight * max(1 + 0.5 * exponent, 0.0)
    if material[MIRROR] > 0:
        # What is mirrored lies a fixed way along the ray, so it has a disparity of its own.
        seen = _step(point, reflected, lighting[MIRROR_REACH])
        u = (seen[0] + 0.6 * seen[1]) * lighting[SURROUNDINGS + 1]
        v = (seen[2] + 0.3 * seen[1]) * lighting[SURROUNDINGS + 1]
        pattern = _texel(bank, int(lighting[SURROUNDINGS]), int(material[MIRROR_BLUR]), u, v)
        sky = min(max(6 * (reflected[2] - 0.25) + pattern, 0.0), 1.0)
        mirrored = 0.3 * math.exp(lighting[SURROUNDINGS + 3] * pattern) * (1 - sky) + lighting[SKY] * sky
        radiance += min(material[MIRROR] * (1 + 8 * (1 - facing) ** 4), 0.8) * mirrored  # Fresnel's rise
    return radiance


@kernel(
    "void(Tuple((f4[:,:,::1], f4[:,:,::1], f4[:,:,::1], f4[::1])), f8[:,:,::1], i4[:,::1], i4[::1],"
    " f8[:,::1], i1[:,::1], Tuple((f8[::1], f4[:,:,::1], f4[:,:,::1], f8[:,:,::1])), f8[::1], f4[:,::1])"
)
def shade(
    mesh: Any,
    planes: Array,
    owners: Array,
    material_of: Array,
    materials: Array,
    bank: Array,
    lights: Any,
    eye: Array,
    image: Array,
) -> None:
    """Paints triangles over an image, which shows through glass and at samples without a triangle.

    Args:
        mesh: The triangles' corners, normals, texture coordinates and tints, as in `scene.Mesh`.
        planes: From `raster.set_up`.
        owners: int32 (SAMPLES height, SAMPLES width): each sample's triangle, or -1.
        material_of: int32 (triangles,): rows of `materials`.
        materials: float64 (materials, columns).
        bank: int8 (textures, texels): mip maps.
        lights: The lighting, the shadow maps of its key and fill lights, and their two matrices.
        eye: float64 (4,): the centre of projection, in homogeneous coordinates.
        image: float32 (height, width).
    """
    count = SAMPLES * SAMPLES
    for row in range(image.shape[0]):
        for column in range(image.shape[1]):
            total, done = 0.0, 0
            for first in range(count):
                if done >> first & 1:
                    continue
                index = owners[row * SAMPLES + first // SAMPLES, column * SAMPLES + first % SAMPLES]
                covered = sum_x = sum_y = 0
                for down in range(SAMPLES):
                    for across in range(SAMPLES):
                        y, x = row * SAMPLES + down, column * SAMPLES + across
                        if owners[y, x] == index:
                            done |= 1 << (down * SAMPLES + across)
                            covered, sum_x, sum_y = covered + 1, sum_x + x, sum_y + y
                if index < 0:
                    total += covered * image[row, column]
                else:
                    material = materials[material_of[index]]
                    own = _radiance(
                        mesh, planes, index, sum_x / covered, sum_y / covered, material, bank, lights, eye
                    )
                    total += covered * (own + material[TRANSPARENCY] * image[row, column])
                if covered == count:
                    break
            image[row, column] = total / count
