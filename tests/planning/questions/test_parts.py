import numpy as np
import pytest

import pgmgnn
from pgmgnn import FactorModel
from pgmgnn.methods.propagation.method import BeliefPropagation
from tests.builders import flat, grid, side_by_side
from tests.fakes import FakeSampler

pytestmark = pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")
EASY = [grid(side, seed=seed) for side in (1, 2) for seed in range(5)]


@pytest.mark.parametrize("name", ["GNNInference", "LoopyBPInference", "TRWInference"])
@pytest.mark.parametrize("others", [[], EASY])
def test_each_part_gets_the_marginals_that_it_would_alone(name, others):
    engine, parts = getattr(pgmgnn, name), [grid(6, 2.0, seed=1), grid(7, 1.5), *others]
    together = engine(side_by_side(*parts)).marginals()
    alone = [engine(part).marginals() for part in parts]
    assert flat(together) == pytest.approx(np.concatenate([*map(flat, alone)]), abs=1e-6)
    assert together.log_z == pytest.approx(1.5 + sum(one.log_z for one in alone))


@pytest.mark.parametrize("name", ["VMPNNInference", "LoopyBPInference", "MPLPInference"])
@pytest.mark.parametrize("polish", [False, True])
def test_each_part_gets_the_state_that_it_would_alone(name, polish):
    engine, parts = getattr(pgmgnn, name), [grid(6, 2.0, seed=1), grid(3), *EASY]
    together = engine(side_by_side(*parts)).mpe(polish=polish)
    alone = [value for part in parts for value in engine(part).mpe(polish=polish).values()]
    assert list(together.values()) == alone


def cliques(size, count):
    edges = np.stack(np.triu_indices(size, 1), axis=1) + size * np.arange(count)[:, None, None]
    unary = np.tile(np.log([1, 2]), (size * count, 1))
    return FactorModel.pairwise(unary, edges.reshape(-1, 2), np.eye(2))


@pytest.mark.parametrize("name", ["LoopyBPInference", "TRWInference"])
def test_each_part_stops_when_it_would_alone(name):
    """One part settles roughly, one never does, and one needs more than the usual forests."""
    parts = [grid(3, 0.3), grid(6, 3.0, seed=1), cliques(40, 1)]
    engine = getattr(pgmgnn, name)(parts[0], tolerance=0.01, max_iterations=16)
    together = engine(side_by_side(*parts)).marginals()
    alone = [engine(part).marginals() for part in parts]
    assert (alone[0].converged, alone[1].converged, together.converged) == (True, False, False)
    assert flat(together) == pytest.approx(np.concatenate([*map(flat, alone)]), abs=1e-12)
    assert together.log_z == pytest.approx(1.5 + sum(one.log_z for one in alone), abs=1e-9)


def test_many_parts_share_one_call_of_bp(monkeypatch):
    alone, batches = pgmgnn.LoopyBPInference(cliques(4, 1)).marginals(), []

    def marginals(self, batch, budget, solve=BeliefPropagation.marginals):
        batches.append(len(batch))
        return solve(self, batch, budget)

    monkeypatch.setattr(BeliefPropagation, "marginals", marginals)
    assert pgmgnn.LoopyBPInference(cliques(4, 2000)).marginals()[5999] == pytest.approx(alone[2])
    assert batches == [1]


def test_a_sampler_is_spared_many_tiny_parts():
    solver = FakeSampler()
    result = solver.engine(cliques(5, 2000)).marginals()
    assert (solver.calls, result.exact) == ([], True)
    assert result[9999] == pytest.approx(pgmgnn.ExactInference(cliques(5, 1)).marginals()[4])


@pytest.mark.usefixtures("nothing_is_cheap")
def test_time_is_shared_by_size_and_what_is_saved_goes_on():
    solver = FakeSampler()
    solver.engine(side_by_side(grid(8), grid(4))).marginals(time_limit=1000, seed=7)
    (_, small, first, seed), (_, large, second, _) = solver.calls
    assert (small, large, seed) == (16, 64, 7)
    assert (first, second) == pytest.approx((1000 * 128 / (128 + 576), 1000), rel=0.05)
