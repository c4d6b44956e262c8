"""Seeing what another host has just written. NFS remembers "no such file" for up to a minute."""

import contextlib
import os
from pathlib import Path
from typing import TypeVar

AnyPath = TypeVar("AnyPath")


def revealed(path: AnyPath) -> AnyPath:
    """Returns the path, once this host no longer takes it or its folders for missing while they are there.

    Use it for every look at something that another process may have made. A URL is returned as it is.
    """
    if isinstance(path, Path):
        _look_up(path)
    return path


def _look_up(path: Path) -> bool:
    """Returns whether a name exists, and asks the server before it says no. Nothing is changed."""
    if os.path.lexists(path):
        return True
    folder = path.parent
    if folder == path or not _look_up(folder):
        return False
    # NFS asks whether a folder has changed when it is opened, and then forgets what was missing in it.
    with contextlib.suppress(OSError):
        os.scandir(folder).close()
    # FUSE looks a name up afresh before it is created. No folder can be linked, so this always fails.
    with contextlib.suppress(OSError):
        os.link(f"{folder}/.", path)  # without the dot, a symbolic link to a folder would be linked
    return os.path.lexists(path)
