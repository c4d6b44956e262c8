"""The discrete methods against enumeration, and loopy BP against its textbook form."""

import itertools
import re
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from support.enumeration import (
    assert_best,
    assert_marginals,
    is_impossible,
    log_weights,
    marginal,
    random_graph,
)
from tilestereo import InputError, RunError, graphs
from tilestereo.graphs import Factor, FactorGraph, ImpossibleError, Loopy, Parity, bp

POTTS = 1 - np.eye(2)


def spin_glass(side, strength, seed=0):
    """Returns a square grid of binary variables with random costs, and random couplings of either sign."""
    rng = np.random.default_rng(seed)
    edges = graphs.grid_edges(side, side)
    couplings = strength * rng.normal(size=(len(edges), 1, 1))
    return graphs.pairwise(rng.normal(size=(side * side, 2)), edges, couplings * POTTS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("marginals", "best", "loops"),
    [(graphs.sum_product, graphs.max_sum, 0), (graphs.exact_marginals, graphs.exact_best, 5)],
)
def test_exact_methods_equal_enumeration(marginals, best, loops):
    impossible = 0
    for seed in range(300):
        graph = random_graph(seed, loops)
        if is_impossible(graph):
            impossible += 1
            for method in marginals, best:
                with pytest.raises(ImpossibleError):
                    method(graph)
        else:
            assert_marginals(marginals(graph), graph)
            result = best(graph)
            assert_best(result, graph)
            assert result.exact
    assert 5 < impossible < 100


def test_ties_are_broken_consistently():
    unlike = graphs.pairwise(np.zeros((6, 2)), graphs.grid_edges(1, 6), 1 - POTTS)
    assert graphs.max_sum(unlike).states.tolist() == [0, 1, 0, 1, 0, 1]
    chessboard = graphs.pairwise(np.zeros((9, 2)), graphs.grid_edges(3, 3), 1 - POTTS)
    assert graphs.max_sum(chessboard).log_weight == 0


def test_evidence_can_make_a_tree_of_a_loop():
    ring = spin_glass(2, 1)
    assert not graphs.sum_product(ring).exact
    assert_marginals(graphs.sum_product(ring.given({0: 1})), ring.given({0: 1}))


@pytest.mark.slow
def test_a_long_hmm_equals_the_scaled_forward_pass():
    rng = np.random.default_rng(0)
    initial = rng.dirichlet(np.ones(3))
    transition = rng.dirichlet(np.ones(3), 3)
    emission = rng.dirichlet(np.ones(3), 3)
    symbols = rng.integers(0, 3, 3000)
    predicted = initial
    log_z = 0
    for symbol in symbols:
        belief = predicted * emission[:, symbol]
        log_z += np.log(belief.sum())
        predicted = belief / belief.sum() @ transition
    graph = graphs.hmm(initial, transition, emission, symbols)
    result = graphs.sum_product(graph)
    assert result.log_z == pytest.approx(log_z, abs=1e-9) and log_z < -2000
    np.testing.assert_allclose(result.variables[-1], belief / belief.sum(), atol=1e-12)
    assert graphs.max_sum(graph).log_weight == pytest.approx(graphs.exact_best(graph).log_weight, abs=1e-9)


def test_a_directed_model_explains_away():
    alarm = [[[0.99, 0.01], [0.5, 0.5]], [[0.1, 0.9], [0.05, 0.95]]]
    graph = graphs.directed([((), [0.9, 0.1]), ((), [0.8, 0.2]), ((0, 1), alarm)])
    given_alarm = graphs.sum_product(graph.given({2: 1}))
    assert np.exp(given_alarm.log_z) == pytest.approx(0.0072 + 0.09 + 0.072 + 0.019)
    assert given_alarm.variables[0][1] == pytest.approx(0.091 / 0.1882)
    assert graphs.sum_product(graph.given({2: 1, 1: 1})).variables[0][1] == pytest.approx(0.019 / 0.109)


def test_a_pairwise_model_has_the_stated_energy():
    graph = graphs.pairwise([[1, 2], [10, 20, 30]], [(1, 0)], [[100, 200], [300, 400], [500, 600]])
    assert graph.log_weight([0, 2]) == -531
    assert graph.log_weight([False, True]) == -321


