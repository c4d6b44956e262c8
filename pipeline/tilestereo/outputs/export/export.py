"""Writing one layer of a store, or its point cloud, as a file for another tool."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.errors import InputError
from tilestereo.grid import Box
from tilestereo.outputs.export.cameras import is_inside_out, resolve_cameras
from tilestereo.outputs.export.contents import checked_options, exported_layer
from tilestereo.outputs.export.headers import no_data_of, tiff_header
from tilestereo.outputs.export.map_points import write_map_points
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.outputs.export.png import png_codes
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.left_image import open_left_image
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.target import writing
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.storage.images import writers
from tilestereo.storage.images.raster import Reader
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.paths import Location
from tilestereo.storage.projection import crs_name

Chunks = Iterator[tuple[Slices, Array]]  # each chunk's window, with its values
FlaggedChunks = Iterator[tuple[Slices, Array, Array]]  # the same, with its flags too

_CAMERA_AXES = "x right, y down, z forward from the left camera"

_PARALLAX_NOISE = 2  # px by which a point at infinity may seem to lie behind the cameras
_MOST_FAR_BEHIND = 0.2  # the share of the points that false matches may put further behind


class Export:
    """One export of one store, which streams it chunk by chunk.

    Whatever can be refused without reading a chunk is refused on construction, with InputError.

    Args:
        store: A complete store.
        options: What to export.
        warn: Called with the text of each warning.
        own_calibration: The pair's calibration file, if a batch knows it. Else it is sought beside the image.
    """

    def __init__(
        self,
        store: Location,
        options: ExportOptions,
        warn: Callable[[str], None],
        own_calibration: Location | None = None,
    ) -> None:
        self._warn = warn
        self._reader = StoreReader(store)
        self._options = options = checked_options(options, self._reader)
        self._layer = exported_layer(self._reader, options.content)
        self._surface = Surface.of_store(self._reader) if options.is_surface_model else None
        self._shape = self._reader.grid.shape
        self._pixels_written = 0

        self._calibration_file: Location | None = None
        self._cameras: Cameras | None = None
        if options.needs_cameras:
            self._cameras, self._calibration_file = resolve_cameras(
                options, self._reader, own_calibration, warn
            )

        self._left_image: RgbImage | None = None
        if options.content == "points" and options.needs_cameras:
            self._left_image = open_left_image(
                self._reader, options.left, lambda reason: warn(f"the points have no colour, since {reason}")
            )

    def write(self, file: Path) -> str:
        """Writes `file`, whole or not at all, and returns a phrase that says what it holds.

        Raises:
            InputError: The store is damaged, its values do not fit the format, or most of its points lie
                behind the cameras.
            RunError: The file cannot be written.
        """
        with writing(file) as partial:
            if self._surface and self._options.content == "points":
                chunks = ((window, layers, self._kept(layers)) for window, layers in self._reader.chunks())
                write_map_points(partial, self._options.suffix, self._surface, chunks)
            elif self._options.suffix == ".ply":
                self._write_ply(partial)
            elif self._options.suffix == ".pfm":
                self._write_pfm(partial)
            elif self._options.suffix == ".png":
                self._write_png(partial)
            else:
                self._write_tiff(partial)
        if not self._pixels_written:
            self._warn(f"{file} is empty: every pixel is masked or has no data")
        if self._cameras and is_inside_out(self._cameras, self._reader):
            self._warn("the occlusions show that this depth is inside out: are the views swapped?")
        percent = 100 * self._pixels_written / self._reader.grid.image.area
        if self._surface:
            return (
                f"{self._options.content} for {percent:.1f} % of the cells, "
                f"in {crs_name(str(self._surface.place.crs))}; heights are above {self._surface.datum}"
            )
        description = f"{self._options.content} for {percent:.1f} % of the pixels"
        if self._calibration_file:
            description += f", with the cameras of {self._calibration_file}"
        return description

    def _write_pfm(self, path: Path) -> None:
        """Writes the layer as float32 in Middlebury's format."""
        writers.write_pfm(path, writers.Raster(self._shape, (self._options.content,)), self._chunks())

    def _write_png(self, path: Path) -> None:
        """Writes a layer of 8 bits as it is, or any other as KITTI's 16-bit codes."""
        content = self._options.content
        if self._layer.dtype == "uint8":
            dtype = "uint8"
            chunks = self._chunks()
        else:
            dtype = "uint16"
            chunks = png_codes(self._flagged_chunks(), content, self._leave_out)
        writers.write_png(path, writers.Raster(self._shape, (content,), dtype), chunks)

    def _leave_out(self, pixels: int, reason: str) -> None:
        """Notes that the format could not hold some pixels that were counted as written."""
        self._pixels_written -= pixels
        self._warn(reason)

    def _write_tiff(self, path: Path) -> None:
        """Writes a plain tiled TIFF for Ames Stereo Pipeline, or else a cloud-optimised GeoTIFF."""
        write = writers.write_tiff if self._options.content == "asp" else writers.write_cog
        write(path, tiff_header(self._reader, self._options, self._layer), self._chunks())

    def _write_ply(self, path: Path) -> None:
        """Writes a point for each pixel that has a depth, in colour if there is a left image."""
        with contextlib.ExitStack() as files:
            vertex_type = writers.VERTEX
            read_colours = None
            if self._left_image is not None:
                vertex_type = writers.COLOURED_VERTEX
                read_colours = files.enter_context(self._left_image.by_window(path.parent))
            batches = (self._vertices(window, depth, read_colours) for window, depth in self._chunks())
            writers.write_ply(path, vertex_type, batches, _CAMERA_AXES)

    def _vertices(self, window: Slices, depth: Array, read_colours: Reader | None) -> Array:
        """Returns one chunk's PLY vertices, which have colours if `read_colours` is given."""
        assert self._cameras is not None
        rows, columns = np.nonzero(depth > 0)
        vertices = np.empty(len(rows), writers.VERTEX if read_colours is None else writers.COLOURED_VERTEX)
        vertices["point"] = self._cameras.points(
            rows + window[0].start, columns + window[1].start, depth[rows, columns]
        )
        if read_colours is not None:
            vertices["colour"] = read_colours(*window)[rows, columns]
        return vertices

    def _chunks(self) -> Chunks:
        """Returns an iterator over the chunks of the raster that is exported."""
        return ((window, values) for window, values, _ in self._flagged_chunks())

    def _flagged_chunks(self) -> FlaggedChunks:
        """Returns `_chunks` with the store's flags. The raster of a point cloud is its depth."""
        if self._options.needs_cameras:
            return self._depth_chunks()
        return (
            (window, self._chunk_values(window, layers), layers["flags"])
            for window, layers in self._reader.chunks()
        )

    def _chunk_values(self, window: Slices, layers: dict[str, Array]) -> Array:
        """Returns one chunk of any raster but depth, and counts the pixels that are kept.

        Returns:
            The flags as they are stored; for `asp`, (3, y, x) with 0 where a pixel is left out; for any
            other content, (y, x) with the no-data value there.
        """
        content = self._options.content
        if content == "flags":
            self._pixels_written += layers["flags"].size
            return layers["flags"]
        kept = self._kept(layers)
        if content == "asp":
            bands = np.stack([_negated(layers["disparity"]), self._vertical_offset(window, layers), kept])
            return np.where(kept, bands, 0)
        if content == "vertical-offset":
            values = self._vertical_offset(window, layers)
        elif content == "hillshade":
            assert self._surface is not None
            values = hillshade(self._surface.heights(Box.of_slices(window).grown(1, 1)), self._surface.cell)
        elif self._options.sign == "x+d":
            values = _negated(layers[content])
        else:
            values = layers[content]
        if self._surface:  # a cell without a height may still have a count, say
            kept |= np.isnan(layers["height"])
        return np.where(kept, values, no_data_of(self._layer))

    def _kept(self, layers: dict[str, Array]) -> Array:
        """Returns which pixels of a chunk are kept, as (y, x) bool, and counts them."""
        kept = self._options.kept(layers)
        self._pixels_written += int(np.count_nonzero(kept))
        return kept

    def _vertical_offset(self, window: Slices, layers: dict[str, Array]) -> Array:
        """Returns one chunk's vertical offsets, as (y, x) float32 in pixels."""
        return self._reader.vertical_offset(window, layers["disparity"]).astype(np.float32)

    def _depth_chunks(self) -> FlaggedChunks:
        """Yields each chunk's depth as (y, x) float32, NaN where left out, and counts the pixels kept.

        Raises:
            InputError: After the last chunk, if more points lie behind the cameras than noise explains.
        """
        assert self._cameras is not None
        max_depth = self._options.max_depth or np.finfo(np.float32).max
        in_front = 0
        behind = 0
        far_behind = 0
        for window, layers in self._reader.chunks():
            kept = self._options.kept(layers)
            depth = self._cameras.depth(np.where(kept, layers["disparity"], np.nan))
            in_front += int(np.count_nonzero(depth > 0))
            parallax = self._cameras.parallax(layers["disparity"])
            behind += int(np.count_nonzero(kept & (parallax < 0)))
            far_behind += int(np.count_nonzero(kept & (parallax < -_PARALLAX_NOISE)))
            depth[depth > max_depth] = np.nan
            self._pixels_written += int(np.count_nonzero(depth > 0))
            yield window, depth.astype(np.float32), layers["flags"]
        if behind > in_front or far_behind > _MOST_FAR_BEHIND * (in_front + behind):
            sign = "negative" if self._cameras.baseline > 0 else "positive"
            raise InputError(
                f"{100 * behind / (in_front + behind):.0f} % of the points lie behind the cameras, since "
                f"disparity + doffs is {sign}: LEFT and RIGHT may be swapped, or --doffs is missing or wrong"
            )


def _negated(disparity: Array) -> Array:
    """Returns the disparity in the sign x + d. Unlike a unary minus, the subtraction gives no -0.0."""
    return 0 - disparity
