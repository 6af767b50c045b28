import numpy as np
import pytest
from hypothesis import given, settings

from pgmgnn import FactorModel
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import grid
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cores, forests, loopy_models


@settings(max_examples=150)
@given(loopy_models() | cores())
def test_an_exact_answer_on_the_core_gives_one_on_the_model(case):
    weights, pruning = enumerate_weights(case), prune(case.conditioned())
    reduction = reduce(pruning.factors)
    beliefs, log_z = ExactSolver().beliefs(reduction.core)
    expected = np.concatenate([marginal(weights, variable) for variable in range(weights.ndim)])
    for _ in range(2):
        assert pruning.expand(reduction.expand(beliefs)).states == pytest.approx(expected)
    assert log_z == pytest.approx(np.log(weights.sum()))

    reduction = reduce(pruning.factors, maximise=True)
    values = pruning.expand_values(
        reduction.expand_values(ExactSolver().mode(reduction.core, FIXED_WORK).values)
    )
    assert weights[tuple(values)] == pytest.approx(weights.max())


@given(forests())
def test_a_forest_leaves_nothing(case):
    assert reduce(prune(case.conditioned()).factors).core.num_variables == 0


def test_a_grid_loses_only_its_corners():
    assert reduce(prune(grid(5).factors).factors).core.num_variables == 21


def test_a_star_with_many_leaves():
    size = 50_000
    edges = np.stack([np.zeros(size - 1), np.arange(1, size)], axis=1)
    model = FactorModel.pairwise(np.zeros((size, 2)), edges, np.log([[0.5, 0.5], [0.1, 0.9]]))
    assert reduce(prune(model.factors).factors).core.constant == pytest.approx(np.log(2))
