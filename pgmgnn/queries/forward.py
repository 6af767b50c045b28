"""Marginals of barren variables that cost too much to eliminate, from their ancestors' answers.

BP goes on with its messages. Other solvers sample forward from posterior draws, and each draw
counts the whole row of the variable's CPD, and not just the state that was drawn.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from pgmgnn.elimination.forward import forward_sampler
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.auto import eliminates, exact_first
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import DrawEstimate, DrawSolver, MarginalEstimate, MarginalSolver
from pgmgnn.model.arrays import Flags, Floats
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.forward import propagate_forward
from pgmgnn.queries.draws import evidence_draws
from pgmgnn.runtime.budget import Budget, now
from pgmgnn.runtime.streams import new_streams
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel

# The spread among independent batches gives the error. Each has posterior draws of its own.
_BATCHES, _DRAWS_PER_BATCH = 16, 2048
_MOST_GIVEN, _FEWEST_GIVEN, _GIVEN_CELLS = 512, 16, 2**20  # for each batch
_STEP_ENTRIES = 2**18  # for each batch, between two looks at the clock
_GIVEN_SHARE = 0.6  # of the time


def propagate_barren(
    posterior: Posterior, variables: Flags, known: Floats
) -> tuple[Submodel, MarginalEstimate]:
    """As `sample_barren`, from the `known` marginals of their ancestors."""
    assert posterior.dag is not None
    beliefs = propagate_forward(posterior.factors, posterior.dag, variables, known)
    model = posterior.ancestral(variables)
    return model, MarginalEstimate(np.maximum(beliefs[model.states], np.finfo(float).tiny))


def sample_barren(
    solver: MarginalSolver, posterior: Posterior, variables: Flags, budget: Budget
) -> tuple[Submodel, MarginalEstimate]:
    """The ancestral model of these barren variables, and an estimate that holds for them alone."""
    factors, dag = posterior.factors, posterior.dag
    assert dag is not None
    needed = dag.ancestors(variables)
    each = int(np.clip(_GIVEN_CELLS // factors.num_variables, _FEWEST_GIVEN, _MOST_GIVEN))
    share = budget.share(_GIVEN_SHARE)
    given = evidence_draws(_drawing(solver), posterior, needed, _BATCHES * each, share)
    means, count = _batch_means(posterior, needed, given, budget)

    error = _spread(factors, means) + 1 / count  # a rare state may not have been drawn at all
    if given.error is not None:
        of_ancestors = np.maximum.reduceat(given.error, factors.state_start[:-1])
        error += dag.inherit(of_ancestors, dag.sensitivity * posterior.barren)
    model = posterior.ancestral(variables)
    return model, MarginalEstimate(
        np.maximum(means.mean(axis=0)[model.states], np.finfo(float).tiny),
        converged=given.converged,
        method="sampling" if eliminates(solver) else None,
        error=None
        if given.error is None
        else np.repeat(error[model.variables].clip(max=1), model.factors.cardinalities),
    )


def _batch_means(
    posterior: Posterior, needed: Flags, given: DrawEstimate, budget: Budget
) -> tuple[Floats, int]:
    """(batches, states), and the number of draws in all."""
    factors = posterior.factors
    assert posterior.dag is not None
    streams = new_streams(np.random.default_rng([budget.seed, 1]), factors.num_variables)
    known = np.flatnonzero(needed & ~posterior.barren)
    draw = forward_sampler(factors, posterior.dag, needed & posterior.barren, streams)
    batches = np.split(given.values.T[known], _BATCHES, axis=1)
    width = 2 ** int(np.log2(np.clip(_STEP_ENTRIES / len(factors.unary), 2, 512)))
    chosen = np.zeros((factors.num_variables, width), np.int64)
    sums = np.zeros((_BATCHES, len(factors.unary)))
    for step in itertools.count(1):
        began, columns = now(), np.arange((step - 1) * width, step * width)
        for own, batch in zip(sums, batches, strict=True):
            chosen[known] = batch.take(columns, axis=1, mode="wrap")
            own += draw(chosen)
        if budget.is_timed:
            if budget.remaining() < now() - began:
                break
        elif step * width >= _DRAWS_PER_BATCH:
            break
    return sums / step, step * width * _BATCHES


def _spread(factors: Factors, means: Floats) -> Floats:
    """For each variable, a 90% t-interval that holds for all of its states at once."""
    from scipy.special import stdtrit  # a plain query does without scipy

    deviations = np.maximum.reduceat(means.std(axis=0, ddof=1), factors.state_start[:-1])
    sizes, size_of = np.unique(factors.cardinalities, return_inverse=True)
    quantiles = stdtrit(len(means) - 1, 1 - 0.05 / np.maximum(sizes - 1, 1))
    return quantiles[size_of] * deviations / np.sqrt(len(means))


def _drawing(solver: MarginalSolver) -> DrawSolver:
    auto = exact_first(solver)

    def fallback() -> DrawSolver:
        other = auto.marginal_solver()
        return other if isinstance(other, DrawSolver) else _Independent(other)

    return replace(auto, marginal_solver=fallback)


@dataclass(frozen=True)
class _Independent:
    """For a solver with no draws. Like BP's own messages, it takes parents to be independent."""

    solver: MarginalSolver

    def draws(self, factors: Factors, count: int, budget: Budget) -> DrawEstimate:
        (estimate,) = self.solver.marginals([factors], budget)
        if estimate is None:
            raise ImpossibleEvidenceError
        alone = factors.subset(np.arange(factors.num_variables), np.zeros(0, np.int64))[0]
        with np.errstate(divide="ignore"):
            alone = alone._replace(unary=np.log(estimate.probabilities))
        values = ExactSolver().draws(alone, count, budget).values
        return DrawEstimate(values, converged=estimate.converged)
