import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn.methods.propagation.decoding import decode
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import Budget
from tests.builders import grid
from tests.strategies import cores, loopy_models


@given(loopy_models() | cores(), st.integers(0, 100))
def test_even_misleading_beliefs_decode_to_a_possible_state(case, seed):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables)
    logits = np.random.default_rng(seed).normal(0, 5, len(factors.unary))
    assert np.isfinite(factors.log_score(decode(factors, logits, factors.log_table)))


def test_past_its_deadline_a_large_model_gets_each_variables_likeliest_state():
    factors = prune(grid(100).factors).factors
    logits = np.random.default_rng(0).normal(size=len(factors.unary))
    likeliest = logits.reshape(-1, 2).argmax(axis=1)
    assert np.array_equal(decode(factors, logits, factors.log_table, Budget(0.0)), likeliest)
    assert not np.array_equal(decode(factors, logits, factors.log_table), likeliest)
