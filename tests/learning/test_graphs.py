"""Learning from a graph that has no tables yet."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork, DynamicBayesianNetwork

from pgmgnn import AutoInference, InvalidModelError, learn_parameters


@pytest.mark.parametrize("kind", [DiscreteBayesianNetwork, DAG])
def test_a_network_takes_its_states_from_the_frame(kind):
    graph = kind([("sown", "grown")])
    graph.add_nodes_from(["size", "never seen"])
    frame = pd.DataFrame(
        {
            "sown": ["yes", "yes", "yes", "yes", "no", "no", ""],
            "grown": [2, 2, 2, 1, 1, None, None],
            "size": pd.Categorical(["small"] * 7, ["small", "large"]),
        }
    )
    learned = learn_parameters(graph, frame, l2=0)
    assert learned.check_model()
    assert repr(learned.states) == repr(
        {"sown": ["no", "yes"], "grown": [1, 2], "size": ["small", "large"], "never seen": [0, 1]}
    )
    assert learned.get_cpds("grown").values.ravel() == pytest.approx([1, 0.25, 0, 0.75])
    assert not getattr(graph, "cpds", [])


def test_the_cpds_that_a_network_has_give_their_states_and_zeros():
    graph = DiscreteBayesianNetwork([("a", "b")])
    graph.add_cpds(TabularCPD("a", 3, [[0.5], [0.5], [0]], state_names={"a": list("zyx")}))
    learned = learn_parameters(graph, pd.DataFrame({"a": list("zzzy"), "b": [0, 1, 1, 1]}))
    assert learned.get_cpds("b").state_names["a"] == list("zyx")
    assert learned.get_cpds("a").values == pytest.approx([0.75, 0.25, 0], abs=1e-3)


def test_a_markov_network_gets_a_factor_for_each_small_clique():
    graph = DiscreteMarkovNetwork([("a", "b"), ("b", "c"), ("c", "a")])
    graph.add_node("d")
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(60, 4)), columns=list("abcd"))
    learned = learn_parameters(graph, frame, l2=0)
    assert learned.check_model()
    frequencies = frame.groupby(list("abc")).size().to_numpy() / len(frame)
    joint = AutoInference(learned).query(list("abc")).values
    assert joint.ravel() == pytest.approx(frequencies, abs=1e-4)

    many_states = pd.DataFrame(np.random.default_rng(0).integers(7, size=(500, 4)), None, [*"abcd"])
    scopes = [factor.variables for factor in learn_parameters(graph, many_states).factors]
    assert sorted(map(len, scopes)) == [1, 2, 2, 2]


@pytest.mark.parametrize(
    "graph",
    [
        DiscreteBayesianNetwork([("a", "b")]),
        DiscreteMarkovNetwork([("a", "b")]),
        DynamicBayesianNetwork([(("a", 0), ("a", 1))]),
    ],
)
def test_an_engine_says_that_a_graph_has_no_tables(graph):
    with pytest.raises(InvalidModelError, match=r"no tables.*learn_parameters"):
        AutoInference(graph)
