"""log Z with its gradient, which is the marginals of the factors: each entry's expected count."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from pgmgnn.methods.method import Ability, FactorSolver, MarginalEstimate, Method
from pgmgnn.methods.rows import Answers
from pgmgnn.model.arrays import Flags, Floats
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.conditioning import Conditioning
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.planning.plan import RowQuestion, Solution
from pgmgnn.planning.questions.marginals import stitched
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget


@dataclass(frozen=True, eq=False)
class CountsQuestion(RowQuestion[MarginalEstimate]):
    """The counts of a barren variable's CPD are 0, since Z does not hold it.

    For rows, `Answers.counts` has the sum of each row's counts times its weight.
    """

    ability = Ability.COUNTS
    variables = np.zeros(0, np.int64)

    num_entries: int  # in the model's `log_table`

    def scope(self, posterior: Posterior) -> Flags:
        return ~posterior.barren

    def ask(self, method: Method, part: Submodel, budget: Budget) -> MarginalEstimate:
        return cast(FactorSolver, method).factor_marginals(part.factors, budget)

    def answer(
        self, solution: Solution[MarginalEstimate], strategy: Strategy, budget: Budget
    ) -> MarginalEstimate:
        plan = solution.plan
        estimate = stitched(solution)
        entries = np.zeros(len(plan.posterior.factors.log_table))
        for part, own in solution.pieces:
            assert part.model.entries is not None
            np.add.at(entries, part.model.entries, cast(Floats, own.entries))
        assert plan.model.folded is not None
        folded, states = plan.model.folded
        np.add.at(entries, folded, np.append(estimate.probabilities, 1.0)[states])
        if plan.posterior.factors is not plan.given.factors:
            # A levelled model starts with a table for each of the given factors.
            entries = plan.given.factors.pooled(entries[: plan.given.factors.num_entries])
        return replace(estimate, entries=entries)

    def blank(self, prior: Posterior) -> Floats:
        return np.zeros(0)

    def expand(self, conditioning: Conditioning, rows: Rows, answers: Answers) -> None:
        counts = np.zeros(self.num_entries)
        np.add.at(counts, conditioning.entries, cast(Floats, answers.counts))
        answers.counts = counts

    def stack(
        self, estimates: list[MarginalEstimate | None], prior: Posterior, rows: Rows
    ) -> Answers:
        blank = self.blank(prior)
        bare = [one and replace(one, probabilities=blank, error=blank) for one in estimates]
        answers = super().stack(bare, prior, rows)
        answers.counts = np.zeros(self.num_entries)
        for weight, estimate in zip(rows.weights, estimates, strict=True):
            if estimate is not None:
                answers.counts += weight * estimate.entries
        return answers
