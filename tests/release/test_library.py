"""A program written against release 0.1.0. It uses public names only, and must keep passing."""

import gzip
import inspect
import json
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import safetensors
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import Inference
from pgmpy.models import DiscreteMarkovNetwork, FactorGraph, JunctionTree
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

from pgmgnn import (
    Assignment,
    AutoInference,
    Checkpoint,
    ConvergenceWarning,
    ExactInference,
    FactorModel,
    GNNInference,
    ImpossibleEvidenceError,
    InvalidModelError,
    LoopyBPInference,
    Marginals,
    MPLPInference,
    TooLargeError,
    TRWInference,
    VMPNNInference,
    fit,
    ising_model,
    read_evidence,
    read_uai,
    to_pyg,
    write_uai,
)
from tests.release.models import STATES, STORED, clique, factor, garden, joint, likeliest, marginal

MODEL = clique()
EVIDENCE = {"c": "on"}
VIRTUAL = [factor("a", [0.1, 0.9])]
TRUTH = joint(MODEL, EVIDENCE, VIRTUAL)

_ITERATION = {"max_iterations": 1000, "tolerance": 1e-8}
DEFAULTS = {
    GNNInference: {"checkpoint": "general", "device": "cpu", "replicas": None},
    VMPNNInference: {"checkpoint": "general-map", "device": "cpu"},
    LoopyBPInference: _ITERATION | {"damping": 0.5, "device": "cpu"},
    TRWInference: _ITERATION | {"damping": 0.5, "device": "cpu", "factor_weight": None},
    MPLPInference: _ITERATION,
    ExactInference: {"memory_limit": 4 * 2**30},
    AutoInference: {"memory_limit": 2**30, "device": "cpu"},
}
# How far from the truth each engine that has marginals may be.
TOLERANCE = {
    GNNInference: 0.03,
    LoopyBPInference: 0.01,
    TRWInference: 0.05,
    ExactInference: 1e-9,
    AutoInference: 1e-9,
}
every_engine = pytest.mark.parametrize("engine", DEFAULTS)
every_summing_engine = pytest.mark.parametrize("engine", TOLERANCE)


@pytest.fixture(params=["by position", "by keyword"])
def call(request):
    def call(function, /, **arguments):
        if request.param == "by position":
            return function(*arguments.values())
        return function(**arguments)

    return call


def assert_marginals(result, table, tolerance=1e-9):
    assert set(result) == set(STATES)
    for variable in STATES:
        assert result[variable] == pytest.approx(marginal(table, variable), abs=tolerance)


@every_engine
def test_an_engine_takes_its_options(engine):
    parameters = inspect.signature(engine).parameters
    assert {name: parameters[name].default for name in DEFAULTS[engine]} == DEFAULTS[engine]
    infer = engine(model=MODEL, **DEFAULTS[engine])
    assert isinstance(infer, Inference)
    assert infer.model is MODEL
    assert set(infer.variables) == set(STATES)
    assert infer.map_query() == likeliest(joint(MODEL))


@every_engine
def test_an_engine_makes_one_for_another_model(engine, call):
    other = call(engine(MODEL), model=garden())
    assert type(other) is engine
    assert other.map_query(evidence={"grass": "wet"}) == {"rain": "yes"}


@every_summing_engine
def test_query(engine, call):
    infer, tolerance = engine(MODEL), TOLERANCE[engine]
    asked = {"variables": ["e", "a"], "evidence": EVIDENCE, "virtual_evidence": VIRTUAL}
    together = call(infer.query, **asked)
    assert isinstance(together, DiscreteFactor)
    assert together.variables == ["e", "a"]
    assert together.state_names == {"e": STATES["e"], "a": STATES["a"]}
    assert together.values == pytest.approx(marginal(TRUTH, "ea"), abs=tolerance)

    apart = call(infer.query, **asked, joint=False, show_progress=False)
    assert list(apart) == ["e", "a"]
    for variable, one in apart.items():
        assert one.values == pytest.approx(marginal(TRUTH, variable), abs=tolerance)


@every_engine
def test_map_query(engine, call):
    rest = {"evidence": EVIDENCE, "virtual_evidence": VIRTUAL, "show_progress": False}
    infer = engine(MODEL)
    assert call(infer.map_query, variables=None, **rest) == likeliest(TRUTH, "abde")
    if engine in TOLERANCE:
        assert call(infer.map_query, variables=["e", "a"], **rest) == likeliest(TRUTH, "ea")


