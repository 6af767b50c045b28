"""Mutual information: I(T; X) = sum_t p(t) KL(p(X | t) || p(X)), from a run for each state of T."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.auto import exact_first
from pgmgnn.methods.method import MarginalSolver
from pgmgnn.model.arrays import Floats, Ints
from pgmgnn.queries.marginals import marginals, marginals_of
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.simplify.relevance import Posterior


@dataclass(frozen=True)
class Information:
    bits: Floats  # for each candidate
    exact: bool
    converged: bool


def mutual_information(
    solver: MarginalSolver, posterior: Posterior, target: int, candidates: Ints
) -> Information:
    from scipy.special import rel_entr  # a plain query does without scipy

    solver, posterior, factors = exact_first(solver), posterior.normalised(), posterior.factors
    prior = marginals_of(solver, posterior, FIXED_WORK, posterior.flags([target]))
    weights = prior.probabilities[factors.states_of(np.array([target]))]
    values = np.flatnonzero(weights)
    given = (posterior.observing([target], [value]) for value in values)
    estimates = marginals(solver, given, wanted=posterior.flags(candidates))
    # An approximate solver may give weight to a state that then proves impossible.
    runs = {value: run for value, run in zip(values, estimates, strict=True) if run is not None}
    if not runs:
        raise ImpossibleEvidenceError
    weights = weights[list(runs)] / weights[list(runs)].sum()
    joint = weights[:, None] * np.array([run.probabilities for run in runs.values()])
    apart = np.maximum(np.outer(weights, joint.sum(axis=0)), np.finfo(float).tiny)
    nats = np.add.reduceat(rel_entr(joint, apart).sum(axis=0), factors.state_start[:-1])
    return Information(
        nats[candidates].clip(min=0) / np.log(2),
        all(run.exact for run in [prior, *runs.values()]),
        all(run.converged for run in [prior, *runs.values()]),
    )
