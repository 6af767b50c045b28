"""Approximate log-likelihoods are right, or say that they may not be."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.scenes import grid_edges
from pgmgnn import AccuracyWarning, ExactInference, FactorModel, GNNInference, TRWInference
from tests.builders import grid, random_network


def glass(side):
    """With no field, each state of each spin has the chance 1/2."""
    edges = grid_edges(side, side)
    couplings = np.random.default_rng(0).normal(size=(len(edges), 1, 1))
    return FactorModel.pairwise(np.zeros((side**2, 2)), edges, couplings * (2 * np.eye(2) - 1))


def test_one_cell_is_as_accurate_as_its_marginal():
    with warnings.catch_warnings(action="ignore", category=AccuracyWarning):
        found = GNNInference(glass(24), replicas=8).log_likelihood(pd.DataFrame({7: [0, 1, None]}))
    assert found.tolist() == pytest.approx([np.log(0.5), np.log(0.5), 0], abs=0.15)
    assert max(found.attrs["error"]) < 0.5


@pytest.mark.parametrize("replicas", [0, 1])
@pytest.mark.parametrize("model", [grid(16, 2.0), random_network(70, 4)], ids=["field", "network"])
def test_a_far_off_value_has_a_bar_and_a_warning(model, replicas, nothing_is_cheap):
    frame = ExactInference(model).sample(3).iloc[:, -30::2]
    with pytest.warns(AccuracyWarning, match="log-likelihoods may be off"):
        found = GNNInference(model, replicas=replicas).log_likelihood(frame)
    misses = (found - ExactInference(model).log_likelihood(frame)).abs()
    assert (misses <= 3 * np.array(found.attrs["error"])).all()
    assert (found <= 0).all()


def test_an_engine_without_bars_warns_of_an_estimate_that_cannot_be_right(monkeypatch):
    inference = TRWInference(grid(5))
    marginals = type(inference._strategy.methods[0])._marginals

    def too_high_with_evidence(self, factors, *arguments, **options):
        estimate = marginals(self, factors, *arguments, **options)
        return replace(estimate, log_z=estimate.log_z + 5 * (factors.num_variables < 25))

    monkeypatch.setattr(type(inference._strategy.methods[0]), "_marginals", too_high_with_evidence)
    with pytest.warns(AccuracyWarning, match="log-likelihoods are off by"):
        inference.log_likelihood(pd.DataFrame({12: [0]}))
