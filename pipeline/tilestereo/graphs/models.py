"""Builders of factor graphs from the forms in which models are usually stated."""

import graphlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.graphs.factors import Factor, log_of
from tilestereo.graphs.graph import FactorGraph

# Tables are often typed with three or four digits. The factor lets a sum of 0.999 pass despite rounding.
_SUM_TOLERANCE = 1e-3 * 1.001


def _log_table_per_edge(penalties: Any, edge_count: int) -> list[Array]:
    """Returns a log table for each edge, given one matrix of energies for all, or one for each."""
    # A list is taken item by item, since the matrices differ in shape where the variables differ in size.
    listed = penalties if isinstance(penalties, Sequence) else np.atleast_1d(np.asarray(penalties))
    items = [-np.asarray(item, float) for item in listed]
    dimensions = {item.ndim for item in items}
    if dimensions == {1}:  # the rows of one matrix
        return [np.array(items)] * edge_count
    if dimensions - {2} or len(items) != edge_count:
        raise InputError(f"the penalties must be one matrix or {edge_count} of them")
    return items


def _log_conditional(table: ArrayLike, name: str) -> Array:
    """Returns the logarithm of probabilities that must sum to 1 along the last axis."""
    log_table = log_of(table)
    if log_table.ndim == 0 or np.any(abs(np.exp(log_table).sum(axis=-1) - 1) > _SUM_TOLERANCE):
        raise InputError(f"{name} must sum to 1 along its last axis")
    return log_table


def grid_edges(height: int, width: int) -> Array:
    """Lists the edges of a 4-connected grid whose pixels are numbered in raster order.

    Args:
        height: The number of rows.
        width: The number of columns.

    Returns:
        An (edges, 2) integer array: first every (pixel, right neighbour), then every (pixel, lower
        neighbour), both in raster order.
    """
    pixels = np.arange(height * width).reshape(height, width)
    across = np.stack([pixels[:, :-1], pixels[:, 1:]], axis=-1).reshape(-1, 2)
    down = np.stack([pixels[:-1], pixels[1:]], axis=-1).reshape(-1, 2)
    return np.concatenate([across, down])


def pairwise(
    costs: Iterable[ArrayLike], edges: ArrayLike, penalties: ArrayLike | Sequence[ArrayLike]
) -> FactorGraph:
    """Builds a pairwise Markov random field whose weight is exp(-energy).

    Args:
        costs: For each variable, the energy of each of its states. The rows may differ in length.
        edges: (edges, 2) pairs of variables.
        penalties: One matrix of energies for all edges, or one for each. Its rows belong to an edge's first
            variable. Here and in `costs`, +inf forbids.

    Returns:
        A graph with a factor for each variable, and then one for each edge.

    Raises:
        InputError: The shapes do not fit, an edge is not two distinct variables, or an energy is NaN or -inf.
    """
    unary = [Factor((variable,), -np.asarray(row, float)) for variable, row in enumerate(costs)]
    pairs = np.asarray(edges).tolist()
    log_tables = _log_table_per_edge(penalties, len(pairs))
    sizes = [factor.log_table.size for factor in unary]
    return FactorGraph(sizes, [*unary, *map(Factor, pairs, log_tables)])


def directed(tables: Sequence[tuple[Sequence[int], ArrayLike]]) -> FactorGraph:
    """Builds a Bayesian network.

    Args:
        tables: For each variable, its parents and the table of P(variable | parents). The table has an axis
            for each parent, and the variable's own axis last.

    Returns:
        A graph with a factor for each variable.

    Raises:
        InputError: A table is not a distribution along its last axis or does not fit its parents, or the
            parents form a cycle.
    """
    factors = []
    parents_of = {}
    for child, (parents, table) in enumerate(tables):
        factors.append(Factor((*parents, child), _log_conditional(table, f"the table of variable {child}")))
        parents_of[child] = parents
    try:
        graphlib.TopologicalSorter(parents_of).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        raise InputError(f"variable {cycle[0]} is its own ancestor") from None
    return FactorGraph([factor.log_table.shape[-1] for factor in factors], factors)


def chain(log_weights: ArrayLike, log_transitions: ArrayLike) -> FactorGraph:
    """Builds a chain, with a variable for each step.

    Args:
        log_weights: (steps, states) log weight of each state at each step.
        log_transitions: (states, states) log weights from the row's state to the column's, for all
            transitions; or (steps - 1, states, states), one matrix for each.

    Returns:
        A graph with a factor for each step, and then one for each transition.

    Raises:
        InputError: The shapes do not fit, or a log weight is NaN or +inf.
    """
    costs = -np.atleast_1d(np.asarray(log_weights, float))
    penalties = -np.asarray(log_transitions, float)
    return pairwise(costs, grid_edges(1, len(costs)), penalties)


def hmm(initial: ArrayLike, transition: ArrayLike, emission: ArrayLike, symbols: ArrayLike) -> FactorGraph:
    """Builds the posterior of a hidden Markov model's states, given the symbols that it emitted.

    Args:
        initial: (states,) P(first state).
        transition: (states, states) P(next state | state), with a row for each state.
        emission: (states, alphabet) P(symbol | state), with a row for each state.
        symbols: (steps,) observed symbols, numbered from 0.

    Returns:
        A chain on which sum-product is forward-backward, max-sum is Viterbi, and Z is the likelihood of the
        symbols.

    Raises:
        InputError: A row is not a distribution, the shapes do not fit, or the symbols are none or not in the
            alphabet.
    """
    log_initial = _log_conditional(initial, "initial")
    log_emission = _log_conditional(emission, "emission")
    if log_emission.ndim != 2 or log_initial.shape != (len(log_emission),):
        raise InputError("emission needs one row for each entry of initial")
    alphabet_size = log_emission.shape[1]
    observed = np.asarray(symbols)
    if observed.ndim != 1 or not observed.size or not np.isin(observed, np.arange(alphabet_size)).all():
        raise InputError(f"the symbols must be one or more whole numbers from 0 to {alphabet_size - 1}")
    log_weights = log_emission.T[observed.astype(int)]
    log_weights[0] += log_initial
    return chain(log_weights, _log_conditional(transition, "transition"))
