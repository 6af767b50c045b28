"""Learning a dynamic network from runs."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from pgmpy.models import DynamicBayesianNetwork

from benchmarks.streams import hidden_markov_model, network_of
from pgmgnn import (
    ExactInference,
    FactorModel,
    ImpossibleEvidenceError,
    TooLargeError,
    learn_parameters,
)
from pgmgnn.costs import COSTS
from pgmgnn.engines.runs import Runs, StepTable
from pgmgnn.learning import runs
from pgmgnn.learning.data import Data
from pgmgnn.runtime.budget import FIXED_WORK
from tests.engines.test_streams import networks

PUMP = {
    (("pump", 0),): [0.5, 0.5],
    (("pump", 1), ("pump", 0)): [[0.6, 0.3], [0.4, 0.7]],
    (("hum", 0), ("pump", 0)): [[0.7, 0.2], [0.3, 0.8]],
}
RUNS = [
    pd.DataFrame({"pump": [0, 0, 0, 1], "hum": [1, 0, 0, 1]}),
    pd.DataFrame({"pump": [0], "hum": [1]}),
    pd.DataFrame({"pump": [1, 0, 1], "hum": [0, 0, 1]}),
]
ROWS = pd.DataFrame([run.unstack().to_dict() for run in RUNS])


@pytest.mark.parametrize(
    "frame", [RUNS, ROWS, pd.concat(RUNS, keys=list("abc"))], ids=["list", "rows", "two levels"]
)
@pytest.mark.parametrize("has_tables", [True, False])
def test_runs_of_unequal_length_give_the_counted_frequencies(frame, has_tables):
    network = network_of(PUMP)
    if not has_tables:
        network.cpds.clear()
    learned = learn_parameters(network, frame, l2=0)
    assert type(learned) is DynamicBayesianNetwork
    assert learned.check_model()
    chances = {tuple(cpd.variable): cpd.values[1] for cpd in learned.cpds}
    assert chances.keys() == {("pump", 0), ("pump", 1), ("hum", 0)}
    assert chances["pump", 0] == pytest.approx(1 / 3)
    assert chances["pump", 1] == pytest.approx([2 / 4, 0])
    assert chances["hum", 0] == pytest.approx([2 / 5, 2 / 3])


def test_an_unrolled_network_keeps_one_emission_table():
    learned = learn_parameters(FactorModel.from_pgmpy(network_of(PUMP), steps=4), ROWS, l2=0)
    for step in range(4):
        hum = ExactInference(learned).query([("hum", step)], {("pump", step): 0})
        assert hum.values[1] == pytest.approx(2 / 5)


@settings(max_examples=25)
@given(networks())
def test_the_dense_form_counts_as_the_unrolled_network_does(case):
    network = case[0]
    inference = ExactInference(network)
    frame = ExactInference(FactorModel.from_pgmpy(network, steps=5)).sample(12)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.6)
    own = Runs.of(inference._template, StepTable.of(frame))
    own = own.take(np.flatnonzero(own.lengths))
    log_table = inference._template.two_slices.factors.log_table
    dense = runs.data_of_runs(own, inference._strategy, FIXED_WORK)
    terms = runs.unrolled_terms(own, FIXED_WORK)
    unrolled = Data(terms, dense.size, dense.is_seen, False, inference._strategy)
    direction = np.random.default_rng(1).normal(size=len(log_table))

    slopes = []
    for data in dense, unrolled:
        counts = data.exact_counts(log_table, FIXED_WORK)
        assert counts.log_score == pytest.approx(inference.log_likelihood(frame).sum())
        # They count barren variables differently, which changes no slope along the simplex.
        slopes.append(on_the_simplex(inference._template, counts.entries) @ direction)
    assert slopes[0] == pytest.approx(slopes[1], abs=1e-8)


def on_the_simplex(template, counts):
    tables = template.two_slices.factors.one_per_table()[0]
    of_counts = tables._replace(log_table=counts)
    return np.concatenate(
        [
            (own - np.exp(table) * own.sum(axis=0)).ravel()
            for (_, table), (_, own) in zip(tables.tables(), of_counts.tables(), strict=True)
        ]
    )


@pytest.mark.parametrize("most_dense", [2**19, 0])
def test_hidden_states_that_begin_alike_are_told_apart(most_dense, monkeypatch):
    monkeypatch.setattr(COSTS, "most_dense_learning", most_dense)
    sticky = [[0.9, 0.1], [0.1, 0.9]]
    truth = network_of(PUMP | {(("pump", 1), ("pump", 0)): sticky})
    frame = ExactInference(FactorModel.from_pgmpy(truth, steps=16)).sample(150)
    frame = frame[[("hum", step) for step in range(16)]]
    alike = {(("pump", 1), ("pump", 0)): sticky, (("hum", 0), ("pump", 0)): np.full((2, 2), 0.5)}
    learned = learn_parameters(network_of(PUMP | alike), frame)
    scores = [ExactInference(one).log_likelihood(frame).sum() for one in (truth, learned)]
    assert scores[0] < scores[1] < scores[0] + 10


def test_a_state_that_underflows_is_still_counted():
    network = network_of(
        {
            (("coin", 0),): [0.5, 0.5],
            (("coin", 1), ("coin", 0)): np.eye(2),
            (("y", 0), ("coin", 0)): [[1 - 1e-150, 1e-100], [1e-150, 1]],
        }
    )
    learned = learn_parameters(network, pd.DataFrame({"y": [0] * 4 + [1] * 4}), l2=0)
    assert learned.cpds[0].values == pytest.approx([0, 1])


def test_refusals():
    network = hidden_markov_model(2, 2)
    network.cpds[1].values = np.eye(2)
    with pytest.raises(ImpossibleEvidenceError, match=r"row \(1, 2\) has probability zero"):
        learn_parameters(network, [pd.DataFrame({"x": [0]}), pd.DataFrame({"x": [1, 1, 0]})])
    with pytest.raises(ValueError, match=r"row \(0, 1\), column 'y'"):
        learn_parameters(network, pd.DataFrame([[0, 5]], columns=[("y", 0), ("y", 1)]))
    with pytest.raises(ValueError, match=r"'x' is no \(name, step\)"):
        learn_parameters(network, pd.DataFrame([[0, 1]], columns=[("y", 0), "x"]))
    with pytest.raises(ValueError, match="no observed cell"):
        learn_parameters(network, [])


def forms_of_runs():
    """Six runs with empty cells and empty steps, some of them first, in every form."""
    random = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([list("uvwxyz"), range(9)], names=["run", "step"])
    is_on = (random.random(54) < 0.3).cumsum() % 2
    cells = {
        "pump": pd.Categorical.from_codes(is_on, ["off", "on", "broken"]),
        "hum": np.where(random.random(54) < 0.2, 1 - is_on, is_on),
    }
    whole = pd.DataFrame(cells, index).mask(random.random((54, 2)) < 0.45)
    sparse = whole.dropna(how="all")
    shuffled = sparse.sample(frac=1, random_state=0)
    wide = pd.DataFrame(
        {(name, step): whole[name].xs(step, level=1) for name in whole for step in range(9)}
    )
    return {
        "whole": whole,
        "sparse": sparse,
        "shuffled": shuffled,
        "step first": shuffled.swaplevel(),
        "unnamed": shuffled.rename_axis([None, None]),
        "float steps": shuffled.rename(index=float, level=1),
        "wide": wide.iloc[:, ::-1],
        "list": [run.reset_index(drop=True) for _, run in whole.groupby("run")],
        "list of groups": [run for _, run in shuffled.groupby("run")],
        "list by step": [shuffled.loc[run] for run in "uvwxyz"],
    }


FORMS = forms_of_runs()
GRAPH = DynamicBayesianNetwork([(("pump", 0), ("hum", 0)), (("pump", 0), ("pump", 1))])


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_runs_gives_the_same_model_and_scores(form):
    expected = learn_parameters(GRAPH, FORMS["whole"])
    learned = learn_parameters(GRAPH, FORMS[form])
    for own, other in zip(learned.cpds, expected.cpds, strict=True):
        assert own.state_names == other.state_names
        assert own.values == pytest.approx(other.values, abs=1e-6)
    assert learned.cpds[0].state_names["pump", 0] == ["off", "on", "broken"]

    inference = ExactInference(expected)
    by_stream = []
    for run in FORMS["list"]:
        stream = inference.stream()
        for _, step in run.iterrows():
            stream.update(step.dropna().to_dict())
        by_stream.append(stream.log_likelihood)
    scores = inference.log_likelihood(FORMS[form]).sort_index()
    assert scores.tolist() == pytest.approx(by_stream)
    assert scores.index.tolist() == list(range(6) if "list" in form else "uvwxyz")
    assert scores.attrs["exact"]


def test_runs_with_their_own_categories_share_them():
    own = [pd.DataFrame({"pump": one}, dtype="category") for one in (["on"], ["off", "off"])]
    assert learn_parameters(GRAPH, own).cpds[0].state_names["pump", 0] == ["off", "on"]


def test_an_empty_run_scores_zero_and_an_impossible_one_does_not_stop_the_others():
    network = network_of(PUMP | {(("pump", 1), ("pump", 0)): np.eye(2)})
    own = [pd.DataFrame({"pump": steps}) for steps in ([], [0, 1], [1] * 40, [None])]
    scores = ExactInference(network).log_likelihood(own)
    assert scores.tolist() == pytest.approx([0, -np.inf, np.log(0.5), 0])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([0, 0], "run 'a' has two rows for step 0"),
        ([0, -1], "whole number, 0 or more, not -1"),
        ([0, 0.5], "not 0.5"),
        (pd.date_range("2020", periods=2), "not 2020.*cumcount"),
        ([0, 10**12], "past the limit"),
    ],
)
def test_an_index_that_gives_no_steps_is_refused(steps, message):
    frame = pd.DataFrame({"pump": [0, 1]}, pd.MultiIndex.from_arrays([["a", "a"], steps]))
    with pytest.raises((ValueError, TooLargeError), match=message):
        learn_parameters(GRAPH, frame)
