"""An exported raster on the grid of the raw left image."""

from dataclasses import dataclass, replace

import numpy as np

from tilestereo.cameras.lattice import Lattice
from tilestereo.cameras.record import raw_georeference
from tilestereo.cameras.rectification import RawView
from tilestereo.grid import Box, Shape
from tilestereo.outputs.export.values import Values, Window, depth_factor, no_data_of
from tilestereo.outputs.rectified import Nearest, at_pixels
from tilestereo.stereo.flags import Flag
from tilestereo.storage.store.georeference import Georeference


@dataclass(frozen=True, kw_only=True)
class RawValues(Values):
    """Each raw pixel takes the nearest of the store's, so that no value is mixed across an edge.

    Depth is along the raw camera's axis.

    Attributes:
        view: How LEFT was resampled.
        to_rectified: The view's `rectified_map`.
    """

    view: RawView
    to_rectified: Lattice

    @property
    def shape(self) -> Shape:
        """The raw left image's height and width."""
        return self.view.raw_shape

    def georeference(self) -> Georeference | None:
        """Returns the raw left image's, if it had one."""
        return raw_georeference(self.reader.attributes)

    def window(self, box: Box) -> Window:
        """Returns a box of the raw image's pixels."""
        places = at_pixels(self.to_rectified, box)
        x, y = places[:2] / np.where(places[2] > 0, places[2], np.nan)
        stored = self.reader.window
        nearest = Nearest.of(x - stored.left, y - stored.top, self.reader.grid.image)
        at_any_depth = replace(self, options=replace(self.options, max_depth=None))
        rectified = Values.window(at_any_depth, nearest.source)
        no_data = no_data_of(self.layer)
        values = nearest.take(rectified.values, no_data)
        if self.cameras:
            along_x, along_y, constant = self.view.to_ray[2]
            values *= along_x * x + along_y * y + constant
            if self.options.max_depth:
                values[values > self.options.max_depth * depth_factor(self.cameras, self.options)] = np.nan
        first_band = np.atleast_3d(values)[..., 0]
        kept = np.count_nonzero(~np.isnan(first_band) & nearest.is_inside)
        flags = nearest.take(rectified.flags, Flag.NO_DATA.value)
        return Window(values, flags, replace(rectified.counts, kept=int(kept)))
