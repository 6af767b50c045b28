from dataclasses import replace

import numpy as np
import pytest

from pgmgnn import Checkpoint, ExactInference, GNNInference, VMPNNInference, fit
from pgmgnn.networks.architectures import to_checkpoint
from pgmgnn.networks.general.network import GeneralNetwork
from pgmgnn.networks.vmpnn.annealed import AnnealedMaxProduct
from pgmgnn.training.fit import _TUNINGS
from pgmgnn.training.recipes.run import Run, run_recipe
from pgmgnn.training.seeding import seeded
from tests.builders import grid, sprinkler
from tests.oracles import mean_error

MODELS = [grid(4, seed=seed) for seed in range(12)]


def untrained(network, **settings):
    with seeded(0):
        return to_checkpoint(network(width=8, **settings), {"name": "untrained"}, 0)


def test_a_short_fit_of_the_general_network_lowers_the_error_on_new_models(monkeypatch):
    monkeypatch.setattr("pgmgnn.training.general_tuning._TUNING_SCALE", 0.01)
    monkeypatch.setattr("pgmgnn.training.fit._DEFAULT_EXAMPLES", 30)
    start, weak = untrained(GeneralNetwork), [grid(14, 0.3, seed) for seed in range(8)]
    start.weights["adjust.2.bias"][1] = 0.3  # it sharpens, where it should not
    tuned = fit(weak[:6], init=start, steps=150, show_progress=False)
    before, after = (
        sum(
            mean_error(
                GNNInference(model, checkpoint=one, replicas=1).marginals(),
                ExactInference(model).marginals(),
            )
            for model in weak[6:]
        )
        for one in (start, tuned)
    )
    assert after < 0.8 * before


def test_a_run_folder_of_another_release_is_left_alone(tmp_path, capsys):
    (old := tmp_path / "fit-0123abcd").mkdir()
    (old / "examples.pt").write_text("kept")
    fit(MODELS, "map", steps=1, run_folder=tmp_path, show_progress=False)
    assert "starting afresh" in capsys.readouterr().err
    assert (old / "examples.pt").read_text() == "kept"


def test_a_map_fit_lowers_the_energy():
    tuned = fit(
        [grid(8, seed=seed) for seed in range(6)],
        "map",
        untrained(AnnealedMaxProduct, rounds=3),
        steps=150,
        show_progress=False,
    )
    assert tuned.recipe["held_back"]["after"] < tuned.recipe["held_back"]["before"]
    assert np.isfinite(VMPNNInference(grid(5), checkpoint=tuned).mpe(polish=False).log_score)


def test_the_start_comes_back_if_training_does_harm(monkeypatch, capsys):
    start = Checkpoint.load("general")
    reckless = replace(_TUNINGS[start.architecture], learning_rate=30.0)
    monkeypatch.setitem(_TUNINGS, start.architecture, reckless)
    assert fit(MODELS[0], init=start, steps=3, show_progress=False) is start
    assert "starting weights are returned" in capsys.readouterr().out


def test_a_second_call_takes_up_the_first_ones_work(tmp_path, monkeypatch):
    options = {
        "task": "map",
        "init": untrained(AnnealedMaxProduct, rounds=3),
        "steps": 20,
        "run_folder": tmp_path,
        "show_progress": False,
    }
    first = fit(MODELS, **options)
    monkeypatch.delattr("pgmgnn.training.fit.pieces_in_turn")
    monkeypatch.delattr("pgmgnn.training.annealed_tuning._entropy")
    assert fit(MODELS, **options).recipe == first.recipe
    assert first.recipe["name"] == "fit"


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([], {}, "at least one model"),
        ([sprinkler()], {}, "nothing to learn"),
        (MODELS, {"task": "joint"}, "task must be"),
        (MODELS, {"time_limit": 0}, "time_limit"),
        (MODELS, {"init": "general-map"}, "needs a 'general' init"),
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
