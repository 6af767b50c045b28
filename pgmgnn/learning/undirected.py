"""Undirected models. The gradient is the data's counts, less those that the model expects.

Exact counts go to L-BFGS. Its line search cannot bear an approximate log Z, so others go to Adam,
which reads only gradients.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from pgmgnn.errors import TooLargeError
from pgmgnn.learning.data import Counts, Data, Schedule
from pgmgnn.learning.unknowns import Fit, Unknowns
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Factors
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.planning.executor import solve_one
from pgmgnn.planning.questions.counts import CountsQuestion
from pgmgnn.runtime.budget import FIXED_WORK, Budget, now

# L-BFGS stops once a step gains this share of the loss. The looser one is for costly steps near the
# optimum. Elsewhere a slow step may only be crossing a plateau.
_TIGHT = 1e-10
_LOOSE = 2e-7
# These are Adam's usual steps and its first rate: from any start, and from one that is near.
_FROM_AFAR = (200, 0.15)
_FROM_NEAR = (25, 0.01)
_BETAS = 0.7, 0.99
_EXACT_BATCH = 4096  # rows

Loss = Callable[[Floats], tuple[float, Floats]]


def descend(loss: Loss, start: Floats, tolerance: float, budget: Budget) -> tuple[Floats, bool]:
    """The lowest point that L-BFGS finds in time, and whether it finished."""
    best = start
    lowest = np.inf
    seconds = 0.0

    def timed(vector: Floats) -> tuple[float, Floats]:
        nonlocal best, lowest, seconds
        if budget.remaining() <= seconds:
            raise TimeoutError
        began = now()
        value, gradient = loss(vector)
        seconds = now() - began
        if value < lowest:
            best = vector.copy()
            lowest = value
        return value, gradient

    options = {"maxiter": 500, "maxcor": 30, "ftol": tolerance, "gtol": 1e-7}
    with suppress(TimeoutError, TooLargeError):  # Elimination declines what would be late.
        minimize(timed, start, jac=True, method="L-BFGS-B", options=options)
        return best, True
    return best, False


@dataclass(frozen=True, eq=False)
class FieldLearner:
    unknowns: Unknowns
    data: Data
    l2: float
    advance: Callable[[int], object]

    def has_exact_partition(self, vector: Floats, budget: Budget) -> bool:
        """Whether the engine's own log Z is exact, in the time that a step may take."""
        return self._partition(self.unknowns.to_solve(vector), budget).exact

    def exactly(self, start: Floats, budget: Budget, is_near: bool) -> Fit:
        best = Fit(start, False)

        def loss(vector: Floats) -> tuple[float, Floats]:
            nonlocal best
            factors = self.unknowns.to_solve(vector)
            of_model = self._partition(factors, FIXED_WORK)
            of_data = self.data.exact_counts(factors.log_table, budget)
            value, gradient = self._loss(vector, factors, of_data, of_model)
            if (objective := -value * self.data.size) > best.objective:
                best = Fit(vector.copy(), False, objective, of_data.entries)
            return value, gradient

        tolerance = _LOOSE if is_near and not self.data.is_complete else _TIGHT
        is_finished = descend(loss, start, tolerance, budget)[1]
        return best._replace(is_finished=is_finished)

    def roughly(self, start: Floats, budget: Budget, is_near: bool, has_exact_rows: bool) -> Fit:
        """Adam's rate falls to 0 as the steps or the time run out, which averages the noise."""
        steps, first_rate = _FROM_NEAR if is_near else _FROM_AFAR
        schedule = Schedule(steps, self.data.most_rows, budget, _EXACT_BATCH * has_exact_rows)
        vector = start.copy()
        moments = np.zeros((2, len(vector)))
        betas = np.array(_BETAS)[:, None]
        losses = []
        for step in schedule:
            factors = self.unknowns.to_solve(vector)
            of_model = self._partition(factors, step.budget.share(1 if has_exact_rows else 0.5))
            of_data = self.data.sampled_counts(factors.log_table, step.batch, step.budget)
            value, gradient = self._loss(vector, factors, of_data, of_model)
            losses.append(value)
            moments = betas * moments + (1 - betas) * [gradient, gradient**2]
            mean, square = moments / (1 - betas ** (step.number + 1))
            rate = first_rate * (1 - step.done) ** 2 * (self._trust(of_model) if is_near else 1)
            vector -= rate * mean / (np.sqrt(square) + 1e-8)
        # Each batch's loss is noisy, and the second half of the steps moves little.
        loss = np.mean(losses[len(losses) // 2 :]) if losses else np.inf
        return Fit(vector, schedule.is_finished, -float(loss) * self.data.size)

    def _trust(self, of_model: MarginalEstimate) -> float:
        """Counts that are much less sure than the data's own would lead a good start astray."""
        if of_model.error is None:
            return 1.0
        noise = 1 / np.sqrt(self.data.size)
        return float(noise / max(of_model.error.mean(), noise)) ** 2

    def _partition(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        question = CountsQuestion(len(factors.log_table))
        return solve_one(question, Posterior(factors), self.data.strategy, budget)

    def _loss(
        self, vector: Floats, factors: Factors, of_data: Counts, of_model: MarginalEstimate
    ) -> tuple[float, Floats]:
        """The penalised negative log-likelihood for each row, and its gradient."""
        assert of_model.log_z is not None
        assert of_model.entries is not None
        self.advance(1)
        size = self.data.size
        pull = self.l2 / size * vector
        value = of_model.log_z - of_data.log_score / size + float(pull @ vector) / 2
        slopes = of_model.entries - of_data.entries / size
        return value, self.unknowns.gradient(vector, factors, slopes) + pull
