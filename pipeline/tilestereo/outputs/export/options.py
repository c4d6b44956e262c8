"""The options of an export, and the checks that they go together."""

import math
import os
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.files.sources import Sources
from tilestereo.errors import InputError
from tilestereo.outputs.numbers import check_number
from tilestereo.satellite.layers import CellFlag
from tilestereo.stereo.flags import Flag
from tilestereo.storage.paths import Location, location

SUFFIXES = (".tif", ".tiff", ".pfm", ".png", ".ply", ".las", ".laz")
LAS_SUFFIXES = (".las", ".laz")
MILLIMETRES = {"m": 1000, "cm": 10, "mm": 1}  # in each unit that a baseline may have

# Groups of contents; see `ExportOptions.content`.
_TIFF_ONLY = ("asp", "vertical-offset", "matches")
_ON_NO_GRID = ("points", "asp")
_NEED_CAMERAS = ("depth", "points", "depth-mm")
_TRIANGULATED = ("asp", *_NEED_CAMERAS)

# The options that only a match has, and the contents that each has a meaning for.
_APPLIES_TO = {
    "calibration": _NEED_CAMERAS,
    "focal": _NEED_CAMERAS,
    "baseline": _NEED_CAMERAS,
    "baseline_unit": ("depth-mm",),
    "doffs": _NEED_CAMERAS,
    "centre": ("points",),
    "max_depth": _NEED_CAMERAS,
    "left": ("points",),
    "sign": ("disparity",),
}
_MASKS = ("mask_flags", "min_confidence")  # the options that apply to every content but the flags


