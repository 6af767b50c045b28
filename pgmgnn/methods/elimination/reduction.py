"""Reducing a model exactly to its loopy core, so that trees and chains cost no iterations."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.methods.elimination.buckets import Buckets, plan_buckets
from pgmgnn.methods.elimination.eliminate import Elimination, eliminate
from pgmgnn.methods.elimination.ordering import fringe_order
from pgmgnn.model.arrays import Floats, Ints, grouped, owners
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.model.simplify.pruning import Pruning, prune
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.model.structure import per_structure

# Eliminating can bring out new zeros, which settle more variables, which makes new leaves.
_MAX_ROUNDS = 4
# Each estimate must be carried back through a reduction, so a large model's has to pay for that.
_MANY_FACTORS = 20_000
_WORTHWHILE_FRINGE = 0.1  # of the variables


@dataclass(frozen=True)
class Reduction:
    """`core` is a pruned model with the original's Z, or its highest score."""

    core: Factors
    steps: list[Elimination | Pruning]

    def expand(self, beliefs: Beliefs) -> Beliefs:
        """Marginals of the original, from those of the core."""
        for step in reversed(self.steps):
            beliefs = step.expand(beliefs)
        return beliefs

    def expand_errors(self, beliefs: Beliefs, errors: Floats) -> Floats:
        """An error for each variable of the original, from those of the core's variables.

        One that was summed out takes the largest error of those that it hangs from.
        """
        core = self.core
        if not self.steps:
            return errors
        of_factors = np.maximum.reduceat(errors[core.edge_variable], core.edge_start[:-1])
        scaled = Beliefs(
            beliefs.states * errors[owners(core.state_start)],
            beliefs.entries * of_factors.repeat(core.table_sizes),
        )
        # Expanding is linear, but for the certain states that it adds.
        certain = self.expand(Beliefs(*map(np.zeros_like, beliefs))).states
        first = self.steps[0].original.state_start[:-1]
        return np.add.reduceat(self.expand(scaled).states - certain, first)

    def expand_values(self, values: Ints) -> Ints:
        for step in reversed(self.steps):
            values = step.expand_values(values)
        return values

    def expand_draws(self, values: Ints, random: np.random.Generator) -> Ints:
        """(draws, variables), from draws of the core."""
        for step in reversed(self.steps):
            if isinstance(step, Pruning):
                values = Submodel.of_pruning(step).expand_values(values)
            else:
                values = step.expand_draws(values, random)
        return values

    def core_states(self) -> Ints:
        """For each of the core's states, the original's."""
        original = self.steps[0].original if self.steps else self.core
        states = np.arange(len(original.unary))
        for step in self.steps:
            if isinstance(step, Pruning):
                states = states[step.state_target >= 0]
            else:
                states = states[step.kept[owners(step.original.state_start)]]
        return states

    def restrict_values(self, values: Ints) -> Ints:
        for step in self.steps:
            values = step.restrict_values(values)
        return values


def reduce(factors: Factors, maximise: bool = False) -> Reduction:
    """Eliminate the leaves and two-neighbour variables of a pruned model, and merge nested scopes.

    A forest has no variables left. The core has a table for each factor.
    """
    if not COSTS.reduces and factors.num_factors:
        return Reduction(factors.unshared(), [])
    if factors.is_shared and not is_reducible(factors):
        factors = factors.unshared()
    return _simplify(factors, with_fringe=True, maximise=maximise)


def worthwhile_reduction(factors: Factors) -> Reduction:
    """`reduce`, unless the model is large and would lose few of its variables."""
    degrees = np.bincount(factors.edge_variable, minlength=factors.num_variables)
    if not COSTS.reduces and degrees.all():
        return Reduction(factors, [])
    if factors.is_shared:
        return reduce(factors) if is_reducible(factors) else Reduction(factors, [])
    if factors.num_factors > _MANY_FACTORS and np.mean(degrees <= 2) < _WORTHWHILE_FRINGE:
        return Reduction(factors, [])
    return reduce(factors)


def is_reducible(factors: Factors) -> bool:
    """Whether `reduce` leaves nothing."""
    has_few_links = len(factors.edge_variable) - factors.num_factors < 2 * factors.num_variables
    has_ends = np.bincount(factors.edge_variable, minlength=factors.num_variables).min() <= 2
    return has_few_links and has_ends and len(fringe(factors)) == factors.num_variables


def fringe(factors: Factors) -> Ints:
    """The variables that `reduce` eliminates first, in order."""
    start, edges = grouped(factors.edge_variable, factors.num_variables)
    return fringe_order(factors, start, owners(factors.edge_start)[edges])


def merge_nested(factors: Factors) -> Reduction:
    """Only merge. Apart, two factors on the same variables would be a loop to message passing.

    Shared tables stay as they are, since merging would copy them all.
    """
    if factors.is_shared:
        return Reduction(factors, [])
    return _simplify(factors, with_fringe=False, maximise=False)


@per_structure
def _plan(factors: Factors, with_fringe: bool) -> Buckets | None:
    """None if there is nothing to do."""
    order = fringe(factors) if with_fringe else np.zeros(0, np.int64)
    buckets = plan_buckets(factors, order)
    return buckets if len(order) or len(buckets.variable) < factors.num_factors else None


def _simplify(factors: Factors, with_fringe: bool, maximise: bool) -> Reduction:
    steps: list[Elimination | Pruning] = []
    for _ in range(_MAX_ROUNDS):
        if (buckets := _plan(factors, with_fringe)) is None:
            break
        elimination = eliminate(factors, buckets, maximise)
        pruning = prune(elimination.factors)
        steps += [elimination, pruning]
        factors = pruning.factors
        if factors.num_variables == elimination.factors.num_variables:
            break
    return Reduction(factors, steps)
