import itertools

import numpy as np
import pytest
import torch
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.models import DiscreteMarkovNetwork
from torch_geometric.loader import DataLoader

from pgmgnn import FactorModel, ising_model, to_pyg
from pgmgnn.model.ising import SPINS, to_ising


@pytest.mark.parametrize(
    "scopes",
    [[], [[0, 1]], [[], [2], [2], [0, 1], [1, 0], [0, 1], [2, 1]]],
    ids=["no factors", "one table", "every arity, repeated and reversed"],
)
def test_conversion_keeps_the_score_of_every_state(scopes):
    random = np.random.default_rng(0)
    tables = [random.normal(size=[2] * len(scope)) for scope in scopes]
    factors = FactorModel.from_factors([2] * 4, scopes, tables).factors
    factors = factors._replace(unary=random.normal(size=8), constant=1.5)

    bias, pairs, coupling, constant = to_ising(factors)

    assert len(pairs) == len({frozenset(scope) for scope in scopes if len(scope) == 2})
    for values in map(np.array, itertools.product([0, 1], repeat=4)):
        spins = SPINS[values]
        score = constant + bias @ spins + coupling @ spins[pairs].prod(axis=1)
        assert score == pytest.approx(factors.log_score(values))


def test_variable_mapping_of_an_asymmetric_pgmpy_table():
    model = DiscreteMarkovNetwork([("a", "b")])
    model.add_factors(DiscreteFactor(["a", "b"], [2, 2], np.exp([[-1, -3], [-5, 9]])))

    graph = to_pyg(model, mapping="variable")

    assert graph.edge_index.tolist() == [[0, 1], [1, 0]]
    np.testing.assert_allclose(graph.x, [[2], [3]])
    np.testing.assert_allclose(graph.edge_attr, [[4, 2, 3], [4, 3, 2]])


def test_a_message_is_fed_by_all_others_into_its_sender():
    graph = to_pyg(ising_model("wheel", 5, seed=0), mapping="message")
    messages = list(map(tuple, graph.variable_index.T.tolist()))

    links = [(messages[feeds], messages[fed]) for feeds, fed in graph.edge_index.T]

    expected = [((k, i), (h, j)) for k, i in messages for h, j in messages if h == i and k != j]
    assert len(messages) == 16
    assert sorted(links) == sorted(expected)


@pytest.mark.parametrize("mapping", ["variable", "message"])
def test_a_batch_links_each_model_to_its_own_biases(mapping):
    lonely = FactorModel.from_factors([2, 2], [[0]], [[0.0, 1.0]])
    models = [ising_model("star", 5, seed=0), lonely, ising_model("complete", 4, seed=1)]

    [batch] = DataLoader([to_pyg(model, mapping) for model in models], batch_size=3)

    assert torch.equal(*batch.batch[batch.edge_index])
    if mapping == "variable":
        assert torch.equal(batch.x[batch.edge_index, 0].T, batch.edge_attr[:, 1:])
    else:
        assert torch.equal(batch.bias[batch.variable_index].T, batch.x[:, 1:])


@pytest.mark.parametrize(
    ("cardinalities", "scope", "table", "cause"),
    [
        ([2, 3], [0, 1], np.zeros(6), "variable 1 has 3 states"),
        ([1, 2], [0, 1], np.zeros(2), "variable 0 has 1 state;"),
        ([2, 2, 2], [0, 1, 2], np.zeros(8), r"over \[0, 1, 2\], has more than two variables"),
        ([2, 2], [1, 0], [0, 0, -np.inf, 0], r"over \[1, 0\], holds a zero"),
    ],
)
def test_other_models_are_refused_with_the_cause(cardinalities, scope, table, cause):
    model = FactorModel.from_factors(cardinalities, [scope], [table])
    with pytest.raises(ValueError, match=f'{cause}.*"general"'):
        to_pyg(model, mapping="variable")
