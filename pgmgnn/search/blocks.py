"""Exact moves: fix some variables, and give all the others their best joint state.

They cross the barriers that single changes cannot, such as a chain of deterministic tables or the
boundary of a segment. Both moves need a model with no zeros, and neither can lower its score.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pgmgnn.elimination.buckets import plan_buckets
from pgmgnn.elimination.eliminate import eliminate
from pgmgnn.elimination.ordering import narrow_order
from pgmgnn.errors import TooLargeError
from pgmgnn.model.arrays import Flags, Ints, owners
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.search.restriction import restrict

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
            return self._solve_block(factors, values) if self.budget.remaining() else values
        window = (np.arange(size) + self.random.integers(size)) % size * count // size
        for index in range(count):
            if self.budget.remaining():
                part = restrict(factors, _states(factors, window == index), values)
                values = part.expand_values(self._solve_block(part.factors, part.values))
        return values

    def fusion(self, factors: Factors, values: Ints, proposal: Ints) -> Ints:
        """A block move in which each variable keeps its state or takes the proposal's."""
        if np.array_equal(values, proposal) or not self.budget.remaining():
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
