"""What a method offers if it can answer many rows of evidence on one plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pgmgnn.methods.method import Ability, Estimate, MarginalEstimate, ModeEstimate, Result
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.conditioning import Conditioning
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.threads import even_shares, thread_count, thread_map


@dataclass
class Answers:
    """An estimate for each row, as arrays. NaN stands for a number that the method cannot give."""

    table: np.ndarray  # (rows, columns) probabilities, or for a mode the variables' values
    log_z: Floats  # (rows,) -inf for an impossible row; for a mode, the upper bound
    is_answered: Flags  # (rows,) false where the method declined the row
    exact: Flags  # (rows,)
    converged: Flags  # (rows,)
    method: np.ndarray  # (rows,) of strings
    log_z_error: Floats  # (rows,)
    error: Floats | None = None  # laid out like `table`; None while every row is exact
    counts: Floats | None = None  # (entries,) the weighted sum of the rows' factor marginals

    @staticmethod
    def of(table: np.ndarray, log_z: Floats, is_answered: Flags, method: str) -> "Answers":
        """Exact answers, which an approximate method then amends."""
        size = len(table)
        names = np.empty(size, object)
        names.fill(method)
        converged = np.empty(size, bool)
        converged.fill(True)  # For one row, `np.ones` and `np.full` take three times as long.
        exact = is_answered.copy()
        return Answers(table, log_z, is_answered, exact, converged, names, np.zeros(size))

    @staticmethod
    def stacked(estimates: list[Estimate | None], blank: np.ndarray) -> "Answers":
        """From one estimate for each row. An impossible row has None, and gets the `blank`."""
        size = len(estimates)
        answers = Answers.of(
            np.tile(blank, (size, 1)), np.full(size, -np.inf), np.ones(size, bool), ""
        )
        for row, estimate in enumerate(estimates):
            if estimate is not None:
                answers._write(row, estimate)
        return answers

    def _write(self, row: int, estimate: Estimate) -> None:
        self.exact[row] = estimate.exact
        self.converged[row] = estimate.converged
        self.method[row] = estimate.method
        # NumPy stores None as NaN.
        if not isinstance(estimate, MarginalEstimate):
            assert isinstance(estimate, ModeEstimate)
            self.table[row] = estimate.values
            self.log_z[row] = estimate.upper_bound
            return
        self.table[row] = estimate.probabilities
        self.log_z[row] = estimate.log_z
        if not estimate.exact:
            self.log_z_error[row] = estimate.log_z_error
            self._errors()[row] = estimate.error

    def replace_rows(self, rows: Ints, found: "Answers", chosen: Flags) -> None:
        """Take over the chosen ones of `found`, which answers these of its own rows."""
        rows = rows[chosen]
        for name in "table", "log_z", "is_answered", "exact", "converged", "method", "log_z_error":
            getattr(self, name)[rows] = getattr(found, name)[chosen]
        if found.error is not None or self.error is not None:
            self._errors()[rows] = 0.0 if found.error is None else found.error[chosen]
        if found.counts is not None:
            self.counts = found.counts if self.counts is None else self.counts + found.counts

    def withdraw_bars(self, rows: Ints) -> None:
        self._errors()[rows] = self._errors()[rows] > 0
        self.log_z_error[rows] = np.inf
        self.converged[rows] = False

    def largest_errors(self) -> Floats:
        """For each row, the largest error of any probability."""
        if self.error is None:
            return np.zeros(len(self.table))
        return self.error.max(axis=1, initial=0.0)

    def marginal_estimate(self, row: int) -> MarginalEstimate:
        error = np.zeros(self.table.shape[1]) if self.error is None else self.error[row]
        return MarginalEstimate(
            self.table[row],
            _known(self.log_z[row]),
            bool(self.exact[row]),
            bool(self.converged[row]),
            self.method[row],
            error if self.exact[row] or not np.isnan(error).any() else None,
            _known(self.log_z_error[row]),
        )

    def mode_estimate(self, row: int) -> ModeEstimate:
        return ModeEstimate(
            self.table[row],
            _known(self.log_z[row]),
            bool(self.exact[row]),
            bool(self.converged[row]),
            self.method[row],
        )

    def _errors(self) -> Floats:
        if self.error is None:
            self.error = np.zeros(self.table.shape)
        return self.error


def _known(value: float) -> float | None:
    return None if value != value else float(value)


def in_threads(
    solve_share: Callable[[slice], Result], size: int, work: float = 1e12
) -> list[Result]:
    """Share this many rows out among as many threads as their work in all can keep busy."""
    threads = min(thread_count(work), size)
    if threads == 1:
        return [solve_share(slice(0, size))]
    with thread_map(threads) as each:
        return each(solve_share, [slice(*ends) for ends in even_shares(size, threads)])


class RowTask(NamedTuple):
    """What a question wants of each row."""

    ability: Ability
    targets: Ints  # variables of the structure, in the order of a joint's axes
    needs_log_z: bool


class RowSolver(Protocol):
    """A method with its plan for one structure. Its tables are over that structure."""

    def seconds_per_row(self, rows: Rows) -> float: ...

    def solve(self, rows: Rows, budget: Budget, max_error: float | None) -> Answers: ...


class RowMethod(Protocol):
    def planned_for_rows(
        self, conditioning: Conditioning, task: RowTask, is_many: bool
    ) -> RowSolver:
        """It raises `TooLargeError` to decline. `is_many` says whether there are many rows."""
