"""The best state as an integer linear programme (ILP), for HiGHS.

There is a column for each state and for each non-zero entry. Each variable takes one state, and in
each of its factors the entries that hold a state add up to that state.
"""

from collections.abc import Callable

import highspy
import numpy as np

from pgmgnn.model.arrays import Floats, Ints, owners, starts
from pgmgnn.model.cells import cells_of
from pgmgnn.model.factors import Factors
from pgmgnn.search.subproblems import Solution

# HiGHS's tolerances are absolute, and at most `_TOLERANCE`. So the costs are scaled up until the
# largest is `_LARGEST_COST`, and its bound is loosened by that tolerance.
_LARGEST_COST = 1e5
_TOLERANCE = 1e-6
_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0}
_STATUS = highspy.HighsModelStatus
_SOUND = _STATUS.kOptimal, _STATUS.kTimeLimit, _STATUS.kInterrupt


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
        should_stop: HiGHS asks this now and then.

    Returns:
        HiGHS's best state and its bound. None if it fails, or if its answer contradicts itself.
    """
    entries = np.flatnonzero(np.isfinite(factors.log_table))
    costs = -np.concatenate([factors.unary, factors.log_table[entries]])
    unit = (costs.max() or 1.0) / _LARGEST_COST
    costs /= unit
    # HiGHS would count such costs in its bound, yet not try to avoid them.
    costs[costs < _TOLERANCE] = 0
    highs = highspy.Highs()
    for name, value in (_OPTIONS | {"time_limit": seconds}).items():
        highs.setOptionValue(name, value)
    highs.passModel(_programme(factors, entries, costs))

    num_states = len(factors.unary)
    chosen = np.zeros(len(costs))
    chosen[factors.state_start[:-1] + start] = 1
    chosen[num_states + np.searchsorted(entries, factors.selected_entries(start))] = 1
    highs.setSolution(len(chosen), np.arange(len(chosen), dtype=np.int32), chosen)
    highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(should_stop()))
    highs.run()

    status = highs.getModelStatus()
    states = np.flatnonzero(np.array(highs.getSolution().col_value[:num_states]) > 0.5)
    if status not in _SOUND or len(states) != factors.num_variables:
        return None
    values = states - factors.state_start[:-1]
    lowest_cost = unit * (highs.getInfo().mip_dual_bound - _TOLERANCE)
    costs_alone = factors._replace(constant=0.0)
    if lowest_cost > -max(costs_alone.log_score(values), costs_alone.log_score(start)):
        return None
    return Solution(values, factors.constant - lowest_cost, status == _STATUS.kOptimal)


def _programme(factors: Factors, entries: Ints, costs: Floats) -> highspy.HighsLp:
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

    programme = highspy.HighsLp()
    programme.num_row_, programme.num_col_ = matrix.shape
    programme.col_cost_ = costs
    programme.col_lower_ = np.zeros(len(costs))
    programme.col_upper_ = np.ones(len(costs))
    sums = np.repeat([0.0, 1.0], [num_slots, factors.num_variables])
    programme.row_lower_ = programme.row_upper_ = sums
    kinds = highspy.HighsVarType
    programme.integrality_ = [kinds.kInteger] * num_states + [kinds.kContinuous] * len(entries)
    programme.a_matrix_.start_ = matrix.indptr
    programme.a_matrix_.index_ = matrix.indices
    programme.a_matrix_.value_ = matrix.data
    return programme
