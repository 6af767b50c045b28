"""Starts from which neither EM nor a gradient would ever move."""

import numpy as np
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

from pgmgnn import (
    AutoInference,
    ExactInference,
    FactorModel,
    LoopyBPInference,
    NoisyOr,
    Potts,
    learn_parameters,
)


def star(weight, states=2):
    return FactorModel.pairwise(np.zeros((4, states)), [(0, 1), (0, 2), (0, 3)], Potts(weight))


def mixture(rises):
    size = len(rises)
    network = DiscreteBayesianNetwork([("cause", sign) for sign in range(6)])
    network.add_cpds(TabularCPD("cause", size, np.full((size, 1), 1 / size)))
    for sign, own in enumerate(np.transpose(rises)):
        network.add_cpds(TabularCPD(sign, 2, [1 - own, own], ["cause"], [size]))
    return network


def two_causes(strengths):
    scopes = [[6], [7], *([6, 7, sign] for sign in range(6))]
    noisy = [NoisyOr(own, 0.05) for own in strengths]
    return FactorModel.from_factors([2] * 8, scopes, [[0, 0], [0, 0], *noisy])


def parity(sharpness):
    """The hidden variable 3 is the parity of two signs, and the third sign copies it."""
    is_even = np.indices((2, 2, 2)).sum(axis=0) % 2 == 0
    tables = [sharpness * is_even, sharpness * np.eye(2)]
    return FactorModel.from_factors([2] * 4, [[0, 1, 3], [3, 2]], tables)


THREE = np.repeat(np.eye(3) * 0.8 + 0.1, 2, axis=1)
NEARLY_ALIKE = 0.5 + 1e-5 * np.random.default_rng(0).normal(size=(3, 6))


@pytest.mark.parametrize(
    ("truth", "start", "columns"),
    [
        pytest.param(star(2.5), star(0.0), [1, 2, 3], id="one weight"),
        pytest.param(star([2, -2, 1]), star(np.zeros(3)), [1, 2, 3], id="weights"),
        pytest.param(mixture(THREE), mixture(THREE[[0, 1, 1]]), range(6), id="two of three"),
        pytest.param(mixture(THREE), mixture(NEARLY_ALIKE), range(6), id="nearly alike"),
        pytest.param(
            two_causes([[0.9, 0.05]] * 3 + [[0.05, 0.9]] * 3),
            two_causes([[0.5, 0.5]] * 6),
            range(6),
            id="twin variables",
        ),
        pytest.param(parity(3), parity(0), range(3), id="parity"),
    ],
)
def test_learning_leaves_a_saddle(truth, start, columns):
    frame = ExactInference(truth).sample(3000)[list(columns)]
    learned = learn_parameters(start, frame)
    scores = [ExactInference(one).log_likelihood(frame).mean() for one in (truth, learned)]
    assert scores[1] > scores[0] - 1e-3


def test_a_few_labels_of_one_state_leave_the_other_two_alike():
    frame = ExactInference(mixture(THREE)).sample(3000)
    frame["cause"] = frame["cause"].where((frame["cause"] == 0) & (frame.index < 30))
    learned = learn_parameters(mixture(np.full((3, 6), 0.5)), frame)
    scores = [ExactInference(one).log_likelihood(frame).mean() for one in (mixture(THREE), learned)]
    assert scores[1] > scores[0] - 1e-3


@pytest.mark.parametrize("engine", [AutoInference, LoopyBPInference])
@pytest.mark.parametrize("weight", [2.5, -2.5])
@pytest.mark.parametrize("states", [3, 4])
def test_a_weight_of_zero_finds_its_sign(states, weight, engine):
    frame = ExactInference(star(weight, states)).sample(3000)[[1, 2, 3]]
    learned = learn_parameters(star(0.0, states), frame, engine=engine)
    agree = np.trace(ExactInference(learned).query([1, 2]).values)
    assert agree == pytest.approx((frame[1] == frame[2]).mean(), abs=0.02)