def test_each_edge_may_have_a_matrix_of_its_own_shape():
    penalties = [[[1, 2, 3], [4, 5, 6]], [[10], [20], [30]]]
    graph = graphs.pairwise([[0, 0], [0, 0, 0], [0]], [(0, 1), (1, 2)], penalties)
    assert graph.log_weight([1, 2, 0]) == -36


def test_a_parity_factor_of_500_bits_needs_no_table():
    ones = np.random.default_rng(0).uniform(0, 0.004, 500)
    bits = [Factor.of([bit], [1 - one, one]) for bit, one in enumerate(ones)]
    graph = FactorGraph([2] * 500, [*bits, Parity(range(500))])
    assert np.exp(graphs.sum_product(graph).log_z) == pytest.approx((1 + np.prod(1 - 2 * ones)) / 2)
    with pytest.raises(graphs.TooLargeError):
        graphs.exact_log_z(graph)


def textbook_bp(graph, sweeps=200):
    """Returns marginals and the Bethe estimate of log Z, from a dictionary of messages in probabilities."""
    messages = {}  # from a factor to a variable
    for factor in graph.factors:
        for variable in factor.scope:
            messages[factor, variable] = np.ones(graph.sizes[variable])

    def variable_belief(variable, without=None):
        incoming = [
            message
            for (sender, receiver), message in messages.items()
            if receiver == variable and sender is not without
        ]
        return softmax(np.log(incoming).sum(axis=0))

    def factor_belief(factor):
        incoming = [variable_belief(variable, without=factor) for variable in factor.scope]
        weights = np.exp(factor.log_table) * np.prod(np.meshgrid(*incoming, indexing="ij"), axis=0)
        return weights / weights.sum()

    for _ in range(sweeps):
        for factor, variable in messages:
            axis = factor.scope.index(variable)
            summed = np.einsum(factor_belief(factor), range(len(factor.scope)), [axis])
            messages[factor, variable] = summed / variable_belief(variable, without=factor)

    log_z = 0
    for factor in graph.factors:
        belief = factor_belief(factor)
        log_z += (belief * (factor.log_table - np.log(belief))).sum()
    beliefs = [variable_belief(variable) for variable in range(len(graph.sizes))]
    degrees = np.bincount([variable for _, variable in messages])
    for degree, belief in zip(degrees, beliefs, strict=True):
        log_z += (degree - 1) * belief @ np.log(belief)
    return beliefs, log_z


def test_every_schedule_finds_the_fixed_point_of_textbook_bp():
    rng = np.random.default_rng(0)
    sizes = np.array([2, 3, 2, 4, 2])
    scopes = [0, 1, 2], [2, 3], [3, 0], [4, 1, 3], [4, 0], [0], [1], [2], [3], [4]
    graph = FactorGraph(sizes, [Factor(scope, rng.normal(size=sizes[scope])) for scope in scopes])
    beliefs, log_z = textbook_bp(graph, 30)
    assert abs(log_z - graphs.exact_log_z(graph)) > 1e-3
    for schedule, damping in itertools.product(["flooding", "serial", "pending"], [0, 0.5]):
        result = graphs.sum_product(graph, Loopy(schedule, damping, tolerance=1e-12))
        assert result.converged and not result.exact
        assert result.log_z == pytest.approx(log_z, abs=1e-9)
        np.testing.assert_allclose(np.concatenate(result.variables), np.concatenate(beliefs), atol=1e-9)


def test_serial_needs_fewer_sweeps_than_flooding_and_pending_fewer_messages(monkeypatch):
    factor_updates = Counter()
    sweeps = {}
    send = bp.Semiring.send

    def counting_send(self, group, columns, incoming):
        factor_updates[schedule] += len(columns)
        return send(self, group, columns, incoming)

    monkeypatch.setattr(bp.Semiring, "send", counting_send)
    for schedule in "flooding", "serial", "pending":
        sweeps[schedule] = graphs.sum_product(spin_glass(20, 1.5), Loopy(schedule, damping=0)).sweeps
    assert sweeps["serial"] < sweeps["flooding"] < 1000
    assert 0 < factor_updates["pending"] < 0.8 * factor_updates["serial"]


