import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from pgmgnn import Checkpoint, ExactInference, GNNInference, LoopyBPInference
from pgmgnn.io.pyg.factor_graph import factor_graph
from pgmgnn.methods.replicas import ReplicaSolver
from pgmgnn.networks.architectures import to_checkpoint, to_network
from pgmgnn.networks.corrected_bp.backends import Backend, CompiledBackend, Step
from pgmgnn.networks.corrected_bp.layer import CorrectedBP
from pgmgnn.networks.general.replicas.network import ReplicaNetwork
from pgmgnn.networks.general.replicas.runs import PROPOSALS
from pgmgnn.networks.network import predicting
from pgmgnn.propagation.iteration import iterate
from pgmgnn.propagation.schedule import Schedule
from pgmgnn.propagation.wiring import total_messages, wire
from pgmgnn.queries.marginals import marginals
from pgmgnn.simplify.pruning import prune
from pgmgnn.training.examples import TEST, generated_cores
from pgmgnn.training.generators.families import FAMILIES
from pgmgnn.training.replica_tuning import labelled
from tests.builders import grid
from tests.oracles import enumerate_weights, marginal, mean_error
from tests.release.models import STORED
from tests.strategies import cores

few = settings(max_examples=25)
WEIGHTS = Checkpoint.load(STORED["marginals"])
replica_engine = partial(GNNInference, checkpoint=WEIGHTS)


def one_replica(case):
    return list(replica_engine(case.model(), replicas=1).marginals().values())


@few
@given(cores(), st.booleans())
def test_untrained_steps_are_damped_bp(case, maximise):
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors)
    wiring, graph = wire(factors, maximise), factor_graph(factors)
    messages = np.zeros(wiring.slot_start[-1])
    network = CorrectedBP(context=3, width=8, steps=7)
    graph.edge_features, graph.messages = (
        torch.ones(len(graph.edge_variable), 3),
        torch.tensor(messages),
    )
    result = network(graph, Backend(graph, maximise))
    iterate(wiring, messages, Schedule(max_sweeps=7))
    assert result.state_logits.tolist() == pytest.approx(total_messages(wiring, messages))


def test_the_untrained_engine_is_loopy_bp():
    """With no corner to reduce, both run on the same graph."""
    model = FAMILIES["relational"](np.random.default_rng([0, TEST]))
    untrained = to_checkpoint(ReplicaNetwork(), {}, 0)
    ours = replica_engine(model, checkpoint=untrained, replicas=1).marginals()
    theirs = LoopyBPInference(model).marginals()
    assert mean_error(ours, theirs) < 1e-6
    assert ours.log_z == pytest.approx(theirs.log_z, abs=1e-6)


@few
@given(st.lists(cores(), min_size=2, max_size=4))
def test_a_batch_equals_its_members_run_alone(cases):
    solver = ReplicaSolver(to_network(WEIGHTS), replicas=9)
    batch = [case.conditioned() for case in cases]
    for factors, together in zip(batch, marginals(solver, batch), strict=True):
        (alone,) = marginals(solver, [factors])
        assert together.probabilities == pytest.approx(alone.probabilities, abs=1e-6)
        assert together.log_z == pytest.approx(alone.log_z, abs=1e-5)


@few
@given(cores(), st.booleans(), st.sampled_from([1, 400]))
def test_the_compiled_step_equals_the_torch_one(case, maximise, sharpness):
    factors = prune(case.conditioned()).factors
    assume(factors.num_factors)
    factors = factors._replace(log_table=sharpness * factors.log_table)
    graph = factor_graph(factors)
    plain, compiled = Backend(graph, maximise), CompiledBackend(graph, wire(factors, maximise))
    random = np.random.default_rng(0)
    totals = torch.tensor(random.normal(0, sharpness, len(graph.unary)))
    vectors = torch.tensor(random.normal(0, 5 * sharpness, (4, len(graph.slot_edge))))
    assert_close(compiled.normalise(vectors[0]), plain.normalise(vectors[0]))
    assert_close(compiled.update(vectors[0]), plain.update(vectors[0]))
    controls = torch.tensor(random.uniform(-1, 1, (len(graph.edge_factor), 4))).float()
    assert_close(compiled.adjust(controls, *vectors[:2]), plain.adjust(controls, *vectors[:2]))
    assert_close(compiled.beliefs(totals), plain.beliefs(totals))
    edges, step = slice(1, len(graph.edge_factor)), Step(plain.beliefs(totals), *vectors)
    assert_close(compiled.statistics(edges, step), plain.statistics(edges, step))


