"""A first answer for every row, where a time limit leaves each too little for anything better."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.bp_rows import RowPropagation
from pgmgnn.methods.method import Ability, Method
from pgmgnn.methods.rows import Answers, RowTask
from pgmgnn.model.arrays import owners
from pgmgnn.model.rows import Rows
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.conditioning import Conditioning
from pgmgnn.simplify.merging import merge_rows

_SWEEPS = 16
_DAMPING = 0.3
_TOLERANCE = 1e-2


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
