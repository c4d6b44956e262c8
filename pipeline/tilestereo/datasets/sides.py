"""Pairs marked by the words left and right: in the names of two folders, or of two files, as in US3D."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from tilestereo.datasets.folder import (
    Folder,
    LocatedPair,
    Say,
    has_image_suffix,
    has_zarr_suffix,
    incomplete_pair,
    stem,
)
from tilestereo.datasets.manifest import Pair, Truth
from tilestereo.errors import InputError

# The name of one view's folder, such as left, rgb_left or right-images.
_KIND = r"(?:rgb|images?|imgs?|cam|camera|view)"
_SIDE_FOLDER = re.compile(rf"(?P<before>{_KIND}[-_ ]?)?(left|right)(?P<after>[-_ ]?{_KIND})?", re.IGNORECASE)
# A stem with a word for the side, also in camel case. The last such word counts, and only a whole one, so
# that top_left_right.png is a right view and bright.png is none.
_SIDE_WORD = re.compile(
    r"(?P<before>.*)(?P<side>(?<![a-zA-Z])(?i:left|right)|(?<=[a-z])(?:Left|Right))(?![a-z])(?P<after>.*)",
    re.DOTALL,
)
# A stem with L or R for the side.
_SIDE_LETTER = re.compile(
    r"(?P<before>.*)((?<![a-zA-Z])[lrLR]|(?<=[a-z])[LR])(?![a-zA-Z])(?P<after>.*)", re.DOTALL
)
# A word which shows that a file, such as left_mask.png, belongs to a view but is not one.
_NOT_A_VIEW = re.compile(
    r"(?<![a-z])(agl|cls|depth|disp|disparity|dsp|gt|mask|occ|truth)(?![a-z])", re.IGNORECASE
)
# A file of metadata, which is passed over without a warning.
_SIDECAR = re.compile(r"(?i).*\.(aux|hdr|imd|jgw|json|md|msk|ovr|pgw|prj|rpb|rpc|tfw|txt|wld|xml)")
_US3D_LEFT = re.compile(r"(?i)(?P<tile>.*)_LEFT_(RGB|MSI)")
_US3D_TRUTH_LEVELS = 3  # how many folders, from the images' upwards, may hold the truth's folder


class ViewFolders(NamedTuple):
    """The names, in lower case, of a left view's folder and its right one."""

    left: str
    right: str


class _Partners(NamedTuple):
    """The names of a left view and its right one. For a view without a partner, the other is None."""

    left: str | None
    right: str | None

    @property
    def stem(self) -> str:
        """The stem of the left name, or else of the right one."""
        return stem(self.left or self.right or "")


def _folded_stem(name: str) -> str:
    """Returns a file's stem, to be compared in any letter case."""
    return stem(name).casefold()


def _stem_without_side(name: str) -> Hashable:
    """Returns the text before and after the word or letter for the side, or the name if it has neither."""
    match = _SIDE_WORD.fullmatch(stem(name)) or _SIDE_LETTER.fullmatch(stem(name))
    return (match["before"].casefold(), match["after"].casefold()) if match else name


def _partners(lefts: Sequence[str], rights: Sequence[str]) -> Iterator[_Partners]:
    """Pairs the names of left and right views, and then yields those that are left over.

    Equal names are paired first, then equal stems, then stems that are equal but for the side.
    """
    keys: list[Callable[[str], Hashable]] = [str, _folded_stem, _stem_without_side]
    for key in keys:
        free_rights = {key(name): name for name in rights}
        right_of: dict[str, str] = {}
        for left in lefts:
            right = free_rights.pop(key(left), None)
            if right:
                right_of[left] = right
                yield _Partners(left, right)
        lefts = [left for left in lefts if left not in right_of]
        rights = sorted(set(rights) - set(right_of.values()))
    yield from (_Partners(left, None) for left in lefts)
    yield from (_Partners(None, right) for right in rights)


def view_folders(folder: Folder) -> list[ViewFolders]:
    """Returns the names of each left folder in `folder` and of its right one. Either may be missing."""
    matches = (_SIDE_FOLDER.fullmatch(name.lower()) for name in folder.folders)
    affixes = {(match["before"] or "", match["after"] or "") for match in matches if match}
    return [ViewFolders(f"{before}left{after}", f"{before}right{after}") for before, after in sorted(affixes)]


def _views_in(side: Folder | None, say: Say) -> dict[str, str]:
    """Returns the path of each image and Zarr folder in one view's folder, by name. Warns of other files."""
    if side is None:
        return {}
    others = [name for name in side.files if not has_image_suffix(name) and not _SIDECAR.fullmatch(name)]
    if others:
        say(f"warning: {side.path / others[0]} is passed over, with all there that has no image's suffix")
    if side.error:
        raise InputError(side.error)
    names = [*filter(has_image_suffix, side.files), *filter(has_zarr_suffix, side.folders)]
    return {name: str(side.path / name) for name in names}


