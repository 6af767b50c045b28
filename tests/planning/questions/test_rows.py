"""Rows of evidence, each with its own gaps, on one plan."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.frames import layered_noisy_or, with_gaps
from pgmgnn import (
    AccuracyWarning,
    AutoInference,
    ExactInference,
    FactorModel,
    ImpossibleEvidenceError,
    LoopyBPInference,
    NoisyOr,
)
from pgmgnn.model.rows import Rows
from pgmgnn.planning.executor import execute
from pgmgnn.planning.questions.counts import CountsQuestion
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import flat, grid, random_network, sprinkler
from tests.fakes import FakeSampler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cases_with_models


@st.composite
def models_with_rows(draw):
    """A model, rows that may be impossible, and each row's weights by enumeration."""
    case, model = draw(cases_with_models())
    values = {v: st.integers(0, size - 1) for v, size in enumerate(case.cardinalities)}
    always = {v: values.pop(v) for v in case.evidence}
    rows = draw(st.lists(st.fixed_dictionaries(always, optional=values), max_size=4))
    rows = [case.evidence, *rows]
    return case, model, rows, [enumerate_weights(case._replace(evidence=row)) for row in rows]


def frame_of(rows):
    return pd.DataFrame(rows, index=range(len(rows)))


@given(models_with_rows(), st.data())
def test_probabilities_and_states_equal_enumeration(example, data):
    case, model, rows, weights = example
    possible = [(row, own) for row, own in zip(rows, weights, strict=True) if own.any()]
    targets = data.draw(st.lists(st.sampled_from(model.variables), min_size=1, unique=True))
    inference, frame = ExactInference(model), frame_of([row for row, _ in possible])
    found = inference.predict_probability(frame, variables=targets).to_numpy()
    likeliest = inference.predict(frame, variables=targets)
    best = inference.predict(frame)[list(model.variables)].to_numpy()

    def without_targets(row):
        others = {variable: row[variable] for variable in row.keys() - targets}
        return enumerate_weights(case._replace(evidence=others))

    for index, (row, own) in enumerate(possible):
        assert own[tuple(best[index])] == pytest.approx(own.max())
        chances = [marginal(without_targets(row), target) for target in targets]
        assert found[index] == pytest.approx(np.concatenate(chances))
        for target, of_target in zip(targets, chances, strict=True):
            assert of_target[likeliest[target][index]] == pytest.approx(of_target.max())
    if not all(without_targets(row).any() for row in rows):
        with pytest.raises(ImpossibleEvidenceError):
            inference.predict_probability(frame_of(rows), variables=targets)


def test_a_named_target_is_not_read_but_an_unnamed_one_is():
    inference = ExactInference(sprinkler())
    frame = pd.DataFrame({"wet": "yes", "rain": ["yes", None, "unheard of"]})
    named = inference.predict_probability(frame, variables=["rain"])
    assert named["rain_yes"].tolist() == pytest.approx([0.1714 / 0.3874] * 3)
    unnamed = inference.predict_probability(frame[:2])
    assert unnamed["rain_yes"].tolist() == pytest.approx([1, 0.1714 / 0.3874])


@given(models_with_rows())
def test_likelihoods_equal_enumeration(example):
    case, model, rows, weights = example
    z = enumerate_weights(case._replace(evidence={})).sum()
    found = ExactInference(model).log_likelihood(frame_of(rows))
    assert np.exp(found).tolist() == pytest.approx([own.sum() / z for own in weights])
    assert (found == -np.inf).tolist() == [not own.any() for own in weights]
    assert found.attrs == {"exact": True}


@settings(max_examples=30)
@given(models_with_rows())
def test_counts_equal_enumeration(example):
    case, model, rows, weights = example
    inference = ExactInference(model)
    batch = Rows.listed(rows)._replace(weights=1.0 + np.arange(len(rows)))
    question = CountsQuestion(len(model.factors.log_table))
    found = execute(question, inference._prior.undirected(), batch, inference._strategy, FIXED_WORK)
    expected = sum(
        weight * np.concatenate([marginal(own, *scope).ravel() for scope in case.scopes])
        for weight, own in zip(batch.weights, weights, strict=True)
        if own.any()
    )
    assert found.counts == pytest.approx(expected)


