"""Draws from the posterior: each part by the solver, and then the barren variables, forward."""

from dataclasses import replace

import numpy as np

from pgmgnn.elimination.forward import forward_sampler
from pgmgnn.methods.auto import exact_first
from pgmgnn.methods.method import DrawEstimate, DrawSolver
from pgmgnn.model.arrays import Flags
from pgmgnn.queries.parts import by_size, requisite, shares, split
from pgmgnn.runtime.budget import Budget
from pgmgnn.runtime.memory import require_memory
from pgmgnn.runtime.streams import new_streams
from pgmgnn.simplify.relevance import Posterior

_BYTES_PER_CELL = 24  # the draws, a part's own, and their names
_SOLVER_SHARE = 0.9  # of the time


def draws(
    solver: DrawSolver,
    posterior: Posterior,
    count: int,
    budget: Budget,
    wanted: Flags | None = None,
) -> DrawEstimate:
    """Exact wherever that is cheap. With `wanted`, the other variables may be left at 0."""
    factors, dag = posterior.factors, posterior.dag
    needed = ~posterior.flags([]) if wanted is None else posterior.ancestors(wanted)
    share = budget.share(_SOLVER_SHARE)
    estimate = evidence_draws(exact_first(solver), posterior, needed, count, share)
    if dag is not None:
        streams = new_streams(np.random.default_rng([budget.seed, 1]), factors.num_variables)
        forward_sampler(factors, dag, needed & posterior.barren, streams)(estimate.values.T)
    return estimate


def evidence_draws(
    solver: DrawSolver, posterior: Posterior, needed: Flags, count: int, budget: Budget
) -> DrawEstimate:
    """Draws of those needed variables that are not barren, by a solver that eliminates first."""
    factors = posterior.factors
    require_memory(_BYTES_PER_CELL * count * factors.num_variables, f"making {count:,} draws")
    model, _ = requisite(posterior, needed & ~posterior.barren)
    values = np.zeros((count, factors.num_variables), np.int64, order="F")
    model.settle(values)
    error, has_error, exact, converged = np.zeros(len(factors.unary)), True, True, True
    # Parts are independent, so each needs a seed of its own.
    seeds = np.random.default_rng([budget.seed, 2])
    together, apart = split(model, exactly=True)
    for part, share in shares(together + by_size(apart), budget):
        own = solver.draws(part.factors, count, replace(share, seed=int(seeds.integers(2**62))))
        part.place(own.values, values)
        exact, converged = exact and own.exact, converged and own.converged
        if not own.exact:
            has_error &= own.error is not None
            error[part.states] = 0.0 if own.error is None else own.error
    return DrawEstimate(values, exact, converged, error if has_error else None)