@dataclass(frozen=True)
class ExportOptions:
    """The options of `tilestereo export`, with None for those not given. Construction checks them.

    Attributes:
        suffix: The file's suffix in lower case, one of `SUFFIXES`.
        layer: What to export; by default a match's disparity, or a surface model's height.
        sign: "x-d" (the default) or "x+d": where column x of LEFT is in RIGHT.
        mask_flags: "all", "none", or the names of the flags whose pixels are left out.
        min_confidence: Pixels of a lower confidence are left out.
        calibration: The cameras. Each of the next four options replaces one of its values.
        focal: The focal length in pixels.
        baseline: The distance between the cameras, in the unit that depth and points are to have.
        baseline_unit: That unit, one of `MILLIMETRES`, for depth-mm.
        doffs: The x of RIGHT's principal point less that of LEFT's, in pixels.
        centre: LEFT's principal point (x, y), in pixels.
        max_depth: What is further away is left out, in the baseline's unit.
        grid: "raw" or "rectified": the pixels of a raster, if the images were resampled. By default only
            depth lies on the raw ones.
        left: The image that colours the points, in place of the one that was matched.
        is_surface_model: Whether the store is one. `Export` sets it from the store, and so checks again.
    """

    suffix: str
    layer: str | None = None
    sign: str | None = None
    mask_flags: str | None = None
    min_confidence: float | None = None
    calibration: Sources | None = None
    focal: float | None = None
    baseline: float | None = None
    baseline_unit: str | None = None
    doffs: float | None = None
    centre: tuple[float, float] | None = None
    max_depth: float | None = None
    grid: str | None = None
    left: Location | None = None
    is_surface_model: bool = False

    @classmethod
    def of(cls, suffix: str, **given: Any) -> Self:
        """Returns the options from a call's: paths may be text, a point an array, and flags a list."""
        if isinstance(given.get("left"), str | os.PathLike):
            given["left"] = location(given["left"])
        if given.get("calibration") is not None:
            given["calibration"] = Sources(given["calibration"])
        if given.get("centre") is not None:
            given["centre"] = _point(given["centre"])
        if given.get("mask_flags") is not None:
            given["mask_flags"] = _flag_names(given["mask_flags"])
        return cls(suffix, **given)

    def __post_init__(self) -> None:
        if self.is_surface_model:
            self._check_for_surface_model()
        self._check_combination()
        self._check_values()
        self._masked_flags()  # refuses unknown names

    def _check_for_surface_model(self) -> None:
        """Raises InputError for an option or a format that only suits a match."""
        for name in (*_APPLIES_TO, "min_confidence", "grid"):
            if getattr(self, name) is not None:
                raise InputError(f"{_option_name(name)} is for a match, not for a surface model")
        if self.layer in ("disparity", "confidence", "depth", "depth-mm", *_TIFF_ONLY):
            raise InputError(f"--layer {self.layer} is for a match, not for a surface model")
        if self.suffix == ".pfm":
            raise InputError("a .pfm file cannot say where a surface model lies: export a .tif file")

    def _check_combination(self) -> None:
        """Raises InputError if the format cannot hold the layer, or an option has no meaning for it."""
        if self.content == "points" and self.layer not in (None, "depth", "height"):
            raise InputError(f"a {self.suffix} file holds points, not --layer {self.layer}")
        if self.content in _TIFF_ONLY and not self.suffix.startswith(".tif"):
            raise InputError(f"--layer {self.layer} needs a .tif file, not {self.suffix}")
        for name, contents in _APPLIES_TO.items():
            if getattr(self, name) is not None and self.content not in contents:
                raise InputError(
                    f"{_option_name(name)} does not apply to {_describe(self.content)}: "
                    f"it is for {' or '.join(map(_describe, contents))}"
                )
        if self.grid is not None and self.content in _ON_NO_GRID:
            raise InputError(f"--grid does not apply to {_describe(self.content)}")
        for name in _MASKS:
            if getattr(self, name) is not None and self.content == "flags":
                raise InputError(f"{_option_name(name)} does not apply to {_describe(self.content)}")

    def _check_values(self) -> None:
        """Raises InputError if a value is outside its option's range."""
        for name in ("focal", "baseline", "max_depth"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"{_option_name(name)} must be a positive number, not {value}")
        for name in ("doffs", "min_confidence"):
            check_number(_option_name(name), getattr(self, name))
        for name in ("doffs", "centre"):
            value = getattr(self, name)
            if value is not None and not np.isfinite(value).all():
                raise InputError(f"{_option_name(name)} must be finite")
        for name, choices in (
            ("sign", ("x-d", "x+d")),
            ("grid", ("raw", "rectified")),
            ("baseline_unit", tuple(MILLIMETRES)),
        ):
            if getattr(self, name) not in (None, *choices):
                raise InputError(
                    f"{_option_name(name)} takes {' or '.join(choices)}, not {getattr(self, name)!r}"
                )
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence is a probability from 0 to 1, not {self.min_confidence:g}")

    @property
    def content(self) -> str:
        """What the file holds: "points" for a point cloud, else the name of the layer."""
        if self.suffix in (".ply", *LAS_SUFFIXES):
            return "points"
        return self.layer or ("height" if self.is_surface_model else "disparity")

    @property
    def files(self) -> list[Location | None]:
        """The files that the export reads besides the store."""
        return [self.left, *(self.calibration.files if self.calibration else [])]

    @property
    def is_on_raw_grid(self) -> bool:
        """Whether the raster is to lie on the pixels of LEFT as it was given."""
        return self.grid == "raw" if self.grid else self.content.startswith("depth")

    @property
    def needs_cameras(self) -> bool:
        """Whether the content is computed from the disparity and the cameras."""
        return self.content in _NEED_CAMERAS and not self.is_surface_model

    def _masked_flags(self) -> int:
        """Returns the flag bits whose pixels are left out: by default all if triangulated, else none."""
        default = "all" if self.content in _TRIANGULATED else "none"
        given = default if self.mask_flags is None else self.mask_flags
        names = re.split(r"[\s,;+|]+", given.strip().upper().replace("-", "_"))
        if names == ["NONE"]:
            return 0
        flags = {"FILLED": CellFlag.FILLED} if self.is_surface_model else Flag.__members__
        if names == ["ALL"]:
            names = list(flags)
        if not set(names) <= set(flags):
            known = ", ".join(name.lower() for name in flags)
            choice = known if self.is_surface_model else f"some of {known}"
            raise InputError(f"--mask-flags takes all, none or {choice}; not {given!r}")
        return sum({flags[name].value for name in names})

    def kept(self, layers: dict[str, Array]) -> Array:
        """Returns a (y, x) bool array of the pixels that have a disparity or a height, and pass both masks.

        Args:
            layers: The (y, x) arrays of one chunk: `disparity`, `flags` and `confidence`, or a surface
                model's `height` and `flags`.
        """
        unmasked = (layers["flags"] & self._masked_flags()) == 0
        kept: Array = np.isfinite(layers["height" if self.is_surface_model else "disparity"]) & unmasked
        if self.min_confidence:
            kept &= layers["confidence"] >= self.min_confidence
        return kept


def _point(given: Any) -> tuple[float, float]:
    """Returns a principal point from any two numbers, or raises InputError."""
    try:
        x, y = np.asarray(given, float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError("--centre takes two numbers, x and y") from None
    return x, y


def _flag_names(flags: Any) -> str:
    """Returns a name, a `Flag`, a sum of `Flag`s, or a list of any of those, as --mask-flags takes them."""
    if isinstance(flags, list | tuple | set):
        return ",".join(map(_flag_names, flags)) or "none"
    if isinstance(flags, Flag | CellFlag):
        return flags.name or "none"
    return str(flags)


def _option_name(field: str) -> str:
    """Returns the command-line option for a field of `ExportOptions`."""
    return "--" + field.replace("_", "-")


def _describe(content: str) -> str:
    """Returns how the user asks for `content`, for a message."""
    return "a .ply file" if content == "points" else f"--layer {content}"
