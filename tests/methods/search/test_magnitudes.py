"""Proofs and bounds on models with log values of every magnitude, against exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from pgmgnn import AutoInference, FactorModel, LoopyBPInference, MPLPInference, VMPNNInference
from pgmgnn.errors import ImpossibleEvidenceError
from pgmgnn.methods.method import ModeEstimate
from pgmgnn.methods.search import prover
from pgmgnn.methods.search.bounds import score_terms
from pgmgnn.methods.search.masks import around_masks
from pgmgnn.methods.search.method import MAX_PRODUCT, AnytimeSolver, mode_by_cut, searched
from pgmgnn.methods.search.mplp_method import MPLP
from pgmgnn.model.simplify.pruning import prune
from pgmgnn.runtime.budget import FIXED_WORK
from tests.builders import grid

pytestmark = pytest.mark.filterwarnings("ignore::pgmgnn.ConvergenceWarning")

MASKS = [-1e6, -1e9, -1e17, -1e30, float(np.finfo(np.float32).min), -1e100]
SEEDS = range(24)
SOLVERS = {
    "cut": mode_by_cut,
    "mplp": MPLP(50, 1e-8).mode,
    "search": AnytimeSolver(lambda: MAX_PRODUCT).search,
}


def masked(random, values):
    mask = random.choice(MASKS)
    share = random.choice([0.1, 0.4])
    return np.where(random.random(values.shape) < share, mask, values)


def every_magnitude(random, values):
    return values * 10.0 ** random.uniform(-20, 40, values.shape)


def cancelling(random, values):
    """Huge values of both signs, which may cancel in a state's score."""
    huge = random.choice([-1e20, 0, 1e20], values.shape, p=[0.1, 0.8, 0.1])
    return np.where(huge, huge, values)


def masks_and_zeros(random, values):
    return np.where(random.random(values.shape) < 0.05, -np.inf, masked(random, values))


KINDS = [masked, every_magnitude, cancelling, masks_and_zeros]


def models(kind, seeds=SEEDS):
    """Pruned chains, which a cut may take, and cliques, which no reduction solves."""
    for seed in seeds:
        random = np.random.default_rng(seed)
        size, states = [(6, 2), (6, 2), (4, 3)][seed % 3]
        pairs = list(itertools.combinations(range(size), 2))
        if seed % 3 == 0:
            pairs = list(itertools.pairwise(range(size)))
        tables = kind(random, random.normal(size=(len(pairs), states, states)))
        unary = random.normal(size=(size, states))
        if seed % 2:
            unary = kind(random, unary)
        try:
            factors = prune(FactorModel.pairwise(unary, pairs, tables).factors).factors
        except ImpossibleEvidenceError:
            continue
        if factors.num_factors and best_score(factors) > -np.inf:
            yield factors


def exact_score(factors, values):
    terms = score_terms(factors, np.array(values))
    return sum(map(Fraction, terms.tolist())) if np.isfinite(terms).all() else -np.inf


def best_score(factors):
    states = itertools.product(*map(range, factors.cardinalities))
    return max(exact_score(factors, state) for state in states)


def assert_honest(factors, estimate):
    best = best_score(factors)
    least = best - Fraction(2e-7) - abs(best) * Fraction(2e-13)
    assert estimate.upper_bound >= least
    assert not estimate.exact or exact_score(factors, estimate.values) >= least


@pytest.mark.parametrize("kind", KINDS)
def test_no_solver_states_a_false_proof_or_bound(kind):
    proofs = dict.fromkeys(SOLVERS, 0)
    for factors in models(kind):
        for name, solve in SOLVERS.items():
            if estimate := solve(factors, FIXED_WORK):
                assert_honest(factors, estimate)
                proofs[name] += estimate.exact
    assert all(proofs.values())


@pytest.mark.parametrize("kind", KINDS)
def test_nor_does_highs(kind, monkeypatch):
    monkeypatch.setattr(prover, "solve_by_elimination", lambda *_, **__: None)
    for factors in models(kind, range(9)):
        assert_honest(factors, SOLVERS["search"](factors, FIXED_WORK))


@pytest.mark.parametrize("kind", KINDS)
def test_working_around_masks_stays_honest(kind):
    for factors in models(kind, range(12)):
        assert_honest(factors, around_masks(SOLVERS["search"], factors, FIXED_WORK))


@pytest.mark.parametrize("mask", MASKS[2:])
def test_the_small_terms_decide_among_states_that_must_meet_a_mask(mask):
    """Two colours cannot colour a clique."""
    pairs = list(itertools.combinations(range(5), 2))
    unary = np.random.default_rng(0).normal(size=(5, 2))
    factors = prune(FactorModel.pairwise(unary, pairs, mask * np.eye(2)).factors).factors
    found = around_masks(SOLVERS["search"], factors, FIXED_WORK)
    assert found.exact
    assert exact_score(factors, found.values) == best_score(factors)


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("engine", [AutoInference, VMPNNInference, MPLPInference, LoopyBPInference])
def test_a_mask_gives_the_answer_that_a_zero_does(engine, mask):
    def state(value):
        model = grid(4)
        table = model.factors.log_table.copy()
        table[-1:-90:-9] = value
        return engine(FactorModel(model.domain, model.factors._replace(log_table=table))).mpe()

    found, expected = state(mask), state(-np.inf)
    assert dict(found) == dict(expected)
    assert found.exact == expected.exact


@pytest.mark.parametrize("mask", [*MASKS, -np.inf])
def test_a_cut_proves_a_model_with_masks_in_its_tables_and_unaries(mask):
    unary = [[0, 1], [0, 2], [0, max(mask, -1e100)]]
    tables = [[[0, mask], [0, 0]], [[0, 0], [0, 0.5]]]
    factors = prune(FactorModel.pairwise(unary, [(0, 1), (1, 2)], tables).factors).factors
    assert mode_by_cut(factors, FIXED_WORK).values.tolist() == [1, 1, 0]


def test_polishing_proves_the_state_that_meets_the_bound():
    factors = prune(grid(2).factors).factors

    class Bounded:
        name = "bounded"
        abilities = MPLP.abilities

        def mode(self, factors, budget):
            return ModeEstimate(np.zeros(4, np.int64), float(best_score(factors)))

    found = searched(Bounded(), factors, FIXED_WORK)
    assert (found.exact, found.method) == (True, "bounded+search")
