import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

from pgmgnn import Checkpoint, VMPNNInference
from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.model.ising import Ising
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.papers.vmpnn import (
    LogBeliefs,
    Messages,
    average_energy,
    bethe_entropy,
    node_beliefs,
    pair_beliefs,
    sum_product,
)
from pgmgnn.training.generators.draft import STRUCTURES
from pgmgnn.training.generators.ising import CUI, GRANADE, IsingSet, from_ising


@pytest.fixture(scope="module")
def network():
    return to_network(Checkpoint.load("ising-vmpnn"))


def test_with_bps_messages_the_beliefs_and_free_energy_of_a_tree_are_exact():
    tree = IsingSet.draw(["binary_tree"], 6, GRANADE, np.random.default_rng(0))
    graph = VariableGraph.of(tree.joined())
    messages = Messages.uniform(graph)
    for _ in range(6):
        messages = sum_product(graph, messages)

    beliefs = LogBeliefs(node_beliefs(graph, messages), pair_beliefs(graph, messages))

    np.testing.assert_allclose(beliefs.nodes[:, 1].exp(), tree.marginals()[0], atol=1e-5)
    assert beliefs.disagreement(graph).max() < 1e-5
    log_z = np.logaddexp.reduce(tree.log_scores(np.array(list(np.ndindex(*[2] * 6)))))
    free_energy = average_energy(graph, beliefs) - bethe_entropy(graph, beliefs)
    assert -free_energy.item() == pytest.approx(log_z, abs=1e-4)


def test_renaming_variables_and_states_permutes_the_answer(network):
    random = np.random.default_rng(0)
    ising = IsingSet.draw(["wheel"], 7, CUI, random).joined()
    place, flip = random.permutation(7), random.choice([-1, 1], 7)
    renamed = Ising(
        (ising.bias * flip)[np.argsort(place)],
        place[ising.pairs[:, ::-1]],
        ising.coupling * flip[ising.pairs].prod(axis=1),
    )
    expected = network.log_odds(ising)
    np.testing.assert_allclose(network.log_odds(renamed)[place] * flip, expected, atol=1e-3)


@settings(max_examples=4)
@given(seed=st.integers(0, 2**32))
def test_agreement_with_pgmpy_on_trees(seed):
    """Over 25 trees, 3 variables in 4 agree and the score is within 3%. Chance has 1 in 2 and 0."""
    random = np.random.default_rng(seed)
    agreement, found_score, best_score = [], 0.0, 0.0
    for size in random.integers(3, 9, 25).tolist():
        pairs = np.array([(random.integers(child), child) for child in range(1, size)])
        model = from_ising(Ising(CUI.bias(random, size), pairs, CUI.coupling(random, size - 1)))
        best = VariableElimination(model.to_pgmpy()).map_query(show_progress=False)

        found = VMPNNInference(model, checkpoint="ising-vmpnn").mpe(polish=False)

        agreement += [found[variable] == best[variable] for variable in range(size)]
        found_score += found.log_score
        best_score += model.log_score(best)
    assert np.mean(agreement) > 0.75
    assert found_score > 0.97 * best_score


@pytest.mark.parametrize(("n", "floor"), [(9, 0.83), (15, 0.76)])
def test_mean_accuracy_on_the_papers_structures(network, n, floor):
    models = IsingSet.draw(
        [*STRUCTURES] * (200 if n == 9 else 60), n, CUI, np.random.default_rng(0)
    )
    assert ((network.log_odds(models.joined()) > 0) == models.modes().ravel()).mean() > floor


def test_extreme_parameters_give_finite_beliefs(network):
    pairs = np.array([[0, 1], [1, 2], [0, 2]])
    extreme = Ising(np.array([1e90, 0, -50, -0.1]), pairs, np.array([1e90, -1e3, 0]))
    log_odds = network.log_odds(extreme)
    assert np.isfinite(log_odds).all()
    assert log_odds[3] == pytest.approx(-0.2)
