"""Shipped and stored checkpoints answer as well as they did in the release that held them."""

import json

import numpy as np
import pytest
from scipy.stats import sem

from pgmgnn import Checkpoint
from pgmgnn.nn.checkpoint import shipped_names
from tests.release.accuracy import DECODERS, FOLDER, NETWORKS, SAMPLERS, TUNED, score_gaps

RECORDED = json.loads((FOLDER / "errors.json").read_text())


def test_every_shipped_checkpoint_has_a_record():
    assert set(shipped_names()) <= RECORDED.keys()


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_as_accurate(name):
    assert NETWORKS[name]() <= 1.02 * RECORDED[name][0]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_sampler_is_as_accurate(name):
    by_seed = RECORDED[name]
    assert SAMPLERS[name]() <= np.mean(by_seed) + 3 * np.std(by_seed, ddof=1)


@pytest.mark.parametrize("name", DECODERS)
def test_a_decoder_is_as_good(name):
    # Rounding can send a run to another local optimum, so the models' spread is the noise.
    by_model = RECORDED[name]
    assert np.mean(DECODERS[name]()) <= np.mean(by_model) + 2 * sem(by_model)


def test_stored_weights_for_map_are_the_ones_that_run():
    assert score_gaps("glass", TUNED["map"]) != score_gaps("glass", "general-map")


@pytest.mark.parametrize("task", TUNED)
def test_a_tuned_file_saves_whole(task, tmp_path):
    stored = Checkpoint.load(TUNED[task])
    stored.save(tmp_path / "copy.safetensors")
    np.testing.assert_equal(vars(Checkpoint.load(tmp_path / "copy.safetensors")), vars(stored))
