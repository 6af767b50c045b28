"""Moves of the outer variables, with each tree of `sampling.trees` summed out.

Each inner variable holds one message, which points towards its tree's *focus*. That is the factor
whose outer variables are being read. Moving the focus renews only the messages on the way, so a
sweep along a chain takes linear time. The chains hold 0 for each inner variable.

Temperatures apply to the sum over each tree, and a tree that sums to nothing counts as one zero.
"""

from typing import NamedTuple

import numpy as np

from pgmgnn.methods.sampling.chains import Chains, Singles, Target, tempered, uniforms
from pgmgnn.methods.sampling.swaps import swap
from pgmgnn.methods.sampling.trees import NO_EDGE, Trees
from pgmgnn.model.arrays import Flags, Floats, Ints
from pgmgnn.runtime.compiled import borrowing, inlined, kernel
from pgmgnn.runtime.simd import (
    LANES,
    Lanes,
    exp_of_negative,
    filled,
    gather,
    lane_array,
    load,
    log_of_positive,
    maximum,
    store,
    where,
)
from pgmgnn.runtime.streams import uniform

_TINY = 1e-36  # Smaller numbers count as zeros, since subnormal ones are slow.
_LEAST_MESSAGE = 1e-18  # of a state that is possible, so that products of a few stay above that
_NEGLIGIBLE = -30.0  # nats


class Messages(NamedTuple):
    weights: Singles  # (states, LANES) of the inner variables; each one's sum to 1 or to 0
    toward: Ints  # (factors,) the edge that leads to the focus, or NO_EDGE at the focus
    path: Ints  # (factors,) scratch
    logits: Singles  # (states, LANES) scratch
    floats: Singles  # (1, LANES) scratch
    sent: Ints  # (1,) a count of the messages, which measures work without a clock


def new_messages(target: Target) -> Messages:
    states = len(target.unary)
    factors = len(target.first_entry)
    return Messages(
        lane_array(states),
        np.zeros(factors, np.int64),
        np.zeros(factors, np.int64),
        lane_array(states),
        lane_array(1),
        np.zeros(1, np.int64),
    )


@kernel
def run_collapsed(
    target: Target,
    wide: Target,
    trees: Trees,
    chains: Chains,
    messages: Messages,
    done: int,
    temperatures: Singles,
    marginals: Singles,
    offers: Floats,
) -> Floats:
    """One sweep at each of `temperatures`, as in `run_sweeps`. `wide` has a factor for each tree.

    A sweep swaps one cause for another, and then redraws each outer variable.
    """
    scores = np.zeros((len(temperatures), 2, LANES))
    for variable in trees.inner:
        store(chains.values, variable, 0)
    for step in range(len(temperatures)):
        temperature = temperatures[step]
        removed = _remove_cause(trees, chains)
        for redraws in (False, True):
            _score_trees(target, trees, chains, messages, scores[step])
            _visit_outer(target, trees, chains, messages, temperature, marginals, redraws)
            if not redraws:
                _add_cause(target, trees, chains, messages.logits, removed)
        _score_trees(target, trees, chains, messages, scores[step])
        if temperature[0, 0] != temperature[0, -1]:
            swap(wide, chains, temperature, (done + step) % 2, offers)
    return scores


@borrowing
def _score_trees(
    target: Target, trees: Trees, chains: Chains, messages: Messages, totals: Floats
) -> None:
    """Renew every message, with the focus at each root, and fill in `chains.held` by tree.

    `totals` (2, LANES) becomes the sum of the finite log values, and the number of zeros.
    """
    held = chains.held
    count = trees.tree_of[trees.leaves_first[0]] + 1
    rows = count + len(chains.values)
    for row in range(rows):
        store(held, row, 0.0)
    for factor in trees.leaves_first:
        edge = trees.up[factor]
        messages.toward[factor] = edge
        if edge == NO_EDGE:
            total = _value(trees, messages.weights, factor, _shift(target, chains, factor))
        else:
            total = _send(target, trees, chains, messages, edge)
        tree = trees.tree_of[factor]
        store(held, tree, load(held, tree) + _log(total))
    for variable in trees.outer:
        unary = gather(target.unary, target.state_start[variable], load(chains.values, variable))
        store(held, count + variable, unary)

    for lane in range(LANES):
        totals[0, lane] = totals[1, lane] = 0.0
    for row in range(rows):
        for lane in range(LANES):
            is_finite = held[row, lane] > -np.inf
            totals[0, lane] += held[row, lane] if is_finite else 0.0
            totals[1, lane] += 0.0 if is_finite else 1.0


