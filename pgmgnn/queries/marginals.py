"""The marginals of some variables, and log Z."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from pgmgnn.execution.plan import Plan, Solution
from pgmgnn.execution.question import RowQuestion
from pgmgnn.execution.strategy import Strategy
from pgmgnn.methods.method import (
    Ability,
    AccurateSolver,
    MarginalEstimate,
    MarginalSolver,
    Method,
)
from pgmgnn.methods.rows import Answers
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.rows import GAP, Rows
from pgmgnn.queries.forward import with_barren
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.conditioning import Conditioning
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

# This share of the time goes to the parts, where barren variables are left to sample afterwards.
_PARTS_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class MarginalsQuestion(RowQuestion[MarginalEstimate]):
    """With no variables it asks for log Z alone, and `max_error` then bounds the error of that."""

    ability = Ability.MARGINALS

    variables: Ints
    states: Ints | slice  # those of the variables, which are the columns of the answer
    is_directed: bool
    needs_log_z: bool = True
    max_error: float | None = None

    @staticmethod
    def of(
        prior: Posterior, variables: Ints, needs_log_z: bool, max_error: float | None = None
    ) -> "MarginalsQuestion":
        states = prior.factors.states_of(variables)
        return MarginalsQuestion(variables, states, prior.dag is not None, needs_log_z, max_error)

    def prepared(self, posterior: Posterior) -> Posterior:
        return posterior.normalised()

    def scope(self, posterior: Posterior) -> Flags:
        wanted = posterior.flags(self.variables)
        return wanted | ~posterior.barren if self.needs_log_z else wanted

    def ask(self, method: Method, part: Submodel, budget: Budget) -> MarginalEstimate:
        assert self.max_error is not None
        wanted = np.isin(part.variables, self.variables)
        return cast(AccurateSolver, method).marginals_within(
            part.factors, wanted, self.max_error, budget
        )

    def ask_all(
        self, method: Method, parts: list[Submodel], budget: Budget
    ) -> list[MarginalEstimate | None]:
        if self.max_error and len(self.variables) and Ability.ACCURACY in method.abilities:
            return super().ask_all(method, parts, budget)
        return cast(MarginalSolver, method).marginals([part.factors for part in parts], budget)

    def shortfall(self, part: Submodel, estimate: MarginalEstimate) -> float:
        if self.max_error is None or estimate.exact:
            return 0.0
        if not len(self.variables):
            return np.inf if estimate.log_z_error is None else estimate.log_z_error - self.max_error
        if estimate.error is None:
            return np.inf
        is_wanted = np.isin(part.variables, self.variables)[owners(part.factors.state_start)]
        return float(estimate.error.max(initial=0.0, where=is_wanted)) - self.max_error

    def parts_share(self, plan: Plan) -> float:
        return _PARTS_SHARE if plan.forward else 1.0

    def answer(
        self, solution: Solution[MarginalEstimate], strategy: Strategy, budget: Budget
    ) -> MarginalEstimate:
        estimate = stitched(with_barren(solution, strategy, budget, self.max_error))
        return replace(
            estimate,
            probabilities=estimate.probabilities[self.states],
            error=None if estimate.error is None else estimate.error[self.states],
        )

    def blank(self, prior: Posterior) -> Floats:
        return np.zeros_like(prior.factors.unary[self.states])

    def expand(self, conditioning: Conditioning, rows: Rows, answers: Answers) -> None:
        answers.table = conditioning.expand_states(answers.table, rows)[:, self.states]
        if answers.error is not None:
            error = np.zeros((rows.size, conditioning.whole_start[-1]))
            error[:, conditioning.states] = answers.error
            answers.error = error[:, self.states]
        if self.is_directed and rows.has_gaps.all():
            # Without evidence Z is 1, and not merely within rounding.
            answers.log_z[(rows.values == GAP).all(axis=1)] = 0.0

    def to_within(self, max_error: float) -> Self:
        return replace(self, max_error=max_error)

    def errors(self, answers: Answers) -> Floats:
        return answers.largest_errors() if len(self.variables) else answers.log_z_error


def stitched(solution: Solution[MarginalEstimate]) -> MarginalEstimate:
    """The estimate for all of a model's states. Those that no part covers have probability 0."""
    plan = solution.plan
    log_z = solution.total(lambda part: part.log_z, plan.model.factors.constant)
    if log_z is not None and plan.given.barren.all():
        log_z = 0.0
    return MarginalEstimate(
        solution.states(lambda part: part.probabilities, settled=1.0),
        log_z,
        solution.exact,
        solution.converged,
        solution.method,
        solution.errors(lambda part: part.error),
        # Like parts err alike, so their errors add up in full.
        solution.total(lambda part: 0.0 if part.exact else part.log_z_error),
    )
