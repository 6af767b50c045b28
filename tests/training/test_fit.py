from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.nn import GINEConv

from benchmarks.families import ordered_potts
from pgmgnn import (
    AutoInference,
    Checkpoint,
    ExactInference,
    GNNInference,
    VMPNNInference,
    fit,
    ising_model,
)
from pgmgnn.nn import VMPNN, GatedGNN
from pgmgnn.training.loop import seeded
from pgmgnn.training.recipes.run import Run, run_recipe
from tests.builders import grid, sprinkler
from tests.methods.learned.test_gated import coverage
from tests.oracles import mean_error

MODELS = [grid(4, seed=seed) for seed in range(12)]
QUIET = {"show_progress": False}


def potts(count, seed, side=5):
    random = np.random.default_rng(seed)
    return [ordered_potts(random, side) for _ in range(count)]


def judged(models, **options):
    """The mean error of an engine on these models, its results, and the truths."""
    truths = ExactInference(models[0]).batch_marginals(models=models)
    results = GNNInference(models[0], **options).batch_marginals(models=models)
    return np.mean(list(map(mean_error, results, truths))), results, truths


@pytest.fixture(scope="module")
def tuned():
    return fit(potts(120, seed=0), steps=80, **QUIET)


def test_a_short_fit_lowers_the_error_on_new_models_and_calibrates_the_bars(tuned, tmp_path):
    tuned.save(path := tmp_path / "tuned.safetensors")
    fresh = potts(30, seed=1)
    after, results, truths = judged(fresh, checkpoint=path, replicas=0)
    assert after < 0.7 * judged(fresh, replicas=0)[0]
    assert 0.8 < coverage(results, truths) < 0.97


@pytest.mark.parametrize("others", [potts(6, seed=2, side=8), [grid(5, seed=s) for s in range(6)]])
def test_a_model_of_another_size_or_family_gets_a_wider_bar_than_the_shipped_one(tuned, others):
    _, results, truths = judged(others, checkpoint=tuned, replicas=0)
    shipped = GNNInference(others[0], replicas=0).marginals()
    assert all(results[0].error[v] >= min(shipped.error[v], 0.5 - 1e-6) for v in shipped)
    assert coverage(results, truths) > 0.8


def test_a_tuned_network_guides_the_chains_but_ends_no_query(tuned, nothing_is_cheap):
    (model,) = potts(1, seed=3)
    truth = ExactInference(model).marginals()
    alone = GNNInference(model, checkpoint=tuned, replicas=0).marginals()
    assert max(alone.error.values()) < 0.5
    result = AutoInference(model, memory_limit=100, checkpoint=tuned).marginals(max_error=0.5)
    assert "gated" not in result.method
    assert mean_error(GNNInference(model, checkpoint=tuned, replicas=1).marginals(), truth) < 0.05


def test_labels_come_from_the_sampler_where_elimination_is_too_slow(
    nothing_is_cheap, monkeypatch, capsys
):
    monkeypatch.setattr("pgmgnn.training.labelling._LABEL_MEMORY", 100)
    monkeypatch.setattr("pgmgnn.training.labelling._LEAST_SECONDS", 0.01)
    errors = fit(potts(12, seed=0, side=4), init=None, steps=3, **QUIET).recipe["held_back"]
    printed = capsys.readouterr().out
    assert (
        "BP {bp:.4g}, before {before:.4g}, after {after:.4g}, sampler".format(**errors) in printed
    )
    assert "time for one model: BP" in printed


