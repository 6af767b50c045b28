"""Linear layers, a GRU and a softmax as kernels, each with its gradient.

A matrix is contiguous float32, and its width is padded to whole vectors of `LANES` numbers. A name
such as `d_outputs` means the gradient of the loss with respect to `outputs`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.runtime.compiled import borrowing, inlined, kernel
from pgmgnn.runtime.simd import (
    LANES,
    Lanes,
    exp_of_negative,
    load,
    log_of_positive,
    maximum,
    store,
    where,
)

Singles = NDArray[np.float32]
# With unsigned indices, numba does not test each one for being negative.
Indices = NDArray[np.uint64]


class Linear(NamedTuple):
    """A layer's weights, or their gradients."""

    matrix: Singles  # (inputs, padded outputs)
    transposed: Singles  # (outputs, padded inputs); gradients leave it unused
    bias: Singles  # (padded outputs,)

    @staticmethod
    def padded(weight: Singles, bias: Singles) -> "Linear":
        """Copy the weights of one of torch's layers."""

        def pad(array: Singles) -> Singles:
            width = array.shape[-1]
            result = np.zeros((*array.shape[:-1], width + -width % LANES), np.float32)
            result[..., :width] = array
            return result

        return Linear(pad(weight.T), pad(weight), pad(bias))


@borrowing
def _add_product(left: Singles, right: Singles, result: Singles) -> None:
    """Add `left @ right` to `result`. Four rows at a time keep the multipliers busy."""
    blocks = result.shape[1] // LANES
    last = len(result) - 1
    for a in range(0, len(result), 4):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        row_a, row_b, row_c, row_d = left[a], left[b], left[c], left[d]
        for block in range(blocks):
            sum_a = load(result, a * blocks + block)
            sum_b = load(result, b * blocks + block)
            sum_c = load(result, c * blocks + block)
            sum_d = load(result, d * blocks + block)
            for inner in range(len(right)):
                vector = load(right, inner * blocks + block)
                sum_a = sum_a + vector * row_a[inner]
                sum_b = sum_b + vector * row_b[inner]
                sum_c = sum_c + vector * row_c[inner]
                sum_d = sum_d + vector * row_d[inner]
            store(result, a * blocks + block, sum_a)
            store(result, b * blocks + block, sum_b)
            store(result, c * blocks + block, sum_c)
            store(result, d * blocks + block, sum_d)


@kernel
def linear(layer: Linear, inputs: Singles, outputs: Singles) -> None:
    blocks = len(layer.bias) // LANES
    for row in range(len(outputs)):
        for block in range(blocks):
            store(outputs, row * blocks + block, load(layer.bias, block))
    _add_product(inputs, layer.matrix, outputs)


@kernel
def linear_gradient(
    layer: Linear, d_layer: Linear, inputs: Singles, d_outputs: Singles, d_inputs: Singles
) -> None:
    """Add to `d_layer` and to `d_inputs`."""
    blocks = len(layer.bias) // LANES
    for block in range(blocks):
        total = load(d_layer.bias, block)
        for row in range(len(d_outputs)):
            total = total + load(d_outputs, row * blocks + block)
        store(d_layer.bias, block, total)
    _add_product(inputs.T, d_outputs, d_layer.matrix)
    _add_product(d_outputs, layer.transposed, d_inputs)


@inlined
def squash(x: Lanes, limit: float) -> Lanes:
    """limit * softsign(x / limit)"""
    return x / (1.0 + maximum(x, 0.0 - x) * (1 / limit))


@inlined
def squash_slope(squashed: Lanes, limit: float) -> Lanes:
    root = 1.0 - maximum(squashed, 0.0 - squashed) * (1 / limit)
    return root * root


@inlined
def _sigmoid(x: Lanes) -> Lanes:
    odds = exp_of_negative(0.0 - maximum(x, 0.0 - x))
    return where(x < 0.0, odds, 1.0) / (1.0 + odds)