@every_summing_engine
def test_marginals(engine, call):
    result = call(engine(MODEL).marginals, evidence=EVIDENCE, virtual_evidence=VIRTUAL)
    assert isinstance(result, Marginals)
    assert_marginals(result, TRUTH, TOLERANCE[engine])
    assert result.log_z == pytest.approx(np.log(TRUTH.sum()), abs=3 * TOLERANCE[engine])
    assert result.exact is (engine in (ExactInference, AutoInference, GNNInference))
    if result.exact:
        assert_marginals(result, TRUTH, TOLERANCE[ExactInference])
    assert result.converged is True
    names = {LoopyBPInference: "bp", TRWInference: "trw"}
    assert names.get(engine, "exact") in result.method


@every_summing_engine
def test_batch_marginals(engine, call):
    infer, other = engine(MODEL), clique(seed=1)
    for evidence, models, tables in [
        ([EVIDENCE, None], None, [joint(MODEL, EVIDENCE), joint(MODEL)]),
        (None, [other, MODEL], [joint(other), joint(MODEL)]),
        ([EVIDENCE, {}], [other, MODEL], [joint(other, EVIDENCE), joint(MODEL)]),
    ]:
        results = call(infer.batch_marginals, evidence=evidence, models=models, show_progress=False)
        for result, table in zip(results, tables, strict=True):
            assert_marginals(result, table, TOLERANCE[engine])


@every_engine
def test_mpe(engine, call):
    infer, given = engine(MODEL), {"evidence": EVIDENCE, "virtual_evidence": VIRTUAL}
    best = call(infer.mpe, **given, time_limit=0.05, polish=True)
    assert isinstance(best, Assignment)
    assert dict(best) == likeliest(TRUTH)
    assert best.log_score == pytest.approx(np.log(TRUTH.max()))
    assert best.converged is True
    assert isinstance(best.method, str)
    if engine in (ExactInference, AutoInference):
        assert best.exact is True
    if engine in (ExactInference, AutoInference, MPLPInference) or best.upper_bound is not None:
        assert best.upper_bound >= best.log_score

    rough = call(infer.mpe, **given, time_limit=None, polish=False)
    entry = TRUTH[tuple(names.index(rough[variable]) for variable, names in STATES.items())]
    assert rough.log_score == pytest.approx(np.log(entry))


FRAME = pd.DataFrame({"c": ["on", "off"], "b": [None, "high"]}, index=[7, 3])
ROW_TABLES = {7: joint(MODEL, {"c": "on"}), 3: joint(MODEL, {"c": "off", "b": "high"})}


@every_engine
def test_predict(engine, call):
    filled = call(engine(MODEL).predict, frame=FRAME, show_progress=False)
    assert list(filled.columns[:2]) == ["c", "b"]
    assert filled.to_dict("index") == {row: likeliest(table) for row, table in ROW_TABLES.items()}


@every_summing_engine
def test_predict_probability(engine, call):
    answer = call(engine(MODEL).predict_probability, frame=FRAME, show_progress=False)
    for row, table in ROW_TABLES.items():
        expected = {
            f"{variable}_{state}": probability
            for variable in "abde"
            for state, probability in zip(STATES[variable], marginal(table, variable), strict=True)
        }
        assert answer.loc[row].to_dict() == pytest.approx(expected, abs=TOLERANCE[engine])


def test_every_type_of_model():
    factors = MODEL.get_factors()
    graph, tree = FactorGraph(), JunctionTree()
    graph.add_edges_from((variable, one) for one in factors for variable in one.variables)
    graph.add_factors(*factors)
    tree.add_node(tuple(STATES))
    tree.add_factors(factor(STATES, joint(MODEL)))
    for model in (MODEL, graph, tree, FactorModel.from_pgmpy(MODEL)):
        assert_marginals(ExactInference(model).marginals(), joint(MODEL))

    result = ExactInference(garden()).marginals({"grass": "wet"})
    assert result["rain"] == pytest.approx([0.4, 0.6])
    assert result.log_z == pytest.approx(np.log(0.3))


def test_virtual_evidence_as_a_cpd():
    cpd = TabularCPD("a", 2, [[0.1], [0.9]], state_names={"a": STATES["a"]})
    assert_marginals(ExactInference(MODEL).marginals(EVIDENCE, [cpd]), TRUTH)


