"""Each part that a bound or a proof rests on, against enumeration."""

import itertools

import networkx as nx
import numpy as np
import psutil
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pgmgnn import AutoInference, ExactInference, FactorModel
from pgmgnn.methods.elimination.method import ExactSolver
from pgmgnn.methods.search.blocks import restrict
from pgmgnn.methods.search.bounds import is_proved
from pgmgnn.methods.search.cut import best_by_cut
from pgmgnn.methods.search.dual import Dual
from pgmgnn.methods.search.feasibility import possible_state
from pgmgnn.methods.search.ilp import num_columns, solve_by_ilp
from pgmgnn.methods.search.subproblems import solve_by_elimination, solve_growing_parts
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import grid
from tests.strategies import cores, loopy_models

MODELS = loopy_models() | cores()


def pruned(case):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables)
    return factors


def all_scores(factors):
    states = itertools.product(*map(range, factors.cardinalities))
    return {state: factors.log_score(np.array(state, np.int64)) for state in states}


@given(MODELS, st.floats(0, 2))
def test_the_dual_keeps_every_state_above_its_floor(case, gap):
    factors = pruned(case)
    scores, dual = all_scores(factors), Dual(factors)
    floor = max(scores.values()) - gap - 1e-9
    for _ in range(2):
        dual.descend(0, FIXED_WORK)
        dual.strike(floor)
        assert dual.bound >= max(scores.values()) - 1e-9
    left = {
        tuple(dual.model.expand_values(np.array(state, np.int64))): score
        for state, score in all_scores(dual.model.factors).items()
    }
    for state, score in scores.items():
        assert score < floor + 1e-10 or left[state] == pytest.approx(score)


@given(MODELS, st.booleans())
def test_parts_give_bounds_and_at_last_the_best_state(case, descends):
    factors = pruned(case)
    best, dual = max(all_scores(factors).values()), Dual(factors)
    if descends:
        dual.descend(0, FIXED_WORK)
    found = list(
        solve_growing_parts(dual.model, lambda part: solve_by_elimination(part, 1e9, FIXED_WORK))
    )
    assert all(solution.bound >= best - 1e-9 for solution in found)
    assert [found[-1].bound, factors.log_score(found[-1].values)] == pytest.approx([best, best])


@given(cores(), st.booleans(), st.sampled_from([1e-9, 1, 1e9]))
def test_the_ilp_bounds_the_best_score_and_meets_it_unless_stopped(case, stops, scale):
    factors = Dual(pruned(case).scaled(scale)).model.factors
    best = max(all_scores(factors).values())
    start = possible_state(factors, np.random.default_rng(0), FIXED_WORK)
    found = solve_by_ilp(factors, start, np.inf, lambda: stops)
    assert found.bound >= best - 1e-12 / scale
    assert stops or found.is_complete
    if found.is_complete:
        assert found.bound - factors.log_score(found.values) < 1e-9 / scale


@given(cores(zeros=False), st.integers(0, 100))
def test_a_restriction_keeps_the_differences_between_scores(case, seed):
    factors, random = pruned(case), np.random.default_rng(seed)
    values = random.integers(factors.cardinalities)
    part = restrict(factors, random.random(len(factors.unary)) < 0.5, values)
    assert np.array_equal(part.expand_values(part.values), values)
    offset = factors.log_score(values) - part.factors.log_score(part.values)
    for state, score in all_scores(part.factors).items():
        whole = part.expand_values(np.array(state, np.int64))
        assert factors.log_score(whole) == pytest.approx(score + offset)


def attractive(seed, pairs, has_ties=False, has_zeros=False):
    """But for half of the variables, whose states are swapped."""
    random, size = np.random.default_rng(seed), np.max(pairs) + 1
    tables, unary = random.normal(size=(len(pairs), 2, 2)), random.normal(size=(size, 2))
    tables, unary = (np.round(own) if has_ties else own for own in (tables, unary))
    tables[:, 0, 0] = tables[:, 0, 1] + tables[:, 1, 0] - tables[:, 1, 1]
    tables += random.integers(3, size=(len(pairs), 1, 1)) * np.eye(2)
    tables[has_zeros & (random.random(len(pairs)) < 0.2), 0, 1] = -np.inf
    signs = random.choice([-1, 1], size)
    tables = [table[:: signs[a], :: signs[b]] for table, (a, b) in zip(tables, pairs, strict=True)]
    return FactorModel.pairwise(unary, pairs, np.array(tables))


@given(st.integers(0, 10**6), st.integers(2, 14), st.booleans(), st.booleans())
def test_a_cut_finds_the_best_state_of_an_attractive_model(seed, size, has_ties, has_zeros):
    pairs = np.array(list(itertools.combinations(range(size), 2)))
    pairs = np.random.default_rng(seed).permutation(pairs)[: 2 * size]
    model = attractive(seed, pairs, has_ties, has_zeros)
    factors = prune(model.factors).factors
    score = factors.log_score(best_by_cut(factors, FIXED_WORK)[0])
    assert score == pytest.approx(ExactInference(model).mpe().log_score)


def test_a_cut_needs_no_memory_for_tables_and_declines_a_glass():
    pairs = prune(grid(14).factors).factors.edge_variable.reshape(-1, 2)
    for seed in range(5):
        model = attractive(seed, pairs)
        state = AutoInference(model, memory_limit=1).mpe(polish=False)
        assert state.exact
        assert state.log_score == pytest.approx(ExactInference(model).mpe().log_score)
    assert best_by_cut(prune(grid(5).factors).factors, FIXED_WORK) is None


@pytest.mark.parametrize("hubs", [1, 3])
def test_a_cut_through_hubs(hubs):
    pairs = np.array(list(itertools.product(range(hubs), range(hubs, 300))))
    for seed in range(8):
        model = attractive(seed, pairs, has_ties=seed % 2)
        factors = prune(model.factors).factors
        best = ExactSolver().mode(factors, FIXED_WORK).values
        found, _ = best_by_cut(factors, FIXED_WORK)
        assert factors.log_score(found) == pytest.approx(factors.log_score(best))


def test_a_bound_below_the_score_proves_nothing():
    factors = prune(grid(3).factors).factors
    values = np.zeros(9, np.int64)
    score = factors.log_score(values)
    proofs = [is_proved(factors, values, score, score + gap) for gap in (-1e-6, 0, 1e-9, 1e-6)]
    assert proofs == [False, True, True, False]


def hard_programme():
    """HiGHS spends many seconds on its first relaxation, during which it asks nothing."""
    random = np.random.default_rng(0)
    edges = np.array(nx.random_regular_graph(6, 400, seed=0).edges)
    tables = -random.random((len(edges), 5, 5))
    return prune(FactorModel.pairwise(-random.random((400, 5)), edges, tables).factors).factors


def test_highs_can_be_stopped_inside_a_relaxation():
    answers = iter([False] * 10)
    factors = hard_programme()
    start = np.zeros(factors.num_variables, int)
    before = psutil.Process().children()
    assert solve_by_ilp(factors, start, 600, lambda: next(answers, True)) is None
    assert psutil.Process().children() == before


def test_a_process_of_highs_answers_as_a_thread_does():
    factors = prune(grid(20, 0.3).factors).factors
    factors = factors._replace(unary=-abs(factors.unary), log_table=-abs(factors.log_table))
    start = np.zeros(factors.num_variables, int)
    apart, here = (solve_by_ilp(factors, start, limit, lambda: False) for limit in (600, np.inf))
    assert num_columns(factors) > 2000
    assert apart.bound == here.bound
    assert factors.log_score(apart.values) == pytest.approx(apart.bound)
