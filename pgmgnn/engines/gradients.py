"""log Z as a node of torch's graph. Nothing is unrolled: the method gives the gradient itself."""

from functools import reduce
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from pgmgnn.methods.method import MarginalEstimate
from pgmgnn.model.named import Model
from pgmgnn.model.simplify.relevance import Posterior
from pgmgnn.planning.executor import solve_one
from pgmgnn.planning.questions.counts import CountsQuestion
from pgmgnn.planning.questions.marginals import MarginalsQuestion
from pgmgnn.planning.strategy import Strategy
from pgmgnn.runtime.budget import FIXED_WORK


def log_partition(
    model: Model, posterior: Posterior, strategy: Strategy
) -> tuple[Tensor, MarginalEstimate]:
    """log Z as a tensor, and the estimate that it came from."""
    given = [one for one in model.parameters if one.tensor is not None]
    wanted = [one for one in given if _needs_derivative(one.tensor)]
    types = [one.tensor.dtype for one in given if one.tensor.is_floating_point()]
    dtype = reduce(torch.promote_types, types, torch.float32) if types else torch.float64
    device = (wanted or given)[0].tensor.device if given else "cpu"
    if not wanted:
        question = MarginalsQuestion.of(posterior, np.zeros(0, np.int64), needs_log_z=True)
        estimate = solve_one(question, posterior, strategy, FIXED_WORK)
        return torch.tensor(estimate.log_z, dtype=dtype, device=device), estimate

    factors = posterior.factors
    if any(one.needs_own_tables for one in wanted):
        factors = factors.unshared()
    counts = CountsQuestion(len(factors.log_table))
    estimate = solve_one(counts, posterior.given(factors), strategy, FIXED_WORK)
    assert estimate.entries is not None
    gradients = []
    for one in wanted:
        gradient = torch.from_numpy(one.gradient(factors, estimate.entries))
        gradients.append(gradient.to(one.tensor.device, one.tensor.dtype).view(one.tensor.shape))
    value = torch.tensor(estimate.log_z, dtype=dtype, device=device)
    return _WithGradient.apply(value, gradients, *(one.tensor for one in wanted)), estimate


def _needs_derivative(tensor: Tensor) -> bool:
    is_reverse = tensor.requires_grad and torch.is_grad_enabled()
    return is_reverse or unpack_dual(tensor).tangent is not None


class _WithGradient(torch.autograd.Function):
    """A value whose first derivatives with respect to some tensors are given."""

    @staticmethod
    def forward(context: Any, value: Tensor, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        context.gradients = gradients
        context.dtype = value.dtype
        # The model holds its own copy of the numbers, so torch need not guard these from changes.
        context.tensors = tensors
        return value.clone()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = (_Final.apply(own, *context.tensors) for own in context.gradients)
        return None, None, *(upstream.to(own) * own for own in gradients)

    @staticmethod
    def jvp(context: Any, _value: None, _gradients: None, *tangents: Tensor) -> Tensor:
        gradients = (_Final.apply(own, *map(_primal, context.tensors)) for own in context.gradients)
        pairs = zip(gradients, tangents, strict=True)
        return torch.stack(
            [(own * tangent).sum().to(context.dtype) for own, tangent in pairs]
        ).sum()


class _Final(torch.autograd.Function):
    """A gradient, tied to the tensors that it depends on, so that differentiating it raises."""

    @staticmethod
    def forward(context: Any, gradient: Tensor, *tensors: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, *_: Tensor) -> NoReturn:
        raise RuntimeError("log_partition has first derivatives only, and no second ones")

    @staticmethod
    def jvp(context: Any, *tangents: Tensor) -> NoReturn:
        _Final.backward(context)


def _primal(tensor: Tensor) -> Tensor:
    return unpack_dual(tensor).primal