def _subfolders(side: Folder | None) -> Iterator[str]:
    """Yields the names of the folders to search in one view's folder: no Zarr, and no link back up."""
    if side is None:
        return
    real_path = side.path.resolve()
    ancestors = [real_path, *real_path.parents]
    for name in side.folders:
        if not has_zarr_suffix(name) and (side.path / name).resolve() not in ancestors:
            yield name


def pairs_in_view_folders(
    folder: Folder, views: ViewFolders, say: Say, way_down: tuple[str, ...] = ()
) -> Iterator[LocatedPair]:
    """Yields the pairs whose views lie in two folders, or at the same place below them.

    Args:
        folder: The folder that holds both views' folders, and perhaps truth/.
        views: The names of the views' folders.
        say: Takes each warning.
        way_down: The names that lead to the place to search, below both views' folders and truth/.
    """
    left_folder = folder.below(views.left, *way_down)
    right_folder = folder.below(views.right, *way_down)
    truth_folder = folder.below("truth", *way_down)
    lefts = _views_in(left_folder, say)
    rights = _views_in(right_folder, say)
    for partners in _partners(list(lefts), list(rights)):
        name = partners.stem
        left = lefts[partners.left] if partners.left else None
        right = rights[partners.right] if partners.right else None
        if left and right:
            pair = Pair(name, left, right, truths=truths_in(truth_folder, name))
        else:
            lacking = views.right if left else views.left
            pair = incomplete_pair(name, left, right, folder.path.joinpath(lacking, *way_down))
        yield LocatedPair((*folder.path.parts, *way_down), pair)

    # Where both views have a folder in different letter cases, the left one's spelling is kept.
    subfolders = {name.lower(): name for name in (*_subfolders(right_folder), *_subfolders(left_folder))}
    for name in sorted(subfolders.values()):
        yield from pairs_in_view_folders(folder, views, say, (*way_down, name))


def pairs_in_files(folder: Folder) -> Iterator[LocatedPair]:
    """Yields the pairs of files in one folder whose names differ in the words left and right."""
    files_by_side: dict[str, list[str]] = {"left": [], "right": []}
    for file in filter(has_image_suffix, folder.files):
        match = _SIDE_WORD.fullmatch(stem(file))
        if match and not _NOT_A_VIEW.search(stem(file)):
            files_by_side[match["side"].lower()].append(file)
    is_us3d = any(_US3D_LEFT.match(name) for name in files_by_side["left"])
    us3d_truth_folders = _us3d_truth_folders(folder) if is_us3d else []

    for partners in _partners(files_by_side["left"], files_by_side["right"]):
        if partners.stem.lower() in ("left", "right"):  # left.png and right.png make a scene folder
            name = folder.name
            folders_above = folder.path.parts[:-1]
            truth = _truth_file(folder, "truth")
        else:
            name = partners.stem
            folders_above = folder.path.parts
            truth = _us3d_truth_file(name, us3d_truth_folders)
        left = str(folder.path / partners.left) if partners.left else None
        right = str(folder.path / partners.right) if partners.right else None
        if left and right:
            pair = Pair(name, left, right, truths=_for_all_pixels(truth))
        else:
            pair = incomplete_pair(name, left, right, folder.path)
        yield LocatedPair(folders_above, pair)


def _truth_file(folder: Folder | None, truth_stem: str) -> str | None:
    """Returns the path of an image with that stem. Floats win, as a PNG beside them is likely a preview."""
    if folder is None:
        return None
    return folder.file(*(f"{truth_stem}.{suffix}" for suffix in ("pfm", "tif", "tiff", "*")))


def _for_all_pixels(truth: str | None) -> dict[str, Truth]:
    """Returns `Pair.truths` for a truth file without a mask, or for none."""
    return {"all": Truth(truth)} if truth else {}


def truths_in(folder: Folder | None, truth_stem: str) -> dict[str, Truth]:
    """Returns `Pair.truths` for the image with that stem in a folder of truth, if there is one."""
    return _for_all_pixels(_truth_file(folder, truth_stem))


def _us3d_truth_file(left_stem: str, truth_folders: Sequence[Folder]) -> str | None:
    """Returns the path of the truth for a left view that is named as in US3D, if a folder has it."""
    match = _US3D_LEFT.fullmatch(left_stem)
    if not match:
        return None
    for folder in truth_folders:
        truth = _truth_file(folder, f"{match['tile']}_LEFT_DSP")
        if truth:
            return truth
    return None


def _truth_subfolders(folder: Folder) -> list[Folder]:
    """Returns the folders in `folder` whose names contain "truth"."""
    subfolders = (folder.below(name) for name in folder.folders if "truth" in name.lower())
    return [subfolder for subfolder in subfolders if subfolder]


def _us3d_truth_folders(folder: Folder) -> list[Folder]:
    """Returns the folders in which to look for the truth of the US3D images in `folder`.

    The truth is an archive of its own, Train-Track2-Truth, which holds the folder Track2-Truth.
    """
    nearby: list[Folder] = []
    for ancestor, _ in folder.ancestors(_US3D_TRUTH_LEVELS):
        nearby += _truth_subfolders(ancestor)
    nested = [inner for outer in nearby for inner in _truth_subfolders(outer)]
    return [folder, *nearby, *nested]
