"""Mip-mapped textures that repeat. Each holds a logarithm of albedo with a mean of 0 and a deviation of 1."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import fft, ndimage

from tilestereo.arrays import Array
from tilestereo.training.scenes.chance import log_uniform

SIDE = 256
LEVELS = 8
STEP = 1 / 20  # of the int8 in which a texel is held
VARIANTS = 12  # of each family


def fractal(rng: np.random.Generator, slope: float, stretch: float = 1, side: int = SIDE) -> Array:
    """Returns noise (side, side) of deviation 1 whose amplitude falls as the frequency to the `slope`."""
    frequency = np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side) * stretch)
    spectrum = fft.rfft2(rng.standard_normal((side, side), np.float32)) / (frequency + 1.5 / side) ** slope
    return _standardise(fft.irfft2(spectrum))


def _standardise(values: Array) -> Array:
    return np.asarray((values - values.mean()) / (values.std() + 1e-6), np.float32)


def _grain(rng: np.random.Generator) -> Array:
    """Plaster, asphalt, carpet or grass."""
    return fractal(rng, rng.uniform(0.2, 1.1))


def _clouds(rng: np.random.Generator) -> Array:
    """Stains and uneven light."""
    return fractal(rng, rng.uniform(1.2, 2.2))


def _wood(rng: np.random.Generator) -> Array:
    """Streaks, as of wood or brushed metal."""
    return fractal(rng, rng.uniform(0.7, 1.4), log_uniform(rng, 4, 25))


def _patches(rng: np.random.Generator) -> Array:
    """Regions with ragged, sharp borders."""
    first, second = (np.tanh(8 * (fractal(rng, rng.uniform(1.4, 2.2)) - rng.random())) for _ in range(2))
    return np.asarray(first + 0.6 * second + 0.2 * _grain(rng))


def _scatter(rng: np.random.Generator, radii: Array, round_share: float) -> Array:
    """Returns discs and rectangles of random greys, each lying over those before it."""
    values = np.zeros((SIDE, SIDE))
    for radius in radii:
        y, x = np.ogrid[-int(radius) : int(radius) + 1, -int(radius) : int(radius) + 1]
        inside = (
            np.hypot(x, y) <= radius
            if rng.random() < round_share
            else np.abs(y) + 0 * x <= radius * rng.random()
        )
        where = (y + rng.integers(SIDE)) % SIDE, (x + rng.integers(SIDE)) % SIDE
        values[where] = np.where(inside, rng.normal(), values[where])
    return values


def _leaves(rng: np.random.Generator) -> Array:
    """The dead leaves model."""
    radii = np.minimum(rng.uniform(2, 5) / rng.random(500) ** 0.6, 60)
    return _scatter(rng, np.sort(radii)[::-1], float(rng.choice([0, 0.5, 1])))


def _specks(rng: np.random.Generator) -> Array:
    """A few marks on a bare surface."""
    return _scatter(rng, rng.uniform(0.8, 4, int(log_uniform(rng, 15, 300))), 0.6) + 0.01 * _clouds(rng)


def _stripes(rng: np.random.Generator) -> Array:
    """Stripes or a weave, which repeat exactly."""
    wave = np.sin(np.arange(SIDE) * 2 * np.pi / rng.choice([8, 16, 32]))
    wave = np.tanh(log_uniform(rng, 0.7, 8) * (wave - rng.uniform(0, 0.8)))
    return np.asarray(wave + (rng.random() < 0.4) * wave[:, None] + rng.uniform(0.02, 0.2) * _grain(rng))


def _tiles(rng: np.random.Generator) -> Array:
    """Tiles, bricks or planks, with joints."""
    shapes = [(32, 32), (16, 16), (8, 32), (16, 32), (16, 128), (16, 256), (64, 64)]
    height, width = shapes[rng.choice(len(shapes))]
    y, x = np.mgrid[:SIDE, :SIDE]
    x = (x + (height != width) * (y // height) * (width * 3 // 8)) % SIDE
    greys = rng.normal(0, log_uniform(rng, 0.05, 0.6), (SIDE, SIDE))[y // height, x // width]
    joints = (y % height < rng.integers(1, 3)) | (x % width < rng.integers(1, 3))
    surface = _wood(rng) if width > 64 else _grain(rng)
    return np.asarray(np.where(joints, rng.choice([-1.5, -1, 1]), greys) + rng.uniform(0.05, 0.4) * surface)


def _print(rng: np.random.Generator) -> Array:
    """Lines of marks like letters, over blocks of colour."""
    letters = np.kron(fractal(rng, 0.3, side=SIDE // 2) > 0.2, np.ones((2, 2)))
    lines = np.arange(SIDE)[:, None] % 16 < rng.integers(6, 12)
    blocks = _scatter(rng, rng.uniform(15, 70, 14), 0.15)
    return np.asarray(0.6 * blocks - 2.0 * letters * lines * (_scatter(rng, rng.uniform(20, 60, 20), 0) > 0))


def _windows(rng: np.random.Generator) -> Array:
    """Rows of windows, 32 texels apart."""
    y, x = np.mgrid[:SIDE, :SIDE]
    inset = np.minimum(rng.integers(9, 20) - y % 32, rng.integers(8, 26) - x % 32)
    inset = np.minimum(inset, np.minimum(y % 32, x % 32) - 1)
    panes = rng.normal(-1.5, 0.4, (8, 8))[y // 32, x // 32]
    return np.asarray(np.where(inset > 0, panes, 0.5 * (inset == 0)) + 0.06 * _clouds(rng))


_MAKERS: dict[str, Callable[[np.random.Generator], Array]] = {
    "grain": _grain,
    "clouds": _clouds,
    "wood": _wood,
    "patches": _patches,
    "leaves": _leaves,
    "specks": _specks,
    "stripes": _stripes,
    "tiles": _tiles,
    "print": _print,
    "windows": _windows,
}
FAMILIES = (*_MAKERS, "photo")


def mip_map(values: Array) -> Array:
    """Returns int8 (texels,): the LEVELS of a texture (SIDE, SIDE), the finest first."""
    levels = [_standardise(values)]
    for _ in range(LEVELS - 1):
        level = levels[-1]
        for axis in range(2):
            level = ndimage.correlate1d(level, np.array([1, 7, 7, 1]) / 16, axis, mode="wrap")
        levels.append(level[1::2, 1::2])
    texels = np.concatenate([level.ravel() for level in levels])
    return np.asarray(np.clip(np.rint(texels / STEP), -127, 127), np.int8)


@functools.cache
def _procedural() -> Array:
    """Returns the mip maps of every family but the photographs. They are the same in every process."""
    rng = np.random.default_rng(0)
    return np.stack([mip_map(make(rng)) for make in _MAKERS.values() for _ in range(VARIANTS)])


def _cut(rng: np.random.Generator, photo: Array) -> Array:
    """Returns the logarithm of a random square of a photograph, which is mirrored if it is too small."""
    photo = np.pad(photo, [(0, max(SIDE - size, 0)) for size in photo.shape], "symmetric")
    top, left = (rng.integers(size - SIDE + 1) for size in photo.shape)
    return np.asarray(
        np.log(np.rot90(photo[top : top + SIDE, left : left + SIDE], int(rng.integers(4))) + 0.1)
    )


def texture_bank(rng: np.random.Generator, photos: list[Array]) -> Array:
    """Returns int8 (textures, texels): VARIANTS of each of the FAMILIES. Dead leaves stand in for photos."""
    bank = _procedural()
    if not photos:
        return np.concatenate([bank, bank[FAMILIES.index("leaves") * VARIANTS :][:VARIANTS]])
    cuts = np.stack([mip_map(_cut(rng, photos[rng.integers(len(photos))])) for _ in range(VARIANTS // 3)])
    return np.concatenate([bank, cuts, cuts, cuts])