def test_oscillation_is_reported_and_damping_ends_it():
    graph = graphs.pairwise([[0, 0.3]] * 4, list(itertools.combinations(range(4), 2)), -2 * POTTS)
    undamped = graphs.sum_product(graph, Loopy(damping=0, sweeps=200))
    assert (undamped.converged, undamped.sweeps) == (False, 200)
    assert graphs.sum_product(graph).converged


def test_loopy_bp_copes_with_zeros_and_huge_weights():
    for seed in range(60):
        graph = random_graph(seed, loops=5)
        if is_impossible(graph):
            continue
        schedule = "serial" if seed % 2 else "flooding"
        loopy = Loopy(schedule, damping=0, sweeps=30)
        result = graphs.sum_product(graph, loopy)
        assert np.isfinite(result.log_z)
        np.testing.assert_allclose([row.sum() for row in result.variables], 1)
        best = graphs.max_sum(graph, loopy)
        assert log_weights(graph)[tuple(best.states)] > -np.inf


def test_messages_that_double_in_every_sweep_do_not_overflow():
    same = np.where(np.eye(2), 0, np.inf)
    graph = graphs.pairwise([[0, 1]] * 5, list(itertools.combinations(range(5), 2)), same)
    result = graphs.sum_product(graph, Loopy(damping=0, sweeps=1500, tolerance=0))
    assert result.log_z == pytest.approx(0, abs=1e-3) and result.variables[0][0] == 1


@pytest.mark.parametrize("method", [graphs.max_sum, graphs.anneal])
def test_a_contradiction_that_a_method_cannot_see_is_still_no_answer(method):
    graph = FactorGraph([2] * 3, [Parity(pair, odd=True) for pair in itertools.combinations(range(3), 2)])
    with pytest.raises(RunError, match="no configuration of positive weight"):
        method(graph)


def test_the_junction_tree_keeps_within_its_memory_or_refuses_beforehand():
    graph = spin_glass(15, 1)
    with pytest.raises(graphs.TooLargeError, match=r"table of 65,536 entries and (\S+) MiB") as refusal:
        graphs.exact_marginals(graph, memory=2**20)
    mebibytes = float(re.search(r"and (\S+) MiB", str(refusal.value))[1])
    needed = int(mebibytes * 1.001 * 2**20)  # the message rounds to four digits
    tracemalloc.start()
    try:
        graphs.exact_marginals(graph, needed)
        _, peak = tracemalloc.get_traced_memory()
        assert 0.7 * needed < peak < 1.02 * needed
    finally:
        tracemalloc.stop()


