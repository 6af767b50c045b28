import numpy as np
import pytest
from hypothesis import given
from pgmpy.models import DiscreteMarkovNetwork

from pgmgnn import ExactInference, FactorModel, InvalidModelError
from tests.builders import bundled, grid
from tests.oracles import enumerate_weights
from tests.strategies import loopy_models


@given(loopy_models())
def test_conversions_keep_every_score(case):
    network = case.model().to_pgmpy()
    assert network.check_model()
    back, weights = FactorModel.from_pgmpy(network), enumerate_weights(case._replace(evidence={}))
    for state in np.random.default_rng(0).integers(case.cardinalities, size=(20, weights.ndim)):
        score = back.log_score(dict(enumerate(state.tolist())))
        assert np.exp(score) == pytest.approx(weights[tuple(state)])


def test_all_four_pgmpy_types_give_one_distribution():
    network = bundled("asia")
    markov = FactorModel.from_pgmpy(network).to_pgmpy()
    expected = ExactInference(network).marginals({"xray": "yes"})
    for model in (markov, markov.to_factor_graph(), network.to_junction_tree()):
        # pgmpy's own junction tree drops the names of some states, and keeps their order.
        state = FactorModel.from_pgmpy(model).states("xray")[0]
        assert ExactInference(model).marginals({"xray": state})["lung"] == pytest.approx(
            expected["lung"]
        )


def test_a_table_past_float64_is_rescaled_or_refused():
    model = FactorModel.from_factors([2], [[0]], [[5000, 5001]])
    assert ExactInference(model.to_pgmpy()).marginals()[0] == pytest.approx(
        np.array([1, np.e]) / (1 + np.e)
    )
    with pytest.raises(InvalidModelError, match="pgmpy cannot hold"):
        FactorModel.from_factors([2], [[0]], [[0, 5000]]).to_pgmpy()


def test_conversion_never_calls_pgmpys_slow_accessors(monkeypatch):
    for name in ("add_factors", "check_model", "get_cardinality", "get_factors", "states"):
        monkeypatch.delattr(DiscreteMarkovNetwork, name)
    model = grid(6)
    back = ExactInference(model.to_pgmpy()).marginals()
    assert back[20] == pytest.approx(ExactInference(model).marginals()[20])
