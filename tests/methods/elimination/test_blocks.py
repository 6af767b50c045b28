"""The paths that only large buckets take, against sums and maxima of the full table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pgmgnn import ExactInference, FactorModel, ImpossibleEvidenceError
from pgmgnn.methods.elimination.buckets import plan_buckets
from pgmgnn.methods.elimination.eliminate import eliminate
from pgmgnn.model.factors import Beliefs
from pgmgnn.model.structure import PLANS


def full_table(model):
    factors = model.factors
    axes = np.indices(factors.cardinalities, sparse=True)
    unaries = np.split(factors.unary, factors.state_start[1:-1])
    scores = sum(unary[axis] for unary, axis in zip(unaries, axes, strict=True))
    for scope, table in factors.tables():
        scores = scores + table[tuple(axes[variable] for variable in scope)]
    return np.exp(scores + factors.constant)


def sum_onto(table, axes):
    return np.einsum(table, range(table.ndim), list(axes))


def sparse_model(seed, sizes, scopes):
    """About half of each table is zeros, but the state of all zeros is possible."""
    random = np.random.default_rng(seed)
    tables = []
    for scope in scopes:
        table = random.normal(size=[sizes[variable] for variable in scope])
        table[random.random(table.shape) < 0.5] = -np.inf
        table.flat[0] = 0.0
        tables.append(table)
    return FactorModel.from_factors(sizes, scopes, tables)


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_zeros_are_passed_over_without_changing_a_sum(seed):
    scopes = [[0, 1], [2, 0, 1], [0, 3, 4, 5, 6], [6, 0, 4], [1, 2, 3], [2, 4, 5, 6]]
    model = sparse_model(seed, [5, 3, 4, 6, 5, 4, 7], scopes)
    table = full_table(model)
    buckets = plan_buckets(model.factors, np.arange(7))

    best = eliminate(model.factors, buckets, maximise=True).expand_values(np.zeros(0, np.int64))
    assert table[tuple(best)] == pytest.approx(table.max())
    summed = eliminate(model.factors, buckets, maximise=False)
    assert summed.factors.log_table.sum() == pytest.approx(np.log(table.sum()))
    beliefs = summed.expand(Beliefs(np.zeros(0), np.ones(1)))
    expected = np.concatenate([sum_onto(table, scope).ravel() for scope in scopes])
    assert beliefs.entries == pytest.approx(expected / table.sum(), abs=1e-12)


@pytest.mark.parametrize("states", [17, 18, 19, 20])
def test_a_chain_of_many_states_has_its_best_score_whatever_is_left_over_from_fours(states):
    model = sparse_model(states, [states] * 4, [[1, 0], [2, 1], [3, 2]])
    # Unaries keep a model off the plan for rows.
    factors = model.factors._replace(unary=np.random.default_rng(0).normal(size=4 * states))
    model = replace(model, factors=factors)
    assert ExactInference(model).mpe().log_score == pytest.approx(np.log(full_table(model).max()))


def row_trees():
    plans = (plan for plan, _ in PLANS._items.values())
    return [plan.solver.tree for plan in plans if hasattr(plan, "solver")]


def two_parts():
    """The first part has a wide bucket that variable 5 does not reach. The second is 6 and 7."""
    model = sparse_model(0, [9, 9, 9, 9, 3, 3, 2, 3], [[0, 1, 2, 3], [1, 2, 3, 4], [4, 5], [6, 7]])
    log_table = model.factors.log_table.copy()
    log_table[-6:] = 0, 1, -np.inf, 2, -np.inf, -np.inf
    return replace(model, factors=model.factors._replace(log_table=log_table))


def test_buckets_that_no_evidence_reaches_are_worked_out_once_for_all_rows():
    model = two_parts()
    table = full_table(model)
    PLANS.clear()
    rows = pd.DataFrame({5: [0, np.nan, 0, 1], 7: [0, 1, np.nan, np.nan]})
    found = ExactInference(model).log_likelihood(rows, show_progress=False)
    pair = sum_onto(table, [5, 7]) / table.sum()
    expected = pair[0, 0], pair[:, 1].sum(), pair[0].sum(), pair[1].sum()
    assert np.exp(np.asarray(found)) == pytest.approx(expected)
    assert any(tree.num_known for tree in row_trees())


def test_a_part_that_is_cut_off_changes_no_answer_but_must_be_possible():
    model = two_parts()
    table = full_table(model)
    engine = ExactInference(model)
    PLANS.clear()
    for state in 0, 1:
        expected = sum_onto(table[..., 0, :, state], [4])
        found = engine.query([4], {5: 0, 7: state}).values
        assert found == pytest.approx(expected / expected.sum())
    with pytest.raises(ImpossibleEvidenceError):
        engine.query([4], {5: 0, 7: 2})
    (tree,) = row_trees()
    assert tree.is_cut_off.any()
    assert tree.num_known
