"""The joint of some variables: by elimination, by the chain rule, or from one run of a sampler.

A joint is flat. Its variables keep the order that they were given in, and the last varies fastest.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.method import Ability, JointSolver, MarginalEstimate, Method
from pgmgnn.methods.rows import Answers
from pgmgnn.model.arrays import Flags, Floats, Ints, owners
from pgmgnn.model.factors import Factors
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.conditioning import Conditioning
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.planning.executor import execute, solve_one
from pgmgnn.planning.parts import requisite
from pgmgnn.planning.plan import RowQuestion, Solution
from pgmgnn.planning.questions.chain import Chain
from pgmgnn.planning.questions.counts import CountsQuestion
from pgmgnn.planning.questions.draws import DrawsQuestion
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.memory import format_bytes, require_memory

_BYTES_PER_ENTRY = 24  # for the table, and two copies on its way to the user
_DRAWS = 20_000
_DRAWN_CELLS = 2**24  # Where time is short, a large model gets fewer draws.
_MOST_DRAWN_ENTRIES = 2**20
_ADVICE = "pass joint=False for their marginals, or use sample()"


def joint(
    prior: Posterior,
    evidence: Rows,
    variables: Ints,
    strategy: Strategy,
    budget: Budget,
    max_error: float | None = None,
) -> MarginalEstimate:
    """The joint by the first way that applies."""
    bounds = prior.factors.state_start
    size = math.prod(bounds.item(at + 1) - bounds.item(at) for at in variables.tolist())
    is_small = size <= COSTS.most_chain_entries
    exact = strategy.shortcut
    if not is_small and size * _BYTES_PER_ENTRY > exact.memory_limit:
        raise TooLargeError(
            f"a joint over these {len(variables)} variables needs more than "
            f"{format_bytes(exact.memory_limit)} of memory; {_ADVICE}"
        )
    if max_error is not None and exact.has_fallback:
        exact = replace(exact, work_limit=COSTS.work_before_sampling)

    # An approximate engine answers by its own method whatever that can do in few runs.
    is_own_work = is_small and (len(variables) == 1 or not strategy.can(Ability.DRAWS))
    if (strategy.elimination or not is_own_work) and size <= exact.work_limit:
        try:
            question = _JointQuestion(variables, size)
            answers = execute(question, prior, evidence, Strategy("exact", (exact,)), budget)
        except TooLargeError:
            if not (exact.has_fallback or is_small):
                raise
        else:
            if answers.log_z[0] == -np.inf:
                raise ImpossibleEvidenceError
            return MarginalEstimate(answers.table[0], exact=True)

    posterior = prior.observing(*evidence.observed(0))
    if is_own_work or (
        is_small and (max_error or _has_exact_runs(posterior, variables, strategy, budget))
    ):
        return Chain(posterior, variables, strategy, max_error).joint(budget)
    if not strategy.can(Ability.DRAWS):
        raise TooLargeError(
            f"this engine's joints have at most {COSTS.most_chain_entries:,} entries, unless they "
            "are cheap to find exactly; pass joint=False for the marginals, or use AutoInference"
        )
    if size > _MOST_DRAWN_ENTRIES:
        raise TooLargeError(
            f"an approximate joint has at most {_MOST_DRAWN_ENTRIES:,} entries; {_ADVICE}"
        )
    if size <= COSTS.most_probed_entries and not posterior.barren[variables].any():
        estimate = _probed(posterior, variables, strategy, budget)
        # BP alone gives the probe the product of the marginals.
        if "bp" not in cast(str, estimate.method).split("+"):
            return estimate
        if budget.is_timed:
            return replace(estimate, error=np.ones(size))
        return Chain(posterior, variables, strategy).joint(budget)
    return _drawn(posterior, variables, strategy, budget)


def _has_exact_runs(
    posterior: Posterior, variables: Ints, strategy: Strategy, budget: Budget
) -> bool:
    """Observing the variables can fit, where carrying them through an elimination did not."""
    if (exact := strategy.elimination) is None:
        return False
    if not exact.has_fallback:
        return True
    if not budget.is_timed:
        with suppress(TooLargeError):
            exact.plan(requisite(posterior, posterior.flags(variables))[0].factors)
            return True
    return False


def _probed(
    posterior: Posterior, variables: Ints, strategy: Strategy, budget: Budget
) -> MarginalEstimate:
    """The marginal of a new factor of ones over the variables, which changes no probability."""
    ancestral = Submodel.of(posterior.factors).subset(~posterior.barren)
    places = ancestral.variables.searchsorted(variables)
    factors = ancestral.factors.with_ones(places)
    question = CountsQuestion(len(factors.log_table))
    estimate = solve_one(question, Posterior(factors), strategy, budget)
    table = cast(Floats, estimate.entries)[factors.entry_start[-2] :]
    error = None
    if estimate.error is not None:
        of_variables = np.maximum.reduceat(estimate.error, factors.state_start[:-1])
        error = np.full(len(table), min(of_variables[places].sum(), 1.0))
    return replace(estimate, probabilities=table / table.sum(), error=error)


def _drawn(
    posterior: Posterior, variables: Ints, strategy: Strategy, budget: Budget
) -> MarginalEstimate:
    factors = posterior.factors
    count = int(np.clip(_DRAWN_CELLS * budget.remaining() / len(factors.unary), 100, _DRAWS))
    wanted = posterior.flags(variables)
    draws = solve_one(DrawsQuestion(count, wanted), posterior, strategy.exact_first(), budget)
    shape = factors.cardinalities[variables]
    entries = np.ravel_multi_index(tuple(draws.values[:, variables].T), shape)
    table = np.bincount(entries, minlength=shape.prod()) / count
    error = 1 / math.sqrt(count)
    if draws.error is not None:
        error += draws.error[factors.states_of(np.flatnonzero(posterior.ancestors(wanted)))].max()
    return MarginalEstimate(table, converged=draws.converged, error=np.full(len(table), error))


@dataclass(frozen=True, eq=False)
class _JointQuestion(RowQuestion[MarginalEstimate]):
    """As in pgmpy, it takes the tables of the variables' ancestors as they are."""

    ability = Ability.JOINT
    needs_log_z = False
    normalises_barren = False

    variables: Ints
    size: int

    def scope(self, posterior: Posterior) -> Flags:
        require_memory(_BYTES_PER_ENTRY * self.size, "this joint")
        return posterior.flags(self.variables)

    def ask(self, method: Method, part: Submodel, budget: Budget) -> MarginalEstimate:
        """The joint over the states that pruning left, with the variables in rising order."""
        kept = np.isin(part.variables, self.variables)
        table = _product(cast(JointSolver, method).sum_out(part.factors, kept, budget))
        if (peak := table.max()) == -np.inf:
            raise ImpossibleEvidenceError
        np.exp(np.subtract(table, peak, out=table), out=table)
        table /= table.sum()
        return MarginalEstimate(table, exact=True)

    def answer(
        self, solution: Solution[MarginalEstimate], strategy: Strategy, budget: Budget
    ) -> MarginalEstimate:
        model = solution.plan.model
        factors = solution.plan.given.factors
        is_target = solution.plan.given.flags(self.variables)
        shape = factors.cardinalities[is_target]
        table = solution.pieces[0][1].probabilities if solution.pieces else np.ones(())
        if table.shape != tuple(shape):
            # Pruning took states away.
            possible = np.zeros(len(factors.unary), bool)
            possible[model.states] = True
            possible[model.certain] = True
            axes = np.split(possible[is_target[owners(factors.state_start)]], shape.cumsum()[:-1])
            pruned = table.reshape([axis.sum() for axis in axes])
            table = np.zeros(shape)
            table[np.ix_(*axes)] = pruned
        table = table.transpose(np.argsort(np.argsort(self.variables)))
        return MarginalEstimate(table.ravel(), exact=True, method=solution.method)

    def blank(self, prior: Posterior) -> Floats:
        return np.zeros(self.size)

    def expand(self, conditioning: Conditioning, rows: Rows, answers: Answers) -> None:
        """The structure lacks only variables of one state, so the flat table is the same."""


def _product(factors: Factors) -> Floats:
    """All the log tables in one. It grows an axis at a time, so most additions are small."""
    by_last = defaultdict(list)
    for scope, table in factors.tables():
        if len(scope):
            by_last[scope.max()].append((np.sort(scope), table.transpose(np.argsort(scope))))
    product = np.zeros(())
    for variable in range(factors.num_variables):
        product = product[..., None] + factors.unary[factors.states_of(np.array([variable]))]
        for scope, table in by_last[variable]:
            product += np.expand_dims(table, np.setdiff1d(range(variable + 1), scope).tolist())
    return product