def test_errors_have_a_column_for_each_target():
    frame = pd.DataFrame({0: [0, 1, 0], 5: [None, 1, None]}, index=list("abc"))
    exact = ExactInference(grid(3)).predict_probability(frame, variables=[5, 2], error=True)
    assert exact.columns.tolist() == ["5_0", "5_1", "2_0", "2_1", "5_error", "2_error"]
    assert not exact[["5_error", "2_error"]].to_numpy().any()
    with pytest.raises(NotImplementedError, match="no estimate of its error"):
        LoopyBPInference(grid(3)).predict_probability(frame, error=True)


@pytest.mark.usefixtures("nothing_is_cheap")
@pytest.mark.filterwarnings("error::pgmgnn.AccuracyWarning")
def test_approximate_rows_carry_their_errors_and_equal_rows_are_solved_once():
    sampler, frame = FakeSampler(error=0.2), pd.DataFrame({0: [0, 1, 0], 5: [None, 1, None]})
    found = sampler.engine(grid(3)).predict_probability(frame, error=True)
    assert found["5_error"].tolist() == [0.2, 0, 0.2]
    assert len(sampler.calls) == 2
    with pytest.warns(AccuracyWarning, match="log-likelihoods may be off by 0.5"):
        likelihoods = sampler.engine(grid(3)).log_likelihood(frame)
    assert likelihoods.attrs["exact"] is False
    assert likelihoods.attrs["error"] == [0.5] * 3
    assert len(pd.concat([likelihoods, likelihoods[:1] + 1])) == 4


def test_bad_arguments_are_named():
    inference, frame = ExactInference(sprinkler()), pd.DataFrame({"wet": ["yes"]})
    with pytest.raises(ValueError, match="max_error needs variables"):
        inference.predict(frame, max_error=0.1)
    for bad in 0, -1, "0.1", float("nan"):
        with pytest.raises(ValueError, match="max_error must be"):
            inference.predict_probability(frame, max_error=bad)
    with pytest.raises(ValueError, match="at least one"):
        inference.predict(frame, variables=[])
    with pytest.raises(ValueError, match="did you mean 'rain'"):
        inference.predict(frame, variables=["Rain"])


def test_wide_factors_are_summed_out_of_each_row():
    strengths = np.linspace(0.1, 0.9, 14)
    tables = [*[np.log([0.9, 0.1])] * 14, NoisyOr(strengths, leak=0.05)]
    model = FactorModel.from_factors([2] * 15, [*([v] for v in range(14)), range(15)], tables)
    inference = ExactInference(model)
    frame = pd.DataFrame({14: [0, 1, 1], 13: [None, None, 0]})
    off = 0.95 * np.prod(1 - 0.1 * strengths)
    assert np.exp(inference.log_likelihood(frame)[:2]).tolist() == pytest.approx([off, 1 - off])
    assert inference.predict(frame).drop(columns=14).sum(axis=1).tolist() == [0, 1, 1]


