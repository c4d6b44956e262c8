"""What `match`, `dsm` and `open` return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.outputs.checked_array import CheckedArray
from tilestereo.outputs.dataset import Axis, dataset
from tilestereo.outputs.memory_reader import MemoryReader
from tilestereo.outputs.reader import StoreReader
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, store_location
from tilestereo.storage.paths import Location
from tilestereo.storage.projection import crs_name
from tilestereo.storage.store.in_memory import InMemory
from tilestereo.storage.store.lazy_array import StoredLayer
from tilestereo.storage.store.store import Store

if TYPE_CHECKING:
    import xarray


_OF_A_MATCH = ("disparity", "flags", "confidence", "sigma")  # the layers that are attributes
_OF_A_MODEL = ("height", "flags", "sigma", "ortho", "count", "spread")


def reader_of(finished: Store | InMemory) -> StoreReader:
    """Returns the reader of what a run has made."""
    return MemoryReader(finished) if isinstance(finished, InMemory) else StoreReader(finished.path)


def _layers_of(reader: StoreReader) -> dict[str, Any]:
    """Returns each layer by its name: a NumPy array or, from a store, one that reads what is sliced."""
    if isinstance(reader, MemoryReader):
        return {name: reader.read(name, reader.grid.image) for name in reader.layer_names}
    return {name: StoredLayer(CheckedArray(reader, name)) for name in reader.layer_names}


@dataclass(frozen=True, repr=False, kw_only=True)
class _Layers:
    """What a match and a surface model have in common."""

    _reader: StoreReader | None = None  # a result that a program has put together has none
    _axes: Mapping[str, Axis] = field(default_factory=dict)  # those of a DataArray as LEFT

    @property
    def _source(self) -> StoreReader:
        """The reader of the layers."""
        if self._reader is None:
            raise InputError("this needs a result from match, dsm or open")
        return self._reader

    def to_xarray(self) -> "xarray.Dataset":
        """Returns the layers as a Dataset of (y, x), which `to_netcdf` can write and rioxarray can place.

        From a store they are Dask arrays, and nothing is read yet. A DataArray that was LEFT gives its names
        and coordinates. Otherwise the coordinates are the map's, or else LEFT's rows and columns.
        """
        return dataset(self._source, self._axes)

    def _described(self, *facts: str) -> str:
        """Returns the text of a repr, with the size, the CRS and the place. It reads no chunk."""
        reader = self._source
        height, width = reader.grid.shape
        place = reader.georeference()
        crs = [crs_name(place.crs)] if place and place.crs else []
        where = "memory" if isinstance(reader, MemoryReader) else reader.path
        lines = [", ".join([*crs, *facts]), f"layers: {', '.join(reader.layer_names)}"]
        return (
            "\n  ".join([f"<tilestereo.{type(self).__name__} {width} x {height}, in {where}", *lines]) + ">"
        )


@dataclass(frozen=True, repr=False)
class Result(_Layers):
    """A match. Its layers have the shape of the left image, or of the window.

    They are NumPy arrays or, with a store, read-only arrays that act like them and read what is sliced.

    Attributes:
        disparity: float32, in pixels, and NaN where the left image has no data.
        flags: uint8, the sum of a pixel's `Flag`s; 0 means measured and consistent.
        confidence: float32, the probability that the error is at most 1 px.
        record: what the survey found, and how the run went.
        sigma: float32, the standard deviation in pixels; None without sum-product or the surface step.
        layers: every layer by its name.
    """

    disparity: Any
    flags: Any
    confidence: Any
    record: Mapping[str, Any]
    sigma: Any = None
    layers: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def _of(cls, reader: StoreReader, axes: Mapping[str, Axis] | None = None) -> Self:
        """Returns the match that a reader reads, with any coordinates that LEFT had."""
        layers = _layers_of(reader)
        named = {name: layers.get(name) for name in _OF_A_MATCH}
        record = reader.attributes["run"]
        return cls(**named, record=record, layers=layers, _reader=reader, _axes=axes or {})

    @python_call
    def depth(
        self,
        calibration: Any = None,
        *,
        grid: str | None = None,
        focal: float | None = None,
        baseline: float | None = None,
        doffs: float | None = None,
        max_depth: float | None = None,
        mask_flags: Any = None,
        min_confidence: float | None = None,
    ) -> Array:
        """Returns the depth as float32 (y, x) in the baseline's unit, with NaN where a pixel is left out.

        The arguments are those of `export`, and so are the values. By default the cameras are the match's
        own, or those of the data set that LEFT lies in, and every flagged pixel is left out. The depth
        of raw frames lies on the raw LEFT's pixels, unless `grid` is "rectified".

        Raises:
            InputError: the cameras are unknown or do not fit, or most points lie behind them.
        """
        from tilestereo.outputs.export import arrays  # a loop over frames may never need it

        cameras = {"calibration": calibration, "focal": focal, "baseline": baseline, "doffs": doffs}
        masks = {"max_depth": max_depth, "mask_flags": mask_flags, "min_confidence": min_confidence}
        return arrays.depth(self._source, cameras | masks | {"grid": grid}, warn)

    @python_call
    def points(
        self,
        calibration: Any = None,
        *,
        focal: float | None = None,
        baseline: float | None = None,
        doffs: float | None = None,
        centre: tuple[float, float] | None = None,
        max_depth: float | None = None,
        mask_flags: Any = None,
        min_confidence: float | None = None,
    ) -> Array:
        """Returns float32 (n, 3): x right, y down and z forward from the left camera, in the baseline's unit.

        There is a point for each pixel of the layers that has a depth, in raster order. The arguments and the
        errors are those of `depth`, and `centre` is LEFT's principal point.
        """
        from tilestereo.outputs.export import arrays

        cameras = {"calibration": calibration, "focal": focal, "baseline": baseline, "doffs": doffs}
        masks = {"max_depth": max_depth, "mask_flags": mask_flags, "min_confidence": min_confidence}
        return arrays.points(self._source, cameras | masks | {"centre": centre}, warn)

    def __repr__(self) -> str:
        from tilestereo.api.diagnostics import summary

        if self._reader is None:
            return object.__repr__(self)
        searched = "disparities {}..{}".format(*self._reader.attributes["range"])
        return self._described(searched, summary(self.record))


@dataclass(frozen=True, repr=False)
class SurfaceModel(_Layers):
    """A surface model. Its layers are (y, x), with north up.

    They are NumPy arrays or, with a store, read-only arrays that act like them and read what is sliced.

    Attributes:
        height: float32, in metres above `vertical_datum`, and NaN where there is none.
        flags: uint8, a `CellFlag`: measured, filled or none.
        sigma: float32, the standard deviation of the height in metres.
        ortho: float32, the grey orthoimage.
        count: uint8, how many pairs measured the height; None if only one was chosen.
        spread: float32, how much their heights differ, in metres; None with `count`.
        vertical_datum: what the heights are above, in words.
        crs: the map's, as WKT.
        transform: the `Affine` from a cell's (column, row) to its top left corner on the map.
        record: what was found of each pair, and how the run went.
        layers: every layer by its name.
    """

    height: Any
    flags: Any
    sigma: Any
    ortho: Any
    count: Any
    spread: Any
    vertical_datum: str
    crs: str
    transform: Any
    record: Mapping[str, Any]
    layers: Mapping[str, Any]

    @classmethod
    def _of(cls, reader: StoreReader) -> Self:
        """Returns the surface model that a reader reads."""
        layers = _layers_of(reader)
        place = reader.georeference()
        assert place is not None
        return cls(
            **{name: layers.get(name) for name in _OF_A_MODEL},
            vertical_datum=reader.attributes["vertical_datum"],
            crs=str(place.crs),
            transform=place.transform,
            record=reader.attributes["run"],
            layers=layers,
            _reader=reader,
            _axes={},
        )

    @python_call
    def points(self, *, mask_flags: Any = None) -> Array:
        """Returns float64 (n, 3): x and y on the map and the height, of each cell's centre in raster order.

        As in `export`, filled cells are left out unless `mask_flags` is "none".
        """
        from tilestereo.outputs.export import arrays

        return arrays.map_points(self._source, {"mask_flags": mask_flags})

    def __repr__(self) -> str:
        if self._reader is None:
            return object.__repr__(self)
        return self._described(
            f"cells of {self._reader.attributes['resolution']:g} m", f"above {self.vertical_datum}"
        )


@python_call
def open(store: StorePath | Location) -> Result | SurfaceModel:
    """Opens the finished store of a match or of a surface model, by its path or URL. It reads no chunk.

    Raises:
        InputError: there is no such store, or it is unfinished. So does reading a chunk that is damaged.
    """
    return result_in(StoreReader(store_location(store).resolve()))


def result_in(reader: StoreReader) -> Result | SurfaceModel:
    """Returns the match or the surface model that a reader reads."""
    return SurfaceModel._of(reader) if reader.is_surface_model else Result._of(reader)
