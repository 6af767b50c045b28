"""The sampler, helped by a gated network that was tuned to the model's family."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.gated import GatedMethod, largest_per_variable
from pgmgnn.methods.general import GeneralSolver
from pgmgnn.methods.method import MarginalEstimate, each_possible
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.budget import Budget

_SHARE_OF_TIME = 0.5  # The network runs only if it needs less than this share of what is left.
# The network errs alike on a whole model, so a model whose answers differ by more than their bars
# allow, at over this share of its variables, is one that it has got wrong.
_MOST_CONFLICT = 0.25


@dataclass(frozen=True, kw_only=True)
class TunedSampler(GeneralSolver):
    """Starts chains from the network's beliefs, and averages the two answers by their bars.

    The sampler's bar shrinks with time and the network's does not, so a long run ends at the
    sampler's answer. A model that is unlike the tuning set gets the sampler alone.
    """

    gated: GatedMethod

    def marginals(self, batch: Sequence[Factors], budget: Budget) -> list[MarginalEstimate | None]:
        return each_possible(partial(self._marginals, budget=budget), batch)

    def _marginals(self, factors: Factors, budget: Budget) -> MarginalEstimate:
        predicted = None
        if self.gated.seconds(factors) < _SHARE_OF_TIME * budget.remaining():
            with suppress(TooLargeError):
                predicted = self.gated.if_familiar(factors)
        guide = None if predicted is None else lambda _: predicted.probabilities
        (sampled,) = GeneralSolver(self.network, self.effort, guide).marginals([factors], budget)
        if sampled is None:
            raise ImpossibleEvidenceError
        if predicted is None or sampled.exact:
            return sampled
        return _averaged(factors, sampled, predicted)


def _averaged(
    factors: Factors, sampled: MarginalEstimate, predicted: MarginalEstimate
) -> MarginalEstimate:
    """Weigh each variable's two answers by the inverse squares of their bars."""
    assert sampled.error is not None
    assert predicted.error is not None
    gaps = largest_per_variable(factors, np.abs(sampled.probabilities - predicted.probabilities))
    if np.mean(gaps > sampled.error + predicted.error) > _MOST_CONFLICT:
        return sampled
    share = sampled.error**2 / (sampled.error**2 + predicted.error**2)
    return replace(
        sampled,
        probabilities=share * predicted.probabilities + (1 - share) * sampled.probabilities,
        # Wherever both bars hold, so does this one.
        error=share * predicted.error + (1 - share) * sampled.error,
    )
