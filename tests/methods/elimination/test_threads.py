import numpy as np
import pytest

from pgmgnn import ExactInference
from tests.builders import grid


@pytest.mark.parametrize("states", [2, 3])
def test_threads_and_slices_give_the_same_answers(monkeypatch, states):
    """Tables of this grid have from one block to dozens, so some shares are empty or uneven."""
    inference = ExactInference(grid(8, states=states))
    marginals, mode = inference.marginals(), inference.mpe()
    monkeypatch.setattr("pgmgnn.methods.elimination.eliminate._LARGE_WORK", 200)
    monkeypatch.setattr("pgmgnn.methods.elimination.eliminate.SLICE_WORK", 1000)
    monkeypatch.setattr("pgmgnn.methods.elimination.eliminate.thread_count", lambda work: 4)
    shared = inference.marginals()
    assert shared.log_z == marginals.log_z
    assert np.array_equal(list(shared.values()), list(marginals.values()))
    assert dict(inference.mpe()) == dict(mode)
