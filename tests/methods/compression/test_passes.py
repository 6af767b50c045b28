"""At full rank nothing is rounded away, so any sweep of any model must give the exact answer."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn.methods.compression.draws import draw
from pgmgnn.methods.compression.passes import are_lost, both_passes
from pgmgnn.methods.compression.strips import Layout, beliefs_of, strips_of
from pgmgnn.methods.elimination.sweep import Sweep
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from tests.oracles import enumerate_weights
from tests.strategies import cores, loopy_models

FULL_RANK = 128


def enumerated(factors):
    """Every state, and its probability; and log Z."""
    states = np.array(list(np.ndindex(*factors.cardinalities)))
    weights = np.exp([factors.log_score(state) for state in states])
    return states, weights / weights.sum(), np.log(weights.sum())


def swept_at_random(case, seed):
    assume(enumerate_weights(case).any())
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors and not factors.parts().any())
    random = np.random.default_rng(seed)
    size = factors.num_variables
    layer = np.unique(random.integers(4, size=size), return_inverse=True)[1]
    layout = Layout.of(factors, Sweep(layer, random.random(size)))
    return factors, layout, strips_of(factors, layout)


@given(loopy_models() | cores(), st.integers(0, 99))
def test_at_full_rank_it_equals_enumeration(case, seed):
    factors, layout, strips = swept_at_random(case, seed)
    states, probabilities, log_z = enumerated(factors)
    meeting = both_passes(strips, FULL_RANK, FIXED_WORK)
    beliefs = beliefs_of(factors, layout, strips, meeting.cells)

    of_states = np.zeros(len(factors.unary))
    of_entries = np.zeros(len(factors.log_table))
    for state, probability in zip(states, probabilities, strict=True):
        of_states[factors.state_start[:-1] + state] += probability
        of_entries[factors.selected_entries(state)] += probability
    assert beliefs.states == pytest.approx(of_states, abs=1e-9)
    assert beliefs.entries == pytest.approx(of_entries, abs=1e-9)
    assert meeting.log_z == pytest.approx(log_z, abs=1e-9)
    assert meeting.drift < 1e-9
    assert not are_lost(strips, meeting.halves, states[probabilities > 1e-6]).any()


@given(loopy_models() | cores(), st.integers(0, 99))
def test_at_full_rank_its_draws_follow_the_model(case, seed):
    factors, _, strips = swept_at_random(case, seed)
    _, probabilities, _ = enumerated(factors)
    values = draw(strips, FULL_RANK, 4000, FIXED_WORK)
    drawn = np.ravel_multi_index(values.T, factors.cardinalities)
    assert len(values) == 4000
    assert probabilities[drawn].all()
    frequencies = np.bincount(drawn, minlength=len(probabilities)) / 4000
    # By Dvoretzky, Kiefer and Wolfowitz, chance alone does this less than once in 100,000 times.
    assert abs(np.cumsum(frequencies - probabilities)).max() < 0.04
