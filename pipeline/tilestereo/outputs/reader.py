"""Reading a complete store, with every chunk checked against its checksum."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.datasets.manifest import Item, Pair
from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid, Shape
from tilestereo.satellite.layers import KIND as DSM
from tilestereo.stereo.ingest import offset_grid
from tilestereo.storage.paths import Location, location
from tilestereo.storage.probes import VisibilityProbe, of_file
from tilestereo.storage.store import georeference
from tilestereo.storage.store.layers import CHUNK, Layer
from tilestereo.storage.store.store import SURVEY, Store, listed_layers, unless_unreadable

_MAIN_LAYERS = {"match": "disparity", DSM: "height"}  # of each kind of store that can be read


def kind_of(attributes: Mapping[str, Any]) -> str:
    """Returns which pipeline made the store with these attributes. One that does not say is a match's."""
    kind: str = attributes.get("kind") or attributes.get("plan", {}).get("kind", "match")
    return kind


def is_surface_model(store: Location) -> bool:
    """Returns whether there is a store of `dsm` at this place, finished or not."""
    return kind_of(Store(store).attributes() or {}) == DSM


def mosaic(grid: Grid, read_chunk: Callable[[int], Array], box: Box) -> Array:
    """Returns a box within a grid's image, from the chunks that it touches."""
    values = None
    for chunk in grid.touching(box):
        core = grid.core(chunk)
        whole = read_chunk(chunk)
        if core == box:
            return whole
        if values is None:
            values = np.empty(box.shape, whole.dtype)
        part = core.clipped(box)
        values[part.within(box)] = whole[part.within(core)]
    assert values is not None
    return values


