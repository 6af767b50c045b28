import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import ExactInference, GNNInference
from tests.builders import grid
from tests.oracles import enumerate_weights, marginal
from tests.strategies import loopy_models


@given(loopy_models(), st.data())
def test_joints_and_marginal_map_equal_enumeration(case, data):
    free = [v for v in range(len(case.cardinalities)) if v not in case.evidence]
    assume(free)
    variables = data.draw(st.lists(st.sampled_from(free), min_size=1, max_size=4, unique=True))
    expected = marginal(enumerate_weights(case), *variables)
    inference = ExactInference(case.model())
    assert inference.query(variables, case.evidence).values == pytest.approx(expected)
    state = inference.map_query(variables, case.evidence)
    assert list(state) == variables
    assert expected[tuple(state.values())] == pytest.approx(expected.max())


def test_an_approximate_marginal_map_is_the_argmax_of_that_engines_joint():
    inference, variables = GNNInference(grid(4), replicas=5), [0, 5, 10]
    joint = inference.query(variables).values
    assert tuple(inference.map_query(variables).values()) == np.unravel_index(
        joint.argmax(), joint.shape
    )


def test_marginal_map_past_the_size_of_a_joint():
    """Summing out one weak corner leaves the mode of the rest where it was."""
    inference = ExactInference(grid(4, 2.0))
    best = inference.mpe()
    assert inference.map_query(range(1, 16)) == {
        variable: best[variable] for variable in range(1, 16)
    }
