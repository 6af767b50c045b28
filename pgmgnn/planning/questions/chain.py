"""The chain rule, p(a, b, c) = p(a) p(b | a) p(c | a, b), for methods that give only marginals.

Each conditional is one run, with the earlier variables observed.
"""

import math

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.planning.executor import execute
from pgmgnn.planning.plan import joined_methods
from pgmgnn.planning.questions.marginals import MarginalsQuestion
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget

# Where the joint is too large to search in full, the greedy path is followed by this many runs.
_SPARE_RUNS = 64


class Chain:
    """The conditionals of some variables. Its attributes sum up the runs that it has made."""

    def __init__(
        self,
        posterior: Posterior,
        variables: Ints,
        strategy: Strategy,
        max_error: float | None = None,
    ) -> None:
        self._posterior = posterior.normalised()
        self._strategy = strategy
        # The errors of the conditionals along a path add up.
        self._max_error = max_error and max_error / len(variables)
        cardinalities = posterior.factors.cardinalities
        # The last variable is never conditioned on, so the one with most states goes there.
        self._order = np.argsort(cardinalities[variables], kind="stable")
        self._variables = variables[self._order]
        self._shape = cardinalities[self._variables].tolist()
        self.exact = True
        self.converged = True
        self.is_complete = True  # whether `argmax` ruled out every other state
        self.largest_error = 0.0
        self.method = ""

    def joint(self, budget: Budget) -> MarginalEstimate:
        """The normalised joint, flat, with the variables in the order that they were given."""
        table = np.ones(())
        error = np.zeros(())
        for depth, size in enumerate(self._shape):
            is_possible = table > 0
            prefixes = np.argwhere(is_possible)
            later_runs = sum(
                math.prod(self._shape[:at]) for at in range(depth + 1, len(self._shape))
            )
            share = budget.share(len(prefixes) / (len(prefixes) + later_runs or 1))
            conditionals = np.zeros((*table.shape, size))
            errors = np.zeros_like(conditionals)
            conditionals[is_possible], errors[is_possible] = self._conditionals(prefixes, share)
            error = error[..., None] * conditionals + table[..., None] * errors
            table = table[..., None] * conditionals
        if not table.any():
            raise ImpossibleEvidenceError
        axes = np.argsort(self._order)
        return MarginalEstimate(
            (table / table.sum()).transpose(axes).ravel(),
            exact=self.exact,
            converged=self.converged,
            error=error.transpose(axes).ravel(),
        )

    def argmax(self, budget: Budget) -> Ints | None:
        """The joint's largest entry, by branch and bound: no state is likelier than its prefix.

        A search that is cut short may have found nothing.
        """
        length = len(self._shape)
        is_small = math.prod(self._shape) <= COSTS.most_chain_entries
        runs_left = math.inf if is_small else length + _SPARE_RUNS
        best = None
        best_log_p = -math.inf
        stack: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        while stack:
            log_p, prefix = stack.pop()
            if log_p <= best_log_p:
                continue
            if len(prefix) == length:
                best = np.array(prefix)[np.argsort(self._order)]
                best_log_p = log_p
                continue
            if prefix and not (runs_left and budget.has_time()):
                self.is_complete = False
                return best
            runs_left -= 1
            share = budget.share(1 / (2 * length - 1))
            (conditional,), _ = self._conditionals(np.array([prefix], np.int64), share)
            for value in np.argsort(-conditional, kind="stable")[::-1].tolist():
                if conditional[value] > 0:
                    stack.append((log_p + math.log(conditional[value]), (*prefix, value)))
        if best is None:
            raise ImpossibleEvidenceError
        return best

    def _conditionals(self, prefixes: Ints, budget: Budget) -> tuple[Floats, Floats]:
        """The next variable's distribution after each prefix, or zeros, and its errors."""
        depth = prefixes.shape[1]
        following = self._variables[[depth]]
        question = MarginalsQuestion.of(self._posterior, following, False, self._max_error)
        rows = Rows.of(self._variables[:depth], prefixes)
        answers = execute(question, self._posterior, rows, self._strategy, budget)
        answers.table[answers.log_z == -np.inf] = 0.0
        errors = np.zeros_like(answers.table) if answers.error is None else answers.error
        errors = np.nan_to_num(errors)
        self.exact &= bool(answers.exact.all())
        self.converged &= bool(answers.converged.all())
        self.largest_error = max(self.largest_error, errors.max(initial=0.0))
        self.method = joined_methods([self.method, *answers.method])
        return answers.table, errors
