"""What `mrf.solve` finds: on chains, in tiles, and with floats."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from support.volumes import chain_graph, energy, random_costs, random_weights
from tilestereo import TilestereoWarning, graphs, mrf

SEEDS = st.integers(0, 2**32)
PENALTIES = st.lists(st.integers(0, 80), min_size=1, max_size=5).map(sorted)


@given(SEEDS, PENALTIES, st.integers(2, 60), st.integers(1, 70), st.sampled_from([3, 255]), st.booleans())
def test_a_row_or_a_column_equals_max_sum(seed, penalties, length, labels, highest, is_column):
    costs = random_costs((1, length, labels), seed, highest)
    weights = random_weights(1, length, seed)
    best = graphs.max_sum(chain_graph(costs[0], penalties, weights[1][0]))
    if is_column:
        costs = costs.transpose(1, 0, 2)
        weights = [each.T for each in weights]
    for tile in None, 7:
        found = mrf.solve(costs, penalties, weights, tile=tile).labels
        assert found.ravel().tolist() == list(best.states)


@given(SEEDS, PENALTIES, st.integers(1, 5), st.integers(5, 40), st.booleans(), st.booleans())
def test_exact_rounds_equal_one_tile(seed, penalties, passes, tile, is_weighted, subpixel):
    shape = np.random.default_rng(seed).integers(1, 70, 3)
    costs = random_costs(shape, seed)
    weights = random_weights(*shape[:2], seed) if is_weighted else None
    whole = mrf.solve(costs, penalties, weights, passes=passes, subpixel=subpixel)
    tiled = mrf.solve(costs, penalties, weights, passes=passes, subpixel=subpixel, tile=tile, rounds="exact")
    assert tiled.labels.tobytes() == whole.labels.tobytes()
    assert tiled.margin.tobytes() == whole.margin.tobytes()


def test_default_rounds_leave_no_seam_where_one_round_does():
    """Only the last column has evidence, so messages must carry it from tile to tile."""
    costs = np.zeros((96, 160, 8), np.uint8)
    costs[:, -1] = 200
    costs[:, -1, 5] = 0
    whole = mrf.solve(costs, [40]).labels
    assert whole[-1, -71] == 5
    assert (mrf.solve(costs, [40], tile=32, overlap=0).labels == whole).all()
    with pytest.warns(TilestereoWarning, match="tiles still pending"):
        assert mrf.solve(costs, [40], tile=32, overlap=0, rounds=1).labels[-1, -71] != 5


@pytest.mark.parametrize("highest", [1, 255])
def test_two_labels_come_close_to_the_graph_cut(highest):
    """Costs and penalties of 1 would vanish when a pass halves them, were they not multiplied."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[-1:1:40j, -1:1:50j]
    noisy = (np.hypot(y, x) < 0.7) ^ (rng.random((40, 50)) < 0.15)
    costs = highest * (noisy[..., None] != [0, 1]).astype(np.uint8)
    graph = graphs.pairwise(costs.reshape(-1, 2), graphs.grid_edges(40, 50), highest * (1 - np.eye(2)))
    least = -graph.log_weight(graphs.graph_cut(graph).states)
    assert least <= energy(mrf.solve(costs, [highest], passes=16).labels, costs, [highest]) < 1.03 * least


def test_a_high_cap_leaves_no_speckles(motorcycle):
    """Were each label chosen by itself, a median filter would lower the energy."""
    left, right = (view[150:330, :, 1] / 255 for view in (motorcycle.left, motorcycle.right))
    costs = np.dstack([abs(left[:, 250:520] - right[:, 250 - d : 520 - d]) for d in range(64)])
    labels = mrf.solve(costs, [0.04, 0.9]).labels
    assert energy(labels, costs, [0.04, 0.9]) < energy(median_filter(labels, 3), costs, [0.04, 0.9])


