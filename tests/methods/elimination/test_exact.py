import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings

from pgmgnn import ExactInference, FactorModel, TooLargeError
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.elimination.planning import memory_needed, plan
from pgmgnn.model.simplify.pruning import prune
from tests.builders import grid
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cores, loopy_models


@settings(max_examples=150)
@given(loopy_models() | cores())
def test_it_equals_enumeration(case):
    weights, inference = enumerate_weights(case), ExactInference(case.model())
    result = inference.marginals(case.evidence)
    assert result.log_z == pytest.approx(np.log(weights.sum()))
    for variable in range(weights.ndim):
        assert result[variable] == pytest.approx(marginal(weights, variable))
    assert weights[tuple(inference.mpe(case.evidence).values())] == pytest.approx(weights.max())


@given(loopy_models() | cores())
def test_factor_marginals_equal_enumeration(case):
    weights, pruning = enumerate_weights(case), prune(case.conditioned())
    beliefs = pruning.expand(ExactSolver().beliefs(pruning.factors)[0])
    expected = [marginal(weights, *scope).ravel() for scope in case.scopes]
    assert beliefs.entries == pytest.approx(np.concatenate(expected))


def test_cliques_of_many_blocks():
    size, random = 12, np.random.default_rng(0)
    edges = np.stack(np.triu_indices(size, 1), axis=1)
    tables = random.normal(size=(len(edges), 2, 2))
    states = np.indices([2] * size).reshape(size, -1)
    weights = np.exp(
        sum(table[states[a], states[b]] for (a, b), table in zip(edges, tables, strict=True))
    )
    result = ExactInference(FactorModel.pairwise(np.zeros((size, 2)), edges, tables)).marginals()
    assert [result[v][1] for v in range(size)] == pytest.approx(states @ weights / weights.sum())


def test_it_refuses_with_the_memory_needed_before_it_allocates():
    inference = ExactInference(grid(26), memory_limit=2**20)
    ExactInference(grid(12)).marginals()  # so that loading the kernels is not counted
    tracemalloc.start()
    with pytest.raises(TooLargeError, match=r"needs [\d.]+ GiB of memory, and the limit is 1 MiB"):
        inference.marginals()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_a_hopeless_model_gets_a_lower_bound():
    with pytest.raises(TooLargeError, match=r"more than [\d.]+ TiB of memory"):
        ExactInference(grid(70)).mpe()


def test_a_grid_is_swept_and_not_left_to_min_fill():
    buckets = plan(prune(grid(18).factors).factors, 2**30)
    assert np.diff(buckets.scope_start).max() <= 19
    assert memory_needed(buckets) < 2**28
