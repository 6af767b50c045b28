import pytest

import pgmgnn
from pgmgnn import ConvergenceWarning, ExactInference, LoopyBPInference
from tests.builders import grid


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [
        ("LoopyBPInference", "damping", 1.0),
        ("LoopyBPInference", "max_iterations", 0),
        ("LoopyBPInference", "tolerance", float("nan")),
        ("LoopyBPInference", "device", "abacus"),
        ("TRWInference", "factor_weight", 0),
        ("MPLPInference", "max_iterations", 2.5),
        ("ExactInference", "memory_limit", -1),
        ("AutoInference", "memory_limit", "1GB"),
        ("LoopyBPInference", "damping", "0.5"),
        ("TRWInference", "tolerance", None),
        ("GNNInference", "replicas", -1),
        ("GNNInference", "device", "cuda:99"),
    ],
)
def test_a_bad_option_is_named(name, option, value):
    with pytest.raises(ValueError, match=option):
        getattr(pgmgnn, name)(grid(2), **{option: value})


def test_a_bad_time_limit_is_named():
    with pytest.raises(ValueError, match="time_limit"):
        ExactInference(grid(2)).mpe(time_limit=-1)


@pytest.mark.filterwarnings("error::pgmgnn.ConvergenceWarning")
def test_convergence_is_reported():
    assert LoopyBPInference(grid(4, 0.3)).marginals().converged
    with pytest.warns(ConvergenceWarning):
        assert not LoopyBPInference(grid(4), max_iterations=3).marginals().converged
    # With no tolerance the user asked for just these iterations, and gets no warning.
    assert not LoopyBPInference(grid(4), max_iterations=3, tolerance=0).marginals().converged
