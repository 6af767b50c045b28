"""The best state as an integer linear programme (ILP), for HiGHS.

There is a column for each state and for each non-zero entry. Each variable takes one state, and in
each of its factors the entries that hold a state add up to that state.
"""

from collections.abc import Callable

import numpy as np

from pgmgnn.methods.search import highs
from pgmgnn.methods.search.subproblems import Solution
from pgmgnn.model.arrays import Floats, Ints, owners, starts
from pgmgnn.model.cells import cells_of
from pgmgnn.model.factors import Factors

# HiGHS's tolerances are absolute, and at most `_TOLERANCE`. So the costs are scaled up until the
# largest is `_LARGEST_COST`, and its bound is loosened by that tolerance.
_LARGEST_COST = 1e5
_TOLERANCE = 1e-6
# A thread cannot be stopped inside a linear relaxation, and Python waits for it before it exits.
# With more columns than this, a relaxation can take longer than it takes to start a process.
_MOST_COLUMNS_IN_A_THREAD = 2_000


def num_columns(factors: Factors) -> int:
    return len(factors.unary) + int(np.isfinite(factors.log_table).sum())


def solve_by_ilp(
    factors: Factors, start: Ints, seconds: float, should_stop: Callable[[], bool]
) -> Solution | None:
    """Solve a model whose log values are all 0 or less.

    Args:
        factors: The model.
        start: A possible state.
        seconds: The time limit, which HiGHS may overrun.
        should_stop: It is asked now and then.

    Returns:
        HiGHS's best state and its bound. None if it fails, or if its answer contradicts itself.
    """
    entries = np.flatnonzero(np.isfinite(factors.log_table))
    costs = -np.concatenate([factors.unary, factors.log_table[entries]])
    unit = (costs.max() or 1.0) / _LARGEST_COST
    costs /= unit
    # HiGHS would count such costs in its bound, yet not try to avoid them.
    costs[costs < _TOLERANCE] = 0
    programme = _programme(factors, entries, costs, start)
    # Without a deadline the programme is small, and each call of `should_stop` counts its work.
    is_long = seconds < np.inf and len(costs) > _MOST_COLUMNS_IN_A_THREAD
    outcome = (highs.run_apart if is_long else highs.run)(programme, seconds, should_stop)
    if outcome is None:
        return None

    best, bound, is_optimal = outcome
    states = np.flatnonzero(best[: len(factors.unary)] > 0.5)
    if len(states) != factors.num_variables:
        return None
    values = states - factors.state_start[:-1]
    lowest_cost = unit * (bound - _TOLERANCE)
    costs_alone = factors._replace(constant=0.0)
    if lowest_cost > -max(costs_alone.log_score(values), costs_alone.log_score(start)):
        return None
    return Solution(values, factors.constant - lowest_cost, is_optimal)


def _programme(factors: Factors, entries: Ints, costs: Floats, start: Ints) -> highs.Programme:
    """Its rows are the slots, and then the variables."""
    from scipy.sparse import csc_array  # A plain query does without scipy.

    slot_states = factors.slot_states()
    slot_start = starts(factors.cardinalities[factors.edge_variable])
    num_states = len(factors.unary)
    num_slots = len(slot_states)
    arities, edges, values = cells_of(factors, entries)
    rows = [
        np.arange(num_slots),
        num_slots + owners(factors.state_start),
        slot_start[edges] + values,
    ]
    columns = [slot_states, np.arange(num_states), num_states + owners(starts(arities))]
    signs = np.repeat([-1.0, 1.0], [num_slots, num_states + len(edges)])
    matrix = csc_array((signs, (np.concatenate(rows), np.concatenate(columns))))
    sums = np.repeat([0.0, 1.0], [num_slots, factors.num_variables])

    chosen = np.zeros(len(costs))
    chosen[factors.state_start[:-1] + start] = 1
    chosen[num_states + np.searchsorted(entries, factors.selected_entries(start))] = 1
    return highs.Programme(
        costs, sums, matrix.indptr, matrix.indices, matrix.data, num_states, chosen
    )
