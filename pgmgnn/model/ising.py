"""Positive binary pairwise models as biases and couplings."""

from typing import NamedTuple

import numpy as np

from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model

SPINS = np.array([-1.0, 1.0])  # of a variable's first and second state


class Ising(NamedTuple):
    """log p(x) + log Z = constant + sum_i b_i x_i + sum_ij J_ij x_i x_j, each pair once."""

    bias: Floats  # (variables,)
    pairs: Ints  # (pairs, 2)
    coupling: Floats  # (pairs,)
    constant: float = 0.0

    @property
    def degrees(self) -> Ints:
        return np.bincount(self.pairs.ravel(), minlength=len(self.bias))


def check_ising(model: Model) -> None:
    """Raise unless the model is binary, pairwise and free of zeros."""
    factors = model.factors
    names = model.domain.variables

    def describe(factor: int) -> str:
        return f"factor {factor}, over {[names[variable] for variable in factors.scope(factor)]},"

    if model.wide:
        cause = f"factor {model.wide[0].position} has more than two variables"
    elif (not_binary := factors.cardinalities != 2).any():
        variable = int(not_binary.argmax())
        count = factors.cardinalities[variable]
        cause = f"variable {names[variable]!r} has {count} state{'s' * int(count > 1)}"
    elif (not_pairwise := factors.arities > 2).any():
        cause = f"{describe(int(not_pairwise.argmax()))} has more than two variables"
    elif (has_zero := factors.has_zero()).any():
        cause = f"{describe(int(has_zero.argmax()))} holds a zero"
    else:
        return
    raise ValueError(
        f"an Ising model is binary, pairwise and positive, but {cause}; the checkpoints "
        '"general" and "general-map" and the mapping "factor" take any model'
    )


def to_ising(factors: Factors) -> Ising:
    """Convert a model that passes `check_ising`, exactly. Factors on one pair become one coupling.

    1, x_i, x_j and x_i x_j are orthogonal, so each coefficient is a mean over the table.
    """
    size = factors.num_variables
    factors = factors.unshared()

    def of_arity(arity: int) -> tuple[Ints, Floats]:
        chosen = np.flatnonzero(factors.arities == arity)[:, None]
        scopes = factors.edge_variable[factors.edge_start[chosen] + np.arange(arity)]
        return scopes, factors.log_table[factors.entry_start[chosen] + np.arange(2**arity)]

    (_, scalars), (singles, vectors), (pairs, tables) = map(of_arity, range(3))
    unary = factors.unary.reshape(size, 2)
    tables = tables.reshape(-1, 2, 2)

    bias = unary @ SPINS / 2
    np.add.at(bias, singles[:, 0], vectors @ SPINS / 2)
    np.add.at(bias, pairs[:, 0], tables.mean(axis=2) @ SPINS / 2)
    np.add.at(bias, pairs[:, 1], tables.mean(axis=1) @ SPINS / 2)

    keys, merged = np.unique(pairs.min(axis=1) * size + pairs.max(axis=1), return_inverse=True)
    coupling = np.zeros(len(keys))
    np.add.at(coupling, merged, tables @ SPINS @ SPINS / 4)

    constant = scalars.sum() + (unary.sum() + vectors.sum()) / 2 + tables.sum() / 4
    distinct_pairs = np.stack(np.divmod(keys, size), axis=1)
    return Ising(bias, distinct_pairs, coupling, factors.constant + float(constant))
