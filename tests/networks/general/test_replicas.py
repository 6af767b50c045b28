import itertools

import numpy as np
import pytest
from hypothesis import assume, given

from pgmgnn import FactorModel
from pgmgnn.methods.exact import ExactSolver
from pgmgnn.networks.general.replicas.cycles import cycle_weights
from pgmgnn.networks.general.replicas.runs import LOG_Z_SOURCES, PROPOSALS, run_replicas
from pgmgnn.simplify.balancing import balance
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.examples import generated_cores
from tests.strategies import cores

AGREE = 2 * np.eye(2) - 1


def proposal_errors(factors):
    exact = ExactSolver().beliefs(factors)[0].states
    proposals = run_replicas(factors, 33).proposals
    return {
        name: np.abs(one.states - exact).max()
        for name, one in zip(PROPOSALS, proposals, strict=True)
    }


def test_each_region_weighs_its_own_modes():
    """Six magnets have 64 modes together, more than there are replicas."""
    edges = [
        (5 * m + a, 5 * m + b) for m in range(6) for a, b in itertools.combinations(range(5), 2)
    ]
    unary = np.random.default_rng(0).normal(0, 0.2, (30, 2))
    errors = proposal_errors(prune(FactorModel.pairwise(unary, edges, AGREE).factors).factors)
    assert errors["plain"] > 0.3
    assert errors["free-weighted"] < 0.01


def test_a_splice_does_not_add_up_gains_that_exclude_each_other():
    """Here the regions' separate gains would put one mode at 17 times the whole of Z."""
    core = next(generated_cores("diagnosis", np.random.default_rng(3)))
    exact = ExactSolver().beliefs(core)[1] - core.constant
    assert run_replicas(core, 33).log_z[LOG_Z_SOURCES.index("reinforced")].sum() < exact


def test_conditioning_makes_a_single_loop_exact():
    unary = np.random.default_rng(0).normal(0, 0.3, (4, 2))
    model = FactorModel.pairwise(unary, [(0, 1), (1, 2), (2, 3), (3, 0)], 1.5 * AGREE)
    errors = proposal_errors(prune(model.factors).factors)
    assert errors["plain"] > 0.03
    assert errors["conditioned"] < 1e-3


@pytest.mark.parametrize("sign", [1, -1])
def test_a_cycle_weighs_the_product_of_its_correlations(sign):
    tables = 0.5 * np.array([AGREE, AGREE, sign * AGREE])
    model = FactorModel.pairwise(np.tile([0, 1e-3], (3, 1)), [(0, 1), (1, 2), (2, 0)], tables)
    factors = prune(model.factors).factors
    weights = cycle_weights(factors, run_replicas(factors, 1).best.beliefs)
    product = np.tanh(0.5) ** 3
    expected = [[0, sign * product, 0, 0], [0, product, 0, 0]]
    assert weights == pytest.approx(np.tile(expected, (6, 1, 1)), abs=1e-3)


@given(cores())
def test_balancing_keeps_every_score(case):
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors)
    balanced = balance(factors)
    for values in np.random.default_rng(0).integers(
        factors.cardinalities, size=(20, factors.num_variables)
    ):
        assert balanced.log_score(values) == pytest.approx(factors.log_score(values))
