"""The forms that the inputs of `mrf.solve` may take, where it runs, and its store."""

import dask.array
import distributed
import numpy as np
import pytest
import xarray
import zarr

from support.command import info, refusal
from support.volumes import random_costs, random_weights
from tilestereo import InputError, RunError, mrf

SHAPE = 150, 600, 20  # wider than the parts in which inputs are read
COSTS = random_costs(SHAPE) / 100
WEIGHTS = random_weights(*SHAPE[:2])
PENALTIES = [0.1, 0.25]
TILED = {"tile": 128, "rounds": "exact"}


@pytest.fixture(scope="module")
def expected():
    return mrf.solve(COSTS, PENALTIES, WEIGHTS).labels


def in_form(form, values, folder):
    """Returns an array as one of the kinds that `solve` takes."""
    chunks = (70, 110, 7)[: values.ndim]
    if form == "dask":
        return dask.array.from_array(values, chunks)
    if form == "zarr":
        return zarr.create_array(folder / "x".join(map(str, values.shape)), data=values, chunks=chunks)
    if form == "function" and values.ndim == 3:
        return lambda box: values[box.slices]
    return values


def solve_in_form(form, folder, **options):
    costs, *weights = (in_form(form, values, folder) for values in [COSTS, *WEIGHTS])
    return mrf.solve(costs, PENALTIES, weights, shape=SHAPE[:2], **TILED, **options)


@pytest.mark.parametrize("form", ["dask", "zarr", "function"])
def test_every_form_gives_the_same_bits(form, expected, tmp_path):
    assert (solve_in_form(form, tmp_path).labels == expected).all()


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_a_cluster_and_local_workers_give_the_same_bits(expected, tmp_path):
    assert (solve_in_form("numpy", tmp_path, workers=2).labels == expected).all()
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        for form in "numpy", "dask", "zarr", "function":
            solution = solve_in_form(form, tmp_path, client=client, store=tmp_path / f"{form}.zarr")
            assert (solution.labels == expected).all()


def test_a_store_opens_in_xarray_and_knows_its_run(expected, tmp_path):
    store = tmp_path / "labels.zarr"
    first = mrf.solve(COSTS, PENALTIES, WEIGHTS, store=store)
    opened = xarray.open_zarr(store)
    assert set(opened) == {"labels", "margin"}
    assert opened.labels.dtype == np.int32
    assert (opened.labels == expected).all()
    assert mrf.solve(COSTS, PENALTIES, WEIGHTS, store=store).record == first.record
    assert info(store)["shape"] == [150, 600]
    assert "result of mrf.solve, not a match" in refusal("export", store, tmp_path / "labels.tif")

    other_costs = COSTS.copy()
    other_costs[-1, -1, -1] += 1
    for arguments, difference in [
        ((other_costs, PENALTIES, WEIGHTS), "the content of the costs differs"),
        ((COSTS, [0.1, 0.3], WEIGHTS), r"penalties was \[0.1, 0.25\] and is now \[0.1, 0.3\]"),
        ((COSTS, PENALTIES), "edge_weights was given"),
        ((COSTS, PENALTIES, [WEIGHTS[0], WEIGHTS[1][::-1]]), "the horizontal weights differs"),
    ]:
        with pytest.raises(InputError, match=difference):
            mrf.solve(*arguments, store=store)
    assert (first.labels == expected).all()
    assert (mrf.solve(COSTS, [0], store=store, overwrite=True).labels == COSTS.argmin(axis=2)).all()


def test_a_failed_run_goes_on_where_it_stopped(expected, tmp_path):
    calls = []

    def costs(box):
        calls.append(box)
        if len(calls) == 30:
            raise OSError("the disk is gone")
        return COSTS[box.slices]

    options = {"shape": SHAPE, "store": tmp_path / "labels.zarr", **TILED}
    with pytest.raises(RunError, match=r"solve, round \d, tile .* failed: the disk is gone"):
        mrf.solve(costs, PENALTIES, WEIGHTS, **options)
    solution = mrf.solve(costs, PENALTIES, WEIGHTS, **options)
    assert solution.record["tile_solves_reused"] > 0
    assert (solution.labels == expected).all()


