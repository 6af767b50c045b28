"""A shared table gives the answers of a table for each factor, in far less memory."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgmgnn
from pgmgnn import (
    AutoInference,
    ExactInference,
    FactorModel,
    GNNInference,
    LoopyBPInference,
    Potts,
    TruncatedLinear,
)
from pgmgnn.methods.propagation.pairs import sweep_pairs
from pgmgnn.methods.propagation.sweeps import Turns, sweep_run
from pgmgnn.methods.propagation.wiring import total_messages, wire
from pgmgnn.methods.search.expansion import expanded
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import flat, grid_edges
from tests.oracles import mean_error


@pytest.fixture(scope="class")
def always_shared():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pgmgnn.model.factors.is_worth_sharing", lambda *_: True)
        patch.setattr("pgmgnn.model.factors.SHARING_FROM", 0)
        yield


def twins(random, edges, states, kind, holes=False):
    """A model that shares its table, and the same with full tables."""
    unary, gaps = (
        random.normal(size=(edges.max() + 1, states)),
        np.abs(np.subtract(*np.indices((states, states)))),
    )
    if holes:
        unary[:, 1:][random.random((len(unary), states - 1)) < 0.2] = -np.inf
    weight = random.uniform(0, 1, len(edges)) if "each" in kind else np.array(0.6)
    weight = weight - 0.5 * ("signed" in kind)
    cap = random.choice([1.5, 2, np.inf])
    shared, table = {
        "potts": (Potts(weight), -1.0 * (gaps > 0)),
        "linear": (TruncatedLinear(weight, cap), -np.minimum(gaps, cap)),
    }.get(kind.split()[0], (None, random.normal(size=(states, states))))
    table = table * weight[..., None, None]
    if kind == "zeros":
        table[gaps > 1] = -np.inf
    full = np.broadcast_to(table, (len(edges), states, states))
    return [FactorModel.pairwise(unary, edges, one) for one in (shared or table, full)]


KINDS = ["potts", "potts each signed", "linear", "linear each", "any", "zeros"]


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=4)
@given(st.integers(0, 2**32), st.integers(3, 5), st.booleans())
def test_every_engine_gives_the_answers_of_full_tables(always_shared, kind, seed, states, holes):
    shared, full = twins(np.random.default_rng(seed), grid_edges(3, 4), states, kind, holes)
    evidence = {5: 0}
    assert prune(shared.factors).factors.is_shared
    for name in "ExactInference", "GNNInference", "LoopyBPInference", "TRWInference":
        ours, theirs = (getattr(pgmgnn, name)(one).marginals(evidence) for one in (shared, full))
        assert flat(ours) == pytest.approx(flat(theirs), abs=1e-6)
        assert ours.log_z == pytest.approx(theirs.log_z, abs=1e-6)
    best = ExactInference(full).mpe(evidence).log_score
    for name in "Exact", "GNN", "LoopyBP", "VMPNN", "MPLP":
        state = getattr(pgmgnn, f"{name}Inference")(shared).mpe(evidence)
        assert full.log_score(state) == pytest.approx(best)
        assert state.log_score == pytest.approx(best)
    joints = (ExactInference(one).query([0, 11], evidence).values for one in (shared, full))
    assert next(joints) == pytest.approx(next(joints))
    assert ExactInference(shared).sample(30).equals(ExactInference(full).sample(30))


@pytest.mark.parametrize("maximise", [False, True])
@pytest.mark.parametrize("kind", ["potts each", "linear", "linear each", "any"])
@pytest.mark.parametrize("strength", [1, 30])
def test_linear_messages_equal_plain_ones(always_shared, kind, maximise, strength):
    random = np.random.default_rng(strength)
    for model in twins(random, grid_edges(4, 5), 9, kind):
        factors = prune(model.factors.scaled(1 / strength)).factors
        wiring = wire(factors, maximise, rho=np.full(factors.num_factors, 0.7))
        assert wiring.cap.any() == (factors.is_shared and kind != "any")
        fast = -random.exponential(strength, wiring.slot_start[-1])
        plain, totals = fast.copy(), total_messages(wiring, fast)
        assert sweep_pairs(wiring, fast, totals, 0.3, 0, factors.num_factors)
        sweep_run(wiring, plain, totals, 0.3, Turns(0, 0.0, plain), 0, factors.num_factors)
        assert fast == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize("kind", ["potts each signed", "zeros"])
def test_the_sampler_reads_shared_tables(always_shared, kind):
    shared, full = twins(np.random.default_rng(0), grid_edges(6, 7), 5, kind)
    result, truth = GNNInference(shared, replicas=8).marginals(), ExactInference(full).marginals()
    assert not result.exact
    assert mean_error(result, truth) < 0.01
    assert result.log_z == pytest.approx(truth.log_z, abs=0.3)


@pytest.mark.parametrize("kind", ["potts each", "linear each"])
def test_no_expansion_improves_on_the_result(kind):
    for model in twins(np.random.default_rng(0), grid_edges(3, 4), 5, kind):
        factors = prune(model.factors).factors
        values = expanded(factors, np.zeros(12, np.int64), FIXED_WORK)
        for label in range(5):
            allowed = (np.arange(5) == label) | (np.arange(5) == values[:, None])
            unary = np.where(allowed.ravel(), 0, -np.inf)
            move = FactorModel(model.domain, model.factors._replace(unary=unary))
            assert ExactInference(move).mpe().log_score == pytest.approx(factors.log_score(values))


def test_memory_follows_edges_times_states():
    random, edges, states = np.random.default_rng(0), grid_edges(24, 24), 128
    unary = -np.abs(np.arange(states) - random.normal(60, 3, (24 * 24, 1))) / 2
    model = FactorModel.pairwise(unary, edges, TruncatedLinear(random.random(len(edges)), 4))
    chain = FactorModel.pairwise(
        unary, grid_edges(1, 24 * 24), random.normal(size=(states, states))
    )
    for work in [
        lambda: LoopyBPInference(model, max_iterations=5, tolerance=0).marginals({0: 3}),
        lambda: AutoInference(model).mpe({0: 3}),
        lambda: ExactInference(chain).marginals({7: 3}),
    ]:
        work()  # compiling takes memory too
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 8 * len(edges) * states**2 / 6
