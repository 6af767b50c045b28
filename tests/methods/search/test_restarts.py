import itertools

import numpy as np
import pytest

from pgmgnn import ExactInference, FactorModel, ising_model
from pgmgnn.methods.search.polish import fresh_starts
from pgmgnn.model.simplify.pruning import prune


def test_the_first_start_solves_a_tree_and_later_ones_differ():
    model = FactorModel.from_pgmpy(ising_model("binary_tree", 31, seed=0))
    factors = prune(model.factors).factors
    first, *later = itertools.islice(fresh_starts(factors, np.random.default_rng(0)), 3)
    assert factors.log_score(first) == pytest.approx(ExactInference(model).mpe().log_score)
    assert any(not np.array_equal(first, start) for start in later)
