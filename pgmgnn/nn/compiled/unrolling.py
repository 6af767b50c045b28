"""Running a `GatedGNN` by its kernels where they apply, as one operation of torch's autograd."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pgmgnn.nn.base import Sum
from pgmgnn.nn.compiled.backward import Gradient, undo_steps
from pgmgnn.nn.compiled.forward import take_steps
from pgmgnn.nn.compiled.layers import Linear, Singles
from pgmgnn.nn.compiled.records import Arrays, Step, Weights, new_tape
from pgmgnn.nn.gated_gnn import GatedGNN, Problem
from pgmgnn.runtime.simd import LANES
from pgmgnn.runtime.threads import slices, thread_count, thread_map

Result = TypeVar("Result")

_LONGEST_GRADIENT = 2.0  # of one model, in medians of its batch
_WORK_PER_SLOT = 20  # A step takes as long for a slot as BP does for this many table entries.


def unroll(network: GatedGNN, problems: Sequence[Problem]) -> tuple[Tensor, Tensor]:
    """Do what `network.unroll` does, for models side by side. Threads share the models."""
    if not _is_compiled(network):
        log_beliefs, hidden = zip(*map(network.unroll, problems), strict=True)
        return torch.cat(log_beliefs), torch.cat(hidden)
    control = network.control
    parameters = [
        *network.exchange.project.parameters(),
        *network.exchange.mix.parameters(),
        *(control.weight, control.weight.new_zeros(control.out_features)),
        *(network.cell.weight_ih, network.cell.bias_ih),
        *(network.cell.weight_hh, network.cell.bias_hh),
    ]
    models = [_arrays(problem) for problem in problems]
    return _Unroll.apply(models, network.steps, torch.is_grad_enabled(), *parameters)


def _is_compiled(network: GatedGNN) -> bool:
    return (
        type(network) is GatedGNN
        and network.control.weight.is_cpu
        and network.control.weight.dtype == torch.float32
        and isinstance(network.cell, nn.GRUCell)
        and type(network.exchange.pool) is Sum
        and network.control.in_features == LANES
        and network.cell.hidden_size % LANES == 0
    )


def _arrays(problem: Problem) -> Arrays:
    fields = problem._asdict() | problem.layout._asdict() | problem.loops._asdict()

    def convert(field: Tensor | int) -> np.ndarray | int:
        if isinstance(field, int):
            return field
        array = field.contiguous().numpy()
        return array if field.is_floating_point() else array.view(np.uint64)

    return Arrays._make(convert(fields[name]) for name in Arrays._fields)


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(  # type: ignore[no-untyped-def]
        context, models: list[Arrays], steps: int, keeps_steps: bool, *parameters: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = [parameter.detach().numpy() for parameter in parameters]
        weights = Weights._make(map(Linear.padded, values[::2], values[1::2]))
        state_size = len(weights.recurrent.matrix)

        def run(index: int) -> Step:
            model = models[index]
            tape = new_tape(model, state_size, steps + 1 if keeps_steps else 2)
            for first, last in slices(steps, steps * _work(model)):
                take_steps(model, weights, tape, steps, first, last)
            return tape

        tapes = _for_each(run, models, steps)
        context.run = models, steps, weights, tapes
        last_row = steps % len(tapes[0].hidden)
        log_beliefs = np.concatenate([tape.log_beliefs[last_row] for tape in tapes])
        hidden = np.concatenate([tape.hidden[last_row] for tape in tapes])
        return torch.from_numpy(log_beliefs), torch.from_numpy(hidden)

    @staticmethod
    @once_differentiable
    def backward(context, d_log_beliefs: Tensor, d_hidden: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[no-untyped-def]
        models, steps, weights, tapes = context.run
        del context.run
        ends = np.cumsum([len(model.unary) for model in models])[:-1]
        of_beliefs = np.split(d_log_beliefs.numpy(), ends)
        of_hidden = np.split(d_hidden.numpy(), ends)

        def run(index: int) -> list[Singles]:
            model = models[index]
            tape = tapes[index]
            gradient = Gradient.at_end(tape, of_beliefs[index], of_hidden[index])
            d_weights = Weights._make(Linear._make(map(np.zeros_like, one)) for one in weights)
            for first, last in reversed(list(slices(steps, steps * _work(model)))):
                undo_steps(model, weights, d_weights, tape, gradient, first, last)
            return [part for layer in d_weights for part in _unpadded(layer)]

        return None, None, None, *map(torch.from_numpy, _robust_sum(_for_each(run, models, steps)))


def _robust_sum(of_models: list[list[Singles]]) -> list[Singles]:
    """Add up the models' gradients, with none so much longer than the rest that it drowns them."""
    stacked = [np.nan_to_num(np.stack(parts)) for parts in zip(*of_models, strict=True)]
    flat = np.concatenate([part.reshape(len(part), -1) for part in stacked], axis=1, dtype=float)
    norms = np.linalg.norm(flat, axis=1) + 1e-30
    shares = np.minimum(1, _LONGEST_GRADIENT * np.median(norms) / norms).astype(np.float32)
    return [np.einsum("m,m...->...", shares, part, order="C") for part in stacked]


def _unpadded(layer: Linear) -> tuple[Singles, Singles]:
    outputs = len(layer.transposed)
    return layer.matrix[:, :outputs].T, layer.bias[:outputs]


def _work(model: Arrays) -> int:
    return _WORK_PER_SLOT * len(model.slot_state) + len(model.term_cell)


def _for_each(function: Callable[[int], Result], models: list[Arrays], steps: int) -> list[Result]:
    """Call a function with each model's index. The largest go first, so threads end together."""
    work = np.array([_work(model) for model in models])
    waiting = iter(np.argsort(-work).tolist())
    results: dict[int, Result] = {}

    def take_turns(_: int) -> None:
        for index in waiting:
            results[index] = function(index)

    count = min(len(models), thread_count(steps * work.sum()))
    with thread_map(count) as each:
        each(take_turns, range(count))
    return [results[index] for index in range(len(models))]
