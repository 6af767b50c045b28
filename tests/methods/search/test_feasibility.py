import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import FactorModel, ImpossibleEvidenceError, Parity
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.methods.search.feasibility import possible_state, repaired
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK, Budget
from tests.builders import parity_system, pigeons
from tests.strategies import cores, loopy_models


@given(loopy_models() | cores(), st.integers(0, 100))
def test_any_state_is_repaired(case, seed):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables)
    start = np.random.default_rng(seed).integers(factors.cardinalities)
    assert np.isfinite(factors.log_score(repaired(factors, start, FIXED_WORK)))


@pytest.mark.parametrize("seed", range(4))
def test_parity_systems_give_different_solutions(seed):
    factors = prune(parity_system(seed).factors).factors
    states = [possible_state(factors, np.random.default_rng(own), FIXED_WORK) for own in (0, 0, 1)]
    assert [factors.log_score(state) for state in states] == [0, 0, 0]
    assert np.array_equal(states[0], states[1])
    assert not np.array_equal(states[0], states[2])


def test_it_proves_what_it_can_and_gives_up_on_the_rest():
    random = np.random.default_rng(0)
    with pytest.raises(ImpossibleEvidenceError):
        possible_state(prune(pigeons(8).factors).factors, random, FIXED_WORK)
    assert possible_state(prune(pigeons(14).factors).factors, random, Budget(0.0)) is None


def code(size, checks, seed=0):
    """The scopes and tables of parity checks on six bits each, which one random word meets."""
    random = np.random.default_rng(seed)
    word = random.integers(2, size=size)
    scopes = [random.choice(size, 6, replace=False).tolist() for _ in range(checks)]
    return scopes, [Parity(odd=bool(word[scope].sum() % 2)) for scope in scopes]


def repair(size, scopes, tables, reduced=False):
    factors = prune(FactorModel.from_factors([2] * size, scopes, tables).factors).factors
    if reduced:
        factors = reduce(factors, maximise=True).core
    values = repaired(factors, np.zeros(factors.num_variables, np.int64), FIXED_WORK)
    return factors.log_score(values)


@pytest.mark.parametrize("reduced", [False, True])
def test_a_dense_parity_system_is_solved(reduced):
    assert repair(1000, *code(1000, 950), reduced) == 0


def test_parity_checks_with_other_zeros_beside_them():
    scopes, tables = code(400, 300)
    not_all_zero = np.where(np.indices((2, 2, 2)).any(axis=0), 0.0, -np.inf)
    others = [[first, first + 1, first + 2] for first in range(0, 24, 3)]
    assert repair(400, scopes + others, tables + [not_all_zero] * len(others)) == 0


def test_parity_checks_that_contradict_each_other():
    with pytest.raises(ImpossibleEvidenceError):
        repair(400, code(400, 450)[0], code(400, 450, seed=1)[1])
