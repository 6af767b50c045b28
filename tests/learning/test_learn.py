import copy

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, FactorGraph
from scipy.optimize import minimize
from scipy.special import log_softmax, rel_entr

from pgmgnn import (
    ConvergenceWarning,
    ExactInference,
    FactorModel,
    GNNInference,
    ImpossibleEvidenceError,
    LoopyBPInference,
    Parity,
    Potts,
    learn_parameters,
)
from pgmgnn.learning import undirected
from pgmgnn.planning import progress
from tests.builders import factor, grid, grid_edges, markov, sprinkler


def joint(model, variables=None):
    return ExactInference(model).query(list(variables or model.variables)).values


def divergence(truth, learned, variables=None):
    return rel_entr(joint(truth, variables), joint(learned, variables)).sum()


def with_gaps(frame, share):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share)


def test_whole_rows_give_a_network_its_counted_frequencies():
    network, frame = sprinkler(), ExactInference(sprinkler()).sample(500)
    before = copy.deepcopy(network.cpds)
    learned = learn_parameters(network, frame, l2=0)
    counted = frame.groupby(["rain", "sprinkler"]).wet.apply(lambda wet: (wet == "yes").mean())
    assert learned.get_cpds("wet").values[1].ravel() == pytest.approx(counted.to_numpy(), abs=1e-12)
    assert type(learned) is DiscreteBayesianNetwork
    assert learned.check_model()
    assert network.cpds == before


def test_a_networks_penalty_is_the_stated_one():
    network = DiscreteBayesianNetwork()
    network.add_node("a")
    network.add_cpds(TabularCPD("a", 3, [[0.2], [0.3], [0.5]]))
    learned = learn_parameters(network, pd.DataFrame({"a": [0] * 7 + [1] * 2}), l2=0.5)
    best = minimize(lambda logs: 0.25 * logs @ logs - log_softmax(logs) @ [7, 2, 0], np.zeros(3)).x
    assert learned.cpds[0].values == pytest.approx(np.exp(log_softmax(best)), abs=1e-4)


def test_a_hidden_cause_is_found_from_a_uniform_start():
    def naive_bayes(prior, table):
        network = DiscreteBayesianNetwork([("cause", sign) for sign in "abcd"])
        network.add_cpds(
            TabularCPD("cause", 2, prior),
            *(TabularCPD(sign, 2, table, ["cause"], [2]) for sign in "abcd"),
        )
        return network

    truth = naive_bayes([[0.3], [0.7]], [[0.9, 0.2], [0.1, 0.8]])
    frame = with_gaps(ExactInference(truth).sample(5000)[list("abcd")], 0.2)
    start = naive_bayes([[0.5], [0.5]], np.full((2, 2), 0.5))
    assert (
        divergence(truth, learn_parameters(start, frame), "abcd")
        < 0.003
        < divergence(truth, start, "abcd")
    )


@pytest.mark.parametrize("share", [0, 0.3])
def test_a_loopy_model_from_whole_rows_and_from_gaps(share):
    edges = np.array([[0, 1], [1, 2], [2, 3], [3, 0], [0, 2]])
    random = np.random.default_rng(0)
    truth = FactorModel.pairwise(random.normal(size=(4, 2)), edges, random.normal(size=(5, 2, 2)))
    start = FactorModel.from_factors([2] * 4, edges, [np.zeros((2, 2))] * 5)
    frame = with_gaps(ExactInference(truth).sample(10_000), share)
    assert divergence(truth, learn_parameters(start, frame)) < 0.002


@pytest.mark.parametrize("engine", [LoopyBPInference, GNNInference])
def test_an_approximate_engine_learns_a_tree(engine):
    truth = FactorModel.pairwise(np.eye(3), [[0, 1], [1, 2]], Potts([1.0, -0.5]))
    start = FactorModel.pairwise(np.zeros((3, 3)), [[0, 1], [1, 2]], Potts(np.zeros(2)))
    frame = with_gaps(ExactInference(truth).sample(5000), 0.002)
    assert divergence(truth, learn_parameters(start, frame, engine=engine)) < 0.002


