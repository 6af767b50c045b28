"""The Muon optimizer of Jordan et al., with Adam for the parameters that it does not suit.

torch's own Muon refuses vectors, so a network would need two optimizers, and it works in bfloat16,
which most CPUs emulate.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_MIN_SIDE = 5  # thinner matrices are input and output layers
_ADAM_STEP_SIZE = 0.2  # a typical root mean square, so that one learning rate serves both


class Muon(torch.optim.Adam):
    """Each wide matrix steps along its momentum with all singular values set to about one."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter], learning_rate: float) -> None:
        super().__init__(parameters, learning_rate, fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for weight in group["params"]:
                    wide = weight.dim() == 2 and min(weight.shape) >= _MIN_SIDE
                    if wide and weight.grad is not None:
                        weight.sub_(self._direction(weight, weight.grad), alpha=group["lr"])
                        weight.grad = None  # Adam passes over it
        super().step()
        return loss

    def _direction(self, weight: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            # Adam expects a step count in every state that it reloads.
            state.update(momentum=torch.zeros_like(weight), step=torch.zeros(()))
        momentum = state["momentum"].lerp_(gradient, 1 - _MOMENTUM)
        nesterov = gradient.lerp(momentum, _MOMENTUM)
        return orthogonalise(nesterov) * _ADAM_STEP_SIZE * math.sqrt(max(weight.shape))


def orthogonalise(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps: they keep the singular vectors and bring the values near one."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