@pytest.mark.parametrize("engine", [LoopyBPInference, TRWInference, MPLPInference])
def test_max_iterations_and_tolerance(engine):
    model = ising_model("complete", 8, seed=0)
    with pytest.warns(ConvergenceWarning):
        assert engine(model, max_iterations=1, tolerance=1e-12).mpe().converged is False
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        engine(model, max_iterations=1, tolerance=0).mpe()


@pytest.mark.parametrize("engine", [LoopyBPInference, TRWInference])
def test_damping_slows_the_messages(engine):
    settled = engine(MODEL).marginals()["e"]
    light, heavy = (
        engine(MODEL, max_iterations=3, damping=damping, tolerance=0).marginals()["e"]
        for damping in (0.1, 0.9)
    )
    assert abs(light - settled).max() < abs(heavy - settled).max()


def test_trw_bounds_log_z_and_is_bp_at_weight_one():
    assert TRWInference(MODEL).marginals().log_z > np.log(joint(MODEL).sum())
    bethe = LoopyBPInference(MODEL).marginals().log_z
    assert TRWInference(MODEL, factor_weight=1.0).marginals().log_z == pytest.approx(bethe)


def sampled(**options):
    """The error stated for a model too wide to eliminate at once, after checking the answer."""
    model = ising_model("complete", 16, seed=0)
    result, truth = GNNInference(model, **options).marginals(), ExactInference(model).marginals()
    assert not result.exact
    for variable in truth:
        assert result[variable] == pytest.approx(truth[variable], abs=3 * result.error[variable])
    return np.mean(list(result.error.values()))


def test_replicas():
    assert sampled(replicas=20) < sampled(replicas=2)


def test_memory_limit():
    model = ising_model("complete", 18, seed=0)
    with pytest.raises(TooLargeError):
        ExactInference(model, memory_limit=10_000).marginals()
    infer = AutoInference(MODEL, memory_limit=10_000)(model)
    result = infer.marginals()
    assert result.exact is False
    assert "gnn" in result.method
    assert infer.mpe().log_score == pytest.approx(ExactInference(model).mpe().log_score)


@pytest.mark.parametrize(
    "variant",
    ["variable-gru", "variable-lstm", "message-gru", "message-lstm", "message-attention"],
)
def test_a_gated_checkpoint(variant):
    model = ising_model("wheel", 9, seed=0)
    result = GNNInference(model, checkpoint=f"ising-{variant}").marginals({0: 1})
    truth = ExactInference(model).marginals({0: 1})
    assert result.log_z is None
    for variable in truth:
        assert result[variable] == pytest.approx(truth[variable], abs=0.1)


def test_the_vmpnn_checkpoint():
    model = FactorModel.pairwise([[0, 0.1], [0, 0], [0, 0]], [[0, 1], [1, 2]], [[0, 1], [1, 0]])
    best = VMPNNInference(model, checkpoint="ising-vmpnn").mpe(polish=False)
    assert dict(best) == {0: 1, 1: 0, 2: 1}


def test_results_are_read_only_mappings():
    infer = ExactInference(garden())
    for result in (infer.marginals({"grass": "wet"}), infer.mpe({"grass": "wet"})):
        assert (list(result), len(result)) == (["rain", "grass"], 2)
        assert "rain" in result
        assert result.get("snow") is None
        with pytest.raises(TypeError):
            result["rain"] = None