def test_an_array_that_changes_between_its_readings_fails_the_run():
    fresh = dask.array.zeros((8, 8, 3)).map_blocks(lambda block: np.random.default_rng().random(block.shape))
    with pytest.raises(RunError, match="the costs changed while they were being read"):
        mrf.solve(fresh, [0.1])


def with_value(values, place, value):
    changed = np.array(values, float)
    changed[place] = value
    return changed


SMALL = np.zeros((4, 5, 3))
ONES = np.ones((3, 5)), np.ones((4, 4))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"costs": SMALL[0]}, r"shape \(y, x, label\)"),
        ({"costs": SMALL[:0]}, "no empty axis"),
        ({"costs": "costs.zarr"}, "not a path"),
        ({"costs": xarray.Dataset()}, "not an array"),
        ({"costs": SMALL.astype(complex)}, "real numbers"),
        ({"costs": np.ma.masked_equal(SMALL, 0)}, "masked"),
        ({"costs": with_value(SMALL, (2, 3, 1), np.nan)}, "NaN at row 2, column 3"),
        ({"costs": with_value(SMALL, (2, 3, 1), -np.inf)}, "-inf at row 2, column 3"),
        ({"costs": with_value(SMALL, (0, 0), np.inf)}, "for every label at row 0, column 0"),
        ({"costs": np.broadcast_to(0, (2, 2, 9000))}, "the limit is 8,192"),
        ({"costs": np.broadcast_to(0, (2, 10**7, 2))}, "the limit is 1,000,000"),
        ({"costs": np.broadcast_to(0, (10**6, 10**6, 2))}, "give a store"),
        ({"costs": lambda box: SMALL[box.slices]}, "give shape="),
        ({"costs": lambda box: SMALL[:1, :1], "shape": (4, 5)}, r"have shape \(1, 1, 3\), not .*\(4, 5, 3\)"),
        ({"shape": (5, 4)}, r"shape is \(5, 4\)"),
        ({"penalties": []}, "list of numbers"),
        ({"penalties": np.eye(3)}, "list of numbers"),
        ({"penalties": [-1]}, "negative"),
        ({"penalties": [1, np.inf]}, "finite"),
        (
            {"penalties": [5, 2]},
            "no penalty may exceed the last that the labels allow, which is 2 for a step of 2",
        ),
        ({"costs": np.zeros((2, 2, 50)), "penalties": range(1, 50)}, "the limit is 33"),
        ({"edge_weights": np.ones((4, 5))}, r"two arrays: \(3, 5\) for the vertical"),
        ({"edge_weights": [ONES[0], ONES[0]]}, r"not \(3, 5\) and \(3, 5\)"),
        ({"edge_weights": [ONES[0], with_value(ONES[1], (1, 2), -1)]}, "horizontal .* row 1, column 2"),
        ({"edge_weights": [with_value(ONES[0], (0, 0), np.nan), ONES[1]]}, "vertical weights are"),
        ({"rounds": "many"}, "bad value 'many' for rounds: .*'exact'"),
        ({"tile": 0}, "bad value 0 for tile"),
        ({"memory": "1MiB"}, 'needs at least memory="'),
    ],
)
def test_bad_input_is_refused_by_its_cause(changes, message):
    with pytest.raises(InputError, match=message):
        mrf.solve(**{"costs": SMALL, "penalties": [1], **changes})


def test_refused_costs_leave_no_store(tmp_path):
    with pytest.raises(InputError):
        mrf.solve(SMALL * np.nan, [1], store=tmp_path / "labels.zarr")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("offset", [-(2**62), 2**62])
def test_integers_keep_differences_that_a_float_would_lose(offset):
    costs = offset + np.array([[[5, 0, 5], [5, 5, 0], [0, 2**61, 5]]])
    assert mrf.solve(costs, [1]).labels.tolist() == [[1, 2, 0]]
