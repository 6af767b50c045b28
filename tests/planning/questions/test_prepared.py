"""Queries that observe the same variables share one plan."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given

from pgmgnn import AutoInference, ExactInference, ImpossibleEvidenceError
from pgmgnn.model.structure import BoundedCache
from tests.builders import bundled, flat
from tests.oracles import enumerate_weights, marginal
from tests.strategies import cases_with_models


@given(cases_with_models())
def test_each_state_of_the_evidence_gets_its_own_answer(pair):
    case, model = pair
    inference, observed = ExactInference(model), list(case.evidence)
    targets = [v for v in model.variables if v not in observed][::-1][:2]
    for states in np.ndindex(*(case.cardinalities[v] for v in observed)):
        evidence = dict(zip(observed, states, strict=True))
        if not (weights := enumerate_weights(case._replace(evidence=evidence))).any():
            with pytest.raises(ImpossibleEvidenceError):
                inference.marginals(evidence)
            continue
        result = inference.marginals(evidence)
        assert flat(result) == pytest.approx(np.concatenate([marginal(weights, v) for v in result]))
        assert result.log_z == pytest.approx(np.log(weights.sum()))
        if targets:
            assert inference.query(targets, evidence).values == pytest.approx(
                marginal(weights, *targets)
            )


def test_one_plan_serves_all_threads(monkeypatch):
    inference, cases = (
        AutoInference(bundled("alarm")),
        [{"BP": one, "CVP": "LOW"} for one in ("LOW", "HIGH")] * 20,
    )
    expected = [inference.query(["CO"], case, virtual_evidence=[]).values for case in cases]
    assert pickle.loads(pickle.dumps(inference)).query(["CO"], cases[0]) == inference.query(
        ["CO"], cases[0]
    )
    monkeypatch.setattr(
        "pgmgnn.planning.planner.condition", lambda *_: pytest.fail("planned again")
    )
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda case: inference.query(["CO"], case).values, cases))
    assert np.array(found) == pytest.approx(np.array(expected))


def test_the_cache_forgets_what_was_used_longest_ago():
    cache, made = BoundedCache(2**20), []
    for key in "abacab":
        cache.get(key, lambda key=key: made.append(key) or np.zeros(400_000, np.uint8))
    assert made == list("abcb")
