"""On trees and forests every engine is exact, and must agree with pgmpy."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from pgmpy.inference import BeliefPropagation, VariableElimination

import pgmgnn
from pgmgnn import (
    Checkpoint,
    ExactInference,
    FactorModel,
    GNNInference,
    LoopyBPInference,
    TRWInference,
)
from pgmgnn.methods.replicas import ReplicaSolver
from pgmgnn.networks.architectures import to_network
from pgmgnn.networks.vmpnn.corrected import CorrectedMaxProduct
from pgmgnn.simplify.pruning import prune
from tests.oracles import enumerate_weights, marginal, pgmpy_marginal, reference_network
from tests.release.models import STORED
from tests.strategies import forests

SUMMING = [GNNInference, LoopyBPInference, TRWInference, ExactInference]


@given(forests())
def test_marginals_agree_with_variable_elimination(case):
    reference, weights = VariableElimination(reference_network(case)), enumerate_weights(case)
    expected = [pgmpy_marginal(reference, variable) for variable in range(weights.ndim)]
    for engine in SUMMING:
        result = engine(case.model()).marginals(case.evidence)
        assert result.log_z == pytest.approx(np.log(weights.sum()), abs=1e-6)
        for variable, probabilities in enumerate(expected):
            assert result[variable] == pytest.approx(probabilities, abs=1e-6)
            assert np.array_equal(result[variable] > 0, marginal(weights, variable) > 0)


@settings(max_examples=25)
@given(forests(connected=True))
def test_marginals_agree_with_belief_propagation(case):
    reference = BeliefPropagation(reference_network(case))
    expected = [pgmpy_marginal(reference, variable) for variable in range(len(case.cardinalities))]
    for engine in SUMMING:
        result = engine(case.model()).marginals(case.evidence)
        for variable, probabilities in enumerate(expected):
            assert result[variable] == pytest.approx(probabilities, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in pgmgnn.__all__ if name.endswith("Inference")])
@given(case=forests())
def test_the_engines_own_decoding_has_the_best_score(name, case):
    weights = enumerate_weights(case)
    state = getattr(pgmgnn, name)(case.model()).mpe(case.evidence, polish=False)
    assert weights[tuple(state.values())] == pytest.approx(weights.max(), rel=1e-6)
    assert state.log_score == pytest.approx(np.log(weights.max()), abs=1e-6)


@pytest.mark.parametrize("engine", [GNNInference, ExactInference])
def test_a_long_chain_is_exact(engine):
    """Evidence at one end fades as (1 - 2 * flip)^distance, and still shows at the other."""
    size, flip = 5000, 1e-4
    edges = np.stack([np.arange(size - 1), np.arange(1, size)], axis=1)
    model = FactorModel.pairwise(
        np.zeros((size, 2)), edges, np.log([[1 - flip, flip], [flip, 1 - flip]])
    )
    result = engine(model).marginals({0: 1})
    expected = (1 + (1 - 2 * flip) ** np.arange(size)) / 2
    assert [result[variable][1] for variable in range(size)] == pytest.approx(expected, abs=1e-9)
    assert result.exact
    assert result.log_z == pytest.approx(0, abs=1e-9)
    assert set(engine(model).map_query(evidence={0: 1}).values()) == {1}


class TestNetworksWithoutTheReduction:
    """The reduction solves a tree before any network sees it. Here the network gets the tree.

    The tolerances come from 400 examples. The stored replica network missed a probability by at
    most 0.011 and log Z by 0.087. The stored MAP network missed the best state on 8% of them.
    """

    @given(forests(connected=True))
    def test_the_replica_network_is_nearly_exact(self, case):
        pruning, weights = prune(case.conditioned()), enumerate_weights(case)
        assume(pruning.factors.num_factors)
        solver = ReplicaSolver(to_network(Checkpoint.load(STORED["marginals"])))
        ((beliefs, log_z),) = solver.core_beliefs([pruning.factors])
        truth = np.concatenate([marginal(weights, variable) for variable in range(weights.ndim)])
        assert pruning.expand_states(beliefs.states) == pytest.approx(truth, abs=0.02)
        assert log_z == pytest.approx(np.log(weights.sum()), abs=0.15)

    def test_max_product_is_exact_and_its_corrections_seldom_spoil_that(self):
        untrained, stored = CorrectedMaxProduct(), to_network(Checkpoint.load(STORED["map"]))
        shortfalls = []

        @given(forests(connected=True))
        def decode(case):
            factors, best = prune(case.conditioned()).factors, np.log(enumerate_weights(case).max())
            assume(factors.num_factors)
            assert factors.log_score(untrained.decode_core(factors)) == pytest.approx(
                best, abs=1e-6
            )
            shortfalls.append(best - factors.log_score(stored.decode_core(factors)))

        decode()
        assert np.mean(np.array(shortfalls) > 1e-6) < 0.2
        assert np.mean(shortfalls) < 0.1
