"""Generated pairs with what real ground has and benchmark pairs lack: gentle relief, cloud, sea and fill."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from scenes import Scene
from tilestereo.arrays import Array

FILL = 0  # the grey value of a collar and of no-data, which land never has

_PLAIN_DISPARITY = 9  # px: that of flat land
_CLEAR_MARGIN = 16  # px beside a cloud that do not count as clear ground
_CLOUD_GAIN = 12  # a 16-bit cloud's mean brightness over the ground's greatest
_CLOUD_SPACING = 600  # px: about the width of a cloud in `half_cloud`, and of a gap


def grey(view: Array) -> Array:
    """Returns a grey or colour view as float32 (height, width)."""
    mean: Array = np.atleast_3d(view).mean(axis=2, dtype=np.float32)
    return mean


def _smooth_noise(shape: tuple[int, ...], spacing: int, rng: np.random.Generator) -> Array:
    """Returns float32 noise of about unit variance, interpolated between samples `spacing` px apart."""
    height, width = shape
    samples = rng.standard_normal((height // spacing + 2, width // spacing + 2), np.float32)
    return cv2.resize(samples, (width, height), interpolation=cv2.INTER_CUBIC)


def _exposed(light: Array, noise: float, rng: np.random.Generator) -> Array:
    """Returns grey values as a sensor gives them: uint8 above FILL, with Gaussian noise of this sigma."""
    noisy = light + noise * rng.standard_normal(light.shape, np.float32)
    exposed: Array = noisy.round().clip(FILL + 1, 255).astype(np.uint8)
    return exposed


def draped(texture: Array, truth: Array, seed: int = 0) -> Scene:
    """Makes a pair of 8-bit views of a texture, with a given disparity and a noise of one grey value.

    Args:
        texture: An 8-bit image, grey or in colour, that is at least as large as `truth`.
        truth: (height, width), a smooth disparity in px.
    """
    rng = np.random.default_rng(seed)
    height, width = truth.shape
    rows, columns = np.indices(truth.shape)
    right = grey(texture)[:height, :width]
    left = ndimage.map_coordinates(right, [rows, columns - truth], order=5, mode="mirror")
    searched = int(truth.min()) - 4, int(truth.max()) + 4
    return Scene("draped", _exposed(left, 1, rng), _exposed(right, 1, rng), searched, truth, columns >= truth)


def ramp(shape: tuple[int, int], rise: float) -> Array:
    """Returns a disparity, (height, width), that rises evenly along each row from 0 to `rise` px."""
    return np.broadcast_to(np.linspace(0, rise, shape[1]), shape)


def hills(shape: tuple[int, int], height: float, wavelength: float) -> Array:
    """Returns a disparity, (height, width), of round hills and hollows that reach ±`height` px."""
    rows, columns = 2 * np.pi / wavelength * np.indices(shape)
    disparity: Array = height * np.sin(rows) * np.sin(columns)
    return disparity


def in_16_bits(scene: Scene) -> Scene:
    """Returns an 8-bit scene in grey uint16, with values up to 1,020 as a 10-bit sensor gives them."""
    left, right = ((4 * grey(view)).round().astype(np.uint16) for view in (scene.left, scene.right))
    return replace(scene, left=left, right=right)


def clouded(scene: Scene, share: float, in_both: bool, seed: int = 0) -> Scene:
    """Puts a bright, round cloud into a scene from `in_16_bits`. Only the clear ground keeps its truth.

    Args:
        scene: The cloudless pair.
        share: The part of a view that the cloud covers, from 0 to 1.
        in_both: Whether RIGHT sees the cloud too, at the top of the scene's range. If not, only LEFT does.
    """
    height, width = scene.left.shape
    rows, columns = np.indices((height, width))
    radius = np.sqrt(share * height * width / np.pi)
    billows = 1 + 0.1 * _smooth_noise((height, width), 12, np.random.default_rng(seed))
    light = _CLOUD_GAIN * int(scene.left.max()) * billows

    def distance(at_columns: Array) -> Array:
        """Returns how far these columns of each row are from the middle of LEFT's cloud, in px."""
        return np.asarray(np.hypot(rows - 0.3 * height, at_columns - 0.6 * width))

    left = np.where(distance(columns) < radius, light, scene.left).astype(np.uint16)
    clear = distance(columns) > radius + _CLEAR_MARGIN
    right = scene.right
    if in_both:
        shift = scene.range[1]
        shifted_light = np.roll(light, -shift, axis=1)
        right = np.where(distance(columns + shift) < radius, shifted_light, right).astype(np.uint16)
        clear &= distance(columns - scene.truth + shift) > radius + _CLEAR_MARGIN
    return replace(scene, left=left, right=right, truth=np.where(clear, scene.truth, np.nan))


