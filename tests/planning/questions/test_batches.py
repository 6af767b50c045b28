import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

from pgmgnn import (
    ExactInference,
    FactorModel,
    GNNInference,
    ImpossibleEvidenceError,
    LoopyBPInference,
    TooLargeError,
)
from pgmgnn.training.generators.families import VALIDATION
from pgmgnn.training.recipes.general import generate
from pgmgnn.training.recipes.run import Run
from tests.builders import grid, sprinkler
from tests.oracles import mean_error


@pytest.mark.parametrize("engine", [GNNInference, ExactInference])
def test_many_models_in_one_call(engine):
    models, evidence = [grid(4), sprinkler(), grid(5, states=3)], [{0: 1}, {"wet": "yes"}, None]
    results = engine(grid(2)).batch_marginals(evidence, models)
    for model, seen, result in zip(models, evidence, results, strict=True):
        assert mean_error(result, engine(model).marginals(seen)) < 1e-6


def test_a_bad_batch():
    inference = ExactInference(sprinkler())
    with pytest.raises(ImpossibleEvidenceError, match="index 1"):
        inference.batch_marginals([{}, {"rain": "no", "sprinkler": "no", "wet": "yes"}])
    with pytest.raises(ValueError, match="2 sets of evidence for 1 models"):
        inference.batch_marginals([{}, {}], [sprinkler()])
    with pytest.raises(TypeError, match="a list"):
        inference.batch_marginals({"wet": "yes"})


@pytest.mark.parametrize("states", [2, 3])
def test_threads_change_nothing(monkeypatch, states):
    def answers(threads):
        monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", threads)
        model = grid(7, 0.4, states=states)
        results = [LoopyBPInference(model).marginals(), GNNInference(model).marginals()]
        results += ExactInference(model).batch_marginals([{v: 1} for v in range(5)])
        return np.concatenate([p for result in results for p in result.values()])

    monkeypatch.setattr("pgmgnn.runtime.threads._LEAST_WORK", 10)
    assert answers(3) == pytest.approx(answers(1), abs=1e-12)


@pytest.mark.parametrize("engine", [GNNInference, LoopyBPInference])
def test_a_model_too_large_for_memory_is_refused(engine, monkeypatch):
    monkeypatch.setattr("pgmgnn.runtime.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 2048}))
    with pytest.raises(TooLargeError, match=r"needs about [\d.]+ KiB .* 2 KiB is free"):
        engine(grid(5)).marginals()


def test_a_dask_cluster_gives_the_answers_of_one_process(costs, tmp_path):
    costs(chunk_seconds=1e-9)

    def work(name):
        results = GNNInference(grid(4)).batch_marginals([{v: 1} for v in range(12)])
        examples = generate(Run("general", tmp_path / name, 0, 0.1, False), VALIDATION)
        return np.concatenate([result[15] for result in results] + [one.labels for one in examples])

    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
        joblib.parallel_config("dask", n_jobs=2),
    ):
        remote = work("remote")
        tasks_done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(tasks_done.values()) >= 2
    assert remote == pytest.approx(work("local"), abs=1e-6)


def test_a_model_with_too_many_states_for_the_memory_is_refused(monkeypatch):
    inference = ExactInference(FactorModel.from_factors([2 * 10**6], [], []))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 2**26}))
    with pytest.raises(TooLargeError, match="planning needs about"):
        inference.marginals()
