"""A model as V-MPNN sees it, and the free energy that the network learns from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from pgmgnn.model.arrays import Floats, Ints, owners, ranges
from pgmgnn.model.factors import Factors
from pgmgnn.nn.layout import Layout, lay_out
from pgmgnn.runtime.tensors import segment_mean, segment_sum

EPSILON = 1e-4  # the entropy's weight in the free energy
STATIC_FEATURES = 4
# In the network's units a typical table spans the first, and nothing lies deeper than the second.
_TYPICAL_SPREAD = 2.0
DEEPEST = 200.0
_FLAT = 1e-12  # A table that spans less says nothing of the scale.


class Problem(NamedTuple):
    """A pruned model in the network's units, as the tensors that every step reads."""

    layout: Layout
    num_factors: int
    unary: Tensor  # (states,) theta_i, which peaks at 0
    values: Tensor  # (cells,) theta_f, which peaks at 0 and has a penalty for each zero
    edge_variable: Tensor  # (edges,)
    edge_factor: Tensor  # (edges,)
    links: Tensor  # (2, links) from each edge to each other edge of its factor
    arity: Tensor  # (edges,) of the factor
    degree: Tensor  # (edges,) of the variable
    size: Tensor  # (edges,) the variable's number of states
    static: Tensor  # (edges, STATIC_FEATURES)

    @staticmethod
    def of(factors: Factors, like: Tensor) -> "Problem":
        """Lay a pruned model out, with the type and the device of `like`."""
        factors = in_own_units(factors)
        layout = lay_out(factors, like.device)
        edge_factor = owners(factors.edge_start)
        arity = factors.arities[edge_factor]
        degree = np.bincount(factors.edge_variable)[factors.edge_variable]
        size = factors.cardinalities[factors.edge_variable]
        receivers = np.arange(len(arity)).repeat(arity - 1)
        senders = ranges(factors.edge_start[edge_factor], arity - 1)
        senders += senders >= receivers
        # Each is near 0 on a grid of three states.
        static = [
            np.log(arity - 1),
            np.log(degree / 4),
            np.log(size / 3),
            np.log1p(factors.spreads()[edge_factor]) - 1,
        ]
        return Problem(
            layout=layout,
            num_factors=factors.num_factors,
            unary=like.new_tensor(factors.unary),
            values=like.new_tensor(factors.log_table)[layout.cell_entry],
            edge_variable=torch.tensor(factors.edge_variable, device=like.device),
            edge_factor=torch.tensor(edge_factor, device=like.device),
            links=torch.tensor(np.stack([senders, receivers]), device=like.device),
            arity=like.new_tensor(arity),
            degree=like.new_tensor(degree),
            size=like.new_tensor(size),
            static=like.new_tensor(np.stack(static, axis=1)),
        )

    def expected_tables(self, log_beliefs: Tensor) -> Tensor:
        """Give each slot E[theta_f | x_i], where the factor's other variables follow their q_j."""
        layout = self.layout
        others = log_beliefs.index_select(0, layout.slot_state).index_select(0, layout.pair_sender)
        if not layout.is_pairwise:
            terms = others.index_select(0, layout.term_pair)
            others = segment_sum(terms, layout.term_cell, len(self.values))
        # The floor keeps the products clear of subnormal numbers, which are slow.
        weights = others.clamp(min=-40).exp()
        return segment_sum(weights * self.values, layout.cell_slot, len(layout.slot_state))

    def sum_states(self, of_states: Tensor) -> Tensor:
        """Give each variable the sum over its states."""
        return segment_sum(of_states, self.layout.state_variable, self.layout.num_variables)


def average_energy(problem: Problem, log_beliefs: Tensor) -> Tensor:
    """Give each variable its share of U = -sum_i E[theta_i] - sum_f E[theta_f].

    Each factor's belief q_f is the product of its variables' q_i, so U is a true expected energy.
    The paper's q_f need not agree with the q_i, and a network then learns to please each factor
    apart.
    """
    layout = problem.layout
    shares = problem.expected_tables(log_beliefs) / problem.arity[layout.slot_edge]
    scores = problem.unary + segment_sum(shares, layout.slot_state, len(log_beliefs))
    return -problem.sum_states(log_beliefs.exp() * scores)


class LearnedEntropy(nn.Module):
    """H = sum_i a_i H(q_i) + sum_f exp(e_f) H(q_f) + sum_fi relu(d_fi) (H(q_f) - H(q_i)).

    As q_f is a product, each term is a sum of the H(q_i) with weights that are not negative. So H
    is concave, and it is enough to learn each variable's total weight, from its edges.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(STATIC_FEATURES))

    def forward(self, problem: Problem, log_beliefs: Tensor) -> Tensor:
        """Give each variable its share of H."""
        of_edges = softplus(problem.static @ self.weight.to(problem.static))
        weights = segment_mean(of_edges, problem.edge_variable, problem.layout.num_variables)
        return -weights * problem.sum_states(log_beliefs.exp() * log_beliefs)


def in_own_units(factors: Factors) -> Factors:
    """Shift each table and unary to peak at 0, scale them, and put a penalty for each zero.

    The best state does not depend on the scale of the logs, so the network sees only one. Each
    connected part is scaled alone, so that its answer does not depend on the others in its batch.
    """
    factors = factors.unshared()
    part = factors.parts()
    count = part.max(initial=-1) + 1
    table_part = part[factors.edge_variable[factors.edge_start[:-1]]]
    of_tables, of_unaries = np.split(factors.spreads(), [factors.num_factors])
    typical = _medians(of_tables, table_part, count)
    typical = np.where(typical > 0, typical, _medians(of_unaries, part, count))
    unit = np.where(typical > 0, typical / _TYPICAL_SPREAD, 1.0)

    widest = np.full(count, _TYPICAL_SPREAD)
    np.maximum.at(widest, table_part, of_tables / unit[table_part])
    np.maximum.at(widest, part, of_unaries / unit[part])
    penalty = np.minimum(2 * widest, DEEPEST)

    def rescaled(values: Floats, start: Ints, parts: Ints) -> Floats:
        owner = owners(start)
        below_peak = values - np.maximum.reduceat(values, start[:-1])[owner]
        return np.maximum(below_peak / unit[parts[owner]], -penalty[parts[owner]])

    return factors._replace(
        unary=rescaled(factors.unary, factors.state_start, part),
        log_table=rescaled(factors.log_table, factors.entry_start, table_part),
        constant=0.0,
    )


def _medians(spreads: Floats, part: Ints, count: int) -> Floats:
    """Give each part the lower median of its spreads that are not flat, or 0 if it has none."""
    part = part[spreads > _FLAT]
    spreads = spreads[spreads > _FLAT]
    sizes = np.bincount(part, minlength=count)
    ordered = np.append(spreads[np.lexsort([spreads, part])], 0.0)
    return ordered[np.where(sizes > 0, sizes.cumsum() - sizes // 2 - 1, -1)]