@borrowing
def _visit_outer(
    target: Target,
    trees: Trees,
    chains: Chains,
    messages: Messages,
    temperature: Singles,
    marginals: Singles,
    redraws: bool,
) -> None:
    """Put each outer variable's conditional in `messages.logits`, and perhaps draw from it.

    The messages must be up to date. Unless it is empty, `marginals` gains what is drawn from.
    """
    beta = load(temperature, 0)
    penalty = load(temperature, 1)
    logits = messages.logits
    for variable in trees.outer:
        first = target.state_start[variable]
        last = target.state_start[variable + 1]
        for state in range(first, last):
            reference = load(chains.reference, state)
            store(logits, state, beta * target.unary[state] + (1.0 - beta) * reference)
        for at in range(target.incident_start[variable], target.incident_start[variable + 1]):
            edge = trees.incident_edges[at]
            factor = trees.edge_factor[edge]
            _move_focus(target, trees, chains, messages, factor)
            stride = target.edge_stride[edge]
            shift = _shift(target, chains, factor) - load(chains.values, variable) * stride
            for state in range(first, last):
                value = _log(_value(trees, messages.weights, factor, shift))
                store(logits, state, load(logits, state) + tempered(value, beta, penalty))
                shift = shift + stride
        if redraws:
            store(chains.values, variable, _draw(chains, messages, first, last, marginals))


@kernel
def _remove_cause(trees: Trees, chains: Chains) -> Flags:
    """In each lane, put one random variable back to its usual value. Says which lanes had one."""
    removed = np.zeros(LANES, np.bool_)
    for lane in range(LANES):
        unusual = 0
        chosen = 0
        for variable in trees.outer:
            if chains.values[variable, lane] != trees.usual[variable]:
                unusual += 1
                if uniform(chains.random, 0) * unusual < 1:
                    chosen = variable
        if unusual:
            chains.values[chosen, lane] = trees.usual[chosen]
            removed[lane] = True
    return removed


@kernel
def _add_cause(
    target: Target, trees: Trees, chains: Chains, logits: Singles, removed: Flags
) -> None:
    """In each of those lanes, give one variable an unusual value, in proportion to the result.

    After `_remove_cause` and `_visit_outer`, this is a Gibbs move on which cause explains
    the findings. It never passes through the unlikely states that have both causes, or neither.
    """
    for lane in range(LANES):
        if not removed[lane]:
            continue
        highest = -np.inf
        total = 0.0
        chosen = (0, 0)
        for variable in trees.outer:
            usual = trees.usual[variable]
            if chains.values[variable, lane] != usual:
                continue
            first = target.state_start[variable]
            for value in range(target.state_start[variable + 1] - first):
                gain = np.float64(logits[first + value, lane]) - logits[first + usual, lane]
                if value == usual or gain < highest + _NEGLIGIBLE:
                    continue
                if gain > highest:
                    total *= np.exp(highest - gain)
                    highest = gain
                weight = np.exp(gain - highest)
                total += weight
                if uniform(chains.random, 0) * total < weight:
                    chosen = (variable, value)
        chains.values[chosen[0], lane] = chosen[1]


