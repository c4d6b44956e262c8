"""How right and how quick `dsm` is with no options: against lidar, CARS, a pyramid, s2p and a known surface.

Usage, for some of the page's parts: python -m benchmarks.dsm.accuracy PART...
"""

import itertools
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rendered
import tilestereo
from benchmarks import jobs
from benchmarks.dsm import cars, pyramid
from benchmarks.report import paragraphs, prose, table
from rendered.score import Cover, score
from scenes import DATA
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.paths import location

SATELLITE = DATA / "satellite"
PAIRS = ("002", "001"), ("002", "003"), ("007", "006"), ("016", "014")  # of JAX_068's views
VIEWS = "001", "002", "003", "006", "007", "014", "016"

_LIDAR = SATELLITE / "jax068" / "JAX_068_DSM.tif"
_SCORES = ["within 1 m, %", "median error, m", "within 2 sigma, %"]
_ACCURATE = "`accurate`: within 1 m, %"
_TIMED_RUNS = 3
_RENDERED_SIDE = 1000  # px


def _view(name: str) -> Path:
    """Returns one of JAX_068's images."""
    return SATELLITE / "jax068" / f"JAX_068_{name}_RGB.tif"


def _dsm(images: Sequence[Path], folder: Path, *options: str) -> tuple[Path, jobs.Measured]:
    """Runs the command, into a store that replaces the last one in the folder."""
    store = folder / "model.zarr"
    shutil.rmtree(store, ignore_errors=True)
    return store, jobs.measure([*jobs.COMMAND, "dsm", *images, store, *options])


def _against(model: Path, reference: Path) -> dict[str, Any]:
    """Returns what `tilestereo evaluate --border 32 --whole-reference` does."""
    return tilestereo.evaluate(model, reference, border=32, whole_reference=True)


def _against_lidar(model: Path) -> list[Any]:
    """Returns a model's cells under _SCORES."""
    scores = _against(model, _LIDAR)
    return [scores["completeness"], scores["median_error"], scores["within_2_sigma"]]


def _means(rows: Sequence[Sequence[Any]]) -> list[float]:
    """Returns the mean of each column but the first."""
    return [statistics.fmean(column) for column in list(zip(*rows, strict=True))[1:]]


def _accurate(images: Sequence[Path], folder: Path) -> Any:
    """Returns the cell under _ACCURATE."""
    return _against_lidar(_dsm(images, folder, "--preset", "accurate")[0])[0]


def lidar(folder: Path) -> str:
    """Measures the four pairs, and all seven views."""

    def scores(views: Sequence[str]) -> list[Any]:
        images = [*map(_view, views)]
        return [*_against_lidar(_dsm(images, folder)[0]), _accurate(images, folder)]

    rows = [["-".join(pair), *scores(pair)] for pair in PAIRS]
    rows.append(["mean of the four", *_means(rows)])
    rows.append(["all seven views", *scores(VIEWS)])
    return paragraphs(
        prose("""
            `make bench-dsm`. `tilestereo dsm` runs with no option, unless a column names a preset. JAX_068 is
            seven WorldView-3 views of a part of Jacksonville, with lidar at 0.5 m. The scores are those of
            `tilestereo evaluate --border 32 --whole-reference`: the model is shifted onto the lidar, a hole
            counts as wrong, and the errors are over the cells with a height.
        """),
        table(["images", *_SCORES, _ACCURATE], rows),
    )


def other_pairs(folder: Path) -> str:
    """Measures the site's remaining pairs, however poor their geometry."""
    rows = []
    for pair in itertools.combinations(VIEWS, 2):
        if pair in PAIRS or pair[::-1] in PAIRS:
            continue
        images = [*map(_view, pair)]
        store = _dsm(images, folder)[0]
        (record,) = jobs.run_record(store)["pairs"]
        geometry = [f"{record['angle']:.1f}", round(record["days_apart"])]
        rows.append(["-".join(pair), *geometry, *_against_lidar(store), _accurate(images, folder)])
    return paragraphs(
        prose("The site's other pairs are a check, and include those that nobody would choose."),
        table(["images", "angle, degrees", "days apart", *_SCORES, _ACCURATE], rows),
    )


def peer(folder: Path) -> str:
    """Measures CARS and `dsm` in turn, on grey copies of the four pairs."""
    rows: list[list[Any]] = []
    for pair in PAIRS:
        name = "-".join(pair)
        images = [cars.grey_copy(_view(view), folder) for view in pair]
        theirs, their_run = cars.surface_model(images, folder / f"cars-{name}")
        runs = [_dsm(images, folder) for _ in range(_TIMED_RUNS)]
        seconds = statistics.median(run.cpu_seconds for _, run in runs)
        scores = *_against_lidar(runs[-1][0])[:2], seconds, *_against_lidar(theirs)[:2], their_run.cpu_seconds
        rows.append([name, *scores])
    rows.append(["mean", *_means(rows)])
    columns = [*_SCORES[:2], "CPU seconds"]
    return paragraphs(
        prose(f"""
            CARS {cars.version()} runs with its defaults, in its sequential mode, with 0.5 m cells and no
            elevation model. Both tools get the same grey copies of the images. CPU time is that of the whole
            command and all its processes: one run of CARS, and the median of {_TIMED_RUNS} of `dsm` with its
            kernels compiled.
        """),
        table(
            ["images", *columns, *(f"CARS: {column}" for column in columns), "CPU time / CARS's"],
            [[*row, f"{row[3] / row[6]:.3f}"] for row in rows],
        ),
    )


