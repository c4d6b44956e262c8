"""The score by which each public data set ranks its results. A set is known by the names in its download."""

import re
from typing import NamedTuple

# MiddEval3's training scenes, with their weights. The hardest count half.
MIDDLEBURY_WEIGHTS = {
    **dict.fromkeys(["Adirondack", "ArtL", "Jadeplant", "Motorcycle", "MotorcycleE"], 1.0),
    **dict.fromkeys(["Piano", "Pipes", "PlaytableP", "Recycle", "Teddy"], 1.0),
    **dict.fromkeys(["PianoL", "Playroom", "Playtable", "Shelves", "Vintage"], 0.5),
}
_MIDDLEBURY_SCENE = rf"({'|'.join(MIDDLEBURY_WEIGHTS)})(-\w+)?/[^/]+$"


class Headline(NamedTuple):
    """The figure that a report leads with."""

    score: str  # a key of the scores
    mask: str  # the pixels that the data set scores, as a key of `MASKS`
    group: str  # how it sums its scenes up, as a key of a batch's figures
    name: str  # what it is to the data set; empty for an unknown one


GENERAL = Headline("bad-2", "all", "plain_mean", "")

_WEIGHTED = "middlebury_weighted_mean"
# The first pattern that is found in the path of a truth or of a left image decides.
_HEADLINES = {
    r"/(disp_occ|disp_noc|image_0|colored_0)/\d{6}_10\.\w+$": Headline(
        "bad-3", "nonocc", "kitti_pooled", "KITTI 2012's measure"
    ),
    r"/\d{6}_10\.\w+$": Headline("D1", "all", "kitti_pooled", "KITTI 2015's measure"),
    rf"/trainingQ/{_MIDDLEBURY_SCENE}": Headline(
        "bad-0.5", "nonocc", _WEIGHTED, "Middlebury's bad 2.0 at quarter size"
    ),
    rf"/trainingH/{_MIDDLEBURY_SCENE}": Headline(
        "bad-1", "nonocc", _WEIGHTED, "Middlebury's bad 2.0 at half size"
    ),
    rf"/{_MIDDLEBURY_SCENE}": Headline("bad-2", "nonocc", _WEIGHTED, "Middlebury's measure"),
    r"/(tsukuba|venus|teddy|cones)/[^/]+$": Headline("bad-1", "nonocc", "plain_mean", "Middlebury's measure"),
    r"/(delivery_area|electro|facade|forest|playground|terrace|terrains)_\d+[ls]/[^/]+$": Headline(
        "bad-1", "nonocc", "plain_mean", "ETH3D's measure"
    ),
    r"_LEFT_(DSP|RGB|MSI)\.tif$": Headline("bad-3", "all", "plain_mean", "US3D's measure"),
}


def headline_of(*files: str | None) -> Headline:
    """Returns the headline of the data set that one of these files, by its absolute path, belongs to."""
    paths = [file.replace("\\", "/") for file in files if file]
    found = (line for pattern, line in _HEADLINES.items() if any(re.search(pattern, path) for path in paths))
    return next(found, GENERAL)
