"""Undirected models. The gradient is the data's counts, less those that the model expects.

Exact counts go to L-BFGS. Its line search cannot bear an approximate log Z, so others go to Adam,
which reads only gradients.
"""

import itertools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.optimize import minimize

from pgmgnn.execution.strategy import Strategy
from pgmgnn.learning.data import Counts, Data, expected_counts
from pgmgnn.model.arrays import Flags, Floats, starts
from pgmgnn.model.factors import Factors
from pgmgnn.model.parameters import Parameter
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.relevance import Posterior

_LBFGS = {"maxiter": 500, "maxcor": 30, "ftol": 1e-10, "gtol": 1e-7}
_STEPS, _MOST_STEPS = 200, 2000  # of Adam: without a time limit, and with one
_LEARNING_RATE, _BETAS = 0.15, (0.7, 0.99)


@dataclass(frozen=True)
class Unknowns:
    """The free entries of a model's tables and then its weights, as one vector."""

    start: Factors
    is_free: Flags  # (entries,)
    weights: list[Parameter]

    def read(self) -> Floats:
        weights = (self.start.scale[one.factors[: one.size]] for one in self.weights)
        return np.concatenate([self.start.log_table[self.is_free], *weights])

    def written(self, vector: Floats) -> Factors:
        factors = self.start._replace(
            log_table=self.start.log_table.copy(), scale=self.start.scale.copy()
        )
        bounds = starts([self.is_free.sum(), *(one.size for one in self.weights)])
        factors.log_table[self.is_free], *weights = np.split(vector, bounds[1:-1])
        for one, values in zip(self.weights, weights, strict=True):
            factors.scale[one.factors] = values
        return factors

    def to_solve(self, vector: Floats) -> Factors:
        factors = self.written(vector)
        return factors.unshared() if self._needs_own_tables else factors

    def gradient(self, solved: Factors, counts: Floats) -> Floats:
        pooled = self.start.pooled(counts) if self._needs_own_tables else counts
        return np.concatenate(
            [pooled[self.is_free], *(one.gradient(solved, counts) for one in self.weights)]
        )

    @property
    def _needs_own_tables(self) -> bool:
        return any(one.needs_own_tables for one in self.weights)


def learn_field(
    unknowns: Unknowns,
    solver: Strategy,
    data: Data,
    l2: float,
    budget: Budget,
    show: Callable[[float], None],
) -> Factors:
    best, lowest, random = unknowns.read(), math.inf, np.random.default_rng(0)

    def loss(
        vector: Floats, factors: Factors, of_data: Counts, of_model: Counts
    ) -> tuple[float, Floats]:
        show(likelihood := of_data.log_z / data.size - of_model.log_z)
        slope = unknowns.gradient(factors, of_model.entries - of_data.entries / data.size)
        pull = l2 / data.size * vector
        return float(pull @ vector) / 2 - likelihood, slope + pull

    def exact_loss(vector: Floats) -> tuple[float, Floats]:
        nonlocal best, lowest
        if not budget.remaining():
            raise TimeoutError
        factors = unknowns.to_solve(vector)
        of_model = expected_counts(solver, Posterior(factors))
        found = loss(vector, factors, data.counts(factors, budget), of_model)
        if found[0] < lowest:
            best, lowest = vector.copy(), found[0]
        return found

    def noisy_slope(vector: Floats, own: Budget) -> Floats:
        factors = unknowns.to_solve(vector)
        of_model = expected_counts(solver, Posterior(factors), own)
        return loss(vector, factors, data.sampled_counts(factors, random, own), of_model)[1]

    if not len(best):
        return unknowns.start
    start = Posterior(unknowns.to_solve(best))
    if not expected_counts(solver, start, budget.share(1 / _STEPS)).exact:
        return unknowns.written(_by_adam(noisy_slope, best, budget))
    with suppress(TimeoutError):
        minimize(exact_loss, best, jac=True, method="L-BFGS-B", options=_LBFGS)
    return unknowns.written(best)


def _by_adam(slope: Callable[[Floats, Budget], Floats], start: Floats, budget: Budget) -> Floats:
    """The rate falls to 0 as the steps or the time run out, which averages the noise away."""
    vector, seconds = torch.tensor(start), budget.remaining()
    optimiser = torch.optim.Adam([vector], betas=_BETAS)
    for step in itertools.count():
        done = step / _STEPS
        if budget.is_timed:
            done = max(step / _MOST_STEPS, 1 - budget.remaining() / seconds if seconds else 1)
        if done >= 1:
            break
        own = budget.share(min(1, seconds / _STEPS / max(budget.remaining(), 1e-9)))
        vector.grad = torch.from_numpy(slope(vector.numpy(), replace(own, seed=step)))
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done) ** 2
        optimiser.step()
    return vector.numpy()
