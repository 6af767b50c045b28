import numpy as np
import pytest

from pgmgnn import FactorModel, TooLargeError
from pgmgnn.methods.elimination.planning import plan
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import Budget
from tests.builders import grid


def sparse(size, links):
    edges = np.random.default_rng(0).integers(size, size=(links, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    return prune(FactorModel.pairwise(np.zeros((size, 2)), edges, np.eye(2)).factors).factors


@pytest.fixture
def only_pieces(monkeypatch):
    monkeypatch.setattr("pgmgnn.methods.elimination.planning._cheapest_order", None)


@pytest.mark.usefixtures("only_pieces")
def test_a_large_hopeless_model_is_refused_before_any_order_for_it_is_sought():
    for factors in prune(grid(80).factors).factors, sparse(20_000, 32_000):
        with pytest.raises(TooLargeError, match="needs more than"):
            plan(factors, 2**30)


def test_a_large_model_that_fits_is_not():
    assert plan(sparse(8_000, 4_000), 2**30).variable.max() == 7_999
    factors = prune(grid(80).factors).factors
    assert plan(factors, 2**30, kept=np.arange(6400) != 5).variable.max() == 5


def test_a_refusal_counts_bytes_and_not_entries():
    """The whole clique has 2**10 entries, and the tables that are made 2**10 - 1 in all."""
    factors = prune(FactorModel.from_factors([2] * 10, [range(10)], [np.zeros(1024)]).factors)
    plan(factors.factors, 8 * 3 * 1024)
    with pytest.raises(TooLargeError, match="needs 24 KiB"):
        plan(factors.factors, 8 * 3 * 1024 - 1)


def test_a_hopeless_model_blames_no_limit_that_was_not_set():
    with pytest.raises(TooLargeError, match="with any amount of memory"):
        plan(prune(grid(80).factors).factors, 1e30)


def test_a_small_plan_is_made_once_for_each_structure_and_limit():
    one, other = (prune(grid(4, seed=seed).factors).factors for seed in range(2))
    assert plan(one, 2**30) is plan(other, 2**30)
    assert plan(one, 2**30, kept=np.arange(16) > 0).variable.max() == 0
    with pytest.raises(TooLargeError):
        plan(one, 100)


def test_free_memory_is_a_limit_too(monkeypatch):
    monkeypatch.setattr("pgmgnn.runtime.memory.available_memory", lambda: 2**26)
    with pytest.raises(TooLargeError, match="64 MiB is free"):
        plan(prune(grid(19).factors).factors, 2**32)


def test_planning_ends_at_the_deadline():
    with pytest.raises(TooLargeError, match="no plan within the time limit"):
        plan(sparse(5_000, 2_500), 2**30, budget=Budget.starting_now(0))