class StoreReader:
    """Reads a complete store. It raises InputError for an unfinished one, and for any damage that it meets.

    It is cheap to send to a worker.

    Attributes:
        path: The store's folder.
        attributes: The store's attributes.
        is_surface_model: Whether `dsm` made it, and not `match`.
        grid: The layers' pixels, cut into the store's chunks.
        layer_names: The layers that the store has.
        main_layer: `disparity`, or a surface model's `height`.
        own_calibration: The pair's calibration file, if a batch knows it.
    """

    portable = True  # whether another process can read it
    own_calibration: Location | None = None

    def __init__(self, path: Location, own_calibration: Location | None = None) -> None:
        self.own_calibration = own_calibration
        self._describe(path, Store(path).checked_attributes())
        self._store = Store(path.absolute())  # a worker has another working directory
        self.grid = self._grid()
        self._checksums = self._store.checksums()  # uint32 (chunk, layer)

    def _describe(self, path: Location, attributes: Mapping[str, Any]) -> None:
        """Takes in what the attributes say, and refuses any but a finished match or surface model."""
        self.path = path
        self.attributes = attributes
        self._kind = kind_of(self.attributes)
        if self._kind not in _MAIN_LAYERS:
            raise InputError(
                f"{path} holds the result of {self._kind}, not a match or a surface model: "
                "open it with xarray or zarr"
            )
        if not self.attributes["complete"]:
            command = f"{self._kind} command" if "plan" in self.attributes else "command"
            raise InputError(f"{path} is unfinished: run the same {command} again to finish it")
        self.is_surface_model = self._kind == DSM
        self.main_layer = _MAIN_LAYERS[self._kind]
        self.layer_names = listed_layers(attributes)

    @property
    def left_shape(self) -> Shape:
        """The height and the width of all of a match's LEFT."""
        height, width = self.attributes["inputs"]["left"]["shape"]
        return height, width

    @property
    def window(self) -> Box:
        """The pixels of LEFT that a match's layers cover: all, unless it was given a window."""
        given = self.attributes.get("window")
        return Box.of_window(*given) if given else Box(0, 0, *self.left_shape)

    def _grid(self) -> Grid:
        """Returns the store's chunks, whose size a surface model chooses for itself."""
        if not self.is_surface_model:
            return Grid(self.window.shape, (CHUNK, CHUNK))
        with unless_unreadable():
            array = self._store.array(self.main_layer)
            return Grid((array.shape[0], array.shape[1]), (array.chunks[0], array.chunks[1]))
        raise self._damage_error(f"its {self.main_layer}")

    def _damage_error(self, what: str) -> InputError:
        """Returns the error for a part of the store that is lost or damaged."""
        return InputError(
            f"{self.path} has lost or damaged {what}: run the same {self._kind} command again to repair it"
        )

    def layer(self, name: str) -> Layer:
        """Returns one of the store's layers as it was declared."""
        with unless_unreadable():
            return self._store.layer(name)
        raise self._damage_error(f"its {name}")

    def chunk(self, name: str, chunk: int) -> Array:
        """Returns one chunk of a layer as (y, x), or raises InputError if it is lost or damaged."""
        if self._checksums is None:
            raise self._damage_error("its checksums")
        core = self.grid.core(chunk)
        values = self._store.read(name, core.slices, self._checksums[chunk, self.layer_names.index(name)])
        if values is None:
            checksums = self._store.checksums()
            if checksums is not None and not np.array_equal(checksums, self._checksums):
                raise InputError(f"{self.path} has been replaced since it was opened: open it again")
            raise self._damage_error(f"the {name} chunk at {core}")
        return values

    def windows(self) -> list[Box]:
        """Returns the windows of `CHUNK` pixels a side that cover the layers, in raster order."""
        return self.grid.image.cut((CHUNK, CHUNK))

    def read(self, name: str, box: Box) -> Array:
        """Returns any box of a layer as (y, x)."""
        return mosaic(self.grid, partial(self.chunk, name), box)

    def layers(self, box: Box) -> dict[str, Array]:
        """Returns a box of every layer by name, so damage to any is noticed whether or not it is used."""
        return {name: self.read(name, box) for name in self.layer_names}

    def probes(self) -> list[VisibilityProbe]:
        """Returns a probe that a worker sees this store."""
        return [of_file(self._store.path / "zarr.json")]

    def verify(self) -> None:
        """Reads every chunk, and raises InputError if one is lost or damaged."""
        for window in self.windows():
            self.layers(window)

    @cached_property
    def _offset_grid(self) -> Array:
        """The survey's grid of vertical offsets over RIGHT, or zeros if the run had no survey."""
        if "survey" not in self.attributes["run"]:
            return np.zeros((2, 2))
        grid = self._store.get(f"{SURVEY}/vertical_offset")
        if grid is None:
            raise self._damage_error("its vertical offset")
        return grid

    def vertical_offset(self, window: Slices, disparity: Array) -> Array:
        """Returns how many pixels lower each pixel's counterpart lies in RIGHT, as (y, x).

        Args:
            window: Rows and columns of the layers.
            disparity: (y, x) over `window`, in pixels. NaN is taken as 0.
        """
        rows, columns = np.ogrid[Box.of_slices(window).moved(*self.window[:2]).slices]
        right_columns = columns - np.nan_to_num(disparity)
        right_shape = self.attributes["inputs"]["right"]["shape"]
        return offset_grid.at(self._offset_grid, right_shape, rows, right_columns)

    def georeference(self) -> georeference.Georeference | None:
        """Returns the store's CRS and transform, or None if it never had any."""
        stored = georeference.read(self._store)
        if stored is not None:
            return stored
        # A layer that points to a georeference shows that there was one.
        with unless_unreadable():
            if not self.is_surface_model and "grid_mapping" not in self._store.array("disparity").attrs:
                return None
        raise self._damage_error(f"its georeferencing or its {self.main_layer}")


def reader_of_item(item: Item, batch: Location) -> StoreReader:
    """Returns the reader of a pair's or a site's store in a batch's folder."""
    calibration = item.calibration if isinstance(item, Pair) else None
    return StoreReader(item.store(batch), location(calibration) if calibration else None)
