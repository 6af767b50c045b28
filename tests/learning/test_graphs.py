"""Learning from a graph that has no tables yet."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.base import DAG
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.models import (
    ClusterGraph,
    DiscreteBayesianNetwork,
    DiscreteMarkovNetwork,
    DynamicBayesianNetwork,
    FactorGraph,
    JunctionTree,
)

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


def partly_filled(kind, edges, *scopes):
    graph = kind()
    graph.add_edges_from(edges)
    for scope in scopes:
        states = {name: ["yes", "no"] for name in scope}
        graph.add_factors(DiscreteFactor(scope, [2] * len(scope), [1] * 2 ** len(scope), states))
    return graph


PATH = [("a", "b"), ("b", "c")]
CLUSTERS = [(("a", "b"), ("b", "c"))]
LINKS = [DiscreteFactor(pair, [2, 2], [1] * 4, dict.fromkeys(pair, ("yes", "no"))) for pair in PATH]


@pytest.mark.parametrize(
    "graph",
    [
        partly_filled(DiscreteMarkovNetwork, PATH, ["a"], ["b"], ["c"]),
        partly_filled(DiscreteMarkovNetwork, PATH, ["b", "a"]),
        partly_filled(JunctionTree, CLUSTERS),
        partly_filled(JunctionTree, CLUSTERS, ["c", "b"]),
        partly_filled(ClusterGraph, CLUSTERS),
        partly_filled(FactorGraph, [(name, link) for link in LINKS for name in link.variables]),
    ],
)
def test_every_edge_is_learned_whichever_have_a_factor(graph):
    flips = np.random.default_rng(0).random((300, 3)) < 0.2
    frame = pd.DataFrame(np.where(flips.cumsum(axis=1) % 2, "yes", "no"), columns=list("abc"))
    given = len(graph.factors)
    learned = learn_parameters(graph, frame, l2=0)
    assert type(learned) is type(graph)
    assert learned.check_model()
    assert len(graph.factors) == given
    for first, second in PATH:
        joint = AutoInference(learned).query([first, second])
        expected = ((frame[first] == "yes") & (frame[second] == "no")).mean()
        assert joint.get_value(**{first: "yes", second: "no"}) == pytest.approx(expected, abs=1e-4)


def test_a_loopy_cluster_graph_is_the_product_of_its_factors():
    clusters = ("a", "b"), ("b", "c"), ("c", "a")
    tables = np.random.default_rng(0).random((3, 2, 2))
    graph = ClusterGraph([clusters[:2], clusters[1:], clusters[::2]])
    graph.add_factors(*map(DiscreteFactor, clusters, [[2, 2]] * 3, tables))
    weights = np.einsum("ab,bc,ca->a", *tables)
    assert AutoInference(graph).query(["a"]).values == pytest.approx(weights / weights.sum())


HEIGHTS = pd.Series(np.random.default_rng(0).normal(1.7, 0.2, 150).round(2))


def states_learned_from(column):
    frame = pd.DataFrame({"height": column, "tall": np.arange(len(column)) % 2})
    return learn_parameters(DAG([("tall", "height")]), frame).states["height"]


@pytest.mark.parametrize("dtype", [float, "float32", "Float64", object, str])
def test_a_column_of_measurements_is_refused(dtype):
    with pytest.raises(ValueError, match=r"'height' looks like measurements.*qcut.*category"):
        states_learned_from(HEIGHTS.astype(dtype).mask(HEIGHTS > 2))


def test_binned_declared_or_repeating_numbers_are_states():
    assert len(states_learned_from(pd.qcut(HEIGHTS, 4))) == 4
    assert len(states_learned_from(HEIGHTS.astype("category"))) == HEIGHTS.nunique()
    assert states_learned_from(np.tile(np.arange(30) / 2, 5)) == list(np.arange(30) / 2)
    assert states_learned_from([0.5, 1.5, 2.5]) == [0.5, 1.5, 2.5]
    assert states_learned_from(np.arange(20.0)) == list(range(20))
