import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from pgmgnn import AccuracyWarning, AutoInference, ExactInference, FactorModel, LoopyBPInference
from tests.builders import grid, sprinkler
from tests.fakes import FakeSampler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cases_with_models

pytestmark = pytest.mark.filterwarnings("error::pgmgnn.AccuracyWarning")


def check_against_enumeration(engine, pair, data):
    case, model = pair
    free = [v for v in range(len(case.cardinalities)) if v not in case.evidence]
    assume(free)
    variables = data.draw(st.lists(st.sampled_from(free), min_size=1, max_size=4, unique=True))
    weights, inference = enumerate_weights(case), engine(model)
    summed = marginal(weights, *variables) * weights.sum()
    best = inference.marginal_map(variables, case.evidence)
    assert best.log_score == pytest.approx(np.log(summed.max()))
    for state in best, inference.map_query(variables, case.evidence):
        assert list(state) == variables
        assert summed[tuple(state.values())] == pytest.approx(summed.max())
    return best


@given(cases_with_models(), st.data())
def test_elimination_equals_enumeration(pair, data):
    assert check_against_enumeration(ExactInference, pair, data).exact


@pytest.mark.usefixtures("nothing_is_cheap")
@settings(max_examples=30, suppress_health_check=list(HealthCheck))
@given(cases_with_models(), st.data())
def test_the_search_equals_enumeration(pair, data):
    check_against_enumeration(FakeSampler().engine, pair, data)


@pytest.mark.parametrize("seed", range(3))
def test_every_other_variable_of_a_chain(seed):
    """Summing out the others leaves a chain again, whose mode is the answer."""
    tables = np.random.default_rng(seed).normal(size=(40, 2, 2))

    def chain(tables):
        edges = np.arange(len(tables))[:, None] + [0, 1]
        return ExactInference(FactorModel.pairwise(np.zeros((len(tables) + 1, 2)), edges, tables))

    expected = chain(np.log(np.exp(tables[::2]) @ np.exp(tables[1::2]))).mpe()
    assert list(chain(tables).map_query(range(0, 41, 2)).values()) == list(expected.values())
    best = chain(tables).marginal_map(range(0, 41, 2))
    assert best.log_score == pytest.approx(expected.log_score)


def star(leaves):
    """Summing out the hub joins all the leaves."""
    random, edges = np.random.default_rng(0), [[0, leaf] for leaf in range(1, leaves + 1)]
    tables = random.normal(size=(leaves, 2, 2))
    return FactorModel.pairwise(np.zeros((leaves + 1, 2)), edges, tables), tables


@pytest.mark.parametrize("leaves", [60, 300])
def test_a_greedy_answer_says_so(leaves):
    (model, tables), variables = star(leaves), range(1, leaves + 1)
    with pytest.warns(AccuracyWarning, match="greedy"):
        state = ExactInference(model).map_query(variables)
    best = AutoInference(model).marginal_map(variables)
    assert (dict(best), best.exact, best.upper_bound) == (state, False, None)
    scores = tables[range(leaves), :, list(state.values())].sum(axis=0)
    assert best.log_score == pytest.approx(np.logaddexp(*scores))
    assert best.log_score >= ExactInference(model).mpe().log_score


@pytest.mark.usefixtures("nothing_is_cheap")
def test_an_approximate_answer_is_marked_and_comes_even_with_no_time():
    inference = LoopyBPInference(grid(4, 0.5))
    for time_limit in None, 0:
        best = inference.marginal_map([0, 5, 10], time_limit=time_limit)
        assert not best.exact
        assert best.log_score == pytest.approx(inference.marginals(dict(best)).log_z)


def test_it_needs_a_variable():
    with pytest.raises(ValueError, match="at least one"):
        ExactInference(sprinkler()).marginal_map([])
