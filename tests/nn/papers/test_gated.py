import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination

from pgmgnn import Checkpoint, FactorModel, GNNInference, LoopyBPInference, ising_model
from pgmgnn.convert.ising_graphs import VariableGraph
from pgmgnn.methods.learned.ising import IsingMarginalSolver
from pgmgnn.model.ising import Ising
from pgmgnn.nn.architectures import to_network
from pgmgnn.nn.papers.gated import GatedNetwork
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.training.generators.ising import GRANADE, IsingSet, from_ising
from pgmgnn.training.loop import seeded
from pgmgnn.training.recipes.gated import VARIANTS, kl_divergence

SHIPPED = [f"ising-{variant}" for variant in VARIANTS]

# A triangle with a tail. The biases are positive, so fixing the gauge changes nothing.
BIAS = [0.3, 0.1, 0.6, 0.2]
COUPLING = {(0, 1): 0.8, (0, 2): -1.1, (1, 2): 0.4, (2, 3): -0.5}
NEIGHBOURS = [[1, 2], [0, 2], [0, 1, 3], [2]]
TINY = Ising(np.array(BIAS), np.array(list(COUPLING)), np.array(list(COUPLING.values())))


def untrained(**choices):
    """With weights large enough that a wrong wire shows in the answer."""
    with seeded(0):
        network = GatedNetwork(**choices, state_size=5, hidden_size=16, steps=3)
    for weight in network.parameters():
        weight.data *= 3
    return network.requires_grad_(False)


def edge_term(network, i, j):
    coupling = COUPLING[min(i, j), max(i, j)]
    return network.edge_input(torch.tensor([coupling, 4 * BIAS[i], 4 * BIAS[j]]))


def weights(network, values):
    if network.settings["aggregation"] == "sum" or not values:
        return [1.0] * len(values)
    return len(values) * (3 * network.mapping.pool.score(torch.stack(values))[:, 0]).softmax(0)


def update(network, message, state):
    if network.settings["update"] == "lstm":
        return network.cell(message, state)
    return network.cell(message, state[0]), None


def equations_11_to_14(network):
    layers = network.mapping
    h = [(torch.zeros(5), torch.zeros(5))] * 4
    for _ in range(3):
        after = []
        for i, neighbours in enumerate(NEIGHBOURS):
            hidden = []
            for j in neighbours:
                first = layers.sender(h[j][0]) + layers.receiver(h[i][0]) + edge_term(network, j, i)
                hidden.append(layers.hidden(first.relu()).relu())
            weighted = zip(weights(network, hidden), hidden, strict=True)
            after.append(update(network, sum(w * layers.output(x) for w, x in weighted), h[i]))
        h = after
    return [network.readout(state) for state, _ in h]


def equations_8_to_10(network):
    layers = network.mapping
    h = {(i, j): (torch.zeros(5), torch.zeros(5)) for i in range(4) for j in NEIGHBOURS[i]}
    for _ in range(3):
        after = {}
        for i, j in h:
            others = [h[k, i][0] for k in NEIGHBOURS[i] if k != j]
            weighted = zip(weights(network, others), others, strict=True)
            total = sum((w * x for w, x in weighted), torch.zeros(5))
            first = layers.sender(total) + edge_term(network, i, j)
            message = layers.output(layers.hidden(first.relu()).relu())
            after[i, j] = update(network, message, h[i, j])
        h = after
    return [network.readout(sum(h[j, i][0] for j in NEIGHBOURS[i])) for i in range(4)]