class Stock(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = GINEConv(torch.nn.Linear(6, 1), edge_dim=8)

    def forward(self, graph):
        return self.layer(graph.x, graph.edge_index, graph.edge_attr)[graph.is_state]


@pytest.mark.parametrize("build", [Stock, lambda: GatedGNN(steps=4)])
def test_a_module_comes_back_trained(build):
    with seeded(0):
        module = build()
    fresh = [grid(4, seed=seed) for seed in range(100, 110)]
    before = judged(fresh, network=module)[0]
    assert fit(MODELS, init=module, steps=25, **QUIET) is module
    assert module.training
    assert judged(fresh, network=module)[0] < before


def test_a_papers_network_stays_one():
    models = [ising_model("complete", 8, seed=seed) for seed in range(6)]
    start = Checkpoint.load("ising-message-gru")
    harmed = {name: weight / 2 for name, weight in start.weights.items()}
    tuned = fit(models, init=replace(start, weights=harmed), steps=6, **QUIET)
    assert (tuned.architecture, tuned.recipe["name"]) == ("gated", "fit")
    with pytest.raises(ValueError, match="Ising"):
        fit(potts(2, seed=0), init="ising-message-gru")


def test_a_map_fit_lowers_the_energy():
    tuned = fit([grid(8, seed=seed) for seed in range(6)], "map", None, steps=40, **QUIET)
    assert tuned.recipe["held_back"]["after"] < tuned.recipe["held_back"]["before"]
    assert np.isfinite(VMPNNInference(grid(5), checkpoint=tuned).mpe(polish=False).log_score)


@pytest.mark.parametrize(
    ("build", "measure"), [(Stock, "Hellinger"), (lambda: VMPNN(steps=2), "energy")]
)
def test_a_module_learns_map_from_labels_unless_it_has_a_free_energy(build, measure, capsys):
    fit(MODELS, "map", build(), steps=1, **QUIET)
    assert capsys.readouterr().out.startswith(measure)


def test_the_start_comes_back_if_training_does_harm(monkeypatch, capsys):
    start = Checkpoint.load("general")
    monkeypatch.setattr("pgmgnn.training.estimator_lesson.LEARNING_RATE", 30.0)
    assert fit(MODELS[0], init=start, steps=2, **QUIET) is start
    assert "starting weights are returned" in capsys.readouterr().out


def test_a_second_call_takes_up_the_first_ones_work(tmp_path, monkeypatch, capsys):
    (old := tmp_path / "fit-0123abcd").mkdir()
    (old / "examples.pt").write_text("kept")
    options = {"init": None, "steps": 3, "run_folder": tmp_path, **QUIET}
    models = potts(12, seed=0, side=4)
    first = fit(models, **options)
    assert "starting afresh" in capsys.readouterr().err
    assert (old / "examples.pt").read_text() == "kept"

    monkeypatch.delattr("pgmgnn.training.labelling._label_all")
    monkeypatch.delattr("pgmgnn.training.estimator_objective._losses")
    np.testing.assert_equal(dict(fit(models, **options).weights), dict(first.weights))
    assert first.recipe["name"] == "fit"


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "at least one model"),
        ([sprinkler()], {}, "nothing to learn"),
        (MODELS, {"task": "joint"}, "task must be"),
        (MODELS, {"time_limit": 0}, "time_limit"),
        (MODELS, {"init": "general-map"}, "needs a 'general' init"),
        (MODELS, {"init": torch.nn.ReLU()}, "no weights"),
    ],
)
def test_a_bad_call(models, options, message):
    with pytest.raises(ValueError, match=message):
        fit(models, **options)


@pytest.mark.parametrize("recipe", ["general", "general-map"])
def test_a_recipe_runs_at_a_small_scale(tmp_path, recipe):
    checkpoint = run_recipe(Run(recipe, tmp_path, scale=0.001, show_progress=False))
    shipped = Checkpoint.load(recipe)
    assert (checkpoint.architecture, checkpoint.settings) == (
        shipped.architecture,
        shipped.settings,
    )
    assert checkpoint.recipe.keys() == shipped.recipe.keys()


@pytest.mark.parametrize(("kind", "task"), [(GatedGNN, "marginals"), (VMPNN, "map")])
def test_frozen_weights_stay_frozen(kind, task):
    with seeded(0):
        module = kind()
    frozen = list(module.parameters())[::2]
    before = [weight.requires_grad_(False).clone() for weight in frozen]
    fit(MODELS, task, module, steps=12, **QUIET)
    assert [weight.requires_grad for weight in module.parameters()] == [
        index % 2 == 1 for index, _ in enumerate(module.parameters())
    ]
    assert all(map(torch.equal, frozen, before))
