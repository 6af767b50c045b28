"""log Z as a node of torch's graph. Nothing is unrolled: the solver gives the gradient itself."""

from functools import reduce
from typing import Any

import torch
from torch import Tensor

from pgmgnn.methods.method import FactorSolver, MarginalSolver
from pgmgnn.model.named import Model
from pgmgnn.queries.counts import expected_counts
from pgmgnn.queries.marginals import marginals_of
from pgmgnn.runtime.budget import FIXED_WORK
from pgmgnn.simplify.relevance import Posterior


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, value: Tensor, gradients: list[Tensor], *tensors: Tensor) -> Tensor:
        context.gradients = gradients
        return value.clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *(upstream.to(own) * own for own in context.gradients)


def log_partition(
    solver: MarginalSolver, model: Model, posterior: Posterior
) -> tuple[Tensor, bool]:
    """Also says whether the solver converged."""
    if not isinstance(solver, FactorSolver):
        raise NotImplementedError(
            "this checkpoint has no log Z; use the default one, or AutoInference"
        )
    given = [one for one in model.parameters if one.tensor is not None]
    wanted = [one for one in given if one.tensor.requires_grad and torch.is_grad_enabled()]
    types = [one.tensor.dtype for one in given if one.tensor.is_floating_point()]
    dtype = reduce(torch.promote_types, types, torch.float32) if types else torch.float64
    device = (wanted or given)[0].tensor.device if given else "cpu"
    if not wanted:
        estimate = marginals_of(solver, posterior, FIXED_WORK, ~posterior.barren)
        return torch.tensor(estimate.log_z, dtype=dtype, device=device), estimate.converged

    factors = posterior.factors
    if any(one.needs_own_tables for one in wanted):
        factors = factors.unshared()
    counts = expected_counts(solver, posterior.given(factors))
    gradients = [
        torch.from_numpy(one.gradient(factors, counts.entries))
        .to(one.tensor)
        .view(one.tensor.shape)
        for one in wanted
    ]
    value = torch.tensor(counts.log_z, dtype=dtype, device=device)
    return _WithGradient.apply(value, gradients, *(one.tensor for one in wanted)), counts.converged