@pytest.mark.parametrize("axis", [0, 1])
def test_labels_change_at_the_one_cheap_line_of_edges(axis):
    costs = np.zeros((30, 30, 2), np.uint8)
    costs[0] = 0, 200
    costs[-1] = 200, 0
    weights = [np.ones((29, 30)), np.ones((30, 29))]
    weights[0][15] = 0.1
    expected = np.broadcast_to(np.arange(30)[:, None] > 15, (30, 30))
    if axis:
        costs = costs.transpose(1, 0, 2)
        weights = [each.T for each in weights]  # now horizontal first: their shapes tell them apart
        expected = expected.T
    assert (mrf.solve(costs, [60], weights, passes=16, tile=16, rounds="exact").labels == expected).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint16, np.float32, ">f8"])
def test_whole_numbers_are_the_same_in_any_type(dtype):
    costs = random_costs((20, 30, 9))
    assert (mrf.solve(costs.astype(dtype), [20, 50]).labels == mrf.solve(costs, [20, 50]).labels).all()


@pytest.mark.parametrize("factor", [2.0**-30, 1, 2.0**40])
def test_floats_of_any_size_and_offset_come_close_to_the_least_energy(factor):
    rng = np.random.default_rng(0)
    costs = factor * rng.exponential(1, (1, 400, 12)) ** 3
    penalties = [0.3 * factor, 0.7 * factor]
    weights = rng.uniform(0.5, 2, 399)
    graph = chain_graph(costs[0], penalties, weights)
    least = -graph.log_weight(graphs.max_sum(graph).states)
    offsets = factor * rng.uniform(-1000, 1000, (1, 400, 1))
    labels = mrf.solve(costs + offsets, penalties, [np.empty((0, 400)), weights[None]]).labels
    assert -graph.log_weight(labels[0].tolist()) == pytest.approx(least, rel=0.002)


def test_an_infinite_cost_forbids_a_label_against_all_four_neighbours():
    costs = np.zeros((9, 9, 2))
    costs[..., 1] = 1e6
    costs[4, 4] = np.inf, 1e9
    labels = mrf.solve(costs, [3.5]).labels
    assert labels[4, 4] == labels.sum() == 1


def test_without_penalties_each_pixel_takes_its_best_label():
    costs = np.random.default_rng(0).normal(size=(20, 30, 40))
    assert (mrf.solve(costs, [0]).labels == costs.argmin(axis=2)).all()


def test_the_fraction_and_the_margin_are_in_the_users_units():
    costs = np.abs(np.arange(6) - 2.25).reshape(1, 1, 6) / 10
    solution = mrf.solve(costs, [0.1], subpixel=True)
    assert solution.labels[0, 0] == pytest.approx(2.25, abs=1 / 64)
    assert solution.margin[0, 0] == pytest.approx(0.175 - 0.025, abs=1 / solution.record["scale"])


def test_a_long_list_of_penalties_counts_only_as_far_as_it_changes():
    costs = random_costs((20, 30, 90))
    truncated = np.minimum(4 * np.arange(1, 200), 60)
    assert (mrf.solve(costs, truncated).labels == mrf.solve(costs, truncated[:15]).labels).all()


def test_energies_that_bytes_cannot_hold_are_warned_of():
    costs = np.random.default_rng(0).random((16, 16, 4))
    with pytest.warns(TilestereoWarning, match="largest penalty is too high"):
        mrf.solve(costs, [1000])
    for forbidding in np.inf, 1e6:  # neither may hide how little the other costs differ
        with pytest.warns(TilestereoWarning, match="largest penalty is too high"):
            mrf.solve(np.dstack([costs, np.full((16, 16, 9), forbidding)]), [100, 300])
    weights = [np.ones((15, 16)), np.ones((16, 15))]
    weights[0][3, 3] = 1000
    with pytest.warns(TilestereoWarning, match="narrow the range"):
        mrf.solve(1000 * costs, [1], weights)
