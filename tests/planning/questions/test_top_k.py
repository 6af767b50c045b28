import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgmgnn import ExactInference, ImpossibleEvidenceError, LoopyBPInference, TooLargeError
from tests.builders import grid, sprinkler
from tests.oracles import enumerate_weights
from tests.strategies import cases_with_models


@settings(max_examples=100)
@given(cases_with_models(), st.integers(1, 40))
def test_it_equals_enumeration(pair, k):
    case, model = pair
    weights = enumerate_weights(case)
    found = ExactInference(model).top_k(k, case.evidence)
    states = [tuple(one.values()) for one in found]
    expected = np.sort(weights[weights > 0])[::-1][:k]
    assert len(set(states)) == len(states)
    assert [weights[state] for state in states] == pytest.approx(expected)
    assert [one.log_score for one in found] == pytest.approx(np.log(expected))
    assert all(one.exact for one in found)


@pytest.mark.usefixtures("nothing_is_cheap")
@pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")
def test_without_room_it_searches_around_the_mode_and_proves_nothing():
    model = grid(12, 0.5)
    expected, found = (
        engine(model).top_k(10, {3: 1}) for engine in (ExactInference, LoopyBPInference)
    )
    assert found == expected
    assert not any(one.exact for one in found)


def test_refusals():
    inference = ExactInference(sprinkler())
    assert len(inference.top_k(10**30)) == 7
    with pytest.raises(ValueError, match="k must be a whole number, 1 or more"):
        inference.top_k(0)
    with pytest.raises(ImpossibleEvidenceError):
        inference.top_k(2, {"rain": "no", "sprinkler": "no", "wet": "yes"})
    with pytest.raises(TooLargeError, match="listing"):
        ExactInference(grid(10)).top_k(10**15)
    with pytest.raises(TooLargeError, match="exact inference needs"):
        ExactInference(grid(10), memory_limit=100).top_k(2)
