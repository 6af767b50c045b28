"""Loopy BP for rows of evidence that share one structure, with a row in each vector lane."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.method import Ability, Method
from pgmgnn.methods.propagation.lanes import lane_model, propagate_rows
from pgmgnn.methods.rows import Answers, RowTask, in_threads
from pgmgnn.model.arrays import owners
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.conditioning import Conditioning, blank_row, cells_of, merge_rows
from pgmgnn.runtime.budget import Budget

# Rounding in float32 keeps log messages moving by about a tenth of this.
_LEAST_TOLERANCE = 1e-5
# One row takes this long for each table entry, if it settles in the usual fifty sweeps.
_SECONDS_PER_ENTRY = 5e-8

_SWEEPS = 16
_DAMPING = 0.3
_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class RowPropagation:
    conditioning: Conditioning
    max_iterations: int
    damping: float
    tolerance: float

    def seconds_per_row(self, rows: Rows) -> float:
        return _SECONDS_PER_ENTRY * self.conditioning.num_values

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers:
        conditioning = self.conditioning
        cells = cells_of(rows)
        beliefs = np.zeros((rows.size, len(conditioning.structure.unary)))
        log_z = np.zeros(rows.size)
        residuals = np.zeros(rows.size)
        tolerance = max(self.tolerance, _LEAST_TOLERANCE) if self.tolerance else 0.0
        schedule = self.max_iterations, self.damping, tolerance

        def solve_share(own: slice) -> None:
            plan = lane_model(conditioning.structure), conditioning.sources, blank_row(conditioning)
            propagate_rows(*plan, schedule, cells[own], beliefs[own], log_z[own], residuals[own])

        in_threads(solve_share, rows.size)
        answers = Answers.of(beliefs, log_z, ~np.isnan(log_z), "bp")
        answers.exact[:] = False
        answers.converged = residuals < tolerance
        answers.log_z_error[:] = np.nan
        return answers


@dataclass(frozen=True)
class HurriedPropagation(Method):
    """A few sweeps of BP. Nothing is known of their error, so it states the largest possible."""

    name = "bp"
    abilities = Ability.ERRORS
    row_abilities = Ability.MARGINALS | Ability.MODE

    def planned_for_rows(
        self, conditioning: Conditioning, task: RowTask, is_many: bool
    ) -> "_HurriedRows":
        is_mode = task.ability is Ability.MODE
        if is_mode and np.isinf(conditioning.sources.log_table).any():
            raise TooLargeError("each variable's likeliest state may meet a zero")
        return _HurriedRows(
            RowPropagation(merge_rows(conditioning), _SWEEPS, _DAMPING, _TOLERANCE), is_mode
        )


@dataclass(frozen=True, eq=False)
class _HurriedRows:
    propagation: RowPropagation
    is_mode: bool

    def seconds_per_row(self, rows: Rows) -> float:
        return self.propagation.seconds_per_row(rows)

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers:
        answers = self.propagation.solve(rows, budget, max_error)
        answers.converged[:] = False
        state_start = self.propagation.conditioning.structure.state_start
        first = state_start[:-1]
        variable = owners(state_start)
        beliefs = answers.table
        if self.is_mode:
            is_best = beliefs == np.maximum.reduceat(beliefs, first, axis=1)[:, variable]
            values = np.where(is_best, np.arange(len(variable)) - first[variable], 0)
            answers.table = np.maximum.reduceat(values, first, axis=1)
            answers.log_z[:] = np.inf
            return answers
        # Only an observed variable has a state of probability 0.
        errors = np.where(beliefs > 0, 1 - beliefs, 0.0)
        answers.error = np.maximum.reduceat(errors, first, axis=1)[:, variable]
        answers.log_z_error[:] = np.inf
        return answers
