"""Loopy BP for rows of evidence that share one structure, with a row in each vector lane."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.methods.rows import Answers, in_threads
from pgmgnn.model.rows import Rows
from pgmgnn.propagation.lanes import lane_model, propagate_rows
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.conditioning import Conditioning, blank_row, cells_of

# Rounding in float32 keeps log messages moving by about a tenth of this.
_LEAST_TOLERANCE = 1e-5
# One row takes this long for each table entry, if it settles in the usual fifty sweeps.
_SECONDS_PER_ENTRY = 5e-8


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
