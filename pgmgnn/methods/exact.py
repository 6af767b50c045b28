"""Every query by elimination: marginals, log Z, the best states, draws, and summing out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgmgnn.elimination.buckets import Buckets
from pgmgnn.elimination.eliminate import Elimination, eliminate
from pgmgnn.elimination.planning import WORK_PER_SECOND, plan
from pgmgnn.elimination.ranking import best_states
from pgmgnn.elimination.rows import marginals_of_rows
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.method import DrawEstimate, MarginalEstimate, ModeEstimate, each_possible
from pgmgnn.model.arrays import Flags, Ints
from pgmgnn.model.factors import Beliefs, Factors
from pgmgnn.runtime.budget import FIXED_WORK, Budget

DEFAULT_MEMORY_LIMIT = 4 * 2**30
# Work that is linear in the model's size is always allowed, so a forest never passes a work limit.
_WORK_PER_ENTRY, _WORK_PER_EDGE = 8, 400
# However little time is left, no other solver would answer sooner than this.
_LEAST_SECONDS = 0.02
# With no other solver to turn to, a refusal is worse than being this late.
_LEAST_SECONDS_ALONE = 1.0
# Of the time: for planning; and for the way up, which takes a little less than the way down.
_PLANNING_SHARE, _UPWARD_SHARE = 0.25, 0.5


@dataclass(frozen=True)
class ExactSolver:
    """Raises `TooLargeError` for a plan that needs more memory, work or time than it has."""

    memory_limit: float = DEFAULT_MEMORY_LIMIT
    work_limit: float = math.inf  # clique entries
    has_fallback: bool = False  # if so, it also gives up midway when it falls behind

    def __post_init__(self) -> None:
        if not self.memory_limit > 0:
            raise ValueError(f"memory_limit must be a positive number, not {self.memory_limit!r}")

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        return each_possible(lambda factors: self.estimate(factors, budget), batch)

    def marginals_of_rows(self, rows: Sequence[Factors]) -> list[MarginalEstimate | None] | None:
        try:
            marginals, log_z = marginals_of_rows(rows, self.memory_limit)
        except (ImpossibleEvidenceError, TooLargeError):
            return None
        return [
            MarginalEstimate(own, total, exact=True) if total > -np.inf else None
            for own, total in zip(marginals, log_z.tolist(), strict=True)
        ]

    def estimate(
        self, factors: Factors, budget: Budget, buckets: Buckets | None = None
    ) -> MarginalEstimate:
        buckets = buckets or self.plan(factors, budget)
        elimination = self._eliminate(factors, buckets, budget.share(_UPWARD_SHARE))
        beliefs, log_z = _pass_down(elimination, with_factors=False)
        return MarginalEstimate(beliefs.states, log_z, exact=True)

    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        beliefs, log_z = self.beliefs(factors)
        return MarginalEstimate(beliefs.states, log_z, exact=True, entries=beliefs.entries)

    def beliefs(self, factors: Factors, with_factors: bool = True) -> tuple[Beliefs, float]:
        """The marginals of the variables and of the factors' scopes, and log Z."""
        return _pass_down(eliminate(factors, self.plan(factors), maximise=False), with_factors)

    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        elimination = self._eliminate(factors, self.plan(factors, budget), budget)
        nothing = np.zeros((count, 0), np.int64)
        values = elimination.expand_draws(nothing, np.random.default_rng(budget.seed))
        return DrawEstimate(values, exact=True)

    def sum_out(self, factors: Factors, kept: Flags, budget: Budget) -> Factors:
        """A model of the kept variables, with their marginal distribution and the same Z."""
        return self._eliminate(factors, self.plan(factors, budget, kept), budget).factors

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        elimination = self._maximise(factors, budget)
        values = elimination.expand_values(np.zeros(0, np.int64))
        return ModeEstimate(values, _total(elimination), exact=True)

    def best_states(self, factors: Factors, count: int, budget: Budget) -> list[Ints]:
        return best_states(self._maximise(factors, budget), count)

    def plan(
        self, factors: Factors, budget: Budget = FIXED_WORK, kept: Flags | None = None
    ) -> Buckets:
        linear = _WORK_PER_ENTRY * factors.num_entries
        linear += _WORK_PER_EDGE * (len(factors.edge_variable) + factors.num_variables)
        work_limit = min(self.work_limit + linear, self.work_within(budget))
        planning = self._deadline(budget.share(_PLANNING_SHARE))
        return plan(factors, self.memory_limit, work_limit, kept, planning)

    def work_within(self, budget: Budget) -> float:
        least = _LEAST_SECONDS if self.has_fallback else _LEAST_SECONDS_ALONE
        return WORK_PER_SECOND * max((1 - _PLANNING_SHARE) * budget.remaining(), least)

    def _maximise(self, factors: Factors, budget: Budget) -> Elimination:
        # A time limit on the search for a state is there to stop the search, not to refuse it.
        budget = budget if self.has_fallback else FIXED_WORK
        return self._eliminate(factors, self.plan(factors, budget), budget, maximise=True)

    def _eliminate(
        self, factors: Factors, buckets: Buckets, budget: Budget, maximise: bool = False
    ) -> Elimination:
        return eliminate(factors, buckets, maximise, self._deadline(budget))

    def _deadline(self, budget: Budget) -> Budget:
        if not (self.has_fallback and budget.is_timed):
            return FIXED_WORK
        return Budget.starting_now(max(budget.remaining(), _LEAST_SECONDS))


def _pass_down(elimination: Elimination, with_factors: bool) -> tuple[Beliefs, float]:
    certain = Beliefs(np.zeros(0), np.ones(elimination.factors.num_factors))
    return elimination.expand(certain, with_factors, in_place=True), _total(elimination)


def _total(elimination: Elimination) -> float:
    """With every variable gone, what is left is one number for each connected part."""
    return elimination.factors.constant + float(elimination.factors.table_maxima().sum())
