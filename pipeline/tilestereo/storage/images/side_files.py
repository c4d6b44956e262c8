"""The files beside an image that GDAL may read with it, such as a world file, a mask or an RPC."""

import re
from pathlib import Path

from tilestereo.errors import DeniedError
from tilestereo.storage.paths import Location, entries, seems_file
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import side_by_side

# What is asked for, one by one, where a folder cannot be listed.
_AFTER_THE_NAME = (".aux.xml", ".msk", ".hdr")
_AFTER_THE_STEM = (".wld", ".prj", ".hdr", ".rpb", "_rpc.txt", ".rpc", ".imd", ".xml")
_DIMAP_STEM = re.compile(r"IMG_(?P<product>.+?)(_R\d+C\d+)?")


def _starts(image: Location) -> tuple[str, ...]:
    """Returns what the side files' names start with. Those of a DIMAP product have names of their own."""
    return (image.stem, "DIM_", "RPC_") if _DIMAP_STEM.fullmatch(image.stem) else (image.stem,)


def _usual_names(image: RemotePath) -> list[str]:
    """Returns the names that side files usually have, in lower and in upper case."""
    suffix = image.suffix
    world_files = [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w"] if suffix else []
    names = [image.name + ending for ending in _AFTER_THE_NAME]
    for ending in *world_files, *_AFTER_THE_STEM:
        names += [image.stem + ending.lower(), image.stem + ending.upper()]
    if dimap := _DIMAP_STEM.fullmatch(image.stem):
        names += [f"{kind}_{dimap['product']}.XML" for kind in ("DIM", "RPC")]
    return names


def _remote_names(image: RemotePath) -> dict[str, bool]:
    """Returns whether each name that has been listed or asked for is a file's. A path finds that out once."""
    if "beside" not in image.notes:
        try:
            listed = [entry for start in _starts(image) for entry in image.parent.entries(start)]
            found = {entry.name: True for entry in listed if not entry.is_folder}
            image.notes["is_listed"] = True
        except DeniedError:
            usual = _usual_names(image)
            answers = side_by_side(seems_file, [image.with_name(name) for name in usual])
            found = dict(zip(usual, answers, strict=True))
        image.notes["beside"] = found | {image.name: True}
    names: dict[str, bool] = image.notes["beside"]
    return names


def names_beside(image: Location) -> list[str]:
    """Returns the names of an image and of the files beside it that may belong to it."""
    if isinstance(image, Path):
        return [name for start in _starts(image) for name, _ in entries(image.parent, start)]
    return [name for name, is_there in _remote_names(image).items() if is_there]


def is_missing_side_file(image: Location, file: Location) -> bool:
    """Returns whether a file on a server is named as a side file of an image, and is not there."""
    if isinstance(image, Path) or file == image:
        return False
    if file.parent != image.parent or not file.name.startswith(_starts(image)):
        return False
    names = _remote_names(image)
    if file.name not in names and not image.notes.get("is_listed"):
        names[file.name] = seems_file(file)
    return not names.get(file.name)
