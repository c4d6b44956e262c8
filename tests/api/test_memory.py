"""No task allocates more than its stage projects. The kernels cannot allocate, so Python sees it all."""

import imageio.v3 as iio
import numpy as np
import pytest
import zarr

import scenes
import tilestereo
from support.marks import allow_few_consistent, allow_range_end
from support.memory import assert_under_projections
from support.volumes import random_costs, random_weights
from tilestereo import mrf

pytestmark = pytest.mark.slow

EVERY_MATCH = {"survey", "copy", "geometry", "solve-left", "occlusions", "refine"}


@pytest.fixture(scope="module")
def mosaic(motorcycle, tmp_path_factory):
    """Colour files of more than one chunk each way."""
    folder = tmp_path_factory.mktemp("mosaic")
    for name, view in {"l.tif": motorcycle.left, "r.tif": motorcycle.right}.items():
        iio.imwrite(folder / name, np.tile(view, (3, 2, 1))[:1100, :1200])
    return folder / "l.tif", folder / "r.tif"


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "fast"},
        {"preset": "balanced", "tile": 512},
        {"preset": "balanced", "tile": 400, "rounds": "exact"},
        {"preset": "accurate", "range": (0, 63)},
        {"cost.kind": "census", "tile": 600, "range": (0, 63)},
        {"inference": "sum-product", "surface.enabled": True, "tile": 600, "range": (0, 63)},
    ],
    ids=str,
)
def test_the_stages_of_a_match(settings, mosaic, tmp_path):
    def run(number):
        tilestereo.match(*mosaic, tmp_path / str(number), settings=settings)

    assert_under_projections(run, EVERY_MATCH)


def test_a_chunk_in_bands_whose_inputs_are_mirrored(mosaic, tmp_path):
    settings = {"tile": 128, "rounds": "exact", "fill.nearer": "smaller"}

    def run(number):
        tilestereo.match(*mosaic, tmp_path / str(number), (0, 63), settings=settings)

    assert_under_projections(run, {"refine"})


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((30, 40), {"preset": "balanced"}),
        ((100, 1400), {"preset": "accurate"}),
        ((100, 1400), {"preset": "accurate", "cost.kind": "census"}),
        ((450, 450), {"surface.enabled": True}),
        ((300, 400), {"preset": "sun2003", "tile": 256}),
    ],
    ids=str,
)
@allow_few_consistent  # a scrap of a scene matches poorly
@allow_range_end
def test_small_pairs(shape, settings, motorcycle, tmp_path):
    height, width = shape
    pair = [np.tile(view, (1, 2, 1))[-height:, -width:] for view in (motorcycle.left, motorcycle.right)]

    def run(number):
        tilestereo.match(*pair, tmp_path / str(number), (0, 63), settings=settings)

    assert_under_projections(run, EVERY_MATCH)


def test_local_label_windows_and_the_check_of_a_complete_store(tmp_path):
    scene = scenes.slope((1300, 1100), 300, across=0.2)

    def run(number):
        for _ in "match", "verify":
            tilestereo.match(scene.left, scene.right, tmp_path / str(number), settings={"tile": 600})

    windows = {"range", "windows of LEFT", "windows of RIGHT"}
    assert_under_projections(run, EVERY_MATCH | windows | {"solve-right", "verify"})


@pytest.mark.parametrize("form", ["bytes", "floats in Zarr", "function"])
def test_the_stages_of_mrf_solve(form, tmp_path):
    as_bytes = random_costs((1100, 600, 20))
    costs = {
        "bytes": lambda: as_bytes,
        "floats in Zarr": lambda: zarr.create_array(tmp_path / "c", data=as_bytes / 7, chunks=(256, 256, 20)),
        "function": lambda: lambda box: as_bytes[box.slices] / 7,
    }[form]()
    weights = random_weights(1100, 600)

    def run(number):
        mrf.solve(costs, [9, 20], weights, shape=(1100, 600), tile=512, store=tmp_path / str(number))

    assert_under_projections(run, {"reading the costs", "solve", "labels"})
