"""Mutual information: I(T; X) = sum_t p(t) KL(p(X | t) || p(X)), from a run for each state of T."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.model.arrays import Floats, Ints, starts
from pgmgnn.model.rows import Rows
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.planning.executor import execute, solve_one
from pgmgnn.planning.questions.marginals import MarginalsQuestion
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import FIXED_WORK


@dataclass(frozen=True)
class Information:
    bits: Floats  # for each candidate
    exact: bool
    converged: bool
    largest_error: float  # of the probabilities that it was computed from


def mutual_information(
    posterior: Posterior, target: Ints, candidates: Ints, strategy: Strategy
) -> Information:
    """`target` holds one variable."""
    from scipy.special import rel_entr  # A plain query does without scipy.

    strategy = strategy.exact_first()
    posterior = posterior.normalised()
    question = MarginalsQuestion.of(posterior, target, needs_log_z=False)
    prior = solve_one(question, posterior, strategy, FIXED_WORK)
    values = np.flatnonzero(prior.probabilities)
    question = MarginalsQuestion.of(posterior, candidates, needs_log_z=False)
    runs = execute(question, posterior, Rows.of(target, values[:, None]), strategy, FIXED_WORK)

    # An approximate method may give weight to a state that then proves impossible.
    weights = prior.probabilities[values] * (runs.log_z != -np.inf)
    if not weights.any():
        raise ImpossibleEvidenceError
    weights /= weights.sum()
    joint = weights[:, None] * runs.table
    apart = np.maximum(np.outer(weights, joint.sum(axis=0)), np.finfo(float).tiny)
    first_states = starts(posterior.factors.cardinalities[candidates])[:-1]
    nats = np.add.reduceat(rel_entr(joint, apart).sum(axis=0), first_states)
    error = weights @ np.nan_to_num(runs.largest_errors())
    return Information(
        nats.clip(min=0) / np.log(2),
        prior.exact and bool(runs.exact.all()),
        prior.converged and bool(runs.converged.all()),
        max(error, 0.0 if prior.error is None else prior.error.max()),
    )
