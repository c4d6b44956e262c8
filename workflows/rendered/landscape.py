"""Lays out a scene's mountains, buildings, lake and cloud, in metres from its centre."""

import math

import numpy as np

from rendered import kernels
from rendered.scene import Scene
from tilestereo.arrays import Array

# Positions and sizes, as shares of the scene's width.
_LAKE_SEARCH = 0.25  # the lake lies at the lowest place within this of the centre, in the western half
_LAKE_RADIUS = 0.09
_CLOUD = 0.22, -0.24
_CLOUD_RADIUS = 0.06
_CLOUD_DRIFT = 0.02, 0.005  # from one view to the next
_CLOUD_HEIGHT = 0.35  # above the peaks
_HIGHEST_CLOUD = 1500  # m above the peaks
_LOTS_SPAN = 1.5

_BUILT = 0.6, 0.06  # the share of the gentle lots that have a building: in the valleys, and above them
_STEEPEST_LOT = 0.45
_HALF_SIDES = 9, 19  # ground samples; when turned, a building still fits its lot
_STOREYS = 8, 30  # ground samples from the highest ground under a building to its roof
_ROOF_ALBEDO = 0.2, 0.8


class Landscape:
    """The arguments of the kernels."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        rng = np.random.default_rng(scene.seed)
        self.gradients = np.exp(2j * np.pi * rng.random((kernels.NOISE_PERIOD,) * 2))
        self.lots = np.zeros((1, 1, len(kernels.BUILDING.split())))
        numbers = [scene.ground_sample, scene.ground_sample, scene.height, scene.relief_or_default, *[0] * 8]
        self.world = kernels.World(*map(float, numbers))
        if scene.lake:
            self._add_lake()
        if scene.buildings:
            self._add_buildings(rng)

    def surface(self, x: Array, y: Array) -> list[Array]:
        """Returns the height, the face and the ground's slope, each in the shape of x and y."""
        found = kernels.surface(self.world, self.gradients, self.lots, x.flatten(), y.flatten())
        return [values.reshape(x.shape) for values in found]

    def world_in_view(self, index: int) -> kernels.World:
        """Returns the world with a view's pixel, and with the cloud where it is when that is taken."""
        scene = self._scene
        x, y = scene.width * (np.array(_CLOUD) + index * np.array(_CLOUD_DRIFT))
        above_peaks = min(_CLOUD_HEIGHT * scene.width, _HIGHEST_CLOUD)
        return self.world._replace(
            pixel=float(scene.views[index].ground_sample or scene.ground_sample),
            cloud_x=float(x),
            cloud_y=float(y),
            cloud_z=scene.height + scene.relief_or_default / 2 + above_peaks,
            cloud_radius=_CLOUD_RADIUS * scene.width * scene.cloud,
        )

    def _add_lake(self) -> None:
        """Floods a low place, and lets the ground around it slope to the shore."""
        width = self._scene.width
        x, y = width * _LAKE_SEARCH * np.array(np.meshgrid(np.linspace(-1, 0, 5), np.linspace(-1, 1, 9)))
        heights = self.surface(x, y)[0]
        lowest = heights.argmin()
        self.world = self.world._replace(
            lake_x=float(x.flat[lowest]),
            lake_y=float(y.flat[lowest]),
            lake_radius=_LAKE_RADIUS * width,
            lake_level=float(heights.flat[lowest]),
        )

    def _add_buildings(self, rng: np.random.Generator) -> None:
        """Puts a box with a flat roof on some of the lots that are dry and not steep."""
        ground_sample = self._scene.ground_sample
        count = math.ceil(_LOTS_SPAN * self._scene.side / kernels.LOT) + 2
        shape = count, count
        centres = (np.arange(count) + 0.5 - count / 2) * kernels.LOT * ground_sample
        x, y = np.meshgrid(centres, centres)
        half_length, half_width = ground_sample * rng.uniform(*_HALF_SIDES, (2, *shape))
        turn = np.exp(1j * rng.uniform(0, np.pi, shape))
        steps = [-1, 0, 1]
        outline = np.array([turn * (u * half_length + 1j * v * half_width) for u in steps for v in steps])
        heights, faces, _ = self.surface(x + outline.real, y + outline.imag)
        roof = heights.max(axis=0) + ground_sample * rng.uniform(*_STOREYS, shape)
        albedo = rng.uniform(*_ROOF_ALBEDO, shape)
        is_gentle = np.ptp(heights, axis=0) < _STEEPEST_LOT * 2 * np.hypot(half_length, half_width)
        share = np.where(heights.mean(axis=0) <= np.median(heights), *_BUILT)
        is_built = is_gentle & (faces == kernels.GROUND).all(axis=0) & (rng.random(shape) < share)
        lots = np.dstack([x, y, half_length, half_width, turn.real, turn.imag, roof, albedo])
        self.lots = np.pad((lots * is_built[..., None])[1:-1, 1:-1], [(1, 1), (1, 1), (0, 0)])
