"""Small jobs that between them run every kernel that queries use, and so fill the cache.

Each has kernels of its own to compile. Those that build on others come last.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from pgmgnn.elimination.ordering import has_dense_minor
from pgmgnn.engines.named import ENGINES
from pgmgnn.execution.executor import solve_one
from pgmgnn.execution.strategy import Strategy
from pgmgnn.io.factor_model import FactorModel
from pgmgnn.methods.bp import BeliefPropagation
from pgmgnn.model.structured.distances import Potts
from pgmgnn.queries.counts import CountsQuestion
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.sampling.ensemble import warm_up
from pgmgnn.simplify.relevance import Posterior


def _grid(side: int, states: int, pairwise: object = None) -> FactorModel:
    random, cells = np.random.default_rng(0), np.arange(side * side).reshape(side, side)
    pairs = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    edges = np.concatenate([np.stack([a.ravel(), b.ravel()], axis=1) for a, b in pairs])
    tables = random.normal(0, 2, (len(edges), states, states)) if pairwise is None else pairwise
    return FactorModel.pairwise(random.normal(size=(side * side, states)), edges, tables)


def _network(size: int) -> FactorModel:
    """Too wide to eliminate, and with zeros."""
    random = np.random.default_rng(0)
    scopes = [[*random.choice(at, min(at, 4), replace=False), at] for at in range(size)]
    tables = [np.log(random.dirichlet([1, 1], [2] * (len(scope) - 1))) for scope in scopes]
    tables[1][0] = 0, -np.inf
    return replace(FactorModel.from_factors([2] * size, scopes, tables), child=np.arange(size))


def eliminate() -> None:
    engine = ENGINES["exact"](
        _network(8),
    )
    engine.marginals({7: 0}, time_limit=60)
    engine.predict_probability(pd.DataFrame({7: [0, 1]}), show_progress=False)
    engine.top_k(2)
    engine.sample(2, {7: 0})
    ENGINES["exact"](
        _grid(19, 2),
    ).marginals()
    has_dense_minor(_grid(3, 2).factors, 4, np.zeros(1, bool))


def propagate() -> None:
    brief = BeliefPropagation(max_iterations=2, damping=0.5, tolerance=1e-8)
    for model in _grid(3, 2), _grid(12, 2), _grid(12, 3), _grid(20, 64, Potts(1)):
        counts = CountsQuestion(len(model.factors.log_table))
        solve_one(counts, Posterior(model.factors), Strategy("bp", (brief,)), FIXED_WORK)
    ENGINES["trw"](_network(8), max_iterations=2, tolerance=0).marginals({7: 0})
    ENGINES["bp"](_network(120), max_iterations=2, tolerance=0).marginals()


def sample() -> None:
    warm_up()


def weigh() -> None:
    ENGINES["gnn"](_grid(14, 2), replicas=1).marginals()
    ENGINES["auto"](_network(120), memory_limit=2**16).marginals()


def search() -> None:
    ENGINES["mplp"](_grid(4, 2), max_iterations=2, tolerance=0).mpe()
    for model in _grid(4, 2, Potts(1)), _grid(6, 3, Potts(1)), _grid(14, 3):
        ENGINES["vmpnn"](
            model,
        ).mpe()
    ENGINES["vmpnn"](
        _grid(14, 3),
    ).mpe(time_limit=1)


REHEARSALS = eliminate, sample, propagate, search, weigh
