"""The joint distribution of some variables: by elimination, by the chain rule, or from draws."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError, TooLargeError
from pgmgnn.methods.auto import eliminates, eliminator
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import DrawSolver, MarginalSolver
from pgmgnn.model.arrays import Floats, Ints, owners
from pgmgnn.model.factors import Factors
from pgmgnn.queries.chain import MAX_CHAIN_ENTRIES, Chain
from pgmgnn.queries.draws import draws
from pgmgnn.queries.parts import requisite
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.memory import format_bytes, require_memory
from pgmgnn.simplify.relevance import Posterior

_BYTES_PER_ENTRY = 24  # the table, and two copies on its way to the user
# Past this many runs of a sampler, one run that draws costs less.
_FEW_RUNS = 8
_DRAWS, _MAX_DRAWN_ENTRIES = 20_000, 2**20
_ADVICE = "pass joint=False for their marginals, or use sample()"


@dataclass(frozen=True)
class JointEstimate:
    table: Floats  # with an axis for each variable, as they were given
    error: float = 0.0  # the largest of any entry, as far as the solver can tell
    converged: bool = True


def joint(
    solver: MarginalSolver,
    posterior: Posterior,
    variables: Ints,
    budget: Budget,
    on_run: Callable[[], object],
) -> JointEstimate:
    size = math.prod(posterior.factors.cardinalities[variables].tolist())
    exact, chain = eliminator(solver), Chain(solver, posterior, variables, on_run)
    is_small = size <= MAX_CHAIN_ENTRIES
    if size * _BYTES_PER_ENTRY > exact.memory_limit and not is_small:
        raise TooLargeError(
            f"a joint over these {len(variables)} variables needs more than "
            f"{format_bytes(exact.memory_limit)} of memory; {_ADVICE}"
        )
    is_own_work = is_small and (not isinstance(solver, DrawSolver) or chain.runs() <= _FEW_RUNS)
    if eliminates(solver) or (not is_own_work and size <= exact.work_limit):
        try:
            return JointEstimate(_by_elimination(exact, posterior, variables, budget))
        except TooLargeError:
            if not (exact.has_fallback or is_small):
                raise
    if is_own_work or (is_small and _has_exact_runs(solver, posterior, variables, budget)):
        return JointEstimate(*chain.joint(budget), chain.converged)
    if not isinstance(solver, DrawSolver):
        raise TooLargeError(
            f"this engine's joints have at most {MAX_CHAIN_ENTRIES:,} entries, unless they are "
            "cheap to find exactly; pass joint=False for the marginals, or use AutoInference"
        )
    if size > _MAX_DRAWN_ENTRIES:
        raise TooLargeError(
            f"an approximate joint has at most {_MAX_DRAWN_ENTRIES:,} entries; {_ADVICE}"
        )
    return _from_draws(solver, posterior, variables, budget)


def _has_exact_runs(
    solver: MarginalSolver, posterior: Posterior, variables: Ints, budget: Budget
) -> bool:
    """Observing the variables can fit, where carrying them through an elimination did not."""
    exact = eliminator(solver)
    if not exact.has_fallback:
        return True
    if budget.is_timed or not eliminates(solver):
        return False
    try:
        exact.plan(requisite(posterior, posterior.flags(variables))[0].factors)
    except TooLargeError:
        return False
    return True


def _by_elimination(
    exact: ExactSolver, posterior: Posterior, variables: Ints, budget: Budget
) -> Floats:
    factors, targets = posterior.factors, posterior.flags(variables)
    shape = factors.cardinalities[targets]
    require_memory(_BYTES_PER_ENTRY * shape.prod(dtype=float), "this joint")
    model, _ = requisite(posterior, targets)
    table = _product(exact.sum_out(model.factors, targets[model.variables], budget))
    if (peak := table.max()) == -np.inf:
        raise ImpossibleEvidenceError
    np.exp(np.subtract(table, peak, out=table), out=table)
    table /= table.sum()

    if table.shape != tuple(shape):  # pruning took states away
        possible = np.zeros(len(factors.unary), bool)
        possible[model.states] = possible[model.certain] = True
        axes = np.split(possible[targets[owners(factors.state_start)]], shape.cumsum()[:-1])
        pruned, table = table.reshape([axis.sum() for axis in axes]), np.zeros(shape)
        table[np.ix_(*axes)] = pruned
    return table.transpose(np.argsort(np.argsort(variables)))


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


def _from_draws(
    solver: DrawSolver, posterior: Posterior, variables: Ints, budget: Budget
) -> JointEstimate:
    estimate = draws(solver, posterior, _DRAWS, budget, posterior.flags(variables))
    table = np.zeros(posterior.factors.cardinalities[variables])
    np.add.at(table, tuple(estimate.values[:, variables].T), 1 / _DRAWS)
    error = 1 / math.sqrt(_DRAWS)
    if estimate.error is not None:
        error += estimate.error[
            posterior.factors.states_of(
                np.flatnonzero(posterior.ancestors(posterior.flags(variables)))
            )
        ].max()
    return JointEstimate(table, error, estimate.converged)
