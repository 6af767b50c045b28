"""What the short loops of a graph add to belief propagation.

Messages alone cannot tell a loop from an endless tree, so they cannot see whether it is frustrated.
Let C_f(x, y) = (b_f(x, y) - b_f(x) b_f(y)) / sqrt(b_f(x) b_f(y)) be the correlation that a factor's
belief gives two of its variables. On a graph with one loop, and at a fixed point of BP, the exact
marginal of a variable on the loop is proportional to

    b(x) + (C_1 C_2 ... C_n)(x, x),

with the product taken once round the loop from that variable. This is the first term of the series
of Chertkov and Chernyak, "Loop series for discrete statistical models on graphs". Here it is summed
over the loops of up to four factors, as an input to a network.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgmgnn.model.arrays import Flags, Ints, lengths, owners, ranges
from pgmgnn.model.factors import Factors
from pgmgnn.model.structure import per_structure
from pgmgnn.nn.compiled.records import LEAST_LOOP_RATIO, LOOP_KINDS, TINY_BELIEF
from pgmgnn.nn.layout import Layout, Pairs
from pgmgnn.runtime.tensors import segment_sum

_LONGEST = 4
# A loop is left out if one of its variables has more states, or more links to other variables, than
# these. That bounds the work for each variable, by a rule that does not depend on any order.
_MOST_STATES = 6
_MOST_LINKS = {2: 32, 3: 20, 4: 12}  # by the loop's length


class Loops(NamedTuple):
    """Every loop as four square matrices, padded with zeros and, if shorter, with identities.

    The loops lie along the last axis, so that arithmetic on them is vectorised.
    """

    # (4, states, states, loops) pairs; one past the last pair stands for 0, and the next for 1.
    matrices: Tensor
    # (2, 4, states, loops) the slots by which a loop enters and leaves each of its variables; one
    # past the last slot stands for padding.
    slots: Tensor
    lengths: Tensor  # (loops,)


def loop_corrections(layout: Layout, loops: Loops, conditionals: Tensor, beliefs: Tensor) -> Tensor:
    """Give each slot the sum of log(1 + (C_1 ... C_n)(x, x) / b(x)) over its edge's loops.

    The result is (3, slots): the loops of two, three and four factors are summed apart.

    Args:
        conditionals: (pairs,) P(x_j | x_i).
        beliefs: (slots,) b_f(x_i).
    """
    roots = (beliefs + 1e-12).sqrt()
    both_ways = (conditionals * conditionals.index_select(0, layout.pair_reverse) + 1e-12).sqrt()
    independent = roots.index_select(0, layout.pair_receiver)
    independent = independent * roots.index_select(0, layout.pair_sender)
    correlations = torch.cat([both_ways - independent, beliefs.new_tensor([0.0, 1.0])])

    steps = _select(correlations, loops.matrices)
    halves = (steps[:, :, :, None] * steps.roll(-1, 0)[:, None]).sum(dim=2)
    diagonals = (halves * halves.roll(2, 0).transpose(1, 2)).sum(dim=2)
    entering, leaving = _select(torch.cat([roots, roots.new_ones(1)]), loops.slots)
    ratios = 1 + diagonals / (entering * leaving + TINY_BELIEF)
    terms = ratios.clamp(min=LEAST_LOOP_RATIO).log().flatten().repeat(2)
    width = len(beliefs) + 1
    places = (loops.lengths - 2) * width + loops.slots
    return segment_sum(terms, places.flatten(), LOOP_KINDS * width).view(-1, width)[:, :-1]


def _select(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.flatten()).view(index.shape)


@per_structure
@torch.inference_mode(False)  # training may find it in the cache
def find_loops(factors: Factors, device: torch.device) -> Loops:
    """List the loops of two and three factors, and those of four that have no chord."""
    links = _Links(factors)
    pairs = Pairs(factors)
    found = [links.loops(length) for length in range(2, _LONGEST + 1)]
    size = max(pairs.edge_size[links.from_edge[some]].max(initial=1) for some in found)
    values = np.arange(size)[:, None]
    zero = pairs.start[-1]
    no_slot = pairs.slot_start[-1]

    def slots_of(edges: Ints) -> Ints:
        is_state = values < pairs.edge_size[edges][:, None]
        return np.where(is_state, pairs.slot_start[edges][:, None] + values, no_slot)

    matrices = []
    slots = []
    loop_lengths = []
    for some in found:
        length, count = some.shape
        loop_lengths.append(np.full(count, length))
        rows = slots_of(links.from_edge[some])
        columns = slots_of(links.to_edge[some])
        own_slots = np.full((2, _LONGEST, size, count), no_slot)
        own_slots[:, :length] = np.roll(columns, 1, axis=0), rows
        slots.append(own_slots)

        own = np.full((_LONGEST, size, size, count), zero) + np.eye(size, dtype=int)[:, :, None]
        receivers, senders = np.broadcast_arrays(rows[:, :, None], columns[:, None])
        is_pair = (receivers != no_slot) & (senders != no_slot)
        own[:length] = zero
        own[:length][is_pair] = pairs.position(receivers[is_pair], senders[is_pair])
        matrices.append(own)
    return Loops(
        torch.as_tensor(np.concatenate(matrices, axis=-1), device=device),
        torch.as_tensor(np.concatenate(slots, axis=-1), device=device),
        torch.as_tensor(np.concatenate(loop_lengths), device=device),
    )


class _Links:
    """Each way to step from one variable to another through a factor, sorted by the two."""

    def __init__(self, factors: Factors) -> None:
        edge_factor = owners(factors.edge_start)
        num_others = factors.arities[edge_factor] - 1
        from_edge = np.arange(len(edge_factor)).repeat(num_others)
        to_edge = ranges(factors.edge_start[edge_factor], num_others)
        to_edge += to_edge >= from_edge

        self._size = factors.num_variables
        keys = factors.edge_variable[from_edge] * self._size + factors.edge_variable[to_edge]
        order = keys.argsort()
        self._keys = keys[order]
        self.from_edge = from_edge[order]
        self.to_edge = to_edge[order]
        self._factor = edge_factor[self.from_edge]
        self._source, self._target = np.divmod(self._keys, max(self._size, 1))
        self._start = self._source.searchsorted(np.arange(self._size + 1))
        self._has_few_states = factors.cardinalities <= _MOST_STATES

    def loops(self, length: int) -> Ints:
        """List the links of each loop, as (length, loops). A loop starts at its least variable."""
        is_allowed = self._has_few_states & (lengths(self._start) <= _MOST_LINKS[length])
        is_first = is_allowed[self._source] & is_allowed[self._target]
        paths = np.flatnonzero(is_first & (self._source < self._target))[None]
        for _ in range(length - 2):
            end = self._target[paths[-1]]
            paths = self._extended(paths, self._start[end], self._start[end + 1])
            end = self._target[paths[-1]]
            paths = paths[:, is_allowed[end] & (end > self._source[paths[0]])]
            # A path that has a short cut, or that turns back, leads to no loop of four.
            if length == _LONGEST:
                before = self._source[paths[-2]]
                end = self._target[paths[-1]]
                paths = paths[:, (before != end) & ~self._are_linked(before, end)]
        paths = self._extended(
            paths, *self._between(self._target[paths[-1]], self._source[paths[0]])
        )
        # Each loop has been found in both directions.
        if length == 2:
            return paths[:, self._factor[paths[0]] < self._factor[paths[1]]]
        return paths[:, self._target[paths[0]] < self._source[paths[-1]]]

    def _extended(self, paths: Ints, first: Ints, last: Ints) -> Ints:
        """Add to each path each link in its range that goes through a new factor."""
        longer = np.vstack([paths.repeat(last - first, axis=1), ranges(first, last - first)])
        return longer[:, (self._factor[longer[:-1]] != self._factor[longer[-1]]).all(axis=0)]

    def _between(self, source: Ints, target: Ints) -> tuple[Ints, Ints]:
        keys = source * self._size + target
        return self._keys.searchsorted(keys), self._keys.searchsorted(keys, side="right")

    def _are_linked(self, source: Ints, target: Ints) -> Flags:
        first, last = self._between(source, target)
        return last > first
