import time

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import ExactInference, FactorModel, LoopyBPInference
from pgmgnn.methods.method import Ability, Method, ModeEstimate
from pgmgnn.methods.search import blocks
from pgmgnn.methods.search.annealing import anneal, start_chain
from pgmgnn.methods.search.blocks import Moves
from pgmgnn.methods.search.polish import polish
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.planning.questions.mode import mode
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from tests.builders import grid, pigeons
from tests.oracles import Case, enumerate_weights
from tests.strategies import cores, loopy_models


@given(loopy_models() | cores(), st.integers(0, 100))
def test_it_solves_a_small_model_from_any_start(case, seed):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables)
    start = np.random.default_rng(seed).integers(factors.cardinalities)
    assert factors.log_score(polish(factors, start)) == pytest.approx(
        np.log(enumerate_weights(case).max())
    )


def test_it_repeats_and_never_lowers_the_score():
    model = grid(17, 2.0)
    factors = prune(model.factors).factors
    best = np.array(list(ExactInference(model).mpe().values()))
    assert factors.log_score(polish(factors, best)) == pytest.approx(factors.log_score(best))
    first, second = (polish(factors, np.zeros_like(best)) for _ in range(2))
    assert np.array_equal(first, second)
    assert factors.log_score(first) > 0.99 * factors.log_score(best)


def test_it_stops_at_the_deadline(monkeypatch):
    """Under a clock that ticks once for each look, so that nothing is timed."""
    factors, ticks = prune(grid(5).factors).factors, iter(range(10**6))
    start = np.zeros(25, np.int64)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    assert np.array_equal(polish(factors, start, Budget(0)), start)
    assert factors.log_score(polish(factors, start, Budget(300))) > factors.log_score(start)
    assert 290 <= next(ticks) <= 320


@given(cores(zeros=False))
def test_annealing_keeps_its_fields_up_to_date(case):
    factors = prune(case.conditioned()).factors
    chain = start_chain(factors, np.zeros(factors.num_variables, np.int64))
    anneal(chain, np.full(20, 2.0), np.random.default_rng(0))
    assert chain.fields == pytest.approx(start_chain(factors, chain.values).fields)


def test_fusion_takes_the_best_of_each():
    factors = prune(
        FactorModel.pairwise([[0, 1, 5], [0, 1, 5]], [(0, 1)], np.zeros((3, 3))).factors
    ).factors
    fused = Moves(1e6, np.random.default_rng(0)).fusion(factors, np.array([1, 0]), np.array([0, 1]))
    assert fused.tolist() == [1, 1]


def test_a_large_model_is_taken_in_windows(monkeypatch):
    monkeypatch.setattr(blocks, "_WINDOW", 30)
    factors, start = prune(grid(10, 2.0).factors).factors, np.zeros(100, np.int64)
    moved = Moves(1e6, np.random.default_rng(0)).block(factors, start)
    assert factors.log_score(moved) > factors.log_score(start)
    assert all(window.any() for window in moved.reshape(4, 25))


def test_a_decoding_that_meets_a_zero_is_repaired():
    class Stubborn(Method):
        name = "stubborn"
        abilities = Ability.MODE

        def mode(self, factors, budget):
            return ModeEstimate(np.zeros(2, np.int64))

    factors = Case([2, 2], [[0, 1]], [1 - np.eye(2)], {}).conditioned()
    for polished in (False, True):
        assert sorted(
            mode(factors, Strategy("stubborn", (Stubborn(),)), FIXED_WORK, polished).values
        ) == [0, 1]


def test_too_many_pigeons_for_the_search_to_refute():
    with pytest.raises(RuntimeError, match="no state of positive probability"):
        LoopyBPInference(pigeons(14)).mpe(time_limit=0)
