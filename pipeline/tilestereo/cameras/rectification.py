"""How a rectified pair follows from two raw images. A run's plan and its store hold this."""

import functools
from collections.abc import Mapping
from typing import Self

import numpy as np
import xxhash
from pydantic import BaseModel, ConfigDict

from tilestereo.arrays import Array
from tilestereo.cameras.lattice import Lattice, RawMap
from tilestereo.cameras.lens import Lens, Matrix
from tilestereo.grid import Shape
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.stereo.plan import View

# A map's nodes are rounded to this part of a pixel, so that a library's last bits change no result.
_NODE_STEPS = 1024


class RawView(BaseModel):
    """One rectified view, and the raw image that it is resampled from."""

    model_config = ConfigDict(frozen=True)

    shape: Shape  # of the rectified image
    raw_shape: Shape
    lens: Lens
    # Takes a rectified pixel (x, y, 1) to its ray in the raw camera's frame. With a calibration, the ray
    # times the rectified depth is the point.
    to_ray: Matrix

    def to_raw(self, pixels: Array) -> Array:
        """Returns where (2, n) rectified pixels lie in the raw image, both as x and y."""
        return self.lens.project(np.array(self.to_ray) @ np.vstack([pixels, np.ones(pixels.shape[1])]))

    def to_rectified(self, pixels: Array) -> Array:
        """Returns (3, n): raw pixels in homogeneous coordinates, which stay smooth out to a fisheye's rim."""
        return np.asarray(np.linalg.solve(np.array(self.to_ray), np.eye(3)) @ self.lens.rays(pixels))


@functools.lru_cache(maxsize=16)
def raw_map(view: RawView) -> RawMap:
    """Returns the map from a rectified view to its raw image. The frames of one rig share it."""
    lattice = Lattice.of(lambda pixels: np.rint(view.to_raw(pixels) * _NODE_STEPS) / _NODE_STEPS, view.shape)
    return RawMap(lattice, view.raw_shape)


@functools.lru_cache(maxsize=4)
def rectified_map(view: RawView) -> Lattice:
    """Returns the map from a raw image to its rectified view, in homogeneous coordinates."""
    return Lattice.of(view.to_rectified, view.raw_shape)


class Rectification(BaseModel):
    """A pair's rectified views and cameras.

    Attributes:
        shapes: Of the rectified images.
        views: Empty for images that are rectified as they are.
        cameras: The rectified cameras, or None without a calibration.
    """

    model_config = ConfigDict(frozen=True)

    shapes: dict[View, Shape]
    views: dict[View, RawView] = {}
    cameras: Cameras | None = None

    @classmethod
    def of(cls, views: Mapping[View, RawView], cameras: Cameras | None = None) -> Self:
        """Returns the rectification that resamples both views."""
        shapes = {name: view.shape for name, view in views.items()}
        return cls(shapes=shapes, views=dict(views), cameras=cameras)

    @property
    def folder(self) -> str:
        """The rectified pair's part of scratch. It is named by the maps, so that a key has one content."""
        if not self.views:
            return ""
        digest = xxhash.xxh3_64(str(self.shapes).encode())
        for view in self.views.values():
            digest.update(np.nan_to_num(raw_map(view).lattice.nodes).tobytes())
        return f"rectified-{digest.hexdigest()}"
