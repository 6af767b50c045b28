import numpy as np
import pytest

from benchmarks.forms import regauged
from benchmarks.trap_models import eliminated
from pgmgnn.methods.propagation.gauge import main_effects
from pgmgnn.methods.propagation.wiring import softmax, total_messages, wire
from pgmgnn.model.simplify.pruning import prune
from tests.builders import grid


def test_main_effects_give_the_same_beliefs_in_any_form():
    def beliefs(trap):
        factors = prune(trap.model.factors).factors
        return softmax(factors.state_start, total_messages(wire(factors), main_effects(factors)))

    plain = eliminated(grid(4, states=3))
    assert beliefs(regauged(plain, np.random.default_rng(0))) == pytest.approx(beliefs(plain))
    assert np.ptp(beliefs(plain)) > 0.2
