"""Jobs that pgmpy's users run into trouble with, each against an independent answer."""

import numpy as np
import pytest
from pgmpy.inference import VariableElimination
from pgmpy.models import FactorGraph

from pgmgnn import AutoInference, ExactInference, GNNInference, MPLPInference, VMPNNInference
from tests.builders import bundled, factor, grid
from tests.oracles import Case, enumerate_weights, marginal


def factor_graph(factors):
    graph = FactorGraph()
    graph.add_edges_from((variable, one) for one in factors for variable in one.variables)
    graph.factors.extend(factors)
    return graph


@pytest.fixture(scope="module")
def alarm():
    network = bundled("alarm")
    leaves = network.simulate(1, seed=1, show_progress=False)[network.get_leaves()]
    evidence = leaves.iloc[0].to_dict()
    return network, evidence, [variable for variable in network if variable not in evidence]


def test_all_posteriors_of_alarm(alarm):
    network, evidence, hidden = alarm
    exact, learned = (
        engine(network).query(hidden, evidence, joint=False)
        for engine in (AutoInference, GNNInference)
    )
    reference = VariableElimination(network)
    for variable in hidden:
        expected = reference.query([variable], evidence, show_progress=False).values
        assert exact[variable].values == pytest.approx(expected, abs=1e-6)
        assert learned[variable].values == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("engine", [GNNInference, VMPNNInference, AutoInference])
def test_the_map_of_all_that_alarm_hides(alarm, engine):
    network, evidence, hidden = alarm
    state = engine(network).map_query(evidence=evidence)
    assert list(state) == hidden
    best = ExactInference(network).mpe(evidence).log_score
    assert np.log(network.get_state_probability(state | evidence)) == pytest.approx(best)


def test_a_triangle_as_a_factor_graph():
    scopes, tables = [[0, 1], [1, 2], [2, 0]], np.random.default_rng(0).random((3, 2, 2))
    result = GNNInference(factor_graph(list(map(factor, scopes, tables)))).marginals()
    assert result.exact
    assert result[2] == pytest.approx(
        marginal(enumerate_weights(Case([2] * 3, scopes, tables, {})), 2)
    )


def test_a_factor_graph_of_a_thousand_variables():
    """A ring, whose Z is the trace of a matrix power."""
    table = np.array([[1, 0.001], [0.002, 1]])
    result = GNNInference(
        factor_graph([factor([v, (v + 1) % 1000], table) for v in range(1000)])
    ).marginals()
    assert result.log_z == pytest.approx(np.log(np.trace(np.linalg.matrix_power(table, 1000))))


def test_mplp_with_three_variable_factors_and_zeros():
    even = 1.0 - np.indices([2] * 3).sum(axis=0) % 2
    unaries = list(np.random.default_rng(0).random((6, 2)))
    scopes = [[0, 1, 2], [2, 3, 4], [4, 5, 0], *([v] for v in range(6))]
    case = Case([2] * 6, scopes, [even] * 3 + unaries, {})
    assert MPLPInference(case.model()).mpe().log_score == pytest.approx(
        np.log(enumerate_weights(case).max())
    )


@pytest.mark.parametrize(("engine", "tolerance"), [(AutoInference, 1e-9), (GNNInference, 0.05)])
def test_the_probability_of_evidence_on_a_grid(engine, tolerance):
    model = grid(10, 0.4)
    expected = ExactInference(model).query([0, 55]).values[1, 0]
    inference = engine(model)
    log_p = inference.marginals({0: 1, 55: 0}).log_z - inference.marginals().log_z
    assert log_p == pytest.approx(np.log(expected), abs=tolerance)