def test_working_memory_does_not_grow_with_the_frame(monkeypatch):
    monkeypatch.setattr("pgmgnn.engines.frames._BLOCK_NUMBERS", 2**14)
    inference = ExactInference(random_network(20))
    frame = with_gaps(inference.sample(40_000), 0.3)
    expected = inference.predict_probability(frame[-5:], variables=[0])
    tracemalloc.start()
    found = inference.predict_probability(frame, variables=[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found[-5:].to_numpy() == pytest.approx(expected.to_numpy())
    assert peak < frame.memory_usage().sum() / 2


class TestBeliefPropagationInLanes:
    @pytest.mark.parametrize("options", [{}, {"max_iterations": 5, "tolerance": 0, "damping": 0.2}])
    def test_each_row_gets_what_it_would_alone(self, options):
        model = grid(5, 0.4, states=3)
        frame = with_gaps(ExactInference(model).sample(40)[[0, 7, 12, 24]], 0.4)
        rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
        inference = LoopyBPInference(model, **options)
        for row, together in zip(rows, inference.batch_marginals(rows), strict=True):
            alone = inference.marginals(row)
            assert flat(together) == pytest.approx(flat(alone), abs=0.02 if options else 1e-4)
            assert (together.converged, together.error) == (alone.converged, None)
            assert options or together.log_z == pytest.approx(alone.log_z, abs=1e-3)

    def test_nested_scopes_are_merged(self):
        model = layered_noisy_or([8, 60], parents=2)
        frame = ExactInference(model).sample(20)[list(range(8, 68))]
        inference = LoopyBPInference(model)
        together = inference.predict_probability(frame, variables=[0])["0_1"]
        alone = [inference.marginals(row)[0][1] for row in frame.to_dict("records")]
        assert together.tolist() == pytest.approx(alone, abs=1e-4)

    def test_rows_with_zeros_or_underflow_are_solved_apart(self):
        edges = [[0, 1], [1, 2], [2, 3], [3, 4]]
        copy, nearly = np.where(np.eye(4), 0, -np.inf), np.where(np.eye(4), 0, -200.0)
        model = FactorModel.pairwise(np.zeros((5, 4)), edges, [copy, copy, nearly, nearly])
        rows = [{0: a, 4: b} for a in range(4) for b in range(4)] + [{0: 1}]
        inference = LoopyBPInference(model)
        for row, result in zip(rows, inference.batch_marginals(rows), strict=True):
            assert flat(result) == pytest.approx(flat(inference.marginals(row)), rel=1e-4, abs=0)
        with pytest.raises(ImpossibleEvidenceError, match="index 17"):
            inference.batch_marginals([*rows, {0: 1, 2: 0}])


@pytest.mark.usefixtures("nothing_is_cheap")
class TestGuidedSampling:
    @pytest.mark.parametrize("max_error", [0.01, 0.04])
    def test_its_errors_hold_at_the_stop(self, max_error):
        model = layered_noisy_or([8, 8, 14], parents=3)
        exact, sampler = ExactInference(model), FakeSampler(error=0)
        frame = with_gaps(exact.sample(80)[list(range(16, 30))], 0.2)
        rows = [row.dropna().to_dict() for _, row in frame.iterrows()]
        results = sampler.engine(model).batch_marginals(rows, max_error=max_error)
        assert np.mean([result.method == "importance" for result in results]) > 0.9
        pairs = list(zip(results, exact.batch_marginals(rows), strict=True))
        misses = np.array([[abs(a[v] - b[v]).max() for v in range(16)] for a, b in pairs])
        errors = np.array([[result.error[v] for v in range(16)] for result in results])
        assert errors.max() <= max_error
        assert (misses <= errors).mean() > 0.88
        assert errors.mean() < 4 * misses.mean()
        assert np.mean([abs(a.log_z - b.log_z) <= a.log_z_error for a, b in pairs]) > 0.88

    @pytest.mark.parametrize("states", [2, 4])
    def test_modes_that_bp_cannot_weigh_go_to_the_sampler(self, states):
        size = 8
        edges = np.stack(np.triu_indices(size, 1), axis=1)
        unary = np.random.default_rng(0).normal(0, 0.2, (size, states))
        tables = [3.0 * np.eye(states)] * len(edges) + [0.2 * np.eye(states)] * 5
        leaves = [[v, size + v] for v in range(5)]
        model = FactorModel.pairwise(np.r_[unary, unary[:5]], [*edges, *leaves], tables)
        rows = [dict(enumerate(row, size)) for row in np.ndindex(*[2] * 5)]
        results = FakeSampler(error=0).engine(model).batch_marginals(rows, max_error=0.05)
        for result, truth in zip(results, ExactInference(model).batch_marginals(rows), strict=True):
            assert abs(flat(result) - flat(truth)).max() <= 0.05

    def test_a_short_limit_still_answers_every_row(self):
        model = layered_noisy_or([8, 30], parents=3)
        sampler, frame = FakeSampler(), ExactInference(model).sample(60)[list(range(8, 38))]
        found = sampler.engine(model).predict_probability(frame, time_limit=0, error=True)
        truth = ExactInference(model).predict_probability(frame)
        assert not sampler.calls
        assert found["0_error"].min() > 0.1
        assert abs(found[truth.columns] - truth).to_numpy().mean() < 0.03
        with pytest.warns(AccuracyWarning, match="may be off"):
            sampler.engine(model).predict_probability(frame, time_limit=0)
        with pytest.warns(AccuracyWarning, match="only guesses"):
            guesses = sampler.engine(model).predict(frame, time_limit=0)
        assert (guesses == ExactInference(model).predict(frame)).to_numpy().mean() > 0.98


def test_a_row_too_wide_for_the_shared_plan_is_planned_alone(costs):
    model = grid(7)
    frame = with_gaps(ExactInference(model).sample(20), 0.2)
    frame.iloc[3, 1:] = None
    expected = AutoInference(model).predict_probability(frame)
    costs(work_per_row=1000)
    pd.testing.assert_frame_equal(AutoInference(model).predict_probability(frame), expected)
