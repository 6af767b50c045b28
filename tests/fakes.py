"""A stand-in for a sampler, whose answers are exact but do not say so."""

from dataclasses import dataclass, field, replace

import numpy as np

from pgmgnn.inference.adapter import Adapter
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.queries.methods import Method
from pgmgnn.runtime.budget import FIXED_WORK, Budget


@dataclass
class FakeSampler:
    error: float = 0.02
    converged: bool = True
    calls: list = field(default_factory=list)  # (task, variables, seconds left, seed)

    def engine(self, model):
        return Adapter(model, Method("fake", self))

    def marginals(self, batch, budget):
        estimates = ExactSolver().marginals(batch, FIXED_WORK)
        return [
            one and replace(self._blur("marginals", factors, one, budget), log_z_error=0.25)
            for factors, one in zip(batch, estimates, strict=True)
        ]

    def draws(self, factors, count, budget):
        estimate = ExactSolver().draws(factors, count, Budget(seed=budget.seed))
        return self._blur("draws", factors, estimate, budget)

    def mode(self, factors, budget):
        return replace(ExactSolver().mode(factors, FIXED_WORK), exact=False, upper_bound=None)

    def _blur(self, task, factors, estimate, budget):
        self.calls.append((task, factors.num_variables, budget.remaining(), budget.seed))
        error = np.full(len(factors.unary), self.error)
        return replace(estimate, exact=False, converged=self.converged, error=error)
