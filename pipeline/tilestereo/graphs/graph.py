"""The discrete factor graph, and the simplified form of it that every method works on."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.graphs.checks import check_scope, checked_sizes, is_index
from tilestereo.graphs.factors import Factor, Parity, align_axes
from tilestereo.graphs.topology import Topology, maximal_scopes


class ImpossibleError(InputError):
    """Z is proved to be 0: no configuration that agrees with the evidence has a positive weight."""

    def __init__(self, message: str = "no configuration fits the model and its evidence: Z is 0") -> None:
        super().__init__(message)


class FactorGraph:
    """A distribution over discrete variables, which are numbered from 0, as are their states.

    A configuration's weight is the product of the factors. Z is the total weight of the configurations that
    agree with the evidence.

    Attributes:
        sizes: The number of states of each variable.
        factors: The factors, in the order given.
        evidence: The state of each observed variable.
    """

    def __init__(
        self,
        sizes: Iterable[int],
        factors: Iterable[Factor | Parity],
        evidence: Mapping[int, int] | None = None,
    ) -> None:
        """Checks and stores a model.

        Args:
            sizes: The number of states of each variable.
            factors: The factors. Each axis of a table is as long as its variable has states.
            evidence: The state of each observed variable, if any.

        Raises:
            InputError: There is no variable, a size is below 1, a factor or the evidence does not fit the
                variables, or a log weight is NaN or +inf.
        """
        self.sizes = checked_sizes(sizes)
        self.factors = tuple(factors)
        for number, factor in enumerate(self.factors):
            self._check_factor(number, factor)
        self.evidence = self._checked_evidence(evidence or {})

    def _check_factor(self, number: int, factor: Factor | Parity) -> None:
        """Raises an InputError unless the factor fits its variables and has valid weights."""
        check_scope(factor.scope, len(self.sizes), f"factor {number}")
        expected = tuple(self.sizes[variable] for variable in factor.scope)
        shape = factor.log_table.shape if isinstance(factor, Factor) else (2,) * len(expected)
        if shape != expected:
            raise InputError(f"factor {number} has the shape {shape}, but its variables have {expected}")
        if not factor.parameters.max() < np.inf:
            raise InputError(f"factor {number} has a log weight of NaN or +inf")

    def _checked_evidence(self, evidence: Mapping[int, int]) -> dict[int, int]:
        """Returns the evidence as Python integers, and refuses a variable or state that does not exist."""
        for variable, state in evidence.items():
            check_scope((variable,), len(self.sizes), "evidence")
            size = self.sizes[variable]
            if not is_index(state, size):
                raise InputError(f"variable {variable} has no state {state}, only {size} from 0")
        return {int(variable): int(state) for variable, state in evidence.items()}

    def given(self, evidence: Mapping[int, int]) -> "FactorGraph":
        """Adds evidence.

        Args:
            evidence: The state of each newly observed variable.

        Returns:
            A new graph with the same factors, and both the old and the new evidence.

        Raises:
            ImpossibleError: A variable is already observed in another state.
            InputError: A variable or a state does not exist.
        """
        if any(self.evidence.get(variable, state) != state for variable, state in evidence.items()):
            raise ImpossibleError
        return FactorGraph(self.sizes, self.factors, {**self.evidence, **evidence})

    def log_weight(self, configuration: Iterable[int]) -> float:
        """Evaluates a configuration.

        Args:
            configuration: The state of each variable.

        Returns:
            The natural logarithm of its weight, which is minus its energy; -inf if it contradicts the
            evidence.

        Raises:
            InputError: The configuration does not give each variable one of its states.
        """
        states = list(configuration)
        if len(states) != len(self.sizes) or not all(map(is_index, states, self.sizes)):
            raise InputError(f"a configuration needs a state for each of the {len(self.sizes)} variables")
        if any(states[variable] != state for variable, state in self.evidence.items()):
            return -np.inf
        states = list(map(int, states))  # NumPy would take True and False for masks
        return float(np.sum([factor.at(states) for factor in self.factors]))

    @cached_property
    def core(self) -> "SimplifiedGraph":
        """Simplifies the graph for the inference methods.

        Returns:
            The same distribution, with the fixed variables cut out and nested tables merged.

        Raises:
            ImpossibleError: A factor whose variables are all fixed has the weight 0.
        """
        fixed = {variable: 0 for variable, size in enumerate(self.sizes) if size == 1} | self.evidence
        starts = [0, *itertools.accumulate(self.sizes)]
        prior = np.zeros(starts[-1])
        for variable, state in fixed.items():
            prior[starts[variable] : starts[variable + 1]] = -np.inf
            prior[starts[variable] + state] = 0

        constant = 0.0
        couplings = []
        for original in self.factors:
            factor = original if fixed.keys().isdisjoint(original.scope) else original.given(fixed)
            if len(factor.scope) > 1:
                couplings.append(factor)
            elif len(factor.scope) == 1:
                variable = factor.scope[0]
                prior[starts[variable] : starts[variable + 1]] += factor.log_table
            else:
                constant += float(factor.log_table)
        if constant == -np.inf:
            raise ImpossibleError

        factors = _merge_nested(len(self.sizes), couplings)
        topology = Topology(len(self.sizes), [factor.scope for factor in factors])
        return SimplifiedGraph(self.sizes, starts, fixed, constant, prior, factors, topology)


@dataclass(frozen=True, eq=False)
class SimplifiedGraph:
    """A factor graph's distribution with fewer loops, which the methods call the graph's `core`.

    Variables keep their numbers, but a fixed one is in no factor. A table whose scope lies within another's
    is merged into that one. Vectors over all states hold the variables' states end to end.
    """

    sizes: tuple[int, ...]
    starts: list[int]  # where each variable begins in a vector over all states, and last that vector's length
    fixed: dict[int, int]  # the state of each variable that is observed or has only one
    constant: float  # the log weight of the factors that have no free variable
    prior: Array  # log weights over all states, from the evidence and the factors of one free variable
    factors: list[Factor | Parity]  # each of two variables or more
    topology: Topology

    def states(self, variable: int) -> slice:
        """Returns a variable's part of a vector over all states."""
        return slice(self.starts[variable], self.starts[variable + 1])


def _merge_nested(variable_count: int, factors: Sequence[Factor | Parity]) -> list[Factor | Parity]:
    """Multiplies each table into one that spans its scope, if there is one. Parity factors stay apart."""
    tables = [factor for factor in factors if isinstance(factor, Factor)]
    parities = [factor for factor in factors if isinstance(factor, Parity)]
    merged: list[Factor | Parity] = []
    for number, contained in maximal_scopes(variable_count, [factor.scope for factor in tables]).items():
        outer = tables[number]
        for inner_number in contained:
            inner = tables[inner_number]
            aligned = align_axes(inner.log_table, inner.scope, outer.scope)
            outer = Factor(outer.scope, outer.log_table + aligned)
        merged.append(outer)
    return merged + parities
