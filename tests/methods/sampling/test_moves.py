"""Each move against enumeration, at every temperature of a ladder and with softened zeros."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import chisquare

from pgmgnn.methods.sampling.blocks import cover
from pgmgnn.methods.sampling.chains import Tally, as_target, no_tally, start_chains
from pgmgnn.methods.sampling.gibbs import run_sweeps, workspace_for
from pgmgnn.methods.sampling.ladder import temperatures
from pgmgnn.methods.sampling.sites import run_sites
from pgmgnn.methods.sampling.swaps import score, swap
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.simd import LANES, lane_array
from tests.builders import grid
from tests.oracles import Case
from tests.strategies import cores

LADDER = np.linspace(1, 0, LANES)


class Enumerated:
    """Every state of a pruned model, and its probability in each lane."""

    def __init__(self, factors, ladder=LADDER):
        self.factors, self.target = factors, as_target(factors)
        self.states = np.array(list(np.ndindex(*factors.cardinalities)))
        terms = [
            table[tuple(self.states[:, scope].T)] - table.max() for scope, table in factors.tables()
        ]
        terms = np.array([*terms, *factors.unary[factors.state_start[:-1] + self.states].T])
        finite, zeros = np.where(np.isfinite(terms), terms, 0).sum(0), np.isinf(terms).sum(0)
        self.temperature = temperatures(self.target, ladder)
        beta, penalty = self.temperature.astype(float)[:, :, None]
        self.log_weights = np.where(
            (beta == 1) & (zeros > 0), -np.inf, beta * finite - penalty * zeros
        )
        self.probabilities = softmax(self.log_weights, axis=1)
        self.random = np.random.default_rng(0)
        self.chains = start_chains(self.target, self.random)

    def exact_draws(self, count):
        """(count, LANES) rows of `states`."""
        return np.stack(
            [self.random.choice(len(p), count, p=p) for p in self.probabilities], axis=1
        )

    def after(self, move, starts):
        ends = np.empty_like(starts)
        for step, start in enumerate(starts):
            self.chains.values[:] = self.states[start].T
            move(step)
            ends[step] = np.ravel_multi_index(self.chains.values, self.factors.cardinalities)
        return ends

    def assert_kept_by(self, move):
        starts = self.exact_draws(12_000)
        ends = self.after(move, starts)
        assert (ends != starts).mean() > 0.2
        for lane, p in enumerate(self.probabilities):
            counts = np.bincount(ends[:, lane], minlength=len(p))
            assert not counts[p == 0].any()
            rare = p * len(ends) < 5
            seen, expected = ([*x[~rare], x[rare].sum() + 1e-9] for x in (counts, p * len(ends)))
            assert chisquare(seen, expected).pvalue > 1e-4


def ring():
    """Sparse enough that two states often differ in separate clusters."""
    random, sizes = np.random.default_rng(1), [2, 3, 2, 2, 3, 2]
    scopes = [[0, 1], [2, 1], [2, 3], [3, 4, 5], [5, 0], [4], [0]]
    tables = [random.lognormal(0, 1.5, [sizes[v] for v in scope]) for scope in scopes]
    tables[0][0, 1] = tables[1][1, 2] = tables[3][0, 1] = 0
    return prune(Case(sizes, scopes, tables, {}).conditioned()).factors


@pytest.mark.parametrize(("limit", "beta"), [(1, 1.0), (9, 1.0), (9, 0.6), (64, 0.3)])
def test_drawing_blocks_keeps_the_distribution(limit, beta):
    exact = Enumerated(ring(), np.full(LANES, beta))
    blocks = cover(exact.target, limit, 3, exact.random).blocks
    state = exact.target, blocks, exact.chains, workspace_for(exact.target, blocks)
    rest = exact.temperature[None], no_tally(), np.zeros((2, LANES - 1))
    exact.assert_kept_by(lambda step: run_sweeps(*state, step, *rest))


@pytest.mark.parametrize("first_lane", [0, 1])
def test_swapping_clusters_keeps_each_lanes_distribution(first_lane):
    exact = Enumerated(ring(), np.tile([1, 0.6, 0.4, 0.2, 0.9, 0, 1, 0.8], 2))
    scratch, offers = lane_array(1), np.zeros((2, LANES - 1))

    def move(_):
        score(exact.target, exact.chains, scratch, np.zeros((2, LANES)))
        swap(exact.target, exact.chains, exact.temperature, first_lane, offers)

    exact.assert_kept_by(move)
    assert 0.1 < offers[1].sum() / offers[0].sum() < 0.9


@settings(max_examples=40)
@given(cores(), st.sampled_from([1, 9, 30, 1000]))
def test_a_block_counts_its_exact_conditional_marginals(case, limit):
    factors = prune(case.conditioned()).factors
    assume(factors.num_variables > 1 and factors.num_factors and not factors.parts().any())
    exact = Enumerated(factors)
    blocks = cover(exact.target, limit, 1, exact.random).blocks
    blocks = blocks._replace(sweep_start=np.arange(2))
    freed = blocks.buckets.variable[: blocks.block_start[1]]
    pinned = np.setdiff1d(np.arange(factors.num_variables), freed)
    start = exact.states[exact.exact_draws(1)[0]]
    exact.chains.values[:] = start.T
    entries, lane_weights = np.zeros(factors.num_entries), np.arange(1.0, LANES + 1)
    tally = Tally(lane_array(len(factors.unary)), entries, lane_weights)
    state = exact.target, blocks, exact.chains, workspace_for(exact.target, blocks)
    run_sweeps(*state, 0, exact.temperature[None], tally, np.zeros((2, LANES - 1)))

    expected = np.zeros(factors.num_entries)
    for lane in range(LANES):
        agrees = (exact.states[:, pinned] == start[lane, pinned]).all(axis=1)
        p = softmax(np.where(agrees, exact.log_weights[lane], -np.inf))
        for variable in freed:
            counted = tally.states[factors.states_of(np.array([variable])), lane]
            assert counted == pytest.approx(np.bincount(exact.states[:, variable], p), abs=1e-5)
        for (scope, table), first in zip(factors.tables(), factors.entry_start, strict=False):
            cells = np.ravel_multi_index(exact.states[:, scope].T, table.shape)
            own = np.bincount(cells, p) * np.isin(scope, freed).any()
            expected[first : first + table.size] += lane_weights[lane] * own
    np.testing.assert_allclose(entries, expected, atol=1e-5 * lane_weights.sum())


@pytest.mark.parametrize("beta", [1.0, 0.4])
def test_drawing_single_sites_keeps_the_distribution(beta):
    factors = ring()
    softened = factors._replace(log_table=factors.log_table.clip(min=-3))
    exact = Enumerated(softened, np.full(LANES, beta))
    state = exact.target, exact.chains, workspace_for(exact.target, None).conditionals
    rest = exact.temperature[None], no_tally(), np.zeros((2, LANES - 1))
    exact.assert_kept_by(lambda step: run_sites(*state, step, *rest))


@pytest.mark.parametrize("limit", [16, 256])
def test_a_cycle_frees_every_variable_within_its_limit(limit):
    target = as_target(prune(grid(20, states=3).factors).factors)
    buckets = cover(target, limit, 1, np.random.default_rng(0)).blocks.buckets
    assert set(buckets.variable) == set(range(400))
    assert limit / 3 < 3 * buckets.rows.max() <= limit
