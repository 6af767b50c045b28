"""The sampler that sums out the hidden variables of wide factors."""

import numpy as np
import pytest

from pgmgnn import Count, FactorModel, NoisyOr, Parity
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.elimination.reduction import reduce
from pgmgnn.methods.sampling.chains import as_target
from pgmgnn.methods.sampling.plan import collapsed_plan
from pgmgnn.methods.sampling.sampler import COLD, Allowance, new_sampler
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.runtime.simd import LANES

CAUSES = 14


def core_of(wide_factor, has_child):
    """Five wide factors on some causes, a plain one on two, and a variable with three states."""
    random = np.random.default_rng(0)
    scopes = [[cause] for cause in range(CAUSES)] + [[0, 1], [2, 3, CAUSES], [4, 5, CAUSES]]
    tables = [[0, random.uniform(-4, 0)] for _ in range(CAUSES)]
    tables += [random.normal(size=shape) for shape in [(2, 2), (2, 2, 3), (2, 2, 3)]]
    children = CAUSES + 1 + np.arange(5 * has_child)
    for index in range(5):
        scopes.append([*random.choice(CAUSES, 13, replace=False), *children[index : index + 1]])
        tables.append(wide_factor(random))
    model = FactorModel.from_factors([2] * CAUSES + [3] + [2] * len(children), scopes, tables)
    return reduce(prune(model.factors.observing(children, 1)).factors).core


def plan_of(core):
    return collapsed_plan(core, as_target(core), np.random.default_rng(0))


@pytest.fixture(params=["noisy-OR", "no leak", "count"])
def core(request):
    if request.param == "count":
        return core_of(lambda random: Count([*random.normal(size=3), *[0] * 11]), False)
    leak = 0.01 if request.param == "noisy-OR" else 0
    return core_of(lambda random: NoisyOr(random.uniform(0.05, 0.9, 13), leak), True)


@pytest.mark.parametrize("ladder", [COLD, np.linspace(1, 0.2, LANES)])
def test_its_counts_and_draws_match_elimination(core, ladder):
    allowance = Allowance(1500, FIXED_WORK, FIXED_WORK)
    sampler = new_sampler(plan_of(core), allowance, np.random.default_rng(0))
    sampler.hold(0.02, ladder)
    counted = LANES if ladder is COLD else 1
    stage = sampler.hold(0.98 if ladder is not COLD else 0.3, ladder, counted, draws=40)
    found = stage.beliefs
    exact, _ = ExactSolver().beliefs(core)
    tolerance = 0.04 if ladder is COLD else 0.08
    assert found.states == pytest.approx(exact.states, abs=tolerance)
    assert found.entries == pytest.approx(exact.entries, abs=tolerance)
    for values in stage.draws.reshape(-1, core.num_variables):
        assert core.log_score(values.astype(np.int64)) > -np.inf


def test_hard_constraints_are_left_to_blocks():
    assert plan_of(core_of(lambda _: Parity(), False)) is None
