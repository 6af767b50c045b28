"""Elimination where its plan fits, and another solver where it does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.anytime import mode_by_cut, searched
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import (
    DrawEstimate,
    DrawSolver,
    FactorSolver,
    MarginalEstimate,
    MarginalSolver,
    ModeEstimate,
    ModeSolver,
)
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget

# What any engine spends on an exact answer to a query that is not its own: tens of milliseconds.
CHEAP = ExactSolver(work_limit=2**21, has_fallback=True)


@dataclass(frozen=True)
class AutoSolver:
    """The other solvers are loaded only when a model needs them."""

    exact: ExactSolver
    marginal_solver: Callable[[], MarginalSolver]
    mode_solver: Callable[[], ModeSolver]

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        estimates: list[MarginalEstimate | None] = [None] * len(batch)
        hard = []
        for index, factors in enumerate(batch):
            try:
                (estimates[index],) = self.exact.marginals([factors], budget)
            except TooLargeError:
                hard.append(index)
        if hard:
            others = self.marginal_solver().marginals([batch[index] for index in hard], budget)
            for index, estimate in zip(hard, others, strict=True):
                estimates[index] = estimate and replace(estimate, method="gnn")
        return [one and replace(one, method=one.method or "exact") for one in estimates]

    def factor_marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        try:
            return self.exact.factor_marginals(factors, budget)
        except TooLargeError:
            solver = self.marginal_solver()
            if not isinstance(solver, FactorSolver):
                raise
        return solver.factor_marginals(factors, budget)

    def marginals_of_rows(self, rows: Sequence[Factors]) -> list[MarginalEstimate | None] | None:
        return self.exact.marginals_of_rows(rows)

    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        try:
            return self.exact.draws(factors, count, budget)
        except TooLargeError:
            solver = self.marginal_solver()
            if not isinstance(solver, DrawSolver):
                raise
        return solver.draws(factors, count, budget)

    def mode(self, factors: Factors, budget: Budget) -> ModeEstimate:
        estimate = self._exact_mode(factors, budget)
        return estimate or _named(self.mode_solver().mode(factors, budget), "vmpnn")

    def search(self, factors: Factors, budget: Budget) -> ModeEstimate:
        estimate = self._exact_mode(factors, budget)
        return estimate or replace(searched(self.mode_solver(), factors, budget), method="vmpnn")

    def _exact_mode(self, factors: Factors, budget: Budget) -> ModeEstimate | None:
        try:
            estimate = mode_by_cut(factors, budget) or self.exact.mode(factors, budget.share(0.7))
        except TooLargeError:
            return None
        return _named(estimate, "exact")


def eliminates(solver: object) -> bool:
    """Whether elimination is this solver's own method."""
    return isinstance(solver, ExactSolver | AutoSolver)


def eliminator(solver: object) -> ExactSolver:
    """Elimination within this solver's limits, or within cheap ones."""
    if isinstance(solver, AutoSolver):
        return solver.exact
    return solver if isinstance(solver, ExactSolver) else CHEAP


def exact_first(solver: Any) -> Any:
    """The solver, behind elimination where that is cheap."""
    if eliminates(solver):
        return solver
    return AutoSolver(CHEAP, *[partial(itself, solver)] * 2)


def itself(solver: Any) -> Any:
    """Unlike a lambda, this can be pickled for joblib."""
    return solver


def _named(estimate: ModeEstimate, otherwise: str) -> ModeEstimate:
    return replace(estimate, method="exact" if estimate.exact else otherwise)
