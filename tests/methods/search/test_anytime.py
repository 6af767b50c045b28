import itertools

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import (
    AutoInference,
    ExactInference,
    FactorModel,
    LoopyBPInference,
    VMPNNInference,
    ising_model,
)
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.method import Ability
from pgmgnn.methods.search import prover
from pgmgnn.methods.search.method import AnytimeSolver
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from tests.builders import grid, parity_system
from tests.oracles import enumerate_weights
from tests.strategies import cores, loopy_models


class NoNetwork:
    name = "none"
    abilities = Ability.PROPOSALS

    def propose(self, factors, random, budget):
        return []


def clique(size, seed=0):
    pairs = list(itertools.combinations(range(size), 2))
    tables = np.random.default_rng(seed).normal(size=(len(pairs), 2, 2))
    return FactorModel.pairwise(np.zeros((size, 2)), pairs, tables)


@given(loopy_models() | cores())
def test_it_proves_the_best_state_of_a_small_model(case):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables)
    found, best = (
        AnytimeSolver(NoNetwork).search(factors, FIXED_WORK),
        enumerate_weights(case).max(),
    )
    assert found.exact
    assert found.upper_bound == factors.log_score(found.values) == pytest.approx(np.log(best))


@given(cores(), st.booleans())
def test_with_no_time_it_claims_nothing_false(case, scaled):
    factors = prune(case.conditioned()).factors.scaled(1e12 if scaled else 1)
    assume(factors.num_variables)
    found = AnytimeSolver(NoNetwork).search(factors, Budget.starting_now(0))
    best = ExactSolver().mode(factors, FIXED_WORK).upper_bound
    assert found.upper_bound >= best - 1e-9 * abs(best)
    assert not found.exact or factors.log_score(found.values) == pytest.approx(
        best, rel=1e-9, abs=0
    )


def test_highs_proves_what_elimination_cannot(monkeypatch):
    monkeypatch.setattr(prover, "solve_by_elimination", lambda *_, **__: None)
    model = grid(6, 2.0)
    state = VMPNNInference(model).mpe()
    assert state.exact
    assert state.log_score == pytest.approx(ExactInference(model).mpe().log_score)


@pytest.mark.parametrize("engine", [AutoInference, VMPNNInference])
def test_a_hard_model_gets_a_bound_and_the_same_state_each_time(engine):
    first, second = (engine(clique(60)).mpe() for _ in range(2))
    assert dict(first) == dict(second)
    assert first.log_score >= engine(clique(60)).mpe(polish=False).log_score
    assert not first.exact
    assert "vmpnn" in first.method
    assert first.log_score < first.upper_bound < np.inf


def test_a_proof_ends_the_search_early():
    assert VMPNNInference(grid(8, 2.0)).mpe(time_limit=1e6).exact


@pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")
@pytest.mark.parametrize("polish", [True, False])
@pytest.mark.parametrize("engine", [VMPNNInference, LoopyBPInference])
def test_parity_checks_are_all_met(engine, polish):
    assert engine(parity_system(1)).mpe(polish=polish).log_score == 0


@pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")
def test_the_method_names_only_what_ran():
    path = ising_model("path", 5, seed=0)
    assert VMPNNInference(path).mpe().method == "cut"
    assert VMPNNInference(grid(2, states=3)).mpe().method == "exact"
    assert VMPNNInference(grid(5)).mpe().method == "search"
    assert VMPNNInference(clique(60)).mpe(time_limit=0).method == "search"
    assert VMPNNInference(clique(40)).mpe().method == "vmpnn+search"
    assert VMPNNInference(clique(40)).mpe(polish=False).method == "vmpnn"
    assert VMPNNInference(clique(40)).mpe(polish=False, time_limit=0).method == "bp"
    assert LoopyBPInference(clique(40)).mpe().method == "bp+search"
