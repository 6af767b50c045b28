"""Marginal MAP: the most probable states of some variables, with the others summed out."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pgmgnn.errors import TooLargeError
from pgmgnn.methods.auto import eliminates, eliminator, exact_first
from pgmgnn.methods.method import MarginalEstimate, MarginalSolver, ModeEstimate, each_possible
from pgmgnn.model.arrays import Ints
from pgmgnn.queries.chain import MAX_CHAIN_ENTRIES, Chain
from pgmgnn.queries.marginals import marginals_of
from pgmgnn.queries.mode import mode
from pgmgnn.queries.parts import requisite
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.relevance import Posterior

# A search takes a run for each variable. Past this many, guesses from one run each must do.
_MOST_SEARCHED = 200
_SEARCH_SHARE, _GUESS_SHARE = 0.6, 0.3  # of the time that is left


@dataclass(frozen=True)
class MarginalMap:
    """One query. Its estimates have a value for each of `variables`, in their order."""

    solver: MarginalSolver
    posterior: Posterior
    variables: Ints
    on_run: Callable[[], object] = lambda: None

    def best(self, budget: Budget) -> ModeEstimate:
        return self._solve(budget, must_score=False)[0]

    def best_with_score(self, budget: Budget) -> tuple[ModeEstimate, float | None]:
        """The score is log Z with the variables observed, or None if the solver has no Z."""
        return self._solve(budget, must_score=True)

    def _solve(self, budget: Budget, must_score: bool) -> tuple[ModeEstimate, float | None]:
        with suppress(TooLargeError):
            return self._by_elimination(budget, must_score)
        chain = Chain(exact_first(self.solver), self.posterior, self.variables, self.on_run)
        found = None
        if len(self.variables) <= _MOST_SEARCHED:
            found = chain.argmax(budget.share(_SEARCH_SHARE))
        size = math.prod(self.posterior.factors.cardinalities[self.variables].tolist())
        is_proved = found is not None and chain.exact
        candidates = [] if found is None else [found]
        if found is None or (size > MAX_CHAIN_ENTRIES and not is_proved):
            candidates += self._guesses(budget)

        method = "exact" if is_proved else "search" if eliminates(self.solver) else None
        estimate = ModeEstimate(candidates[0], None, is_proved, chain.converged, method)
        if len(candidates) == 1 and not must_score:
            return estimate, None
        values, scored = self._highest(candidates, budget)
        is_exact = is_proved and scored.exact
        bound = scored.log_z if is_exact else None
        return replace(estimate, values=values, upper_bound=bound, exact=is_exact), scored.log_z

    def _by_elimination(self, budget: Budget, must_score: bool) -> tuple[ModeEstimate, float]:
        """Constrained elimination: sum the others out, and then find the mode of what is left."""
        posterior, targets = self.posterior, self.posterior.flags(self.variables)
        model = posterior.ancestral(targets) if must_score else requisite(posterior, targets)[0]
        kept = targets[model.variables]
        left = eliminator(self.solver).sum_out(model.factors, kept, budget)
        estimate = mode(exact_first(self.solver), left, budget)
        values = model.subset(kept).expand_values(estimate.values)[self.variables]
        method = "exact" if estimate.exact else estimate.method if eliminates(self.solver) else None
        return replace(estimate, values=values, method=method), left.log_score(estimate.values)

    def _guesses(self, budget: Budget) -> list[Ints]:
        """Their states in the mode of all variables, and each one's likeliest state alone."""
        posterior, targets = self.posterior, self.posterior.flags(self.variables)
        solver, guesses = exact_first(self.solver), []
        model, _ = requisite(posterior, targets)
        with suppress(TooLargeError):
            values = mode(solver, model.factors, budget.share(_GUESS_SHARE)).values
            guesses.append(model.expand_values(values)[self.variables])
        estimate = marginals_of(solver, posterior, budget.share(_GUESS_SHARE), targets)
        each = np.split(estimate.probabilities, posterior.factors.state_start[1:-1])
        return [*guesses, np.array([each[variable].argmax() for variable in self.variables])]

    def _highest(self, candidates: list[Ints], budget: Budget) -> tuple[Ints, MarginalEstimate]:
        scored = []
        distinct = list({values.tobytes(): values for values in candidates}.values())
        for done, values in enumerate(distinct):
            given = self.posterior.observing(self.variables, values)
            share = budget.share(1 / (len(distinct) - done))
            solve = partial(marginals_of, exact_first(self.solver), budget=share)
            (estimate,) = each_possible(partial(solve, wanted=~given.barren), [given])
            if estimate is not None:
                scored.append((values, estimate))
        if not scored:
            raise RuntimeError("found no state of positive probability for these variables")
        return max(scored, key=lambda pair: -math.inf if pair[1].log_z is None else pair[1].log_z)
