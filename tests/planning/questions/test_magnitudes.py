"""Log values of every size: what is called exact must be."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pgmgnn import AutoInference, ExactInference, FactorModel, LoopyBPInference, TooLargeError
from tests.builders import grid_edges
from tests.oracles import marginal
from tests.strategies import cores, loopy_models

HUGE = [-1e9, -1e12, -1e17, -1e20, -3e20, float(np.finfo(np.float32).min), -1e100, 1e20]


@st.composite
def masked_models(draw):
    """A model, its evidence, and every state's score as a fraction."""
    case = draw(loopy_models(zeros=False) | cores(zeros=False))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    masks = draw(st.lists(st.sampled_from(HUGE), min_size=1, max_size=3))
    share = draw(st.sampled_from([0.1, 0.5, 0.9]))
    tables = [
        np.where(random.random(t.shape) < share, random.choice(masks, t.shape), np.log(t))
        for t in case.tables
    ]
    scores = {
        state: sum(
            Fraction(t[tuple(state[v] for v in s)])
            for s, t in zip(case.scopes, tables, strict=True)
        )
        for state in np.ndindex(*case.cardinalities)
        if all(state[variable] == value for variable, value in case.evidence.items())
    }
    return FactorModel.from_factors(case.cardinalities, case.scopes, tables), case, scores


@given(masked_models())
def test_exact_answers_equal_enumeration_in_fractions(example):
    model, case, scores = example
    peak, weights = max(scores.values()), np.zeros(case.cardinalities)
    for state, score in scores.items():
        weights[state] = math.exp(max(score - peak, -1000))
    inference = AutoInference(model)
    result = inference.marginals(case.evidence)
    assert result.exact
    assert result.log_z == pytest.approx(float(peak) + np.log(weights.sum()))
    for variable in model.variables:
        assert result[variable] == pytest.approx(marginal(weights, variable), abs=1e-6)
    if free := [v for v in model.variables if v not in case.evidence][:2]:
        joint = inference.query(free, case.evidence).values
        assert joint == pytest.approx(marginal(weights, *free), abs=1e-6)
        assert joint[
            tuple(inference.map_query(free, case.evidence).values())
        ] > joint.max() - 1e-6 or len(free) + len(case.evidence) == len(model.variables)
    assert weights[tuple(inference.mpe(case.evidence).values())] == pytest.approx(1)
    assert weights[tuple(inference.top_k(1, case.evidence)[0].values())] == pytest.approx(1)
    assert (weights[tuple(inference.sample(20, case.evidence).to_numpy().T)] > 1e-9).all()


def test_the_gradient_survives_a_mask_that_every_state_meets():
    unary = torch.tensor(
        [[0, math.log(3)], [0, 0], [0, 0]], requires_grad=True, dtype=torch.float64
    )
    model = FactorModel.pairwise(unary, [[0, 1], [1, 2], [0, 2]], -1e20 * np.eye(2))
    ExactInference(model).log_partition().backward()
    assert unary.grad[0].tolist() == pytest.approx([0.25, 0.75])


def test_evidence_that_selects_a_masked_row_keeps_the_other_terms():
    model = FactorModel.pairwise([[0, 0], [0, np.log(3)]], [[0, 1]], [[-1e20, -1e20], [0, 0]])
    for engine in ExactInference, LoopyBPInference:
        assert engine(model).marginals({0: 0})[1] == pytest.approx([0.25, 0.75])


def test_a_model_too_wide_to_keep_its_digits_is_refused(costs):
    costs(whole_number_work=1)
    edges = [*grid_edges(2, 2), [0, 3]]
    model = FactorModel.pairwise(np.zeros((4, 2)), [*edges, [1, 2]], -1e20 * np.eye(2))
    with pytest.raises(TooLargeError, match="digits"):
        ExactInference(model).marginals()