def test_inference_runs_the_network_that_was_trained():
    core = next(generated_cores("linkage", np.random.default_rng([0, TEST])))
    network = to_network(WEIGHTS)
    ((compiled, _),) = ReplicaSolver(network, replicas=5).core_beliefs([core])
    trained = network(labelled(core, replicas=5)).state_log_beliefs.exp()
    assert compiled.states == pytest.approx(trained.detach().numpy(), abs=1e-5)


def test_working_in_blocks_changes_nothing(monkeypatch):
    inference = replica_engine(
        FAMILIES["higher-order"](np.random.default_rng([0, TEST])), replicas=1
    )
    whole = inference.marginals()
    monkeypatch.setattr("pgmgnn.networks.blocks.BLOCK_SIZE", 7)
    assert mean_error(inference.marginals(), whole) < 1e-6


@pytest.mark.skipif(sys.platform != "linux", reason="other builds of torch may not use OpenMP")
def test_a_small_graph_uses_one_thread_and_gives_the_others_back():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with predicting(edges=100):
            assert torch.get_num_threads() == 1
        with predicting(edges=100_000):
            assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


@few
@given(cores(), st.data())
def test_the_order_of_states_does_not_matter(case, data):
    orders = [data.draw(st.permutations(range(size))) for size in case.cardinalities]
    tables = [
        t[np.ix_(*(orders[v] for v in scope))]
        for scope, t in zip(case.scopes, case.tables, strict=True)
    ]
    for order, before, after in zip(
        orders, one_replica(case), one_replica(case._replace(tables=tables)), strict=True
    ):
        assert after == pytest.approx(before[order], abs=1e-4)


@few
@given(cores(), st.sampled_from([1e-30, 7.0, 1e30]))
def test_the_scale_of_a_table_does_not_matter(case, scale):
    scaled = case._replace(tables=[scale * case.tables[0], *case.tables[1:]])
    assert np.concatenate(one_replica(scaled)) == pytest.approx(
        np.concatenate(one_replica(case)), abs=1e-4
    )


@few
@given(cores(zeros=False), st.floats(0.05, 20))
def test_it_does_not_matter_which_factor_holds_a_unary_term(case, weight):
    """The first two factors are on (1, 0) and (2, 0)."""
    term = weight ** np.arange(case.cardinalities[0])
    moved = case._replace(tables=[case.tables[0] * term, case.tables[1] / term, *case.tables[2:]])
    assert np.concatenate(one_replica(moved)) == pytest.approx(
        np.concatenate(one_replica(case)), abs=1e-3
    )


@given(cores())
def test_zeros_are_respected_and_nothing_possible_is_ruled_out(case):
    result = np.concatenate(list(replica_engine(case.model(), replicas=9).marginals().values()))
    weights = enumerate_weights(case)
    truth = np.concatenate([marginal(weights, variable) for variable in range(weights.ndim)])
    assert (result[truth > 0] > 0).all()
    assert (result[~prune(case.conditioned()).possible] == 0).all()
    assert result.sum() == pytest.approx(weights.ndim)


def switched_off(proposal=None):
    """Untrained, the network takes an even mix of the replicas' proposals, or the one named."""
    network = ReplicaNetwork(width=1)
    if proposal is not None:
        network.mixture.bias.data[1 + PROPOSALS.index(proposal)] = 50
    return to_checkpoint(network, {}, 0)


def test_the_stored_weights_halve_the_error_of_the_replicas_alone():
    random = np.random.default_rng([0, TEST])
    models = [
        FAMILIES[name](random) for name in ("grid", "sparse", "dense", "clauses") for _ in range(4)
    ]
    truths = [ExactInference(model).marginals() for model in models]

    def error(checkpoint):
        results = [GNNInference(model, checkpoint=checkpoint).marginals() for model in models]
        return np.mean(list(map(mean_error, results, truths)))

    rivals = [switched_off(proposal) for proposal in (None, "plain", "free-weighted")]
    assert error(WEIGHTS) < min(map(error, rivals)) / 2


@pytest.mark.parametrize("coupling", [0, 1e-9, 1e3, 1e9])
def test_extreme_couplings_give_distributions(coupling):
    inference = replica_engine(grid(5, coupling, states=3))
    result = inference.marginals()
    assert [p.sum() for p in result.values()] == pytest.approx([1] * 25)
    assert np.isfinite([result.log_z, inference.mpe().log_score]).all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_same_answer():
    on_cpu, on_gpu = (replica_engine(grid(6), device=name).marginals() for name in ("cpu", "cuda"))
    assert mean_error(on_cpu, on_gpu) < 1e-4
