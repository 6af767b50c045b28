"""Tree-reweighted belief propagation (Wainwright, Jaakkola and Willsky), for any arity."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.method import Ability
from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.trw import appearance_probabilities


@dataclass(frozen=True)
class TreeReweighted(BeliefPropagation):
    """A factor's weight is its share of a set of spanning forests, so a settled log Z is a bound.

    `factor_weight` gives every factor one weight instead, with no such promise.
    """

    name = "trw"
    row_abilities = Ability(0)  # The lanes have no weights for their factors.

    factor_weight: float | None = None

    def factor_weights(self, factors: Factors) -> Floats:
        if self.factor_weight is not None:
            return np.full(factors.num_factors, float(self.factor_weight))
        return appearance_probabilities(factors)
