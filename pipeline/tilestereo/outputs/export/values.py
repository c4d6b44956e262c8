"""The values of an exported raster, for any window."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.lattice import Lattice
from tilestereo.errors import InputError
from tilestereo.grid import Box, Shape
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.matches import matches
from tilestereo.outputs.export.options import MILLIMETRES, ExportOptions
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.stereo.plan import View
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.layers import Layer

_PARALLAX_NOISE = 2  # px by which a point at infinity may seem to lie behind the cameras
_MOST_FAR_BEHIND = 0.2  # the share of the points that false matches may put further behind


class Window(NamedTuple):
    """One window of an exported raster."""

    values: Array  # (y, x) with the no-data value where a pixel is left out; or (y, x, band)
    flags: Array  # (y, x), as the store has them
    counts: Counts


@dataclass(frozen=True)
class Values:
    """An exported raster. That of a match's points is their depth. It is cheap to send to a worker.

    Attributes:
        reader: The store.
        options: What to export, checked against the store.
        layer: The raster's type and no-data value.
        cameras: A match's, for depth and points.
        surface: A surface model's heights.
        maps: For `matches`, from each view to its raw image, if they were resampled.
    """

    reader: StoreReader
    options: ExportOptions
    layer: Layer
    cameras: Cameras | None = None
    surface: Surface | None = None
    maps: Mapping[View, Lattice] = field(default_factory=dict)

    @property
    def shape(self) -> Shape:
        """The raster's height and width."""
        return self.reader.grid.shape

    def georeference(self) -> Georeference | None:
        """Returns the raster's CRS and transform, if it has any."""
        return self.reader.georeference()

    def window(self, box: Box) -> Window:
        """Returns a box of the raster, or raises InputError if the store is damaged there."""
        layers = self.reader.layers(box)
        flags = layers["flags"]
        if self.options.content == "flags":
            return Window(flags, flags, Counts(kept=flags.size))
        if self.cameras:
            return depth_window(layers, self.cameras, self.options)
        kept = self.options.kept(layers)
        counts = Counts(kept=int(np.count_nonzero(kept)))
        if self.options.content == "asp":
            bands = np.dstack([_negated(layers["disparity"]), self._vertical_offset(box, layers), kept])
            return Window(np.where(kept[..., None], bands, 0), flags, counts)
        if self.options.content == "matches":
            disparity = np.where(kept, layers["disparity"], np.nan)
            return Window(matches(self.reader, self.maps, box, disparity), flags, counts)
        if self.surface:  # a cell without a height may still have a count, say
            kept |= np.isnan(layers["height"])
        return Window(np.where(kept, self._unmasked(box, layers), no_data_of(self.layer)), flags, counts)

    def _unmasked(self, box: Box, layers: dict[str, Array]) -> Array:
        """Returns (y, x) values for all the pixels of a box."""
        content = self.options.content
        if content == "vertical-offset":
            return self._vertical_offset(box, layers)
        if content == "hillshade":
            assert self.surface is not None
            return hillshade(self.surface.heights(box.grown(1, 1)), self.surface.cell)
        return _negated(layers[content]) if self.options.sign == "x+d" else layers[content]

    def _vertical_offset(self, box: Box, layers: dict[str, Array]) -> Array:
        """Returns a box's vertical offsets, as (y, x) float32 in pixels."""
        return self.reader.vertical_offset(box.slices, layers["disparity"]).astype(np.float32)


def no_data_of(layer: Layer) -> float:
    """Returns what stands for a pixel that is left out: NaN or, in whole numbers, the layer's fill value."""
    return np.nan if np.dtype(layer.dtype).kind == "f" else int(layer.fill)


def _negated(disparity: Array) -> Array:
    """Returns the disparity in the sign x + d. Unlike a unary minus, the subtraction gives no -0.0."""
    return 0 - disparity


def depth_window(layers: dict[str, Array], cameras: Cameras, options: ExportOptions) -> Window:
    """Returns float32 depth, NaN where it is left out, from a match's (y, x) layers by name."""
    kept = options.kept(layers)
    depth = cameras.depth(np.where(kept, layers["disparity"], np.nan))
    parallax = cameras.parallax(layers["disparity"])
    counts = Counts(
        in_front=int(np.count_nonzero(depth > 0)),
        behind=int(np.count_nonzero(kept & (parallax < 0))),
        far_behind=int(np.count_nonzero(kept & (parallax < -_PARALLAX_NOISE))),
    )
    depth[depth > (options.max_depth or np.finfo(np.float32).max)] = np.nan
    counts.kept = int(np.count_nonzero(depth > 0))
    return Window((depth * depth_factor(cameras, options)).astype(np.float32), layers["flags"], counts)


def depth_factor(cameras: Cameras, options: ExportOptions) -> int:
    """Returns the file's units of depth in one of the baseline's, or raises InputError if in doubt."""
    if options.content != "depth-mm":
        return 1
    unit = options.baseline_unit or cameras.unit
    if unit is None:
        raise InputError(
            f"millimetres need the unit of the baseline, which is {abs(cameras.baseline):g}: "
            "give --baseline-unit as m, cm or mm"
        )
    if cameras.unit not in (None, unit):
        raise InputError(
            f"the calibration's baseline is {abs(cameras.baseline):g} {cameras.unit}, not {unit}: "
            "leave out --baseline-unit, or give --baseline with it"
        )
    return MILLIMETRES[unit]


def check_in_front(counts: Counts, cameras: Cameras) -> None:
    """Raises InputError if more of a whole image's points lie behind the cameras than noise explains."""
    points = counts.in_front + counts.behind
    if counts.behind > counts.in_front or counts.far_behind > _MOST_FAR_BEHIND * points:
        sign = "negative" if cameras.baseline > 0 else "positive"
        raise InputError(
            f"{100 * counts.behind / points:.0f} % of the points lie behind the cameras, since "
            f"disparity + doffs is {sign}: LEFT and RIGHT may be swapped, or --doffs is missing or wrong"
        )
