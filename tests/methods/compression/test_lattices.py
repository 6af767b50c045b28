import networkx as nx
import numpy as np
import pytest
import torch

from benchmarks import lattices
from benchmarks.scenes import grid_edges
from pgmgnn import (
    AutoInference,
    ExactInference,
    FactorModel,
    GNNInference,
    Potts,
    TooLargeError,
    make_dataset,
)
from pgmgnn.methods.compression import method
from pgmgnn.methods.compression.method import CompressedSolver
from pgmgnn.methods.elimination.planning import plan
from pgmgnn.methods.elimination.sweep import sweeps
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.training.generators.draft import edges_of


def glass(edges, states=2, seed=0):
    random = np.random.default_rng(seed)
    unary = random.normal(0, 0.4, (edges.max() + 1, states))
    return lattices.shuffled(unary, edges, random.normal(0, 1.2, len(edges)), random)


@pytest.fixture(scope="module")
def narrow():
    return glass(grid_edges(13, 30))


@pytest.fixture(scope="module")
def wide():
    return glass(grid_edges(32, 32))


@pytest.mark.parametrize("family", list(lattices.NARROW)[:4])
def test_five_digits_whatever_the_numbering(family):
    scores = lattices.scores(lattices.NARROW[family](np.random.default_rng(5)), is_narrow=True)
    assert scores["compressed"]
    assert scores["worst"] < 1e-5
    assert scores["covered"] == 1
    assert scores["log Z miss"] < 1e-6


def test_zeros_evidence_and_wider_factors():
    random = np.random.default_rng(0)
    cells = np.arange(12 * 25).reshape(12, 25)
    scopes = np.stack([cells[:-1, :-1], cells[1:, :-1], cells[:-1, 1:]], -1).reshape(-1, 3)
    tables = random.normal(size=(len(scopes), 2, 2, 2))
    tables[::2, 1, 1, 0] = -np.inf
    model = FactorModel.from_factors([2] * cells.size, scopes.tolist(), list(tables))
    evidence = {60: 0, 137: 1, 212: 0}
    result = lattices.without_elimination(model).marginals(evidence)
    truth = ExactInference(model).marginals(evidence)
    assert "compressed" in result.method
    assert not result.exact
    assert result.to_numpy() == pytest.approx(truth.to_numpy(), abs=1e-6)
    assert np.array_equal(result.to_numpy() > 0, truth.to_numpy() > 0)
    assert abs(result.log_z - truth.log_z) <= result.log_z_error < 1e-5


def test_the_rank_grows_only_as_far_as_max_error_needs(wide):
    rough, fine = (AutoInference(wide).marginals(max_error=goal) for goal in (0.05, 1e-7))
    assert rough.method == fine.method == "compressed"
    assert max(fine.error.values()) <= 1e-7 < 1e-5 < max(rough.error.values()) <= 0.05
    assert abs(rough.to_numpy() - fine.to_numpy()).max() <= max(rough.error.values())


def test_its_answer_is_the_same_on_one_thread(wide, monkeypatch):
    usual = AutoInference(wide).marginals()
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 1)
    assert np.array_equal(AutoInference(wide).marginals().to_numpy(), usual.to_numpy())


def test_only_auto_compresses(wide):
    assert GNNInference(wide, replicas=10).marginals().method == "gnn"


@pytest.mark.parametrize("shared", [False, True])
def test_the_gradient_of_log_z(shared, monkeypatch):
    monkeypatch.setattr("pgmgnn.model.factors.SHARING_FROM", 0 if shared else 2**21)
    random = np.random.default_rng(0)
    unary = torch.tensor(random.normal(size=(120, 6)), requires_grad=True)
    table = torch.tensor(random.normal(0, 0.5, (6, 6)), requires_grad=True)
    model = FactorModel.pairwise(unary, grid_edges(5, 24), table)
    ours, exact = (
        torch.autograd.grad(engine(model).log_partition(), [unary, table])
        for engine in (lattices.without_elimination, ExactInference)
    )
    torch.testing.assert_close(ours, exact, atol=1e-4, rtol=0)


