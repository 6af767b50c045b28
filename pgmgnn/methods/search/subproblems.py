"""Solving exactly only the part that the dual leaves open (CombiLP, of Savchynskyy et al.).

In a model whose tables peak at 0, dropping tables can only raise the best score. So the best state
of a part gives a bound. If the dropped tables cost that state nothing, it is the best of all.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.elimination.eliminate import eliminate
from pgmgnn.methods.elimination.planning import plan
from pgmgnn.model.arrays import Flags, Ints, owners
from pgmgnn.model.cells import best_unaries
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.runtime.budget import Budget

_MEMORY_LIMIT = 2**28
_NEGLIGIBLE_SLACK = 1e-13


class Solution(NamedTuple):
    """A state, and a score that no state exceeds."""

    values: Ints
    bound: float
    is_complete: bool = True  # False if the solver was stopped.


PartSolver = Callable[[Submodel], Solution | None]


def solve_growing_parts(
    model: Submodel, solve: PartSolver, everything: bool = False
) -> Iterator[Solution]:
    """Yield a solution of the whole model from each of ever larger parts.

    Args:
        model: Its tables and unaries peak at 0.
        solve: It solves one part, or declines with None, which ends the sequence.
        everything: Whether the first part is the whole model.
    """
    factors = model.factors
    values = best_unaries(factors)
    part = np.full(factors.num_variables, everything)
    for turn in itertools.count():
        is_costly = factors.log_table[factors.selected_entries(values)] < -_NEGLIGIBLE_SLACK
        wanted = part | _variables_of(factors, is_costly)
        if turn and np.array_equal(wanted, part):
            return
        # The part grows ever faster, so that few solves are needed.
        for _ in range(turn // 2):
            wanted |= _variables_of(factors, _factors_of(factors, wanted & ~part))
        part = wanted
        if not part.any():
            yield Solution(model.expand_values(values), factors.constant)
            return
        solution = solve(model.subset(part))
        if solution is None:
            return
        values[part] = solution.values
        yield solution._replace(values=model.expand_values(values))
        if not solution.is_complete:
            return


def solve_by_elimination(part: Submodel, work_limit: float, budget: Budget) -> Solution | None:
    """Solve a part exactly. Return None if that needs too much work, memory or time."""
    factors = part.factors
    if not budget.has_time():
        return None
    try:
        buckets = plan(factors, _MEMORY_LIMIT, work_limit, budget=budget)
        solved = eliminate(factors, buckets, True, budget)
    except TooLargeError:
        return None
    values = solved.expand_values(np.zeros(0, np.int64))
    return Solution(values, factors.log_score(values))


def _variables_of(factors: Factors, chosen: Flags) -> Flags:
    variables = np.zeros(factors.num_variables, bool)
    variables[factors.edge_variable[chosen[owners(factors.edge_start)]]] = True
    return variables


def _factors_of(factors: Factors, variables: Flags) -> Flags:
    return np.logical_or.reduceat(variables[factors.edge_variable], factors.edge_start[:-1])