def random_submodular(seed):
    """Returns a model with energies that span twelve decades, hard constraints, ties and evidence."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 11)
    share_forbidden = rng.choice([0, 0.1])

    def energies(*shape):
        if seed % 3 == 0:  # small whole numbers, for ties
            return rng.integers(0, 3, shape)
        return rng.random(shape) * 10.0 ** rng.integers(-8, 5)

    def forbidden(*shape):
        return np.where(rng.random(shape) < share_forbidden, np.inf, 0)

    edges = [rng.choice(count, 2, replace=False) for _ in range(rng.integers(0, 3 * count))]
    for_differing = [np.diag(energies(2) + forbidden(2))[::-1] for _ in edges]
    # Terms of one variable leave a table submodular.
    penalties = [table + energies(2, 1) - energies(1, 2) + forbidden(2, 1) for table in for_differing]
    costs = [energies(2) + forbidden(2) for _ in range(count)]
    graph = graphs.pairwise(costs, edges, np.reshape(penalties, (-1, 2, 2)))
    return graph.given({0: seed % 2} if seed % 5 == 0 else {})


@pytest.mark.slow
def test_graph_cuts_equal_enumeration():
    for seed in range(300):
        graph = random_submodular(seed)
        if is_impossible(graph):
            with pytest.raises(ImpossibleError):
                graphs.graph_cut(graph)
        else:
            assert_best(graphs.graph_cut(graph), graph)


@pytest.mark.parametrize(
    ("sizes", "factor", "cause"),
    [
        ([2, 3], Factor([0], [0, 1]), "variable 1 has 3 states"),
        ([2, 2, 2], Parity([0, 1, 2]), "at most two variables"),
        ([2, 2], Factor([0, 1], 1e-9 * POTTS), "variables 0 and 1 prefer to differ"),
        ([2, 2], Factor.of([1, 0], [[0, 1], [1, 9]]), "variables 1 and 0 prefer to differ"),
    ],
)
def test_graph_cuts_refuse_other_models(sizes, factor, cause):
    with pytest.raises(InputError, match=cause):
        graphs.graph_cut(FactorGraph(sizes, [factor]))


@pytest.mark.slow
def test_annealing_finds_the_best_of_small_models():
    for seed in range(20):
        graph = random_graph(seed, loops=3)
        if not is_impossible(graph):
            assert_best(graphs.anneal(graph, sweeps=400), graph)


@pytest.mark.slow
def test_annealing_follows_its_seed_and_gains_from_time():
    graph = spin_glass(10, 3)
    first = graphs.anneal(graph, seed=1, sweeps=3)
    again = graphs.anneal(graph, seed=1, sweeps=3)
    other = graphs.anneal(graph, seed=2, sweeps=3)
    assert first.states.tolist() == again.states.tolist() != other.states.tolist()
    best = graphs.exact_best(graph).log_weight
    assert best - graphs.anneal(graph).log_weight < 1
    assert best - first.log_weight > 5


def test_a_loopy_joint_leaves_out_a_state_that_proves_impossible():
    """State 0 of the first variable forces two others to agree, which they may not."""
    forces = [Factor.of([0, other], [[1, 0], [1, 1]]) for other in (1, 2)]
    graph = FactorGraph([2] * 4, [*forces, Factor.of([1, 2], POTTS), Factor.of([2, 3], 1 + POTTS)])
    marginals = graphs.sum_product(graph)
    assert marginals.variables[0][0] > 0
    np.testing.assert_allclose(marginals.joint(0, 3), [[0, 0], [0.5, 0.5]])


def test_a_joint_of_three_that_share_no_factor():
    graph = spin_glass(3, 1)
    joint = graphs.exact_marginals(graph).joint(8, 0, 4)
    np.testing.assert_allclose(joint, marginal(log_weights(graph), 8, 0, 4), atol=1e-12)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: FactorGraph([2, 0], []), "size of 1 or more"),
        (lambda: FactorGraph([2, 2], [Factor([0, 0], POTTS)]), "distinct variables"),
        (lambda: FactorGraph([2, 2], [Factor([0, -1], POTTS)]), "from 0 to 1"),
        (lambda: FactorGraph([2, 3], [Factor([0, 1], POTTS)]), "shape"),
        (lambda: FactorGraph([2, 3], [Parity([0, 1])]), "shape"),
        (lambda: FactorGraph([2], [Factor([0], [0, np.nan])]), "NaN"),
        (lambda: Factor.of([0], [1, -1]), "not negative"),
        (lambda: FactorGraph([2], [], {0: 2}), "no state 2"),
        (lambda: FactorGraph([2], [], {0: 1}).given({0: 0}), "Z is 0"),
        (lambda: FactorGraph([2], []).log_weight([-1]), "a state for each"),
        (lambda: graphs.pairwise(POTTS, [(0, 1)], [POTTS] * 2), "one matrix or 1 of them"),
        (lambda: graphs.directed([([1], POTTS), ([0], POTTS)]), "its own ancestor"),
        (lambda: graphs.hmm([1, 0], [[0.9, 0.2], [0.1, 0.8]], POTTS, [0]), "transition must sum to 1"),
        (lambda: graphs.hmm([1, 0], POTTS, POTTS, [0, -1]), "from 0 to 1"),
        (lambda: Loopy("random"), "flooding, serial, pending"),
        (lambda: Loopy(damping=1), "below 1"),
    ],
)
def test_bad_models_are_refused(build, cause):
    with pytest.raises(InputError, match=cause):
        build()
