"""A stand-in for a sampler, whose answers are exact but do not say so."""

from dataclasses import dataclass, field, replace

import numpy as np

from pgmgnn.engines.adapter import Adapter
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.method import Ability, Method
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import FIXED_WORK, Budget


@dataclass(eq=False)
class FakeSampler(Method):
    abilities = (
        Ability.MARGINALS
        | Ability.COUNTS
        | Ability.DRAWS
        | Ability.MODE
        | Ability.ERRORS
        | Ability.MORE_TIME
    )

    error: float = 0.02
    converged: bool = True
    name: str = "fake"
    calls: list = field(default_factory=list)  # (task, variables, seconds left, seed)

    def engine(self, model, **options):
        return Adapter(model, Strategy("fake", (self,), **options))

    def marginals(self, batch, budget):
        estimates = ExactSolver().marginals(batch, FIXED_WORK)
        return [
            one and replace(self._blur("marginals", factors, one, budget), log_z_error=0.25)
            for factors, one in zip(batch, estimates, strict=True)
        ]

    def factor_marginals(self, factors, budget):
        estimate = ExactSolver().factor_marginals(factors, FIXED_WORK)
        return replace(self._blur("counts", factors, estimate, budget), log_z_error=0.25)

    def draws(self, factors, count, budget):
        estimate = ExactSolver().draws(factors, count, Budget(seed=budget.seed))
        return self._blur("draws", factors, estimate, budget)

    def mode(self, factors, budget):
        estimate = ExactSolver().mode(factors, FIXED_WORK)
        return replace(estimate, exact=False, upper_bound=None, method=None)

    def _blur(self, task, factors, estimate, budget):
        self.calls.append((task, factors.num_variables, budget.remaining(), budget.seed))
        error = np.full(len(factors.unary), self.error)
        return replace(estimate, exact=False, converged=self.converged, error=error, method=None)