def land(side: int, seed: int = 0) -> Scene:
    """Makes a square of flat land, `side` px wide, with texture at several scales, in uint8."""
    rng = np.random.default_rng(seed)
    shape = side, side + _PLAIN_DISPARITY
    light = np.full(shape, 120, np.float32)
    for spacing in 2, 6, 24:
        light += 22 * _smooth_noise(shape, spacing, rng)
    left, right = (_exposed(view, 1, rng) for view in _views(light))
    return Scene("land", left, right, (0, 31), np.broadcast_to(np.float32(_PLAIN_DISPARITY), left.shape))


def _views(ground: Array) -> list[Array]:
    """Returns what LEFT and RIGHT see of a map of flat land, which is wider than either."""
    return [ground[:, :-_PLAIN_DISPARITY], ground[:, _PLAIN_DISPARITY:]]


def _map_coordinates(plain: Scene) -> list[Array]:
    """Returns y as a column and x as a row over the map of some `land`, from -1 to 1 across LEFT."""
    side = len(plain.left)
    steps = np.arange(side + _PLAIN_DISPARITY, dtype=np.float32) * 2 / side - 1
    return [steps[:side, None], steps[None, :]]


def _covered(plain: Scene, name: str, where: Array, cover: Callable[[], Array | int]) -> Scene:
    """Returns `land` whose map is hidden where a bool array says. `cover` gives each view's values."""
    in_left, in_right = _views(where)
    return replace(
        plain,
        name=name,
        left=np.where(in_left, cover(), plain.left),
        right=np.where(in_right, cover(), plain.right),
        truth=np.where(in_left, np.nan, plain.truth),
    )


def half_sea(plain: Scene, seed: int = 1) -> Scene:
    """Floods half of some `land`, beyond a winding coast. The sea is one dark grey and the sensor's noise."""
    rng = np.random.default_rng(seed)
    y, x = _map_coordinates(plain)
    water = np.broadcast_to(np.float32(50), plain.left.shape)
    return _covered(plain, "half sea", x > 0.1 * np.sin(2 * np.pi * y), lambda: _exposed(water, 2, rng))


def half_cloud(plain: Scene, seed: int = 1) -> Scene:
    """Hides half of some `land` under scattered clouds, which are one bright grey and the sensor's noise."""
    rng = np.random.default_rng(seed)
    side = len(plain.left)
    thickness = _smooth_noise((side, side + _PLAIN_DISPARITY), _CLOUD_SPACING, rng)
    cloud = np.broadcast_to(np.float32(245), plain.left.shape)
    return _covered(plain, "half cloud", thickness > np.median(thickness), lambda: _exposed(cloud, 2, rng))


def black_collar(plain: Scene) -> Scene:
    """Keeps of some `land` a footprint that is turned by 45 degrees, which is half of it, in FILL."""
    y, x = _map_coordinates(plain)
    return _covered(plain, "black collar", abs(x) + abs(y) > 1, lambda: FILL)


def island(plain: Scene, share: float) -> Scene:
    """Keeps of some `land` a disc off its middle, with this share of its area up to 0.3, in FILL."""
    y, x = _map_coordinates(plain)
    radius = 2 * np.sqrt(share / np.pi)
    return _covered(plain, "island", np.hypot(x - 0.3, y + 0.2) > radius, lambda: FILL)
