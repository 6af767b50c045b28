"""Elimination for rows of evidence that share one plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.methods.elimination import rows as kernels
from pgmgnn.methods.elimination.planning import plan_order
from pgmgnn.methods.elimination.rows import eliminate_rows
from pgmgnn.methods.elimination.tree import Tree, constant_buckets, expected_cells, plan_tree
from pgmgnn.methods.method import Ability
from pgmgnn.methods.rows import Answers, RowTask, in_threads
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.model.simplify.conditioning import Conditioning, blank_row, cells_of
from pgmgnn.runtime.budget import Budget

_TASKS = {
    Ability.MARGINALS: kernels.MARGINALS,
    Ability.COUNTS: kernels.COUNTS,
    Ability.JOINT: kernels.JOINT,
    Ability.MODE: kernels.MODE,
}
_BYTES_PER_CELL = 40
# Rows with gaps visit few of a plan's cells, so a plan may have this many.
_MOST_WORK_WITH_GAPS = 2.0**40
# Reading a row's tables, and opening its buckets, takes as long as this many cells for each term.
_CELLS_PER_TERM = 0.5
# Fewer cells than this are not worth the planning that it takes to work them out only once.
_LEAST_KNOWN_CELLS = 5_000


@dataclass(frozen=True, eq=False)
class RowElimination:
    conditioning: Conditioning
    tree: Tree
    task: int
    width: int  # of a row of the answers
    capacity: int  # It declines a row that has more cells than this.
    gives_log_z: bool  # If not, it says only whether a row is impossible.

    @staticmethod
    def planned(
        conditioning: Conditioning,
        task: RowTask,
        memory_limit: float,
        work_limit: float,
        is_many: bool,
    ) -> "RowElimination":
        structure = conditioning.structure
        is_target = np.zeros(structure.num_variables, bool)
        is_target[task.targets] = True
        is_joint = task.ability is Ability.JOINT
        most_cells = min(work_limit, COSTS.work_per_row, memory_limit / _BYTES_PER_CELL)
        has_gaps = (conditioning.sources.column_variable >= 0).any()
        most_work = _MOST_WORK_WITH_GAPS if has_gaps and is_many else most_cells
        order = plan_order(structure, most_work, is_target & is_joint)
        wanted = is_target & (task.ability is Ability.MARGINALS)
        tree_of = partial(
            plan_tree,
            structure,
            kept=task.targets if is_joint else task.targets[:0],
            wanted=None if task.ability is Ability.COUNTS else wanted,
        )
        tree = tree_of(order)
        widths = {
            Ability.MARGINALS: len(structure.unary),
            Ability.COUNTS: 0,
            Ability.JOINT: int(structure.cardinalities[task.targets].prod()) if is_joint else 0,
            Ability.MODE: structure.num_variables,
        }
        all_cells = expected_cells(tree, np.ones(structure.num_variables)).sum()
        capacity = round(min(all_cells, most_cells))
        if task.ability is not Ability.MODE and capacity >= _LEAST_KNOWN_CELLS:
            tree = _with_known_buckets(tree, tree_of, conditioning, capacity)
        return RowElimination(
            conditioning,
            tree,
            _TASKS[task.ability],
            widths[task.ability],
            capacity,
            not tree.is_cut_off.any(),
        )

    def seconds_per_row(self, rows: Rows) -> float:
        return self._work_per_row(rows) / COSTS.work_per_second

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers:
        cells = cells_of(rows)
        size = len(cells)
        table = np.zeros((size, self.width))
        log_z = np.empty(size)
        if size == 1:
            counts = [self._eliminate(cells, rows.weights, table, log_z)]
        else:
            counts = in_threads(
                lambda own: self._eliminate(cells[own], rows.weights[own], table[own], log_z[own]),
                size,
                size * self._work_per_row(rows),
            )
        answers = Answers.of(table, log_z, log_z == log_z, "exact")
        answers.counts = np.sum(counts, axis=0) if self.task == kernels.COUNTS else None
        if not self.gives_log_z:
            log_z[log_z > -np.inf] = np.nan
        return answers

    def _eliminate(self, cells: Ints, weights: Floats, table: Floats, log_z: Floats) -> Floats:
        """Fill in these rows' `table` and `log_z`, and return their counts."""
        conditioning = self.conditioning
        counts = np.zeros(len(conditioning.entries) if self.task == kernels.COUNTS else 0)
        row = blank_row(conditioning, self.capacity)
        eliminate_rows(
            self.tree, conditioning.sources, row, self.task, cells, weights, table, log_z, counts
        )
        return counts

    def _work_per_row(self, rows: Rows) -> float:
        sources = self.conditioning.sources
        has_gaps = sources.column_variable >= 0
        gap_rates = np.ones(len(self.tree.cardinalities))
        gap_rates[sources.column_variable[has_gaps]] = (rows.values == GAP).mean(axis=0)[has_gaps]
        cells = min(
            expected_cells(self.tree, gap_rates)[self.tree.num_known :].sum(), self.capacity
        )
        return float(cells) + _CELLS_PER_TERM * len(sources.terms) + 10 * len(self.tree.variable)


def _with_known_buckets(
    tree: Tree, tree_of: Callable[[Ints], Tree], conditioning: Conditioning, capacity: int
) -> Tree:
    """The same plan, with the buckets that are the same in every row put first and worked out."""
    sources = conditioning.sources
    is_known = constant_buckets(tree, sources)
    cells = expected_cells(tree, np.ones(len(tree.cardinalities)))[is_known].round()
    if not _LEAST_KNOWN_CELLS <= cells.sum() <= capacity:
        return tree
    sizes = cells.astype(np.int64) // tree.cardinalities[tree.variable[is_known]]
    tree = tree_of(tree.variable[np.argsort(~is_known[:-1], kind="stable")])

    # Any row will do. With room for these cells alone, the kernel stops after them.
    row = blank_row(conditioning, int(cells.sum()))
    any_row = np.zeros((1, len(sources.column_variable)), np.int64)
    outputs = np.zeros((1, 0)), np.zeros(1), np.zeros(0)
    eliminate_rows(tree, sources, row, kernels.JOINT, any_row, np.ones(1), *outputs)

    first_output = len(tree.is_wanted) - len(tree.variable)
    bounds = conditioning.num_values + starts(sizes)
    value_start = tree.value_start.copy()
    value_start[first_output : first_output + len(bounds)] = bounds
    known = row.values[bounds[0] : bounds[-1]].copy()
    return tree._replace(value_start=value_start, num_known=len(sizes), known=known)
