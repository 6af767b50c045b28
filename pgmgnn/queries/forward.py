"""Marginals of barren variables that cost too much to eliminate, from their ancestors' answers.

An engine that can draw samples them forward from posterior draws. Each draw counts the whole row
of the variable's CPD, and not just the state that was drawn. Any other engine passes its beliefs
forward, as BP would.
"""

import itertools
from dataclasses import replace

import numpy as np

from pgmgnn.costs import COSTS
from pgmgnn.elimination.forward import forward_sampler
from pgmgnn.execution.executor import solve_one
from pgmgnn.execution.plan import Part, Solution, joined_methods
from pgmgnn.execution.strategy import Strategy
from pgmgnn.methods.method import Ability, DrawEstimate, MarginalEstimate
from pgmgnn.model.arrays import Flags, Floats
from pgmgnn.model.factors import Factors
from pgmgnn.propagation.forward import propagate_forward
from pgmgnn.queries.draws import DrawsQuestion
from pgmgnn.runtime.budget import Budget, now
from pgmgnn.runtime.streams import new_streams
from pgmgnn.simplify.relevance import Posterior

# The spread among independent batches gives the error. Each has posterior draws of its own.
_BATCHES = 16
# These are for each batch.
_USUAL_DRAWS = 2048
_MOST_DRAWS = 2**18
_MOST_GIVEN = 512
_FEWEST_GIVEN = 16
_GIVEN_CELLS = 2**20
_STEP_ENTRIES = 2**18  # between two looks at the clock
_MOST_STEP_ENTRIES = 2**25  # without a clock
_SECONDS_PER_DRAWN_EDGE = 4e-6  # for the fewest draws that give an error
_GIVEN_SHARE = 0.6  # of the time
_TINY = np.finfo(float).tiny  # A state that pruning left is possible, so it never gets 0.


def with_barren(
    solution: Solution[MarginalEstimate],
    strategy: Strategy,
    budget: Budget,
    max_error: float | None,
) -> Solution[MarginalEstimate]:
    """The solution, with a piece for each of its plan's forward steps."""
    plan = solution.plan
    if not plan.forward:
        return solution
    known = solution.states(lambda part: part.probabilities, settled=1.0)
    pieces = []
    for done, (network, posterior, variables) in enumerate(plan.forward):
        share = budget.share(1 / (len(plan.forward) - done))
        least_seconds = _SECONDS_PER_DRAWN_EDGE * len(posterior.factors.edge_variable)
        if (
            strategy.can(Ability.DRAWS)
            and share.at_least(COSTS.least_seconds).remaining() > least_seconds
        ):
            estimate = _sampled(posterior, variables, strategy, share, max_error)
        else:
            assert posterior.dag is not None
            beliefs = known[network.states]
            beliefs = propagate_forward(posterior.factors, posterior.dag, variables, beliefs)
            # Nothing has checked these beliefs.
            error = np.ones(len(beliefs)) if strategy.can(Ability.ERRORS) else None
            estimate = MarginalEstimate(beliefs, method="bp", error=error)
        model = posterior.ancestral(variables)
        estimate = replace(
            estimate,
            probabilities=np.maximum(estimate.probabilities[model.states], _TINY),
            error=None if estimate.error is None else estimate.error[model.states],
        )
        barren = plan.given.flags(network.variables[variables])
        pieces.append((Part(model.within(network), [], barren), estimate))
    return Solution(plan, solution.pieces + pieces)


def _sampled(
    posterior: Posterior,
    variables: Flags,
    strategy: Strategy,
    budget: Budget,
    max_error: float | None,
) -> MarginalEstimate:
    """An estimate for all the states, which holds for those of these barren variables alone."""
    factors = posterior.factors
    dag = posterior.dag
    assert dag is not None
    each = int(np.clip(_GIVEN_CELLS // factors.num_variables, _FEWEST_GIVEN, _MOST_GIVEN))
    question = DrawsQuestion(_BATCHES * each, variables, draws_barren=False)
    given = solve_one(question, posterior, strategy.exact_first(), budget.share(_GIVEN_SHARE))
    means, error = _forward_means(posterior, variables, given, budget, max_error)
    if given.error is not None:
        of_ancestors = np.maximum.reduceat(given.error, factors.state_start[:-1])
        error += dag.inherit(of_ancestors, dag.sensitivity * posterior.barren)
    return MarginalEstimate(
        means,
        converged=given.converged,
        method=joined_methods([None if given.exact else given.method, "sampling"]),
        error=None if given.error is None else error.clip(max=1).repeat(factors.cardinalities),
    )


def _forward_means(
    posterior: Posterior,
    variables: Flags,
    given: DrawEstimate,
    budget: Budget,
    max_error: float | None,
) -> tuple[Floats, Floats]:
    """Each state's mean probability over the draws, and each variable's error."""
    factors = posterior.factors
    assert posterior.dag is not None
    needed = posterior.ancestors(variables)
    streams = new_streams(np.random.default_rng([budget.seed, 1]), factors.num_variables)
    draw = forward_sampler(factors, posterior.dag, needed & posterior.barren, streams)
    known = np.flatnonzero(needed & ~posterior.barren)
    batches = np.split(given.values.T[known], _BATCHES, axis=1)
    # Narrow steps spend their time on the CPDs' scopes, but let the clock be read often.
    entries = _STEP_ENTRIES if budget.is_timed else _MOST_STEP_ENTRIES
    width = 2 ** int(np.log2(np.clip(entries / len(factors.unary), 2, 512)))
    chosen = np.zeros((factors.num_variables, width), np.int64)
    sums = np.zeros((_BATCHES, len(factors.unary)))

    def error(steps: int) -> Floats:
        # A rare state may not have been drawn at all.
        return _spread(factors, sums / steps) + 1 / (steps * width * _BATCHES)

    for step in itertools.count(1):
        began = now()
        columns = np.arange((step - 1) * width, step * width)
        for own, batch in zip(sums, batches, strict=True):
            chosen[known] = batch.take(columns, axis=1, mode="wrap")
            own += draw(chosen)
        if budget.remaining() < now() - began:
            break
        if max_error is not None:
            if step * width >= _MOST_DRAWS or error(step)[variables].max() <= max_error / 2:
                break
        elif not budget.is_timed and step * width >= _USUAL_DRAWS:
            break
    return sums.mean(axis=0) / step, error(step)


def _spread(factors: Factors, means: Floats) -> Floats:
    """For each variable, a 90% t-interval that holds for all of its states at once."""
    from scipy.special import stdtrit  # A plain query does without scipy.

    deviations = np.maximum.reduceat(means.std(axis=0, ddof=1), factors.state_start[:-1])
    sizes, size_of = np.unique(factors.cardinalities, return_inverse=True)
    quantiles = stdtrit(len(means) - 1, 1 - 0.05 / np.maximum(sizes - 1, 1))
    return quantiles[size_of] * deviations / np.sqrt(len(means))
