"""The chain rule, p(a, b, c) = p(a) p(b | a) p(c | a, b), for solvers that give only marginals.

Each conditional is one run of the solver, with the earlier variables observed.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.method import MarginalEstimate, MarginalSolver, each_possible
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.queries.marginals import marginals, marginals_of
from pgmgnn.runtime.budget import Budget
from pgmgnn.simplify.relevance import Posterior

MAX_CHAIN_ENTRIES = 10_000
# Past that size, marginal MAP takes the greedy path and then this many runs to improve on it.
_SPARE_RUNS = 64

Prefix = tuple[int, ...]


class Chain:
    """The conditionals of some variables. `exact` and `converged` hold while each run's do."""

    def __init__(
        self,
        solver: MarginalSolver,
        posterior: Posterior,
        variables: Ints,
        on_run: Callable[[], object],
    ) -> None:
        self._solver, self._posterior, self._on_run = solver, posterior.normalised(), on_run
        cardinalities = posterior.factors.cardinalities
        # The last variable is never conditioned on, so the one with most states goes there.
        self._order = np.argsort(cardinalities[variables], kind="stable")
        self._variables = variables[self._order]
        self._shape = cardinalities[self._variables].tolist()
        self.exact = self.converged = True

    def runs(self, depth: int = 0) -> int:
        """The most that the joint takes, from this variable on."""
        return sum(math.prod(self._shape[:at]) for at in range(depth, len(self._shape)))

    def joint(self, budget: Budget) -> tuple[Floats, float]:
        """The normalised table, with an axis for each variable as given, and its largest error."""
        table, error = np.ones(()), np.zeros(())
        for depth, size in enumerate(self._shape):
            prefixes = [tuple(prefix) for prefix in np.argwhere(table > 0).tolist()]
            share = budget.share(len(prefixes) / (len(prefixes) + self.runs(depth + 1) or 1))
            longer, its_error = np.zeros((2, *table.shape, size))
            for prefix, (conditional, own_error) in zip(
                prefixes, self._conditionals(depth, prefixes, share), strict=True
            ):
                longer[prefix] = table[prefix] * conditional
                its_error[prefix] = error[prefix] * conditional + table[prefix] * own_error
            table, error = longer, its_error
        if not table.any():
            raise ImpossibleEvidenceError
        return (table / table.sum()).transpose(np.argsort(self._order)), float(error.max())

    def argmax(self, budget: Budget) -> Ints | None:
        """The joint's largest entry, by branch and bound: no state is likelier than its prefix.

        A search that is cut short is not `exact`, and may have found nothing.
        """
        length, is_small = len(self._shape), math.prod(self._shape) <= MAX_CHAIN_ENTRIES
        runs_left = math.inf if is_small else length + _SPARE_RUNS
        best, best_log_p = None, -math.inf
        stack: list[tuple[float, Prefix]] = [(0.0, ())]
        while stack:
            log_p, prefix = stack.pop()
            if log_p <= best_log_p:
                continue
            if len(prefix) == length:
                best, best_log_p = np.array(prefix)[np.argsort(self._order)], log_p
                continue
            if prefix and not (runs_left and budget.remaining()):
                self.exact = False
                return best
            runs_left -= 1
            share = budget.share(1 / (2 * length - 1))
            ((conditional, _),) = self._conditionals(len(prefix), [prefix], share)
            for value in np.argsort(-conditional, kind="stable")[::-1].tolist():
                if conditional[value] > 0:
                    stack.append((log_p + math.log(conditional[value]), (*prefix, value)))
        if best is None:
            raise ImpossibleEvidenceError
        return best

    def _conditionals(
        self, depth: int, prefixes: Sequence[Prefix], budget: Budget
    ) -> list[tuple[Floats, float]]:
        """The next variable's distribution after each prefix, or zeros, and its error."""
        given = (self._posterior.observing(self._variables[:depth], one) for one in prefixes)
        wanted = self._posterior.flags(self._variables[[depth]])
        estimates: Iterable[MarginalEstimate | None]
        if budget.is_timed or len(prefixes) == 1:
            solve = partial(marginals_of, self._solver, wanted=wanted)
            estimates = (
                each_possible(partial(solve, budget=budget.share(1 / left)), [one])[0]
                for one, left in zip(given, range(len(prefixes), 0, -1), strict=True)
            )
        else:
            estimates = marginals(self._solver, given, budget, wanted)

        states = self._posterior.factors.states_of(self._variables[[depth]])
        conditionals = []
        for estimate in estimates:
            self._on_run()
            if estimate is None:
                conditionals.append((np.zeros(len(states)), 0.0))
                continue
            error = 0.0 if estimate.error is None else estimate.error[states].max()
            conditionals.append((estimate.probabilities[states], error))
            self.exact &= estimate.exact
            self.converged &= estimate.converged
        return conditionals
