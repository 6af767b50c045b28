import warnings

import numpy as np
import pytest

from pgmgnn import FactorModel, GNNInference, VMPNNInference
from pgmgnn.model.ising import Ising
from pgmgnn.training.generators.draft import structure_pairs
from pgmgnn.training.generators.ising import from_ising

pytestmark = pytest.mark.parametrize(
    ("engine", "checkpoint"),
    [(GNNInference, "ising-variable-gru"), (VMPNNInference, "ising-vmpnn")],
)


def pair(coupling):
    return from_ising(Ising(np.array([0.04, 0.01]), np.array([[0, 1]]), np.array([coupling])))


def star(n):
    return from_ising(Ising(np.zeros(n), structure_pairs("star", n), np.full(n - 1, 0.5)))


def test_another_kind_of_model_is_sent_to_the_general_checkpoint(engine, checkpoint):
    model = FactorModel.from_factors([2, 3], [[0, 1]], [np.zeros(6)])
    with pytest.raises(ValueError, match=r'variable 1 has 3 states.*"general"'):
        engine(model, checkpoint=checkpoint)


def test_a_model_far_from_the_training_data_gets_a_warning(engine, checkpoint):
    with pytest.warns(UserWarning, match="a coupling of size 12,"):
        engine(pair(-12.0), checkpoint=checkpoint)
    with pytest.warns(UserWarning, match="a variable of degree 59,"):
        engine(star(60), checkpoint=checkpoint)


def test_a_familiar_model_gets_its_map_state_and_no_warning(engine, checkpoint):
    with warnings.catch_warnings(action="error", category=UserWarning):
        state = engine(pair(-0.9), checkpoint=checkpoint).mpe(polish=False)
    assert dict(state) == {0: 1, 1: 0}
