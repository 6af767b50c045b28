"""Checkpoints that release 0.1.0 stored, with architectures that have since been retired."""

import json
import warnings

import numpy as np
import pytest
import safetensors

from pgmgnn import Checkpoint, GNNInference, VMPNNInference, fit
from tests.builders import grid
from tests.release.models import STORED

ENGINES = {"marginals": GNNInference, "map": VMPNNInference}
SHIPPED = {"marginals": "general", "map": "general-map"}


def contents(path):
    with safetensors.safe_open(path, "numpy") as file:
        weights = {name: file.get_tensor(name) for name in file.offset_keys()}
        return json.loads(file.metadata()["pgmgnn"]), weights


def notices(caught):
    return [warning for warning in caught if "retired" in str(warning.message)]


@pytest.mark.parametrize("task", STORED)
def test_it_loads_whole_and_saves_unchanged(task, tmp_path):
    header, weights = contents(STORED[task])
    with warnings.catch_warnings(action="error"):
        stored = Checkpoint.load(STORED[task])
        stored.save(tmp_path / "copy.safetensors")
    for field in ("architecture", "settings", "recipe", "seed"):
        assert getattr(stored, field) == header[field]
    np.testing.assert_equal(dict(stored.weights), weights)
    np.testing.assert_equal(contents(tmp_path / "copy.safetensors"), (header, weights))


@pytest.mark.parametrize("task", STORED)
def test_an_engine_uses_the_shipped_network_and_says_so_once(task):
    model = grid(12)
    with pytest.warns(UserWarning, match="retired") as caught:  # noqa: PT031
        engine = ENGINES[task](model, checkpoint=STORED[task])
        states = [engine.mpe({0: value}, polish=False) for value in (0, 1)]
    assert len(notices(caught)) == 1
    shipped = ENGINES[task](model)
    assert states == [shipped.mpe({0: value}, polish=False) for value in (0, 1)]


@pytest.mark.parametrize("task", STORED)
def test_fit_starts_from_the_shipped_network_and_says_so_once(task):
    models = [grid(4, seed=seed) for seed in range(6)]
    with pytest.warns(UserWarning, match="retired") as caught:
        tuned = fit(models, task, STORED[task], steps=2, show_progress=False)
    assert len(notices(caught)) == 1
    assert tuned.architecture == Checkpoint.load(SHIPPED[task]).architecture