@kernel
def gru(gates: Singles, recurrent: Singles, old: Singles, new: Singles) -> None:
    """Finish torch's `GRUCell`, from its two linear layers. `gates` ends with its r, z and n."""
    blocks = old.shape[1] // LANES
    for row in range(len(old)):
        for block in range(blocks):
            at = row * blocks + block
            r = 3 * row * blocks + block
            z = r + blocks
            n = z + blocks
            reset = _sigmoid(load(gates, r) + load(recurrent, r))
            keep = _sigmoid(load(gates, z) + load(recurrent, z))
            fresh = 2.0 * _sigmoid(2.0 * (load(gates, n) + reset * load(recurrent, n))) - 1.0
            store(gates, r, reset)
            store(gates, z, keep)
            store(gates, n, fresh)
            store(new, at, fresh + keep * (load(old, at) - fresh))


@kernel
def gru_gradient(
    gates: Singles, recurrent: Singles, old: Singles, d_hidden: Singles
) -> tuple[Singles, Singles]:
    """Give the gradients of the two layers' outputs. `d_hidden` becomes that of the old state."""
    d_gates = np.empty_like(gates)
    d_recurrent = np.empty_like(gates)
    blocks = old.shape[1] // LANES
    for row in range(len(old)):
        for block in range(blocks):
            at = row * blocks + block
            r = 3 * row * blocks + block
            z = r + blocks
            n = z + blocks
            reset, keep, fresh = load(gates, r), load(gates, z), load(gates, n)
            d_new = load(d_hidden, at)
            d_fresh = d_new * (1.0 - keep) * (1.0 - fresh * fresh)
            d_reset = d_fresh * load(recurrent, n) * reset * (1.0 - reset)
            d_keep = d_new * (load(old, at) - fresh) * keep * (1.0 - keep)
            store(d_gates, r, d_reset)
            store(d_gates, z, d_keep)
            store(d_gates, n, d_fresh)
            store(d_recurrent, r, d_reset)
            store(d_recurrent, z, d_keep)
            store(d_recurrent, n, d_fresh * reset)
            store(d_hidden, at, d_new * keep)
    return d_gates, d_recurrent


@kernel
def zeros(size: int) -> Singles:
    """Make a vector with room after its end, which `exp_in_place` and `log_in_place` need."""
    return np.zeros(size + LANES, np.float32)[:size]


@kernel
def exp_in_place(values: Singles) -> None:
    for block in range((len(values) + LANES - 1) // LANES):
        store(values, block, exp_of_negative(load(values, block)))


@kernel
def log_in_place(values: Singles) -> None:
    for block in range((len(values) + LANES - 1) // LANES):
        store(values, block, log_of_positive(load(values, block)))


@kernel
def softmax(values: Singles, segment: Indices, size: int) -> tuple[Singles, Singles]:
    """Give the probabilities within each segment, and each segment's log-sum-exp."""
    peaks = np.full(size, -np.inf, np.float32)
    for at, own in enumerate(segment):
        peaks[own] = max(peaks[own], values[at])
    weights = zeros(len(values))
    for at, own in enumerate(segment):
        weights[at] = values[at] - peaks[own]
    exp_in_place(weights)
    totals = zeros(size)
    for at, own in enumerate(segment):
        totals[own] += weights[at]
    for at, own in enumerate(segment):
        weights[at] /= totals[own]
    log_in_place(totals)
    for own in range(size):
        totals[own] += peaks[own]
    return weights, totals


@kernel
def log_softmax_gradient(
    probabilities: Singles, segment: Indices, size: int, gradient: Singles
) -> None:
    """Turn the gradient of the log probabilities into that of the logits, in place."""
    totals = zeros(size)
    for at, own in enumerate(segment):
        totals[own] += gradient[at]
    for at, own in enumerate(segment):
        gradient[at] -= probabilities[at] * totals[own]