@inlined
def _draw(chains: Chains, messages: Messages, first: int, last: int, marginals: Singles) -> Lanes:
    logits = messages.logits
    peak = filled(-np.inf)
    for state in range(first, last):
        peak = maximum(peak, load(logits, state))
    total = filled(0.0)
    for state in range(first, last):
        store(logits, state, exp_of_negative(load(logits, state) - peak))
        total = total + load(logits, state)
    left = uniforms(chains.random, messages.floats)
    chosen = filled(0)
    for state in range(first, last):
        chance = load(logits, state) / total
        if len(marginals):
            store(marginals, state, load(marginals, state) + chance)
        # This takes the last possible state that the number reaches, so rounding picks no zero.
        chosen = where(left < 0.0, chosen, where(0.0 < chance, state - first, chosen))  # noqa: SIM300
        left = left - chance
    return chosen


@inlined
def _move_focus(
    target: Target, trees: Trees, chains: Chains, messages: Messages, factor: int
) -> None:
    toward = messages.toward
    steps = 0
    here = factor
    while toward[here] != NO_EDGE:
        messages.path[steps] = trees.opposite[toward[here]]
        here = trees.edge_factor[messages.path[steps]]
        steps += 1
    for step in range(steps - 1, -1, -1):
        edge = messages.path[step]
        _send(target, trees, chains, messages, edge)
        toward[trees.edge_factor[edge]] = edge
    toward[factor] = NO_EDGE


@inlined
def _send(target: Target, trees: Trees, chains: Chains, messages: Messages, edge: int) -> Lanes:
    """Renew the message from this edge's factor to its variable, and return what it summed to."""
    weights = messages.weights
    sums = messages.logits
    factor = np.uint64(trees.edge_factor[np.uint64(edge)])
    variable = target.edge_variable[np.uint64(edge)]
    first = np.uint64(target.state_start[variable])
    last = np.uint64(target.state_start[variable + np.uint32(1)])
    for state in range(first, last):
        store(weights, state, trees.state_weight[state])
        store(sums, state, 0.0)
    shift = _shift(target, chains, factor)
    total = filled(0.0)
    for cell in range(trees.cell_start[factor], trees.cell_start[factor + np.uint64(1)]):
        weight = gather(trees.entry_weight, trees.cell_entry[cell], shift)
        own = first
        for at in range(trees.row_start[cell], trees.row_start[cell + np.uint32(1)]):
            row = np.uint64(trees.rows[at])
            weight = weight * load(weights, row)
            own = row if first <= row < last else own
        store(sums, own, load(sums, own) + weight)
        total = total + weight
    scale = 1.0 / maximum(total, _TINY)
    for state in range(first, last):
        share = load(sums, state) * scale
        store(weights, state, where(0.0 < share, maximum(share, _LEAST_MESSAGE), 0.0))  # noqa: SIM300
    messages.sent[0] += 1
    return total


@inlined
def _value(trees: Trees, weights: Singles, factor: int, shift: Lanes) -> Lanes:
    """The sum over a tree whose focus is this factor, up to the scales of its messages."""
    total = filled(0.0)
    for cell in range(trees.cell_start[factor], trees.cell_start[factor + 1]):
        weight = gather(trees.entry_weight, trees.cell_entry[cell], shift)
        for at in range(trees.row_start[cell], trees.row_start[cell + np.uint32(1)]):
            weight = weight * load(weights, trees.rows[at])
        total = total + weight
    return total


@inlined
def _shift(target: Target, chains: Chains, factor: int | np.uint64) -> Lanes:
    """How far into its table the outer variables put a factor."""
    shift = filled(0)
    own = np.uint64(factor)
    for edge in range(target.edge_start[own], target.edge_start[own + np.uint64(1)]):
        shift = shift + load(chains.values, target.edge_variable[edge]) * target.edge_stride[edge]
    return shift


@inlined
def _log(total: Lanes) -> Lanes:
    return where(0.0 < total, log_of_positive(maximum(total, _TINY)), -np.inf)  # noqa: SIM300
