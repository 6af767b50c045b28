"""Learning noisy-OR and noisy-MAX factors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import NoisyORCPD, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from scipy.optimize import minimize
from scipy.special import expit

from pgmgnn import ExactInference, FactorModel, NoisyOr, Potts, learn_parameters
from pgmgnn.convert.factor_model import as_factor_model
from pgmgnn.model.building import build
from pgmgnn.model.domain import Domain
from pgmgnn.model.structured.noisy import NoisyMax


def cases(count, strengths, leak, rate):
    random = np.random.default_rng(0)
    causes = random.random((count, len(strengths))) < rate
    is_on = random.random(count) > (1 - leak) * np.prod(1 - causes * strengths, axis=1)
    return pd.DataFrame(np.c_[causes, is_on].astype(int))


def strengths_and_leak(model, parents):
    def chance_of_off(*present):
        evidence = {parent: int(parent in present) for parent in range(parents)}
        return ExactInference(model).marginals(evidence)[parents][0]

    spared = np.array([chance_of_off(parent) for parent in range(parents)]) / chance_of_off()
    assert chance_of_off(0, 1) == pytest.approx(chance_of_off() * spared[0] * spared[1])
    return np.append(1 - spared, 1 - chance_of_off())


@pytest.mark.parametrize(("parents", "extra"), [(40, None), (3, None), (12, Potts(0.5))])
def test_whole_rows_give_the_likeliest_strengths_and_leak(parents, extra):
    """A factor between two parents makes the model undirected."""
    frame = cases(4000, np.linspace(0.3, 0.8, parents), 0.1, rate=1.5 / parents)
    scopes = [range(parents + 1), *[[0, 1]] * bool(extra)]
    tables = [NoisyOr([0.5] * parents, 0.5), *[extra] * bool(extra)]
    learned = learn_parameters(FactorModel.from_factors([2] * (parents + 1), scopes, tables), frame)

    present = np.c_[frame.to_numpy()[:, :-1], np.ones(len(frame))]
    is_on = frame[parents].to_numpy() == 1

    def loss(logits):
        log_off = present @ np.log(expit(-logits))
        slopes = np.where(is_on, -1 / np.expm1(-log_off), 1.0)
        value = np.where(is_on, np.log(-np.expm1(log_off)), log_off).sum()
        return -value, slopes @ present * expit(logits)

    best = expit(minimize(loss, np.zeros(parents + 1), jac=True).x)
    assert strengths_and_leak(learned, parents) == pytest.approx(best, abs=3e-3)


def test_gaps_and_priors():
    strengths = np.linspace(0.3, 0.9, 12)
    frame = cases(3000, strengths, 0.05, rate=0.15)
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.05)
    scopes = [range(13), *([parent] for parent in range(12))]
    start = FactorModel.from_factors([2] * 13, scopes, [NoisyOr([0.5] * 12, 0.2), *[[0, 0]] * 12])
    learned = learn_parameters(start, frame)
    assert strengths_and_leak(learned, 12) == pytest.approx([*strengths, 0.05], abs=0.12)
    assert ExactInference(learned).marginals()[3][1] == pytest.approx(0.15, abs=0.02)


def test_pgmpys_noisy_or_comes_back_as_one():
    names = ["True", "False"]
    network = DiscreteBayesianNetwork([("a", "c"), ("b", "c")])
    network.add_cpds(
        NoisyORCPD("c", [0.5, 0.5], ["b", "a"]),
        *(TabularCPD(name, 2, [[0.5], [0.5]], state_names={name: names}) for name in "ab"),
    )
    rows = [[0, 1, 0]] * 3 + [[0, 1, 1], [1, 0, 0]] + [[1, 0, 1]] * 4
    frame = pd.DataFrame(np.array(names)[rows], columns=list("abc"))
    learned = learn_parameters(network, frame, l2=0)
    assert learned.check_model()
    assert isinstance(learned.get_cpds("c"), NoisyORCPD)
    assert learned.get_cpds("c").prob_values == pytest.approx([0.2, 0.75])


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_noisy_max(gaps):
    def network(seed):
        random = np.random.default_rng(seed)
        draws = [random.dirichlet([1, 2, 4], size) for size in (2, 3)]
        tables = [np.log([0.5] * 2), np.log([1 / 3] * 3), NoisyMax(draws, draws[0][0], True)]
        model = build(Domain(np.array([2, 3, 3])), [[0], [1], [0, 1, 2]], tables)
        return as_factor_model(replace(model, child=np.arange(3)))

    frame = ExactInference(network(0)).sample(20_000)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < gaps)
    learned = learn_parameters(network(1), frame)
    scores = [ExactInference(one).log_likelihood(frame).sum() for one in (network(0), learned)]
    assert scores[0] < scores[1] < scores[0] + 20
    assert isinstance(learned.parameters[0].fold, NoisyMax)
