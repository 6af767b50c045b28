"""What the rows of a frame say of a model: their log score, and each entry's expected count."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.engines.frames import FrameRows
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.execution.executor import solve_one
from pgmgnn.execution.strategy import Strategy
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.factors import Factors, repeated
from pgmgnn.queries.counts import CountsQuestion
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.simplify.relevance import Posterior

_BATCH_EDGES = 500_000


@dataclass(frozen=True)
class Counts:
    log_z: float
    entries: Floats
    converged: bool
    exact: bool


def expected_counts(
    strategy: Strategy, posterior: Posterior, budget: Budget = FIXED_WORK
) -> Counts:
    question = CountsQuestion(len(posterior.factors.log_table))
    found = solve_one(question, posterior, strategy, budget)
    assert found.log_z is not None
    assert found.entries is not None
    return Counts(found.log_z, found.entries, found.converged, found.exact)


@dataclass(frozen=True)
class Data:
    """Whole rows are counted once. The others are solved in batches, side by side."""

    solver: Strategy
    whole: Floats  # counts, laid out like the model's tables
    batches: list[tuple[int, Ints]]  # how often each of its rows stands, and the rows
    size: int
    is_seen: np.ndarray  # (variables,) whether some row observes it

    @staticmethod
    def of(rows: FrameRows, factors: Factors, solver: Strategy) -> "Data":
        distinct, _ = rows.rows.distinct()
        weights = distinct.weights.astype(np.int64)
        values = np.full((distinct.size, factors.num_variables), -1)
        values[:, distinct.variables] = distinct.values
        is_whole = (values >= 0).all(axis=1)
        whole = np.zeros(len(factors.log_table))
        for own in _in_batches(np.flatnonzero(is_whole), factors):
            entries = repeated(factors, len(own)).selected_entries(values[own].ravel())
            np.add.at(whole, entries, weights[own].repeat(factors.num_factors).astype(float))
        batches = [
            (weight, values[own])
            for weight in np.unique(weights[~is_whole]).tolist()
            for own in _in_batches(np.flatnonzero(~is_whole & (weights == weight)), factors)
        ]
        is_seen = values.max(axis=0) >= 0
        return Data(solver.exact_first(), whole, batches, weights.sum(), is_seen)

    def counts(self, factors: Factors, budget: Budget) -> Counts:
        """`log_z` sums the rows' own. Raises `TimeoutError` if the deadline passes."""
        total = self._of_whole_rows(factors)
        for weight, rows in self.batches:
            if not budget.remaining():
                raise TimeoutError
            total = _plus(total, weight, self._solve(factors, rows, budget))
        return total

    def sampled_counts(
        self, factors: Factors, random: np.random.Generator, budget: Budget
    ) -> Counts:
        """An unbiased estimate of `counts`, from a batch's worth of the rows that need solving."""
        total, sizes = self._of_whole_rows(factors), np.array([len(one) for _, one in self.batches])
        chances = np.minimum(1, _BATCH_EDGES / max(sizes.sum() * len(factors.edge_variable), 1))
        count = int(np.ceil(chances * len(sizes)))
        for index in random.choice(len(sizes), count, replace=False):
            weight, rows = self.batches[index]
            total = _plus(total, weight * len(sizes) / count, self._solve(factors, rows, budget))
        return total

    def _of_whole_rows(self, factors: Factors) -> Counts:
        tables, first = factors.one_per_table()
        scale = factors.scale[first].repeat(tables.table_sizes) if factors.is_shared else 1
        seen = self.whole > 0
        if (log_score := self.whole[seen] @ (scale * factors.log_table)[seen]) == -np.inf:
            raise ImpossibleEvidenceError
        return Counts(float(log_score), self.whole, converged=True, exact=True)

    def _solve(self, factors: Factors, rows: Ints, budget: Budget) -> Counts:
        seen = np.flatnonzero(rows >= 0)
        batch = repeated(factors, len(rows)).observing(seen, rows.ravel()[seen])
        return expected_counts(self.solver, Posterior(batch), replace(budget, deadline=None))


def _in_batches(rows: Ints, factors: Factors) -> Iterator[Ints]:
    size = 1 + _BATCH_EDGES // (len(factors.edge_variable) + len(factors.unary))
    return (rows[first : first + size] for first in range(0, len(rows), size))


def _plus(total: Counts, weight: float, more: Counts) -> Counts:
    return Counts(
        total.log_z + weight * more.log_z,
        total.entries + weight * more.entries,
        total.converged and more.converged,
        total.exact and more.exact,
    )
