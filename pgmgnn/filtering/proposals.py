"""Drawing the next step of many particles, guided by its findings."""

import numpy as np

from pgmgnn.filtering.moves import Paths
from pgmgnn.filtering.steps import Steps
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.factors import Factors


class Tables:
    """A model's tables, read at many particles at once."""

    def __init__(self, factors: Factors) -> None:
        self._factors = factors
        self._strides = factors.edge_strides()

    def holding(self, variable: int) -> Ints:
        return owners(self._factors.edge_start)[self._factors.edge_variable == variable]

    def scores(self, chosen: Ints, variable: int, values: Paths) -> Floats:
        """The chosen factors' log product, for each state of the variable and each particle."""
        factors = self._factors
        unary = factors.unary[factors.state_start[variable] : factors.state_start[variable + 1]]
        states = np.arange(len(unary))[:, None]
        return self.log_product(chosen, values, {variable: states}) + unary[:, None]

    def log_product(self, chosen: Ints, values: Paths, others: dict[int, Ints]) -> Floats:
        """That of the chosen factors. Some variables take `others` in place of their values."""
        factors = self._factors
        total = np.zeros(values.shape[1])
        for factor in chosen:
            entries = factors.entry_start[factor]
            for edge in range(factors.edge_start[factor], factors.edge_start[factor + 1]):
                member = factors.edge_variable[edge]
                entries = entries + self._strides[edge] * others.get(member, values[member])
            total = total + factors.log_table[entries]
        return total


def extend(
    steps: Steps, both: Paths, is_drawn: Flags, is_used: Flags, random: np.random.Generator
) -> tuple[Floats, dict[int, Floats]]:
    """Draw some variables of the second of `both` steps, parents first, from the used CPDs.

    Each CPD guides the last of its variables to be drawn, so a finding guides its parent. This
    returns each particle's log weight, and the distributions that each variable was drawn from.
    """
    width = steps.width
    cpds = steps.later
    order = steps.dag.variables_by_depth
    order = order[np.append(np.zeros(width, bool), is_drawn)[order]]
    turn = np.full(2 * width, -1)
    turn[order] = np.arange(len(order))
    last_turn = np.maximum.reduceat(turn[cpds.edge_variable], cpds.edge_start[:-1])

    tables = Tables(cpds)
    # CPDs with nothing to draw only weigh the particles.
    log_weights = tables.log_product(np.flatnonzero(is_used & (last_turn < 0)), both, {})
    drawn_from = {}
    for own_turn, variable in enumerate(order.tolist()):
        guides = np.flatnonzero(is_used & (last_turn == own_turn))
        probabilities, log_totals = softmax(tables.scores(guides, variable, both))
        log_weights += log_totals
        below = probabilities[:-1].cumsum(axis=0)
        both[variable] = (below <= random.random(both.shape[1])).sum(axis=0)
        drawn_from[variable - width] = probabilities
    return log_weights, drawn_from


def softmax(scores: Floats) -> tuple[Floats, Floats]:
    """Each column's probabilities, and the log of its total, which may be -inf."""
    peaks = scores.max(axis=0)
    weights = np.exp(scores - np.where(peaks > -np.inf, peaks, 0.0))
    totals = np.maximum(weights.sum(axis=0), 1.0)
    return weights / totals, peaks + np.log(totals)
