"""What ground without evidence costs beside land: sea, black fill, cloud and no-data."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import terrain
from benchmarks import jobs
from benchmarks.jobs import COMMAND, Mosaic
from benchmarks.report import paragraphs, prose, table
from scenes import Scene

_SIDES = 2048, 4096, 8192  # px
_WARM_UP_SIDE = 1280  # px
_REPEATS = 2  # of which the shortest counts
_COVERS = terrain.half_sea, terrain.black_collar, terrain.half_cloud
_DATA_SHARE = 0.05  # of the scene that is mostly no-data


class Cost(NamedTuple):
    """What one run of the command took."""

    seconds: float  # of wall time
    rounds: int  # of the view that took more


def cost(scene: Scene, folder: Path, nodata: int | None = None) -> Cost:
    """Writes a square scene as TIFF files with this no-data tag, and matches them with no options."""
    pair = Mosaic(folder / "left.tif", folder / "right.tif")
    for path, view in zip(pair, (scene.left, scene.right), strict=True):
        jobs.write_square(path, view, len(view), nodata=nodata)
    costs = []
    for _ in range(_REPEATS):
        measured = jobs.measure([*COMMAND, "match", *pair, pair.store])
        costs.append(Cost(measured.seconds, jobs.run_record(pair.store)["rounds"]))
        shutil.rmtree(pair.store)
    return min(costs)


def row(side: int, folder: Path) -> list[object]:
    """Returns the cost of land with this side, and of each other scene beside it."""
    land = terrain.land(side)
    of_land = cost(land, folder)
    others = [cost(cover(land), folder) for cover in _COVERS]
    others.append(cost(terrain.island(land, _DATA_SHARE), folder, nodata=terrain.FILL))
    return [
        f"{side:,}",
        f"{of_land.seconds / (side**2 / 1e6):.2f} ({of_land.rounds})",
        *(f"{other.seconds / of_land.seconds:.2f} ({other.rounds})" for other in others),
    ]


def empty_ground() -> str:
    """Measures the section "Empty ground"."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        row(_WARM_UP_SIDE, folder)  # compiles whatever kernels the scenes need
        rows = [row(side, folder) for side in _SIDES]
    no_data = f"{100 * (1 - _DATA_SHARE):.0f} % no-data"
    return paragraphs(
        prose(f"""
            `make bench-empty`. The shortest of {_REPEATS} runs of the command counts. It runs on square
            pairs of tiled, deflated TIFF files, with no option: so on threads up to 4,096 px, and on workers
            beyond that. Land is a generated, textured plane. The sea lies beyond
            one coast and the clouds are scattered; both are one grey with noise. The collar is black, has no
            tag, and covers the half around a footprint that is turned by 45 degrees. The no-data is tagged,
            and surrounds a disc of land. Land has its seconds a megapixel, start included, and the others
            have their time over land's. The rounds are in brackets.
        """),
        table(["side, px", "land", "half sea", "black collar", "half cloud", no_data], rows),
    )
