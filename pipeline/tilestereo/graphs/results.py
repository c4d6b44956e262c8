"""What the discrete methods return."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tilestereo.errors import RunError
from tilestereo.graphs.factors import Array, Factor, summed_to
from tilestereo.graphs.graph import FactorGraph, ImpossibleError, check_scope
from tilestereo.graphs.network import Run


@dataclass(frozen=True, eq=False)
class Marginals:
    variables: list[Array]  # each one's probabilities
    log_z: float  # natural; the Bethe estimate unless exact
    exact: bool
    converged: bool
    sweeps: int
    _graph: FactorGraph = field(repr=False)
    _of_core_factor: Callable[[int], Array] = field(repr=False)
    _method: Callable[[FactorGraph], "Marginals"] = field(repr=False)

    def factor(self, number: int) -> Array:
        """The joint probabilities of that factor's variables."""
        return self.joint(*self._graph.factors[number].scope)

    def joint(self, *variables: int) -> Array:
        """The joint probabilities of a pair, or of any few variables, with an axis for each.

        Unless a table spans them, the method runs again for each state of all but the last.
        """
        core = self._graph.core
        check_scope(variables, len(core.sizes), "a joint marginal")
        joint = np.zeros([core.sizes[variable] for variable in variables])
        free = [variable for variable in variables if variable not in core.fixed]
        joint[tuple(core.fixed.get(variable, slice(None)) for variable in variables)] = self._of_free(free)
        return joint

    def _of_free(self, free: list[int]) -> Array:
        core = self._graph.core
        if len(free) < 2:
            return self.variables[free[0]] if free else np.ones(())
        for number in min((core.topology.around[variable] for variable in free), key=len):
            factor = core.factors[number]
            if isinstance(factor, Factor) and set(free) <= set(factor.scope):
                return summed_to(self._of_core_factor(number), factor.scope, free)
        joint = np.zeros([core.sizes[variable] for variable in free])
        for state, share in enumerate(self.variables[free[0]]):
            if share:
                with contextlib.suppress(ImpossibleError):  # which loopy BP need not have seen before
                    joint[state] = share * self._method(self._graph.given({free[0]: state})).joint(*free[1:])
        if not joint.any():
            raise ImpossibleError
        joint /= joint.sum()
        return joint


@dataclass(frozen=True, eq=False)
class Best:
    states: Array
    log_weight: float  # minus the energy
    exact: bool  # whether no configuration is better
    converged: bool
    sweeps: int

    @classmethod
    def among(cls, graph: FactorGraph, candidates: list[Array], run: Run) -> Self:
        weights = [graph.log_weight(states.tolist()) for states in candidates]
        if max(weights) == -np.inf:
            raise RunError("this method found no configuration of positive weight: try the exact one")
        return cls(candidates[np.argmax(weights)], max(weights), *run)
