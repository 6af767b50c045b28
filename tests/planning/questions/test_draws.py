import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy.stats import binom

from pgmgnn import (
    AutoInference,
    ExactInference,
    ImpossibleEvidenceError,
    LoopyBPInference,
    TooLargeError,
)
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.model.simplify.submodel import Submodel
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import grid, random_network, side_by_side, sprinkler
from tests.fakes import FakeSampler
from tests.oracles import enumerate_weights
from tests.strategies import cases_with_models, cores, loopy_models

COUNT = 20_000


def check_draws(values, weights):
    """Each joint state is drawn about as often as it should be, and an impossible one never."""
    counts = np.zeros(weights.shape)
    np.add.at(counts, tuple(values.T), 1)
    low, high = binom.interval(1 - 1e-8, len(values), weights / weights.sum())
    assert ((low <= counts) & (counts <= high)).all()


@given(cases_with_models())
def test_exact_draws_follow_the_joint(pair):
    case, model = pair
    frame = ExactInference(model).sample(COUNT, case.evidence)
    assert frame.attrs["exact"] is True
    check_draws(frame.to_numpy(), enumerate_weights(case))


@given(loopy_models() | cores())
def test_draws_of_a_core_expand_to_draws_of_the_model(case):
    pruning = prune(case.conditioned())
    reduction = reduce(pruning.factors)
    of_core = ExactSolver().draws(reduction.core, COUNT, FIXED_WORK).values
    values = reduction.expand_draws(of_core, np.random.default_rng(1))
    check_draws(Submodel.of_pruning(pruning).expand_values(values), enumerate_weights(case))


def test_a_frame_of_names_that_follows_the_seed():
    inference = AutoInference(sprinkler())
    first, again, other = (inference.sample(50, {"wet": "yes"}, seed=seed) for seed in (1, 1, 2))
    assert first.columns.tolist() == ["rain", "wet", "sprinkler"]
    assert (set(first["wet"]), set(first["rain"])) == ({"yes"}, {"no", "yes"})
    assert first.equals(again)
    assert not first.equals(other)
    assert inference.sample(0).shape == (0, 3)


def test_like_parts_are_drawn_independently():
    frame = ExactInference(side_by_side(grid(4, 0.2), grid(4, 0.2))).sample(COUNT)
    assert abs(frame[5].corr(frame[21])) < 0.04


def test_a_sampler_draws_only_what_is_not_cheap(request):
    solver, model, evidence = FakeSampler(), random_network(30), {15: 1}
    assert solver.engine(model).sample(5, evidence).attrs["exact"] is True
    request.getfixturevalue("nothing_is_cheap")
    frame = solver.engine(model).sample(COUNT, evidence)
    assert frame.attrs["exact"] is False
    assert all(size < 16 for _, size, _, _ in solver.calls)
    truth = ExactInference(model).marginals(evidence)
    assert frame.mean().tolist() == pytest.approx([p[1] for p in truth.values()], abs=0.02)


def test_refusals():
    inference = ExactInference(sprinkler())
    for n in -1, 2.5, "3":
        with pytest.raises(ValueError, match="n must be a whole number"):
            inference.sample(n)
    with pytest.raises(TooLargeError, match="draws needs"):
        inference.sample(10**13)
    with pytest.raises(ImpossibleEvidenceError):
        inference.sample(5, {"rain": "no", "sprinkler": "no", "wet": "yes"})
    with pytest.raises(NotImplementedError, match="AutoInference"):
        LoopyBPInference(sprinkler()).sample(5)


@pytest.mark.parametrize("engine", [AutoInference, LoopyBPInference])
def test_pgmpy_predicts_stochastically_with_many_missing_variables(engine):
    model = random_network(50, parents=2)
    frame = pd.DataFrame({9: [1] * 3000, 30: [0] * 3000})
    filled = model.to_pgmpy(directed=True).predict(frame, engine, stochastic=True, seed=0)
    truth = ExactInference(model).marginals({9: 1, 30: 0})
    means = filled[list(truth)].astype(float).mean()
    assert means.tolist() == pytest.approx([p[1] for p in truth.values()], abs=0.04)


def test_a_deferred_joint_still_has_its_table():
    inference = ExactInference(grid(4))
    deferred, plain = inference.query(set(range(16))), inference.query(range(16))
    assert np.array_equal(deferred.values, plain.values)
    assert deferred.marginalize([0], inplace=False) == plain.marginalize([0], inplace=False)
