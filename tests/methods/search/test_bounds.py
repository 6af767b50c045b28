import numpy as np
import pytest
from hypothesis import given

from pgmgnn import ExactInference, MPLPInference, TRWInference
from pgmgnn.methods.search.mplp_method import MPLP
from pgmgnn.planning.questions.mode import mode
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import grid
from tests.oracles import enumerate_weights
from tests.strategies import cores, loopy_models


@given(loopy_models() | cores())
def test_the_mplp_bound_never_rises_nor_falls_below_the_optimum(case):
    # `Assignment` lifts a bound to the score found, which would hide one that is too low.
    bounds = [
        mode(
            case.conditioned(), Strategy("mplp", (MPLP(sweeps, 0),)), FIXED_WORK, False
        ).upper_bound
        for sweeps in (1, 2, 3, 10, 60)
    ]
    assert (np.diff(bounds) <= 1e-9).all()
    assert bounds[-1] >= np.log(enumerate_weights(case).max()) - 1e-9


@pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")
@given(loopy_models() | cores())
def test_mplp_claims_an_optimum_only_when_it_has_one(case):
    state = MPLPInference(case.model()).mpe(case.evidence, polish=False)
    best = np.log(enumerate_weights(case).max())
    assert not state.exact or state.log_score == pytest.approx(best)


def test_mplp_is_tight_on_a_magnet_and_not_on_a_glass():
    glass = grid(5)
    magnet = glass.factors.log_table.copy()
    magnet[50:] = np.abs(magnet[50:]) * np.tile([1, -1, -1, 1], 40)
    assert (
        MPLPInference(type(glass)(glass.domain, glass.factors._replace(log_table=magnet)))
        .mpe()
        .exact
    )
    assert MPLPInference(glass).mpe().upper_bound > ExactInference(glass).mpe().log_score + 0.1


@given(cores(zeros=False))
def test_trw_bounds_log_z(case):
    result = TRWInference(case.model(), max_iterations=20_000).marginals()
    assert result.converged
    assert result.log_z >= np.log(enumerate_weights(case).sum()) - 1e-6