def test_draws_have_the_marginals_and_the_neighbours_correlations(narrow):
    draws = lattices.without_elimination(narrow).sample(3000, {0: 1})
    exact = ExactInference(narrow)
    assert not draws.attrs["exact"]
    assert len(draws.drop_duplicates()) == 3000
    assert draws.mean().to_numpy() == pytest.approx(
        exact.marginals({0: 1}).to_numpy()[:, 1], abs=0.04
    )
    ours, theirs = (
        np.mean([narrow.factors.log_score(row) for row in frame.to_numpy(np.int64)])
        for frame in (draws, exact.sample(3000, {0: 1}))
    )
    assert ours == pytest.approx(theirs, abs=1.0)


def three_bands():
    """Both ends pull towards state 0, and the middle pulls a little harder towards state 1."""
    pulls = np.tile(np.repeat([-1.0, 2.01, -1.0], 12), 12) * 0.6
    return FactorModel.pairwise(np.outer(pulls, [0, 1]), grid_edges(12, 36), Potts(12))


def test_both_passes_can_agree_on_a_wrong_answer(monkeypatch):
    """This shows that the next test needs the check against the modes."""
    monkeypatch.setattr(method, "are_lost", lambda _, __, states: np.zeros(len(states)))
    result = lattices.without_elimination(three_bands()).marginals()
    assert result[0][1] < 0.001
    assert result.error[0] < 1e-6


def test_a_mode_that_both_passes_lose_goes_to_the_sampler():
    result = lattices.without_elimination(three_bands()).marginals()
    assert result.method != "compressed"
    assert result[0] == pytest.approx(ExactInference(three_bands()).marginals()[0], abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_stiff_bands_mislead_no_variable(seed):
    model = lattices.pulled_apart(12, 36, np.random.default_rng(seed))
    scores = lattices.scores(model, is_narrow=True)
    assert scores["misled"] == 0
    assert scores["covered"] >= 0.9


@pytest.mark.parametrize(
    "graph", [nx.random_regular_graph(3, 600, seed=0), nx.grid_graph([9] * 3)], ids=["random", "3D"]
)
def test_it_declines_a_model_that_is_not_flat(graph):
    factors = prune(glass(edges_of(graph)).factors).factors
    with pytest.raises(TooLargeError, match="no sweep"):
        CompressedSolver(2**30).marginals([factors], FIXED_WORK)


def test_a_large_mesh_has_a_sweep_and_a_large_volume_has_none():
    mesh = glass(lattices.mesh_edges(20_000, np.random.default_rng(0)))
    volume = glass(edges_of(nx.grid_graph([20] * 3)))
    assert list(sweeps(prune(mesh.factors).factors))
    assert not list(sweeps(prune(volume.factors).factors))


def test_it_keeps_to_the_memory_limit(wide):
    rough = AutoInference(wide, memory_limit=2**20).marginals()
    assert rough.method == "compressed"
    assert min(rough.error.values()) > max(AutoInference(wide).marginals().error.values())
    assert AutoInference(wide, memory_limit=2**17).marginals().method == "gnn"


def test_with_no_time_the_next_method_answers(wide):
    assert AutoInference(wide).marginals(time_limit=0).method == "bp"


def test_it_labels_a_dataset(wide):
    (graph,) = make_dataset(wide)
    truth = AutoInference(wide).marginals().to_numpy()
    assert graph.y.numpy() == pytest.approx(truth.ravel(), abs=1e-4)


@pytest.mark.parametrize("shape", [(12, 30), (30, 12), (12, 12)])
def test_exact_elimination_finds_the_narrow_way_through_a_shuffled_lattice(shape):
    factors = glass(lattices.king_edges(*shape)).factors
    buckets = plan(factors, 2**30)
    assert np.diff(buckets.entry_start).max() <= 2**13
