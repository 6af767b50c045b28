"""The most probable state of all variables."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pgmgnn.methods.anytime import searched
from pgmgnn.methods.auto import eliminates
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.masks import around_masks
from pgmgnn.methods.method import ModeEstimate, ModeSolver, each_possible
from pgmgnn.model.factors import Factors
from pgmgnn.model.named import Model
from pgmgnn.queries.mosaic import joined_methods, total
from pgmgnn.queries.parts import by_size, shares, split
from pgmgnn.queries.refinement import best_states
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.runtime.jobs import job_map
from pgmgnn.search.feasibility import repaired
from pgmgnn.simplify.submodel import Submodel


def mode(
    solver: ModeSolver, factors: Factors, budget: Budget = FIXED_WORK, polished: bool = True
) -> ModeEstimate:
    """Each connected part alone. A search gets whatever time the decoding leaves."""
    model = Submodel.of(factors).pruned()
    together, apart = split(model, exactly=polished or eliminates(solver))
    # The polish would end at the best state of an easy part, wherever it began.
    for_easy = ExactSolver() if polished and not eliminates(solver) else solver
    values, estimates = np.zeros(factors.num_variables, np.int64), []
    model.settle(values)
    for part, share in shares(together + by_size(apart), budget):
        solve = partial(_solve, for_easy if part in together else solver, polished=polished)
        estimate = around_masks(solve, part.factors, share)
        part.place(estimate.values, values)
        estimates.append(estimate)
    return ModeEstimate(
        values,
        total([model.factors.constant, *(one.upper_bound for one in estimates)]),
        all(one.exact for one in estimates),
        all(one.converged for one in estimates),
        joined_methods(one.method for one in estimates),
    )


def mode_of(
    solver: ModeSolver,
    model: Model,
    factors: Factors,
    budget: Budget = FIXED_WORK,
    polished: bool = True,
) -> ModeEstimate:
    """`mode`, for a model that may have wide factors. `factors` is that model with its evidence."""
    return best_states(
        model,
        factors,
        solver,
        lambda own, share: [mode(solver, own, share, polished)],
        budget,
        polished,
    )[0]


def modes(
    solver: ModeSolver, model: Model, batch: Iterable[Factors]
) -> Iterator[ModeEstimate | None]:
    """One state per model, through joblib, or None where the evidence proves impossible."""
    solve = partial(each_possible, partial(mode_of, solver, replace(model, parameters=())))
    return (estimate for (estimate,) in job_map(solve, ([factors] for factors in batch)))


def _solve(solver: ModeSolver, part: Factors, budget: Budget, polished: bool) -> ModeEstimate:
    estimate = searched(solver, part, budget) if polished else solver.mode(part, budget)
    if estimate.exact:
        return estimate
    if (values := repaired(part, estimate.values, budget)) is None:
        raise RuntimeError(
            "found no state of positive probability, although one may exist; "
            "search longer with mpe(time_limit=...), or use ExactInference"
        )
    return replace(estimate, values=values)
