"""The model that users hold: a `Model`, with the ways in and out of it."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from pgmgnn.model.dynamic import Template
from pgmgnn.model.from_arrays import from_factors, from_pairs
from pgmgnn.model.named import Model

if TYPE_CHECKING:
    from pgmpy.models import (
        DiscreteBayesianNetwork,
        DiscreteMarkovNetwork,
        DynamicBayesianNetwork,
        FactorGraph,
        JunctionTree,
    )

PgmpyModel: TypeAlias = (
    "DiscreteBayesianNetwork | DiscreteMarkovNetwork | DynamicBayesianNetwork | FactorGraph "
    "| JunctionTree"
)
AnyModel: TypeAlias = "FactorModel | PgmpyModel"


class FactorModel(Model):
    """An immutable discrete model: p(x) is proportional to the product of its factors.

    Build one with `from_pgmpy`, `from_factors`, `pairwise` or `pgmgnn.read_model`.
    """

    @staticmethod
    def from_pgmpy(model: Any, *, steps: int | None = None) -> "FactorModel":
        """Convert a DiscreteMarkovNetwork, FactorGraph, DiscreteBayesianNetwork or JunctionTree.

        A DynamicBayesianNetwork is unrolled for `steps` steps, with the variables `(name, t)`.
        """
        from pgmgnn.io.from_pgmpy import from_pgmpy  # pgmpy takes seconds to import

        if (template := as_template(model)) is None:
            if steps is not None:
                raise ValueError("steps is only for a DynamicBayesianNetwork")
            return as_factor_model(from_pgmpy(model))
        if steps is None:
            raise TypeError(
                "a DynamicBayesianNetwork has no end; use FactorModel.from_pgmpy(model, steps=...)"
            )
        return as_factor_model(template.unrolled(steps))

    def to_pgmpy(
        self, *, directed: bool = False
    ) -> "DiscreteMarkovNetwork | DiscreteBayesianNetwork":
        """A Markov network with the same names and the same distribution.

        With `directed`, a model that came from a Bayesian network is given back as one.
        """
        from pgmgnn.io.to_pgmpy import to_pgmpy

        return to_pgmpy(self, directed=directed)

    @staticmethod
    def from_factors(
        cardinalities: ArrayLike,
        scopes: Sequence[Sequence[int]],
        log_tables: Sequence[Any],
        *,
        variables: Sequence[Hashable] | None = None,
        states: Sequence[Sequence[Hashable]] | None = None,
    ) -> "FactorModel":
        """Build from lists. Scopes hold positions, and -inf stands for zero.

        A table is an array or a tensor, with one axis per variable of its scope or flat with the
        last varying fastest; or it is a structured factor, such as `NoisyOr`. Without names,
        variables and states are 0, 1, ...
        """
        return as_factor_model(from_factors(cardinalities, scopes, log_tables, variables, states))

    @staticmethod
    def pairwise(unary: Any, edges: ArrayLike, pairwise: Any) -> "FactorModel":
        """Build from log arrays or tensors: `unary` (n, k) and `edges` (m, 2).

        `pairwise` is (m, k, k), one shared (k, k), a `Potts` or a `TruncatedLinear`.
        """
        return as_factor_model(from_pairs(unary, edges, pairwise))


def as_factor_model(model: Any) -> FactorModel:
    if isinstance(model, FactorModel):
        return model
    if isinstance(model, Model):
        return FactorModel(model.domain, model.factors, model.child, model.wide, model.parameters)
    return FactorModel.from_pgmpy(model)


def as_template(model: Any) -> Template | None:
    """None unless the model is one of pgmpy's dynamic networks."""
    if not hasattr(model, "get_inter_edges"):
        return None
    from pgmgnn.io.from_pgmpy import template_of

    return template_of(model)
