"""log Z with its gradient, which is the marginals of the factors."""

from dataclasses import dataclass

import numpy as np

from pgmgnn.methods.auto import eliminates
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.methods.method import DrawSolver, FactorSolver
from pgmgnn.model.arrays import Floats
from pgmgnn.model.factors import Beliefs
from pgmgnn.queries.parts import split
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from pgmgnn.simplify.pruning import prune
from pgmgnn.simplify.relevance import Posterior
from pgmgnn.simplify.submodel import Submodel


@dataclass(frozen=True)
class Counts:
    log_z: float
    entries: Floats  # as in `Beliefs`; 0 in the CPD of a barren variable, which Z does not hold
    converged: bool
    exact: bool


def expected_counts(
    solver: FactorSolver, posterior: Posterior, budget: Budget = FIXED_WORK
) -> Counts:
    """The parts are those that marginals are solved in, so log Z is the same as theirs."""
    relevant = Submodel.with_entries(posterior.factors).subset(~posterior.barren)
    pruning = prune(relevant.factors)
    model = Submodel.with_entries(pruning.factors)
    is_sampler = not eliminates(solver) and isinstance(solver, DrawSolver)
    together: list[Submodel] = []
    if isinstance(solver, BeliefPropagation):
        apart = model.split(np.zeros(model.factors.num_variables, np.int64))
    else:
        together, apart = split(model, exactly=is_sampler or eliminates(solver))

    beliefs = Beliefs(np.zeros(len(model.factors.unary)), np.zeros(len(model.factors.log_table)))
    log_z, converged, exact = model.factors.constant, True, True
    for part in together + apart:
        own = ExactSolver() if is_sampler and part in together else solver
        estimate = own.factor_marginals(part.factors, budget)
        assert estimate.log_z is not None
        beliefs.states[part.states] = estimate.probabilities
        part.add_entries(estimate.entries, beliefs.entries)
        log_z += estimate.log_z
        converged, exact = converged and estimate.converged, exact and estimate.exact
    entries = np.zeros(len(posterior.factors.log_table))
    relevant.add_entries(pruning.expand(beliefs).entries, entries)
    return Counts(log_z, entries, converged, exact)
