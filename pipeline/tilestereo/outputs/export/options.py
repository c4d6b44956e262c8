"""The options of an export, and the checks that they go together."""

import math
import re
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.stereo.flags import Flag
from tilestereo.storage.paths import Location

SUFFIXES = (".tif", ".tiff", ".pfm", ".png", ".ply")

# Groups of contents; see `ExportOptions.content`.
_TIFF_ONLY = ("asp", "vertical-offset")
_NEED_CAMERAS = ("depth", "points")
_TRIANGULATED = ("asp", *_NEED_CAMERAS)
_MASKABLE = ("disparity", "confidence", "sigma", *_TIFF_ONLY, *_NEED_CAMERAS)

# The contents that each option has a meaning for.
_APPLIES_TO = {
    "calibration": _NEED_CAMERAS,
    "focal": _NEED_CAMERAS,
    "baseline": _NEED_CAMERAS,
    "doffs": _NEED_CAMERAS,
    "centre": ("points",),
    "max_depth": _NEED_CAMERAS,
    "left": ("points",),
    "sign": ("disparity",),
    "mask_flags": _MASKABLE,
    "min_confidence": _MASKABLE,
}
_MAX_CONTENTS_NAMED = 2  # a refusal says what an option is for only if the list is this short


@dataclass(frozen=True)
class ExportOptions:
    """The options of `tilestereo export`, with None for those not given. Construction checks them.

    Attributes:
        suffix: The file's suffix in lower case, one of `SUFFIXES`.
        layer: What to export; disparity by default.
        sign: "x-d" (the default) or "x+d": where column x of LEFT is in RIGHT.
        mask_flags: "all", "none", or the names of the flags whose pixels are left out.
        min_confidence: Pixels of a lower confidence are left out.
        calibration: A calibration file. Each of the next four options replaces one of its values.
        focal: The focal length in pixels.
        baseline: The distance between the cameras, in the unit that depth and points are to have.
        doffs: The x of RIGHT's principal point less that of LEFT's, in pixels.
        centre: LEFT's principal point (x, y), in pixels.
        max_depth: What is further away is left out, in the baseline's unit.
        left: The image that colours the points, in place of the one that was matched.
    """

    suffix: str
    layer: str | None = None
    sign: str | None = None
    mask_flags: str | None = None
    min_confidence: float | None = None
    calibration: Location | None = None
    focal: float | None = None
    baseline: float | None = None
    doffs: float | None = None
    centre: tuple[float, float] | None = None
    max_depth: float | None = None
    left: Location | None = None

    def __post_init__(self) -> None:
        self._check_combination()
        self._check_numbers()
        self._masked_flags()  # refuses unknown names

    def _check_combination(self) -> None:
        """Raises InputError if the format cannot hold the layer, or an option has no meaning for it."""
        if self.suffix == ".ply" and self.layer not in (None, "depth"):
            raise InputError(f"a .ply file holds points, not --layer {self.layer}")
        if self.content in _TIFF_ONLY and not self.suffix.startswith(".tif"):
            raise InputError(f"--layer {self.layer} needs a .tif file, not {self.suffix}")
        for name, contents in _APPLIES_TO.items():
            if getattr(self, name) is None or self.content in contents:
                continue
            message = f"{_option_name(name)} does not apply to {_describe(self.content)}"
            if len(contents) <= _MAX_CONTENTS_NAMED:
                message += ": it is for " + " or ".join(map(_describe, contents))
            raise InputError(message)

    def _check_numbers(self) -> None:
        """Raises InputError if a number is outside its option's range."""
        for name in ("focal", "baseline", "max_depth"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{_option_name(name)} must be a positive number, not {value:g}")
        for name in ("doffs", "centre"):
            value = getattr(self, name)
            if value is not None and not np.isfinite(value).all():
                raise InputError(f"{_option_name(name)} must be finite")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise InputError(f"--min-confidence is a probability from 0 to 1, not {self.min_confidence:g}")

    @property
    def content(self) -> str:
        """What the file holds: "points" for a .ply file, else the name of the layer."""
        if self.suffix == ".ply":
            return "points"
        return self.layer or "disparity"

    @property
    def needs_cameras(self) -> bool:
        """Whether the content is computed from the disparity and the cameras."""
        return self.content in _NEED_CAMERAS

    def _masked_flags(self) -> int:
        """Returns the flag bits whose pixels are left out: by default all if triangulated, else none."""
        default = "all" if self.content in _TRIANGULATED else "none"
        given = default if self.mask_flags is None else self.mask_flags
        names = re.split(r"[\s,;+|]+", given.strip().upper().replace("-", "_"))
        if names == ["NONE"]:
            return 0
        if names == ["ALL"]:
            return sum(Flag)
        if not set(names) <= set(Flag.__members__):
            known = ", ".join(name.lower() for name in Flag.__members__)
            raise InputError(f"--mask-flags takes all, none or some of {known}; not {given!r}")
        return sum({Flag[name].value for name in names})

    def kept(self, layers: dict[str, Array]) -> Array:
        """Returns a (y, x) bool array of the pixels that have a disparity and pass both masks.

        Args:
            layers: The (y, x) arrays `disparity`, `flags` and `confidence` of one chunk.
        """
        unmasked = (layers["flags"] & self._masked_flags()) == 0
        kept: Array = np.isfinite(layers["disparity"]) & unmasked
        if self.min_confidence:
            kept &= layers["confidence"] >= self.min_confidence
        return kept


def _option_name(field: str) -> str:
    """Returns the command-line option for a field of `ExportOptions`."""
    return "--" + field.replace("_", "-")


def _describe(content: str) -> str:
    """Returns how the user asks for `content`, for a message."""
    return "a .ply file" if content == "points" else f"--layer {content}"
