import pytest
from hypothesis import assume, given
from scipy.stats import entropy

from pgmgnn import ExactInference
from tests.builders import grid, sprinkler
from tests.fakes import FakeSampler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cases_with_models


@given(cases_with_models())
def test_it_equals_enumeration(pair):
    case, model = pair
    weights = enumerate_weights(case)
    free = [v for v in range(weights.ndim) if v not in case.evidence]
    assume(free)
    target, *others = free

    def bits(*variables):
        return entropy(marginal(weights, *variables).ravel(), base=2)

    gains = ExactInference(model).information_gain(target, case.evidence)
    expected = {other: bits(target) + bits(other) - bits(target, other) for other in others}
    assert gains.to_dict() == pytest.approx(expected, abs=1e-9)
    assert gains.is_monotonic_decreasing
    assert gains.attrs["exact"] is True


def test_an_approximate_answer_is_marked(request):
    inference = FakeSampler().engine(grid(3))
    exact = inference.information_gain(0, candidates=[8, 1])
    request.getfixturevalue("nothing_is_cheap")
    rough = inference.information_gain(0, candidates=[8, 1])
    assert (exact.attrs["exact"], rough.attrs["exact"]) == (True, False)
    assert rough.to_dict() == pytest.approx(exact.to_dict())


@pytest.mark.parametrize(
    ("target", "candidates", "message"),
    [
        ("wet", None, "both asked for and observed"),
        ("rain", ["wet"], "both asked for and observed"),
        ("rain", ["rain"], "both the target and a candidate"),
    ],
)
def test_bad_variables(target, candidates, message):
    with pytest.raises(ValueError, match=message):
        ExactInference(sprinkler()).information_gain(target, {"wet": "yes"}, candidates)
