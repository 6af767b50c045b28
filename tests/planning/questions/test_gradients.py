"""The gradient of log Z is the factor marginals, and it reaches the user's tensors."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from torch.autograd import forward_ad

import pgmgnn
from pgmgnn import (
    ExactInference,
    FactorModel,
    GNNInference,
    InvalidModelError,
    LoopyBPInference,
    Potts,
    TruncatedLinear,
)
from pgmgnn.methods.elimination import planning
from tests.builders import grid_edges, sprinkler
from tests.oracles import enumerate_weights, marginal
from tests.strategies import forests, loopy_models

ENGINES = [
    ExactInference,
    pgmgnn.AutoInference,
    GNNInference,
    LoopyBPInference,
    pgmgnn.TRWInference,
]


def tensors(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(dtype).requires_grad_() for shape in shapes]


def check_against_enumeration(engine, case):
    tables = [torch.tensor(table).log().requires_grad_() for table in case.tables]
    model, weights = (
        FactorModel.from_factors(case.cardinalities, case.scopes, tables),
        enumerate_weights(case),
    )
    log_z = engine(model).log_partition(case.evidence)
    (2 * log_z).backward()
    assert log_z.item() == pytest.approx(np.log(weights.sum()), abs=1e-6)
    for scope, table in zip(case.scopes, tables, strict=True):
        assert table.grad.numpy() == pytest.approx(2 * marginal(weights, *scope), abs=1e-6)
        assert not table.grad[table.isinf()].any()


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=20)
@given(forests(connected=True))
def test_every_engine_on_trees(engine, case):
    check_against_enumeration(engine, case)


@given(loopy_models())
def test_the_exact_engine_on_any_model(case):
    check_against_enumeration(ExactInference, case)


@pytest.mark.parametrize("sharing", [False, True])
@pytest.mark.parametrize("engine", [ExactInference, partial(LoopyBPInference, tolerance=1e-12)])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (lambda t: t, (7, 3, 3)),
        (lambda t: t, (3, 3)),
        (Potts, ()),
        (Potts, (7,)),
        (partial(TruncatedLinear, cap=1.5), (7,)),
    ],
)
def test_gradcheck(kind, shape, engine, sharing, monkeypatch):
    if sharing:
        monkeypatch.setattr("pgmgnn.model.factors.is_worth_sharing", lambda *_: True)
        monkeypatch.setattr("pgmgnn.model.factors.SHARING_FROM", 0)

    def log_z(unary, pairwise):
        return engine(FactorModel.pairwise(unary, grid_edges(2, 3), kind(pairwise))).log_partition(
            {0: 1}
        )

    assert torch.autograd.gradcheck(log_z, tensors((6, 3), shape), fast_mode=True)


def test_one_tensor_for_several_factors_beside_a_wide_one():
    def log_z(table, weight):
        scopes = [[0, 1], [1, 2], [2, 3], [4, 0], range(12)]
        tables = [table, table, Potts(weight), Potts(weight), pgmgnn.Count(np.arange(13) % 3)]
        return ExactInference(FactorModel.from_factors([2] * 12, scopes, tables)).log_partition()

    assert torch.autograd.gradcheck(log_z, tensors((2, 2), ()))


@pytest.mark.parametrize(
    "engine",
    [
        partial(GNNInference, replicas=4),
        partial(LoopyBPInference, max_iterations=5, tolerance=0),
    ],
)
def test_factor_marginals_agree_with_those_of_the_variables(engine):
    edges = grid_edges(13, 13)
    unary, pairwise = tensors((169, 2), (len(edges), 2, 2))
    inference = engine(FactorModel.pairwise(unary, edges, pairwise))
    log_z, result = inference.log_partition(), inference.marginals()
    log_z.backward()
    marginals = np.array(list(result.values()))
    assert not result.exact
    assert log_z.item() == pytest.approx(result.log_z)
    assert unary.grad.numpy() == pytest.approx(marginals)
    assert pairwise.grad.sum(2).numpy() == pytest.approx(marginals[edges[:, 0]], abs=1e-6)
    assert pairwise.grad.sum(1).numpy() == pytest.approx(marginals[edges[:, 1]], abs=1e-6)


def test_each_tensor_keeps_its_type():
    (unary,), (weight,) = tensors((6, 3), dtype=torch.bfloat16), tensors((), dtype=torch.float32)
    log_z = ExactInference(
        FactorModel.pairwise(unary, grid_edges(2, 3), Potts(weight))
    ).log_partition()
    log_z.backward()
    assert [one.dtype for one in (log_z, unary.grad, weight.grad)] == [
        torch.float32,
        torch.bfloat16,
        torch.float32,
    ]


def test_a_model_without_tensors():
    log_z = ExactInference(sprinkler()).log_partition({"wet": "yes"})
    assert (log_z.item(), log_z.requires_grad) == (pytest.approx(np.log(0.3874)), False)


def test_the_same_structure_is_not_planned_again(monkeypatch):
    def step(seed):
        unary = np.random.default_rng(seed).normal(size=(1500, 2))
        ExactInference(FactorModel.pairwise(unary, grid_edges(5, 300), Potts(1))).log_partition()

    step(0)
    monkeypatch.setattr(planning, "_plan", lambda *_: pytest.fail("planned again"))
    step(1)


def test_refusals():
    (table,) = tensors((3,))
    with pytest.raises(InvalidModelError, match="factor 0: no gradient reaches log_values"):
        FactorModel.from_factors([2, 2], [[0, 1]], [pgmgnn.Count(table)])
    with pytest.raises(InvalidModelError, match=r"torch\.stack"):
        FactorModel.from_factors([3], [[0]], [list(table)])
    with pytest.raises(NotImplementedError, match="GNNInference"):
        pgmgnn.VMPNNInference(sprinkler()).log_partition()


def log_z_of(unary):
    return ExactInference(FactorModel.pairwise(unary, grid_edges(2, 2), Potts(1))).log_partition()


def test_a_forward_derivative_equals_the_gradient():
    (unary,) = tensors((4, 2))
    (gradient,) = torch.autograd.grad(log_z_of(unary), unary)
    tangent = torch.arange(8.0, dtype=torch.float64).view(4, 2)
    with forward_ad.dual_level():
        found = forward_ad.unpack_dual(log_z_of(forward_ad.make_dual(unary.detach(), tangent)))
    assert found.tangent.item() == pytest.approx((gradient * tangent).sum().item())
    _, by_two_passes = torch.autograd.functional.jvp(log_z_of, unary, tangent)
    assert by_two_passes.item() == pytest.approx(found.tangent.item())


def test_a_second_derivative_raises_and_is_never_zero():
    (unary,) = tensors((4, 2))
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.functional.hessian(log_z_of, unary)
    (gradient,) = torch.autograd.grad(log_z_of(unary), unary, create_graph=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        (gradient.square().sum() + unary.sum()).backward()
    with forward_ad.dual_level(), pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(log_z_of(forward_ad.make_dual(unary, torch.ones_like(unary))), unary)


@pytest.mark.parametrize("transform", [torch.func.jacfwd, torch.func.jacrev, torch.func.hessian])
def test_a_transform_of_torch_func_raises(transform):
    (unary,) = tensors((4, 2))
    with pytest.raises((RuntimeError, InvalidModelError)):
        transform(log_z_of)(unary.detach())
