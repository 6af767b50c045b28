"""On trees and forests every engine is exact, and must agree with pgmpy."""

from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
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
from pgmgnn.methods.learned.annealed import AnnealedSolver
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.nn.architectures import to_network
from pgmgnn.runtime.budget import FIXED_WORK
from tests.oracles import enumerate_weights, marginal, pgmpy_marginal, reference_network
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


@given(forests(connected=True))
def test_the_map_network_finds_a_trees_best_state_without_the_reduction(case):
    """The reduction solves a tree before any network sees it. Here the network gets the tree."""
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors)
    method = AnnealedSolver(to_network(Checkpoint.load("general-map")))
    states = method.propose(factors, np.random.default_rng(0), FIXED_WORK)
    best = np.log(enumerate_weights(case).max())
    assert max(map(factors.log_score, states)) == pytest.approx(best, abs=0.05)


@pytest.mark.usefixtures("no_shortcuts")
class TestEachEnginesOwnMethod:
    """Elimination is kept out of the way here, so the tree reaches the method itself."""

    quickly = settings(max_examples=15, suppress_health_check=list(HealthCheck))

    @pytest.mark.parametrize(
        ("engine", "method", "tolerance"),
        [
            (LoopyBPInference, "bp", 1e-6),
            (TRWInference, "trw", 1e-6),
            (partial(GNNInference, replicas=1), "gnn", 0.01),
        ],
    )
    @quickly
    @given(forests(connected=True))
    def test_marginals_agree_with_pgmpy(self, engine, method, tolerance, case):
        assume(prune(case.conditioned()).factors.num_factors)
        network = reference_network(case)
        result = engine(case.model()).marginals(case.evidence)
        assert method in result.method
        for reference in VariableElimination(network), BeliefPropagation(network):
            for variable in result:
                expected = pgmpy_marginal(reference, variable)
                assert result[variable] == pytest.approx(expected, abs=tolerance)

    @pytest.mark.parametrize(
        ("name", "method"),
        [
            ("LoopyBPInference", "bp"),
            ("TRWInference", "trw"),
            ("MPLPInference", "mplp"),
            ("VMPNNInference", "vmpnn"),
        ],
    )
    @quickly
    @given(forests(connected=True))
    def test_decoding_agrees_with_pgmpy(self, name, method, case):
        assume(prune(case.conditioned()).factors.num_factors)
        weights = enumerate_weights(case)
        theirs = VariableElimination(reference_network(case)).map_query(show_progress=False)
        state = getattr(pgmgnn, name)(case.model()).mpe(case.evidence, polish=False)
        assert method in state.method
        assert state.log_score == pytest.approx(
            np.log(weights[tuple(theirs[v] for v in state)]), abs=1e-6
        )
