"""Each structured factor equals its full table, however it is stored or lowered."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.factors.discrete import NoisyORCPD, TabularCPD
from pgmpy.models import DiscreteBayesianNetwork
from scipy.special import logsumexp

import pgmgnn
from benchmarks.structured import diagnosis_model, quickscore
from pgmgnn import (
    AutoInference,
    Count,
    ExactInference,
    FactorModel,
    InvalidModelError,
    NoisyOr,
    Parity,
    Potts,
    TooLargeError,
    TruncatedLinear,
)
from tests.builders import flat
from tests.oracles import Case, enumerate_weights, marginal

SUMMING = ["ExactInference", "AutoInference", "GNNInference", "LoopyBPInference", "TRWInference"]
ENGINES = [*SUMMING, "VMPNNInference", "MPLPInference"]


@pytest.fixture(scope="class", params=["as tables", "lowered", "lowered and shared"])
def storage(request):
    """Small factors then take the ways that wide ones do."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "as tables":
            patch.setattr("pgmgnn.model.building.WIDE_FROM", 4)
            patch.setattr("pgmgnn.planning.questions.refinement._WIDE_FROM", 4)
            patch.setattr("pgmgnn.model.structured.folds._LONGEST_CHAIN", 2)
        if request.param == "lowered and shared":
            patch.setattr("pgmgnn.model.factors.is_worth_sharing", lambda *_: True)
            patch.setattr("pgmgnn.model.factors.SHARING_FROM", 0)
            patch.setattr("pgmgnn.methods.elimination.sparse._SETUP_WORK", 0)
            patch.setattr("pgmgnn.methods.elimination.sparse._LISTED_WORK", 1)
        yield


def draw_factor(random, width):
    """A structured factor, and its weights by the definition."""
    states = list(itertools.product(range(2), repeat=width))
    kind = random.integers(3)
    if kind == 0:
        odd = bool(random.integers(2))
        factor, weights = Parity(odd), [sum(state) % 2 == odd for state in states]
    elif kind == 1:
        logs = random.choice([-np.inf, 0, 0, 1.5, -0.7], width + 1)
        logs[random.integers(width + 1)] = 0.3
        factor, weights = Count(logs), [np.exp(logs[sum(state)]) for state in states]
    else:
        strengths, leak = (
            random.choice([0, 1, *random.random(6)], width - 1),
            random.choice([0, 0.1]),
        )
        off = [(1 - leak) * np.prod(1 - strengths * state[:-1]) for state in states]
        factor = NoisyOr(strengths, leak)
        weights = [1 - own if state[-1] else own for own, state in zip(off, states, strict=True)]
    return factor, np.array(weights, float).reshape([2] * width)


@st.composite
def cases(draw, loopy):
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.integers(2, 8))
    while True:
        scopes = [
            random.permutation(size)[: random.integers(max(1, size - 3), size + 1)].tolist()
            for _ in range(1 + 2 * loopy)
        ]
        factors, tables = zip(*(draw_factor(random, len(scope)) for scope in scopes), strict=True)
        unaries, scopes = random.normal(size=(size, 2)), scopes + [[v] for v in range(size)]
        evidence = {
            int(v): int(random.integers(2)) for v in random.choice(size, random.integers(2))
        }
        case = Case([2] * size, scopes, [*tables, *np.exp(unaries)], evidence)
        if (weights := enumerate_weights(case)).any():
            return (
                FactorModel.from_factors([2] * size, scopes, [*factors, *unaries]),
                evidence,
                weights,
            )


def check_marginals(result, weights, tolerance=1e-9):
    assert list(result) == list(range(weights.ndim))
    assert flat(result) == pytest.approx(
        np.concatenate([marginal(weights, v) for v in result]), abs=tolerance
    )
    assert result.log_z == pytest.approx(np.log(weights.sum()), abs=tolerance)


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=15)
@given(cases(loopy=False))
def test_one_factor_in_every_engine(storage, engine, case):
    model, evidence, weights = case
    inference = getattr(pgmgnn, engine)(model)
    if engine in SUMMING:
        check_marginals(inference.marginals(evidence), weights, 1e-6)
    state = inference.mpe(evidence)
    assert list(state) == list(range(weights.ndim))
    assert state.log_score == pytest.approx(np.log(weights.max()))
    assert state.log_score == pytest.approx(model.log_score(state))
    assert state.upper_bound is None or state.upper_bound >= state.log_score


