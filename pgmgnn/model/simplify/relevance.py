"""Dropping what a query cannot depend on: barren variables, and parts that evidence cuts off.

In a Bayesian network, a variable is *barren* if neither it nor a descendant has evidence. Its CPD
then sums to 1 and drops out, unless the query asks for it or for a descendant.
"""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pgmgnn.costs import COSTS
from pgmgnn.model.arrays import Flags
from pgmgnn.model.dag import Dag
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model
from pgmgnn.model.simplify.submodel import Submodel


@dataclass(frozen=True, eq=False)
class Posterior:
    """A model with its evidence, which lies in the unaries. Only a Bayesian network has a `dag`."""

    factors: Factors
    dag: Dag | None = None
    is_normalised: bool = False

    @staticmethod
    def of(model: Model) -> "Posterior":
        dag = None if model.child is None else Dag.of(model.factors, model.child)
        return Posterior(model.factors, dag)

    @cached_property
    def key(self) -> int:
        """This stands for the model in the cache of plans, which must not keep it alive."""
        return uuid.uuid4().int

    @cached_property
    def is_steep(self) -> bool:
        """Whether it has a finite log value so large that sums with it lose digits."""
        factors = self.factors
        scale = np.abs(factors.scale).max(initial=1.0)
        sizes = np.abs(factors.log_table)
        return bool(scale * sizes.max(initial=0.0, where=sizes < np.inf) > COSTS.steep_log_value)

    def undirected(self) -> "Posterior":
        """The same factors, of which none counts as barren."""
        return self if self.dag is None else Posterior(self.factors)

    def given(self, factors: Factors) -> "Posterior":
        """The same model with other unaries."""
        return Posterior(factors, self.dag, self.is_normalised)

    def observing(self, variables: ArrayLike, values: ArrayLike) -> "Posterior":
        return self.given(self.factors.observing(variables, values))

    def flags(self, variables: ArrayLike) -> Flags:
        flags = np.zeros(self.factors.num_variables, bool)
        flags[np.asarray(variables, np.int64)] = True
        return flags

    @cached_property
    def barren(self) -> Flags:
        factors = self.factors
        if self.dag is None:
            return np.zeros(factors.num_variables, bool)
        has_evidence = np.logical_or.reduceat(factors.unary != 0, factors.state_start[:-1])
        return ~self.dag.ancestors(has_evidence)

    def normalised(self) -> "Posterior":
        """With barren CPDs that truly sum to 1, so that their rounding moves no ancestor.

        Evidence that is added afterwards changes the tables no further.
        """
        if self.dag is None or self.is_normalised:
            return self
        return Posterior(self.dag.normalise(self.factors, self.barren), self.dag, True)

    def ancestors(self, targets: Flags) -> Flags:
        return targets if self.dag is None else self.dag.ancestors(targets)

    def ancestral(self, targets: Flags, with_entries: bool = False) -> Submodel:
        """The pruned model without the barren variables that no target descends from."""
        whole = Submodel.with_entries(self.factors) if with_entries else Submodel.of(self.factors)
        return whole.subset(~self.barren | self.ancestors(targets)).pruned()

    def of_parts(self, parts: list[Submodel]) -> Iterator["Posterior"]:
        """Pieces of a Bayesian network that no arc leaves, each as a network of its own."""
        assert self.dag is not None
        cpd_of = self.dag.child.argsort()
        for part in parts:
            dag = Dag.of(part.factors, cpd_of[part.variables].argsort())
            yield Posterior(part.factors, dag, self.is_normalised)


def connected_to(model: Submodel, targets: Flags) -> Flags:
    """Which of a pruned model's variables lie in one part with a target, of the whole model's."""
    own = targets[model.variables]
    if own.all() or not own.any():
        return own
    part = model.factors.parts()
    return (np.bincount(part, own) > 0)[part]
