"""Elimination for rows of evidence that share one plan."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.elimination import rows as kernels
from pgmgnn.elimination.planning import plan_order
from pgmgnn.elimination.rows import Tree, eliminate_rows, expected_cells, plan_tree
from pgmgnn.methods.method import Ability
from pgmgnn.methods.rows import Answers, RowTask, in_threads
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.conditioning import Conditioning, blank_row, cells_of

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


@dataclass(frozen=True, eq=False)
class RowElimination:
    conditioning: Conditioning
    tree: Tree
    task: int
    width: int  # of a row of the answers
    capacity: int  # It declines a row that has more cells than this.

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
        tree = plan_tree(
            structure,
            order,
            task.targets if is_joint else task.targets[:0],
            None
            if task.ability is Ability.COUNTS
            else is_target & (task.ability is Ability.MARGINALS),
        )
        widths = {
            Ability.MARGINALS: len(structure.unary),
            Ability.COUNTS: 0,
            Ability.JOINT: int(structure.cardinalities[task.targets].prod()) if is_joint else 0,
            Ability.MODE: structure.num_variables,
        }
        all_cells = expected_cells(tree, np.ones(structure.num_variables))
        capacity = round(min(all_cells, most_cells))
        return RowElimination(
            conditioning, tree, _TASKS[task.ability], widths[task.ability], capacity
        )

    def seconds_per_row(self, rows: Rows) -> float:
        return self._work_per_row(rows) / COSTS.work_per_second

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers:
        conditioning = self.conditioning
        cells = cells_of(rows)
        table = np.zeros((rows.size, self.width))
        log_z = np.empty(rows.size)
        num_counts = len(conditioning.entries) if self.task == kernels.COUNTS else 0

        def solve_share(own: slice) -> np.ndarray:
            counts = np.zeros(num_counts)
            plan = (
                self.tree,
                conditioning.sources,
                blank_row(conditioning, self.capacity),
                self.task,
            )
            eliminate_rows(*plan, cells[own], rows.weights[own], table[own], log_z[own], counts)
            return counts

        work = 0.0 if rows.size == 1 else rows.size * self._work_per_row(rows)
        counts = in_threads(solve_share, rows.size, work)
        answers = Answers.of(table, log_z, log_z == log_z, "exact")
        answers.counts = np.sum(counts, axis=0) if self.task == kernels.COUNTS else None
        return answers

    def _work_per_row(self, rows: Rows) -> float:
        sources = self.conditioning.sources
        has_gaps = sources.column_variable >= 0
        gap_rates = np.ones(len(self.tree.cardinalities))
        gap_rates[sources.column_variable[has_gaps]] = (rows.values == GAP).mean(axis=0)[has_gaps]
        cells = min(expected_cells(self.tree, gap_rates), self.capacity)
        return cells + _CELLS_PER_TERM * len(sources.terms) + 10 * len(self.tree.variable)
