"""Dynamic networks, against a forward-backward pass and Viterbi's recursion."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import DBNInference
from pgmpy.models import DynamicBayesianNetwork

import pgmgnn
from pgmgnn import AutoInference, FactorModel, InvalidModelError, TooLargeError


def hmm(states, symbols=3, names=None):
    random = np.random.default_rng(0)
    start, move, emit = (
        random.dirichlet(np.ones(size), rows)
        for size, rows in [(states, 1), (states, states), (symbols, states)]
    )
    network = DynamicBayesianNetwork([(("x", 0), ("y", 0)), (("x", 0), ("x", 1))])
    network.add_cpds(
        TabularCPD(("x", 0), states, start.T),
        TabularCPD(("x", 1), states, move.T, [("x", 0)], [states]),
        TabularCPD(("y", 0), symbols, emit.T, [("x", 0)], [states], state_names=names or {}),
    )
    return network, start[0], move, emit


def forward_backward(start, move, emit, seen):
    forward, log_z = [], 0.0
    for symbol in seen:
        belief = (forward[-1] @ move if forward else start) * emit[:, symbol]
        log_z += np.log(belief.sum())
        forward.append(belief / belief.sum())
    smoothed = [forward[-1]]
    for belief in forward[-2::-1]:
        smoothed.append(belief * (move @ (smoothed[-1] / (belief @ move))))
    return np.array(forward), np.array(smoothed[::-1]), log_z


@pytest.mark.parametrize(
    ("engine", "states", "steps"),
    [
        ("AutoInference", 3, 6),
        ("LoopyBPInference", 3, 6),
        ("ExactInference", 80, 400),
        ("GNNInference", 80, 400),
    ],
)
def test_filtering_smoothing_prediction_and_the_best_path(engine, states, steps):
    network, start, move, emit = hmm(states)
    seen = np.random.default_rng(1).integers(3, size=steps).tolist()
    evidence, inference = (
        {("y", t): symbol for t, symbol in enumerate(seen)},
        getattr(pgmgnn, engine)(network),
    )
    filtered, smoothed, log_z = forward_backward(start, move, emit, seen)

    result = inference.marginals(evidence)
    assert len(result) == 2 * steps
    assert np.array([result["x", t] for t in range(steps)]) == pytest.approx(smoothed, abs=1e-7)
    assert result.log_z == pytest.approx(log_z)
    so_far = dict(list(evidence.items())[:4])
    assert inference.query([("x", 3)], so_far).values == pytest.approx(filtered[3], abs=1e-7)
    ahead = filtered[-1] @ np.linalg.matrix_power(move, 5) @ emit
    assert inference.query(iter([("y", steps + 4)]), evidence).values == pytest.approx(
        ahead, abs=1e-7
    )

    scores = np.log(start * emit[:, seen[0]])
    for symbol in seen[1:]:
        scores = (scores[:, None] + np.log(move)).max(axis=0) + np.log(emit[:, symbol])
    path = inference.map_query(evidence=evidence)
    unrolled = FactorModel.from_pgmpy(network, steps=steps)
    assert unrolled.log_score(path | evidence) == pytest.approx(scores.max())
    assert len(unrolled.factors.log_table) == states * (1 + states + 3)


def test_it_agrees_with_pgmpy():
    network = hmm(2, 2)[0]
    network.initialize_initial_state()
    evidence = {("y", 0): 1, ("y", 1): 0, ("y", 2): 1}
    theirs = DBNInference(network).forward_inference([("x", 2)], evidence)["x", 2]
    assert AutoInference(network).query([("x", 2)], evidence).values == pytest.approx(theirs.values)


def test_names_frames_and_batches():
    names = {("y", 0): ["dry", "damp", "wet"], ("x", 0): ["fair", "foul"]}
    inference = AutoInference(hmm(2, names=names)[0])
    row = inference.predict(pd.DataFrame({("y", 0): ["wet"], ("y", 2): ["dry"]})).iloc[0]
    assert row[[("x", 2)]].item() in ("fair", "foul")
    assert [
        len(one) for one in inference.batch_marginals([{("y", 0): "wet"}, {("y", 4): "wet"}])
    ] == [2, 10]
    nudge = TabularCPD(("x", 3), 2, [[1], [0]])
    assert inference.marginals(virtual_evidence=[nudge])["x", 3].tolist() == [1, 0]


def test_refusals():
    network = hmm(2)[0]
    with pytest.raises(TypeError, match="steps="):
        FactorModel.from_pgmpy(network)
    with pytest.raises(ValueError, match="steps must be"):
        FactorModel.from_pgmpy(network, steps=0)
    with pytest.raises(ValueError, match=r"unknown variable \('x', -1\)"):
        AutoInference(network).query([("x", -1)])
    with pytest.raises(TooLargeError, match="steps are past the limit"):
        AutoInference(network).query([("x", 10**9)])
    del network.cpds[1]
    with pytest.raises(InvalidModelError, match=r"\('x', 1\) has no CPD"):
        AutoInference(network)