@settings(max_examples=25)
@given(cases(loopy=True))
def test_several_factors_in_every_query(storage, case):
    model, evidence, weights = case
    inference, hidden = ExactInference(model), [v for v in model.variables if v not in evidence]
    check_marginals(inference.marginals(evidence), weights)
    assert inference.query(hidden[:2], evidence).values == pytest.approx(
        marginal(weights, *hidden[:2])
    )
    ranked, best = inference.top_k(3, evidence), np.sort(weights[weights > 0])[::-1][:3]
    assert [state.log_score for state in ranked] == pytest.approx(np.log(best))
    assert all(state.exact for state in ranked)
    of_one = inference.marginal_map(hidden[:1], evidence).log_score
    assert of_one == pytest.approx(np.log(marginal(weights, hidden[0]).max() * weights.sum()))
    assert (weights[tuple(inference.sample(20, evidence).to_numpy().T)] > 0).all()
    frame = pd.DataFrame([evidence])
    row = inference.predict(frame)[list(model.variables)].iloc[0]
    assert weights[tuple(row)] == pytest.approx(weights.max())
    assert inference.predict_probability(frame).shape == (1, 2 * len(hidden))
    check_marginals(ExactInference(model.to_pgmpy()).marginals(evidence), weights)


def test_exactly_some_of_many():
    size, wanted = 2000, 100
    odds = np.random.default_rng(0).normal(size=size)

    def log_ways(odds, count):
        ways = np.r_[0, np.full(count, -np.inf)]
        for own in odds:
            ways[1:] = np.logaddexp(ways[1:], ways[:-1] + own)
        return ways[-1]

    for sign, count in (1, wanted), (-1, size - wanted):
        count_is = Count(np.where(np.arange(size + 1) == count, 0, -np.inf))
        tables = [count_is, *np.c_[np.zeros(size), sign * odds] - (sign < 0) * sign * odds[:, None]]
        model = FactorModel.from_factors(
            [2] * size, [range(size), *np.arange(size)[:, None]], tables
        )
        result = AutoInference(model).marginals()
        assert result.exact
        assert result.log_z == pytest.approx(log_ways(odds, wanted))
        expected = np.exp(odds[7] + log_ways(np.delete(odds, 7), wanted - 1) - result.log_z)
        assert result[7][int(sign > 0)] == pytest.approx(expected)
    assert AutoInference(model).mpe().log_score == pytest.approx(np.sort(odds)[-wanted:].sum())


def test_positive_findings_with_many_parents_are_exact():
    model, evidence, priors, strengths = diagnosis_model(80, [40] * 8)
    result = ExactInference(model).marginals(evidence)
    assert [result[v][1] for v in range(80)] == pytest.approx(
        quickscore(priors, strengths, 0.01), abs=1e-8
    )


@pytest.mark.parametrize(("findings", "engine"), [(1, ExactInference), (6, AutoInference)])
def test_the_best_explanation_of_wide_findings(findings, engine):
    """A fourth disease would cost more than it could explain."""
    model, evidence, priors, strengths = diagnosis_model(45, [30] * findings)
    causes = [own for count in range(4) for own in itertools.combinations(range(45), count)]
    present = np.array([np.isin(np.arange(45), own) for own in causes])
    scores = present @ np.log(priors) + ~present @ np.log1p(-priors)
    scores += np.log1p(-0.99 * np.exp(present @ np.log1p(-strengths).T)).sum(axis=1)
    state = engine(model).mpe(evidence)
    assert state.log_score == pytest.approx(scores.max())
    assert state.upper_bound >= state.log_score
    assert state.exact or findings > 1


def test_a_wide_parity_check_is_exact_in_belief_propagation():
    chances = np.random.default_rng(0).uniform(0, 0.01, 300)
    tables = [Parity(odd=True), *np.log([1 - chances, chances]).T]
    model = FactorModel.from_factors([2] * 300, [range(300), *np.arange(300)[:, None]], tables)
    expected = np.log((1 - np.prod(1 - 2 * chances)) / 2)
    assert pgmgnn.LoopyBPInference(model).marginals().log_z == pytest.approx(expected)
    assert repr(model) == "FactorModel(300 variables, 301 factors)"


