"""From disparity to depth and 3D points, for a rectified pair of pinhole cameras."""

from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array


@dataclass(frozen=True)
class Cameras:
    """A rectified pair of pinhole cameras.

    Attributes:
        focal: The focal length along x, in pixels.
        focal_y: The focal length along y, in pixels.
        centre: The left camera's principal point (x, y), in pixels. The first pixel's centre is (0, 0).
        baseline: The distance between the cameras. Depth and points come in its unit. It is negative if
            the right view's camera is to the left of the left view's.
        doffs: The x of the right camera's principal point less that of the left, in pixels.
        unit: Of the baseline, "m" or "mm", if that is known.
        rotation: 3 x 3, from the rectified left camera's frame to the raw one's, if the frames were raw.
    """

    focal: float
    focal_y: float
    centre: tuple[float, float]
    baseline: float
    doffs: float
    unit: str | None = None
    rotation: tuple[tuple[float, float, float], ...] | None = None

    def contradict(self, nearer: str | None) -> bool:
        """Returns whether the disparities that a match found nearer, "larger" or "smaller", are further."""
        return nearer == ("smaller" if self.baseline > 0 else "larger")

    def parallax(self, disparity: Array) -> Array:
        """Returns disparity + doffs in float64, with the sign that is positive in front of the cameras."""
        shifted = disparity.astype(np.float64) + self.doffs
        return shifted if self.baseline > 0 else -shifted

    def depth(self, disparity: Array) -> Array:
        """Returns the depth along the optical axis: focal * baseline / (disparity + doffs).

        Args:
            disparity: Any shape, in pixels, with NaN for no data.

        Returns:
            float64 of the same shape, in the baseline's unit. It is NaN where the disparity is, and where
            the rays do not meet in front of the cameras.
        """
        parallax = self.parallax(disparity)
        return self.focal * abs(self.baseline) / np.where(parallax > 0, parallax, np.nan)

    def points(self, rows: Array, columns: Array, depth: Array) -> Array:
        """Returns the 3D points that some pixels of the left image show.

        Args:
            rows: (n,), each pixel's row in the whole image.
            columns: (n,), each pixel's column.
            depth: (n,), in the baseline's unit.

        Returns:
            (n, 3) float64 in the left camera's frame, the raw one's if there is one: x to the right, y down
            and z forward.
        """
        centre_x, centre_y = self.centre
        ray_x = (columns - centre_x) / self.focal
        ray_y = (rows - centre_y) / self.focal_y
        x = ray_x * depth
        y = ray_y * depth
        z = depth
        if self.rotation:  # without BLAS, whose bits depend on the processor
            return np.column_stack([row[0] * x + row[1] * y + row[2] * z for row in self.rotation])
        return np.column_stack([x, y, z])
