import numpy as np
import pytest
from hypothesis import given
from torch_geometric.loader import DataLoader

from pgmgnn import ImpossibleEvidenceError, TooLargeError, ising_model
from pgmgnn.training.dataset import make_dataset
from tests.builders import grid, sprinkler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import loopy_models


@given(loopy_models())
def test_labels_are_exact(case):
    weights = enumerate_weights(case)
    (graph,) = make_dataset([case.model()], [case.evidence])
    truth = np.concatenate([marginal(weights, variable) for variable in range(weights.ndim)])
    assert graph.y.numpy() == pytest.approx(truth, abs=1e-6)

    (graph,) = make_dataset([case.model()], case.evidence, task="map")
    best = tuple(int(part.argmax()) for part in graph.y.split(case.cardinalities))
    assert graph.y.sum() == weights.ndim
    assert weights[best] == pytest.approx(weights.max())


@pytest.mark.parametrize("mapping", ["state", "factor", "variable", "message"])
def test_one_model_gives_a_graph_for_each_row_of_evidence(mapping):
    dataset = make_dataset(grid(3), [{0: 1}, None, {0: 0, 4: 1}], mapping=mapping)
    (batch,) = DataLoader(dataset[[2, 0]], batch_size=2)
    assert batch.y.view(2, 9, 2)[:, 0].tolist() == [[1, 0], [0, 1]]


def test_what_cannot_be_labelled_is_refused():
    with pytest.raises(TooLargeError, match="model 1 cannot be labelled"):
        make_dataset([grid(3), ising_model("complete", 60, seed=0)])
    with pytest.raises(ImpossibleEvidenceError, match="model 1 "):
        make_dataset(sprinkler(), [{}, {"rain": "no", "sprinkler": "no", "wet": "yes"}])


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "at least one model"),
        ([grid(2)] * 2, {"evidence": [{}]}, "2 models, but evidence for 1"),
        ([grid(2)], {"task": "joint"}, "task must be"),
        ([sprinkler()], {"mapping": "variable"}, "Ising"),
    ],
)
def test_a_bad_call(models, options, message):
    with pytest.raises(ValueError, match=message):
        make_dataset(models, **options)
