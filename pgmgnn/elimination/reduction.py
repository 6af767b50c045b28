"""Reducing a model exactly to its loopy core, so that trees and chains cost no iterations."""

from dataclasses import dataclass

from pgmgnn.elimination.buckets import plan_buckets
from pgmgnn.elimination.eliminate import Elimination, eliminate
from pgmgnn.elimination.ordering import fringe_order
from pgmgnn.elimination.pruning import Pruning, prune
from pgmgnn.factors import Beliefs, Factors, Ints, grouped, owners

# Eliminating can bring out new zeros, which settle more variables, which makes new leaves.
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class Reduction:
    steps: list[Elimination | Pruning]

    @property
    def core(self) -> Factors:
        """A pruned model with the original's Z (or highest score). A forest has no variables left."""
        return self.steps[-1].factors

    def expand(self, beliefs: Beliefs) -> Beliefs:
        """Marginals of the original, from those of the core. It can be called only once."""
        for step in reversed(self.steps):
            beliefs = step.expand(beliefs)
        return beliefs

    def expand_values(self, values: Ints) -> Ints:
        for step in reversed(self.steps):
            values = step.expand_values(values)
        return values

    def restrict_values(self, values: Ints) -> Ints:
        for step in self.steps:
            values = step.restrict_values(values)
        return values


def reduce(factors: Factors, maximise: bool = False) -> Reduction:
    """Eliminate the leaves and two-neighbour variables of a pruned model, and merge nested scopes."""
    steps: list[Elimination | Pruning] = []
    for _ in range(_MAX_ROUNDS):
        start, edges = grouped(factors.edge_variable, factors.num_variables)
        order = fringe_order(factors, start, owners(factors.edge_start)[edges])
        elimination = eliminate(factors, plan_buckets(factors, order), maximise)
        pruning = prune(elimination.factors)
        steps += [elimination, pruning]
        factors = pruning.factors
        if factors.num_variables == elimination.factors.num_variables:
            break
    return Reduction(steps)
