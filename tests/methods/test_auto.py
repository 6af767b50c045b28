from functools import partial

import numpy as np
import pytest

from pgmgnn import AutoInference, ExactInference, FactorModel, GNNInference, Parity
from tests.builders import grid, side_by_side


def test_each_part_gets_the_best_engine_that_fits():
    parts = [grid(3), grid(14, 0.5), grid(2), grid(4)]
    inference = AutoInference(side_by_side(*parts), memory_limit=20_000)
    result = inference.marginals()
    assert (result.method, result.exact) == ("exact+gnn", False)

    engines = [ExactInference, GNNInference, ExactInference, ExactInference]
    apart = [engine(part).marginals() for engine, part in zip(engines, parts, strict=True)]
    expected = np.concatenate([p for one in apart for p in one.values()])
    assert np.concatenate(list(result.values())) == pytest.approx(expected, abs=1e-6)
    assert result.log_z == pytest.approx(1.5 + sum(one.log_z for one in apart))

    state = inference.mpe()
    assert state.method.startswith("exact+")
    assert state.upper_bound == state.log_score
    assert state.log_score == pytest.approx(
        1.5 + sum(ExactInference(part).mpe().log_score for part in parts)
    )


def test_the_result_says_what_ran():
    assert AutoInference(grid(6)).marginals().method == "exact"
    assert AutoInference(grid(14), memory_limit=100).marginals().method == "gnn"
    assert AutoInference(grid(14), memory_limit=100).mpe().method.endswith("search")


@pytest.mark.parametrize("engine", [AutoInference, partial(GNNInference, replicas=0)])
def test_a_wide_model_that_its_zeros_solve_gets_the_exact_answer(engine):
    """Each check brings in one new bit, but the first few are mixed with the last."""
    random = np.random.default_rng(1)
    word, checks = random.integers(2, size=200), np.eye(200, dtype=bool)
    for bit in range(1, 200):
        checks[bit, random.choice(bit, min(bit, 3), replace=False)] = True
    checks[:10] ^= checks[:-11:-1]
    scopes = [np.flatnonzero(check).tolist() for check in checks]
    tables = [Parity(odd=bool(word[scope].sum() % 2)) for scope in scopes]
    inference = engine(FactorModel.from_factors([2] * 200, scopes, tables))
    found = inference.marginals()
    assert found.exact
    assert found.log_z == pytest.approx(0)
    assert found.to_numpy()[:, 1] == pytest.approx(word)
    if engine is AutoInference:
        assert (inference.sample(2).to_numpy() == word).all()