@pytest.mark.parametrize("aggregation", ["sum", "attention"])
@pytest.mark.parametrize("cell", ["gru", "lstm"])
@pytest.mark.parametrize(
    ("mapping", "equations"), [("variable", equations_11_to_14), ("message", equations_8_to_10)]
)
def test_the_network_follows_its_equations(mapping, equations, cell, aggregation):
    network = untrained(mapping=mapping, update=cell, aggregation=aggregation)
    expected = 2 * torch.tensor(BIAS) + torch.cat(equations(network))
    torch.testing.assert_close(network(VariableGraph.of(TINY)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_renaming_variables_and_states_permutes_the_answer(variant):
    network = untrained(**VARIANTS[variant])
    place, flip = np.array([2, 0, 3, 1]), np.array([1, -1, -1, 1])
    renamed = Ising(
        (TINY.bias * flip)[np.argsort(place)],
        place[TINY.pairs][::-1],
        (TINY.coupling * flip[TINY.pairs].prod(axis=1))[::-1],
    )
    expected = network.log_odds(TINY)
    np.testing.assert_allclose(network.log_odds(renamed)[place] * flip, expected, atol=1e-4)


@pytest.mark.parametrize("mapping", ["variable", "message"])
def test_attention_does_not_depend_on_the_batch(mapping):
    network = untrained(mapping=mapping, aggregation="attention")
    tiny = from_ising(TINY).factors
    other = FactorModel.from_pgmpy(ising_model("complete", 9, seed=0)).factors

    [alone] = IsingMarginalSolver(network).marginals([tiny], FIXED_WORK)
    [_, together, _] = IsingMarginalSolver(network).marginals([other, tiny, other], FIXED_WORK)

    np.testing.assert_allclose(together.probabilities, alone.probabilities, atol=1e-5)


def test_an_unknown_setting_is_refused():
    with pytest.raises(ValueError, match="unknown update 'rnn'"):
        GatedNetwork(update="rnn")


@pytest.mark.parametrize("checkpoint", SHIPPED)
@settings(max_examples=10)
@given(size=st.integers(2, 9), seed=st.integers(0, 2**32), observed=st.booleans())
def test_agreement_with_pgmpy_on_trees(checkpoint, size, seed, observed):
    random = np.random.default_rng(seed)
    pairs = np.array([(random.integers(child), child) for child in range(1, size)])
    bias = random.uniform(-0.5, 0.5, size)
    coupling = random.uniform(-1, 1, size - 1)
    model = from_ising(Ising(bias, pairs, coupling)).to_pgmpy()
    evidence = {0: 1} if observed else {}
    hidden = [variable for variable in range(size) if variable not in evidence]

    found = GNNInference(model, checkpoint=checkpoint).marginals(evidence)

    exact = VariableElimination(model).query(hidden, evidence, joint=False, show_progress=False)
    expected = np.array([exact[v].values / exact[v].values.sum() for v in hidden])
    tolerance = 0.05
    assume(np.abs(expected - 0.5).max() > 2 * tolerance)  # so that always answering 0.5 fails
    np.testing.assert_allclose([found[v] for v in hidden], expected, atol=tolerance)


@pytest.mark.parametrize(("structure", "floor"), [("grid", 3.5), ("wheel", 3.2), ("complete", 2.7)])
def test_each_checkpoint_beats_loopy_bp_on_loopy_graphs(structure, floor):
    models = IsingSet.draw([structure] * 100, 9, GRANADE, np.random.default_rng(0))
    ising, exact = models.joined(), models.marginals().ravel()

    def score(log_odds):
        return -np.log10(kl_divergence(exact, log_odds)).mean()

    bp = LoopyBPInference(from_ising(ising), max_iterations=200, tolerance=0).marginals()
    bp_score = score(np.log(list(bp.values())) @ [-1, 1])
    for name in SHIPPED:
        assert score(to_network(Checkpoint.load(name)).log_odds(ising)) > max(floor, bp_score), name


@pytest.mark.parametrize("checkpoint", SHIPPED)
def test_a_variable_whose_neighbours_are_all_observed_is_exact(checkpoint):
    found = GNNInference(from_ising(TINY), checkpoint=checkpoint).marginals({0: 1, 2: 0})
    fields = np.array([0.1 + 0.8 - 0.4, 0.2 + 0.5])
    np.testing.assert_allclose([found[1][1], found[3][1]], (1 + np.tanh(fields)) / 2, atol=1e-6)


@pytest.mark.parametrize("variant", VARIANTS)
def test_extreme_parameters_give_positive_probabilities(variant):
    extreme = Ising(TINY.bias * [1e90, -1e4, 0, 1], TINY.pairs, TINY.coupling * [1e90, 1, 1e4, 0])
    [estimate] = IsingMarginalSolver(untrained(**VARIANTS[variant])).marginals(
        [from_ising(extreme).factors], FIXED_WORK
    )
    assert (estimate.probabilities > 0).all()
    np.testing.assert_allclose(estimate.probabilities.reshape(-1, 2).sum(axis=1), 1)
