"""Finds the pairs or the sites of a data set, whichever way it is laid out."""

import dataclasses
from collections.abc import Iterator, Sequence

from tilestereo.datasets import frames, kitti, middlebury, names, recordings, sides
from tilestereo.datasets.folder import Folder, LocatedPair, Say, has_zarr_suffix
from tilestereo.datasets.manifest import Item, Pair
from tilestereo.datasets.pair_list import read_pairs
from tilestereo.datasets.site_list import read_sites
from tilestereo.datasets.table import read_lines
from tilestereo.errors import InputError, remote_as_input
from tilestereo.storage.paths import Location
from tilestereo.storage.remote.path import RemotePath


def find_items(dataset: Location, say: Say, are_frames: bool = False) -> list[Item]:
    """Returns a data set's pairs, or a list's sites, each with a safe name of its own.

    Args:
        dataset: A folder, whose pairs are sorted by name, or a CSV list, whose order is kept.
        say: Takes each warning, as one line.
        are_frames: Whether each image in a folder holds both views.

    Raises:
        InputError: If the data set cannot be read, is empty, or has names that collide.
    """
    # Links are kept where possible, since their names may be the pairs'.
    absolute = dataset.resolve() if ".." in dataset.parts else dataset.absolute()
    try:
        with remote_as_input():
            if isinstance(absolute, RemotePath) and absolute.is_on_the_web and not absolute.is_file():
                raise InputError(f"{dataset} is no CSV list, and a web server's folders cannot be listed")
            if not absolute.exists():
                raise InputError(f"{dataset} does not exist")
            is_list = not absolute.is_dir()
            found = _listed(absolute, say) if is_list else _pairs_below(Folder(absolute), say, are_frames)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or dataset}: {error.strerror or error}") from None
    if not found:
        raise InputError(
            f"{dataset} holds no pairs: give a Middlebury, ETH3D, KITTI, EuRoC or US3D folder, "
            "one with left/ and right/ in it, a CSV list, or --split if each image holds both views"
        )
    items = list(found)
    for number, item in enumerate(items):
        safe_name = names.safe(item.name)
        if safe_name != item.name:
            items[number] = dataclasses.replace(item, name=safe_name)
    names.check(items)
    return items


def _listed(path: Location, say: Say) -> Sequence[Item]:
    """Returns the pairs or the sites in a CSV list. Its header says which it holds."""
    lines = read_lines(path)
    pairs = read_pairs(path, lines, say)
    if pairs is not None:
        return pairs
    sites = read_sites(path, lines, say)
    if sites is None:
        raise InputError(
            f"{path} has no header such as name,left,right or site,image1,image2, "
            "with commas, semicolons or tabs"
        )
    if not sites:
        raise InputError(f"{path} lists no sites below its header")
    return sites


def _pairs_below(root: Folder, say: Say, are_frames: bool) -> list[Pair]:
    """Returns a folder's pairs in the order of their names, which start with the folders that differ."""
    if are_frames:
        located = list(frames.pairs_below(root))
    else:
        located = list(_pairs_of_view_folder(root, say)) or list(_walk(root, (), say))
    if root.error:
        raise InputError(root.error)
    shared = _shared_depth([folders for folders, _ in located])
    pairs = [
        dataclasses.replace(pair, name="/".join([*folders[shared:], pair.name])) for folders, pair in located
    ]
    return sorted(pairs, key=lambda pair: pair.name)


def _shared_depth(paths: Sequence[Sequence[str]]) -> int:
    """Returns how many leading folders all the paths have in common."""
    depth = 0
    for folders in zip(*paths, strict=False):
        if len(set(folders)) > 1:
            break
        depth += 1
    return depth


def _pairs_of_view_folder(root: Folder, say: Say) -> Iterator[LocatedPair]:
    """Yields the pairs of a data set that is given as one view's folder, such as image_2/ or left/.

    The other view's folder then lies beside it.
    """
    for layout in kitti.layouts_in(root.parent):
        if root.name.lower() in (layout.left, layout.right):
            yield from kitti.pairs_in(root.parent, layout)
    for views in recordings.views_in(root.parent):
        if root.name.lower() in views:
            yield from recordings.pairs_in(root.parent, views, say)
    for views in sides.view_folders(root.parent):
        if root.name.lower() in views and all(root.parent.below(view) for view in views):
            yield from sides.pairs_in_view_folders(root.parent, views, say)


def _walk(folder: Folder, ancestors: tuple[Location, ...], say: Say) -> Iterator[LocatedPair]:
    """Yields the pairs of every layout in a folder and below it.

    `ancestors` has the real paths of the folders that led here, so that a link back to one is not followed.
    """
    real_path = folder.path.resolve()
    if real_path in ancestors:
        return

    scene = middlebury.scene(folder)
    if scene:
        yield scene
    if folder.error:
        yield LocatedPair(folder.path.parts[:-1], Pair(folder.name, "", "", fault=folder.error))
    if scene is None or scene.pair.fault:
        yield from sides.pairs_in_files(folder)
    yield from frames.pairs_in(folder, [name for name in folder.files if name.lower().endswith(".mpo")])

    kitti_layouts = kitti.layouts_in(folder)
    if kitti_layouts:
        yield from kitti.pairs_in(folder, kitti_layouts[0])

    searched: list[str] = []
    for views in sides.view_folders(folder):
        yield from sides.pairs_in_view_folders(folder, views, say)
        searched += [*views, "truth"]
    for views in recordings.views_in(folder)[:1]:
        yield from recordings.pairs_in(folder, views, say)
        searched += views

    for name in folder.folders:
        if name.lower() not in searched and not has_zarr_suffix(name):
            yield from _walk(Folder(folder.path / name, folder), (*ancestors, real_path), say)