def great_pyramid(folder: Path) -> str:
    """Measures the pyramid's faces."""
    store = _dsm([SATELLITE / "gizeh" / f"img{number}.tif" for number in (1, 2)], folder)[0]
    rows = [
        [name if name in pyramid.SUNLIT else f"{name}, in shadow", *face]
        for name, face in pyramid.faces(store).items()
    ]
    return paragraphs(
        prose(f"""
            The Great Pyramid's faces are planes that slope by {pyramid.SLOPE} degrees, in steps of stone.
            From a Pléiades pair, a plane is fitted by least squares to all the heights of each face, from 12
            to 105 m out from the apex and 5 m inside the edges.
        """),
        table(["face", "RMS about the plane, m", "slope, degrees", "with a height, %"], rows),
    )


def reunion(folder: Path) -> str:
    """Measures the agreement with s2p on steep ground."""
    store = _dsm([SATELLITE / "reunion" / f"img_0{number}.tif" for number in (1, 2)], folder)[0]
    scores = _against(store, SATELLITE / "reunion" / "s2p_dsm.tif")
    shift = ", ".join(f"{scores['shift'][axis]:.2f}" for axis in ("east", "north", "up"))
    return paragraphs(
        prose("""
            A Pléiades pair of steep ground on Réunion has no truth. It is scored in the same way against
            s2p's model of it, so these figures are agreement and not accuracy.
        """),
        table(
            ["within 1 m, %", "median difference, m", "with a height, %", "shift east, north and up, m"],
            [[scores["completeness"], scores["median_error"], scores["with_height"], shift]],
        ),
    )


def _fate(cover: Cover) -> list[float]:
    """Returns what became of the lake or the cloud."""
    return [cover.right, cover.wrong, cover.largest_error]


def known_surface(folder: Path) -> str:
    """Measures the rendered scene, through each pair of real RPCs and through our own."""
    scenes = {
        name.capitalize(): rendered.real_scene(DATA, name, side=_RENDERED_SIDE) for name in rendered.REAL
    }
    scenes["a pushbroom model"] = rendered.Scene(side=_RENDERED_SIDE)
    errors = []
    fates = []
    for name, scene in scenes.items():
        site = rendered.render(folder / "rendered", scene)
        store = _dsm(site.images, folder)[0]
        found = score(site, store)
        cell = StoreReader(location(store)).attributes["resolution"]
        offsets = [
            f"{metres / cell:+.3f}" for metres in (*found.offset, found.open_ground.bias, found.clear.bias)
        ]
        errors.append([name, cell, *offsets, found.clear.right, found.clear.within_2_sigma])
        fates.append([name, *_fate(found.lake), *_fate(found.cloud)])
    fate_columns = ["right, %", "wrong, %", "largest error, m"]
    return paragraphs(
        prose(f"""
            The [rendered scene](../design/development.md#the-rendered-scene) is {_RENDERED_SIDE:,} px wide,
            and is scored with no registration. The offsets in x, y and height, in cells, are those that best
            explain the errors on open ground, by least squares on the true slopes without outliers. A
            height is right if it is within two ground samples, and ground is open from eight away from any
            building, the lake and the cloud. The mean errors in height, also in cells, are over all heights,
            right or wrong. "All" and the last two columns leave out only the lake and the cloud.
        """),
        table(
            [
                "RPCs",
                "cell, m",
                "x",
                "y",
                "height",
                "mean error: open",
                "all",
                "right, %",
                "within 2 sigma, %",
            ],
            errors,
        ),
        prose("""
            The lake has no texture, and the cloud hides other ground in each view. Their cells that are
            neither right nor wrong have no height.
        """),
        table(["RPCs", *(f"{kind}: {name}" for kind in ("lake", "cloud") for name in fate_columns)], fates),
    )


PARTS: dict[str, Callable[[Path], str]] = {
    part.__name__: part for part in (lidar, other_pairs, peer, great_pyramid, reunion, known_surface)
}


def surface_models(parts: Sequence[str] = tuple(PARTS)) -> str:
    """Measures the section "Surface models"."""
    if "peer" in parts:
        cars.version()  # so that its lack shows before any time is spent
    with tempfile.TemporaryDirectory() as folder:
        return paragraphs(*(PARTS[part](Path(folder)) for part in parts))


if __name__ == "__main__":
    print(surface_models(sys.argv[1:]))