def test_pgmpys_noisy_or_keeps_its_structure():
    parents, strengths = [f"x{at}" for at in range(11)], np.linspace(0.1, 0.9, 11)
    network = DiscreteBayesianNetwork([(parent, "y") for parent in parents])
    names = {parent: ["True", "False"] for parent in parents}
    network.add_cpds(
        NoisyORCPD("y", strengths, parents),
        *(TabularCPD(one, 2, [[0.2], [0.8]], state_names=names) for one in parents),
    )
    model = FactorModel.from_pgmpy(network)
    assert len(model.factors.log_table) < 200
    result = AutoInference(network).marginals()
    assert len(result) == 12
    assert result["y"][1] == pytest.approx(np.prod(1 - 0.2 * strengths))
    back = model.to_pgmpy(directed=True).get_cpds("y")
    assert back.values == pytest.approx(network.get_cpds("y").values)

    network.get_cpds("y").values[:] = 0.5
    assert AutoInference(network).marginals()["y"][1] == pytest.approx(0.5)


def test_full_tables_where_they_fit(tmp_path):
    def model(width):
        return FactorModel.from_factors(
            [2] * width, [range(width)], [Count(np.arange(width + 1.0))]
        )

    pgmgnn.write_uai(model(12), tmp_path / "m.uai")
    log_z = logsumexp([np.log(math.comb(12, count)) + count for count in range(13)])
    assert ExactInference(pgmgnn.read_uai(tmp_path / "m.uai")).marginals().log_z == pytest.approx(
        log_z
    )
    assert pgmgnn.to_pyg(model(12)).num_nodes == 13
    for export in (
        FactorModel.to_pgmpy,
        pgmgnn.to_pyg,
        lambda m: pgmgnn.write_uai(m, tmp_path / "w.uai"),
    ):
        with pytest.raises(TooLargeError, match="factor 0 has 80 variables"):
            export(model(80))
    assert not (tmp_path / "w.uai").exists()
    with pytest.raises(TooLargeError, match="factor 0: its running total has 5,001 values"):
        model(5000)


@pytest.mark.parametrize(
    ("scope", "factor", "cause"),
    [
        ([0, 1], NoisyOr([1.5]), "strengths must lie between"),
        ([0, 1], NoisyOr([0.5], np.nan), "leak must lie between"),
        ([0, 1], NoisyOr([0.5, 0.5]), "each of its 1 parents"),
        ([0, 2], Parity(), "binary variables, but the one at place 1"),
        ([0, 1], Parity("yes"), "odd must be True or False"),
        ([0, 1], Count([0, 0]), "each sum from 0 to 2"),
        ([0, 1], Count([0, np.nan, 0]), "holds NaN"),
        ([0, 1], Count([-np.inf] * 3), "everywhere"),
        ([0, 1, 2], Potts(1), "Potts takes two variables"),
        ([0, 1], Potts(np.inf), "weight must be finite"),
        ([0, 1], Potts([1, 2]), "must be one number"),
        ([0, 1], TruncatedLinear(1, -1), "cap must be"),
        ([0, 1], TruncatedLinear("heavy", 1), "real numbers"),
    ],
)
def test_a_bad_parameter_names_its_factor(scope, factor, cause):
    with pytest.raises(InvalidModelError, match=f"factor 1: .*{cause}"):
        FactorModel.from_factors([2, 2, 3], [[0], scope], [[0, 0], factor])


def test_names_for_variables_and_states():
    def build(**names):
        return FactorModel.from_factors([2, 2], [[0, 1]], [NoisyOr([0.8])], **names)

    model = build(variables=["flu", "fever"], states=[["no", "yes"], ["none", "high"]])
    assert ExactInference(model).map_query(evidence={"fever": "high"}) == {"flu": "yes"}
    for names, cause in [
        ({"variables": ["a", "a"]}, "'a' twice"),
        ({"variables": "ab"}, "list of 2 names"),
        ({"states": [["x", "y"]]}, "list of 2 lists"),
        ({"states": [["x", "y"], ["z"]]}, "states of 1 must be a list of 2"),
    ]:
        with pytest.raises(InvalidModelError, match=cause):
            build(**names)
