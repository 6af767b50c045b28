import numpy as np
import pytest

from pgmgnn import ConvergenceWarning, ExactInference, LoopyBPInference
from pgmgnn.training.generators.families import FAMILIES, TEST


def test_log_z_stays_in_range_when_the_messages_diverge():
    """On the second of these pedigrees, some log messages run off to -1e6."""
    random = np.random.default_rng([0, TEST])
    _, model = (FAMILIES["linkage"](random) for _ in range(2))
    with pytest.warns(ConvergenceWarning):
        log_z = LoopyBPInference(model).marginals().log_z
    assert log_z == pytest.approx(ExactInference(model).marginals().log_z, rel=0.5)
