"""Matching under other tools' protocols: files in, files out, in one process and with no store."""

import re
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

from tilestereo.api.match import match
from tilestereo.api.pipeline import modules_for
from tilestereo.api.results import Result
from tilestereo.arrays import Array
from tilestereo.errors import GeometryError, InputError, NoDataError, TilestereoWarning
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.outputs.target import check_replaceable, check_target, write_file
from tilestereo.runtime import kernels
from tilestereo.settings import resolve
from tilestereo.stereo.flags import Flag
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.images.writers.pfm import encode_pfm
from tilestereo.storage.images.writers.tiff import encode_tiff

Say = Callable[[str], None]
Reword = Callable[[str], str]

_SUPPORT_REGION = 65  # pixels on a side
_CLUSTER_SETTINGS = ("workers", "scheduler", "scheduler_file", "slurm", "wait", "stall", "scratch")

# What messages say in the terms of `tilestereo match`.
_ADVICE_TO_RECTIFY = re.compile(r"; [^;]*--rectify[^;]*")
_INPUT_OPTION = re.compile(r"(?<=give )--(bands|nodata|split) ")
_RANGE = re.compile(r"(?<= )(-?\d+)\.\.(-?\d+)(?=[ ,])")


def _in_asps_terms(message: str) -> str:
    """Returns a message with the options of `tilestereo-asp`, and with its ranges in the sign x + d."""
    message = _ADVICE_TO_RECTIFY.sub("", message)
    message = _INPUT_OPTION.sub(r"-input.\1 ", message)
    message = _RANGE.sub(lambda ends: f"{-int(ends[2])}..{-int(ends[1])}", message)
    return message.replace("--force", "-force 1")


def _in_middleburys_terms(message: str) -> str:
    """Returns a message with the options of `tilestereo-middlebury`."""
    message = _ADVICE_TO_RECTIFY.sub("", message)
    return _INPUT_OPTION.sub(r"--set input.\1=", message)


def _match(left: Path, right: Path, settings: Mapping[str, Any], say: Say, reword: Reword) -> Result:
    """Matches a pair in the calling thread, and says its warnings. Those and its refusals are reworded."""
    if given := [name for name in _CLUSTER_SETTINGS if name in settings]:
        raise InputError(f"the setting {given[0]} does not apply, since this command works in one process")
    if given := [name for name in ("calibration", "rectify", "window") if name in settings]:
        raise InputError(f"the setting {given[0]} does not apply, since the result must lie on LEFT's pixels")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TilestereoWarning)
        try:
            result = match(left, right, workers=1, settings=settings)
        except InputError as error:
            error.args = (reword(str(error)),)
            raise
    for warning in caught:
        say(f"warning: {reword(str(warning.message))}")
    return result


def _supported(result: Result, least: float) -> Array:
    """Returns where the mean confidence of the region around a pixel is at least `least`: bool (y, x).

    In cloud, a fifth of the pixels pass the consistency check by chance, but no region is confident.
    """
    judged = result.flags & (Flag.NO_DATA | Flag.NO_COUNTERPART).value == 0
    confidence = np.where(result.flags == 0, result.confidence, 0)
    confident = uniform_filter(confidence, _SUPPORT_REGION, np.float32, mode="constant")
    possible = uniform_filter(judged.astype(np.float32), _SUPPORT_REGION, np.float32, mode="constant")
    supported: Array = (confident >= least * possible) | (least == 0)
    return supported


def for_asp(
    left: Path,
    right: Path,
    out: Path,
    settings: Mapping[str, Any],
    masks: ExportOptions,
    support: float,
    say: Say,
) -> None:
    """Matches a clip for Ames Stereo Pipeline, and writes a TIFF in which column x meets x + d.

    A clip with nothing to match, such as one of cloud, gives NaN throughout.

    Args:
        left, right: the clip's images.
        out: the TIFF to write.
        settings: of the match, dotted.
        masks: says which pixels keep their value.
        support: the least mean confidence of the region around a pixel that keeps its value.
        say: is given each warning.
    """
    if not 0 <= support <= 1:
        raise InputError(f"-min_support is a mean probability from 0 to 1, not {support:g}")
    check_target(out, overwrite=True)
    if out.exists() and any(view.exists() and out.samefile(view) for view in (left, right)):
        raise InputError(f"{out} is one of the images: the disparity's file comes last")
    try:
        result = _match(left, right, settings, say, _in_asps_terms)
    except (GeometryError, NoDataError) as error:
        say(f"warning: no pixel is matched: {error}")
        disparity = np.full(open_pair(left, right, resolve(settings))["left"].shape, np.nan, np.float32)
    else:
        kept = masks.kept(dict(result.layers)) & _supported(result, support)
        disparity = np.where(kept, 0 - result.disparity, np.nan)
    write_file(out, encode_tiff(disparity, "disparity"))


def for_middlebury(
    left: Path, right: Path, ndisp: int, folder: Path, settings: Mapping[str, Any], sparse: bool, say: Say
) -> None:
    """Matches a pair for Middlebury's evaluation kit, over the disparities 0 to `ndisp` - 1.

    It writes disp0.pfm and time.txt into `folder`, and if `sparse` also disp0_s.pfm, without flagged pixels.
    """
    if "range" in settings:
        raise InputError("the setting range does not apply, since NDISP gives it")
    for path in folder, *folder.parents:
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is not a folder")
    for name in "disp0.pfm", "disp0_s.pfm", "time.txt":
        check_replaceable(folder / name, overwrite=True)
    kernels.load(modules_for(resolve(settings)), may_compile=True)  # no part of the time that is reported
    started = time.perf_counter()
    result = _match(left, right, {**settings, "range": (0, ndisp - 1)}, say, _in_middleburys_terms)
    seconds = time.perf_counter() - started
    folder.mkdir(parents=True, exist_ok=True)
    write_file(folder / "disp0.pfm", encode_pfm(result.disparity))
    if sparse:
        write_file(folder / "disp0_s.pfm", encode_pfm(np.where(result.flags == 0, result.disparity, np.nan)))
    write_file(folder / "time.txt", f"{seconds:.3f}\n".encode())