@pytest.mark.parametrize("start", [Potts(0.0), np.zeros((3, 3))])
def test_a_shared_table_stays_shared(start):
    edges = grid_edges(2, 3)
    frame = ExactInference(FactorModel.pairwise(np.eye(6, 3), edges, Potts(0.8))).sample(5000)
    learned = learn_parameters(FactorModel.pairwise(np.zeros((6, 3)), edges, start), frame)
    tables = np.array([table for scope, table in learned.factors.tables() if len(scope) == 2])
    assert (tables == tables[0]).all()
    assert tables[0, 0, 0] + tables[0, 1, 1] - tables[0, 0, 1] - tables[0, 1, 0] == pytest.approx(
        1.6, abs=0.15
    )


def test_zeros_and_constraints_stay():
    def model(unary):
        return FactorModel.from_factors(
            [2] * 3, [[0, 1, 2], [0], [1]], [Parity(), unary, [0, -np.inf]]
        )

    learned = learn_parameters(model([0, 0]), ExactInference(model([0, 1])).sample(3000))
    assert (learned.factors.table(0) == model([0, 0]).factors.table(0)).all()
    assert divergence(model([0, 1]), learned) < 0.002


def test_pgmpys_undirected_models_come_back_as_they_were_given():
    names = {"a": ["x", "y"], "b": ["u", "v"]}
    table, graph = factor("ab", np.ones((2, 2)), names), FactorGraph()
    graph.add_edges_from([("a", table), ("b", table)])
    graph.add_factors(table)
    frame = pd.DataFrame({"a": list("xxxyy"), "b": list("uuvuv")})
    for model in graph, markov(table):
        learned = learn_parameters(model, frame, l2=0)
        assert type(learned) is type(model)
        assert learned.check_model()
        assert joint(learned, "ab").ravel() == pytest.approx([0.4, 0.2, 0.2, 0.2], abs=1e-5)
    assert (table.values == 1).all()


def test_with_no_time_the_start_comes_back():
    frame = with_gaps(ExactInference(grid(3, seed=1)).sample(50), 0.2)
    with pytest.warns(ConvergenceWarning, match="time_limit ran out"):
        learned = learn_parameters(grid(3), frame, time_limit=0)
    assert divergence(grid(3), learned) == pytest.approx(0)


@pytest.mark.parametrize(
    ("frame", "options", "error", "cause"),
    [
        ({"rain": ["snow"]}, {}, ValueError, "row 0, column 'rain'"),
        ({"hail": ["no"]}, {}, ValueError, "in the columns"),
        ({"rain": [None]}, {}, ValueError, "no observed cell"),
        ({"rain": ["no"]}, {"l2": -1}, ValueError, "l2 must be"),
        (
            {"rain": ["yes", "no"], "sprinkler": "no", "wet": "yes"},
            {},
            ImpossibleEvidenceError,
            "row 1 has",
        ),
    ],
)
def test_refusals(frame, options, error, cause):
    with pytest.raises(error, match=cause):
        learn_parameters(sprinkler(), pd.DataFrame(frame), **options)


def test_a_network_is_learned_from_batches_where_rows_are_not_exact(costs):
    truth = sprinkler()
    frame = with_gaps(ExactInference(truth).sample(3000), 0.2)
    start = DiscreteBayesianNetwork(truth.edges)
    exact = learn_parameters(start, frame)
    costs(cheap_work=0)
    rough = learn_parameters(start, frame, engine=LoopyBPInference)
    scores = [ExactInference(one).log_likelihood(frame).mean() for one in (exact, rough)]
    assert scores[0] - 0.01 < scores[1] < scores[0]


def test_the_pseudo_likelihood_alone_comes_near(monkeypatch):
    monkeypatch.setattr(undirected, "_FROM_NEAR", (1, 0.0))
    truth = grid(3, seed=1)
    frame = ExactInference(truth).sample(20_000)
    learned = learn_parameters(grid(3), frame, engine=LoopyBPInference)
    assert divergence(truth, learned) < 0.01 < 1 < divergence(truth, grid(3))


@pytest.mark.parametrize("show_progress", [False, True])
def test_progress_can_be_hidden(show_progress, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    frame = with_gaps(ExactInference(grid(3)).sample(500), 0.3)
    learn_parameters(grid(3), frame, show_progress=show_progress)
    assert ("steps" in capsys.readouterr().err) == show_progress
