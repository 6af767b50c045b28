import numpy as np

from pgmgnn.nn.architectures import to_network
from pgmgnn.training.generators.ising import GRANADE, IsingSet
from pgmgnn.training.recipes.gated import kl_divergence
from pgmgnn.training.recipes.run import Run, run_recipe


def test_kl_is_in_nats_floored_and_safe_at_certainty():
    kl = kl_divergence(np.array([0.25, 1.0, 0.5, 0.0]), np.array([0.0, 0.0, 0.0, 800.0]))
    expected = [0.25 * np.log(0.5) + 0.75 * np.log(1.5), np.log(2), 1e-16, 800]
    np.testing.assert_allclose(kl, expected)


def test_a_short_run_already_learns_from_neighbours(tmp_path):
    run = Run("ising-message-attention", tmp_path, scale=0.022, show_progress=False)
    network = to_network(run_recipe(run))

    models = IsingSet.draw(["path"] * 50, 9, GRANADE, np.random.default_rng(0))
    exact, ising = models.marginals().ravel(), models.joined()
    own_bias_only = kl_divergence(exact, 2 * ising.bias).mean()
    assert kl_divergence(exact, network.log_odds(ising)).mean() < own_bias_only / 2
