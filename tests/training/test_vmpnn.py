import numpy as np
import pytest
import torch

from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.model.ising import Ising
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.papers.vmpnn import VMPNN, Messages
from pgmgnn.training.generators.ising import IsingSet, Split
from pgmgnn.training.recipes.run import Run, run_recipe
from pgmgnn.training.recipes.vmpnn import Loss, draw, mirror_loss


def test_a_short_run_finds_good_states_without_labels(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(IsingSet, "_all_scores")
        checkpoint = run_recipe(Run("ising-vmpnn", tmp_path, scale=0.04, show_progress=False))

    models = draw(0, Split.TEST, 0)
    states = to_network(checkpoint).log_odds(models.joined()).reshape(len(models), -1) > 0
    best = models.log_scores(models.modes()).sum()
    assert models.log_scores(states.astype(int)).sum() > 0.8 * best


@pytest.mark.parametrize(("step", "updated"), [(0, "message_mlp"), (9, "entropy")])
def test_psi_and_phi_take_turns(step, updated):
    network, graph = VMPNN(steps=2), VariableGraph.of(draw(0, Split.TEST, 0)[:1].joined())
    graph.batch = torch.zeros(graph.num_nodes, dtype=torch.long)

    Loss().alternating(network, graph, step).backward()

    moved = [name for name, weight in network.named_parameters() if weight.grad is not None]
    assert {name.partition(".")[0] for name in moved} == {updated}


def test_the_mirror_loss_prefers_the_state_that_the_biases_favour():
    graph = VariableGraph.of(Ising(np.array([0.03, -0.01]), np.array([[0, 1]]), np.array([1.0])))
    graph.batch = torch.zeros(2, dtype=torch.long)
    up, down = ([Messages(torch.zeros(2), torch.full((2,), odd))] for odd in (1.0, -1.0))
    assert mirror_loss(graph, up) < 1 < mirror_loss(graph, down)
