import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pgmgnn import Checkpoint
from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.papers.vmpnn import LearnedEntropy, LogBeliefs, average_energy, bethe_entropy
from pgmgnn.training.generators.ising import CUI, IsingSet
from pgmgnn.training.loop import seeded

N = 5


def consistent_beliefs(graph, logits):
    """Any point inside the local polytope: each q_i(+1), then each q_ij(+1, +1) in its range."""
    node, share = logits.sigmoid().split([N, len(logits) - N])
    p, q = node[graph.edge_index[:, ::2]]
    both = torch.lerp((p + q - 1).clamp(min=0), torch.minimum(p, q), share)
    pairs = torch.stack([1 - p - q + both, q - both, p - both, both], dim=1).view(-1, 2, 2)
    return LogBeliefs(
        *(x.clamp(min=1e-12).log() for x in (torch.stack([1 - node, node], 1), pairs))
    )


def random_model(structure, seed):
    models = IsingSet.draw([structure], N, CUI, np.random.default_rng(seed))
    return models, VariableGraph.of(models.joined())


def concavity(entropy, graph, logits):
    """How far the entropy halfway between two beliefs lies above the chord."""
    first, second = (consistent_beliefs(graph, row) for row in logits)
    assert first.disagreement(graph).max() < 1e-6
    middle = LogBeliefs(*(a.logaddexp(b) - np.log(2) for a, b in zip(first, second, strict=True)))
    return entropy(graph, middle) - (entropy(graph, first) + entropy(graph, second)) / 2


def ordered_beliefs():
    """Two mirror images with every pair tied together, where Bethe's entropy is convex."""
    return torch.tensor([[sign] * N + [6.0] * 10 for sign in (2.0, -2.0)])


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32), weight_scale=st.sampled_from([1, 2]))
def test_the_learned_entropy_is_concave_whatever_its_weights(seed, weight_scale):
    _, graph = random_model("complete", seed)
    with seeded(seed):
        entropy, logits = LearnedEntropy(), 2 * torch.randn(2, N + 10)
    for weight in entropy.parameters():
        weight.data *= weight_scale
    assert concavity(entropy, graph, logits) > 0
    assert concavity(entropy, graph, ordered_beliefs()) > 0


def test_the_shipped_entropy_is_concave_where_bethes_is_not():
    _, graph = random_model("complete", 0)
    shipped = to_network(Checkpoint.load("ising-vmpnn")).entropy
    assert concavity(bethe_entropy, graph, ordered_beliefs()) < 0
    assert concavity(shipped, graph, ordered_beliefs()) > 0


@pytest.mark.parametrize("structure", ["path", "cycle", "wheel"])
@pytest.mark.parametrize("epsilon", [0.05, 0.1])
def test_proposition_2_bounds_the_map_error_at_the_minimum(structure, epsilon):
    models, graph = random_model(structure, seed=1)
    with seeded(0):
        entropy = LearnedEntropy().requires_grad_(False)
    logits = torch.zeros(N + graph.num_edges // 2, requires_grad=True)

    def error_and_bound():
        beliefs = consistent_beliefs(graph, logits)
        error = models.log_scores(models.modes())[0] + average_energy(graph, beliefs)
        return error, epsilon * entropy(graph, beliefs)

    optimizer = torch.optim.Adam([logits], 0.1)
    for _ in range(150):
        optimizer.zero_grad()
        error, bound = error_and_bound()
        (error - bound).backward()  # G, up to a constant
        optimizer.step()

    error, bound = error_and_bound()
    assert error <= bound


def test_disagreement_shows_a_pair_that_contradicts_its_node():
    _, graph = random_model("path", 0)
    nodes = torch.tensor([[0.1, 0.9]] + [[0.5, 0.5]] * 4).log()
    beliefs = LogBeliefs(nodes, torch.full((4, 2, 2), 0.25).log())
    np.testing.assert_allclose(beliefs.disagreement(graph), [0.4] + [0] * 7, atol=1e-6)
