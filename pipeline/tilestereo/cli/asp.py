"""`tilestereo-asp`: matching under Ames Stereo Pipeline's protocol for plug-ins."""

import os
import re
from collections.abc import Sequence
from typing import Any

import click

from tilestereo.cli import run
from tilestereo.cli.common import say
from tilestereo.errors import InputError
from tilestereo.storage.paths import local_path

_OPTION_START = re.compile(r"--?[A-Za-z]")  # a negative number is a value, not an option
# ASP points these at its own GDAL and PROJ, whose plug-ins and database do not suit rasterio's.
_OF_ASPS_GDAL = ("GDAL_DRIVER_PATH", "GDAL_DATA", "PROJ_LIB", "PROJ_DATA")


def _parse_options(words: Sequence[str]) -> dict[str, str]:
    """Groups words into options as Ames Stereo Pipeline does: each takes all the words up to the next.

    Returns:
        Each option's values, joined by commas, under its name in lower case with underscores.

    Raises:
        InputError: A value comes before any option, or an option has no value.
    """
    options: dict[str, list[str]] = {}
    name = None
    for word in words:
        if _OPTION_START.match(word):
            name = word.lstrip("-").lower().replace("-", "_")
            options[name] = []
        elif name is not None:
            options[name].append(word)
        else:
            raise InputError(f"{word!r} is no option: give [-option value]... LEFT RIGHT OUT")
    for name, values in options.items():
        if not values:
            raise InputError(f"-{name} needs a value, before LEFT RIGHT OUT")
    return {name: ",".join(values) for name, values in options.items()}


def _parse_number(kind: type, name: str, text: str) -> Any:
    """Returns the value `text` of the option `name` as `kind`, which is int or float."""
    try:
        return kind(text)
    except ValueError:
        wanted = "whole number" if kind is int else "number"
        raise InputError(f"-{name} needs a {wanted}, not {text!r}") from None


def _pop_range(options: dict[str, str]) -> tuple[int, int] | None:
    """Removes -disp_min and -disp_max from `options`, and returns their range in the sign x - d, if given."""
    if "range" in options:
        raise InputError("give the range as -disp_min and -disp_max, in the sign x + d")
    ends = []
    for name in ("disp_min", "disp_max"):
        if name in options:
            ends.append(_parse_number(int, name, options.pop(name)))
    if not ends:
        return None
    if len(ends) == 1 or ends[0] > ends[1]:
        raise InputError("give both -disp_min and -disp_max, the smaller as -disp_min, or neither")
    lowest, highest = ends
    return -highest, -lowest


@click.command(
    context_settings={"ignore_unknown_options": True},
    options_metavar="[-option value]...",
    no_args_is_help=True,
)
@click.version_option(package_name="tilestereo")
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="LEFT.tif RIGHT.tif OUT.tif")
def asp(words: tuple[str, ...]) -> None:
    """Match two aligned clips as a plug-in of Ames Stereo Pipeline.

    OUT is float32: the pixel at column x of LEFT is at column x + d of RIGHT. It is NaN wherever there is no
    consistent match.

    \b
    -disp_min N -disp_max N   the range, as x + d; found from the clips when left out
    -mask_flags NAME...       the flags that give NaN: all (the default), none, or some
    -min_confidence P         a lower confidence gives NaN
    -min_support P            so does a lower mean confidence all around, as in cloud; default 0.4
    -force 1                  match clips that seem unrectified or unrelated
    -SETTING VALUE            any setting, such as -solver.passes 6
    """
    files = words[-3:]
    if len(files) < 3 or any(_OPTION_START.match(word) for word in files):
        raise InputError("give three files after the options: LEFT RIGHT OUT")
    options = _parse_options(words[:-3])
    left, right, out = map(local_path, files)

    from tilestereo.api.drop_ins import for_asp
    from tilestereo.outputs.export.options import ExportOptions
    from tilestereo.settings import parse_assignment

    min_confidence = _parse_number(float, "min_confidence", options.pop("min_confidence", "0"))
    masks = ExportOptions(".tif", mask_flags=options.pop("mask_flags", "all"), min_confidence=min_confidence)
    min_support = _parse_number(float, "min_support", options.pop("min_support", "0.4"))
    settings: dict[str, Any] = {}
    disparity_range = _pop_range(options)
    if disparity_range is not None:
        settings["range"] = disparity_range
    if _parse_number(int, "force", options.pop("force", "0")):
        settings["geometry.refuse"] = False
    for name, value in options.items():  # all that are left are settings
        settings |= parse_assignment(f"{name}={value}")
    for_asp(left, right, out, settings, masks, min_support, say)


def main() -> None:
    """Runs the program `tilestereo-asp`."""
    for name in _OF_ASPS_GDAL:
        os.environ.pop(name, None)
    run(asp, "tilestereo-asp")
