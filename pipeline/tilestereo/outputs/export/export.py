"""Writing one layer of a store, or its point cloud, as a file for another tool."""

from collections.abc import Callable

from tilestereo.cameras.rectification import raw_map, rectified_map
from tilestereo.outputs.export.cameras import is_inside_out, resolve_cameras
from tilestereo.outputs.export.contents import checked_options, exported_layer
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.geotiff import geotiff_pieces
from tilestereo.outputs.export.headers import tiff_header
from tilestereo.outputs.export.map_points import map_point_pieces
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.outputs.export.parts import PartedFile, Piece
from tilestereo.outputs.export.png import CODES_PER_UNIT, misfit_warning
from tilestereo.outputs.export.points import point_pieces
from tilestereo.outputs.export.raw_grid import RawValues
from tilestereo.outputs.export.strips import pfm_pieces, png_pieces
from tilestereo.outputs.export.values import Values, check_in_front, depth_factor
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.left_image import open_left_image
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.rectified import raw_views
from tilestereo.outputs.workers import Workers
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.paths import Location
from tilestereo.storage.projection import crs_name

TASK_MODULES = (__name__,)  # which imports all that the tasks need


def values_of(
    reader: StoreReader, options: ExportOptions, warn: Callable[[str], None]
) -> tuple[Values, str | None]:
    """Returns the raster that is to be exported, and the name of any calibration that its cameras came from.

    The arguments are those of `Export`.
    """
    options = checked_options(options, reader)
    cameras = None
    file = None
    if options.needs_cameras:
        cameras, file = resolve_cameras(options, reader, warn)
        depth_factor(cameras, options)  # refuses an unknown or a contradicted unit
    surface = Surface.of_store(reader) if options.is_surface_model else None
    views = raw_views(reader)
    maps = {name: raw_map(view).lattice for name, view in views.items() if options.content == "matches"}
    parts = reader, options, exported_layer(reader, options.content), cameras, surface, maps
    if views and options.is_on_raw_grid:
        return RawValues(*parts, view=views["left"], to_rectified=rectified_map(views["left"])), file
    return Values(*parts), file


def judge_depth(values: Values, counts: Counts, warn: Callable[[str], None]) -> None:
    """Raises InputError, or warns, if all of a raster of depth shows that its cameras are the wrong ones."""
    if values.cameras is None:
        return
    check_in_front(counts, values.cameras)
    if is_inside_out(values.cameras, values.reader):
        warn("the occlusions show that this depth is inside out: are the views swapped?")


class Export:
    """One export of one store, which goes window by window.

    Whatever can be refused without reading a chunk is refused on construction, with InputError.

    Args:
        reader: The store.
        options: What to export.
        warn: Called with the text of each warning.

    Attributes:
        values: The raster that is exported.
    """

    def __init__(self, reader: StoreReader, options: ExportOptions, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.values, self._calibration_file = values_of(reader, options, warn)
        options = self.values.options

        self._left_image: RgbImage | None = None
        if options.content == "points" and options.needs_cameras:
            self._left_image = open_left_image(
                reader, options.left, lambda reason: warn(f"the points have no colour, since {reason}")
            )

    def write(self, file: Location, workers: Workers) -> str:
        """Writes `file`, whole or not at all, and returns a phrase that says what it holds.

        Raises:
            InputError: The store is damaged, its values do not fit the format, or most of its points lie
                behind the cameras.
            RunError: The file cannot be written.
        """
        with PartedFile(file, workers) as parted:
            workers.require([self.values.reader])
            pieces, counts = self._pieces(parted, workers)
            self._judge(file, counts)
            parted.join(pieces)
        return self._description(counts)

    def _pieces(self, file: PartedFile, workers: Workers) -> tuple[list[Piece], Counts]:
        """Encodes the windows in the file's format."""
        values = self.values
        options = values.options
        if options.content == "points":
            if values.surface:
                return map_point_pieces(file, values, workers)
            return point_pieces(file, values, self._left_image, workers)
        if options.suffix == ".pfm":
            return pfm_pieces(file, values)
        if options.suffix == ".png":
            return png_pieces(file, values)
        return geotiff_pieces(file, values, tiff_header(values))

    def _judge(self, file: Location, counts: Counts) -> None:
        """Raises InputError, or warns, for what only the whole image shows."""
        judge_depth(self.values, counts, self._warn)
        if misfit := misfit_warning(counts, self.values.options.content):
            self._warn(misfit)
        if counts.kept == counts.outside:
            self._warn(f"{file} is empty: every pixel is masked or has no data")

    def _description(self, counts: Counts) -> str:
        """Returns a phrase that says what the file holds."""
        height, width = self.values.shape
        percent = 100 * (counts.kept - counts.outside) / (height * width)
        share = f"{self.values.options.content} for {percent:.1f} %"
        if surface := self.values.surface:
            crs = crs_name(str(surface.place.crs))
            return f"{share} of the cells, in {crs}; heights are above {surface.datum}"
        source = f", with the cameras of {self._calibration_file}" if self._calibration_file else ""
        return f"{share} of the pixels{source}{self._scale()}"

    def _scale(self) -> str:
        """Returns a phrase on the scale of depth in a PNG, which RGB-D tools would take for millimetres."""
        options = self.values.options
        if (options.content, options.suffix) != ("depth", ".png"):
            return ""
        assert self.values.cameras
        unit = self.values.cameras.unit or "the baseline's unit"
        return (
            f"; it holds {CODES_PER_UNIT['depth']} times the depth in {unit}, "
            "whereas --layer depth-mm holds millimetres"
        )