def test_marginals_as_a_frame_and_a_plot(call):
    result = ExactInference(garden()).marginals()
    assert result.to_frame().to_dict("list") == {
        "variable": ["rain", "rain", "grass", "grass"],
        "state": ["no", "yes", "dry", "wet"],
        "probability": pytest.approx([0.8, 0.2, 0.7, 0.3]),
    }
    _, ax = plt.subplots()
    assert call(result.plot, variables=["grass"], ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == ["grass"]
    assert [label.get_text() for label in result.plot().get_yticklabels()] == ["rain", "grass"]
    plt.close("all")


def test_from_pgmpy_and_back(call):
    model = call(FactorModel.from_pgmpy, model=MODEL)
    assert sorted(model.variables) == list(STATES)
    assert list(call(model.states, variable="b")) == STATES["b"]
    table = joint(MODEL)
    assert call(model.log_score, assignment=likeliest(table)) == pytest.approx(np.log(table.max()))
    back = model.to_pgmpy()
    assert isinstance(back, DiscreteMarkovNetwork)
    assert joint(back) / joint(back).sum() == pytest.approx(table / table.sum())


def with_a_zero():
    return FactorModel.from_factors([2, 3], [[1], [0, 1]], [[0, 1, 2], [3, -np.inf, 4, 5, 6, 7]])


def test_from_factors(call):
    tables = [[0, 1, 2], [[3, -np.inf, 4], [5, 6, 7]]]
    shaped = call(
        FactorModel.from_factors, cardinalities=[2, 3], scopes=[[1], [0, 1]], log_tables=tables
    )
    for model in (shaped, with_a_zero()):
        assert (list(model.variables), list(model.states(1))) == ([0, 1], [0, 1, 2])
        scores = [model.log_score({0: first, 1: second}) for first, second in np.ndindex(2, 3)]
        assert scores == pytest.approx([3, -np.inf, 6, 5, 7, 9])


def test_pairwise(call):
    table = np.array([[0, 10], [20, 30]])
    graph = {"unary": [[0, 1], [0, 2], [0, 4]], "edges": [[0, 1], [2, 1]]}
    for pairwise, score in [(table, 1 + 20 + 0), ([table, table + 100], 1 + 20 + 100)]:
        model = call(FactorModel.pairwise, **graph, pairwise=pairwise)
        assert model.log_score({0: 1, 1: 0, 2: 0}) == pytest.approx(score)


EDGES_AT_9 = {
    "star": 8,
    "binary_tree": 8,
    "path": 8,
    "cycle": 9,
    "ladder": 11,
    "grid": 12,
    "circular_ladder": 13,
    "barbell": 14,
    "lollipop": 9,
    "wheel": 16,
    "bipartite": 20,
    "tripartite": 27,
    "complete": 36,
}


def test_ising_model(call):
    assert {name: len(ising_model(name, 9).edges) for name in EDGES_AT_9} == EDGES_AT_9
    model = call(ising_model, structure="grid", n=9, seed=4)
    assert isinstance(model, DiscreteMarkovNetwork)
    assert ExactInference(model).marginals().log_z == pytest.approx(12.46046618)


def test_uai_files(call, tmp_path):
    path = tmp_path / "model.uai"
    call(write_uai, model=with_a_zero(), path=path)
    kind, *numbers = path.read_text().split()
    assert kind == "MARKOV"
    tables = [3, *np.exp([0, 1, 2]), 6, *np.exp([3, -np.inf, 4, 5, 6, 7])]
    assert list(map(float, numbers)) == pytest.approx([2, 2, 3, 2, 1, 1, 2, 0, 1, *tables])
    assert call(read_uai, path=path).log_score({0: 1, 1: 2}) == pytest.approx(9)

    write_uai(garden(), zipped := f"{path}.gz")
    with gzip.open(zipped, "rt") as file:
        assert file.readline() == "MARKOV\n"
    assert ExactInference(read_uai(zipped)).marginals()[1] == pytest.approx([0.7, 0.3])

    for text, evidence in [("2 0 1 3 2", {0: 1, 3: 2}), ("1\n1 4 0", {4: 0}), ("", {})]:
        path.write_text(text)
        assert call(read_evidence, path=path) == evidence


def test_the_factor_mapping():
    graph = to_pyg(with_a_zero())
    assert isinstance(graph, Data)
    expected = {
        "x": [[2, 0], [3, 0], [0, 1], [0, 2]],
        "edge_index": [[1, 0, 1, 2, 3, 3], [2, 3, 3, 1, 0, 1]],
        "cardinality": [2, 3],
        "arity": [1, 2],
        "state_variable": [0, 0, 1, 1, 1],
        "unary": [0, 0, 0, 0, 0],
        "edge_factor": [0, 1, 1],
        "edge_variable": [1, 0, 1],
        "slot_edge": [0, 0, 0, 1, 1, 2, 2, 2],
        "slot_state": [2, 3, 4, 0, 1, 2, 3, 4],
        "is_listed": [True, True, True, True, False, True, True, True, True],
        "log_table": [0, 1, 2, 3, 4, 5, 6, 7],
        "entry_factor": [0, 0, 0, 1, 1, 1, 1, 1],
        "cell_entry": [0, 1, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7],
        "cell_slot": [0, 1, 2, 3, 5, 3, 7, 4, 5, 4, 6, 4, 7],
    }
    assert {name: graph[name].tolist() for name in expected} == expected

    (batch,) = DataLoader([graph, graph], batch_size=2)
    shifts = {"edge_index": 4, "state_variable": 2, "edge_factor": 2, "edge_variable": 2}
    shifts |= {"slot_edge": 3, "slot_state": 5, "entry_factor": 2, "cell_entry": 8, "cell_slot": 8}
    for name, shift in shifts.items():
        assert batch[name].chunk(2, dim=-1)[1].tolist() == (graph[name] + shift).tolist()


def test_the_ising_mappings(call):
    unary = [[-1, 1], [-2, 2], [-3, 3]]
    path = FactorModel.pairwise(unary, [[0, 1], [1, 2]], [[0.5, -0.5], [-0.5, 0.5]])
    messages = [[0, 1, 1, 2], [1, 0, 2, 1]]
    features = [[0.5, 1, 2], [0.5, 2, 1], [0.5, 2, 3], [0.5, 3, 2]]

    graph = call(to_pyg, model=path, mapping="variable")
    assert (graph.x.tolist(), graph.edge_attr.tolist()) == ([[1], [2], [3]], features)
    assert graph.edge_index.tolist() == messages

    graph = call(to_pyg, model=path, mapping="message")
    assert (graph.x.tolist(), graph.bias.tolist()) == (features, [1, 2, 3])
    assert graph.variable_index.tolist() == messages
    assert sorted(graph.edge_index.T.tolist()) == [[0, 2], [3, 1]]
    assert call(to_pyg, model=path, mapping="factor").num_nodes == 3 + 5


def test_a_checkpoint_and_its_file(call, tmp_path):
    stored = call(Checkpoint.load, name_or_path=STORED["marginals"])
    assert (stored.architecture, stored.seed) == ("general", 0)
    assert stored.settings == {"width": 32, "steps": 10}
    assert stored.recipe["name"] == "general"
    assert sum(weight.size for weight in stored.weights.values()) == 40_721

    call(stored.save, path=tmp_path / "copy.safetensors")
    with safetensors.safe_open(tmp_path / "copy.safetensors", "numpy") as file:
        header = json.loads(file.metadata()["pgmgnn"])
        for name, weight in stored.weights.items():
            assert np.array_equal(file.get_tensor(name), weight)
    assert header["format_version"] >= 1
    for field in ("architecture", "settings", "recipe", "seed"):
        assert header[field] == getattr(stored, field)


@pytest.mark.parametrize("name", ["general", "general-map"])
def test_a_checkpoint_is_a_name_a_path_or_an_object(name, tmp_path):
    engine = GNNInference if name == "general" else VMPNNInference
    (loaded := Checkpoint.load(name)).save(path := tmp_path / "copy.safetensors")
    for checkpoint in (name, path, str(path), loaded):
        assert engine(MODEL, checkpoint=checkpoint).map_query() == likeliest(joint(MODEL))


def test_fit_with_its_defaults(tmp_path):
    models = [clique(seed) for seed in range(6)]
    tuned = fit(models, device="cpu", steps=2, run_folder=tmp_path, show_progress=False)
    assert any(tmp_path.iterdir())
    assert sampled(checkpoint=tuned, replicas=8) < 0.05


def test_fit_with_its_arguments(call):
    def quick_fit(*arguments, **options):
        return fit(*arguments, **options, steps=2, show_progress=False)

    models = [clique(seed) for seed in range(6)]
    tuned = call(quick_fit, models=models, task="map", init="general", time_limit=1.0, seed=3)
    assert VMPNNInference(MODEL, checkpoint=tuned).map_query() == likeliest(joint(MODEL))


def test_errors():
    for error in (InvalidModelError, ImpossibleEvidenceError, TooLargeError):
        assert issubclass(error, ValueError)
    assert issubclass(ConvergenceWarning, UserWarning)
    with pytest.raises(InvalidModelError):
        FactorModel.from_factors([2], [[0]], [[0, np.nan]])
    with pytest.raises(ImpossibleEvidenceError):
        ExactInference(with_a_zero()).marginals({0: 0, 1: 1})
    with pytest.raises(ValueError, match="snow"):
        ExactInference(garden()).query(["snow"])
    with pytest.raises(ValueError, match="damping"):
        LoopyBPInference(MODEL, damping=2)
    for engine in (VMPNNInference, MPLPInference):
        with pytest.raises(NotImplementedError, match="GNNInference"):
            engine(MODEL).marginals()
