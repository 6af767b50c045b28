"""Gibbs moves for particles: each variable's whole path through a window of steps, at once.

A path is drawn given the paths of the other variables, by filtering forward and sampling backward.
A variable that seldom changes would hardly ever move one step at a time.

Where its first step is free, a path starts from a *message*: what the steps before the window said
of that variable, given the particle's other paths as they were then. So evidence about it adds up
over any number of steps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgmgnn.model.arrays import Flags, Floats, Ints, owners, starts
from pgmgnn.model.factors import Factors
from pgmgnn.runtime.compiled import inlined, kernel
from pgmgnn.runtime.streams import Streams, uniform

Paths = NDArray[np.int32]

# A product of this many probabilities is scaled up again, long before it could underflow.
_FACTORS_BETWEEN_SCALINGS = 8


class Links(NamedTuple):
    """The CPDs of a step, and for each variable those that hold it in this step or the last."""

    table: Floats  # probabilities
    entry_start: Ints
    edge_start: Ints
    edge_variable: Ints  # those of the step before come first
    edge_stride: Ints
    state_start: Ints  # of one step
    link_start: Ints  # (variables + 1,)
    # (links, 3) a CPD, and the variable's strides in the step before and in this one, or 0
    links: Ints

    @staticmethod
    def of(cpds: Factors) -> "Links":
        width = cpds.num_factors
        strides = cpds.edge_strides()
        is_now, variable = np.divmod(cpds.edge_variable, width)
        pairs, link_of = np.unique(variable * width + owners(cpds.edge_start), return_inverse=True)
        links = np.zeros((len(pairs), 3), np.int64)
        links[:, 0] = pairs % width
        links[link_of, 1 + is_now] = strides
        return Links(
            np.exp(cpds.log_table),
            cpds.entry_start,
            cpds.edge_start,
            cpds.edge_variable,
            strides,
            cpds.state_start[: width + 1],
            starts(np.bincount(pairs // width, minlength=width)),
            links,
        )


class Window(NamedTuple):
    """The last few steps of each particle. The CPDs of the first are not read."""

    paths: Paths  # (islands, steps, variables, particles)
    messages: Floats  # (islands, states, particles)
    is_needed: Flags  # (steps, variables) false where nothing observed can descend from it
    is_free: Flags  # (steps, variables) what a move may change


@kernel
def move_paths(
    links: Links, window: Window, streams: Streams, next_messages: Floats, marginals: Floats
) -> None:
    """Draw every path of every particle again.

    `next_messages` gets the messages for the window's second step. `marginals` gets, for each
    island, the mean of the distributions that the last step's values were drawn from.
    """
    islands, steps, width, count = window.paths.shape
    entries = np.empty(count, np.int64)
    totals = np.empty(count)
    for variable in range(width):
        is_free = False
        for step in range(steps):
            is_free |= window.is_free[step, variable]
        if not is_free:
            continue
        first = links.state_start[variable]
        size = links.state_start[variable + 1] - first
        forward = np.empty((size, count))
        pairs = np.empty((steps, size * size, count))
        for island in range(islands):
            paths = window.paths[island]
            for state in range(size):
                for particle in range(count):
                    forward[state, particle] = window.messages[island, first + state, particle]
            for step in range(steps):
                if step:
                    _weigh_pairs(
                        links, window, paths, variable, step, forward, pairs[step], entries
                    )
                    _sum_pairs(pairs[step], forward)
                if not window.is_free[step, variable]:
                    _clamp(forward, paths[step, variable])
                _normalise(forward, totals)
                if step == 1:
                    for state in range(size):
                        for particle in range(count):
                            next_messages[island, first + state, particle] = forward[
                                state, particle
                            ]
            for state in range(size):
                marginals[island, first + state] = forward[state].mean()

            for step in range(steps - 1, -1, -1):
                own = paths[step, variable]
                if window.is_free[step, variable]:
                    _draw(forward, own, totals, streams, island)
                if step:
                    for state in range(size):
                        for particle in range(count):
                            pair = np.uint64(state * size + own[particle])
                            forward[state, particle] = pairs[step, pair, particle]


@inlined
def _weigh_pairs(
    links: Links,
    window: Window,
    paths: Paths,
    variable: int,
    step: int,
    forward: Floats,
    pairs: Floats,
    entries: Ints,
) -> None:
    """Weigh each pair of the variable's states in the step before and in this one."""
    size, count = forward.shape
    width = paths.shape[1]
    for pair in range(size * size):
        for particle in range(count):
            pairs[pair, particle] = forward[pair // size, particle]
    used = 0
    for link in range(links.link_start[variable], links.link_start[variable + 1]):
        cpd = links.links[link, 0]
        if not window.is_needed[step, cpd]:
            continue
        for particle in range(count):
            entries[particle] = links.entry_start[cpd]
        for edge in range(links.edge_start[cpd], links.edge_start[cpd + 1]):
            is_now, member = divmod(links.edge_variable[edge], width)
            if member != variable:
                values = paths[step - 1 + is_now, member]
                stride = np.int32(links.edge_stride[edge])
                for particle in range(count):
                    entries[particle] += stride * values[particle]
        for pair in range(size * size):
            shift = pair // size * links.links[link, 1] + pair % size * links.links[link, 2]
            for particle in range(count):
                pairs[pair, particle] *= links.table[np.uint64(entries[particle] + shift)]
        used += 1
        if used % _FACTORS_BETWEEN_SCALINGS == 0:
            _normalise(pairs, np.empty(count))


@inlined
def _sum_pairs(pairs: Floats, forward: Floats) -> None:
    size, count = forward.shape
    for state in range(size):
        for particle in range(count):
            forward[state, particle] = pairs[state, particle]
        for before in range(1, size):
            for particle in range(count):
                forward[state, particle] += pairs[before * size + state, particle]


@inlined
def _clamp(weights: Floats, values: Paths) -> None:
    for state in range(len(weights)):
        for particle in range(len(values)):
            weights[state, particle] = values[particle] == state


@inlined
def _add_up(weights: Floats, totals: Floats) -> None:
    for particle in range(len(totals)):
        totals[particle] = weights[0, particle]
    for state in range(1, len(weights)):
        for particle in range(len(totals)):
            totals[particle] += weights[state, particle]


@inlined
def _normalise(weights: Floats, totals: Floats) -> None:
    _add_up(weights, totals)
    for particle in range(len(totals)):
        totals[particle] = 1 / max(totals[particle], 1e-300)
    for state in range(len(weights)):
        for particle in range(len(totals)):
            weights[state, particle] *= totals[particle]


@inlined
def _draw(weights: Floats, values: Paths, totals: Floats, streams: Streams, stream: int) -> None:
    """A particle whose weights have all underflowed keeps its value."""
    _add_up(weights, totals)
    for particle in range(len(values)):
        if totals[particle] > 0:
            left = uniform(streams, stream) * totals[particle]
            value = 0
            for state in range(len(weights) - 1):
                left -= weights[state, particle]
                value += left >= 0
            values[particle] = value
