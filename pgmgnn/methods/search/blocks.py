"""Exact moves: fix some variables, and give all the others their best joint state.

They cross the barriers that single changes cannot, such as a chain of deterministic tables or the
boundary of a segment. Both moves need a model with no zeros, and neither can lower its score.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.elimination.buckets import plan_buckets
from pgmgnn.methods.elimination.eliminate import eliminate
from pgmgnn.methods.elimination.ordering import narrow_order
from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.cells import advance, scope_of
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.compiled import kernel

# A large model is taken a window at a time, so that a move can stop at a deadline.
_WINDOW = 6_000  # variables
_MOST_WINDOWS = 64


@dataclass(frozen=True)
class Moves:
    effort: float  # the entries that one elimination may fill
    random: np.random.Generator
    budget: Budget = FIXED_WORK

    def block(self, factors: Factors, values: Ints) -> Ints:
        """Free as many variables, chosen at random, as can be eliminated."""
        size = factors.num_variables
        count = min(-(-size // _WINDOW), _MOST_WINDOWS)
        if count < 2:
            return self._solve_block(factors, values) if self.budget.has_time() else values
        window = (np.arange(size) + self.random.integers(size)) % size * count // size
        for index in range(count):
            if self.budget.has_time():
                part = restrict(factors, _states(factors, window == index), values)
                values = part.expand_values(self._solve_block(part.factors, part.values))
        return values

    def fusion(self, factors: Factors, values: Ints, proposal: Ints) -> Ints:
        """A block move in which each variable keeps its state or takes the proposal's."""
        if np.array_equal(values, proposal) or not self.budget.has_time():
            return values
        proposed = np.zeros(len(factors.unary), bool)
        proposed[factors.state_start[:-1] + proposal] = True
        choice = restrict(factors, proposed, values)
        return choice.expand_values(self.block(choice.factors, choice.values))

    def _solve_block(self, factors: Factors, values: Ints) -> Ints:
        size = factors.num_variables
        clique = max(self.effort / max(size, 100), 16.0)
        order = narrow_order(factors, self.random.random(size), clique)
        free = np.zeros(size, bool)
        free[order] = True
        block = restrict(factors, _states(factors, free), values)
        buckets = plan_buckets(block.factors, (np.cumsum(free) - 1)[order])
        with suppress(TooLargeError):  # at the deadline
            solved = eliminate(block.factors, buckets, True, self.budget)
            return block.expand_values(solved.expand_values(np.zeros(0, np.int64)))
        return values


def _states(factors: Factors, variables: Flags) -> Flags:
    return variables[owners(factors.state_start)]


class Restriction(NamedTuple):
    """`factors` has the variables that still have a choice. Its scores are off by a constant."""

    factors: Factors
    variables: Ints  # the whole model's
    value_of: Ints  # for each of its states, the whole model's value
    values: Ints  # the state that it was built around, on its own variables
    whole: Ints  # that state, on all of them

    def expand_values(self, values: Ints) -> Ints:
        whole = self.whole.copy()
        whole[self.variables] = self.value_of[self.factors.state_start[:-1] + values]
        return whole


def restrict(factors: Factors, states: Flags, values: Ints) -> Restriction:
    """Only these states, and those that `values` holds. Zeros are not propagated."""
    held = factors.state_start[:-1] + values
    variable_of = owners(factors.state_start)
    allowed = states.copy()
    allowed[held] = True
    counts = np.bincount(variable_of[allowed], minlength=len(values))
    is_free = counts > 1
    kept = np.flatnonzero(allowed & is_free[variable_of])
    value_of = kept - factors.state_start[variable_of[kept]]
    state_start = starts(counts[is_free])
    place = np.where(is_free, np.cumsum(is_free) - 1, -1)
    unary = factors.unary[kept]
    tables = _cut_tables(factors, values, place, state_start, value_of, unary)
    own = np.searchsorted(kept, held[is_free]) - state_start[:-1]
    left = Factors(state_start, unary, *tables)
    return Restriction(left, np.flatnonzero(is_free), value_of, own, values)


@kernel
def _cut_tables(
    factors: Factors, values: Ints, place: Ints, state_start: Ints, value_of: Ints, unary: Floats
) -> tuple[Ints, Ints, Ints, Floats]:
    """The last four arrays of the model that is left. A table of one variable goes to `unary`."""
    edge_start = np.zeros_like(factors.edge_start)
    entry_start = np.zeros_like(factors.entry_start)
    edge_variable = np.empty_like(factors.edge_variable)
    table = np.empty_like(factors.log_table)
    # These describe the free variables of one factor at a time.
    scope = np.empty(64, np.int64)
    strides = np.empty(64, np.int64)
    states = np.empty(64, np.int64)
    count = 0
    for factor in range(len(edge_start) - 1):
        first = factors.entry_start[factor]
        stride = factors.entry_start[factor + 1] - first
        arity = 0
        size = 1
        for variable in scope_of(factors, factor):
            stride //= factors.state_start[variable + 1] - factors.state_start[variable]
            own = place[variable]
            if own < 0:
                first += stride * values[variable]
            else:
                scope[arity] = own
                strides[arity] = stride
                states[arity] = state_start[own]
                size *= state_start[own + 1] - state_start[own]
                arity += 1
        if arity == 1:
            for state in range(states[0], states[0] + size):
                unary[state] += factors.log_table[first + strides[0] * value_of[state]]
        elif arity > 1:
            for axis in range(arity):
                edge_variable[edge_start[count] + axis] = scope[axis]
            width = state_start[scope[arity - 1] + 1] - states[arity - 1]
            for row in range(entry_start[count], entry_start[count] + size, width):
                source = first
                for axis in range(arity - 1):
                    source += strides[axis] * value_of[states[axis]]
                for column in range(width):
                    step = strides[arity - 1] * value_of[states[arity - 1] + column]
                    table[row + column] = factors.log_table[source + step]
                advance(states, scope[: arity - 1], state_start)
            count += 1
            edge_start[count] = edge_start[count - 1] + arity
            entry_start[count] = entry_start[count - 1] + size
    edges = edge_variable[: edge_start[count]]
    entries = table[: entry_start[count]]
    return edge_start[: count + 1], edges, entry_start[: count + 1], entries
