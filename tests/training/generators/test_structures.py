import networkx as nx
import pytest

from pgmgnn import TooLargeError
from pgmgnn.training.generators.draft import STRUCTURES, structure_pairs


def graph_of(structure, n):
    return nx.Graph(structure_pairs(structure, n).tolist())


@pytest.mark.parametrize("structure", STRUCTURES)
def test_each_structure_is_a_connected_simple_graph_at_any_size(structure):
    for n in [*range(4, 18), 101]:
        graph = graph_of(structure, n)
        assert sorted(graph) == list(range(n))
        assert nx.is_connected(graph)
        assert nx.number_of_selfloops(graph) == 0


@pytest.mark.parametrize(
    ("structure", "expected"),
    [
        ("grid", nx.grid_2d_graph(3, 3)),
        ("grid", nx.grid_2d_graph(3, 5)),
        ("grid", nx.grid_2d_graph(4, 4)),
        ("barbell", nx.barbell_graph(4, 1)),
        ("barbell", nx.barbell_graph(6, 3)),
        ("barbell", nx.barbell_graph(7, 2)),
        ("lollipop", nx.lollipop_graph(3, 6)),
        ("lollipop", nx.lollipop_graph(10, 5)),
        ("lollipop", nx.lollipop_graph(8, 8)),
        ("bipartite", nx.complete_bipartite_graph(7, 8)),
        ("tripartite", nx.complete_multipartite_graph(5, 5, 6)),
        ("ladder", nx.ladder_graph(8)),
        ("ladder", nx.ladder_graph(5).subgraph(range(9))),
        ("circular ladder", nx.circular_ladder_graph(8)),
        ("binary-tree", nx.balanced_tree(2, 3)),
    ],
)
def test_shapes_are_the_documented_ones(structure, expected):
    assert nx.is_isomorphic(graph_of(structure, len(expected)), expected)


@pytest.mark.parametrize(
    ("structure", "n", "error", "message"),
    [
        ("gird", 9, ValueError, "did you mean 'grid'"),
        ("grid", 3, ValueError, "at least 4"),
        ("grid", 9.5, ValueError, "whole number"),
        ("complete", 10**5, TooLargeError, "limit"),
    ],
)
def test_bad_requests_are_refused(structure, n, error, message):
    with pytest.raises(error, match=message):
        structure_pairs(structure, n)
